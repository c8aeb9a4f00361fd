"""A long clip is held in parts. Here clips count as long from a few thousand samples on."""

from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pytest
from harness import save
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import butter, sosfilt
from signals import chain, failures, noise, rounds, step, tone
from test_properties import ANY, FORMATS, inputs, plans

from tools.audio import measures, writing
from tools.audio.clip import Clip
from tools.audio.filters import band_passed
from tools.audio.levels import level_db, limited
from tools.audio.reading import read
from tools.audio.spans import Span
from tools.audio.take import Take
from tools.backends.client import Backends
from tools.checks.harm import harmless
from tools.context import Context


def long_from(samples):
    return patch("tools.audio.clip.LONG_SAMPLES", samples)


def in_parts(clip, *edges):
    return Clip.joined([clip.holding(each.copy()) for each in np.split(clip.samples, sorted(edges), 1)])


@given(FORMATS, plans(ANY))
def test_a_plan_gives_the_same_samples_and_verdicts_on_audio_that_counts_as_long(form, patches):
    short = rounds(list(inputs(*form).values()), *patches, captioning=False)
    with long_from(3000):
        long = rounds(list(inputs(*form).values()), *patches, captioning=False)
    assert (long.output.clip.sha256, long.output.footprint) == (short.output.clip.sha256, short.output.footprint)
    assert failures(long) == failures(short)


@given(st.lists(st.integers(0, 8000), min_size=1, max_size=5), st.integers(0, 9000), st.integers(0, 9000))
def test_a_clip_in_parts_slices_measures_and_converts_like_a_whole_one(edges, start, end):
    whole, other = noise(8, 1000, 2), noise(8, 1000, 2, seed=1)
    measured = whole.peak, level_db(whole), measures.likeness(whole, other), *measures.envelope_db(whole)
    with long_from(100):
        parts = in_parts(whole, *edges)
        assert np.array_equal(parts[Span(start, end)].samples, whole.samples[:, start:end])
        assert parts.equals(whole) and not parts.equals(other) and parts.sha256 == whole.sha256
        again = parts.peak, level_db(parts), measures.likeness(parts, other), *measures.envelope_db(parts)
    assert again == pytest.approx(measured)


@pytest.mark.parametrize(("rate", "channels"), [(16000, 1), (48000, 2)])
def test_resampling_block_by_block_changes_no_sample(rate, channels):
    clip = noise(1, 44100, 2)
    whole = clip.converted(rate, channels)
    with long_from(100), patch("tools.audio.clip._BLOCK_FRAMES", 500):
        assert in_parts(clip, 12345).converted(rate, channels).sha256 == whole.sha256


def test_limiting_and_filtering_block_by_block_leave_no_seam():
    clip = noise(10, channels=2, rms=0.25)
    whole = limited(clip)
    with long_from(100), patch("tools.audio.levels._BLOCK_FRAMES", 1000):
        assert clip.peak > 1 and np.allclose(limited(clip).samples, whole.samples, rtol=0, atol=1e-7)
    filtered = sosfilt(butter(6, 300, "highpass", fs=16000, output="sos"), clip.samples)
    assert band_passed(clip, 300, None).sha256 == clip.holding(filtered).sha256


def test_a_band_is_measured_over_all_of_a_long_clip():
    clip = chain(noise(30, 4000, rms=0), tone(440, 10, 4000))
    assert measures.band_db(clip, 400, 480) == pytest.approx(level_db(clip), abs=0.1)


def test_timed_edits_copy_and_store_their_footprints_only(tmp_path):
    clip, stored = noise(1000, 2000, 2), []
    context = Context(backends=Backends(keep=lambda each: stored.append(each.duration_s) or each.sha256))
    edits = [
        step("volume", change="quieter", target={"start_s": 100, "for_s": 2}),
        step("trim", keep={"start_s": 1, "end_s": 999}),
        step("cut", target={"start_s": 300, "for_s": 2}),
        step("echo", delay_s=0.1, target={"start_s": 500, "for_s": 2}),
        step("pause", place={"at_s": 700}),
        step("fade", direction="out"),
    ]
    with long_from(100_000):
        rendering = rounds(clip, edits, context=context)
        writing.write_like(rendering.output.clip, tmp_path / "b.wav", save(noise(), tmp_path / "a.wav", "FLOAT"))
    assert not failures(rendering) and 0 < sum(stored) < 10
    assert read(tmp_path / "b.wav").sha256 == rendering.output.clip.sha256
    for product in rendering.workspace.products.values():
        result = product.take.clip
        assert sum(part.duration_s for part in result.parts if not np.may_share_memory(part.samples, clip.samples)) < 10
        assert "samples" not in vars(result)  # nothing asked for a whole copy


def test_sharing_memory_does_not_hide_a_change_outside_the_footprint():
    clip = noise(4)
    with long_from(100):
        slipped = Clip.joined([clip[Span(0, 30000)], clip[Span(29999, clip.frames - 1)]])
        untouched, *_ = harmless(replace(Take.of(clip, "in"), clip=slipped), {"in": clip})
    assert not untouched.passed
