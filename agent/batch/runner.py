"""Carry out a whole run: start the servers, edit what is not done yet, and write the run's files."""

import importlib.util
import sys
from collections.abc import Sequence
from contextlib import ExitStack, nullcontext
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tqdm import tqdm

from agent import privacy, report
from agent.batch import machine
from agent.config import Config
from agent.models.startup import read_sound_library
from agent.plan.steps import Plan
from agent.runs import hardware, journal, meta, provenance, software
from agent.runs.folder import ItemResult, RunFolder
from agent.runs.manifest import Item
from agent.runs.masking import masked
from tools.errors import InputError, readable
from tools.media.sound_library import Library

if TYPE_CHECKING:
    from agent.batch.cluster import Cluster


def notify(text: str) -> None:
    tqdm.write(text, sys.stderr)


def run(
    items: Sequence[Item],
    chosen: Sequence[Item],
    config: Config,
    folder: RunFolder,
    *,
    workers: int = 1,
    again: bool = False,
    one_file: bool = False,
    plan: Plan | None = None,
    manifest: Path | None = None,
    ray_address: str | None = None,
    with_requirements: bool = True,
) -> list[ItemResult]:
    """Edit the `chosen` items. The submission covers every one of `items` that has a result, also from earlier runs.

    The requirements are most of a result's size, so a large run does better without them.
    """
    started, listed = datetime.now(UTC), meta.listed(manifest, items)
    sounds = read_sound_library(config)
    folder.reserve(debugging=False)
    folder.refuse_to_overwrite(items)
    inputs = [path for item in items for path in item.paths]
    with privacy.as_private_as(inputs), folder.locked(chosen if folder.part else None):
        folder.protect(items)
        todo = list(chosen) if again else _not_done(chosen, config, folder, sounds, plan)
        assignment = machine.Assignment(config, folder, workers, one_file, sounds, plan)
        # Items that keep failing can stop a run, so they go after those that have not been tried.
        todo.sort(key=lambda item: folder.has_failed(item.id))
        editors: machine.Machine | Cluster | None = None
        try:
            with ExitStack() as stack:
                if todo:
                    editors = _editors(assignment, stack, ray_address)
                    _begin(todo, config, folder, again, is_submission=bool(manifest))
                    _edit(todo, editors, assignment, started, listed)
        finally:
            if editors or not todo:
                with folder.summarising():
                    finished = _finished(items, folder)
                    results = [result for _, result in finished]
                    if editors or not (folder.root / meta.NAME).exists():
                        meta.write(folder, config, editors.models if editors else {}, results, started, listed)
                    else:
                        meta.recount(folder, results, listed)
                    _write_files(folder, finished)
    if with_requirements:
        return [result for item in chosen if (result := folder.result(item.id))]
    ids = {item.id for item in chosen}
    return [result for result in results if result.id in ids]


def assemble(items: Sequence[Item], folder: RunFolder, manifest: Path | None = None) -> list[ItemResult]:
    """Write the run's files from the results that are there, with no model and no config."""
    if not (folder.root / meta.NAME).is_file():
        raise InputError(f"{folder.root} is not a run's folder: it has no {meta.NAME}")
    folder.reserve(debugging=False)
    with folder.locked():
        finished = _finished(items, folder)
        meta.recount(folder, results := [result for _, result in finished], meta.listed(manifest, items))
        _write_files(folder, finished)
    return results


def _not_done(
    chosen: Sequence[Item], config: Config, folder: RunFolder, sounds: Library | None, plan: Plan | None
) -> list[Item]:
    done = [item.id for item in chosen if folder.is_done(item, config, plan)]
    now = provenance.of(config, sounds, planning=not plan) if done else {}
    changed = {each: provenance.differences(result.made_with, now) for each in done if (result := folder.result(each))}
    current = {item_id for item_id, names in changed.items() if not names}
    if current:
        notify(f"{len(current)} of {len(chosen)} items are already done in {folder.root}.")
    if names := sorted({name for own in changed.values() for name in own}):
        notify(f"{len(changed) - len(current)} item(s) are edited again. Changed since then: {', '.join(names)}.")
    return [item for item in chosen if item.id not in current]


def _begin(todo: Sequence[Item], config: Config, folder: RunFolder, again: bool, is_submission: bool) -> None:
    """Move the results that are about to be replaced, and enter the command in the run's history."""
    edited = [result for item in todo if (result := folder.result(item.id)) and result.status != "failed"]
    if place := folder.set_aside([result.id for result in edited]):
        notify(f"The earlier results are now in {place}.")
    if not is_submission:
        return
    if any(result.fingerprint for result in edited):
        notify("A run in which a finished item is redone cannot be submitted. For that, use a new --output-dir.")
    command = journal.Command(
        hardware=hardware.described(),
        arguments=masked([readable(each) for each in sys.argv[1:]]),
        config=meta.recorded(config),
        commit=software.commit(),
        code=provenance.code(),
        items=len(todo),
        named=[item.id for item in todo] if again else [],
        replaces=[result.id for result in edited],
        moved_to=place.relative_to(folder.root).as_posix() if place else None,
    )
    journal.append(folder.root, command)


def _editors(assignment: machine.Assignment, stack: ExitStack, ray_address: str | None) -> "machine.Machine | Cluster":
    if not ray_address:
        return machine.Machine(assignment, stack, notify)
    if not importlib.util.find_spec("ray"):
        raise InputError('--ray-address needs Ray: pip install ".[ray]"')
    from agent.batch.cluster import Cluster

    return Cluster(assignment, stack, notify, ray_address)


def _edit(
    todo: Sequence[Item],
    editors: "machine.Machine | Cluster",
    assignment: machine.Assignment,
    started: datetime,
    listed: meta.Listed,
) -> None:
    def record() -> dict[str, Any]:
        """Write run_meta.json now, so that even a killed run marks its folder and says which models it used."""
        with assignment.folder.summarising():
            meta.write(assignment.folder, assignment.config, editors.models, [], started, listed)
        return dict(editors.models)

    recorded, one_file, results = record(), assignment.one_file, editors.edit(todo)
    # Even a bar that is turned off starts a thread, and a one-file run may be about to fork.
    with (
        nullcontext(results) if one_file else tqdm(results, "Editing", len(todo), unit="item", smoothing=0.05) as shown
    ):
        for result in shown:
            if editors.models != recorded:
                recorded = record()
            if result.status == "failed" and not one_file:
                notify(f"{result.id} failed: {'; '.join(result.notes)}")


def _finished(items: Sequence[Item], folder: RunFolder) -> list[tuple[Item, ItemResult]]:
    results = ((item, folder.result(item.id)) for item in items)
    return [(item, result.model_copy(update={"requirements": []})) for item, result in results if result]


def _write_files(folder: RunFolder, finished: Sequence[tuple[Item, ItemResult]]) -> None:
    if not folder.part:
        folder.remove_drafts()
    folder.write_submission([item for item, _ in finished])
    report.write(folder, finished)
