"""Every tool's checks pass its own result, and fail one that is unchanged, silent or in the wrong place.

A tool is run with its example on `TALK`, unless `CASES` has another input for it.
"""

from dataclasses import replace
from types import SimpleNamespace

import fakes
import numpy as np
import pytest
from fakes import band, placed, summed
from signals import chain, db, noise, recording, tone, voice
from test_jobs import SONG as BEATS
from test_microphones import EPISODE
from test_word_tools import SENTENCE, TONES, Editor, Speaker, over_music, split

from agent.plan.steps import Plan
from agent.render import Renderer
from tools.audio.clip import Clip
from tools.audio.timbre import reverberated, room_response
from tools.checks.harm import harmless
from tools.edit import Edit
from tools.locate.locator import Locator
from tools.registry import all_tools

TALK = summed(chain(voice(2), tone(0, 2), voice(2, f0=190, peak=0.1), tone(0, 1), voice(3)), noise(10, rms=0.0003))
WORDS, TUNE = TONES.say(*SENTENCE, 1), recording("tune.flac", 6)
PART, GREEN = {"target": {"start_s": 7, "end_s": 9}}, {"target": {"words": "green"}}
LEVEL, SPEAKS = {"voice_detector": fakes.LevelDetector()}, TONES.adapters | {"speaker": Speaker()}
FRENCH = fakes.ToneSpeech(*TONES.hz)
FRENCH.languages_of = lambda clip: {"fr" if "red" in str(TONES.heard(clip)) else "en": 1.0}
FRENCH.transcribe = lambda clip, language: TONES.transcribe(clip, language) | {"language": language}
SINGER = Editor()
SINGER.modes = ("lyrics",)
COVER = {"music_editor": SimpleNamespace(modes=("cover",), rework=lambda clip, **_: band(clip, 150, 700))}
SONG = {"event_detector": fakes.BandDetector(singing=(200, 800)), "stem_separator": fakes.separator(split, "vocals")}
SAYS_WHITE = {"translator": SimpleNamespace(ask=lambda *_, **__: SimpleNamespace(text="white"))}
# Each case has an input, the tool's arguments and the backends.
CASES = {
    "add": (TALK, {"sound": "beep", "place": {"at_s": 3}}, {}),
    "add_part": (TUNE, {"part": "drums", "during": {"start_s": 3}}, {}),
    "bleep": (WORDS, GREEN, TONES.adapters),
    "change_delivery": (chain(voice(1.5), tone(0, 1), voice(0.7, peak=0.02)), {"style": "lively"}, LEVEL),
    "change_instrument": (TUNE, {"instrument": "harp", "target": {"last_s": 4}}, COVER),
    "change_lyrics": (
        over_music(*SENTENCE)[0],
        GREEN | {"new_words": "white"},
        SPEAKS | SONG | {"speech_editor": SINGER},
    ),
    "change_voice": (chain(voice(2, f0=110), tone(0, 2)), {"voice": "child"}, LEVEL),
    "channels": (Clip(np.vstack([TALK.samples, voice(10, f0=90).samples]), 16000), {"to": "swapped"}, {}),
    "clean": (summed(TALK, tone(50, 10, peak=0.01), tone(150, 10, peak=0.005)), {"fault": "hum"}, LEVEL),
    "denoise": (
        summed(WORDS, band(noise(WORDS.duration_s, rms=0.02), 2000, 7000)),
        {},
        SPEAKS | {"speech_separator": fakes.separator(split)},
    ),
    "dereverb": (reverberated(TALK, room_response(TALK, 0.8, 0.01, 0), 0), PART, {}),
    "extract": (WORDS, GREEN, TONES.adapters),
    "fit_duration": (TALK, {"length_s": 8}, {}),
    "insert_words": (WORDS, {"new_words": "white", "place": {"after": {"words": "green"}}}, SPEAKS),
    "level_voices": (TALK, {}, LEVEL),
    "mix_microphones": (Clip(EPISODE.heard, 16000), {}, {}),
    "polish": (TALK, {}, LEVEL),
    "practice": (BEATS.fitted(64000), {"count_in": 2, "click": True, "times": 2}, {}),
    "remove": (WORDS, GREEN, TONES.adapters),
    "replace_sound": (
        summed(TALK, placed(tone(3000, 1), 2.5, 10)),
        {"target": {"start_s": 2.5, "end_s": 3.5}, "new": "beep"},
        {},
    ),
    "replace_words": (WORDS, GREEN | {"new_words": "white"}, SPEAKS),
    "restore": (TALK.holding(TALK.samples.clip(-0.12, 0.12)), {}, {}),
    "restyle": (TUNE, {"style": "reggae", "target": {"last_s": 4}}, COVER),
    "say": (WORDS, {"new_words": "white"}, SPEAKS),
    "sync_sound": (TALK, {"offset_s": 0.2}, {}),
    "translate": (WORDS, {"language": "English"}, SPEAKS | FRENCH.adapters | SAYS_WHITE),
}
AIMED = (
    "compress",
    "distort",
    "echo",
    "equalise",
    "normalise",
    "pan",
    "pitch",
    "reverb",
    "sound_like",
    "speed",
    "mute",
)
CASES |= {name: (TALK, next(iter(all_tools()[name].examples.values())) | PART, {}) for name in AIMED}


def wrong_results(given, right, spans):
    """Silence is tried within the footprint too, where it does not show as a change to the rest."""
    yield "unchanged", given
    yield "silent", right.silence(right.frames)
    yield "in the wrong place", right.holding(np.roll(right.samples, right.frames * 3 // 10, 1))
    hollow = right.samples.copy()
    for span in spans:
        hollow[:, span.start : span.end] = 0
    if db(hollow - right.samples) > db(right.samples) - 15:
        yield "silent where it was edited", right.holding(hollow)


@pytest.mark.parametrize("name", [name for name, tool in all_tools().items() if not tool.for_files])
def test_a_wrong_result_fails_a_check(name):
    tool = all_tools()[name]
    clip, arguments, backends = CASES.get(name) or (TALK, dict(next(iter(tool.examples.values()))), {})
    workspace = Renderer({"audio1": clip, "audio2": voice(3, f0=100, peak=0.1)}).render(Plan()).workspace
    on, context = arguments.pop("on", "audio1"), fakes.context(**backends)
    take = workspace.track(on)
    edit = Edit("s1", Locator(workspace, on, take, take, {}, listen=context.scene), context)
    result = tool(edit, arguments)
    sources, right = {name: source.clip for name, source in edit.sources.items()}, result.take.clip

    def faults(output):
        output = output.fitted(right.frames)
        checks = [claim(output) for claim in (*result.claims, *result.listening)]
        checks += harmless(replace(result.take, clip=output), sources)[:1]
        # The voice check goes by pitch, which is what tells the words of the tone language apart.
        return [
            each for each in checks if each.passed is False and not (each.name == "voice" and "speaker" in backends)
        ]

    assert not faults(right)
    assert not [kind for kind, wrong in wrong_results(take.clip, right, result.take.footprint) if not faults(wrong)]
