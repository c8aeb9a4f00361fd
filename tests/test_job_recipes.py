"""The recipes for speech and music, run as they are written. test_deliverables.py runs the others."""

import shlex

import fakes
import pytest
from harness import ROOT, save
from media import encoded, needs_ffmpeg
from replies import expects
from signals import db, part, tone
from test_deliverables import run  # noqa: F401
from test_jobs import HEARS, SIDES, SONG, talk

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
