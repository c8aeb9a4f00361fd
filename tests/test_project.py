import ast
import shutil
import site
import subprocess
import sys

import pytest
from harness import ROOT, agent, save, without_backends, write_manifest
from signals import noise

from agent.runs import manifest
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
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_installed_outside_the_checkout_the_same_job_runs(llm, tmp_path, source):
    def run(*command, cwd=tmp_path):
        subprocess.run(command, cwd=cwd, check=True)

    copy = shutil.copytree(ROOT, tmp_path / "copy", ignore=shutil.ignore_patterns(".*", "logs", "__pycache__"))
    if source == "wheel":
        run(sys.executable, "-m", "build", "--outdir", "dist", copy)
        (package,) = (tmp_path / "dist").glob("*.whl")
    else:
        for arguments in (
            ["init"],
            ["add", "."],
            ["-c", "user.name=t", "-c", "user.email=t@example.org", "commit", "-mt"],
        ):
            run("git", *arguments, cwd=copy)
        package = f"git+{copy.as_uri()}"
    run(sys.executable, "-m", "venv", "--without-pip", "env")
    python = tmp_path / "env/bin/python"
    run(sys.executable, "-m", "pip", "--python", python, "install", "--no-deps", package)
    shutil.rmtree(copy)
    # The dependencies are borrowed. A folder added this way has its own .pth files ignored, so the checkout is not.
    (packages,) = (tmp_path / "env").glob("lib/*/site-packages")
    (packages / "borrowed.pth").write_text(site.getsitepackages()[0])
    run(python, "-c", "import agent, sys; assert agent.__file__.startswith(sys.prefix)")

    save(noise(), tmp_path / "a.wav")
    llm.plans({"tool": "reverse"})
    path = write_manifest(tmp_path, {"id": "a", "audio": "a.wav", "instruction": "Flip it"})
    done = agent(
        tmp_path, "--input", path, "--config", without_backends(tmp_path), "--llm-base-url", llm.url, python=python
    )
    assert done.returncode == 0, done.stderr
    assert RunFolder(tmp_path / "logs/test").result("a").status == "verified"

    (tmp_path / "tools").mkdir()
    for stranger in ("agent.py", "tools/__init__.py"):
        (tmp_path / stranger).write_text("raise SystemExit('the wrong module was imported')")
    llm.plans({"tool": "reverse"})
    flags = ["--config", without_backends(tmp_path), "--llm-base-url", llm.url, "--no-cache"]
    run(tmp_path / "env/bin/audio-editing-agent", "run", "--audio", "a.wav", "--instruction", "Flip it", *flags)
    assert RunFolder(tmp_path / "logs/a.edited.wav.run").result("edit").status == "verified"
