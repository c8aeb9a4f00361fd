"""A batch of small items with a planner that always answers, and ways to disturb it."""

import json
import multiprocessing
import os
import signal
import sys
import threading
import time
from contextlib import suppress

import psutil
from harness import save, without_backends, write_manifest
from replies import reads
from signals import noise

from agent import cli, run
from agent.batch import forking
from agent.runs.folder import RunFolder

PATIENCE_S = 240  # only a test that fails waits for it


def planned(request):
    own = {"tool": "volume", "change": "quieter", "db": 6 + request["seed"] % 1000 / 1000}  # seeds are heard
    return reads({"quieter": "all", "steps": [own]})


class Batch:
    """The planner keeps an item whose instruction says "wait" waiting, until `go` is set."""

    def __init__(self, folder, llm):
        self.folder, self.llm, self.out = folder, llm, RunFolder(folder / "logs/test")
        self.waiting, self.go = threading.Semaphore(0), threading.Event()
        save(noise(0.5), folder / "a.wav")
        llm.otherwise = self.answer

    def answer(self, request):
        if "(wait)" in json.dumps(request["messages"]) and not self.go.is_set():
            self.waiting.release()
            self.go.wait(PATIENCE_S)
        return planned(request)

    def flags(self, numbers, waits=(), config=""):
        records = [
            {"id": f"i{n}", "audio": "a.wav", "instruction": "Soften it" + " (wait)" * (n in waits)} for n in numbers
        ]
        path, config = write_manifest(self.folder, *records), without_backends(self.folder, config)
        return ["--input", str(path), "--config", config, "--llm-base-url", self.llm.url]

    def submitted(self):
        return [json.loads(line)["id"] for line in (self.out.root / "submission.jsonl").read_text().splitlines()]

    def meta(self):
        return json.loads((self.out.root / "run_meta.json").read_text())

    def audio(self):
        return {path.name: path.read_bytes() for path in (self.out.root / "audio").iterdir()}


def forked(folder, flags):
    """The command in a process group of its own, started in milliseconds."""
    process = forking.prepare(planning=True).Process(target=_command, args=(folder, flags))
    process.start()
    return process


def _command(folder, flags):
    os.setpgid(0, 0)
    os.chdir(folder)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT])
    forking.prepare = lambda *_: multiprocessing.get_context("fork")  # this process has done the imports already
    sys.argv[1:] = flags
    cli.finish(run._main)


def until(condition):
    deadline = time.monotonic() + PATIENCE_S
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def family(pid):
    return [process := psutil.Process(pid), *process.children(recursive=True)]


def gone(processes):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                return False
    return True
