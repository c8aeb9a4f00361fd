"""Jump cuts: their margin, their longest pause, their threshold, and what they spare."""

import fakes
import numpy as np
import pytest
from fakes import placed, summed
from signals import db, failures, noise, part, refusal, rounds, step, tone
from test_jobs import HEARS, TALK, done, use

ROOM = summed(TALK, noise(15, rms=0.0005))


def s(seconds):
    return ["", seconds, "s"]


def gaps_s(clip):
    """The lengths of the pauses between the phrases of `TALK`, which are found by their waveforms."""
    raw = clip.samples.tobytes()
    starts_s = [raw.index(part(ROOM, at, at + 3).tobytes()) / 4 / clip.rate_hz for at in (1, 6, 11)]
    return np.diff(starts_s) - 3


def test_a_margin_stays_beside_each_phrase():
    wrongs = use("remove_silence"), use("remove_silence", margin_s=0.8)
    output = done(ROOM, {"tighten_pauses": "all", "margin": s(0.4)}, use("remove_silence", margin_s=0.4), *wrongs)
    assert all(0.8 <= gap_s <= 1.1 for gap_s in gaps_s(output))


def test_no_pause_is_left_longer_than_the_longest():
    right, wrong = use("remove_silence", longest_s=1.2), use("remove_silence", margin_s=0.75)
    assert gaps_s(done(ROOM, {"tighten_pauses": "all", "longest": s(1.2)}, right, wrong)) == pytest.approx(1.2, abs=0.1)
    assert "do not fit" in refusal(ROOM, "remove_silence", longest_s=0.5, margin_s=0.4)


def test_a_protected_stretch_keeps_its_pause():
    protect = {"from": s(3), "to": s(7)}
    line, right = {"tighten_pauses": "all", "protect": protect}, use("remove_silence", protect=protect)
    kept_s, cut_s = gaps_s(done(ROOM, line, right, use("remove_silence")))
    assert (kept_s, cut_s < 0.6) == (pytest.approx(2), True)


def test_a_threshold_cuts_a_rustle_but_spares_a_laugh_and_a_voice_that_are_as_soft():
    soft = summed(ROOM, placed(tone(5000, 1.6, peak=0.03), 4.2, 15), placed(tone(3000, 1.6, peak=0.03), 9.2, 15))
    listeners = HEARS | {"event_detector": fakes.BandDetector(giggle=(2900, 3100), speech=(550, 850))}
    line = {"tighten_pauses": "all", "threshold": ["", -25, "dB"]}
    output = done(soft, line, use("remove_silence", threshold_db=-25), use("remove_silence"), listeners=listeners)
    assert db(part(soft, 6, 9)) < -25
    for start_s, end_s, is_kept in ((4.5, 5.5, False), (6, 9, True), (9.2, 10.8, True)):
        assert (part(soft, start_s, end_s).tobytes() in output.samples.tobytes()) == is_kept


def test_too_tight_and_tighter_adjust_the_cuts():
    def pause_s(*effects):
        later = ([step("adjust", step="s1", effect=effect)] for effect in effects)
        rendering = rounds(ROOM, [step("remove_silence", margin_s=0.2)], *later, context=fakes.context(**HEARS))
        assert not failures(rendering)
        return gaps_s(rendering.output.clip)[0]

    assert pause_s("more") + 0.15 < pause_s() < pause_s("less") - 0.4
