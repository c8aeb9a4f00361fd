import ast
import shutil
import subprocess
import sys

import pytest
from harness import ROOT, save, without_backends
from installing import alone, copied, installed
from signals import noise

from agent.runs import manifest, record
from agent.runs.folder import RunFolder
from tools.media.reading import read


def test_tools_never_import_the_agent():
    for path in (ROOT / "tools").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                names = [node.module] if isinstance(node, ast.ImportFrom) else [each.name for each in node.names]
                assert all(name.split(".")[0] != "agent" for name in names), path


def test_the_examples_are_readable():
    items, faults = manifest.read(ROOT / "examples/test.jsonl")
    assert not faults
    assert all(not item.fault and read(path).duration_s > 1 for item in items for path in item.paths)


def test_the_page_of_tools_is_up_to_date():
    page = subprocess.run([sys.executable, ROOT / "scripts/document_tools.py"], capture_output=True, check=True).stdout
    assert page == (ROOT / "docs/tools.md").read_bytes(), "run: python scripts/document_tools.py > docs/tools.md"


@pytest.mark.install
def test_installed_from_a_git_url_a_job_runs_beside_another_agent_and_records_the_commit(llm, tmp_path):
    def run(*command, cwd=tmp_path):
        return subprocess.run(command, cwd=cwd, check=True, stdout=subprocess.PIPE, text=True, env=alone()).stdout

    copy = copied(tmp_path)
    for arguments in (["init"], ["add", "."], ["-c", "user.name=t", "-c", "user.email=t@example.org", "commit", "-mt"]):
        run("git", *arguments, cwd=copy)
    commit, python = run("git", "rev-parse", "HEAD", cwd=copy).strip(), installed(f"git+{copy.as_uri()}", tmp_path)
    shutil.rmtree(copy)

    save(noise(), tmp_path / "a.wav")
    (tmp_path / "tools").mkdir()
    for stranger in ("agent.py", "tools/__init__.py"):
        (tmp_path / stranger).write_text("raise SystemExit('the wrong module was imported')")
    llm.plans({"tool": "reverse"})
    flags = ["--config", without_backends(tmp_path), "--llm-base-url", llm.url, "--no-cache"]
    run(python.with_name("audio-editing-agent"), "run", "--audio", "a.wav", "--instruction", "Flip it", *flags)
    assert RunFolder(folder := tmp_path / "logs/a.edited.wav.run").result("edit").status == "verified"
    assert record.read(folder).commit == commit


def test_the_page_of_outcomes_is_up_to_date():
    script = ROOT / "scripts/document_outcomes.py"
    page = subprocess.run([sys.executable, script], capture_output=True, check=True).stdout
    assert page == (ROOT / "docs/outcomes.md").read_bytes(), f"run: python {script} > docs/outcomes.md"
