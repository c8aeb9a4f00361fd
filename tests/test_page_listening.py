"""The page gets a long recording's words as they come, and can edit meanwhile."""

import queue
import threading

import pytest
from browsing import SPEECH, hear_tones, scripted_editor
from harness import save

from agent.session import editor as editors
from agent.web import actions, studio
from agent.web.studio import Studio
from tools.audio import progress
from tools.errors import BackendError

PATIENCE_S = 120
LONG = SPEECH.say("well", 45, "um", 45, "hello", 35, rate=4000)


@pytest.fixture
def opened(llm, tmp_path, monkeypatch):
    hear_tones(monkeypatch)
    monkeypatch.setattr(studio, "LISTENS_UNASKED_S", 100)
    with scripted_editor(llm, tmp_path) as editor, Studio(editor, tmp_path / "work") as own:
        own.begin([save(LONG, tmp_path / "long.wav")])
        yield own


def words(opened):
    return [(word["text"], word["is"]) for word in opened.work.scene()["words"]]


def test_the_words_on_the_screen_come_first_and_an_edit_does_not_wait_for_the_rest(opened, monkeypatch):
    asked, may_answer, transcribe = queue.SimpleQueue(), threading.Semaphore(1), SPEECH.transcribe

    def slowly(clip, language):
        asked.put(None)
        assert may_answer.acquire(timeout=PATIENCE_S)
        return transcribe(clip, language)

    monkeypatch.setattr(SPEECH, "transcribe", slowly)
    assert opened.progress(shown_s=80)["listening"] is None
    listening = opened.work.listening.start(lambda: opened.jobs.is_busy)
    asked.get(timeout=PATIENCE_S), asked.get(timeout=PATIENCE_S)
    assert words(opened) == [("hello", "said")]
    under_way = opened.progress()["listening"]
    assert (under_way["doing"], under_way["share_done"]) == ("Hearing the words", pytest.approx(1 / 3))

    selection = {"audio": opened.work.after.clip.sha256, "start_s": 0, "end_s": 1}
    opened.submit(actions.Apply(do="apply", tool="cut", selection=selection))
    opened.submit(actions.Correct(do="correct", word=opened.work.scene()["words"][0]["id"], text="Hallo"))
    opened.jobs.add("Waiting", lambda _: None).done.result(PATIENCE_S)
    assert opened.work.after.clip.duration_s == pytest.approx(LONG.duration_s - 1, abs=0.02)

    may_answer.release(9)
    listening.join()
    assert words(opened) == [("well", "gone"), ("um", "said"), ("Hallo", "said")]
    assert opened.work.scene()["is_complete"] and opened.progress()["listening"] is None


def test_listening_can_be_stopped_and_says_when_it_fails(opened, monkeypatch):
    may_answer = threading.Event()

    def fail(clip, language):
        may_answer.wait(PATIENCE_S)
        raise BackendError("the transcriber died")

    monkeypatch.setattr(SPEECH, "transcribe", fail)
    listening = opened.work.listening.start(lambda: False)
    opened.submit(actions.Plain(do="stop_listening"))
    listening.join()
    assert not opened.work.listening.errors
    may_answer.set()
    opened.work.listening.start(lambda: False).join()
    opened.jobs.add("Waiting", lambda _: None).done.result(PATIENCE_S)
    assert opened.view_for_page()["error"] == "Listening stopped: the transcriber died"


class HalfDone:
    """When it is called, this gets halfway through a long recording, and stays there until it is released."""

    def __init__(self):
        self.reached, self.released = threading.Event(), threading.Event()

    def __call__(self, *_, **__):
        with progress.stage("toiling", 3600):
            for part in progress.counted(range(2), 2):
                if part:
                    self.reached.set()
                    self.released.wait(PATIENCE_S)


def test_each_part_of_the_listening_says_how_far_it_is(opened, monkeypatch):
    monkeypatch.setattr("agent.session.transcript.Transcript.listen", slow := HalfDone())
    listening = opened.work.listening.start(lambda: False)
    assert slow.reached.wait(PATIENCE_S)
    under_way = opened.progress()["listening"]
    opened.work.listening.stop()
    slow.released.set()
    listening.join()
    assert (under_way["doing"], under_way["share_done"]) == ("Telling the speakers apart", 0.5)


def test_a_slow_opening_says_how_far_it_is_and_a_cancel_keeps_the_earlier_work(opened, monkeypatch):
    monkeypatch.setattr(editors, "read_inputs", slow := HalfDone())
    (folder := opened.scratch / "upload").mkdir()
    opened.submit(actions.Open(do="open", uploads=[opened.uploads.add(save(LONG, folder / "b.wav"), "b.wav")]))
    assert slow.reached.wait(PATIENCE_S) and opened.progress()["job"]["notice"] == "toiling, 50%"
    opened.cancel()
    opened.jobs.add("Waiting", lambda _: None).done.result(PATIENCE_S / 2)
    slow.released.set()
    view = opened.view_for_page()
    assert (view["error"], view["work"]["title"]) == ("Cancelled, and not done: Opening.", "long.wav")
