"""Run one debug session from start to end, with its folder, its servers and its files."""

import os
import shutil
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from agent import privacy, report
from agent.batch import runner
from agent.config import Config
from agent.debug import console
from agent.debug.debugger import Debugger
from agent.debug.terminal import say
from agent.models.servers import Servers
from agent.models.startup import read_sound_library
from agent.plan.steps import Plan
from agent.runs import meta, summary
from agent.runs.folder import ItemResult, RunFolder
from agent.runs.item import Job, process
from agent.runs.manifest import Item
from agent.session.session import Session
from tools.errors import InputError, readable
from tools.storage import replacing

RECORDS = ("items", "audio", "submission.jsonl", "predictions.json", "report.html", "run_meta.json")


def main(item: Item, config: Config, folder: RunFolder, output: Path | None, plan: Plan | None) -> int:
    """Run the debugger and return the exit status. `output` is written only if the person says `done`."""
    started, debuggers = datetime.now(UTC), list[Debugger]()
    kept = output and folder.item(item.id) / f"output{output.suffix}"
    servers = Servers(config, read_sound_library(config), folder.server_logs, runner.notify)
    _refuse_to_move(item, folder)
    with privacy.as_private_as(item.paths), folder.locked(), closing(servers):
        folder.protect([item])
        servers.start_all()
        if place := folder.set_aside([readable(path.name) for path in folder.root.glob("items/*")]):
            say(f"The earlier session is now in {place}")
        meta.write(folder, config, servers.describe(), [], started)

        def debug(session: Session, instructions: Sequence[str]) -> None:
            debuggers.append(Debugger(session, folder.item(item.id), say))
            console.run(debuggers[0], item, plan, session.renderer.meter)

        job = Job(config, folder, servers.models, kept, author="person", driver=debug)
        result = process(replace(item, outputs=None), job)  # The output goes to `kept` until the person is done.
        folder.write_submission([item])
        meta.write(folder, config, servers.describe(), [result], started)
        report.write(folder, [(item, result)])
        return _deliver(result, debuggers[0].ending if debuggers else None, kept, output, folder)


def _deliver(result: ItemResult, ending: str | None, kept: Path | None, output: Path | None, folder: RunFolder) -> int:
    say(f"{result.id}: {result.status}", *(f"  {line}" for line in summary.lines(result)))
    if summary.has_edit(result):
        say(f"Plan: {folder.item(result.id) / 'plan.json'}", f"Audio: {kept or folder.audio(result.id)}")
    say(f"Report: {folder.root / 'report.html'}")
    delivered = ending == "done" and summary.has_edit(result)
    if delivered and kept and output:
        with replacing(output) as draft:
            shutil.copyfile(kept, draft)
        for track in sorted(kept.parent.glob(f"{kept.stem}.track*")):
            say(f"Another track: {track}")
    if output:
        say(f"Wrote {output}" if delivered else f"{output} was not written.")
    return 130 if ending == "interrupted" else int(not delivered and ending != "quit" and result.status != "answered")


def _refuse_to_move(item: Item, folder: RunFolder) -> None:
    """Refuse an input that lies where the session writes, so that only an earlier session's files are set aside."""
    for path in item.paths:
        if any(Path(os.path.realpath(path)).is_relative_to((folder.root / name).resolve()) for name in RECORDS):
            raise InputError(f"the input {path} lies where this session writes. Choose another --output-dir")
    folder.refuse_to_overwrite([item])
