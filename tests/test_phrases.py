import pytest

from tools.text import phrases
from tools.text.spelling import spoken, tokens


def found(phrase, text, language="en"):
    words = tokens(text)
    matches = phrases.matches(phrase, words, [language] * len(words))
    least = phrases.least_score(phrase, max((match.score for match in matches), default=0))
    return [" ".join(words[match.first : match.last + 1]) for match in matches if match.score >= least]


@pytest.mark.parametrize(
    ("phrase", "text", "expected"),
    [
        ("Katherine", "I met Catherine today.", ["Catherine"]),
        ("knight", "a good night, sir", ["night,"]),
        ("ice cream", "some icecream please", ["icecream"]),
        ("somebody", "is some body there", ["some body"]),
        ("colour", "The color, that colour.", ["color,", "colour."]),
        ("forty three thousand dollars", "it cost $43,000 then", ["$43,000"]),
        ("2014", "in twenty fourteen we left", ["twenty fourteen"]),
        ("their", "their house is there", ["their"]),
        ("the", "the cat and the dog bathe", ["the", "the"]),
        ("message", "the message about a massage, and two messages", ["message"]),
        ("I can come today", "I can come today. I can't come today.", ["I can come today."]),
        ("cat", "cut the cake", []),
        ("elephant", "nothing like it here", []),
    ],
)
def test_a_phrase_is_found_by_its_sound(phrase, text, expected):
    assert found(phrase, text) == expected


@pytest.mark.parametrize(
    ("phrase", "expected"),
    [("驾驶", ["价 史"]), ("自動", ["自 动"]), ("jiashi", ["价 史"]), ("十五", ["15"]), ("苹果", [])],
)
def test_chinese_is_matched_by_pinyin(phrase, expected):
    assert found(phrase, "自动价史的15年", "zh") == expected


def test_numbers_are_spelled_out():
    assert [spoken(word) for word in ("21st", "3.5%", "1999")] == [
        "twenty first",
        "three point five percent",
        "nineteen ninety nine",
    ]
    assert spoken("105", "zh") == "yi bai ling wu"
