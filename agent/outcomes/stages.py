"""Split a round into stages, where an outcome is about the audio that the ones before it leave.

"Reverse it and fade out" means the end of the result, which was the start of the input. Every other outcome points at
the audio as the round found it, and all those are compared in one stage.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import takewhile

from agent.outcomes.comparison import Comparison
from agent.outcomes.kind import ALL, Outcome, is_time


def in_order(outcomes: Sequence[Outcome]) -> list[Outcome]:
    """Let a fade or a loudness wait for the removals that follow it, which would cut it off or change it."""
    ordered: list[Outcome] = []
    for outcome in outcomes:
        waiting = len(_finishing(ordered)) if _takes_away(outcome) else 0
        ordered.insert(len(ordered) - waiting, outcome)
    return ordered


def split(compared: Comparison) -> list[Comparison]:
    """Return a comparison for each stage, in order. It is one stage unless the last steps serve the last outcomes."""
    outcomes, after = list(compared.outcomes), compared.after
    last = _finishing(outcomes) or (outcomes[-1:] if _counts_from_an_end(outcomes) else [])
    ids = [each.id for each in last]
    steps = [run.step for run in takewhile(lambda run: run.step.meets in ids, reversed(compared.runs))]
    if not steps or len(steps) == len(compared.runs) or len(last) == len(outcomes):
        return [compared]
    if any(step.on != after.plan.output or step.writes != step.on for step in steps):
        return [compared]
    between = after.before_step(steps[-1].id)
    earlier = replace(compared, outcomes=outcomes[: -len(last)], after=between)
    return [*split(earlier), replace(compared, outcomes=last, before=between)]


def _finishing(outcomes: Sequence[Outcome]) -> list[Outcome]:
    return list(takewhile(_finishes, reversed(outcomes)))[::-1]


def _finishes(outcome: Outcome) -> bool:
    return outcome.finishes and outcome.targets == [ALL]


def _takes_away(outcome: Outcome) -> bool:
    return outcome.presence in ("goes", "alone")


def _counts_from_an_end(outcomes: Sequence[Outcome]) -> bool:
    """Return whether the last is about the first or last seconds, and cannot undo what another did in one place."""
    *earlier, last = outcomes
    is_at_end = bool(last.targets) and all(is_time(each) and (each.first_s or each.last_s) for each in last.targets)
    return is_at_end and all(_takes_away(each) or (each.targets == [ALL] and not each.finishes) for each in earlier)
