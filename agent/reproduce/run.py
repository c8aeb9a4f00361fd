"""Read what a replay needs to know about a run as a whole."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from agent.runs import provenance, record
from agent.runs.folder import RunFolder
from agent.validation import explain
from tools.backends.capabilities import ALL_CONTENT, Content
from tools.backends.client import Worker
from tools.context import Defaults
from tools.errors import InputError, readable

CHATS = ("planner", "captioner", "translator")


@dataclass(frozen=True)
class Run:
    folder: RunFolder
    meta: record.RunMeta
    workers: dict[str, Worker]  # the last command's workers, as they described themselves; none is running
    earlier: list[tuple[str, Worker]]  # the role and worker of each model that a resumed run replaced
    defaults: Defaults
    window_s: float
    hears: Sequence[Content]
    listed: dict[str, str]  # each id's audio path, from submission.jsonl

    @property
    def ids(self) -> list[str]:
        """Return every id that is listed, traced or delivered, so that an output with no record stands out."""
        traced = (readable(path.parent.name) for path in self.folder.root.glob("items/*/trace.jsonl"))
        delivered = (
            readable(path.stem) for path in self.folder.root.glob("audio/*.wav") if not path.name.startswith(".")
        )
        return [*self.listed, *sorted({*traced, *delivered} - set(self.listed))]

    @property
    def idle(self) -> dict[str, Worker]:
        """Return stand-ins for the workers that a saved plan could have called, but that were never started."""
        bound = (role for role, own in self.meta.config.get("backends", {}).items() if own)
        return {role: Worker(adapter=role, port=0) for role in bound if role not in self.meta.models}

    def workers_for(self, traced: Mapping[str, set[str]]) -> dict[str, Worker]:
        """Return the workers that an item had, given the names of its models by role."""
        unlisted = {role: Worker(adapter=role, port=0) for role in traced if role not in CHATS}
        workers = unlisted | self.idle | self.workers
        for role, worker in self.earlier:
            if worker.name in traced.get(role, ()) and workers[role].name not in traced[role]:
                workers[role] = worker
        return workers

    def is_of_this_version(self, item_id: str) -> bool:
        """Return whether this code made the item. One whose result is lost is held to the same standard."""
        result = self.folder.result(item_id)
        return not result or not provenance.differences(result.made_with, {provenance.CODE: provenance.code()})


def read(root: Path) -> Run:
    if root.is_file():
        raise InputError(f"{root} is a file. Give a run's folder, or unpack the audit bundle and give its folder")
    root = next((each for each in (root, root / "run", root / "audit/run") if (each / "run_meta.json").exists()), root)
    meta, path = record.read(root), root / "run_meta.json"
    try:
        models: dict[str, dict[str, Any]] = json.loads(path.read_bytes())["models"]
        workers = {name: Worker.model_validate(own | {"port": 0}) for name, own in models.items() if "adapter" in own}
        defaults = Defaults.model_validate(meta.config.get("defaults", {}))
    except ValidationError as error:
        raise InputError(f"{path}: {explain(error)}") from error
    captioner = models.get("captioner", {}) | meta.config.get("captioner", {})
    window_s, hears = captioner.get("window_s", 30), captioner.get("hears", ALL_CONTENT)
    earlier = [(role_of(name), workers.pop(name)) for name in list(workers) if role_of(name) != name]
    listed = _listed(root / "submission.jsonl")
    return Run(RunFolder(root.absolute()), meta, workers, earlier, defaults, window_s, hears, listed)


def role_of(name: str) -> str:
    """Return the role of an entry among run_meta.json's models."""
    return name.partition("-earlier-")[0]


def _listed(path: Path) -> dict[str, str]:
    listed = {}
    for number, line in enumerate(path.read_bytes().splitlines() if path.exists() else [], 1):
        try:
            if line.strip():
                row = json.loads(line)
                if Path(row["id"]).name != row["id"] or row["id"] in ("", "..") or "\0" in row["id"]:
                    raise ValueError(row["id"])
                listed[row["id"]] = str(row["audio_path"])
        except (ValueError, LookupError, TypeError, RecursionError) as error:
            raise InputError(f'{path}, line {number}: this is not an item\'s "id" with its "audio_path"') from error
    return listed
