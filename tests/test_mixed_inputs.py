"""An input that was mixed with others is a layer, all through."""

import numpy as np
import pytest
from fakes import band
from signals import band_db, db, failures, part, rounds, step, tone

VOICE, MUSIC, BELL = tone(400, 6), tone(2000, 1.7, peak=0.1), tone(5000, 3, peak=0.1)
BANDS = {"audio1": (300, 500), "audio2": (1900, 2100), "audio3": (4900, 5100)}
TWO, THREE = {"input": "audio2"}, {"input": "audio3"}
LOOPED = step("mix", on="audio1", add=[TWO], background=True)
MIXES = {
    "in turn": [LOOPED, step("mix", add=[THREE], place={"at_s": 2})],
    "at once": [step("mix", on="audio1", add=[TWO, THREE], background=True)],
    "twice": [step("mix", on="audio1", add=[TWO, THREE]), step("mix", add=[TWO], place={"at_s": 4})],
}


def quieter(**target):
    return step("volume", change="quieter", db=12, target=target)


def changes_db(mixes, *later):
    inputs = [VOICE, MUSIC, BELL]
    before, rendering = rounds(inputs, mixes).output.clip, rounds(inputs, mixes, *([each] for each in later))
    assert not failures(rendering)
    return {name: band_db(rendering.output.clip, *hz) - band_db(before, *hz) for name, hz in BANDS.items()}


@pytest.mark.parametrize("mixes", MIXES)
@pytest.mark.parametrize("name", BANDS)
def test_an_input_is_edited_alone(mixes, name):
    wanted = {each: -12 * (each == name) for each in BANDS}
    assert changes_db(MIXES[mixes], quieter(input=name)) == pytest.approx(wanted, abs=0.3)


@pytest.mark.parametrize("mixes", MIXES)
def test_each_input_stays_known_through_edits_of_the_others(mixes):
    names = ["audio2", "audio1", "audio3", "audio2", "audio1"]
    found = changes_db(MIXES[mixes], *(quieter(input=name) for name in names))
    assert found == pytest.approx({"audio1": -24, "audio2": -24, "audio3": -12}, abs=0.3)


def test_a_step_and_the_input_that_it_mixed_in_are_one_layer():
    found = changes_db(MIXES["in turn"], quieter(step="s1"), quieter(input="audio2"), quieter(step="s1"))
    assert found == pytest.approx({"audio1": 0, "audio2": -36, "audio3": 0}, abs=0.5)


def test_a_loop_is_muted_to_its_end_after_a_cut_and_the_voice_stays():
    edits = [LOOPED, step("cut", target={"first_s": 1})]
    output = rounds([VOICE, MUSIC], edits, [step("mute", target=TWO)]).output.clip
    assert db(part(band(output, 1900, 2100), 0.1, 4.9)) < -70
    assert np.abs(part(output, 0.1, 4.9) - part(VOICE, 1.1, 5.9)).max() < 1e-3
