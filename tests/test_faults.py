import json
import os
import random
import shlex
import shutil
import signal
import subprocess
import threading
import time
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import pytest
from batches import PATIENCE_S, Batch, family, forked, gone, planned, until
from harness import command, save
from signals import noise

from agent import config
from agent.batch import health
from agent.budget import LastCall
from agent.models.clients import Models
from agent.runs.folder import ItemResult
from agent.runs.item import Job
from agent.trace import reader
from tools.backends import client
from tools.backends.llm import chat
from tools.backends.llm.chat import Chat, Endpoint, Prompt, said
from tools.backends.workers.launch import Binding, launch
from tools.errors import BackendError, InputError

WITH_A_WORKER = '[[backends.gain]]\nadapter = "adapters:Gain"'


@pytest.fixture
def batch(llm, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parent))
    yield (batch := Batch(tmp_path, llm))
    batch.go.set()


def ask(llm, timeout_s=PATIENCE_S, within_s=None):
    asked = Chat(Endpoint(llm.url, "scripted", timeout_s=timeout_s), "planner")
    return asked.ask(Prompt([], [said("user", "x")]), None, seed=0, max_tokens=9, emit=print, timeout_s=within_s).text


def clock(sleep):
    return SimpleNamespace(monotonic=time.monotonic, sleep=sleep)


@pytest.fixture
def pauses_s(monkeypatch):
    monkeypatch.setattr(chat, "time", clock((pauses_s := []).append))
    return pauses_s


def test_a_busy_failing_or_dying_planner_is_asked_again(llm, pauses_s):
    llm.replies += [429, 500, None, "at last"]
    assert ask(llm) == "at last"
    assert pauses_s == [0, 0, pytest.approx(1.75, abs=0.25)]  # as Retry-After says, or else longer each time


@pytest.mark.parametrize(("fault", "tries"), [(429, 4), (500, 4), (None, 4), (400, 1), (401, 1)])
def test_retries_are_bounded(llm, pauses_s, fault, tries):
    llm.otherwise = fault
    with pytest.raises(BackendError, match=str(fault or "Connection error")):
        ask(llm)
    assert len(llm.requests) == tries


@pytest.mark.parametrize(("limits", "retries"), [({"timeout_s": 0.1}, 1), ({"within_s": 0.1}, 0)])
def test_a_planner_that_hangs_is_tried_twice_and_never_past_the_budget(llm, pauses_s, limits, retries):
    over = threading.Event()
    llm.otherwise = lambda _: over.wait(PATIENCE_S) and None
    with pytest.raises(BackendError, match="timed out"):
        ask(llm, **limits)
    over.set()
    assert len(pauses_s) == retries


def test_a_planner_that_stays_down_stops_the_run_and_the_same_command_goes_on(batch, llm, inside):
    flags = batch.flags(range(5), config="patience_s = 0")
    llm.replies += [planned, lambda _: setattr(llm, "outage", 500) or 500]
    done = inside(*flags)
    assert (done.returncode, "the planner is down" in done.stderr, "500" in done.stderr) == (2, True, True)
    assert batch.submitted() == ["i0", "i1"]
    llm.outage = None
    done = inside(*flags)
    assert (done.returncode, "1 of 5 items are already done" in done.stderr) == (0, True)


def test_a_planner_that_comes_back_costs_only_the_item_under_way(batch, llm, inside, monkeypatch):
    monkeypatch.setattr(health, "time", clock(lambda _: setattr(llm, "outage", None)))
    llm.replies += [lambda _: setattr(llm, "outage", 503) or 503]
    done = inside(*batch.flags(range(3)))
    assert "The planner does not answer" in done.stderr
    assert "1 failed, 2 verified" in done.stdout


def test_a_planner_that_refuses_every_item_stops_the_run_but_those_items_never_block_the_rest(
    batch, llm, inside, monkeypatch
):
    monkeypatch.setattr(health, "MOST_IN_A_ROW", 2)
    llm.replies += [400, 400]
    done = inside(*(flags := batch.flags(range(3))))
    assert (done.returncode, "failed on 2 items in a row" in done.stderr, batch.submitted()) == (2, True, ["i0", "i1"])
    llm.replies += [planned, 400, 400]
    inside(*flags)
    assert batch.out.result("i2").status == "verified"


def test_a_worker_that_stays_down_stops_the_run_and_one_that_is_up_does_not(batch, monkeypatch):
    monkeypatch.setattr(client, "RESTART_S", 0)
    result = ItemResult(id="a", status="failed", seconds=1, models={"gain": LastCall(model="gain", error="died")})
    with ExitStack() as stack:
        workers, _ = launch({"gain": [Binding(adapter="adapters:Gain")]}, batch.folder, stack, print)
        job = Job(config.load("small", {"patience_s": 0})[0], batch.out, Models(workers=workers))
        health.HealthCheck(print).check(result, job)
    with pytest.raises(BackendError, match="the gain is down"):
        health.HealthCheck(print).check(result, job)


def test_item_processes_that_keep_dying_stop_the_run(batch):
    watch, job = health.HealthCheck(print), Job(config.load("small")[0], batch.out)
    died = ItemResult(id="a", status="failed", seconds=1, notes=["it died"], abandoned=True)
    for result in [*[died] * 9, ItemResult(id="b", status="failed", seconds=1), *[died] * 9]:
        watch.check(result, job)
    with pytest.raises(BackendError, match="item process failed on 10 items in a row: it died"):
        watch.check(died, job)


def test_ctrl_c_leaves_a_valid_partial_submission_and_no_process(batch):
    flags = batch.flags(range(3), waits=[2], config=WITH_A_WORKER)
    with subprocess.Popen(command(*flags), cwd=batch.folder, stderr=subprocess.PIPE, process_group=0) as running:
        assert batch.waiting.acquire(timeout=PATIENCE_S)
        processes = family(running.pid)
        assert any("tools.backends.worker" in each.cmdline() for each in processes)
        os.killpg(running.pid, signal.SIGINT)
        told = running.communicate(timeout=PATIENCE_S)[1].decode()
    assert (running.returncode, "Traceback" in told) == (130, False)
    assert (batch.submitted(), sorted(batch.audio())) == (["i0", "i1"], ["i0.wav", "i1.wav"])
    assert batch.meta()["manifest"] == {"path": flags[1], "ids": ["i0", "i1", "i2"]}
    until(lambda: gone(processes))


def test_kill_9_leaves_no_server_and_no_item_process(batch):
    bound = f"{WITH_A_WORKER}\nenv.PYTHONPATH = {json.dumps(os.environ['PYTHONPATH'])}"
    running = forked(batch.folder, batch.flags([0], waits=[0], config=bound))
    assert batch.waiting.acquire(timeout=PATIENCE_S)
    processes = family(running.pid)
    assert any("tools.backends.worker" in each.cmdline() for each in processes)
    running.kill()
    until(lambda: gone(processes))


def test_twenty_random_kills_give_the_audio_of_an_undisturbed_run(batch, llm, inside):
    """Only a request that was recorded is answered, seed and all, though the order and the workers differ."""
    numbers, chance, asked = range(16), random.Random(0), threading.Semaphore(0)
    batch.go.set()
    assert inside(*batch.flags(numbers, waits=[0])).returncode == 0
    undisturbed, recorded = batch.audio(), {json.dumps(request) for request in llm.requests}
    assert len(set(undisturbed.values())) > 12
    shutil.rmtree(batch.out.root)

    def replay(request):
        asked.release(
            9 if "(wait)" in json.dumps(request) else 1
        )  # the last item waits, so every kill meets a live run
        return batch.answer(request) if json.dumps(request) in recorded else 400

    batch.go.clear()
    llm.otherwise, flags, finished = replay, batch.flags(numbers[::-1], waits=[0]), {}
    for _ in range(20):
        asked = threading.Semaphore(0)
        running = forked(batch.folder, [*flags, "--workers", chance.choice("112")])
        for _ in range(chance.choice([0, 1, 2, 2, 2, 2, 3])):
            assert asked.acquire(timeout=PATIENCE_S)
        time.sleep(chance.uniform(0, 0.04))
        processes = family(running.pid)
        running.kill()
        running.join()
        assert running.exitcode == -signal.SIGKILL
        until(lambda: gone(processes) and _is_free(batch.out))  # noqa: B023
        for name in (f"i{n}" for n in numbers if batch.out.result(f"i{n}")):
            assert batch.out.audio(name).read_bytes() == undisturbed[f"{name}.wav"]
            assert finished.setdefault(name, batch.out.result(name)) == batch.out.result(name)  # not done again
    batch.go.set()
    assert inside(*flags).returncode == 0
    assert batch.audio() == undisturbed
    assert all(reader.read(batch.out.item(f"i{n}"))[-1].status == "verified" for n in numbers)
    assert not list(batch.out.root.rglob(".partial*"))


def _is_free(folder):
    """An item process that was forked at the last moment holds the lock until it sees that its parent is gone."""
    try:
        with folder.locked():
            return True
    except InputError:
        return False


def test_what_changed_or_was_damaged_is_done_again_and_nothing_else(batch, inside):
    def redone(*more, **settings):
        before = batch.out.result("i0")
        assert inside(*batch.flags([0], **settings), *more).returncode == 0
        return batch.out.result("i0") != before

    batch.go.set()
    assert redone()
    assert not redone("--workers", 3, "--no-cache", config="patience_s = 5\nplanner.request_timeout_s = 999")
    save(noise(0.5, seed=1), batch.folder / "a.wav")
    assert redone()
    os.truncate(batch.out.audio("i0"), 100)
    assert redone()
    assert redone(waits=[0])
    assert redone(waits=[0], config="defaults.volume_db = 5")


def test_a_full_disk_stops_the_run_with_the_cause_and_fails_no_item(batch):
    (batch.folder / "disk").mkdir()
    mounted = ["unshare", "-rm", "sh", "-c"]
    mount = "mount -t tmpfs -o size=700k tmpfs disk"
    if not shutil.which("unshare") or subprocess.run([*mounted, mount], cwd=batch.folder).returncode:
        pytest.skip("a small disk cannot be mounted here")
    save(noise(2), batch.folder / "a.wav")
    (batch.folder / "plan.json").write_text('{"steps": [{"id": "s1", "tool": "reverse"}]}')
    editing = shlex.join(command(*batch.flags(range(9)), "--plan", "plan.json", "--output-dir", "disk"))
    script = f"{mount}; {editing}; status=$?; mkdir logs; cp -r disk logs/test; exit $status"
    done = subprocess.run([*mounted, script], cwd=batch.folder, capture_output=True, text=True)
    assert (done.returncode, "the disk became full" in done.stderr, "Traceback" in done.stderr) == (2, True, False)
    assert {batch.out.result(name).status for name in batch.submitted()} == {"verified"}
    assert len(batch.submitted()) < 9
