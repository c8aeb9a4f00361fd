"""Where the request describes a part, ask by another question which parts fit that description."""

import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from pydantic import BaseModel, ValidationError

from agent.outcomes.reading import Reading
from agent.planner import grammar, prompts, replies
from agent.planner.conversation import Conversation, NoValidReply, require_known
from agent.planner.examples import COMMON
from agent.planner.observation import Observation
from agent.planner.targets import Converter, Mention
from agent.trace.events import SecondOpinion
from tools.errors import ToolError
from tools.text.descriptions import core, word_stems

MOST_ASKED, NAME_WORDS = 4, 3


class Fitting(BaseModel):
    fits: list[str]


def weighed(reading: Reading, converter: Converter, conversation: Conversation) -> Reading:
    """Return the reading to follow. Where the two differ, it has a doubt, and the other as its rival."""
    observation, differing = converter.observation, dict[Mention, list[Any]]()
    asked = [each for each in dict.fromkeys(converter.mentions) if _is_open(each, reading, observation)]
    for mention in asked[:MOST_ASKED] if observation.names else ():
        if _is_spoken(mention, observation):
            differing[mention] = [{"words": mention.description}]
            continue
        with suppress(NoValidReply):
            fitting = _fitting(mention.description, observation, conversation)
            told = {"description": mention.description, "named": list(mention.names), "fitting": fitting}
            conversation.emit(SecondOpinion(round=observation.round, **told))
            if not _agree(mention.names, fitting, observation):
                differing[mention] = fitting
    if not differing:
        return reading
    doubts = (*reading.doubts, *(_doubt(mention, fitting) for mention, fitting in differing.items()))
    if not (other := _reread(reading, observation, differing)):
        return replace(reading, doubts=doubts)
    if other.outcomes == reading.outcomes:
        return reading
    other = replace(other, meaning=" ".join(f"{outcome.text}." for outcome in other.outcomes))
    # Shown the scene with the request, a model takes a listed thing for an absent one. Asked apart, it seldom does.
    # It also names too much, and takes a word for its speaker.
    if any(_is_narrower(fitting, mention) for mention, fitting in differing.items()):
        reading, other = other, reading
    return replace(reading, doubts=doubts, rivals=(other,))


def _is_narrower(fitting: list[Any], mention: Mention) -> bool:
    """A small model also answers "none" to a riddle, so that is believed only of a short name."""
    if not fitting:
        return len(word_stems(core(mention.description)) - COMMON) <= NAME_WORDS
    return all(isinstance(each, dict) or each in mention.names for each in fitting)


def _reread(reading: Reading, observation: Observation, meant: Mapping[Mention, Sequence[Any]]) -> Reading | None:
    names = {mention.description: own for mention, own in meant.items()}
    with suppress(ToolError, ValidationError):
        return replies.reading(json.loads(reading.written), Converter(observation, names), lenient=True)
    return None


def _is_open(mention: Mention, reading: Reading, observation: Observation) -> bool:
    """Return whether there is something to ask. "It" describes nothing, and a dropped outcome does not matter."""
    if not word_stems(core(mention.description)) - COMMON or _is_plain(mention, observation):
        return False
    other = _reread(reading, observation, {mention: [{"words": mention.description}]})
    return not other or other.outcomes != reading.outcomes


def _is_spoken(mention: Mention, observation: Observation) -> bool:
    """Return whether the description is itself a word or phrase of the request that the recording has too."""
    phrase = " ".join(re.findall(r"\w+", mention.description.lower()))
    asked, heard = (
        " ".join(re.findall(r"\w+", text.lower())) for text in (observation.instruction, observation.spoken)
    )
    is_name = word_stems(phrase) - COMMON <= word_stems(" ".join(observation.names))
    return not is_name and all(f" {phrase} " in f" {text} " for text in (asked, heard))


def _agree(named: Sequence[str], fitting: Sequence[str], observation: Observation) -> bool:
    """The second opinion may name the speaker where the reading names only some of their sentences."""
    own, other = observation.covered(named), observation.covered(fitting)
    return own == other or (bool(own) and own == set(named) < other and not other & set(fitting))


def _is_plain(mention: Mention, observation: Observation) -> bool:
    """Return whether the request calls the parts by their listed names, and no other part is called so."""
    stems = word_stems(core(mention.description)) - COMMON
    called = [name for name in observation.names if stems and stems <= word_stems(name)]
    if not called and len(mention.names) > 1 and stems <= word_stems(" ".join(mention.names)):
        called = [name for name in observation.names if stems & word_stems(name)]
    is_quoted = any(stems <= word_stems(text) for text in observation.instructions)
    return bool(called) and is_quoted and set(called) == set(mention.names)


def _fitting(description: str, observation: Observation, conversation: Conversation) -> list[str]:
    def parse(reply: Any) -> list[str]:
        require_known("part", fits := Fitting.model_validate(reply).fits, observation.names)
        return list(dict.fromkeys(fits))

    prompt = prompts.for_second_opinion(observation, description)
    return conversation.ask(prompt, grammar.second_opinion(observation.names), parse)


def _doubt(mention: Mention, fitting: list[Any]) -> str:
    fitting = [each if isinstance(each, str) else "words themselves" for each in fitting]
    one, other = (" and ".join(f"the {name}" for name in names) or "not there" for names in (mention.names, fitting))
    return f'"{mention.description}" may be {one}, or {other}.'.replace("the sentence", "sentence")
