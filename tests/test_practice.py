"""Practice tracks, and stems that are panned and balanced."""

import fakes
import numpy as np
import pytest
from fakes import band, present, summed, times
from signals import db, edited, failures, noise, part, refusal, rounds, step, strongest_hz, tone, voice
from test_jobs import SONG, done, use

PASSAGE = {"start_s": 2, "end_s": 4}  # one bar, of four beats


def clicks_s(clip):
    return [start_s for start_s, _ in times(np.convolve(present(clip, 1450, 1550, 0.003), np.ones(6))[:-5] > 0)]


def test_a_loop_is_counted_in_and_its_click_follows_the_rising_speed():
    arguments = {"target": PASSAGE, "count_in": 4, "click": True, "times": 3, "speed_percent": 50, "to_percent": 100}
    line = {"practice": {"from": ["", 2, "s"], "to": ["", 4, "s"]}, "count_in": True, "click": True}
    line |= {"times": ["", 3, "times"], "speed": ["", 50, "%"], "up_to": ["", 100, "%"]}
    output = done(SONG.fitted(SONG.to_frames(8)), line, use("practice", **arguments), listeners={})
    found_s = clicks_s(output)
    assert np.diff(found_s) == pytest.approx([1] * 8 + [2 / 3] * 4 + [0.5] * 3, abs=0.05)
    music = band(output, 100, 1000)
    assert db(part(music, 0, found_s[4] - 0.1)) < db(music.samples) - 20
    assert output.duration_s - found_s[4] == pytest.approx(4 + 8 / 3 + 2, abs=0.05)
    assert all(db(part(music, at, at + 0.15)) > db(part(music, at - 0.2, at - 0.05)) + 4 for at in found_s[4:])
    assert strongest_hz(part(music, found_s[4], found_s[8])) in [
        pytest.approx(hz, rel=0.01) for hz in (349, 440, 523, 175)
    ]


def test_a_stated_tempo_halves_the_click_and_a_wrong_one_is_not_verified():
    song = SONG.fitted(SONG.to_frames(8))
    assert np.diff(clicks_s(edited(song, "practice", click=True, bpm=60))) == pytest.approx(1, abs=0.03)
    assert "on the beat" in failures(rounds(song, [step("practice", click=True, bpm=97)]))[0]
    assert "no beat is heard" in refusal(noise(4), "practice", count_in=4)
    assert "two passes" in refusal(song, "practice", times=1, speed_percent=60, to_percent=90)


def test_each_stem_has_its_own_position_and_level():
    low, high = tone(200, 2), tone([3000, 3500], 1.5)
    line = {"mix_stems": "all", "left": "audio1", "right": "audio2", "quieter": "audio2", "by": ["", 6, "dB"]}
    right = use("mix_stems", tracks=["audio1", "audio2"], pan=[-1, 1], db=[0, -6])
    output = done([low, high], line, right, right | {"pan": [1, -1]}, use("mix", add=["audio2"]), listeners={})
    for stem, hz, side, gain_db in ((low, (100, 400), 0, 0), (high, (2500, 4000), 1, -6)):
        own = part(band(output, *hz), 0.1, 1.4)
        assert db(own) == pytest.approx(db(stem.samples) + gain_db, abs=0.1)
        assert db(own[1 - side]) < db(own[side]) - 50
    assert "take 2 values" in refusal(
        [low, high], "mix_stems", tracks=[{"input": "audio1"}, {"input": "audio2"}], db=[1]
    )


def test_a_stem_of_a_finished_song_is_panned_alone():
    singing, backing = band(voice(3), 200, 900), tone(3000, 3, peak=0.05)
    split = fakes.separator(lambda clip, _: (band(clip, 50, 1500), band(clip, 1500, 7000)), "vocals")
    context = fakes.context(
        event_detector=fakes.BandDetector(singing=(200, 900), music=(2900, 3100)), stem_separator=split
    )
    patch = [step("pan", to="left", target={"sound": "vocals"})]
    output = rounds(summed(singing, backing), patch, context=context).output.clip
    (left, right), sides = band(output, 200, 900).samples, band(output, 2900, 3100).samples
    assert (db(right) < db(left) - 15, db(sides[0])) == (True, pytest.approx(db(sides[1]), abs=0.1))
