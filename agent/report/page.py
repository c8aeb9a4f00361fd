"""The page itself: the totals, the filters and a row for each item."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

from agent.budget import Totals
from agent.challenge.scoring import scores
from agent.challenge.scoring.scores import ItemScore, Judged, Scores
from agent.report.markup import Html, badge, joined, tag
from agent.runs.folder import ItemResult, RunFolder
from agent.runs.manifest import Item
from tools.errors import InputError

DETAILS = "report.js"  # a script, since a page on file:// may load one but cannot fetch
NO_MATCH = "no exact match"


def render(folder: RunFolder, finished: Sequence[tuple[Item, ItemResult]]) -> str:
    scored = None
    with suppress(InputError):
        scored = scores.load(scores.place(folder.root))
    judged = {each.id: each for each in scored.items} if scored else {}
    current = {key: each for key, each in judged.items() if each.output == scores.file_hash(folder.audio(key))}
    counts = Counter[str](sorted((result.status for _, result in finished), reverse=True))
    if missed := sum(bool(current[item.id].failed) for item, _ in finished if item.id in current):
        counts[NO_MATCH] = missed
    buttons = [
        tag("button", f"{name or 'all'} ", tag("b", count), value=name, aria_pressed=str(not name).lower())
        for name, count in {"": len(finished), **counts}.items()
    ]
    search = tag("input", type="search", placeholder="Find an id or instruction", aria_label="Find")
    title, assets = f"Audio edits: {folder.root.resolve().name}", Path(__file__).parent
    body = joined(
        tag("h1", title),
        _totals(sum((result.totals for _, result in finished), Totals())),
        scored and _scores(scored, len(judged) - len(current)),
        tag("nav", *buttons, search, tag("output.quiet")),
        tag("main", *(_row(item, result, current.get(item.id)) for item, result in finished)),
        tag("script", Html((assets / "page.js").read_text("utf-8"))),
    )
    head = '<meta charset="utf-8"><meta name="viewport" content="width=device-width">'
    style = tag("style", Html((assets / "page.css").read_text("utf-8")))
    page = f'<!doctype html>\n<html lang="en">{head}{tag("title", title)}{style}\n{body}</html>\n'
    return page.encode(errors="replace").decode()  # a folder's name need not be text


def _totals(totals: Totals) -> Html:
    figures = {
        "in all": f"{totals.seconds:,.1f} s",
        "in models": f"{totals.model_seconds:,.1f} s",
        "attempts": f"{totals.attempts:,}",
        "tool calls": f"{totals.tool_calls:,}",
        "model calls": f"{totals.model_calls:,}",
        "tokens": f"{totals.prompt_tokens + totals.output_tokens:,}",
        "stored": f"{totals.storage_bytes / 1e6:,.1f} MB",
    }
    return tag("p.totals", *(tag("span", tag("b", value), f" {name}") for name, value in figures.items()))


def _scores(scored: Scores, changed: int) -> Html:
    rates = (tag("span", f"{metric} ", tag("b", estimate)) for metric, estimate in scored.overall.rates.items())
    about = tag("span.quiet", f"{scored.overall.items} items, judged by {scored.judge.get('model')}")
    stale = tag("span.fault", f"Outputs changed since scoring: {changed}") if changed else None
    return tag("p.totals.scores", *rates, about, stale)


def _row(item: Item, result: ItemResult, score: ItemScore | None) -> Html:
    failed = score.failed if score else []
    passed = score and f"judge {len(score.rubrics) - len(failed)}/{len(score.rubrics)}"
    summary = tag(
        "summary",
        tag("span.id", item.id),
        badge(result.status),
        tag("span.asked", *(tag("span", text) for text in item.instructions)),
        tag("span.fault" if failed else "span.quiet", passed),
        tag("span.quiet", f"{result.seconds:.1f} s"),
    )
    return tag(
        "details.item",
        summary,
        *(tag("p", change) for change in result.changes),
        *(tag("p.fault", note) for note in result.notes),
        tag("section.judge", tag("h3", "Failed rubrics"), *map(_rubric, failed)) if failed else None,
        id=item.id,
        data_is=f"{result.status},{NO_MATCH}" if failed else result.status,
        data_src=f"items/{quote(item.id)}/{DETAILS}",
    )


def _rubric(judged: Judged) -> Html:
    wrong = next((vote for vote in judged.votes if not vote.right), None)
    right = sum(vote.right for vote in judged.votes)
    return tag(
        "div.rubric",
        tag("div", tag("b", f"R{judged.number} {judged.rubric.category}. "), judged.rubric.question),
        tag("div", f"Wanted: {judged.rubric.right_choice} ({right} of {len(judged.votes)} votes)"),
        wrong and tag("div", f"Chosen: {wrong.choice} ", tag("span.quiet", wrong.reason)),
    )
