"""Find where a small planner's outcomes depart from its own sentence, or from the request's words."""

import re
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from agent.outcomes.amounts import AMOUNTS
from agent.outcomes.kind import Outcome, all_kinds
from agent.outcomes.others import KeepUnchanged
from agent.outcomes.presence import Remove
from agent.planner import grammar
from agent.planner.conversation import Preventable, compact
from agent.planner.examples import COMMON
from agent.planner.observation import NAMES, Observation
from agent.planner.targets import Converter, Mention
from tools.text.descriptions import core, word_stems

Written = Sequence[Mapping[str, Any]]


def doubts(written: Written, outcomes: Sequence[Outcome], converter: Converter, lenient: bool) -> list[str]:
    """Return why the reading may be wrong. Without `lenient`, raise what a tighter grammar can rule out."""
    observation, meaning = converter.observation, converter.meaning
    meant = _strayed_from(written[0], meaning) if len(written) == 1 else None
    # A kind that takes an amount may be the better choice, as "equalise" is for louder bass.
    if meant and not (lenient or any(map(_takes_amount, outcomes))):
        only = partial(grammar.with_only_kind, name=meant)
        raise Preventable(f'the meaning has "{meant}", but the outcome is of another kind', only)
    if (missing := forgotten(written, meaning)) and not lenient:
        more = partial(grammar.with_outcomes, least=len(written) + len(missing))
        raise Preventable(f"the meaning has {missing[0]}, but no outcome does; give every outcome", more)
    if not lenient and (unasked := _unasked(converter)):
        names = [name for each in converter.mentions for name in each.names]
        quoted = partial(grammar.with_quoted_descriptions, instruction=observation.instruction, names=names)
        raise Preventable(f'the request does not say "{unasked[0]}"; quote its own words', quoted)
    found = [f"The part of the request about {each} may not have been carried out." for each in missing]
    if meant:
        found.append(f"The planner chose another kind of edit than the one that it described: {meaning}")
    if _undoes_a_part(outcomes, observation):
        found.append("Only some of an earlier request was taken back, and this planner often takes the wrong part.")
    if re.search(r"\b(?:(?<!as )if|unless|otherwise)\b", meaning):
        found.append(f"The planner did not settle a condition: {meaning}")
    if _surplus(written, meaning):
        found.append(f"The planner listed more edits than it described. Only this was followed: {meaning}")
    if _agreeing(_possible(written), meaning) != _possible(written):
        found.append(f"The planner contradicted itself about the direction. This was followed: {meaning}")
    return found


def mended(written: Written, meaning: str) -> Written:
    """Return the outcomes that go with the planner's sentence."""
    surplus = _surplus(written, meaning)
    return _agreeing([each for each in _possible(written) if each not in surplus], meaning)


def _possible(written: Written) -> Written:
    """A model that fails to end its list often goes on with "remove all", which would leave nothing."""
    return [written[0], *(each for each in written[1:] if each.get(Remove.name) != "all")]


def _surplus(written: Written, meaning: str) -> Written:
    """After a sentence of one clause, return the outcomes of further kinds, or about such things as "pauses"."""
    if re.search(r"[,;&]|\. |\b(?:and|then|but|while|with)\b", meaning):
        return []
    kind, later = next(iter(written[0]), ""), [each for each in _possible(written) if each != written[0]]
    return [each for each in later if KeepUnchanged.name not in each and (kind not in each or each[kind] in [*NAMES])]


def _agreeing(written: Written, meaning: str) -> Written:
    """A grammar can turn a near miss into its opposite, as "lower" into "louder". The planner's sentence is unbound."""
    kind, words = all_kinds().get(next(iter(written[0]), "")), re.findall(r"\w+", meaning.lower())
    if len(written) > 1 or not kind or not kind.opposite or kind.name in words or kind.opposite not in words:
        return written
    return [{kind.opposite if key == kind.name else key: each for key, each in written[0].items()}]


def _strayed_from(written: Mapping[str, Any], meaning: str) -> str | None:
    """Return the kind in a sentence such as "Make it quieter", if the outcome is of no such kind."""
    directed = {kind.name for kind in all_kinds().values() if kind.opposite}
    if not meaning.startswith("Make ") or directed & set(written):
        return None
    return next((word for word in re.findall(r"\w+", meaning) if word in directed), None)


def _takes_amount(outcome: Outcome) -> bool:
    return any(grammar.definition_of(each) in AMOUNTS for each in grammar.written(type(outcome))["properties"].values())


def _undoes_a_part(outcomes: Sequence[Outcome], observation: Observation) -> bool:
    withdrawn, steps = {step for each in outcomes for step in each.withdrawn}, observation.before.plan.changes
    rounds = {step.round for step in steps if step.id in withdrawn}
    return any(step.round in rounds and step.id not in withdrawn for step in steps)


def forgotten(outcomes: Written, meaning: str) -> list[str]:
    """Return the amounts and spoken words that the planner has in its own sentence and in the outcomes nowhere."""
    written = set(re.findall(r"\d+(?:\.\d+)?", compact(outcomes)))
    stated = re.finditer(r"(?<![\w.:])(\d+(?:\.\d+)?) ?(?:dB|%|x|s|seconds?|semitones?|BPM)(?!\w)", meaning)
    words = re.finditer(r"\bthe words? ['\"]?(\w+)", meaning)
    return [
        *(each[0] for each in stated if each[1] not in written),
        *(each[0] for each in words if each[1].lower() not in compact(outcomes).lower()),
    ]


def _unasked(converter: Converter) -> list[str]:
    """Return the descriptions of listed parts that share no word with the request.

    A second opinion on the planner's own words would only agree with it. A follow-up may mean what an earlier request
    named, so there the planner's sentence need only have it.
    """
    observation = converter.observation
    known = word_stems(f"{observation.instruction} {converter.meaning if observation.round > 1 else ''}")
    described = [
        (each.description, word_stems(core(each.description)) - COMMON)
        for each in converter.mentions
        if each.names and not _is_known_by_words(each, converter)
    ]
    return [text for text, stems in described if stems and not stems & known and text not in observation.instruction]


def _is_known_by_words(mention: Mention, converter: Converter) -> bool:
    """Return whether a speaker is described by what they say, and is named in the planner's sentence too."""
    is_spoken = word_stems(mention.description) <= word_stems(converter.observation.spoken)
    return is_spoken and word_stems(" ".join(mention.names)) <= word_stems(converter.meaning)
