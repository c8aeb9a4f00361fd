"""Write report.html, and beside each trace the details that the page loads when that item is opened."""

import json
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from pathlib import Path

from tqdm import tqdm

from agent.report import details, history, page, share
from agent.runs.folder import ItemResult, RunFolder
from agent.runs.manifest import Item
from tools.audio.clip import Clip
from tools.errors import readable
from tools.storage import file_name, write_text


def write(folder: RunFolder, finished: Sequence[tuple[Item, ItemResult]]) -> None:
    missing = [item for item, _ in finished if not _has_details(folder.item(item.id))]
    for item in tqdm(missing, "Drawing the report", unit="item", delay=5):
        write_item(folder, item)
    write_text(folder.root / "report.html", page.render(folder, finished))
    share.write(folder, [result for _, result in finished])


def write_item(folder: RunFolder, item: Item, clips: Mapping[str, Clip] = {}) -> None:
    """Write the details of an item whose trace, plan and output are already written.

    `clips` is audio that is in memory anyway, as audio1, audio2, ... and output. It is drawn in place of the files.
    """
    own, markup = folder.item(item.id), details.render(folder, item, clips)
    write_text(own / page.DETAILS, f"{_stamp(own)}showDetails({json.dumps(markup)});\n")


def refresh(folder: RunFolder) -> None:
    """Write the report from the folder alone. One that holds only audio gets none."""
    finished = []
    for item_id in _submitted(folder):
        with closing(history.entries(folder.item(item_id) / "trace.jsonl")) as entries:
            began = next(entries, {})
        if result := folder.result(item_id):
            paths, instructions = map(Path, map(file_name, began.get("paths", ()))), began.get("instructions", ())
            finished.append((Item(item_id, tuple(paths), tuple(instructions)), result))
    if finished:
        write(folder, finished)


def _submitted(folder: RunFolder) -> list[str]:
    """Return the item ids in the manifest's order, or sorted if the run was killed before it listed them."""
    ids = []
    with suppress(OSError, ValueError, KeyError, TypeError):
        ids = [str(json.loads(line)["id"]) for line in (folder.root / "submission.jsonl").read_bytes().splitlines()]
    return ids or sorted(readable(path.parent.name) for path in folder.root.glob("items/*/result.json"))


def _stamp(own: Path) -> str:
    """Return a header that identifies the trace by its size, which only grows and, unlike a date, survives a copy."""
    trace = own / "trace.jsonl"
    return f"// format 2, from {trace.stat().st_size if trace.exists() else 0} bytes of trace\n"


def _has_details(own: Path) -> bool:
    with suppress(OSError), (own / page.DETAILS).open(encoding="utf-8", errors="replace") as file:
        return file.readline() == _stamp(own)
    return False
