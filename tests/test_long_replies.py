from contextlib import closing
from dataclasses import replace

from fakes import placed, summed
from harness import save
from signals import chain, tone
from test_replay import bound, finish

from agent import config, replay
from agent.models.servers import Servers
from agent.plan.steps import Plan, Step
from agent.runs import manifest
from agent.runs.folder import RunFolder
from agent.runs.item import Job, process
from agent.trace import reader


def test_a_reply_of_over_300_s_is_replayed(tmp_path):
    bar = summed(
        tone(200, 8, 8000), placed(tone(3000, 2, 8000), 3, 8)
    )  # The whistles are so close that one call has all.
    source = save(chain(*[bar] * 38), tmp_path / "a.wav")
    loaded = config.load(bound(tmp_path), {"cache": False})[0]
    plan = Plan(steps=[Step(id="s1", tool="volume", args={"change": "quieter", "target": {"sound": "whistle"}})])
    item, folder = manifest.checked("a", [source], [], instructed=False), RunFolder(tmp_path / "run")
    with closing(Servers(loaded, None, tmp_path, print)) as servers:
        job = Job(loaded, folder, replace(servers.models, start_worker=servers.worker), plan=plan, author="saved plan")
        assert process(item, job).changes
        finish(job, [item], servers.describe())
    assert any(getattr(event, "role", "") == "sound_separator" for event in reader.read(folder.item("a")))
    assert replay.main([str(folder.root), "--workers", "1"]) == 0
