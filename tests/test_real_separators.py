"""The separators and the diarizer of `--config small`, with their real weights."""

import numpy as np
import pytest
from fakes import band, placed, summed
from signals import db, failures, noise, recording, rounds, step, tone
from test_real_backends import MAN, TALK, WOMAN, backends, context  # noqa: F401

from tools.audio.levels import matched

pytestmark = pytest.mark.models


def error_db(clip, wanted):
    return db(clip.samples - wanted.samples) - db(wanted.samples)


@pytest.mark.parametrize("other", ["tune.flac", "tone", "noise"])
def test_speech_comes_out_closer_than_the_mix(backends, other):  # noqa: F811
    made = {"tone": tone(620, 8), "noise": noise(8)}
    bed = matched((made.get(other) or recording(other)).converted(16000, 1).fitted(TALK.frames), TALK)
    mix = TALK.holding(TALK.samples + bed.samples / 2)
    speech = backends.separator("speech_separator").separate(mix, "speech", [], 0)["target"]
    assert error_db(speech, TALK) < error_db(mix, TALK) - 4


def test_clean_full_band_speech_keeps_its_treble(backends):  # noqa: F811
    talk = recording("music/lithium_vocals.flac", 6)
    speech = backends.separator("speech_separator").separate(talk, "speech", [], 0)["target"]
    assert db(band(speech, 8000, 16000).samples) == pytest.approx(db(band(talk, 8000, 16000).samples), abs=4)


@pytest.mark.parametrize(
    ("tool", "arguments", "vocals_gain", "backing_gain"),
    [("remove", {}, 0, 1), ("extract", {}, 1, 0), ("volume", {"change": "quieter", "db": 12}, 0.25, 1)],
)
def test_a_song_is_edited_by_its_stems_in_stereo_at_full_bandwidth(context, tool, arguments, vocals_gain, backing_gain):  # noqa: F811
    vocals, backing = (recording(f"music/lithium_{name}.flac", 6) for name in ("vocals", "accompaniment"))
    mix, wanted = summed(vocals, backing), vocals.holding(vocals_gain * vocals.samples + backing_gain * backing.samples)
    output = rounds(mix, [step(tool, target={"sound": "vocals"}, **arguments)], context=context).output.clip
    assert (output.rate_hz, output.channels, output.frames) == (48000, 2, mix.frames)
    assert error_db(output, wanted) < error_db(mix, wanted) - 5
    assert db(band(output, 12000, 18000).samples) == pytest.approx(db(band(wanted, 12000, 18000).samples), abs=12)
    assert db(np.diff(output.samples, axis=0)) > db(np.diff(wanted.samples, axis=0)) - 9


def test_two_voices_at_once_are_heard_and_two_in_turn_are_not(context):  # noqa: F811
    both = summed(placed(WOMAN, 0, 6), placed(MAN, 1.2, 6))
    assert sum(span.frames for span in context.scene(both).crosstalk) > 16000
    assert not context.scene(TALK).crosstalk
    rendering = rounds(both, [step("extract", target={"speaker": 1})], context=context)
    assert "another voice" in " ".join(failures(rendering))
