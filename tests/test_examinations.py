"""The doctor's known answers for the speech and music models: a right one passes, and the input sent back does not."""

from types import SimpleNamespace

import fakes
import pytest
from signals import chain, noise, recording

from agent import config
from agent.models import self_tests
from tools.audio import timbre
from tools.audio.spans import Span
from tools.backends import capabilities, stock
from tools.errors import BackendError

TALK = recording("talk.flac")
WOMAN, MAN = TALK[Span(0, 56000)], TALK[Span(60000, TALK.frames)]


def same(clip, **_):
    return clip


def longer(clip, **_):
    return chain(clip[Span(0, 24000)], clip)


def whispered(clip, **_):
    return timbre.whispered(clip, 0)


def with_highs(clip):
    wide = clip.converted(48000, 1)
    return fakes.summed(wide, fakes.band(noise(wide.duration_s, 48000, rms=0.005), 8000, 16000))


ANSWERS = {
    "speaker": (
        {"say": lambda voice, **_: WOMAN if voice == "woman" else MAN},
        [{"say": lambda **_: WOMAN}, {"say": lambda **_: noise(3)}],
    ),
    "speech_editor": (
        {"reword": longer, "redeliver": whispered},
        [{"reword": same}, {"reword": lambda **_: longer(MAN)}, {"redeliver": same}],
    ),
    "voice_converter": ({"convert": lambda **_: MAN}, [{"convert": same}, {"convert": lambda **_: noise(3, rms=0)}]),
    "voice_matcher": (
        {"same_voice": lambda clip, other: float(clip.frames == other.frames)},
        [{"same_voice": lambda **_: 0.9}],
    ),
    "music_editor": (
        {"rework": lambda clip, **_: fakes.band(clip.holding(-clip.samples), 200, 4000)},
        [{"rework": same}, {"rework": lambda clip, **_: clip.silence(clip.frames)}, {"rework": lambda **_: TALK}],
    ),
    "bandwidth_extender": ({"extend": with_highs}, [{"extend": same}, {"extend": lambda clip: noise(3, 48000)}]),
}


def examined(name, methods):
    backends = fakes.context(**{name: SimpleNamespace(modes=("words", "whisper"), **methods)}).backends
    return self_tests.BACKENDS[name](backends, name)


@pytest.mark.parametrize("name", ANSWERS)
def test_a_right_answer_passes_and_a_wrong_one_is_named(name):
    right, faults = ANSWERS[name]
    assert examined(name, right)
    for fault in faults:
        with pytest.raises(BackendError, match="its answer is wrong"):
            examined(name, right | fault)


def test_every_capability_has_an_examination():
    names = vars(capabilities) | vars(stock)
    declared = {value for key, value in names.items() if key.endswith(("ER", "OR")) and key.isupper()}
    bound = {name for each in ("small", "cpu", "gpu", "challenge") for name in config.load(each)[0].backends}
    assert declared == bound == set(self_tests.BACKENDS)
