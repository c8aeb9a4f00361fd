"""A run's folder holds its results. This module says where each file lies."""

import fcntl
import json
import os
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, Field, ValidationError

from agent import privacy
from agent.budget import LastCall, Totals
from agent.config import Config
from agent.plan.steps import Plan
from agent.runs import ledger
from agent.runs.ledger import Ledger
from agent.runs.manifest import Item, Outputs
from agent.runs.provenance import MadeWith
from agent.session.finished_item import CONTINUED
from agent.trace import shared_prompts
from agent.trace.events import Author, Status
from agent.trace.requirements import Verdict
from tools.errors import InputError, readable
from tools.storage import DRAFT, digest, file_name, link_or_copy, write_text

EARLIER = "earlier"


class ItemResult(BaseModel):
    format: Literal[1] = 1
    id: str
    status: Status
    seconds: float
    meanings: list[str] = []  # what the planner understood, for each round
    answers: list[str] = []  # the answers to any questions
    changes: list[str] = []
    rivals: list[str] = []  # what else the last instruction could mean
    notes: list[str] = []  # why it is not verified, and what was left out of its files or patched
    requirements: list[Verdict] = []
    totals: Totals = Totals()
    fingerprint: str = ""
    made_with: MadeWith = {}
    author: Author = "agent"
    models: dict[str, LastCall] = {}  # by role
    abandoned: bool = False  # its process died, or had to be killed
    written: list[str] = Field([], exclude_if=lambda paths: not paths)  # the outputs that a person asked for
    is_split: bool = Field(False, exclude_if=lambda is_split: not is_split)  # whether parts stand for the audio

    def has_written(self, outputs: Outputs) -> bool:
        wanted = replace(outputs, audio=None) if self.is_split else outputs
        return all(readable(str(path)) in self.written for path in wanted.paths)


@dataclass(frozen=True)
class RunFolder:
    root: Path
    part: str = ""  # the name of a shard or a node, which shares the folder with others

    def item(self, item_id: str) -> Path:
        return self.root / "items" / file_name(item_id)

    def audio(self, item_id: str) -> Path:
        return self.root / "audio" / file_name(f"{item_id}.wav")

    @property
    def server_logs(self) -> Path:
        return self.root / "servers" / self.part

    @property
    def ledger(self) -> Ledger:
        return Ledger(self.root / "written")

    def result(self, item_id: str) -> ItemResult | None:
        """Return the item's result, or None. The result is written last, so an item that has one is complete."""
        try:
            result = ItemResult.model_validate_json((self.item(item_id) / "result.json").read_bytes())
        except (OSError, ValidationError):
            return None
        return result if self.audio(item_id).exists() else None

    def save(self, result: ItemResult) -> None:
        write_text(self.item(result.id) / "result.json", result.model_dump_json(indent=1))

    def is_done(self, item: Item, config: Config, plan: Plan | None = None) -> bool:
        result = self.result(item.id)
        if not result or result.status == "failed" or not self._has_whole_audio(item.id):
            return False
        if item.outputs:
            named = {readable(str(path)): path for path in item.outputs.paths}
            written = (named.get(name) or Path(file_name(name)) for name in result.written)
            if not (result.has_written(item.outputs) and all(self.ledger.holds(path, item.paths) for path in written)):
                return False
        return result.fingerprint == fingerprint(item, config, plan)

    def has_failed(self, item_id: str) -> bool:
        """Return whether the item failed or was cut short."""
        result = self.result(item_id)
        return bool(result and (result.status == "failed" or not result.fingerprint))

    def _has_whole_audio(self, item_id: str) -> bool:
        """Check the WAV's size against its header, since a power cut may keep a file's name but not all its data."""
        with self.audio(item_id).open("rb") as file:
            return int.from_bytes(file.read(8)[4:], "little") + 8 == file.seek(0, 2)

    def refuse_to_overwrite(self, items: Sequence[Item]) -> None:
        written = {_real(place(item.id)) for item in items for place in (self.audio, self.item)}
        for path in (_real(path) for item in items for path in item.paths if "\0" not in str(path)):
            if written & {path, *path.parents}:
                raise InputError(f"the input {path} lies where this run writes. Choose another --output-dir")
        if (there := sorted(filter(Path.exists, written))) and not (self.root / "run_meta.json").exists():
            raise InputError(f"{there[0]} would be overwritten, and no run made it. Choose another --output-dir")

    def set_aside(self, item_ids: Sequence[str]) -> Path | None:
        """Move the items to `earlier/N`, as a run of their own, so that editing them again loses nothing."""
        if not item_ids:
            return None
        for number in count(1):
            with suppress(FileExistsError):
                (root := self.root / EARLIER / str(number)).mkdir(parents=True)
                break
        aside = RunFolder(root)
        for name in ("run_meta.json", ".debug"):
            with suppress(FileNotFoundError):
                shutil.copy(self.root / name, root / name)
        for path in self.root.glob(f"{shared_prompts.FOLDER}/[!.]*"):
            link_or_copy(path, root / shared_prompts.FOLDER / path.name)
        for item_id in item_ids:
            _move(self.item(item_id), aside.item(item_id))
            _move(self.audio(item_id), aside.audio(item_id))
        if not any(self.root.glob("items/*")):
            _move(self.root / CONTINUED, root / CONTINUED)
        return root

    def protect(self, items: Sequence[Item]) -> None:
        """Keep other users out if an input is private. A folder that holds more than a run is left as it is."""
        if all(path.name.startswith(".") for path in self.root.iterdir()):
            privacy.protect_folder(self.root, [path for item in items for path in item.paths])

    def reserve(self, debugging: bool) -> None:
        """Keep the folder for either debugging or a run, so that what a person steered is never mixed with a run."""
        mark = self.root / ".debug"
        if mark.exists() and not debugging:
            raise InputError(f"{self.root} is a folder for --debug. Choose another --output-dir")
        if debugging and not mark.exists():
            if (self.root / "run_meta.json").exists():
                raise InputError(f"{self.root} holds a run, which --debug never changes. Choose another --output-dir")
            write_text(mark, "")

    @contextmanager
    def locked(self, only: Sequence[Item] | None = None) -> Iterator[None]:
        """Lock the whole folder, or `only` those items. The kernel releases the locks however the process ends."""
        with ExitStack() as held:
            place = self.root
            try:
                self.root.mkdir(parents=True, exist_ok=True)
                whole = held.enter_context((self.root / ".lock").open("a+"))
                fcntl.flock(whole, (fcntl.LOCK_EX if only is None else fcntl.LOCK_SH) | fcntl.LOCK_NB)
                if only:  # a byte of one empty file stands for each item, so thousands need one descriptor
                    each = held.enter_context((self.root / ".items.lock").open("a"))
                    for item in only:
                        place = self.item(item.id)
                        fcntl.lockf(each, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, int(digest(item.id.casefold())[:15], 16))
            except BlockingIOError as error:
                raise InputError(f"another run is writing to {place}") from error
            except OSError as error:
                raise InputError(f"{self.root} cannot be written to: {error.strerror}") from error
            yield

    @contextmanager
    def summarising(self) -> Iterator[None]:
        """Lock the files that cover all items, so that shards take turns and the last to end leaves them complete."""
        with (self.root / ".summary.lock").open("a") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            yield

    @contextmanager
    def continuing(self, notify: Callable[[str], object]) -> Iterator[None]:
        """Let the commands that carry on from this run take turns, so that each begins where the last one ended."""
        with (self.root / ".continue.lock").open("a") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                notify(f"Waiting for the other command that carries on from {self.root}.")
                fcntl.flock(file, fcntl.LOCK_EX)
            yield

    def remove_drafts(self) -> None:
        """Delete the partial files that killed processes left. The caller must have locked the whole folder."""
        for place in ("", "audio/", "items/*/", f"{shared_prompts.FOLDER}/"):
            for path in self.root.glob(f"{place}{DRAFT}*"):
                path.unlink(missing_ok=True)

    def write_submission(self, items: Sequence[Item]) -> None:
        lines = [
            json.dumps({"id": item.id, "audio_path": f"audio/{item.id}.wav"}, ensure_ascii=False) for item in items
        ]
        write_text(self.root / "submission.jsonl", "".join(f"{line}\n" for line in lines))
        predictions = [{"id": item.id, "messages": self._conversation(item)} for item in items]
        write_text(self.root / "predictions.json", json.dumps(predictions, indent=1))

    def _conversation(self, item: Item) -> list[dict[str, object]]:
        def parts(paths: Sequence[Path]) -> list[dict[str, str]]:
            return [{"type": "audio", "audio_url": str(path.absolute())} for path in paths]

        texts = ({"type": "text", "text": text} for text in item.instructions)
        turns: list[dict[str, object]] = [{"role": "user", "content": [text, *parts(item.paths)]} for text in texts]
        return [*turns, {"role": "assistant", "content": parts([self.audio(item.id)])}]


def _move(path: Path, to: Path) -> None:
    if path.exists():
        to.parent.mkdir(exist_ok=True)
        path.rename(to)


def _real(path: Path) -> Path:
    """Follow the links in a path. Unlike `Path.resolve`, this does not raise at a loop."""
    return Path(os.path.realpath(path))


def fingerprint(item: Item, config: Config, plan: Plan | None = None) -> str:
    """Hash the item and the settings that its result depends on."""
    given = plan and plan.model_dump(mode="json")
    return digest(ledger.hashes(item.paths), item.instructions, item.track, settings_hash(config), given)


def settings_hash(config: Config) -> str:
    # Leave out the settings that one changes to get a stopped run going again, so that its work is kept.
    reaching: Any = dict.fromkeys(("base_url", "port", "api_key_env", "request_timeout_s", "start_timeout_s"), True)
    reaching |= {"models": {"__all__": {"rewinds"}}}  # It changes only the speed.
    left_out: Any = {"cache": True, "name": True, "patience_s": True, "planner": reaching, "captioner": reaching}
    settings = config.model_dump(mode="json", exclude=left_out) | {"captioner_served": bool(config.captioner.base_url)}

    return digest(settings)
