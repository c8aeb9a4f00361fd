"""report.html: each item's instruction, status and changes, with players for its input and output."""

import os
from collections import Counter
from collections.abc import Iterable, Sequence
from html import escape
from pathlib import Path
from urllib.parse import quote

from agent.batch.folder import ItemResult, RunFolder
from agent.batch.manifest import Item
from tools.storage import write_text

STYLE = """
body { font: 15px/1.4 system-ui, sans-serif; margin: 2rem; }
table { border-collapse: collapse; width: 100%; }
td, th { border-top: 1px solid #ccc; padding: .5rem; text-align: left; vertical-align: top; }
p { margin: 0 0 .3rem; } audio { display: block; height: 2rem; margin-bottom: .3rem; }
.verified { color: #166534; } .unverified, .unsupported { color: #92400e; } .failed { color: #b91c1c; }
"""


def write(folder: RunFolder, finished: Sequence[tuple[Item, ItemResult]]) -> None:
    counts = Counter(result.status for _, result in finished)
    page = f"""<!doctype html>
<html lang="en"><meta charset="utf-8"><title>Audio edits</title><style>{STYLE}</style>
<h1>Audio edits</h1><p>{", ".join(f"{count} {status}" for status, count in counts.items())}</p>
<table><tr><th>Item<th>Instruction<th>Changes<th>Input<th>Output
{"".join(_row(folder, item, result) for item, result in finished)}</table></html>
"""
    write_text(folder.root / "report.html", page)


def _row(folder: RunFolder, item: Item, result: ItemResult) -> str:
    def link(path: Path) -> str:
        return quote(os.path.relpath(path, folder.root), errors="replace")

    def players(paths: Iterable[Path]) -> str:
        return "".join(f'<audio controls preload="none" src="{link(path)}"></audio>' for path in paths)

    def paragraphs(texts: Iterable[str]) -> str:
        return "".join(f"<p>{escape(text)}</p>" for text in texts)

    return (
        f'<tr><td><a href="{link(folder.item(item.id) / "trace.jsonl")}">{escape(item.id)}</a>'
        f'<p class="{result.status}">{result.status}, {result.seconds:.1f} s</p><td>{paragraphs(item.instructions)}'
        f'<td>{paragraphs(result.changes)}<div class="{result.status}">{paragraphs(result.notes)}</div>'
        f"<td>{players(item.paths)}<td>{players([folder.audio(item.id)])}\n"
    )
