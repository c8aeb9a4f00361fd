"""The one path to a source that overlaps another, with separators whose faults are known."""

import fakes
import numpy as np
import pytest
from fakes import BandDetector, ToneSpeech, band, placed, separator, summed
from harness import ROOT
from scipy.signal import fftconvolve, istft, stft
from signals import band_db, db, failures, noise, part, rounds, step, tone, voice

from tools.audio.clip import Clip
from tools.audio.measures import envelope_db
from tools.backends.adapters.classical_stems import ClassicalStems
from tools.backends.adapters.context_mask import ContextMask
from tools.media.reading import read

RATE = 48000
LOW, HIGH = (150, 1200), (2500, 4500)
SPEECH = ToneSpeech("a", "b", "c")
TALK = Clip(SPEECH.say(*"abcabcabca", rate=RATE).samples * [[1], [0.4]], RATE)
MUSIC = Clip(band(noise(TALK.duration_s, RATE, rms=0.25), 3000, 4000).samples * [[0.3], [1]], RATE)
MIX = summed(TALK, MUSIC)
MUSIC_TARGET = {"sound": "music"}


def exact(clip, _):
    talk = band(clip, 20, 2000)
    return talk, clip.holding(clip.samples - talk.samples)


def lossy(clip, number):
    return [stem.holding(0.95 * stem.samples) for stem in exact(clip, number)]


def scrambled(clip, number):
    """The true stems in mono, 5% too quiet, 40 ms late, at 44.1 kHz and with another phase."""
    stems = []
    for seed, stem in enumerate(exact(clip, number)):
        values = stft(stem.mono(), nperseg=1024)[2]
        turns = np.exp(2j * np.pi * np.random.default_rng(seed).random(len(values)))[:, None]
        wave = istft(values * turns, nperseg=1024)[1]
        wave = np.pad(wave * 0.95 * stem.mono().std() / (wave.std() + 1e-12), (round(0.04 * clip.rate_hz), 0))
        stems.append(Clip(wave[None], clip.rate_hz).converted(44100, 1))
    return stems


def render(clips, *steps, stems=exact, events=None, **adapters):
    adapters = SPEECH.adapters | {"event_detector": BandDetector(music=HIGH, speech=LOW)} | adapters
    adapters.setdefault("speech_separator", separator(stems))
    return rounds(clips, steps, context=fakes.context(events, **adapters))


def edited(*steps, clips=MIX, **options):
    rendering = render(clips, *steps, **options)
    assert not [each for each in failures(rendering) if "only a listener can tell" not in each]
    return rendering.output.clip


def moved_db(output, hz, mix=MIX):
    return band_db(output, *hz) - band_db(mix, *hz)


def balance_db(clip, hz):
    left, right = band(clip, *hz).samples
    return db(left) - db(right)


@pytest.mark.parametrize("stems", [exact, lossy, scrambled])
def test_pitfall_1_a_neutral_edit_returns_the_input(stems):
    rendering = render(MIX, step("volume", change="louder", db=0, target=MUSIC_TARGET), stems=stems)
    assert "apart from speech" in rendering.runs[0].summary
    assert np.array_equal(rendering.output.clip.samples, MIX.samples)


@pytest.mark.parametrize("stems", [exact, lossy, scrambled])
@pytest.mark.parametrize(("target", "gone", "kept"), [(MUSIC_TARGET, HIGH, LOW), ({"each": "speech"}, LOW, HIGH)])
def test_a_removal_is_deep_and_the_stereo_image_survives(stems, target, gone, kept):
    output = edited(step("remove", target=target), stems=stems)
    assert (output.rate_hz, output.channels, output.frames) == (RATE, 2, MIX.frames)
    assert moved_db(output, gone) < -15
    assert moved_db(output, kept) == pytest.approx(0, abs=0.3)
    assert balance_db(output, kept) == pytest.approx(balance_db(MIX, kept), abs=0.2)
    assert db(band(output, *kept).samples - band(MIX, *kept).samples) < db(band(MIX, *kept).samples) - 20


def test_a_level_changes_for_one_source_and_only_in_its_time():
    target = MUSIC_TARGET | {"start_s": 1, "end_s": 3}
    output = edited(step("volume", change="quieter", db=10, target=target), stems=scrambled)
    inside = [clip.holding(part(clip, 1.1, 2.9)) for clip in (output, MIX)]
    assert [moved_db(inside[0], hz, inside[1]) for hz in (HIGH, LOW)] == pytest.approx([-10, 0], abs=0.5)
    assert np.array_equal(part(output, 0, 1), part(MIX, 0, 1))
    assert np.array_equal(part(output, 3), part(MIX, 3))


def test_pitfall_2_a_stem_above_full_scale_is_not_turned_down():
    loud = tone(360, 3, peak=1.2)
    other = tone(1080, 3, peak=0.25)
    mix = summed(loud, other)
    assert 0.95 < mix.peak < 1.1 < loud.peak
    adapters = {"stem_separator": separator(lambda *_: (loud, other), "vocals")}
    context = fakes.context(voice_detector=SPEECH, **adapters)
    output = rounds(mix, [step("remove", target={"sound": "vocals"})], context=context).output.clip
    assert np.allclose(output.samples, other.samples, atol=1e-5)


@pytest.mark.parametrize(("factor", "change"), [(2, "faster"), (0.8, "slower")])
def test_the_speech_changes_speed_and_the_music_does_not(factor, change):
    output = edited(step("speed", change=change, factor=factor, target={"each": "speech"}))
    assert SPEECH.heard(output)[-1][1] == pytest.approx(SPEECH.heard(MIX)[-1][1] / factor, abs=0.1)
    assert output.duration_s == pytest.approx(MIX.duration_s / min(1, factor), abs=0.01)
    assert db(part(band(output, *HIGH), 0.1, 3) - part(MUSIC, 0.1, 3)) < db(MUSIC.samples) - 20
    assert db(part(band(output, *HIGH), output.duration_s - 0.9)) > db(MUSIC.samples) - 6


def test_reverb_rings_on_one_word_only():
    output = edited(step("reverb", target={"words": "b", "nth": [1]}))
    assert db(part(band(output, 330, 390), 0.9, 1.2)) > db(part(band(MIX, 330, 390), 0.9, 1.2)) + 10
    assert db(band(output, *HIGH).samples - band(MIX, *HIGH).samples) < db(MUSIC.samples) - 30


def test_a_source_moves_from_one_input_to_another():
    base = tone([7000, 7000], MIX.duration_s, RATE)
    output = edited(step("mix", on="audio2", add=[{"input": "audio1", **MUSIC_TARGET}]), clips=[MIX, base])
    assert moved_db(output, HIGH) == pytest.approx(0, abs=0.5)
    assert moved_db(output, LOW) < -30


def test_the_best_of_several_candidates_is_taken_and_traced():
    def draws(clip, number):
        talk, music = scrambled(clip, number)
        return (music, talk) if number == 1 else (talk, music)

    events, asked = [], separator(draws, "generative")
    context = fakes.context(
        events, event_detector=BandDetector(music=HIGH, speech=LOW), sound_separator=asked, **SPEECH.adapters
    )
    output = rounds(MIX, [step("remove", target=MUSIC_TARGET)], context=context).output.clip
    (chosen,) = (event for event in events if event.event == "chosen")
    assert (len(chosen.candidates), chosen.index) == (3, 1)
    assert moved_db(output, HIGH) < -15 < -0.5 < moved_db(output, LOW)
    assert all(arguments["spans"] for name, _, arguments in context.backends.calls if name == "sound_separator")


def test_denoise_keeps_the_speech():
    output = edited(step("denoise"))
    assert moved_db(output, HIGH) < -30 < -0.2 < moved_db(output, LOW)


def test_dereverb_shortens_the_tails_and_keeps_the_level():
    dry = read(ROOT / "examples/talk.flac")
    room = np.random.default_rng(0).standard_normal(12000) * np.exp(-np.arange(12000) / 1700) * 0.03
    room[0] = 1
    wet = dry.holding(fftconvolve(dry.samples, room[None])[:, : dry.frames])
    output = edited(step("dereverb"), clips=wet)
    tails = np.repeat(envelope_db(dry) < db(dry.samples) - 25, 160)[: dry.frames]
    assert db(output.samples[:, tails]) < db(wet.samples[:, tails]) - 4
    assert db(output.samples) == pytest.approx(db(wet.samples), abs=0.5)


def test_the_context_mask_takes_what_the_surroundings_do_not_explain():
    talk, whistle = voice(6), placed(tone(2345, 1, peak=0.1), 2, 6)
    stem = ContextMask().separate(summed(talk, whistle), "whistle", [(2, 3)], 0)["target"]
    assert db(stem.samples - whistle.samples) < db(whistle.samples) - 10


@pytest.mark.parametrize(("what", "closer_db"), [("drums", 3), ("bass", 3), ("vocals", 1.5)])
def test_the_classical_stems_find_their_part(what, closer_db):
    time_s = np.arange(6 * 16000) / 16000
    parts = {
        "drums": noise(6, rms=0.3).samples * np.exp(-(time_s % 0.5) / 0.01),
        "bass": tone(70, 6, peak=0.1).samples,
        "vocals": 0.05 * np.sin(2 * np.pi * np.repeat(500 + 97 * np.arange(12), 8000) * time_s)[None],
    }
    mix = Clip(sum(parts.values()) + tone(330, 6, peak=0.1).samples, 16000)
    stem = ClassicalStems().separate(mix, what, [], 0)["target"]
    assert db(stem.samples - parts[what]) < db(parts[what]) - closer_db


def test_a_bed_is_removed_from_under_sparse_speech():
    music = Clip(band(noise(20, rms=0.2), 3000, 4000).samples, 16000)
    mix = summed(music, placed(SPEECH.say(*"abc"), 8, 20))
    output = edited(step("remove", target=MUSIC_TARGET), clips=mix)
    assert moved_db(output, HIGH, mix) < -30 < -0.3 < moved_db(output, LOW, mix)
    muted = edited(step("mute", target={"each": "speech"}), clips=mix)
    assert np.array_equal(part(muted, 0, 7), part(mix, 0, 7))


def test_one_source_of_a_mono_mix_is_panned():
    output = edited(step("pan", to="left", target=MUSIC_TARGET), clips=MIX.converted(16000, 1))
    assert balance_db(output, HIGH) > 10
    assert balance_db(output, LOW) == pytest.approx(0, abs=0.1)


def test_a_word_is_found_where_it_is_after_its_stem_was_sped_up():
    faster = step("speed", change="faster", factor=1.25, target={"each": "speech"})
    output = edited(faster, step("remove", target={"words": "c", "nth": [3]}))
    assert "".join(word for *_, word in SPEECH.heard(output)) == "abcabcaba"


def test_denoise_does_not_wipe_audio_that_has_no_speech():
    assert render(MUSIC, step("denoise")).plan.steps[0].tool == "cannot"
