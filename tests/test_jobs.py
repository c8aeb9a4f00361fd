"""Whole jobs: a right edit gives the right figure and is verified, and a wrong one is not verified."""

from dataclasses import replace
from itertools import product
from types import SimpleNamespace

import fakes
import harness
import numpy as np
import pyloudnorm
import pytest
from fakes import ToneSpeech, band, placed, summed
from scipy.signal import resample_poly
from signals import band_db, chain, db, noise, part, rounds, step, strongest_hz, tone, voice
from test_judging import Replying, call

from agent.render import Renderer
from tools.audio import hum
from tools.audio.clip import Clip
from tools.context import Defaults
from tools.scene.target import Target

RATE = 16000


class Voices:
    """It hears the formant of `voice`, however faint or noisy, and takes phrases to alternate between two people."""

    def speech(self, clip):
        samples = band(clip, 550, 850).mono()
        levels = samples[: len(samples) // 160 * 160].reshape(-1, 160).std(1)
        loud = levels > max(3 * np.percentile(levels, 20), 1e-4)
        return {"hop_s": 0.01, "scores": (np.convolve(loud, np.ones(17), "same") > 0).astype(float).tolist()}

    def turns(self, clip, speech):
        return [
            {"label": str(int(start > 5) - int(start > 9.5)), "start_s": start, "end_s": end} for start, end in speech
        ]


HEARS = {"voice_detector": Voices(), "diarizer": Voices()}


def talk(peak=0.3, other=0.07):
    """Phrases at 1-4, 6-9 and 11-14 s. The second is another, quieter person's."""
    gap = tone(0, 2)
    return chain(
        tone(0, 1), voice(3, peak=peak), gap, voice(3, f0=205, peak=other), gap, voice(3, peak=peak), tone(0, 1)
    )


def mains(hz, seconds=15):
    return summed(*(tone(n * hz, seconds, peak=0.015 / n) for n in range(1, 8)))


def song(bpm=120):
    """Four bars each of verse, chorus, verse and chorus, in C major."""
    verse, chorus = [(0, 4, 7), (5, 9, 12), (7, 11, 14), (0, 4, 7)], [(9, 12, 16), (5, 9, 12), (7, 11, 14), (0, 4, 7)]
    time_s, beats = np.arange(round(60 / bpm * RATE)) / RATE, []
    for chords, gain in [(verse, 0.04), (chorus, 0.08)] * 2:
        for chord, beat in product(chords, range(4)):
            notes = sum(np.sin(2 * np.pi * 261.63 * 2 ** (n / 12) * time_s) for n in (*chord, chord[0] - 12))
            beats.append(gain * (1 if beat else 1.4) * notes * np.exp(-6 * time_s) * np.minimum(1, 500 * time_s))
    return Clip(np.hstack(beats)[None], RATE)


TALK, HISS, SONG = talk(), noise(15, rms=0.001), song()
ROUGH = summed(TALK, HISS, mains(50))
SIDES = Clip(np.vstack([voice(3, peak=0.2).samples, voice(3, f0=205, peak=0.05).samples]), RATE)


def outcome(clips, lines, steps, listeners):
    clips = clips if isinstance(clips, list) else [clips]
    context = replace(fakes.context(**listeners), defaults=Defaults(keep_timeline=False))
    renderer = Renderer({f"audio{n}": clip for n, clip in enumerate(clips, 1)}, context)
    return harness.edit(
        ["As the rubric says"], Replying(lines, steps if isinstance(steps, list) else [steps]), renderer
    )


def done(clips, lines, right, *wrongs, listeners=HEARS):
    """The output of the right steps, which alone are verified."""
    lines = lines if isinstance(lines, list) else [lines]
    for wrong in wrongs:
        result = outcome(clips, lines, wrong, listeners)
        assert any(verdict.standing in ("failed", "not done") for verdict in result.verdicts), wrong
    result = outcome(clips, lines, right, listeners)
    assert result.status == "verified", result.doubts
    return result.rendering.output.clip


def use(tool, **arguments):
    return {"tool": tool, **arguments}


def lufs(clip):
    return pyloudnorm.Meter(clip.rate_hz).integrated_loudness(clip.samples.T)


def true_peak_db(clip):
    return 20 * np.log10(np.abs(resample_poly(clip.samples, 8, 1, axis=1)).max())


def test_one_step_makes_a_rough_recording_ready_to_publish():
    output = done(ROUGH, {"polish": "podcast"}, use("polish"), use("normalise"))
    assert lufs(output) == pytest.approx(-16, abs=0.3)
    assert true_peak_db(output) <= -1
    assert 9 < output.duration_s < 11
    assert db(part(output, 0, 0.1)) < lufs(output) - 40
    assert db(part(output, 0.3, 3.3)) == pytest.approx(db(part(output, 3.85, 6.85)), abs=1.5)


@pytest.mark.parametrize("order", [1, -1])
def test_the_same_job_can_be_asked_for_and_done_piece_by_piece(order):
    lines = [
        {"clean": "hum"},
        {"clean": "hiss"},
        {"removed": "pauses"},
        {"level_voices": "all"},
        {"normalised": "all", "lufs": -18},
    ]
    mends = [use("clean", fault="hum"), use("clean", fault="hiss"), use("remove_silence")][::order]
    steps = [*mends, use("level_voices"), use("normalise", lufs=-18)]
    assert lufs(done(ROUGH, lines, steps, *([steps[1:]] if order == 1 else []))) == pytest.approx(-18, abs=0.3)


@pytest.mark.parametrize(
    ("asked", "wanted", "ceiling"),
    [
        ({"lufs": -16, "peak_db": -5}, -16, -5),
        ({"standard": "EBU R128"}, -23, -1),
    ],
)
def test_loudness_is_reached_under_a_true_peak_ceiling(asked, wanted, ceiling):
    wrongs = use("normalise", peak_db=ceiling), use("normalise", lufs=-16)
    output = done(TALK, {"normalised": "all", **asked}, use("normalise", **asked), *wrongs)
    assert lufs(output) == pytest.approx(wanted, abs=0.3)
    assert true_peak_db(output) <= ceiling


def test_speakers_are_levelled_and_the_bed_stays():
    clip = summed(TALK, HISS)
    plain_gain = call("volume", {"start_s": 5, "end_s": 10}, change="louder", db=12)
    output = done(clip, {"level_voices": "all"}, use("level_voices"), plain_gain, use("normalise"))
    assert db(part(output, 1, 4)) == pytest.approx(db(part(output, 6, 9)), abs=1)
    for at_s in (0.2, 4.4, 5.4, 9.3, 10.4):
        assert db(part(output, at_s, at_s + 0.4)) == pytest.approx(db(HISS.samples), abs=1)


@pytest.mark.parametrize("hz", [50.1, 60])
def test_hum_falls_with_its_harmonics_and_the_speech_stays(hz):
    high_pass = use("equalise", change="remove", band="bass", frequency_hz=90)
    output = done(summed(TALK, HISS, mains(hz)), {"clean": "hum"}, use("clean", fault="hum"), high_pass)
    assert db(output.samples - summed(TALK, HISS).samples) < db(mains(hz).samples) - 20
    assert db(part(output, 6, 9)) == pytest.approx(db(part(TALK, 6, 9)), abs=0.3)


def test_speech_music_and_noise_are_not_taken_for_hum():
    assert not any(map(hum.find, [summed(TALK, HISS), SONG, noise(2), voice(3, f0=100)]))


def test_a_dc_offset_goes():
    clip = TALK.holding(TALK.samples + 0.02)
    output = done(clip, {"clean": "dc offset"}, use("clean", fault="dc offset"), use("remove_silence"))
    assert np.abs(output.samples - TALK.samples).max() < 1e-4


def test_clicks_are_bridged():
    clean = summed(TALK, HISS)
    samples = clean.samples.copy()
    samples[0, [8000, 35000, 110000]] += 0.5
    dull = use("equalise", change="reduce", band="treble")
    output = done(clean.holding(samples), {"clean": "clicks"}, use("clean", fault="clicks"), dull)
    assert np.abs(output.samples - clean.samples).max() < 0.02


def test_harsh_esses_are_softened_and_the_vowels_are_not():
    clip = summed(TALK, placed(band(noise(0.12, rms=0.12), 5500, 7500), 4.02, 15))
    output = done(clip, {"clean": "sibilance"}, use("clean", fault="sibilance"), call("volume", change="quieter"))
    assert band_db(output, 5500, 7500) < band_db(clip, 5500, 7500) - 6
    assert np.array_equal(part(output, 0, 3.9), part(clip, 0, 3.9))


def test_a_breath_goes_and_the_room_tone_stays():
    clip = summed(TALK, HISS, placed(band(noise(0.4, rms=0.015, seed=1), 1200, 3500), 10.4, 15))
    output = done(clip, {"clean": "breaths"}, use("clean", fault="breaths"), call("mute", {"start_s": 10, "end_s": 12}))
    assert db(part(output, 10.45, 10.75)) == pytest.approx(db(HISS.samples), abs=5)
    assert np.array_equal(part(output, 11), part(clip, 11))


@pytest.mark.parametrize(
    "clip",
    [summed(talk(other=0.3), noise(15, rms=0.016)), TALK.holding(TALK.samples + 0.02), talk(other=0.003)],
    ids=["noise 10 dB under", "DC offset", "a voice 40 dB down"],
)
def test_pauses_are_found_by_speech_and_no_speech_is_lost(clip):
    wrongs = use("remove_silence", where="ends"), call("cut", {"start_s": 4.2, "end_s": 10.8})
    output = done(clip, {"removed": "pauses"}, use("remove_silence"), *wrongs)
    assert 9 < output.duration_s < 11
    for start_s in (1, 6, 11):
        assert part(clip, start_s, start_s + 3).tobytes() in output.samples.tobytes()


def test_hum_that_a_detector_calls_music_does_not_hide_pauses_but_real_music_does():
    hears = HEARS | {"event_detector": fakes.BandDetector(music=(30, 1000), speech=(550, 850))}
    hummed = rounds(ROUGH, [step("remove_silence")], context=fakes.context(**hears))
    assert hummed.output.clip.duration_s < 11
    tune = band(SONG.fitted(TALK.frames), 30, 450)
    played = rounds(summed(TALK, tune), [step("remove_silence")], context=fakes.context(**hears))
    assert played.output.clip.duration_s == 15


WORDS = ToneSpeech("we", "grow", "beans", "um", "Ann")


def says(clip):
    return " ".join(word for *_, word in WORDS.heard(clip))


@pytest.mark.parametrize(
    ("said", "line", "right", "left"),
    [
        ("we grow we grow beans", {"clean": "retakes"}, use("clean", fault="retakes"), "we grow beans"),
        ("we um grow um beans", {"clean": "fillers"}, use("clean", fault="fillers"), "we grow beans"),
        (
            "we grow beans Ann",
            {"removed": {"after": {"words": "grow"}}},
            call("cut", {"after": {"words": "grow"}}),
            "we grow",
        ),
        (
            "Ann we grow beans",
            {"removed": {"before": {"words": "we"}}},
            call("cut", {"before": {"words": "we"}}),
            "we grow beans",
        ),
        ("Ann we Ann grow Ann", {"bleeped": {"words": "Ann"}}, call("bleep", {"words": "Ann"}), "we grow"),
    ],
)
def test_words_are_cut_whole(said, line, right, left):
    clip = WORDS.say(*said.split())
    wrong = call("bleep", {"words": "Ann", "nth": [1]}) if "bleeped" in line else call("cut", {"last_s": 0.4})
    output = done(clip, line, right, wrong, listeners=WORDS.adapters)
    assert says(output) == left
    word_energy = np.square(band(WORDS.say("we"), 200, 800).samples).sum()
    assert np.square(band(output, 200, 800).samples).sum() / word_energy == pytest.approx(len(left.split()), abs=0.05)


def test_a_filler_that_runs_into_a_word_is_left_and_reported():
    run_on = chain(tone(WORDS.hz["um"], 0.3), tone(WORDS.hz["beans"], 0.3), tone(0, 0.2))
    clip = chain(WORDS.say("we", "um", "grow"), run_on)
    result = outcome(clip, [{"clean": "fillers"}], use("clean", fault="fillers"), WORDS.adapters)
    assert says(result.rendering.output.clip) == "we grow um beans"
    assert result.status == "unverified"
    assert "cannot be cut cleanly" in " ".join(result.doubts)


def test_a_topic_is_cut_from_a_noisy_recording():
    clip = WORDS.say("we", "grow", 1, "beans", 1, "we", "grow")
    clip = summed(clip, band(noise(clip.duration_s, rms=0.06), 2000, 6000))
    topic = {"about": "beans"}
    output = done(clip, {"removed": topic}, call("cut", topic), listeners=WORDS.adapters)
    assert says(output) == "we grow we grow"


def test_a_fragment_that_names_the_topic_does_not_shrink_the_passage_to_itself():
    clip = WORDS.say(*[each for word in ("we", "we", "grow", "Ann", "grow", "we") for each in (word, 1)])
    fits = {"we": 0, "grow": 0.33, "Ann": 0.7}
    matcher = SimpleNamespace(similarities=lambda text, others: [fits[each] for each in others])
    context = fakes.context(text_matcher=matcher, **WORDS.adapters)
    assert says(rounds(clip, [step("cut", target={"about": "sport"})], context=context).output.clip) == "we we we"


def test_theme_music_plays_alone_ducks_and_fades():
    music, lines = tone(5000, 8), {"theme_music": "audio2", "where": "both"}
    bed, joined = use("mix", add=["audio2"], background=True), use("concatenate", parts=["audio2", "audio1", "audio2"])
    output = done([TALK, music], lines, use("theme_music", add="audio2"), bed, joined)
    theme, speech = band(output, 4950, 5050), band(output, 100, 3000)
    alone = db(part(theme, 1, 4))
    assert db(part(speech, 0.1, 4.8)) < alone - 50
    assert db(part(speech, 5, 18)) == pytest.approx(db(part(band(TALK, 100, 3000), 1, 14)), abs=0.3)
    assert db(part(theme, 5.2, 6.5)) == pytest.approx(alone - 14, abs=1.5)
    assert db(part(theme, 10, 13)) < alone - 30
    assert db(part(theme, 18.7, 20)) == pytest.approx(alone, abs=1.5)
    assert db(part(theme, output.duration_s - 0.1)) < alone - 20


def test_a_tool_acts_on_one_channel():
    def up(target):
        return call("volume", target, change="louder", db=12)

    output = done(SIDES, {"louder": "right channel", "db": 12}, up("right channel"), up("all"), up("left channel"))
    assert db(output.samples[1]) == pytest.approx(db(SIDES.samples[1]) + 12, abs=0.1)
    assert np.array_equal(output.samples[0], SIDES.samples[0])
    wrongs = call("mute", "left channel"), call("mute"), use("pan", to="left")
    output = done(SIDES, {"muted": "right channel"}, call("mute", "right channel"), *wrongs)
    assert not output.samples[1].any()
    assert np.array_equal(output.samples[0], SIDES.samples[0])


def test_time_is_not_cut_from_one_channel_alone():
    (run,) = rounds(SIDES, [step("cut", target={"channel": "left", "first_s": 1})]).runs
    assert run.error and "line up" in run.summary


@pytest.mark.parametrize(
    ("line", "to", "wanted"),
    [
        ({"channels": "mono"}, "mono", SIDES.samples.mean(0, keepdims=True)),
        ({"swap": ["left channel", "right channel"]}, "swapped", SIDES.samples[::-1]),
        ({"isolated": "left channel"}, "left on both", SIDES.samples[[0, 0]]),
        ({"channels": "balanced"}, "balanced", None),
    ],
)
def test_channels_are_routed(line, to, wanted):
    output = done(SIDES, line, use("channels", to=to), use("channels", to="right on both"), use("compress"))
    if wanted is None:
        assert db(output.samples[0]) == pytest.approx(db(output.samples[1]), abs=0.5)
    else:
        assert np.allclose(output.samples, wanted, atol=1e-6)


@pytest.mark.parametrize("text", ["1m5.5s", "00:01:05,500", "00h01m05.500s", "1:05.5", "1 min 5,5 sec", "65500 ms"])
def test_a_time_is_read_as_it_was_written(text):
    assert Target(start_s=text).start_s == 65.5


def test_the_final_second_is_one_second():
    output = done(SIDES, {"muted": {"last": ["", 1, "s"]}}, call("mute", {"last_s": 1}), call("mute"))
    assert not part(output, 2.01).any()
    assert np.array_equal(part(output, 0, 2), part(SIDES, 0, 2))
    with pytest.raises(ValueError, match="start_s"):
        Target(start_s="soon")


@pytest.mark.parametrize("at", [7777, 20001, 40123])
def test_rejoining_a_split_clip_changes_no_sample(at):
    halves = [SIDES.holding(each) for each in np.hsplit(SIDES.samples, [at])]
    files = rounds(halves, [step("concatenate", parts=[{"input": "audio1"}, {"input": "audio2"}])])
    spans = rounds(SIDES, [step("concatenate", parts=[{"end_s": at / RATE}, {"start_s": at / RATE}])])
    assert files.output.clip.sha256 == spans.output.clip.sha256 == SIDES.sha256


def test_bars_and_beats_are_units():
    line, seconds = (
        {"repeat": {"first": ["", 2, "bars"]}, "times": ["", 4, "times"]},
        call("repeat", {"first_s": 2}, times=4),
    )
    output = done(SONG, line, call("repeat", {"bars": [1, 2]}, times=4), seconds, listeners={})
    assert output.duration_s == pytest.approx(32 + 3 * 4, abs=0.1)
    output = done(
        SONG,
        {"removed": {"from": ["", 5, "beats"], "to": ["", 10, "beats"]}},
        call("cut", {"beats": [5, 10]}),
        listeners={},
    )
    assert output.duration_s == pytest.approx(29, abs=0.05)


def test_a_tempo_and_a_key_are_reached_from_the_measured_ones():
    clip = SONG.fitted(8 * RATE)
    guessed = use("speed", change="slower", from_bpm=110, to_bpm=100)
    output = done(
        clip,
        {"faster": "all", "to": ["", 100, "BPM"]},
        use("speed", change="faster", to_bpm=100),
        guessed,
        listeners={},
    )
    assert output.duration_s == pytest.approx(9.6, rel=0.005)
    guessed = use("pitch", change="higher", from_key="D", to_key="Eb")
    output = done(
        clip, {"higher": "all", "to_key": "Eb"}, use("pitch", change="lower", to_key="Eb"), guessed, listeners={}
    )
    assert strongest_hz(part(band(output, 100, 200), 0, 2)) == pytest.approx(155.6, abs=2)


def test_a_ringtone_starts_with_the_chorus():
    ringtone = {"section": "chorus", "for_s": 10}
    output = done(
        SONG, {"isolated": ringtone}, use("trim", keep=ringtone), use("trim", keep={"first_s": 10}), listeners={}
    )
    assert output.duration_s == pytest.approx(10, abs=0.01)
    assert SONG.samples.tobytes().index(part(output, 1, 9).tobytes()) / 4 / RATE == pytest.approx(9, abs=0.05)


def test_a_chorus_that_does_not_return_is_never_verified():
    result = outcome(
        SONG.fitted(24 * RATE), [{"isolated": {"section": "chorus"}}], use("trim", keep={"section": "chorus"}), {}
    )
    assert result.status == "unverified"
