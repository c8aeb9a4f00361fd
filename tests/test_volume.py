import numpy as np
import pyloudnorm
import pytest
from signals import chain, db, edited, failures, noise, part, rounds, step, tone, voice

from tools.audio.clip import Clip


@pytest.mark.parametrize(
    ("amount", "moved_db"),
    [
        ({"change": "quieter", "db": 12}, -12),
        ({"change": "quieter", "db": -12}, -12),
        ({"change": "louder", "db": 5}, 5),
        ({"change": "quieter", "percent": 50}, -6),
        ({"change": "louder", "factor": 2}, 6),
        ({"change": "quieter", "factor": 0.5}, -6),
        ({"change": "quieter", "factor": 2}, -6),
        ({"change": "louder"}, 9),
        ({"change": "louder", "db": 3, "strength": "strong"}, 3),
    ],
)
def test_a_span_moves_by_the_amount_and_the_rest_stays(amount, moved_db):
    clip = noise(3, 48000, 2, rms=0.02)
    output = edited(clip, "volume", **amount, target={"start_s": 1, "end_s": 2})
    assert db(part(output, 1.01, 1.99)) - db(part(clip, 1.01, 1.99)) == pytest.approx(moved_db, abs=0.05)
    assert np.array_equal(part(output, 0, 1), part(clip, 0, 1))
    assert np.array_equal(part(output, 2), part(clip, 2))


def test_muting_leaves_true_silence():
    assert not part(edited(noise(), "mute", target={"last_s": 1}), 1.01).any()


def test_a_full_scale_clip_gets_louder_without_clipping():
    clip = voice(peak=0.999)
    output = rounds(clip, [step("volume", change="louder", db=6)]).output.clip
    assert db(output.samples) - db(clip.samples) > 2
    assert output.peak < 0.9
    at_peak = np.abs(output.samples[0]) > output.peak - 2e-5
    assert not (at_peak[:-2] & at_peak[1:-1] & at_peak[2:]).any()


def test_a_boost_that_is_out_of_reach_fails_its_check():
    assert "level" in failures(rounds(tone(peak=0.95), [step("volume", change="louder", db=12)]))[0]


def test_a_gradual_change_ramps():
    output = edited(tone(peak=0.05, seconds=4), "volume", change="louder", db=12, gradual=True)
    levels = [db(part(output, start, start + 0.1)) - db(tone(peak=0.05).samples) for start in (0, 1.95, 3.9)]
    assert levels == pytest.approx([0, 6, 12], abs=0.3)


def test_ducking_follows_the_other_input():
    music, speech = tone(seconds=5), chain(noise(2, rms=0), noise(1), noise(2, rms=0))
    output = edited([music, speech], "volume", change="quieter", db=12, under={"input": "audio2"})
    assert db(part(output, 2, 3)) - db(music.samples) == pytest.approx(-12, abs=0.1)
    assert np.array_equal(part(output, 0, 1.8), part(music, 0, 1.8))
    assert np.array_equal(part(output, 3.2), part(music, 3.2))


def test_fades_reach_silence_and_spare_the_middle():
    clip = tone(seconds=6)
    output = edited(clip, "fade", direction="both", length_s=2)
    levels = [db(part(output, start, start + 0.2)) for start in np.arange(0, 2, 0.2)]
    assert levels == sorted(levels)
    assert max(levels[0], db(part(output, 5.8))) < db(clip.samples) - 30
    assert np.array_equal(part(output, 2, 4), part(clip, 2, 4))


def test_normalising_reaches_a_loudness_a_peak_or_another_clip():
    def lufs(clip):
        return pyloudnorm.Meter(16000).integrated_loudness(clip.samples.T)

    assert lufs(edited(voice(peak=0.05), "normalise", lufs=-23)) == pytest.approx(-23, abs=0.2)
    assert edited(voice(), "normalise", peak_db=-0.1).peak == pytest.approx(0.989, abs=0.002)
    assert lufs(edited([voice(), noise()], "normalise", like={"input": "audio2"})) == pytest.approx(
        lufs(noise()), abs=0.2
    )


def test_compression_brings_loud_and_soft_together_and_keeps_the_stereo_image():
    mono = chain(tone(peak=0.5, seconds=1), tone(peak=0.05, seconds=1))
    clip = Clip(mono.samples * [[1], [0.25]], 16000)
    output = edited(clip, "compress")
    assert db(part(output, 0.3, 0.9)) - db(part(output, 1.5, 2)) < 13
    assert np.allclose(output.samples[1], output.samples[0] / 4, atol=1e-6)
