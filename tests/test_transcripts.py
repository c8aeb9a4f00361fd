"""A transcript that a person corrected is aligned, and takes the place of what the recogniser heard."""

import json

import fakes
import pytest
from harness import save, without_backends
from test_subcommands import command, recipe  # noqa: F401

from agent import AgentError, Editor
from agent.models.clients import Models
from tools.media import transcripts
from tools.media.reading import read


class Mishearing(fakes.ToneSpeech):
    """It hears a name as another word, and misses one word altogether. It aligns whatever it is given."""

    def transcribe(self, clip, language):
        heard = super().transcribe(clip, language)
        return heard | {"text": heard["text"].replace("Siobhan", "chevron").replace("Reed ", "")}

    def align(self, clip, words, language):
        said = [(word, (start, end)) for start, end, word in self.heard(clip)]
        names = [word.strip(".,").replace("chevron", "Siobhan") for word in words]
        return [dict(said).get(name) for name in names]


SPEECH = Mishearing("hello", "Siobhan", "Reed", "good", "morning")
TALK = SPEECH.say("hello", "Siobhan", "Reed", "good", "morning")
TEXT = "hello, Siobhan Reed. good morning."


@pytest.fixture(autouse=True)
def ears(monkeypatch, tmp_path):
    monkeypatch.setattr(Models, "context", lambda *_, **__: fakes.context(**SPEECH.adapters))
    save(TALK, tmp_path / "talk.wav")
    (tmp_path / "talk.txt").write_text(TEXT)


def test_corrected_words_get_their_own_times_and_are_kept_with_the_session(tmp_path):
    with Editor(without_backends(tmp_path)) as editor, pytest.warns(UserWarning, match="no speakers"):
        session = editor.open(tmp_path / "talk.wav", transcript=tmp_path / "talk.txt")
        session = editor.reopen(session.save(tmp_path / "saved"))
        words = json.loads(session.export_subtitles(tmp_path / "a.json").read_text())["words"]
    assert [word["text"] for word in words] == TEXT.split()
    assert [word["end_s"] for word in words] == pytest.approx([0.4, 0.8, 1.2, 1.6, 2], abs=0.11)


def test_a_word_that_only_the_transcript_has_can_be_edited(command, tmp_path):  # noqa: F811
    assert command("bleep talk.wav --target words=Reed").returncode == 1
    done = command(recipe("bleep"))
    assert done.returncode == 0, done
    left = [word for *_, word in SPEECH.heard(read(tmp_path / "talk.edited.wav"))]
    assert left == ["hello", "Reed", "good", "morning"]
    subtitles = (tmp_path / "clean.srt").read_text()
    assert "Reed." in subtitles and "Siobhan" not in subtitles


def test_the_transcript_of_another_recording_is_refused(command, tmp_path):  # noqa: F811
    (tmp_path / "talk.txt").write_text("It rained all week, good people.")
    done = command(recipe("bleep"))
    assert (done.returncode, "not that of this whole recording" in done.stderr) == (1, True)


@pytest.mark.parametrize(
    ("name", "text", "encoding"),
    [
        ("a.txt", "Speaker 1: Note: café\r\n\r\nSpeaker 2: one & two\r\n", "utf-8-sig"),
        ("a.txt", "Ann: Note: café\rAnn: one & two", "cp1252"),
        (
            "a.srt",
            "1\r\n0:0:1,0 --> 0:0:2,0\r\nNote: <i>café</i>\r\n\r\n2\r\n0:0:3,0 --> 0:0:4,0\r\none &\r\ntwo",
            "utf-16",
        ),
        ("a.VTT", "WEBVTT\n\nNOTE x\n\n00:01.000 --> 00:02.000 line:0\n<v Ann>Note: café one &amp; two\n", "utf-8"),
        ("a.json", json.dumps({"words": [{"text": "Note: café"}, {"text": "one & two"}]}), "utf-8"),
    ],
)
def test_a_transcript_reads_the_same_however_it_was_saved(tmp_path, name, text, encoding):
    (tmp_path / name).write_bytes(text.encode(encoding))
    assert transcripts.read(tmp_path / name) == "Note: café one & two"


@pytest.mark.parametrize(("name", "cause"), [("a.docx", "must end in"), ("a.json", "not JSON"), ("a.srt", "no words")])
def test_a_file_that_is_no_transcript_is_refused(tmp_path, name, cause):
    (tmp_path / name).write_text("[1]")
    with pytest.raises(AgentError, match=cause):
        transcripts.read(tmp_path / name)
