"""Outcomes that meet in one place are each measured, and none is blamed for what another did."""

from dataclasses import replace

import pytest
from replies import reads
from signals import noise, voice
from test_outcomes import Trial, s

from agent.planner import replies
from agent.planner.targets import Converter
from tools.audio.measures import loudness

LOUDER, BASS = {"louder": "all", "by": ["", 4, "dB"]}, {"equalise": "all", "band": "bass", "change": "boost"}
FADE, BEEP = {"fade_out": "all", "over": s(0.7)}, {"add_sound": "beep", "at": s(0.6)}
TO_LUFS, HIGHER = {"normalise": "all", "to": ["", -30, "LUFS"]}, {"pitch_up": "all", "by": ["", 3, "semitones"]}
STRETCH = {"from": s(1), "to": s(1.5)}
VOICE = voice(2).holding(voice(2).samples / 4)


def attempted(clip, *outcomes, spoil=lambda patch: patch):
    trial = Trial(clip, outcomes[0])
    trial.reading = replies.reading(reads(*outcomes), Converter(trial.observation))
    trial.reading = replace(trial.reading, patch=spoil(trial.reading.patch))
    return trial.judged(trial.rendered(trial.reading.patch))


def standings(attempt):
    return [verdict.standing for verdict in attempt.verdicts]


@pytest.mark.parametrize(
    "outcomes",
    [
        (LOUDER, BASS),
        (BASS, LOUDER),
        (FADE, LOUDER),
        (FADE, BEEP),
        (HIGHER, BEEP),
        (HIGHER, {"fade_out": {"last": s(0.7)}, "over": s(0.7)}),
        ({"faster": "all", "by": ["", 25, "%"]}, {"mute": STRETCH}),
    ],
)
def test_a_right_compound_edit_has_no_fault(outcomes):
    assert attempted(VOICE, *outcomes).faults() == []


def test_a_wrong_amount_still_fails_beside_another_edit():
    def halved(patch):
        return (patch[0].model_copy(update={"args": patch[0].args | {"db": 1}}), *patch[1:])

    assert standings(attempted(VOICE, LOUDER, BASS, spoil=halved))[0] == "failed"


def test_two_changes_of_volume_that_add_up_are_neither_wrong_nor_proven():
    attempt = attempted(VOICE, LOUDER, {"quieter": STRETCH, "by": ["", 8, "dB"]})
    assert (attempt.faults(), standings(attempt)[1]) == ([], "unproven")


@pytest.mark.parametrize("later", [BASS, FADE, {"quieter": STRETCH}])
def test_a_loudness_holds_for_the_finished_audio(later):
    attempt = attempted(noise(2), TO_LUFS, later)
    assert attempt.faults() == []
    assert loudness(attempt.rendering.output.clip).value == pytest.approx(-30, abs=0.2)
