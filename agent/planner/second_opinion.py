"""Where the request describes a part, ask by another question which parts fit that description."""

import json
from contextlib import suppress
from dataclasses import replace
from typing import Any

from pydantic import BaseModel, ValidationError

from agent.outcomes.reading import Reading
from agent.planner import grammar, prompts, replies
from agent.planner.conversation import Conversation, NoValidReply, require_known
from agent.planner.observation import Observation
from agent.planner.targets import Converter, Mention
from agent.trace.events import SecondOpinion
from tools.errors import ToolError
from tools.text.descriptions import core, word_stems

MOST_ASKED = 4


class Fitting(BaseModel):
    fits: list[str]


def weighed(reading: Reading, converter: Converter, conversation: Conversation) -> Reading:
    """Return the reading to follow. Where the two differ, it has a doubt, and the other as its rival."""
    observation, differing = converter.observation, dict[Mention, list[str]]()
    asked = [each for each in dict.fromkeys(converter.mentions) if not _is_plain(each, observation)]
    for mention in asked[:MOST_ASKED] if observation.names else ():
        with suppress(NoValidReply):
            fitting = _fitting(mention.description, observation, conversation)
            told = {"description": mention.description, "named": list(mention.names), "fitting": fitting}
            conversation.emit(SecondOpinion(round=observation.round, **told))
            if observation.covered(fitting) != observation.covered(mention.names):
                differing[mention] = fitting
    if not differing:
        return reading
    doubts = tuple(_doubt(mention, fitting) for mention, fitting in differing.items())
    try:
        meant = {mention.description: fitting for mention, fitting in differing.items()}
        other = replies.reading(json.loads(reading.written), Converter(observation, meant))
    except (ToolError, ValidationError):
        return replace(reading, doubts=doubts)
    if other.outcomes == reading.outcomes:
        return reading
    other = replace(other, meaning=" ".join(f"{outcome.text}." for outcome in other.outcomes))
    # Shown the scene with the request, a model takes a listed thing for an absent one. Asked apart, it seldom does.
    if any(not fitting for fitting in differing.values()):
        reading, other = other, reading
    return replace(reading, doubts=doubts, rivals=(other,))


def _is_plain(mention: Mention, observation: Observation) -> bool:
    """Return whether the request calls the parts by their listed names, and no other part is called so."""
    stems = word_stems(core(mention.description))
    called = [name for name in observation.names if stems and stems <= word_stems(name)]
    is_quoted = any(stems <= word_stems(text) for text in observation.instructions)
    return bool(called) and is_quoted and set(called) == set(mention.names)


def _fitting(description: str, observation: Observation, conversation: Conversation) -> list[str]:
    def parse(reply: Any) -> list[str]:
        require_known("part", fits := Fitting.model_validate(reply).fits, observation.names)
        return list(dict.fromkeys(fits))

    prompt = prompts.for_second_opinion(observation, description)
    return conversation.ask(prompt, grammar.second_opinion(observation.names), parse)


def _doubt(mention: Mention, fitting: list[str]) -> str:
    one, other = (" and ".join(f"the {name}" for name in names) or "not there" for names in (mention.names, fitting))
    return f'"{mention.description}" may be {one}, or {other}.'.replace("the sentence", "sentence")
