"""Find the things that can be counted in speech: sentences, numbers and fillers."""

import re
from collections.abc import Sequence

import numpy as np

from tools.audio.measures import HOP_S
from tools.audio.spans import Span, complement, intersection, runs, union
from tools.audio.voicing import pitch_hz
from tools.scene.detections import Detections
from tools.scene.entries import Word
from tools.text.spelling import DIGITS, STOPS

FILLER = re.compile(r"u+h+m*|e+h+m+|h+m+|mm+|euh|äh+m?|[嗯呃]")
ENGLISH_FILLER = re.compile(r"u+m+|e+r+m*|e+h+|a+h+m*")  # these are words in other languages
TITLE = re.compile(r"(?:mr|mrs|ms|dr|prof|st|vs|[a-z])\.|(?:[a-z]\.){2,}", re.IGNORECASE)
ABBREVIATIONS = {
    "de": "hr. fr. nr. bzw. ca.",
    "es": "sr. sra. srta. dra.",
    "fr": "mme. mlle.",
    "it": "sig. dott.",
    "nl": "dhr. mevr.",
    "pt": "sr. sra. dra.",
}
DOTTED_ORDINALS = ("cs", "da", "de", "et", "fi", "hr", "hu", "lv", "no", "pl", "sk", "sl", "sr", "tr")  # "am 3. Mai"
CLOSERS = "\"')\\]\u00ab\u00bb\u2018\u2019\u201c\u201d\u300d\u300f\u300b"
NUMBER = re.compile(
    r".*\d.*|zero|one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|hundred|thousand|[mb]illion"
    rf"|(?:thir|four|fif|six|seven|eigh|nine)teen|(?:twen|thir|for|fif|six|seven|eigh|nine)ty|[{DIGITS}十百千万萬亿两]"
)
SENTENCE_PAUSE_S = 1.5
UNPUNCTUATED_PAUSE_S = 0.6


def sentences(words: Sequence[Word], rate_hz: int) -> list[list[Word]]:
    """Split words into sentences at punctuation and long pauses, or at any clear pause if there is no punctuation."""
    punctuated = {word.language for word in words if _stops(word)}
    found: list[list[Word]] = []
    for word in words:
        pause = rate_hz * (SENTENCE_PAUSE_S if word.language in punctuated else UNPUNCTUATED_PAUSE_S)
        last = found[-1][-1] if found else None
        if last and not _stops(last) and last.language == word.language and word.span.start - last.span.end < pause:
            found[-1].append(word)
        else:
            found.append([word])
    return found


def numbers(scene: Detections) -> list[Span]:
    """Find the spoken numbers. "Forty three" is one number, but "one, two" and "7 8" are two."""
    found: list[Span] = []
    last: Word | None = None
    for word in scene.words:
        if not NUMBER.fullmatch(text := bare(word)):
            last = None
            continue
        scale = re.compile(r".*(?:ty|hundred|thousand|illion)|[十百千万萬亿]")
        if last and last.text[-1].isalnum() and (scale.fullmatch(bare(last)) or scale.fullmatch(text)):
            found[-1] = Span(found[-1].start, word.span.end)
        else:
            found.append(word.span)
        last = word
    return found


def fillers(scene: Detections) -> list[Span]:
    """Find the fillers that the recogniser wrote down, and the held voiced sounds between words that it left out."""
    frames = scene.clip.to_frames
    found = [word.span for word in scene.words if is_filler(word)]
    near_speech = union(span.widened(frames(0.6), scene.clip.frames) for span in scene.speech)
    for gap in intersection(complement((word.span for word in scene.words), scene.clip.frames), near_speech):
        around_db = scene.edges.peak_db(gap.widened(frames(1), scene.clip.frames))
        if gap.frames < frames(0.15) or scene.edges.peak_db(gap) < around_db - 18:
            continue
        track = pitch_hz(scene.clip[gap])
        for run in union(runs(np.isfinite(track)), 3):
            low_hz, high_hz = np.nanpercentile(track[run.start : run.end], [15, 85])
            if 0.12 <= run.frames * HOP_S <= 1.5 and high_hz < 1.35 * low_hz:
                held = Span(frames(run.start * HOP_S), frames(run.end * HOP_S)).shifted(gap.start)
                found += intersection(scene.edges.between_words(intersection([held], [gap])), [gap])
    return union(found)


def is_filler(word: Word) -> bool:
    return bool(FILLER.fullmatch(bare(word)) or (word.language == "en" and ENGLISH_FILLER.fullmatch(bare(word))))


def bare(word: Word) -> str:
    return re.sub(r"\W", "", word.text.lower())


def _stops(word: Word) -> bool:
    text = re.sub(f"[{CLOSERS}]+$", "", word.text)
    is_ordinal = word.language in DOTTED_ORDINALS and re.fullmatch(r"\d{1,2}\.", text)
    is_title = TITLE.fullmatch(text) or text.lower() in ABBREVIATIONS.get(word.language, "").split()
    stops = STOPS + ";" * (word.language == "el")  # This is the Greek question mark.
    return text.endswith(tuple(stops)) and not (is_title or is_ordinal)
