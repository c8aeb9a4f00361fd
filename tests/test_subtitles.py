"""Subtitles begin a cue at each sentence, and never print what was hidden."""
# ruff: noqa: RUF001

from dataclasses import replace

import pysubs2
import pytest
from signals import noise

from agent.session import hidden_words
from agent.session.input_scene import heard_words
from tools.audio.spans import Span
from tools.audio.take import Hidden, Take
from tools.audio.timemap import Anchor
from tools.media import subtitles
from tools.scene.entries import Word
from tools.text.spelling import tokens

RATE, WORD_MS = 1000, 300
CLIP = noise(40, RATE)


def cues(path, texts, language="en", take=None):
    """The words follow each other with no pause."""
    words = [Word(Span(n * WORD_MS, (n + 1) * WORD_MS), text, language) for n, text in enumerate(texts)]
    heard, spoken = heard_words(words, RATE), []
    hidden = hidden_words.among(heard, take, may_be_guessed=True) if take else ()
    for number, word in enumerate(heard):
        spoken += [[]] * word.begins_sentence
        spoken[-1] += [] if number in hidden else [subtitles.Spoken(*word[:3], None)]
    subtitles.write(spoken, path, CLIP.duration_s)
    return pysubs2.load(str(path))


@pytest.mark.parametrize(
    ("language", "sentences"),
    [
        ("en", ["Yes.", "Dr. Lee is in.", '"Is he?"', "No."]),
        ("fr", ["Ça va ?", "Très bien !", "Il a dit « non. »", "Bon."]),
        ("de", ["Er kam am 3. Mai.", "Sie rief „Halt!“", "Nr. 5 lebt."]),
        ("es", ["¿Vino el Sr. Gil?", "¡Sí!", "Bien."]),
        ("el", ["Τι κάνεις;", "Καλά."]),
        ("ru", ["Он сказал «да.»", "Правда?", "Нет."]),
        ("hi", ["मैं घर जा रहा हूँ ।", "वह आएगी।", "ठीक है।"]),
        ("ar", ["كيف حالك؟", "بخير."]),
        ("ur", ["وہ گھر گیا۔", "ٹھیک ہے۔"]),
        ("zh", ["你好吗？", "他说“好。”", "走吧！", "行。"]),
        ("zh", ["今天天气很好,", "我们去公园散步,", "他不想去。"]),
        ("ja", ["はい。", "「行こう。」", "そうですか？", "ええ"]),
    ],
)
def test_each_sentence_begins_a_cue_on_time(tmp_path, language, sentences):
    gap = "" if language in ("zh", "ja") else " "
    starts_ms = [WORD_MS * len(tokens(gap.join(sentences[:n]))) for n in range(len(sentences))]
    assert [cue.start for cue in cues(tmp_path / "a.srt", tokens(gap.join(sentences)), language)] == starts_ms


@pytest.mark.parametrize(("word", "columns"), [("wonderful", 1), ("你好", 2)])
def test_a_long_speech_is_split_into_cues_that_can_be_read(tmp_path, word, columns):
    blocks = [cue.plaintext.splitlines() for cue in cues(tmp_path / "a.srt", [word] * 100)]
    assert max(map(len, blocks)) == 2 and max(len(line) for lines in blocks for line in lines) * columns <= 42
    assert "".join(line for lines in blocks for line in lines).replace(" ", "") == word * 100


def test_a_long_sentence_is_split_after_a_clause(tmp_path):
    clauses = ["When the last of the guests had gone home,", "we sat by the fire and talked until the morning."]
    assert [" ".join(cue.plaintext.split()) for cue in cues(tmp_path / "a.srt", " ".join(clauses).split())] == clauses


def test_words_that_took_the_place_of_hidden_ones_are_printed(tmp_path):
    take = replace(Take.of(CLIP, "a"), hidden=(Hidden(Anchor("a", 0.6, 0.9), "Alice", is_silent=False),))
    assert cues(tmp_path / "a.srt", ["I", "met", "Bob"], take=take)[0].text == "I met Bob"


@pytest.mark.parametrize("hidden", [Hidden(Anchor("a", 0.6, 0.9)), Hidden(Anchor("a", 0.9, 1), "Alice")])
def test_a_word_that_is_guessed_where_one_was_hidden_is_not_printed(tmp_path, hidden):
    take = replace(Take.of(CLIP, "a"), hidden=(hidden,))
    (cue,) = cues(tmp_path / "a.srt", ["I", "met", "Alise", "there", "and", "then", "met", "Alice"], take=take)
    assert cue.text == "I met there and then met Alice"
