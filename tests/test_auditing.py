"""From an installed wheel: a run is packed, audited and made again, and each breach of the rules is refused."""

import hashlib
import json
import shutil
import subprocess
import sys
import tarfile
from types import SimpleNamespace

import pytest
from conftest import serving
from harness import save, without_backends, write_manifest
from installing import alone, copied, installed
from signals import noise

from agent.challenge.submission import keys
from agent.runs import journal
from agent.runs.folder import RunFolder
from tools.errors import InputError

pytestmark = pytest.mark.install
REVERSE = {"tool": "reverse"}
WEIGHTS = 'id = "lab/model"\nrevision = "abc"\nlicence = "MIT"\nreleased = 2026-10-31\nevidence = "its paper"\n'
RECORDS = [{"id": name, "audio": f"{name}.wav", "instruction": "Flip it"} for name in "ab"]


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """An honest run, in a project with a `tools` package of its own. Its item b fails at first, and is resumed."""
    place, project = tmp_path_factory.mktemp("installed"), tmp_path_factory.mktemp("project")
    subprocess.run([sys.executable, "-m", "build", "--outdir", place, copied(place)], check=True, capture_output=True)
    shutil.rmtree(place / "copy")
    python = installed(next(place.glob("*.whl")), place)
    (project / "tools").mkdir()
    (project / "tools/__init__.py").write_text("raise SystemExit('the wrong package was imported')")
    for seed, name in enumerate("ab"):
        save(noise(0.5, seed=seed), project / f"{name}.wav")
    write_manifest(project, *RECORDS), without_backends(project), (project / "w.toml").write_text(WEIGHTS)
    with serving() as llm:
        own = Commands(python, project, llm)
        llm.plans(REVERSE)
        own("run", "--input", "test.jsonl", *own.settings, status=1)
        own.edit()
        own.submit(status=0)
        yield own


class Commands(SimpleNamespace):
    def __init__(self, python, folder, llm):
        env = {name: value for name, value in alone().items() if name not in keys.ALWAYS}
        settings = ["--config", "plain.toml", "--llm-base-url", llm.url, "--output-dir", "run", "--no-cache"]
        super().__init__(python=python, folder=folder, llm=llm, env=env, settings=settings)

    def __call__(self, command, *arguments, status=0):
        return self.started([self.python, "-m", f"agent.{command}", *arguments], status)

    def started(self, command, status, **env):
        done = subprocess.run(command, cwd=self.folder, env=self.env | env, capture_output=True, text=True, timeout=300)
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout + done.stderr

    def edit(self, *flags, manifest="test.jsonl"):
        self.llm.plans(REVERSE)
        return self("run", "--input", manifest, *self.settings, *flags)

    def submit(self, *flags, status=1):
        return self(
            "submit", "run", "--weights", "planner=w.toml", *(flags or ("--input", "test.jsonl")), status=status
        )

    def audit(self, status, upload="run/upload/submission.tar"):
        flags = ["--input", "test.jsonl", "--upload", upload, "--output-dir", "found"]
        return self("audit", "run/upload/audit.tar", *flags, status=status)

    def forget(self, item_id):
        """Take an item out of the run, as someone would who wanted another try at it."""
        shutil.rmtree(self.folder / "run/items" / item_id)

    def repack(self, change, sums=True):
        """Change the unpacked bundle, and pack it again."""
        with tarfile.open(bundle := self.folder / "run/upload/audit.tar") as tar:
            tar.extractall(self.folder / "forged", filter="data")
        change(top := self.folder / "forged/audit")
        files = [path for path in sorted(top.rglob("*")) if path.is_file() and path.name != "SHA256SUMS"]
        if sums:
            lines = (f"{hashlib.sha256(path.read_bytes()).hexdigest()}  {path.relative_to(top)}\n" for path in files)
            (top / "SHA256SUMS").write_text("".join(lines))
        with tarfile.open(bundle, "w") as tar:
            tar.add(top, "audit")


@pytest.fixture
def own(made, tmp_path):
    return Commands(made.python, shutil.copytree(made.folder, tmp_path / "project"), made.llm)


def swap(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def test_an_honest_run_passes_and_its_bundle_alone_makes_it_again(own):
    draft = (own.folder / "run/upload/system-description.draft.md").read_text()
    assert "`b` took 2 tries" in draft and "GiB of memory" in draft
    said = own.audit(status=0)
    assert "No breach was found. 2 of 2 items replay identically." in said and "cannot prove" in said
    top = own.folder / "found/audit"
    assert "Flip it" in (top / "run/report.html").read_text() and (top / "run/items/a/report.js").is_file()
    for name in ("pyproject.toml", "LICENSE", "README.md", "scripts/setup", "docs/formats.md", "configs/cpu.toml"):
        assert (top / "code" / name).is_file()
    assert any((top / "code/prompts").iterdir()) and not (top / "code/agent/shipped").exists()
    assert (top / "commands.txt").read_text().count("run --input test.jsonl") == 2

    for path in own.folder.glob("*.wav"):
        path.unlink()
    own.llm.plans(REVERSE), own.llm.plans({"tool": "volume", "change": "quieter", "db": 6})
    python = installed(top / "code", top.parent)
    said = own.started([top / "rerun.sh"], 1, PYTHON_WITH_AGENT=str(python))
    assert "1 of 2 items have the same status, plan and audio" in said and "b: plan: reverse {}, then volume" in said


def test_other_instructions_and_other_audio_are_refused(own):
    shutil.rmtree(own.folder / "run")
    (other := own.folder / "other").mkdir()
    shutil.copy(own.folder / "a.wav", other), save(noise(0.5, seed=9), other / "b.wav")
    write_manifest(other, RECORDS[0] | {"instruction": "Use the reverse tool"}, RECORDS[1])
    own.llm.plans(REVERSE), own.edit(manifest="other/test.jsonl")
    breaches = ("other instructions than the manifest's: a\n", "other audio than the manifest's: b\n")
    assert all(map(own.submit().__contains__, breaches))
    own.submit("--input", "other/test.jsonl", status=0)
    assert all(map(own.audit(status=1).__contains__, breaches))


def test_an_item_that_was_redone_with_other_settings_is_refused_and_its_first_try_is_kept(own):
    assert "cannot be submitted" in own.edit("--id", "a", "--seed", "7", "--max-attempts", "9")
    said = own.submit()
    breaches = [
        ("redone after it had finished", "a"),
        ("another seed than the run's", "b"),
        ("other settings than the run's latest", "b"),
    ]
    assert all(f"{text}. Make the run again in a new --output-dir: {name}\n" in said for text, name in breaches)
    command = journal.read(own.folder / "run")[-2]
    assert (command.config["seed"], command.replaces) == (7, ["a"])
    assert RunFolder(own.folder / "run" / command.moved_to).result("a").status == "verified"


def test_deleting_an_item_or_a_line_of_the_history_hides_nothing(own):
    own.forget("a")
    own.llm.plans({"tool": "volume", "change": "quieter", "db": 6})
    own("run", "--input", "test.jsonl", *own.settings)
    assert "redone after it had finished" in own.submit()
    first, _, *rest = (path := own.folder / "run" / journal.NAME).read_text().splitlines(keepends=True)
    path.write_text("".join([first, *rest]))
    with pytest.raises(InputError, match="was changed before line 2"):
        journal.read(own.folder / "run")


def test_a_forged_bundle_is_refused_for_each_breach_and_none_of_its_code_runs(own):
    def forge(top):
        swap(top / "run/items/a/trace.jsonl", '"author": "agent"', '"author": "person"')
        swap(top / "run/items/b/trace.jsonl", '"tool": "reverse"', '"tool": "mute"')
        swap(top / "models.json", "2026-10-31", "2026-11-01")
        (top / "run" / journal.NAME).unlink()
        (top / "run/items/a/report.js").write_text("alert('theirs')")
        for path in top.rglob("*.py"):
            path.write_text("raise SystemExit('code from the bundle ran')")

    own.repack(forge)
    said = own.audit(status=1)
    for breach in ("by a person", "the replay says", "not released before", "not the last one that history.jsonl"):
        assert breach in said
    assert "theirs" not in (own.folder / "found/audit/run/items/a/report.js").read_text()
    assert json.loads((own.folder / "found/findings.json").read_text())["faults"]
    assert "made by a person: a" in own("replay", "found/audit", "--id", "a", "--strict", status=1)


def test_a_changed_file_a_link_and_another_upload_are_refused(own):
    def spoil(top):
        swap(top / "items.json", '"seed": 0', '"seed": 1')
        (top / "link").symlink_to("nowhere")

    own.repack(spoil, sums=False)
    shutil.copy(own.folder / "run/audio/a.wav", own.folder / "run/audio/b.wav")
    with tarfile.open(own.folder / "other.tar", "w", format=tarfile.USTAR_FORMAT) as tar:
        for name in ("submission.jsonl", "audio/a.wav", "audio/b.wav"):
            tar.add(own.folder / "run" / name, name)
    said = own.audit(status=1, upload="other.tar")
    for breach in (
        "written: items.json\n",
        "no plain file of its own: audit/link\n",
        "not the bundle's: audio/b.wav\n",
    ):
        assert breach in said
