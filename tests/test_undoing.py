"""Undoing a round that only adjusted an earlier step."""

import json

import pytest
from harness import save, without_backends
from signals import db, noise

from agent import replay
from tools.media.reading import read

CLIP = noise(2)


@pytest.mark.parametrize(
    ("undone", "expected", "status", "gain_db"),
    [("s2", "s2", "verified", -10), ("s1", "s1", "verified", 0), ("s1", "s2", "incomplete", 0)],
)
def test_undo_after_a_bit_less_takes_back_only_what_it_names(llm, inside, tmp_path, undone, expected, status, gain_db):
    flags = "--config", without_backends(tmp_path), "--llm-base-url", llm.url, "--output", "b.wav", "--instruction"
    llm.plans({"tool": "volume", "change": "quieter", "db": 10})
    inside(*flags, "Down 10 dB", "--audio", save(CLIP, tmp_path / "a.wav", "FLOAT"))
    llm.plans({"tool": "adjust", "step": "s1", "effect": "less"}, expect={"louder": "all"})
    assert "(verified)" in inside(*flags, "A bit less", "--continue", "logs/b.wav.run").stdout
    llm.plans({"tool": "undo", "steps": [undone]}, expect={"undone": [expected]})
    assert f"({status})" in inside(*flags, "Undo that", "--continue", "logs/b.wav.run", "--keep-attempt").stdout
    shown = "Earlier request: A bit less\ns2: adjust step s1, effect less\nRequest: Undo that"
    assert json.dumps(shown)[1:-1] in json.dumps(llm.requests[-1]["messages"])
    assert db(read(tmp_path / "b.wav").samples) - db(CLIP.samples) == pytest.approx(gain_db, abs=0.01)
    assert replay.main([str(tmp_path / "logs/b.wav.run/continued/2"), "--workers", "1"]) == 0
