"""Write a page that can be passed on. It has the results, and no original, instruction or word that was heard."""

import shutil
from collections.abc import Sequence
from contextlib import suppress
from urllib.parse import quote

from agent.plan.steps import CANNOT, Plan
from agent.report.templating import fill
from agent.runs.folder import ItemResult, RunFolder
from tools.storage import link_or_copy, write_text

FOLDER = "report-to-share"


def write(folder: RunFolder, results: Sequence[ItemResult]) -> None:
    """Only a verified output is included. Any other may still hold what was to be hidden, or be the input itself."""
    shutil.rmtree(place := folder.root / FOLDER, ignore_errors=True)
    rows = []
    for result in results:
        audio = folder.audio(result.id)
        is_included = result.status == "verified" and bool(result.changes)
        if is_included:
            link_or_copy(audio, place / audio.name)
        address = quote(bytes(audio.relative_to(audio.parent))) if is_included else None
        rows.append({"result": result, "tools": _tools(folder, result.id), "address": address})
    write_text(place / "index.html", fill("share.html", rows=rows))


def _tools(folder: RunFolder, item_id: str) -> list[str]:
    with suppress(OSError, ValueError):
        plan = Plan.model_validate_json((folder.item(item_id) / "plan.json").read_bytes())
        return [step.tool.replace("_", " ") for step in plan.steps if step.tool != CANNOT]
    return []
