"""Spell written words as they are said, in plain Latin letters."""

import re
from contextlib import suppress
from functools import lru_cache
from unicodedata import normalize

HAN = "\u3400-\u9fff\uf900-\ufaff"
UNSPACED = f"{HAN}\u3040-\u30ff"  # Chinese and Japanese, which are taken a character at a time
# These end a sentence in Latin, Chinese, Indian, Arabic, Armenian, Ethiopic, Burmese, Khmer and Tibetan writing.
STOPS = ".!?\u3002\u0964\u0965\u061f\u06d4\u0589\u1362\u1367\u104b\u17d4\u0f0d"
OPENERS = "\u201c\u300a\u300c\u300e"  # These quotation marks belong to the word that follows.
TOKEN = re.compile(rf"[{OPENERS}]*[{UNSPACED}][^\w\s$\u00a3\u20ac{OPENERS}]*|(?:[^\s{UNSPACED}\u2014-]|(?<!\w)-)+")
NUMBER = re.compile(r"([$\u00a3\u20ac]?)(\d{1,3}(?:,\d{3})+|\d+)(\.\d+)?(%|st\b|nd\b|rd\b|th\b)?")
SIGNS = {"$": "dollars", "\u00a3": "pounds", "\u20ac": "euros", "%": "percent"}
DIGITS = "零一二三四五六七八九"


def tokens(text: str) -> list[str]:
    """Split text into words, each with the punctuation that follows it."""
    attached = re.sub(rf"\s+(?=[{STOPS}]+(?!\w))", "", normalize("NFKC", text))  # French puts a space before some.
    return [token for token in TOKEN.findall(attached) if any(map(str.isalnum, token))]


def joined(words: list[str]) -> str:
    return re.sub(rf"(?<=[{UNSPACED}]) (?=[{UNSPACED}])", "", " ".join(words))


@lru_cache(maxsize=65536)
def spoken(word: str, language: str = "en") -> str:
    """Return the word in lower-case Latin letters, with numbers spelled out and Chinese in pinyin."""
    from anyascii import anyascii

    word = spelled_out(word, language)
    if re.search(f"[{HAN}]", word):
        from pypinyin import lazy_pinyin

        word = " ".join(lazy_pinyin(word))
    return " ".join(re.findall("[a-z]+", anyascii(word).lower().replace("'", "")))


def spelled_out(text: str, language: str, gap: str = " ") -> str:
    """Replace each number with its words, and put `gap` on both sides of it."""
    return NUMBER.sub(lambda found: gap + _number(found, language) + gap, text)


def _number(found: re.Match[str], language: str) -> str:
    from num2words import num2words

    currency, digits, fraction, suffix = found.groups("")
    whole, year = digits.replace(",", ""), bool(re.fullmatch(r"(?:1[1-9]|20)\d\d", found[0]))
    if language == "zh":
        said = _in_chinese(whole) if len(whole) <= 8 and not year else "".join(DIGITS[int(d)] for d in whole)
        return (
            ("百分之" if suffix == "%" else "")
            + said
            + ("点" if fraction else "")
            + "".join(DIGITS[int(d)] for d in fraction[1:])
        )
    if len(whole) > 15:
        return " ".join(num2words(digit) for digit in whole)
    kind = "year" if year else "ordinal" if suffix.isalpha() and not fraction else "cardinal"
    value = float(whole + fraction) if fraction else int(whole)
    said = num2words(value, to=kind)
    with suppress(NotImplementedError, OverflowError):
        said = num2words(value, to=kind, lang=language)
    return " ".join([said, SIGNS.get(currency, ""), SIGNS.get(suffix, "")])


def _in_chinese(digits: str) -> str:
    if len(digits) > 4:
        return f"{_in_chinese(digits[:-4])}万{_in_chinese(digits[-4:]).rstrip('零')}"
    places = zip(digits, ["千", "百", "十", ""][-len(digits) :], strict=True)
    said = re.sub("零+", "零", "".join(DIGITS[int(d)] + (place if int(d) > 0 else "") for d, place in places))
    return re.sub("^一十", "十", said.rstrip("零")) or "零"
