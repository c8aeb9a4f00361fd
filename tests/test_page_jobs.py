"""The page runs whole jobs with no planner, and shows each track."""

import zipfile

import numpy as np
import pytest
from browsing import SPEECH, hear_tones, scripted_editor
from harness import save
from signals import noise

from agent.web import actions
from agent.web.studio import Studio

TALK = SPEECH.say("well", "um", 2.5, "hello", "um", 2.5, "well", "um", 2.5, "hello", "um")


@pytest.fixture
def studio(llm, tmp_path, monkeypatch):
    hear_tones(monkeypatch)
    with scripted_editor(llm, tmp_path) as editor, Studio(editor, tmp_path / "work") as opened:
        opened.begin([save(TALK, tmp_path / "talk.wav")])
        yield opened
    assert not llm.requests


def done(studio, **action):
    studio.submit(actions.ANY.validate_python(action))
    studio.jobs.add("Waiting", lambda _: None).done.result()
    return studio.view_for_page()


def uploaded(studio, clip, name):
    (folder := studio.scratch / name).mkdir()
    return studio.uploads.add(save(clip, folder / name), name)


def test_a_split_shows_its_parts_and_comes_as_one_archive(studio):
    view = done(studio, do="job", tool="split", args={"at": "silences"})
    assert len(view["work"]["parts"]) == 4 and view["work"]["can_undo"]
    (download,) = done(studio, do="export", kind="media", suffix=".flac")["downloads"]
    assert len(zipfile.ZipFile(studio.downloads[download["number"]]).namelist()) == 4


def test_music_that_is_added_belongs_to_its_version_through_undo_and_reopening(studio):
    def tracks(view):
        assert not view["error"]
        return [track["title"] for track in view["work"]["tracks"]]

    refused = done(
        studio, do="job", tool="music_bed", args={"under_db": 900}, upload=uploaded(studio, noise(4), "a.wav")
    )
    assert "under_db" in refused["error"] and len(refused["work"]["tracks"]) == 1
    view = done(studio, do="job", tool="music_bed", upload=uploaded(studio, noise(4), "music.wav"))
    assert tracks(view) == ["talk.wav", "music.wav"] and not (studio.scratch / "music.wav").exists()
    with_bed = studio.work.steering.session.samples
    assert len(with_bed) == TALK.frames and with_bed[24000:40000].any()
    assert tracks(done(studio, do="undo")) == ["talk.wav"]
    assert not done(studio, do="export", kind="media", suffix=".flac")["export_notes"]
    done(studio, do="close")
    assert tracks(done(studio, do="reopen", work=view["work"]["name"])) == ["talk.wav"]
    assert tracks(done(studio, do="redo")) == ["talk.wav", "music.wav"]
    assert np.array_equal(studio.work.steering.session.samples, with_bed)


def test_two_saved_works_of_one_file_are_told_apart(studio):
    done(studio, do="job", tool="remove_silence")
    done(studio, do="open", uploads=[uploaded(studio, TALK, "talk.wav")])
    saved = done(studio, do="close")["saved"]
    assert {(each["title"], each["last"]) for each in saved} == {
        ("talk.wav", "No edits"),
        ("talk.wav", "By hand: remove silence"),
    }
