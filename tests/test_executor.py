import os
import sys
import time

from harness import save
from replies import expects
from signals import noise

from agent import config
from agent.batch import pool
from agent.models.clients import Models
from agent.planner import replies
from agent.planner.targets import Converter
from agent.runs import manifest
from agent.runs.folder import RunFolder
from agent.runs.item import Job
from agent.trace import reader
from tools.media.reading import read


class Unreliable:
    """A planner that does what the instruction says, to its own process."""

    guidance = config.Guidance(review=False)

    def __init__(self, _renderer):
        pass

    def read(self, brief):
        {"crash": os.abort, "hang": lambda: time.sleep(600)}.get(brief.instruction, lambda: None)()
        assert "torch" not in sys.modules
        return replies.reading(expects({"faster": "all"}), Converter(brief))


def run(folder, instructions, workers, **settings):
    path = save(noise(), folder / "a.wav")
    items = [manifest.checked(f"item{n}", [path], [text]) for n, text in enumerate(instructions)]
    job = Job(config.load("small", settings)[0], RunFolder(folder), Models(Unreliable))
    return {result.id: result for result in pool.run(items, job, workers)}


def test_a_native_crash_costs_one_item(tmp_path):
    results = run(tmp_path, ["fine", "crash", "fine", "fine"], workers=2)
    assert [results[f"item{n}"].status for n in range(4)] == ["verified", "failed", "verified", "verified"]
    assert "died" in results["item1"].notes[0]
    assert [name for name, result in results.items() if result.abandoned] == ["item1"]
    assert read(tmp_path / "audio/item1.wav").sha256 == read(tmp_path / "a.wav").sha256
    assert reader.read(tmp_path / "items/item1")[-1].status == "failed"


def test_a_hung_item_is_killed(tmp_path, monkeypatch):
    monkeypatch.setattr(pool, "GRACE_S", 0)
    results = run(tmp_path, ["hang"], workers=1, budgets={"seconds": 3})
    assert "stopped after the budget of 3 seconds" in results["item0"].notes[0]
