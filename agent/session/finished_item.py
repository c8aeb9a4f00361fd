"""Read where an item of a run stands, so that a session can carry on from there.

A run is never changed by that. What `--continue` does is a run of its own, in `continued/1`, `continued/2` and so on.
"""

import json
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel, ValidationError

from agent.plan.steps import Plan
from agent.session import saved
from agent.session.saved import SavedSession
from agent.session.versions import FAILED_ITEM, Version
from agent.trace import inputs as kept_inputs
from agent.trace import reader
from agent.trace.events import InputRead, ItemBegan, ItemEnded
from agent.trace.requirements import Requirement, Verdict
from agent.validation import explain
from tools.context import Defaults
from tools.errors import InputError
from tools.result import Check
from tools.storage import digest, file_name

CONTINUED = "continued"
_MOST_LISTED = 10


class _Result(BaseModel):
    requirements: list[Verdict] = []


@dataclass(frozen=True)
class FinishedItem:
    id: str
    mark: str  # tells this run of the item from any other
    folder: Path
    session: SavedSession
    copies: tuple[Path, ...]  # of the inputs, as they were when the run read them
    originals: tuple[Path, ...]  # where they were read from
    defaults: Defaults  # which the plan's steps rely on

    @property
    def instructions(self) -> tuple[str, ...]:
        return self.session.current.instructions


def read(run: Path, item_id: str | None = None) -> FinishedItem:
    """Return the item as the last command that carried on from it left it. A run of one item needs no id."""
    if not (run / "run_meta.json").is_file():
        raise InputError(f"{run} is not a run's folder: it has no run_meta.json")
    name = _chosen(run, item_id)
    folder, mark = run, _mark(run / "items" / name)
    for later in _continuations(run):
        own = later / "items" / name
        if (own / saved.NAME).is_file() and (own / "result.json").is_file() and saved.read(own).continues == mark:
            folder, mark = later, _mark(own)
    return _item(folder, name)


def next_folder(run: Path) -> Path:
    return run / CONTINUED / str(max((int(each.name) for each in _continuations(run)), default=0) + 1)


def _continuations(run: Path) -> list[Path]:
    return sorted((each for each in run.glob(f"{CONTINUED}/*") if each.name.isdecimal()), key=lambda p: int(p.name))


def _chosen(run: Path, item_id: str | None) -> str:
    names = sorted(path.parent.name for path in run.glob("items/*/result.json"))
    if item_id is None and len(names) == 1:
        return names[0]
    if item_id is not None and file_name(item_id) in names:
        return file_name(item_id)
    if not names:
        raise InputError(f"{run} has no finished item")
    listed = ", ".join(names[:_MOST_LISTED]) + (", ..." if len(names) > _MOST_LISTED else "")
    problem = "has several items" if item_id is None else f"has no finished item {item_id}"
    raise InputError(f"{run} {problem}. Give the id of one of these: {listed}")


def _mark(own: Path) -> str:
    with suppress(OSError, ValueError):
        return digest(next(reader.entries(own), None))
    return ""


def _item(run: Path, name: str) -> FinishedItem:
    own = run / "items" / name
    try:
        entries = [each for each in reader.entries(own) if each["event"] in ("item_began", "input_read", "item_ended")]
        began, ended = ItemBegan.model_validate(entries[0]), ItemEnded.model_validate(entries[-1])
        inputs = [InputRead.model_validate(each) for each in entries[1:-1]]
        if not inputs:
            raise InputError(f"{own} failed before its audio was read, so there is nothing to carry on from")
        settings = json.loads((run / "run_meta.json").read_bytes())["config"].get("defaults", {})
        defaults = Defaults.model_validate({key: settings[key] for key in Defaults.model_fields if key in settings})
        session = saved.read(own) if (own / saved.NAME).is_file() else _session(own, began, inputs, ended)
    except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
        reason = explain(error) if isinstance(error, ValidationError) else str(error)
        raise InputError(f"{own} is damaged, and cannot be carried on from: {reason}") from error
    originals = tuple(Path(file_name(path)) for path in began.paths)
    copies = tuple(kept_inputs.kept(own, each.name) or path for each, path in zip(inputs, originals, strict=False))
    if lost := [each.name for each, path in zip(inputs, copies, strict=False) if not path.is_file()]:
        raise InputError(f"{own} has lost its copy of {lost[0]}")
    return FinishedItem(began.id, _mark(own), own, session, copies, originals, defaults)


def _session(own: Path, began: ItemBegan, inputs: list[InputRead], ended: ItemEnded) -> SavedSession:
    """Make the history of an item that kept none: its inputs, and then its plan as one change."""
    hashes = {each.name: each.sha256 for each in inputs}
    versions = [Version(instructions=(), plan=Plan(made_for=hashes), output=inputs[0].sha256)]
    plan, instructions = Plan.model_validate_json((own / "plan.json").read_bytes()), tuple(began.instructions)
    if ended.status == "failed":
        checks = [Check(name="carried out", passed=False, evidence=note) for note in ended.notes]
        line = Requirement(id=f"r{FAILED_ITEM}", text="The request should be carried out")
        versions[0].verdicts = [Verdict(requirement=line, standing="not done", checks=checks)]
        versions[0].shortfalls, versions[0].by_round = ended.notes, {FAILED_ITEM: ended.notes}
    elif plan.steps and ended.output:
        if began.author != "agent":
            plan, instructions = plan.as_rounds()
        doubts = ended.notes if ended.status in ("unverified", "incomplete") else []
        versions.append(
            Version(
                instructions=instructions,
                plan=plan,
                output=ended.output,
                verdicts=_Result.model_validate_json((own / "result.json").read_bytes()).requirements,
                shortfalls=doubts,
                by_round={len(instructions): doubts} if len(instructions) == 1 else {},
            )
        )
    track = next((each.track for each in inputs if each.track), None)
    packed, follows = [each.packed({}) for each in versions], [None, 0][: len(versions)]
    return SavedSession(seed=began.seed, versions=packed, follows=follows, position=len(versions) - 1, track=track)
