import shutil

from harness import ROOT

from agent import config, replay, report
from agent.plan import plan_file
from agent.render import Renderer
from agent.runs import manifest
from agent.runs.folder import RunFolder
from agent.trace import reader
from tools.media.reading import read


def test_a_run_its_plan_and_its_config_from_commit_61f3898_open_whole_and_replay(tmp_path):
    root = shutil.copytree(ROOT / "tests/stored/61f3898", tmp_path / "old")
    folder, (item,) = RunFolder(root / "run"), manifest.read(root / "test.jsonl")[0]
    events, result = reader.read(folder.item("a")), folder.result("a")
    assert len(events) == len((folder.item("a") / "trace.jsonl").read_text().splitlines())
    assert [each.requirement.tool for each in result.requirements] == ["volume", "", "reverse", ""]
    assert config.load(str(root / "config.toml"))[0].planner.models[0].id
    plan = plan_file.read(folder.item("a") / "plan.json")
    assert Renderer({"audio1": read(root / "a.wav")}).render(plan).output.clip.sha256 == events[-1].output
    assert replay.main([str(folder.root), "--workers", "1"]) == 0
    report.write(folder, [(item, result)])
    assert "Attempt 2" in (folder.item("a") / "report.js").read_text()
