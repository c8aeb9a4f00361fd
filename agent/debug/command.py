"""One session from start to end: its folder, its servers and its files."""

import shutil
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from datetime import UTC, datetime
from itertools import count
from pathlib import Path

from agent import report
from agent.batch import runner
from agent.config import Config
from agent.debug import console
from agent.debug.debugger import Session
from agent.debug.terminal import attended, say
from agent.loop import Outcome
from agent.plan.steps import Plan
from agent.render import Renderer
from agent.runs import meta, summary
from agent.runs.folder import ItemResult, RunFolder
from agent.runs.item import process
from agent.runs.manifest import Item
from tools.audio import library
from tools.errors import InputError
from tools.storage import replacing

RECORDS = ("items", "audio", "submission.jsonl", "predictions.json", "report.html", "run_meta.json")


def main(item: Item, config: Config, folder: RunFolder, output: Path | None, plan: Plan | None) -> int:
    """The exit status. `output` is written only if the person says `done`."""
    started, sessions = datetime.now(UTC), list[Session]()
    sounds = library.read(config.sound_library.expanduser()) if config.sound_library else None
    kept = output and folder.item(item.id) / f"output{output.suffix}"
    _refuse_to_move(item, folder)
    with folder.locked(), ExitStack() as servers:
        job, models = runner.start(config, folder, servers, kept, sounds)
        _set_aside(folder)
        meta.write(folder, config, models, [], started)

        def edit(instructions: Sequence[str], renderer: Renderer) -> Outcome:
            assert job.planner
            if not (present := attended()):
                say("There is no terminal, so the session runs to its end without stopping.")
            attend = console.Person(item) if present else console.Nobody()
            sessions.append(session := Session(renderer, job.planner, folder.item(item.id), attend))
            with console.signals(session, present):
                return session.run(tuple(instructions), plan)

        result = process(item, replace(job, editor=edit, author="person"))
        folder.write_submission([item])
        meta.write(folder, config, models, [result], started)
        report.write(folder, [(item, result)])
    return _deliver(result, sessions[0].ending if sessions else None, kept, output, folder)


def _deliver(result: ItemResult, ending: str | None, kept: Path | None, output: Path | None, folder: RunFolder) -> int:
    say(f"{result.id}: {result.status}", *(f"  {line}" for line in summary.lines(result)))
    if summary.has_edit(result):
        say(f"Plan: {folder.item(result.id) / 'plan.json'}", f"Audio: {kept or folder.audio(result.id)}")
    say(f"Report: {folder.root / 'report.html'}")
    delivered = ending == "done" and summary.has_edit(result)
    if delivered and kept and output:
        with replacing(output) as draft:
            shutil.copyfile(kept, draft)
    if output:
        say(f"Wrote {output}" if delivered else f"{output} was not written.")
    return 130 if ending == "interrupted" else int(not delivered and ending != "quit" and result.status != "answered")


def _refuse_to_move(item: Item, folder: RunFolder) -> None:
    """Only an earlier session's files are set aside, and never an input."""
    for path in item.paths:
        if any(path.resolve().is_relative_to((folder.root / name).resolve()) for name in RECORDS):
            raise InputError(f"the input {path} lies where this session writes. Choose another --output-dir")
    folder.refuse_to_overwrite([item])


def _set_aside(folder: RunFolder) -> None:
    """What a person did cannot be had again by running a command, so it is never overwritten."""
    if (folder.root / "run_meta.json").exists():
        names = (folder.root / "earlier" / str(number) for number in count(1))
        (earlier := next(name for name in names if not name.exists())).mkdir(parents=True)
        for name in (name for name in RECORDS if (folder.root / name).exists()):
            (folder.root / name).rename(earlier / name)
        (earlier / ".debug").touch()
        say(f"The earlier session is now in {earlier}")
