"""Replay the items of a run, and say what differs."""

import multiprocessing
import signal
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from tqdm import tqdm

from agent.reproduce import changes, distances, item, run
from agent.reproduce.item import Replayed, ReplayJob
from agent.runs import manifest
from tools.audio.threads import usable_cores
from tools.errors import AgentError, InputError, readable

ITEMS_FOR_A_PROCESS = 8  # Fewer items do not repay the cost of starting a process.
MOST_WORKERS = 8


@dataclass(frozen=True)
class Options:
    folder: Path
    id: Sequence[str]
    workers: int | None
    strict: bool
    output_dir: Path | None
    rerun_models: bool
    config: str | None
    input: Path | None
    wav_root: Path | None


def replay(options: Options) -> int:
    """Replay a run and return the exit status, which is 1 if anything differs or cannot be replayed."""
    started, recorded = time.monotonic(), run.read(options.folder)
    ids = _chosen(recorded, list(map(readable, options.id)))
    if options.output_dir and options.output_dir.resolve().is_relative_to(recorded.folder.root.resolve()):
        raise InputError(f"{options.output_dir} lies in the run's folder, which a replay leaves as it is")
    paths = {one.id: one.paths for one in manifest.read(options.input, options.wav_root)[0]} if options.input else {}
    results = []
    with ExitStack() as stack:
        live = None
        if options.rerun_models:
            from agent.reproduce import rerun

            live = rerun.start(recorded, options.config, stack)
            print(distances.TOLERANCES)
        workers = options.workers or (1 if options.rerun_models else None)
        for result in each(ReplayJob(recorded, live, paths, options.output_dir), ids, workers, stack):
            results.append(result)
            if (lines := [*result.differences, *result.gaps, *result.notes]) or result.unfinished:
                tqdm.write("\n  ".join(map(_printable, [f"{result.id}: {result.verdict}", *lines])))
    changed = [*changes.in_traces(recorded, {one.id: one.models for one in results}), *changes.here(recorded, live)]
    changed += [f"made by a person: {one.id}" for one in results if one.author == "person"]
    for line in changed:
        print(_printable(line))
    counts = Counter(result.verdict for result in results)
    tally = ", ".join(f"{count} {verdict}" for verdict, count in counts.most_common())
    print(f"Items: {tally}. Steps compared: {sum(r.steps for r in results)}, in {time.monotonic() - started:.1f} s.")
    if counts["intact"]:
        print("Of an intact item, the steps named above were checked against stored audio, and the others rendered.")
    nothing, is_changed = counts["unfinished"] == len(results), changed or counts["intact"]
    return int(bool(counts["different"] or counts["not replayable"] or nothing or (options.strict and is_changed)))


def each(task: ReplayJob, ids: Sequence[str], workers: int | None, stack: ExitStack) -> Iterable[Replayed]:
    replayed = _each(task, ids, max(1, min(workers or _workers(len(ids)), len(ids))), stack)
    return tqdm(replayed, "Replaying", len(ids), unit="item", delay=2, leave=False, disable=None)


def _chosen(recorded: run.Run, wanted: Sequence[str]) -> list[str]:
    if not (ids := recorded.ids):
        raise InputError(f"{recorded.folder.root} holds no item")
    if unknown := set(wanted) - set(ids):
        raise InputError(f"{recorded.folder.root} has no item {', '.join(sorted(unknown))}")
    return [item_id for item_id in ids if not wanted or item_id in wanted]


def _workers(items: int) -> int:
    return max(1, min(usable_cores(), MOST_WORKERS, items // ITEMS_FOR_A_PROCESS))


def _each(task: ReplayJob, ids: Sequence[str], workers: int, stack: ExitStack) -> Iterator[Replayed]:
    if workers == 1:
        yield from (item.replay(task, item_id) for item_id in ids)
        return
    ignoring_ctrl_c = signal.signal, (signal.SIGINT, signal.SIG_IGN)
    pool = ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"), *ignoring_ctrl_c)
    stack.callback(pool.shutdown, cancel_futures=True)
    try:
        yield from pool.map(partial(item.replay, task), ids)
    except BrokenProcessPool as error:
        raise AgentError("a process died while replaying, perhaps for lack of memory. Try --workers 1") from error


def _printable(line: str) -> str:
    """Escape control characters, so that a trace's text cannot command the terminal."""
    return line if line.isprintable() else repr(line)[1:-1]
