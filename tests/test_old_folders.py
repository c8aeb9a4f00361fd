import shutil

from harness import ROOT, save, without_backends
from signals import noise

from agent import config, replay, report
from agent.plan import plan_file
from agent.render import Renderer
from agent.runs import manifest
from agent.runs.folder import ItemResult, RunFolder
from agent.trace import reader
from tools.media.reading import read

# Written by the first release, for these bytes, this instruction and this config.
FINGERPRINT = "31a1427db91f2bb2aaefb4a52f2162e86b33f183a8fd7514e58565a53dcbb27c"


def test_an_item_that_the_first_release_finished_is_not_redone_unless_something_changed(tmp_path):
    (path := tmp_path / "a.wav").write_bytes(b"abc")
    folder, plain = RunFolder(tmp_path / "run"), without_backends(tmp_path)
    folder.save(ItemResult(id="a", status="verified", seconds=1, fingerprint=FINGERPRINT))
    folder.audio("a").parent.mkdir()
    save(noise(0.1), folder.audio("a"))
    item = manifest.checked("a", [path], ["Flip it"])
    assert folder.is_done(item, config.load(plain)[0])
    assert not folder.is_done(item, config.load(plain, {"seed": 1})[0])
    assert not folder.is_done(manifest.checked("a", [path], ["Mute it"]), config.load(plain)[0])


def test_a_run_its_plan_and_its_config_from_commit_61f3898_open_whole_and_replay(tmp_path):
    root = shutil.copytree(ROOT / "tests/format1", tmp_path / "old")
    folder, (item,) = RunFolder(root / "run"), manifest.read(root / "test.jsonl")[0]
    events, result = reader.read(folder.item("a")), folder.result("a")
    assert len(events) == len((folder.item("a") / "trace.jsonl").read_text().splitlines())
    assert [each.requirement.tool for each in result.requirements] == ["volume", "", "reverse", ""]
    assert config.load(str(root / "config.toml"))[0].planner.models[0].guidance.staged
    plan = plan_file.read(folder.item("a") / "plan.json")
    assert Renderer({"audio1": read(root / "a.wav")}).render(plan).output.clip.sha256 == events[-1].output
    assert replay.main([str(folder.root), "--workers", "1"]) == 0
    report.write(folder, [(item, result)])
    assert "Attempt 2" in (folder.item("a") / "report.js").read_text()
