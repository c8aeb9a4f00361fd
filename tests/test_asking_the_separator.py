"""A text-queried separator and a sound generator, as stand-ins that each make one of the real models' mistakes."""

import json
from types import SimpleNamespace

import fakes
import numpy as np
import pytest
from fakes import BandDetector, band, placed, summed
from signals import band_db, failures, rounds, step, tone

from tools.audio.spans import Span
from tools.errors import BackendError
from tools.generate import new_sound
from tools.scene import separated

KETTLE_HZ, MUSIC_HZ = (2800, 3200), (900, 1300)
MUSIC = tone(1100, 8, peak=0.05)
KETTLES = summed(*(placed(tone(3000, 1, peak=0.2), at_s, 8) for at_s in (1, 5)))
MIX = summed(MUSIC, KETTLES)
SILENT = SimpleNamespace(speech=lambda clip: {"hop_s": 1, "scores": [0]})


def asking(answer, detector=None, **more):
    """`answer` is given the clip, the wording and the candidate's number, and returns the target."""

    def separate(clip, what, spans, candidate):
        target = answer(clip, what, candidate)
        return {"target": target, "rest": clip.holding(clip.samples - target.samples)}

    asked = SimpleNamespace(separate=separate, modes=("generative",))
    detector = detector or BandDetector(music=MUSIC_HZ)
    return fakes.context(voice_detector=SILENT, event_detector=detector, sound_separator=asked, **more)


def kettle(clip, *_):
    return band(clip, *KETTLE_HZ)


def only_as_a_whistle(clip, what, _):
    return kettle(clip) if what == "steam whistle" else clip.scaled(0.003)


def naming(*names):
    return SimpleNamespace(ask=lambda *_, **__: SimpleNamespace(text=json.dumps({"names": names})))


def heard_s(context, detected=()):
    return np.array(separated.heard(context.scene(MIX), "kettle", detected)).reshape(-1, 2) / MIX.rate_hz


@pytest.mark.parametrize("detected", [[], [Span(16000, 24000)]], ids=["missed", "half heard"])
def test_the_separator_says_where_a_sound_is(detected):
    found = heard_s(asking(kettle), detected)
    assert found == pytest.approx(np.array([[1, 2], [5, 6]]), abs=0.2)


def test_other_wordings_are_tried_when_the_target_comes_back_nearly_silent():
    assert len(heard_s(asking(only_as_a_whistle))) == 0
    assert len(heard_s(asking(only_as_a_whistle, translator=naming("boiling", "Steam whistle")))) == 2


def test_music_that_is_returned_for_an_absent_sound_is_not_that_sound():
    assert len(heard_s(asking(lambda clip, *_: band(clip, *MUSIC_HZ)))) == 0


def test_a_separator_that_is_down_does_not_make_a_sound_absent():
    def down(*_):
        raise BackendError("out of memory")

    assert len(heard_s(asking(down), [Span(0, 16000)])) == 1
    with pytest.raises(BackendError):
        heard_s(asking(down))


def removed(answer, **more):
    """Remove the kettle. Return the step, and how far the kettle and the music under its first whistle moved."""
    context = asking(answer, BandDetector(music=MUSIC_HZ, kettle=KETTLE_HZ), **more)
    rendering = rounds(MIX, [step("remove", target={"sound": "kettle"})], context=context)
    old, new = (clip[Span(16000, 32000)] for clip in (MIX, rendering.output.clip))
    return rendering, *(band_db(new, *hz) - band_db(old, *hz) for hz in (KETTLE_HZ, MUSIC_HZ))


@pytest.mark.parametrize(
    "mistake",
    [lambda clip: clip, lambda clip: clip.scaled(0), lambda clip: band(clip, *MUSIC_HZ)],
    ids=["takes the music too", "takes nothing", "takes the wrong thing"],
)
def test_a_good_candidate_beats_those_with_a_mistake(mistake):
    _, kettle_db, music_db = removed(lambda clip, _, number: kettle(clip) if number == 2 else mistake(clip))
    assert kettle_db < -25 < -0.5 < music_db


def test_the_wording_that_works_is_used_for_the_edit():
    _, kettle_db, music_db = removed(only_as_a_whistle, translator=naming("steam whistle"))
    assert kettle_db < -25 < -0.5 < music_db
    rendering, *moved_db = removed(only_as_a_whistle)
    assert "by that name or another" in rendering.runs[0].summary
    assert moved_db == [0, 0]


def timid(clip, otherwise):
    """Take only half of a loud kettle."""
    return own.scaled(0.5) if (own := kettle(clip)).peak > 0.15 else otherwise


def test_what_a_removal_leaves_is_separated_again():
    rendering, kettle_db, music_db = removed(lambda clip, *_: timid(clip, kettle(clip)))
    assert kettle_db < -25 < -0.5 < music_db
    assert rendering.runs[0].summary.endswith("and again")


def test_a_second_pass_that_would_take_the_music_is_dropped_and_the_leak_is_reported():
    rendering, _, music_db = removed(lambda clip, *_: timid(clip, clip))
    assert music_db > -0.5
    assert 'gone: "kettle" is still heard' in failures(rendering)


def test_a_separator_that_always_takes_the_music_too_fails_the_check():
    rendering, *_ = removed(lambda clip, *_: clip)
    assert [check.passed for check in rendering.runs[0].checks if check.name == "rest kept"] == [False]


@pytest.mark.parametrize("mistake", [tone(5000), summed(tone(3000), tone(400))], ids=["another sound", "with a voice"])
def test_a_generated_sound_is_heard_and_drawn_again_before_it_is_used(mistake):
    class Detector(BandDetector):
        def likeness(self, clip, description):
            return super().likeness(clip, description) * (0.9 if description == "speech" else 0.6)

    maker = SimpleNamespace(make=lambda description, duration_s, candidate: tone(3000) if candidate > 2 else mistake)
    context = fakes.context(event_detector=Detector(kettle=KETTLE_HZ, speech=(200, 800)), sound_maker=maker)
    made = new_sound.best(context, "kettle", 2, False).clip
    assert band_db(made, *KETTLE_HZ) > max(band_db(made, 200, 800), band_db(made, 4500, 5500)) + 40
