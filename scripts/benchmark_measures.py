"""What a command costs, seen from outside it, and where a run's traces say that the time went."""

import json
import os
import statistics
import subprocess
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import IO, Any

import psutil  # type: ignore[import-untyped, unused-ignore]

LOOK_S, LIST_S, WEIGH_S = 0.1, 0.5, 5
GROWTH = 1.01
SIGNAL_EVENTS = ("tool_call", "inspected", "captioned")


@dataclass(frozen=True)
class Cost:
    status: int
    wall_s: float
    pss_gb: float  # a page that several processes share counts once
    rss_gb: float  # it counts once for each, so this is an upper bound
    cpu_s: float  # of all its processes, with the models' workers
    load: float  # the machine's load average over the minute before its end

    @property
    def times(self) -> str:
        return f"{self.wall_s:.1f} s ({self.cpu_s:.1f} s of CPU, at a load of {self.load:.1f})"


@dataclass
class _Peaks:
    """RSS is a counter and costs nothing to read. PSS walks the page tables, so it is read mainly as RSS rises."""

    root: psutil.Process
    ignoring: str | None = None  # Processes with this argument are left out.
    rss: int = 0
    pss: int = 0
    cpu_s: dict[int, float] = field(default_factory=dict)  # by process, as it was last seen
    _family: list[psutil.Process] = field(default_factory=list)
    _listed: float = -LIST_S
    _weighed: float = -WEIGH_S
    _weighed_rss: int = 0

    def look(self, now_s: float) -> None:
        if now_s - self._listed >= LIST_S:
            with suppress(psutil.Error):
                self._list([self.root, *self.root.children(recursive=True)])
                self._listed = now_s
        rss = self._total("memory_info", "rss")
        self.rss = max(self.rss, rss)
        if rss > self.pss and (rss > GROWTH * self._weighed_rss or now_s - self._weighed >= WEIGH_S):
            self.pss = max(self.pss, self._total("memory_full_info", "pss" if psutil.LINUX else "rss"))
            self._weighed, self._weighed_rss = now_s, rss

    def _list(self, processes: Iterable[psutil.Process]) -> None:
        self._family = []
        for process in processes:
            with suppress(psutil.Error):
                self.cpu_s[process.pid] = sum(process.cpu_times()[:2])
                self._family += [] if self.ignoring in process.cmdline() else [process]

    def _total(self, call: str, name: str) -> int:
        total = 0
        for process in self._family:
            with suppress(psutil.Error):
                total += getattr(getattr(process, call)(), name)
        return total


def cost(
    command: Sequence[object],
    output: IO[bytes] | None = None,
    weigh: bool = True,
    ignoring: str | None = None,
    **options: Any,
) -> Cost:
    """Run it to its end. Without `weigh`, memory is not sampled, and the time is exact."""
    started, earlier_s = time.monotonic(), _children_cpu_s()
    with subprocess.Popen(list(map(str, command)), stdout=output, stderr=output, **options) as process:
        peaks = _Peaks(psutil.Process(process.pid), ignoring)
        while weigh and process.poll() is None:
            peaks.look(time.monotonic() - started)
            time.sleep(LOOK_S)
    wall_s = time.monotonic() - started
    # The system's count is exact, but lacks any process that was not waited for, such as a fork server's.
    cpu_s = max(_children_cpu_s() - earlier_s, sum(peaks.cpu_s.values()))
    return Cost(process.returncode, wall_s, peaks.pss / 1e9, peaks.rss / 1e9, cpu_s, os.getloadavg()[0])


def _children_cpu_s() -> float:
    times = os.times()
    return times.children_user + times.children_system


@dataclass(frozen=True)
class PlannerWork:
    """What the planner had to compute, which no change to the rest of the code can make quicker."""

    read_tokens: int  # without those that its server had cached
    written_tokens: int
    seconds: float

    def described(self, edits: int, total_s: float) -> str:
        return (
            f"the planner reads {self.read_tokens / edits:.0f} tokens and writes {self.written_tokens / edits:.0f} "
            f"for each, in {self.seconds / edits:.1f} s, which is {self.seconds / total_s:.0%} of the time"
        )


def planner_work(events: Sequence[dict[str, Any]]) -> PlannerWork:
    calls = [each for each in events if each["event"] == "model_call" and each["role"] == "planner"]
    replies = [call["reply"] for call in calls if call["reply"] and not call["cached"]]
    return PlannerWork(
        sum(reply["prompt_tokens"] - reply.get("cached_tokens", 0) for reply in replies),
        sum(reply["output_tokens"] for reply in replies),
        sum(call["seconds"] for call in calls),
    )


def traced(folder: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in (folder / "trace.jsonl").read_bytes().split(b"\n")[:-1]]


def disk_bytes(paths: Iterable[Path]) -> int:
    """Count whole blocks, as `du` does."""
    return sum(512 * path.stat().st_blocks for path in paths)


@dataclass(frozen=True)
class Spent:
    """The items of a run. A moment inside a model call that a step made counts for the model alone."""

    items_s: list[float]
    model_s: float
    signal_s: float
    cached_calls: int
    planner: PlannerWork

    @property
    def median_s(self) -> float:
        return statistics.median(self.items_s)

    @property
    def outside_s(self) -> float:
        return sum(self.items_s) - self.model_s - self.signal_s


def spent(folder: Path) -> Spent:
    items_s, model_s, busy_s, all_calls = [], 0.0, 0.0, list[dict[str, Any]]()
    for result in folder.glob("items/*/result.json"):
        items_s.append(json.loads(result.read_bytes())["seconds"])
        events = traced(result.parent)
        calls = [event for event in events if event["event"] == "model_call"]
        model_s += _covered_s(calls)
        busy_s += _covered_s([*calls, *(event for event in events if event["event"] in SIGNAL_EVENTS)])
        all_calls += [call | {"request": None} for call in calls]
    cached_calls = sum(call["cached"] for call in all_calls)
    return Spent(items_s, model_s, busy_s - model_s, cached_calls, planner_work(all_calls))


def _covered_s(events: Sequence[dict[str, Any]]) -> float:
    """How long at least one of them was under way. Each is written as it ends, with its duration."""
    ends = [(datetime.fromisoformat(event["time"]).timestamp(), event["seconds"]) for event in events]
    total_s = reached = 0.0
    for start, end in sorted((end - seconds, end) for end, seconds in ends):
        total_s += max(0, end - max(start, reached))
        reached = max(reached, end)
    return total_s
