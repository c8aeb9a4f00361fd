"""A long clip is held in parts. Here clips count as long from a few thousand samples on."""

import gc
import os
import weakref
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from unittest.mock import patch

import numpy as np
import pytest
from harness import save
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import butter, istft, sosfilt, stft
from signals import chain, failures, noise, rounds, step, tone
from test_properties import ANY, FORMATS, inputs, plans

from tools.audio import measures, scratch, spectra, stretch
from tools.audio.clip import Clip
from tools.audio.filters import band_passed, through
from tools.audio.levels import level_db, limited
from tools.audio.spans import Span
from tools.audio.take import Take
from tools.backends.client import Backends
from tools.checks.harm import harmless
from tools.context import Context
from tools.errors import InputError
from tools.media import containers, reading, writing
from tools.media.reading import read
from tools.storage import cache_folder, is_disk_full


def long_from(samples):
    return patch("tools.audio.clip.LONG_SAMPLES", samples)


@contextmanager
def on_disk_from(samples):
    with long_from(samples // 2), patch.multiple(scratch, LARGE_SAMPLES=samples, BLOCK_FRAMES=777):
        yield


def in_parts(clip, *edges):
    return Clip.joined([clip.holding(each.copy()) for each in np.split(clip.samples, sorted(edges), 1)])


@given(FORMATS, plans(ANY))
def test_a_plan_gives_the_same_samples_and_verdicts_on_audio_that_counts_as_long(form, patches):
    short = rounds(list(inputs(*form).values()), *patches, captioning=False)
    with long_from(3000):
        long = rounds(list(inputs(*form).values()), *patches, captioning=False)
    assert (long.output.clip.sha256, long.output.footprint) == (short.output.clip.sha256, short.output.footprint)
    assert failures(long) == failures(short)


@pytest.mark.parametrize("target", [{}, {"start_s": 2, "end_s": 50}])
def test_a_large_effect_is_written_to_the_disk_once_at_most_and_sounds_the_same(tmp_path, target):
    source = save(noise(60, 16000, 2), tmp_path / "a.wav", "PCM_16")
    edits = [
        step("volume", change="quieter", target=target),
        step("equalise", change="boost", band="bass", target=target),
    ]
    expected = rounds(read(source), edits).output
    with on_disk_from(300_000):
        clip = read(source)
        with patch.object(scratch.mappings, "add", wraps=scratch.mappings.add) as written:
            rendering = rounds(clip, edits, captioning=False)
        assert written.call_count == 1 and not failures(rendering)
        assert rendering.output.footprint == expected.footprint
        assert np.allclose(rendering.output.clip.samples, expected.clip.samples, rtol=0, atol=1e-5)


@pytest.mark.parametrize("is_brief", [False, True])
def test_the_tone_of_a_long_target_is_checked_even_where_its_band_is_brief(is_brief):
    low = tone(100, 1 if is_brief else 40, 4000)
    clip = chain(noise(5, 4000, rms=0), low, noise(40 - low.duration_s + 1, 4000, rms=0))
    edits = [step("equalise", change="reduce", band="bass")]
    with patch("tools.edits.tone.MEASURED_S", 4):
        (right,) = rounds(clip, edits).runs
        with patch("tools.edits.tone.through", lambda clip, _: clip.scaled(0.99)):
            (wrong,) = rounds(clip, edits).runs
    assert [[check.passed for check in run.checks if check.name == "tone"] for run in (right, wrong)] == [
        [True],
        [False],
    ]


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


def files_of(clip):
    """Return the mappings that hold the clip's parts, with None for a part that is in memory."""
    found = []
    for part in clip.parts:
        owner = part.samples
        while isinstance(owner, np.ndarray):
            owner = owner.base
        found.append(owner and owner.obj)
    return found


WHOLE_FILE = [
    step("volume", change="louder", db=9),
    step("equalise", change="boost", band="bass", target={"start_s": 1, "end_s": 59}),
    step("equalise", change="remove", band="treble"),
    step("cut", target={"start_s": 20, "for_s": 4}),
    step("fade", direction="out"),
]


def test_whole_file_edits_never_hold_the_recording_in_memory_and_free_their_files(tmp_path):
    source = save(noise(60, 16000, 2), tmp_path / "a.wav", "PCM_16")
    expected = rounds(read(source), WHOLE_FILE).output.clip
    small_blocks = patch("tools.audio.levels._BLOCK_FRAMES", 4000), patch("tools.audio.filters._PLUGIN_FRAMES", 8192)
    with on_disk_from(300_000), small_blocks[0], small_blocks[1]:
        rendering = rounds(clip := read(source), WHOLE_FILE)
        output = rendering.output.clip
        assert not failures(rendering) and np.allclose(
            output[Span(0, 99_000)].samples, expected.samples[:, :99_000], atol=1e-5
        )
        assert sum(part.duration_s for part, file in zip(output.parts, files_of(output), strict=True) if not file) < 5
        files = [weakref.ref(file) for file in (*files_of(clip), *files_of(output)) if file]
    assert len(files) > 1 and not list(cache_folder("scratch").iterdir())
    del rendering, clip, output
    gc.collect()
    assert not any(file() for file in files)


@pytest.mark.parametrize("channels", [1, 2, 6])
@pytest.mark.parametrize(("name", "subtype"), [("a.wav", "PCM_16"), ("a.wav", "FLOAT"), ("a.flac", "PCM_24")])
@pytest.mark.parametrize("lost_bytes", [0, 5001])
def test_a_large_file_is_read_like_a_small_one(tmp_path, channels, name, subtype, lost_bytes):
    path = save(noise(3, 16000, channels), tmp_path / name, subtype)
    os.truncate(path, path.stat().st_size - lost_bytes)
    small, source = reading.load(path)
    with on_disk_from(10_000), patch("tools.media.decoding._BATCH_FRAMES", 3000):
        large, same_source = reading.load(path)
    assert all(files_of(large)) and (large.sha256, same_source) == (small.sha256, source)


def test_a_sample_that_is_no_number_is_found_late_in_a_large_file(tmp_path):
    samples = noise(3).samples.copy()
    samples[0, -5] = np.nan
    writing.write_float(Clip(samples, 16000), tmp_path / "a.wav")
    with on_disk_from(10_000), pytest.raises(InputError, match="not numbers"):
        read(tmp_path / "a.wav")


@pytest.mark.parametrize("window_bytes", [1000, 4096])
def test_a_join_is_found_wherever_it_lies_among_the_windows_of_the_search(tmp_path, window_bytes):
    data = save(noise(1), tmp_path / "a.flac", "PCM_16").read_bytes()
    (tmp_path / "b.flac").write_bytes(data * 3)
    for size in (window_bytes, len(data) - 2, len(data) + 2):
        with patch.object(containers, "_WINDOW_BYTES", size):
            assert [part.start for part in containers.parts(tmp_path / "b.flac")] == [0, len(data), 2 * len(data)]


def test_a_disk_without_room_for_long_audio_is_not_taken_for_a_bad_file(tmp_path):
    source = save(noise(3), tmp_path / "a.wav", "PCM_16")
    with on_disk_from(10_000), patch.object(scratch, "SPARE_BYTES", 1 << 60):
        with pytest.raises(OSError, match="AGENT_CACHE_DIR") as caught:
            reading.load(source)
        assert is_disk_full(caught.value) and caught.value.filename == str(cache_folder("scratch"))


def test_a_scratch_folder_that_cannot_be_made_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("AGENT_CACHE_DIR", str(source := save(noise(3), tmp_path / "a.wav", "PCM_16")))
    with on_disk_from(10_000), pytest.raises(OSError, match=r"AGENT_CACHE_DIR.*scratch"):
        read(source)


def test_one_changed_sample_outside_the_footprint_is_found_on_the_disk():
    clip = noise(4)
    with on_disk_from(10_000):
        wrong = clip.remade(lambda span: clip[span].samples + 1e-6 * (np.arange(*span) == 50_001))
        untouched, *_ = harmless(replace(Take.of(clip, "in"), clip=wrong), {"in": clip})
    assert all(files_of(wrong)) and not untouched.passed


def test_a_filter_that_does_nothing_fails_its_check_on_the_disk():
    with on_disk_from(10_000), patch("tools.edits.tone.through", lambda clip, _: clip.scaled(1.01)):
        rendering = rounds(noise(4), [step("equalise", change="boost", band="bass")])
    assert [check.name for check in rendering.runs[0].checks if not check.passed] == ["tone"]


@pytest.mark.parametrize("frames", [5 * 8192, 5 * 8192 + 1, 50_000])
def test_a_plugin_gives_the_same_samples_block_by_block(frames):
    import pedalboard

    clip = chain(noise(1, channels=2), noise(1, channels=2, rms=0), noise(2, channels=2))[Span(0, frames)]
    for make in (partial(pedalboard.LowShelfFilter, 250, 6), partial(pedalboard.Compressor, -30, 4), pedalboard.Delay):
        with patch("tools.audio.filters._PLUGIN_FRAMES", 8192):
            assert np.array_equal(through(clip, make).samples, [make()(row.copy(), 16000) for row in clip.samples])


@pytest.mark.parametrize(("rate", "band"), [(16000, (0, 175)), (44100, (3000, 22050)), (8000, (0, 4000))])
def test_a_band_is_the_sum_of_its_part_of_the_spectrum(rate, band):
    clip = noise(5, rate, 2)
    hz, power = measures.spectrum(clip)
    expected_db = 10 * np.log10(power[(hz >= band[0]) & (hz <= band[1])].sum() * hz[1])
    assert measures.band_db(clip, *band) == pytest.approx(expected_db, abs=0.001)


@pytest.mark.parametrize("factor", [0.5, 1.25, 3])
def test_stretching_in_sections_leaves_no_dip_or_click_at_the_seams(factor):
    clip = tone(217, 8, 16000)
    with patch.object(stretch, "SECTION_S", 1):
        result = stretch.stretched_in_sections(clip, frames := round(clip.frames / factor))
    inner = result[Span(4000, frames - 4000)]
    assert result.frames == frames and np.ptp(measures.envelope_db(inner, 3 / 217)[:-1]) < 1
    assert np.abs(np.diff(inner.samples)).max() < 1.2 * np.abs(np.diff(clip.samples)).max()


@pytest.mark.parametrize("factor", [0.5, 1.25])
def test_stretching_in_sections_keeps_each_sound_at_its_time(factor):
    clip = chain(*[noise(0.5, rms=0), tone(440, 0.3, 16000)] * 12)
    with patch.object(stretch, "SECTION_S", 1):
        result = stretch.stretched_in_sections(clip, round(clip.frames / factor))
    middles_s = [(span.start + span.end) / 32000 for span in measures.sounding(result)]
    assert middles_s == pytest.approx((0.65 + 0.8 * np.arange(12)) / factor, abs=0.03)


@pytest.mark.parametrize(("duration_s", "in_sections"), [(2, False), (4, True)])
def test_only_long_audio_is_stretched_in_sections(duration_s, in_sections):
    clip = tone(440, duration_s, 16000)
    with patch("tools.audio.stretch.FINEST_UP_TO_S", 3):
        rendering = rounds(clip, [step("speed", change="faster", factor=1.25)])
    finest = stretch.stretched(clip, rendering.output.clip.frames)
    assert not failures(rendering) and rendering.output.clip.equals(finest) != in_sections


@pytest.mark.parametrize("frames", [5, 1024, 20_001])
@pytest.mark.parametrize("gain", [np.float32(0.3), np.float64(0.3)])
def test_spectra_and_their_sound_are_those_of_scipy(frames, gain):
    clip, shape = noise(2, 16000, 2).fitted(frames), {"nperseg": 1024, "noverlap": 768}
    values = stft(clip.fitted(max(1024, frames)).samples, **shape)[2]
    assert np.allclose(spectra.spectra(clip), values, rtol=0, atol=1e-8)
    values = values * (gain * np.arange(values.shape[2], dtype=np.float32) % 1)
    assert np.allclose(spectra.resynthesised(values, clip).samples, istft(values, **shape)[1][:, :frames], atol=1e-6)
