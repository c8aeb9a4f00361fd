"""Draft the system description from the run's records."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from string import Template

from agent.budget import Totals
from agent.challenge.submission.items import CheckedItems
from agent.challenge.submission.rules import Checked
from agent.challenge.submission.tries import Story
from agent.challenge.submission.weights import Used
from agent.runs.record import RunMeta

Row = Sequence[object]


def draft(checked: Checked, warnings: Iterable[str]) -> str:
    run, models, work, story = checked.run, checked.models, checked.work, checked.story
    weights = [(m.role, m.id, m.revision, m.licence, m.released, m.evidence, m.link) for m in models]
    return Template(Path(__file__).with_suffix(".md").read_text("utf-8")).substitute(
        models=_table(("Role", "Model", "Revision", "Licence", "Released", "Evidence", "Weights"), weights),
        remarks="\n".join(f"- {remark}" for remark in _remarks(run, models)),
        sounds=_table(("Sound", "Source", "Licence"), sorted(work.sounds)),
        settings=_table(("Setting", "Value"), [*_settings(run), ("Hardware", "; ".join(story.hardware) or None)]),
        history="\n".join(f"- {line}" for line in _history(story)) or "The run kept no history.",
        totals=_table(("Measure", "Value"), list(_totals(work))),
        tools=_table(("Tool", "Calls"), work.tools.most_common()),
        warnings="\n".join(f"- {warning}" for warning in warnings) or "Nothing.",
    )


def _remarks(run: RunMeta, models: Sequence[Used]) -> Iterator[str]:
    for model in models:
        if model.served_as:
            yield f"The {model.role} was reached through an API as `{model.served_as}`, declared to match {model.id}."
    for name, role in run.models.items():
        if role.unavailable:
            yield f"The run had no {name.replace('_', ' ')}."
        elif role.adapter and not role.models:
            yield f"The {name.replace('_', ' ')} (`{role.adapter}`) lists no weights."
        if role.unseeded:
            yield f"The {name.replace('_', ' ')} takes no seed, so its audio differs from run to run."


def _history(story: Story) -> Iterator[str]:
    for number, command in enumerate(story.commands):
        yield f"{command.time:%Y-%m-%d %H:%M} UTC: {'resumed' if number else 'began'} with {command.items} items."
    for item_id, tries in story.retried.items():
        yield f"`{item_id}` took {tries} tries, since it failed, was cut short or lost its output."


def _settings(run: RunMeta) -> Iterator[Row]:
    yield from [("Config", run.config.get("name")), ("Commit", run.commit), ("Seed", run.seed)]
    yield "Budgets for an item", f"`{json.dumps(run.config.get('budgets'))}`"
    for name, role in run.models.items():
        if role.id:
            server = run.config.get(name, {})
            names = ("max_tokens", "extra_body") + (("kind", "context_tokens", "flags") if not role.name_only else ())
            settings = {"base_url": role.base_url} | {key: server[key] for key in names if server.get(key)}
            yield f"The {name}'s server", f"`{json.dumps(settings)}`"
    yield "Software", ", ".join(f"{name} {version}" for name, version in run.versions.items())


def _totals(work: CheckedItems) -> Iterator[Row]:
    statuses = Counter(result.status for result in work.results)
    yield "Items", f"{len(work.results)}: " + ", ".join(f"{count} {name}" for name, count in statuses.most_common())
    whole_s = [result.seconds + result.totals.saved_seconds for result in work.results]
    yield "Seconds, with each cached reply at the time that it first took", f"{sum(whole_s):,.1f}"
    yield "Such seconds of the slowest item", round(max(whole_s, default=0), 1)
    for name, value in sum((result.totals for result in work.results), Totals()):
        yield f"Total {name.replace('_', ' ')}", f"{round(value, 1):,}"


def _table(heads: Row, rows: Sequence[Row]) -> str:
    def line(row: Row) -> str:
        cells = ("TODO" if cell is None else " ".join(str(cell).split()).replace("|", "\\|") for cell in row)
        return f"| {' | '.join(cells)} |"

    return "\n".join([line(heads), "|" + "---|" * len(heads), *map(line, rows)]) if rows else "None."
