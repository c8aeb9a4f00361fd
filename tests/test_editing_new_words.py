"""A word that a step put in is selected with the words around it, and is shown for as long as it is heard."""

from dataclasses import replace

import fakes
import pytest
from browsing import SPEECH, TALK
from harness import save, without_backends

from agent import Editor
from agent.models.clients import Models
from agent.session.steering import Steering
from agent.web import actions, view
from agent.web.saved_work import Origin, WorkRecord
from agent.web.work import Work


class Speaker:
    languages, modes = ("en",), ("clones",)

    def say(self, text, **_):
        return SPEECH.say(*text.split())


@pytest.fixture
def work(tmp_path, monkeypatch):
    """The first "hello", from 0.9 to 1.2 s, has become "well"."""
    plain = Models.context

    def context(models, config, seed, trace, for_submission):
        backends = fakes.context(**SPEECH.adapters, speaker=Speaker()).backends
        return replace(plain(models, config, seed, trace, for_submission), backends=replace(backends, emit=trace.emit))

    monkeypatch.setattr(Models, "context", context)
    with Editor(without_backends(tmp_path)) as editor:
        steering = Steering(editor.open(save(TALK, tmp_path / "talk.wav")))
        work = Work(steering, WorkRecord(title="talk", origin=Origin()), tmp_path / "work")
        apply(work, "replace_words", 0.88, 1.22, new_words="well")
        assert (said(work)[:4], shown(work)) == (["well", "um", "well", "um"], [("well", 0.9)])
        yield work


def apply(work, tool, start_s, end_s, **args):
    selection = {"audio": work.before.clip.sha256, "start_s": start_s, "end_s": end_s}
    work.apply(actions.Apply(do="apply", tool=tool, selection=selection, args=args))


def said(work):
    return [word for *_, word in SPEECH.heard(work.after.clip)]


def shown(work):
    return [(each["text"], round(each["before"][0], 1)) for each in view.of(work)["new_speech"]]


@pytest.mark.parametrize("tool", ["cut", "mute"])
def test_a_sentence_goes_with_its_new_word(work, tool):
    apply(work, tool, 0.45, 1.65)
    assert (said(work), shown(work)) == (["well", "<b>there</b>", "um", "hello"], [])


def test_a_new_word_can_be_replaced_again(work):
    apply(work, "replace_words", 0.88, 1.22, new_words="um")
    assert (said(work)[:4], shown(work)) == (["well", "um", "um", "um"], [("um", 0.9)])
