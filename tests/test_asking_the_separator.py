"""A text-queried separator and a sound generator, as stand-ins that each make one of the real models' mistakes."""

import json
from types import SimpleNamespace

import fakes
import numpy as np
import pytest
from fakes import BandDetector, band, placed, summed
from signals import tone

from tools.errors import BackendError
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


@pytest.mark.parametrize("detected", [[], [(16000, 24000)]], ids=["missed", "half heard"])
def test_the_separator_says_where_a_sound_is(detected):
    found = heard_s(asking(kettle), [MIX.whole._replace(start=a, end=b) for a, b in detected])
    assert found == pytest.approx(np.array([[1, 2], [5, 6]]), abs=0.2)


def test_other_wordings_are_tried_when_the_target_comes_back_nearly_silent():
    assert len(heard_s(asking(only_as_a_whistle))) == 0
    assert len(heard_s(asking(only_as_a_whistle, translator=naming("boiling", "Steam whistle")))) == 2


def test_music_that_is_returned_for_an_absent_sound_is_not_that_sound():
    assert len(heard_s(asking(lambda clip, *_: band(clip, *MUSIC_HZ)))) == 0


def test_a_separator_that_is_down_does_not_make_a_sound_absent():
    def down(*_):
        raise BackendError("out of memory")

    assert len(heard_s(asking(down), [MIX.whole._replace(end=16000)])) == 1
    with pytest.raises(BackendError):
        heard_s(asking(down))
