"""What the planner can choose besides tools: they patch the plan, or say something about the request."""

from typing import Annotated, Literal

from pydantic import Field

from agent.planning.plan import ADJUST, CANNOT, UNDO
from tools.registry import Card
from tools.scene.target import Strict


class Undo(Strict):
    steps: Annotated[list[str], Field(min_length=1, max_length=16)]


class Adjust(Strict):
    step: str
    effect: Literal["less", "more"]


class Cannot(Strict):
    reason: Annotated[str, Field(max_length=200)]


DIRECTIVES = {
    UNDO: Card(
        UNDO,
        "Undo an earlier edit: restore, revert, back to the original.\n\nList the steps to take back, and no others.",
        Undo,
        {
            "[Done: s1 volume +9 dB]\nPut it back the way it was": {"steps": ["s1"]},
            "[Done: s1 hall reverb; s2 speed 0.8x]\nLose the reverb but stay slow": {"steps": ["s1"]},
            "[Done: s1 pitch -2 semitones; s2 volume -6 dB]\nReturn to the original loudness": {"steps": ["s2"]},
            "[Done: s1 reversed; s2 echo]\nScrap all of that": {"steps": ["s1", "s2"]},
            "[Done: s1 speed 2x; s2 bass +10 dB]\nKeep the extra bass, normal tempo again": {"steps": ["s1"]},
            "[Done: s1 distorted; s2 faded out]\nTake back the last change": {"steps": ["s2"]},
            "[Done: s1 pitch +5 semitones; s2 speed 1.1x]\nUndo the pitch edit": {"steps": ["s1"]},
            "[Done: s1 volume +3 dB; s2 telephone sound]\nLeave the level, cancel the phone effect": {"steps": ["s2"]},
        },
    ),
    ADJUST: Card(
        ADJUST,
        "An earlier edit was too much or not enough.\n\nSay whether that step should have less or more effect.",
        Adjust,
        {
            "[Done: s1 speed 1.35x]\nNot quite that much": {"step": "s1", "effect": "less"},
            "[Done: s1 volume -9 dB]\nEven quieter": {"step": "s1", "effect": "more"},
            "[Done: s1 pitch +4 semitones; s2 echo]\nThat's too high": {"step": "s1", "effect": "less"},
            "[Done: s1 faded in; s2 hall reverb]\nI want more of the hall": {"step": "s2", "effect": "more"},
        },
    ),
    CANNOT: Card(
        CANNOT,
        "No tool does this, such as removing or adding a named sound, word or voice.\n\nSay briefly what is missing.",
        Cannot,
        {
            "Get rid of the coughing": {"reason": "No tool finds or removes a named sound."},
            "Add some birdsong": {"reason": "No tool makes new sounds."},
            "Turn it into a reggae version": {"reason": "No tool changes the style of music."},
        },
    ),
}
