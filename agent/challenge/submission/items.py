"""Check that each item's result and trace show the agent's own work, with declared models and credited sounds."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import Any

from pydantic import ValidationError

from agent.challenge.submission.findings import Findings
from agent.runs.folder import ItemResult, RunFolder
from agent.runs.record import RunMeta
from agent.trace import reader
from agent.trace.events import InputRead, ItemBegan
from tools.errors import InputError
from tools.events import Chosen
from tools.media import reading
from tools.media.sound_library import SUFFIXES


@dataclass
class CheckedItems:
    results: list[ItemResult] = field(default_factory=list)
    began: dict[str, ItemBegan] = field(default_factory=dict)
    inputs: dict[str, list[InputRead]] = field(default_factory=lambda: defaultdict(list))
    exported: dict[str, str | None] = field(default_factory=dict)  # the hash of each output, as its trace has it
    tools: Counter[str] = field(default_factory=Counter)
    sounds: set[tuple[str, str, str]] = field(default_factory=set)  # path, source and licence


def check(folder: RunFolder, ids: Iterable[str], run: RunMeta, findings: Findings) -> CheckedItems:
    work, models = CheckedItems(), {role.traced_name for role in run.models.values()}
    for item_id in ids:
        try:
            result = ItemResult.model_validate_json((folder.item(item_id) / "result.json").read_bytes())
        except (OSError, ValidationError):
            findings.refuse("result.json is missing or damaged", item_id)
        else:
            work.results.append(result)
            _check_author(item_id, result.author, findings)
            if result.status == "failed":
                findings.warn("failed, so the input goes in as the output", item_id)
        try:
            last = None
            for event in reader.entries(folder.item(item_id)):
                _check_event(item_id, event, models, work, findings)
                last = event["event"]
            if last != "item_ended":
                findings.refuse("the trace stops before the item's end", item_id)
            elif item_id not in work.began and event["status"] != "failed":  # a process may die before it begins
                findings.refuse("the trace does not say who began the item", item_id)
            elif _retouched(folder, item_id, event.get("exported")):
                findings.refuse("the output is not the one that the agent wrote", item_id)
        except (OSError, ValueError, LookupError, TypeError):
            findings.refuse("trace.jsonl is missing or damaged", item_id)
    return work


def _check_event(
    item_id: str, event: dict[str, Any], models: set[str | None], work: CheckedItems, findings: Findings
) -> None:
    match event["event"]:
        case "item_began":
            work.began[item_id] = ItemBegan.model_validate(event)
            _check_author(item_id, work.began[item_id].author, findings)
        case "input_read":
            work.inputs[item_id].append(InputRead.model_validate(event))
        case "item_ended":
            work.exported[item_id] = event.get("exported")
        case "model_call" if event["model"] not in models:
            model = f"{event['model']} as the {event['role']}"
            findings.refuse(f"made with {model}, which run_meta.json does not list", item_id)
        case "plan_given":
            findings.refuse("its trace holds a plan that the planner did not make", item_id)
        case "tool_call" if event.get("restored"):
            findings.refuse("its trace holds a step from other work", item_id)
        case "tool_call":
            work.tools[event["step"]["tool"]] += 1
        case "chosen":
            chosen = Chosen.model_validate(event)
            name = chosen.candidates[chosen.index][0]  # A library's sound is named by its file.
            if chosen.source and chosen.licence:
                work.sounds.add((name, chosen.source, chosen.licence))
            elif chosen.source or chosen.licence or PurePosixPath(name).suffix.lower() in SUFFIXES:
                findings.refuse(f"the library sound {name} needs a source and a licence. It was used in", item_id)


def _retouched(folder: RunFolder, item_id: str, exported: str | None) -> bool:
    """Return whether the output differs from what the agent exported.

    An unreadable file is left to the audio check to refuse. Early runs did not record the hash.
    """
    with suppress(InputError):
        return exported is not None and reading.read(folder.audio(item_id)).sha256 != exported
    return False


def _check_author(item_id: str, author: str, findings: Findings) -> None:
    if author != "agent":
        findings.refuse(f"made by a {author}, not by the agent alone", item_id)
