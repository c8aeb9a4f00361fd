"""The recipes for speech and music, run as they are written. test_deliverables.py runs the others."""

import shlex
from pathlib import Path

import fakes
import numpy as np
import pytest
from harness import ROOT, save
from media import encoded, ffmpeg, needs_ffmpeg, played
from replies import expects
from signals import db, part, strongest_hz, tone
from test_deliverables import run  # noqa: F401
from test_films import film, picture_bytes
from test_jobs import HEARS, SIDES, SONG, talk
from test_microphones import GUEST, HOST, late_ms
from test_subcommands import command  # noqa: F401

from agent.batch import pool
from agent.models.clients import Models
from tools.audio.measures import loudness
from tools.media.reading import read


@needs_ffmpeg
def test_the_recipes_for_speech_and_music_do_what_they_say(run, llm, monkeypatch, tmp_path):  # noqa: F811
    monkeypatch.setattr(Models, "context", lambda *_, **__: fakes.context(**HEARS))
    monkeypatch.setattr(pool.Pool, "poll", lambda own: iter([pool.process(own.waiting.popleft(), own.job)]))
    lines = (ROOT / "docs/recipes.md").read_text().splitlines()
    *_, podcast, intro, channel, ringtone = (shlex.split(each)[2:] for each in lines if each.startswith("audio-edit"))
    for name, clip in {"talk": talk(), "tune": tone(2000, 12), "interview": SIDES}.items():
        save(clip, tmp_path / f"{name}.wav")
    encoded(SONG, tmp_path / "song.mp3")

    def output(flags, *outcomes):
        llm.replies[:] = [expects(*outcomes)]
        assert run(*flags).returncode == 0
        return read(tmp_path / flags[-1])

    episode = output(podcast, {"polish": "podcast"})
    assert (loudness(episode).value, episode.duration_s < 13) == (pytest.approx(-16, abs=1), True)
    show = output(intro, {"theme_music": "audio2", "where": "both"})
    assert show.duration_s > talk().duration_s + 4
    even = output(channel, {"louder": "left channel", "db": 6})
    assert [db(a) - db(b) for a, b in zip(even.samples, SIDES.samples, strict=True)] == pytest.approx([6, 0], abs=0.1)
    ring = output(ringtone, {"isolated": {"section": "chorus", "for_s": 20}}, {"faded out": "all"})
    assert (ring.duration_s, db(part(ring, 19.8)) < db(ring.samples) - 15) == (pytest.approx(20, abs=0.1), True)


@pytest.fixture
def recipes(command):  # noqa: F811
    def ran(tool):
        """Run each of the page's lines for the tool, and return the files that they name as their outputs."""
        lines = (ROOT / "docs/whole-jobs.md").read_text().splitlines()
        own = [line.partition(" ")[2] for line in lines if line.startswith(f"audio-editing-agent {tool} ")]
        assert [command(f"{line} --require-verified").returncode for line in own] == [0] * len(own)
        return [Path(line.split()[-1]) for line in own]

    return ran


def test_the_recipes_for_jump_cuts_and_a_bed(recipes, tmp_path):
    speech = read(save(talk(), tmp_path / "talk.wav"))
    save(tone(2000, 4), tmp_path / "tune.wav")
    (tight,), (bedded,) = (map(read, recipes(tool)) for tool in ("remove-silence", "music-bed"))
    assert tight.duration_s == pytest.approx(0.25 + 3 + 2 + 3 + 0.5 + 3 + 0.25, abs=0.15)
    assert db(part(bedded - speech, 6, 9)) == pytest.approx(db(part(speech, 1, 4)) - 18, abs=3)


@needs_ffmpeg
def test_the_recipes_for_microphones(recipes, tmp_path):
    for name, clip in {"host": HOST, "guest": GUEST, "lavalier": GUEST, "camera": HOST.fitted(160_000)}.items():
        save(clip, tmp_path / f"{name}.wav")
    (mix,) = map(read, recipes("mix-microphones"))
    assert np.allclose((read(Path("episode.Ann.wav")) + read(Path("episode.Bo.wav"))).samples, mix.samples, atol=2e-4)
    ffmpeg("-i", film(tmp_path / "ticks.mp4", 10), "-i camera.wav -map 0:v -map 1:a -c copy camera.mov")
    synced, earlier = recipes("sync-sound")
    assert picture_bytes(synced) == picture_bytes(earlier) == picture_bytes(Path("camera.mov"))
    assert late_ms(played(synced).mono(), GUEST.mono()) == pytest.approx(1700, abs=3)
    assert late_ms(played(earlier).mono(), HOST.mono()) == -120


def test_the_recipes_for_practice(recipes, tmp_path):
    for name, clip in {"song": SONG.fitted(128_000), "bass": tone(100), "keys": tone(1000)}.items():
        save(clip, tmp_path / f"{name}.wav")
    (loop,), (mix,) = (map(read, recipes(tool)) for tool in ("practice", "mix-stems"))
    assert loop.duration_s == pytest.approx(2 / 0.7 + sum(2 / speed for speed in (0.7, 0.8, 0.9, 1)), abs=0.1)
    assert [strongest_hz(side[None]) for side in mix.samples] == [100, 1000]
