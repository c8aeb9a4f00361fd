"""A word that a step put in is selected with the words around it, and is shown for as long as it is heard."""

import pytest
from browsing import SPEECH, TALK, hear_tones
from harness import save, without_backends
from signals import db

from agent import Editor
from agent.session.steering import Steering
from agent.web import actions
from agent.web.saved_work import Origin, WorkRecord
from agent.web.work import Work


class Speaker:
    languages, modes = ("en",), ("clones",)

    def say(self, text, **_):
        return SPEECH.say(*text.split())


@pytest.fixture
def work(tmp_path, monkeypatch):
    """The first "hello", from 0.9 to 1.2 s, has become "well"."""
    hear_tones(monkeypatch, speaker=Speaker())
    with Editor(without_backends(tmp_path)) as editor:
        steering = Steering(editor.open(save(TALK, tmp_path / "talk.wav")))
        work = Work(steering, WorkRecord(title="talk", origin=Origin()), tmp_path / "work")
        apply(work, "replace_words", 0.88, 1.22, new_words="well")
        assert (said(work)[:4], shown(work)) == (["well", "um", "well", "um"], [("well", 3)])
        yield work


def apply(work, tool, start_s, end_s, **args):
    selection = {"audio": work.before.clip.sha256, "start_s": start_s, "end_s": end_s}
    work.apply(actions.Apply(do="apply", tool=tool, selection=selection, args=args))


def said(work):
    return [word for *_, word in SPEECH.heard(work.after.clip)]


def shown(work):
    """Return each new word with its place in the transcript."""
    work.note_shown()
    work.steering.session.words()
    return [(word["text"], number) for number, word in enumerate(work.scene()["words"]) if word["is"] == "new"]


@pytest.mark.parametrize("tool", ["cut", "mute"])
def test_a_sentence_goes_with_its_new_word(work, tool):
    apply(work, tool, 0.45, 1.65)
    assert (said(work), shown(work)) == (["well", "<b>there</b>", "um", "hello"], [])


def test_a_new_word_can_be_replaced_again(work):
    apply(work, "replace_words", 0.88, 1.22, new_words="um")
    assert (said(work)[:4], shown(work)) == (["well", "um", "um", "um"], [("um", 3)])


def test_of_several_new_words_the_one_that_was_cut_is_no_longer_shown_or_written(work, tmp_path):
    apply(work, "replace_words", 0.88, 1.22, new_words="um well")
    assert shown(work) == [("um", 3), ("well", 4)]
    start_s, end_s = next(word["after"] for word in work.scene()["words"] if word["is"] == "new")
    work.steering.apply("cut", target={"start_s": start_s, "end_s": end_s})
    assert shown(work) == [("well", 3)]
    work.steering.session.write("subtitles", tmp_path / "a.txt")
    assert (tmp_path / "a.txt").read_text().split() == said(work)


@pytest.mark.parametrize("stretch_s", [(2.48, 2.82), (3.2, 3.6)], ids=["muted", "silent"])
def test_a_word_that_replaces_a_muted_one_or_a_silence_is_as_loud_as_the_others(work, stretch_s):
    apply(work, "mute", 2.45, 2.85)
    apply(work, "replace_words", *stretch_s, new_words="well")
    start_s, end_s, word = SPEECH.heard(work.after.clip)[-1]
    new = work.after.clip.samples[:, int(start_s * TALK.rate_hz) : int(end_s * TALK.rate_hz)]
    assert word == "well" and db(new) == pytest.approx(db(TALK.samples[:, 1600:6400]), abs=3)
