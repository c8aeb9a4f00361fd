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
    """Let a fade or a loudness wait for the later edits that would cut it off or change it.

    Files, chapters and tags come last, since they are made of the finished audio.
    """
    ordered: list[Outcome] = []
    for outcome in sorted(outcomes, key=lambda each: (each.for_files, ("first", None, "last").index(each.stage))):
        place = len(ordered)
        while place and _waits_for(ordered[place - 1], outcome):
            place -= 1
        ordered.insert(place, outcome)
    return ordered


def split(compared: Comparison) -> list[Comparison]:
    """Return a comparison for each stage, in order. It is one stage unless the last steps serve the last outcomes."""
    outcomes, after = list(compared.outcomes), compared.after
    last = [each for each in outcomes if each.for_files] or _finishing(outcomes) or _after_the_others(outcomes)
    ids = [each.id for each in last]
    steps = [run.step for run in takewhile(lambda run: run.step.meets in ids, reversed(compared.runs))]
    if not steps or len(steps) == len(compared.runs) or len(last) == len(outcomes):
        return [compared]
    if [step.writes for step in steps] != [after.plan.output, *(step.on for step in steps[:-1])]:
        return [compared]
    between = after.before_step(steps[-1].id)
    between = replace(between, plan=between.plan.model_copy(update={"output": steps[-1].on}))
    earlier = replace(compared, outcomes=outcomes[: -len(last)], after=between, later=[*last, *compared.later])
    return [*split(earlier), replace(compared, outcomes=last, before=between)]


def alone(outcome: Outcome, compared: Comparison) -> Comparison | None:
    """Compare the audio around an outcome's own steps, where other outcomes' edits hide the level that it changed.

    Return None if a later one may have moved or taken away what it did.
    """
    outcomes, after, steps = list(compared.outcomes), compared.after, [run.step for run in compared.runs]
    own = [number for number, step in enumerate(steps) if step.meets == outcome.id]
    if "level" not in outcome.frees or outcome.presence != "stays" or len(own) in (0, len(steps)):
        return None
    is_explained = {step.meets for step in steps} <= {each.id for each in outcomes}
    later = [each for each in outcomes if any(step.meets == each.id for step in steps[own[-1] + 1 :])]
    if not is_explained or any(_takes_away(each) or {"direction", "order"} & set(each.frees) for each in later):
        return None
    if any(step.on != after.plan.output or step.writes != step.on for step in steps):
        return None
    start = after.before_step(steps[own[0]].id) if own[0] else compared.before
    end = after.before_step(steps[own[-1] + 1].id) if later else after
    return replace(compared, outcomes=[outcome], before=start, after=end)


def _waits_for(outcome: Outcome, later: Outcome) -> bool:
    """A loudness waits for anything but a change of the whole volume, which is meant to start from it."""
    is_whole_volume = later.sets_level or (later.level_sign and later.targets == [ALL])
    changes_it = _takes_away(later) or later.stage == "last" or (outcome.sets_level and not is_whole_volume)
    return _finishes(outcome) and changes_it and not later.for_files


def _after_the_others(outcomes: Sequence[Outcome]) -> list[Outcome]:
    if outcomes[-1].stage == "last" or _counts_from_an_end(outcomes):
        return [outcomes[-1]]
    return list(outcomes[1:]) if outcomes[0].stage == "first" else []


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
