"""Requests of several parts, where a later part is about what the earlier ones leave."""

import pytest
from replies import reads
from signals import db, noise, part
from test_people import told

from agent.outcomes.kind import all_kinds, call

CLIP = noise(6)
REQUEST = "Something with 1 s, 2 s and 6 dB in it"
FADE, REVERSE, NORMALISE = {"fade_out": "all", "over": ["2 s", 2, "s"]}, {"reverse": "all"}, {"normalise": "all"}
CUT_END = {"remove": {"last": ["1 s", 1, "s"]}}
SOFT_START = {"quieter": {"first": ["2 s", 2, "s"]}, "by": ["6 dB", 6, "dB"]}


def edited(llm, *outcomes):
    llm.replies += [reads(*outcomes)]
    result = told(llm, REQUEST, CLIP)
    return result.status, result.rendering.output.clip


@pytest.mark.parametrize(
    ("outcomes", "length_s"), [((REVERSE, FADE), 6), ((FADE, CUT_END), 5), ((REVERSE, FADE, NORMALISE, CUT_END), 5)]
)
def test_a_fade_is_at_the_end_of_the_result(llm, outcomes, length_s):
    status, output = edited(llm, *outcomes)
    assert (status, output.duration_s) == ("verified", pytest.approx(length_s, abs=0.02))
    assert db(part(output, length_s - 0.2)) < db(part(output, 0, 2)) - 25


@pytest.mark.parametrize("outcomes", [(REVERSE, SOFT_START), (SOFT_START, NORMALISE)])
def test_a_change_of_level_is_found_after_a_reversal_and_under_a_normalisation(llm, outcomes):
    status, output = edited(llm, *outcomes)
    assert (status, db(part(output, 3)) - db(part(output, 0, 1.9))) == ("verified", pytest.approx(6, abs=0.5))


@pytest.mark.parametrize(
    ("kind", "route"),
    [
        ("fade_out", call("fade", direction="in", length_s=2)),
        ("fade_out", call("fade", direction="out", length_s=2) + call("echo")),
        ("reverse", call("reverse") + call("volume", change="quieter", db=8, target={"start_s": 1, "end_s": 2})),
    ],
)
def test_a_wrong_step_is_caught_in_either_stage(llm, monkeypatch, kind, route):
    monkeypatch.setattr(all_kinds()[kind], "route", lambda *_: route)
    assert edited(llm, REVERSE, FADE)[0] == "incomplete"


def test_a_cut_that_takes_away_what_was_just_added_is_not_verified(llm):
    assert edited(llm, {"add_sound": "beep", "at": "end"}, CUT_END)[0] != "verified"
