"""Music beds, intros of a stated length, and mixes at a signal-to-noise ratio."""

import fakes
import harness
import numpy as np
import pytest
from fakes import band
from media import edited, needs_ffmpeg
from scipy.signal import find_peaks
from signals import chain, db, noise, part, refusal, tone, voice
from test_films import film, picture_bytes
from test_jobs import HEARS, SONG, TALK, done, use
from test_judging import Replying

from agent.render import Renderer
from tools.audio.take import Take
from tools.music.looping import looped_in_time

SHOW = chain(voice(4), tone(0, 5), voice(4), tone(0, 1), voice(4))
MUSIC = band(noise(3, rms=0.2), 5000, 7000)


def s(seconds):
    return ["", seconds, "s"]


def test_a_bed_plays_throughout_ducks_and_fades_and_leaves_the_speech_alone():
    wrongs = [use("theme_music", add="audio2"), use("mix", add=["audio2"], background=True, db=-10)]
    wrongs.append(use("music_bed", add="audio2", under_db=12))
    output = done([SHOW, MUSIC], {"music_bed": "audio2"}, use("music_bed", add="audio2"), *wrongs)
    music = output.holding(output.samples - SHOW.samples)
    assert db(band(music, 50, 3500).samples) < db(SHOW.samples) - 60
    ducked = db(part(music, 1, 4))
    assert ducked == pytest.approx(db(part(SHOW, 0, 4)) - 18, abs=2)
    assert [db(part(music, at, at + 0.25)) for at in np.arange(9, 15, 0.25)] == pytest.approx([ducked] * 24, abs=1)
    assert db(part(music, 5, 8.5)) == pytest.approx(ducked + 10, abs=1)
    assert max(db(part(music, 0, 0.05)), db(part(music, 17.9))) < ducked - 25


def test_a_bed_waits_for_the_cuts_and_each_is_measured_by_itself():
    lines = [{"music_bed": "audio2"}, {"tighten_pauses": "all"}, {"fade_out": "all"}]
    renderer = Renderer({"audio1": SHOW, "audio2": MUSIC}, fakes.context(**HEARS))
    result = harness.edit(["As it says"], Replying(lines), renderer)
    assert result.status == "verified", result.doubts
    assert [each.tool for each in result.rendering.plan.steps] == ["remove_silence", "music_bed", "fade"]


def test_music_with_a_fading_end_loops_in_time_and_without_a_hole():
    piece = SONG.fitted(SONG.to_frames(7.3))
    piece = piece.holding(piece.samples * np.minimum(1, np.linspace(5, 0, piece.frames)))
    loop = looped_in_time(Take.of(piece, "song"), piece.to_frames(20), "s1").clip
    levels = loop.samples.reshape(-1, 160).std(1)  # Each beat of the song starts loud, and dies away.
    beats = find_peaks(np.diff(levels), distance=35, height=0.002)[0][1:]  # The first has no rise.
    assert np.diff(beats) / 100 == pytest.approx([0.5] * (len(beats) - 1), abs=0.03)
    assert len(beats) >= 38 and np.ptp([db(levels[at : at + 20]) for at in beats[:-1]]) < 5


def test_intro_music_plays_alone_for_a_stated_length():
    line, arguments = {"theme_music": "audio2", "where": "both", "length": s(8)}, {"add": "audio2", "where": "both"}
    output = done(
        [TALK, tone(5000, 8)], line, use("theme_music", length_s=8, **arguments), use("theme_music", **arguments)
    )
    assert output.duration_s == pytest.approx(13 + 2 * 8, abs=0.3)


@pytest.mark.parametrize("snr_db", [-5, 40])
def test_a_mix_has_the_stated_signal_to_noise_ratio(snr_db):
    def mixed(ratio_db):
        return use("mix", add=["audio2"], background=True, snr_db=ratio_db)

    speech, line = voice(4), {"overlay": "audio2", "background": True, "snr": ["", snr_db, "dB"]}
    output = done([speech, noise(1.5)], line, mixed(snr_db), mixed(snr_db + 2))
    assert db(speech.samples) - db(output.samples - speech.samples) == pytest.approx(snr_db, abs=0.05)
    assert "never sound together" in refusal([tone(0, 2), noise(1)], "mix", add=[{"input": "audio2"}], snr_db=0)


@needs_ffmpeg
def test_a_film_with_a_bed_keeps_its_picture(tmp_path):
    files, output = [film(tmp_path / "film.mp4"), harness.save(MUSIC, tmp_path / "tune.wav")], tmp_path / "bedded.mp4"
    result = edited(files, output, ("music_bed", {"add": {"input": "audio2"}}))
    assert (result.status, picture_bytes(output)) == ("verified", picture_bytes(files[0]))
