"""Added parts, covers and repairs, measured on the example tune and talk and on recorded music."""

from types import SimpleNamespace

import fakes
import numpy as np
import pytest
from harness import run_item
from signals import (
    band_db,
    chain,
    db,
    edited,
    failures,
    noise,
    part,
    recording,
    refusal,
    rounds,
    semitones,
    step,
    strongest_hz,
    unsupported,
    voice,
)  # fmt: skip

from tools.audio.clip import Clip
from tools.audio.spans import Span
from tools.context import Context
from tools.errors import BackendError

TUNE, TALK = recording("tune.flac"), recording("talk.flac")  # the tune is in A minor, with a note every 0.5 s
A_MINOR = [0, 2, 3, 5, 7, 8, 10]  # in semitones from A


def added(before, after):
    return before.holding(after.samples - before.samples)


def hits_s(clip):
    """Where a loud hit begins."""
    loud = np.flatnonzero(np.abs(clip.mono()) > 0.35 * np.abs(clip.mono()).max())
    return loud[np.diff(loud, prepend=-clip.frames) > clip.to_frames(0.15)] / clip.rate_hz


def share_in(clip, notes):
    power, hz = np.abs(np.fft.rfft(clip.mono())) ** 2, np.fft.rfftfreq(clip.frames, 1 / clip.rate_hz)
    return power[1:][np.isin(np.round(12 * np.log2(hz[1:] / 440)) % 12, notes)].sum() / power.sum()


def with_gap(clip, start_s, end_s):
    samples = clip.samples.copy()
    samples[:, clip.to_frames(start_s) : clip.to_frames(end_s)] = 0
    return clip.holding(samples)


def test_drums_fall_on_the_beats_and_only_where_they_are_asked_for():
    output = edited(TUNE, "add_part", part="drums", during={"start_s": 1.9, "end_s": 6.4})
    assert hits_s(added(TUNE, output)) == pytest.approx(np.arange(2, 6.1, 0.5), abs=0.025)
    assert np.array_equal(part(output, 0, 1.85), part(TUNE, 0, 1.85))
    assert np.array_equal(part(output, 6.45), part(TUNE, 6.45))


@pytest.mark.parametrize("name", ["vibe_ace", "lithium_accompaniment"])
def test_drums_fall_where_recorded_music_has_its_onsets(name):
    music = recording(f"music/{name}.flac", 8)
    hits = hits_s(added(music, edited(music, "add_part", part="a drum beat")))[1:-1]

    def rise_db(late_s):
        return np.mean([db(part(music, at, at + 0.04)) - db(part(music, at - 0.06, at - 0.02)) for at in hits + late_s])

    assert len(hits) > 10
    assert np.std(np.diff(hits)) < 0.1 * np.mean(np.diff(hits))
    assert rise_db(0) > 2 + max(0, rise_db(0.1), rise_db(-0.1))


@pytest.mark.parametrize(("name", "low_hz", "high_hz"), [("bass line", 50, 110), ("chords", 215, 440)])
def test_a_bass_line_and_chords_keep_to_the_key(name, low_hz, high_hz):
    new = added(TUNE, edited(TUNE, "add_part", part=name))
    assert share_in(new, A_MINOR) > 0.85
    assert low_hz < strongest_hz(new.samples, new.rate_hz) < high_hz
    assert -8 < db(new.samples) - db(TUNE.samples) < -2


@pytest.mark.parametrize(
    ("name", "wanted"), [("harmony", [3, 7, 10, 7, 8, 5, 3]), ("harmony a third below", [-4, 0, 3, 0, 2, -2, -4])]
)
def test_a_harmony_is_a_major_or_minor_third_as_the_key_has_it(name, wanted):
    solo = chain(*(voice(1 / 3, f0=220 * 2 ** (note / 12)) for note in (0, 3, 7, 3, 5, 2, 0)))
    new = added(solo, edited(solo, "add_part", part=name))
    notes = [np.median(semitones(new, n / 3, (n + 1) / 3)) - np.median(semitones(solo, 0, 1 / 3)) for n in range(7)]
    assert notes == pytest.approx(wanted, abs=0.3)


def test_a_harmony_follows_a_recorded_singer():
    singer = recording("music/lithium_vocals.flac", 8)
    new = added(singer, edited(singer, "add_part", part="a vocal harmony"))
    assert 2.5 < np.median(semitones(new)) - np.median(semitones(singer)) < 4.5


@pytest.mark.parametrize("name", ["cello", "harmonica", "rhythm guitar", "piano chords", "bass clarinet"])
def test_an_instrument_that_cannot_be_synthesised_is_declined(name):
    assert "only drums, bass, chords or a harmony" in unsupported(TUNE, "add_part", Context(), part=name)


def test_an_item_beyond_the_backends_ends_unsupported_with_the_reason(llm, tmp_path):
    llm.plans({"tool": "add_part", "part": "cello"})
    result = run_item(llm, tmp_path, TUNE, "Accompany it on a cello.").result
    assert result.status == "unsupported"
    assert 'nothing here plays "cello"' in str(result.notes)


def test_there_must_be_a_beat_or_a_key_to_follow():
    assert "no beat" in refusal(noise(4), "add_part", part="drums")
    assert "no key" in refusal(noise(4), "add_part", part="chords")


@pytest.mark.parametrize(
    ("tool", "args"), [("restyle", {"style": "reggae"}), ("change_instrument", {"instrument": "harp"})]
)
def test_a_cover_is_levelled_and_one_out_of_key_and_tempo_is_drawn_again(tool, args):
    def rework(clip, candidate, **_):
        played = Clip(-4 * clip.samples, round(clip.rate_hz * (1 if candidate else 1.19)))
        return played.converted(48000, 2)

    context = fakes.context(music_editor=SimpleNamespace(modes=("cover",), rework=rework))
    rendering = rounds(TUNE, [step(tool, target={"start_s": 1, "end_s": 8}, **args)], context=context)
    assert failures(rendering) == ["is it: no event detector can listen to the new sound"]
    asked = [(each["candidate"], each["key"], round(each["tempo_bpm"])) for *_, each in context.backends.calls]
    assert asked == [(0, "A minor", 120), (1, "A minor", 120)]
    assert np.allclose(part(rendering.output.clip, 1.1, 7.9), -part(TUNE, 1.1, 7.9), atol=0.005)
    assert np.array_equal(part(rendering.output.clip, 0, 1), part(TUNE, 0, 1))


@pytest.mark.parametrize("name", ["talk.flac", "music/vibe_ace.flac"])
def test_clipped_peaks_are_rebuilt_and_the_other_samples_stay(name):
    clean = recording(name, 1.5).converted(16000, 1)
    clean = clean.holding(0.8 * clean.samples / clean.peak)
    clipped = clean.holding(clean.samples.clip(-0.35, 0.35))
    output, intact = edited(clipped, "restore"), np.abs(clean.samples) < 0.34
    assert db(output.samples - clean.samples) < db(clipped.samples - clean.samples) - 6
    assert np.array_equal(output.samples[intact], clipped.samples[intact])


@pytest.mark.parametrize(("name", "closer_db"), [("talk.flac", 1), ("tune.flac", 10), ("music/piano.flac", 8)])
def test_short_dropouts_are_filled_with_much_of_what_was_there(name, closer_db):
    clean = holed = recording(name, 3)
    for at_s in np.arange(0.42, 2.9, 0.2):
        holed = with_gap(holed, at_s, at_s + 0.015)
    output, intact = edited(holed, "restore", fault="gaps"), np.abs(holed.samples) > 1e-4
    assert db(output.samples - clean.samples) < db(holed.samples - clean.samples) - closer_db
    assert db(output.samples[~intact]) == pytest.approx(db(clean.samples[~intact]), abs=5)
    assert np.array_equal(output.samples[intact], clean.samples[intact])


def test_damage_is_looked_for_in_the_target_alone():
    clip = chain(voice(1).holding(voice(1).samples.clip(-0.1, 0.1)), voice(1))
    assert edited(clip, "restore", target={"first_s": 1})[Span(0, 16000)].peak > 0.15
    assert "no clipping or dropout is found" in refusal(clip, "restore", target={"last_s": 1})


def test_lost_highs_and_long_gaps_need_a_model():
    woman = TALK[Span(0, 56000)]
    assert "frequencies" in unsupported(woman, "restore", Context(), fault="bandwidth")
    holed = with_gap(woman, 0.55, 0.95)
    assert "a gap of over 0.12 s" in unsupported(holed, "restore", Context(), fault="gaps")
    editor = SimpleNamespace(modes=("gaps",), redeliver=lambda clip, **_: woman.fitted(clip.frames).converted(24000, 1))
    listeners = {"voice_detector": fakes.LevelDetector(), "event_detector": fakes.BandDetector(speech=(100, 3000))}
    rendering = rounds(holed, [step("restore", fault="gaps")], context=fakes.context(speech_editor=editor, **listeners))
    assert not failures(rendering)
    assert db(part(rendering.output.clip, 0.55, 0.95)) == pytest.approx(db(part(woman, 0.55, 0.95)), abs=2)


def test_an_extender_gives_the_highs_back_at_the_inputs_rate():
    def extend(clip):
        wide = clip.converted(48000, 1)
        return fakes.summed(wide, fakes.band(noise(wide.duration_s, 48000, rms=0.01), 8000, 16000))

    dull, context = TALK.converted(44100, 1), fakes.context(bandwidth_extender=SimpleNamespace(extend=extend))
    rendering = rounds(dull, [step("restore")], context=context)
    assert failures(rendering) == ["words: no recogniser can listen to the result"]
    assert band_db(rendering.output.clip, 9000, 15000) > band_db(dull, 9000, 15000) + 30
    assert band_db(rendering.output.clip, 100, 7000) == pytest.approx(band_db(dull, 100, 7000), abs=0.5)

    def broken(clip):
        raise BackendError("the bandwidth_extender failed")

    editor = SimpleNamespace(modes=("bandwidth",), redeliver=lambda clip, **_: extend(clip))
    listeners = {"voice_detector": fakes.LevelDetector(), "event_detector": fakes.BandDetector(speech=(100, 3000))}
    context = fakes.context(bandwidth_extender=SimpleNamespace(extend=broken), speech_editor=editor, **listeners)
    instead = rounds(dull, [step("restore")], context=context).output.clip
    assert band_db(instead, 9000, 15000) > band_db(dull, 9000, 15000) + 30
