"""Render the report's main page: the totals, the filters and a row for each item."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress

from agent.budget import Totals
from agent.challenge.scoring import scores
from agent.report.templating import fill
from agent.runs.folder import ItemResult, RunFolder
from agent.runs.manifest import Item
from tools.errors import InputError

DETAILS = "report.js"  # This is a script, since a page on file:// may load one but cannot fetch.
NO_MATCH = "no exact match"
NOT_VERIFIED = "not verified"


def render(folder: RunFolder, finished: Sequence[tuple[Item, ItemResult]]) -> str:
    scored = None
    with suppress(InputError):
        scored = scores.load(scores.place(folder.root))
    judged = {each.id: each for each in scored.items} if scored else {}
    current = {key: each for key, each in judged.items() if each.output == scores.file_hash(folder.audio(key))}
    counts = Counter[str](sorted((result.status for _, result in finished), reverse=True))
    if doubtful := len(finished) - counts["verified"]:
        counts[NOT_VERIFIED] = doubtful
    if missed := sum(bool(current[item.id].failed) for item, _ in finished if item.id in current):
        counts[NO_MATCH] = missed
    page = fill(
        "page.html",
        name=folder.root.resolve().name,
        finished=finished,
        counts={"": len(finished), **counts},
        totals=sum((result.totals for _, result in finished), Totals()),
        scored=scored,
        scores=current,
        stale=len(judged) - len(current),
        details=DETAILS,
        no_match=NO_MATCH,
        not_verified=NOT_VERIFIED,
    )
    return page.encode(errors="replace").decode()  # A folder's name may not be valid Unicode.
