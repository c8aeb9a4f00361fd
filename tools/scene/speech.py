"""Find speech, languages and timed words with a voice detector and a recogniser."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby, pairwise

import numpy as np

from tools.audio.clip import Clip
from tools.audio.spans import (
    Span,
    complement,
    distance,
    hull,
    intersection,
    overlapping,
    runs,
    shared_frames,
    touching,
    union,
)
from tools.backends.capabilities import MAX_UTTERANCE_S, Curve, Transcript
from tools.backends.client import Backends
from tools.scene import spoken_languages
from tools.scene.edges import Edges
from tools.scene.entries import LabelledSpan, Word
from tools.scene.progress import LONG_RECORDING_S, blocks, shown
from tools.text import phrases
from tools.text.spelling import spoken, tokens

MARGIN_S = 0.2
LONG_PAUSE_S = 5
LONGEST_S = MAX_UTTERANCE_S - 2 * MARGIN_S - 0.1
WORDLESS_S = 0.5  # This much speech between two words is heard again.
HEARINGS = 5  # how often a stretch is heard at most, each time in smaller parts
AGREEING = 0.65  # Two transcripts share this much of their letters only if they are of the same words.
SPOKEN_SHARE = 0.6  # A passage with more speech than this is not searched for lyrics.
# A recogniser makes a few words of instruments too, but then it cannot tell their language.
SUNG_CHANCE, PLAINLY_SUNG_CHANCE, LYRIC_WORDS = 0.35, 0.8, 5
LYRIC_LETTERS = 10  # Lyrics replace the words that were heard as speech only if they have this many more letters.
LONGEST_WORD_S, LETTER_S = 0.9, 0.08  # A spoken word lasts no longer than the first, plus the second for each letter.


def spans_above(curve: Curve, clip: Clip, holds: float = 0.5) -> list[Span]:
    """Return the spans in which the score stays at `holds` or more, and reaches 0.5 at some point."""
    scores, hop = np.array(curve["scores"]), curve["hop_s"] * clip.rate_hz
    found = [run for run in runs(scores >= holds) if scores[run.start : run.end].max() >= 0.5]
    return intersection((Span(round(run.start * hop), round(run.end * hop)) for run in found), [clip.whole])


@dataclass(frozen=True)
class Listener:
    clip: Clip
    backends: Backends
    edges: Edges
    _transcripts: dict[tuple[Span, str | None], Transcript] = field(default_factory=dict)

    @cached_property
    def _speech_scores(self) -> Curve:
        scores: list[float] = []
        for block in shown(blocks(self.clip), "Finding speech", self.clip):
            curve = self.backends.voice_detector.speech(clip=self.clip[block].converted(16000, 1))
            before = round(block.start / self.clip.rate_hz / curve["hop_s"])
            scores = [*scores[:before], *[0] * (before - len(scores)), *curve["scores"]]
        return {"hop_s": curve["hop_s"], "scores": scores}

    def speech(self) -> list[Span]:
        return self._speech

    @cached_property
    def _speech(self) -> list[Span]:
        found = union(spans_above(self._speech_scores, self.clip, holds=0.3), self.clip.to_frames(0.1))
        return [span for span in found if span.frames >= self.clip.to_frames(0.12)]

    def certain_speech(self) -> list[Span]:
        """Return the spans in which the voice detector stays sure for longer than an instrument can fool it."""
        sure = spans_above(self._speech_scores, self.clip, holds=0.95)
        return [span for span in sure if span.frames >= self.clip.to_frames(0.8)]

    def languages(self, speech: Sequence[Span]) -> list[LabelledSpan]:
        """Label each stretch with its language. A doubtful stretch takes that of the speech around it."""
        spans = self.windows(union(speech, self.clip.to_frames(0.4)))
        if stated := self.backends.language:
            return [LabelledSpan(span, stated) for span in spans]
        chances = zip(spans, self._chances(spans), strict=True)
        return spoken_languages.chosen({span: self._checked(span, own) for span, own in chances}, self.clip.rate_hz)

    def _checked(self, span: Span, chances: dict[str, float]) -> dict[str, float]:
        """An accent passes for another language. A rival is the right one if two models hear the same words in it."""
        ranked = sorted(chances, key=lambda code: -chances[code])
        for code in ranked[1:3] if ranked and chances[ranked[0]] < 0.99 else ():
            if len(other := [word.text for word in self.second_opinion(span, code)]) > 2:
                own = self.text(span, code)[0]
                if min(phrases.likeness(own, other), phrases.likeness(other, own)) >= AGREEING:
                    return {code: 1}
        return chances

    @property
    def _is_long(self) -> bool:
        """A recogniser takes as long for one word as for a full window, so a long recording is heard in full ones."""
        return self.clip.duration_s > LONG_RECORDING_S

    def _chances(self, spans: Sequence[Span]) -> list[dict[str, float]]:
        def of(span: Span) -> dict[str, float]:
            return dict(self.backends.transcriber.languages_of(self._heard_for(span)))

        if not self._is_long:
            return list(map(of, spans))
        chances = []
        for window in shown(self.full_windows(spans), "Transcribing", self.clip):
            together, own = of(window), [span for span in spans if window.start <= span.start < window.end]
            sure = next((code for code, chance in together.items() if chance >= 0.95), None)
            if sure:
                # The recogniser has just encoded this window, which is most of the work of transcribing it.
                self._transcribed(window, sure)
            chances += [together] * len(own) if sure else list(map(of, own))
        return chances

    def full_windows(self, speech: Sequence[Span]) -> list[Span]:
        """Return the windows in which a long recording's speech is heard."""
        spans = self.windows(union(speech, self.clip.to_frames(0.4)))
        return [span for span, _ in self.utterances([LabelledSpan(span, "") for span in spans])]

    def utterances(self, stretches: Sequence[LabelledSpan]) -> list[LabelledSpan]:
        """Join stretches of one language up to the recogniser's limit, but not across a long pause it might fill."""
        joined: list[LabelledSpan] = []
        for span, language in stretches:
            last = joined[-1] if joined and joined[-1].label == language else None
            near = last and span.start - last.span.end < self.clip.to_frames(LONG_PAUSE_S if self._is_long else 1.5)
            if last and near and span.end - last.span.start <= self.clip.to_frames(LONGEST_S):
                joined[-1] = LabelledSpan(Span(last.span.start, span.end), language)
            else:
                joined.append(LabelledSpan(span, language))
        return joined

    def windows(self, spans: Sequence[Span]) -> list[Span]:
        """Split each span that is too long for the recogniser at a quiet moment."""
        longest, windows = self.clip.to_frames(LONGEST_S), []
        for start, end in spans:
            while end - start > longest:
                cut = self.edges.quietest(Span(start + longest // 2, min(start + longest, end - longest // 8)))
                windows.append(Span(start, cut))
                start = cut
            windows.append(Span(start, end))
        return windows

    def text(self, span: Span, language: str | None) -> tuple[list[str], str]:
        """Return the words and their language. The list is empty if the recogniser may have invented them."""
        heard = self._transcribed(span, language)
        return tokens(heard["text"]) if heard["sure"] else [], heard["language"]

    def _transcribed(self, span: Span, language: str | None) -> Transcript:
        if (span, language) not in self._transcripts:
            self._transcripts[span, language] = self.backends.transcriber.transcribe(
                self._heard_for(span), language=language
            )
        return self._transcripts[span, language]

    def words(self, span: Span, language: str, hearings: int = HEARINGS) -> list[Word]:
        """Return the timed words, hearing again any speech that got none.

        A recogniser skips passages, writes a repeated phrase once, and takes many repeats for its own invention.
        """
        words = self.heard_once(span, language)
        for part in self._to_hear_again(span, words, language) if hearings > 1 else ():
            new = [word for each in part for word in self.words(each, language, hearings - 1)]
            if len(new) > 2 or self._is_confirmed(new, hull(part), words, language):
                words = _fuller(words, hull(part), new)
        return words

    def _is_confirmed(self, new: Sequence[Word], part: Span, words: Sequence[Word], language: str) -> bool:
        """A recogniser makes a word or two of any hum. They count if they repeat a neighbour or both models agree."""
        near = [word for word in words if distance(word.span, part) < self.clip.to_frames(1)]
        known = {spoken(word.text) for word in [*near, *(self.second_opinion(part, language) if new else ())]}
        return all(spoken(word.text) in known for word in new)

    def with_lyrics(self, words: Sequence[Word], passages: Sequence[Span]) -> list[Word]:
        """Add the words that are sung in these passages, of which a voice detector passes only scraps."""
        for span in shown(self.windows(passages), "Listening for lyrics", self.clip):
            spoken_frames = shared_frames([span], overlapping(self._speech, span))
            if spoken_frames > SPOKEN_SHARE * span.frames or span.frames < self.clip.to_frames(1):
                continue
            chances = self.backends.transcriber.languages_of(self._heard_for(span))
            language = self.backends.language or max(chances, key=lambda code: chances[code], default="")
            chance = max(chances.values(), default=0)
            sung = self.heard_once(span, language) if chance >= SUNG_CHANCE else []
            if chance >= PLAINLY_SUNG_CHANCE or len({spoken(word.text) for word in sung}) >= LYRIC_WORDS:
                words = _fuller(words, span, sung, spare_letters=LYRIC_LETTERS)
        return list(words)

    def _to_hear_again(self, span: Span, words: Sequence[Word], language: str) -> list[list[Span]]:
        """Return the parts that lack words, each as the pieces in which it is to be heard."""
        frames, speech = self.clip.to_frames, intersection(overlapping(self._speech, span), [span])
        wordless = []
        for gap in intersection(complement((word.span for word in words), span.end), [span]):
            unheard = intersection(intersection(speech, [gap]), overlapping(self.edges.islands, gap))
            has_whole_phrase = any(gap.start <= start and end <= gap.end for start, end in speech)
            if sum(each.frames for each in unheard) >= frames(WORDLESS_S / 2 if has_whole_phrase else WORDLESS_S):
                wordless.append(hull(intersection(speech, [gap])))
        if 3 * shared_frames(speech, wordless) <= sum(each.frames for each in speech):
            # A short phrase is heard whole, since the recogniser needs context.
            short = [each for each in touching(speech, wordless) if each.frames < min(frames(4), span.frames / 2)]
            return [[part] for part in union([*wordless, *short])]
        # With so much missing, the words that were heard may have been placed in the wrong take.
        doubted = tokens(self._transcribed(span, language)["text"])
        is_speech = words or len(doubted) > 3 or touching([span], self.certain_speech())
        return [halves] if is_speech and (halves := self._halves(span, speech)) else []

    def _halves(self, span: Span, speech: Sequence[Span]) -> list[Span]:
        """Split the span at its longest pause, or else at a quiet moment near its middle."""
        middle = Span(span.start + span.frames // 5, span.end - span.frames // 5)
        pauses = [Span(one.end, other.start) for one, other in pairwise(speech)]
        if pause := max(pauses, key=lambda pause: (distance(pause, middle) < 0, pause.frames), default=None):
            return [Span(span.start, pause.start), Span(pause.end, span.end)]
        cut = self.edges.quietest(middle)
        return [Span(span.start, cut), Span(cut, span.end)] if span.frames > self.clip.to_frames(2) else []

    def heard_once(self, span: Span, language: str | None) -> list[Word]:
        texts, language = self.text(span, language or self.backends.language)
        times = self.backends.transcriber.align(self._heard_for(span), words=texts, language=language) if texts else []
        return self._placed(span, texts, times, language)

    def second_opinion(self, span: Span, language: str) -> list[Word]:
        heard = self.backends.transcriber.second_opinion(self._heard_for(span), language=language)
        times = [(each["start_s"], each["end_s"]) for each in heard]
        return self._placed(span, [each["label"] for each in heard], times, language)

    def _placed(
        self, span: Span, texts: list[str], times: Sequence[Sequence[float] | None], language: str
    ) -> list[Word]:
        """Give each word a span, estimating any time that is missing, out of order, too long or in silence."""
        window, faint_db = self._window(span), self.edges.peak_db(span) - 42
        believed: list[Span | None] = []
        reached = window.start
        for text, time in zip(texts, times, strict=False):
            own = time and Span(*map(self.clip.to_frames, time)).shifted(window.start)
            own = own and Span(max(own.start, reached), min(own.end, window.end))
            is_heard = own and own.frames > 0 and self.edges.peak_db(own) > faint_db
            believed.append(own if own and is_heard and not self._is_too_long(own, spoken(text, language)) else None)
            reached = own.end if own and believed[-1] else reached
        words, done = list[Word](), 0
        for missing, group in groupby(believed, key=lambda own: own is None):
            run = list(group)
            spans = [own for own in run if own]
            if missing:
                following = next((own for own in believed[done:] if own), Span(span.end, span.end))
                spans = self._spread(
                    Span(words[-1].span.end if words else span.start, following.start), len(run), faint_db
                )
            words += [Word(own, text, language, missing) for own, text in zip(spans, texts[done:], strict=False)]
            done += len(run)
        widened = self.edges.between_words([word.span for word in words])
        return [word._replace(span=own) for word, own in zip(words, widened, strict=True)]

    def _is_too_long(self, span: Span, letters: str) -> bool:
        """Return whether the span holds more speech and silence than the word can. A sung note is neither."""
        unspoken = complement(overlapping(self._speech, span), span.end)
        held = intersection(overlapping(self.edges.islands, span), unspoken)
        return span.frames - shared_frames([span], held) > self.clip.to_frames(LONGEST_WORD_S + LETTER_S * len(letters))

    def _spread(self, gap: Span, count: int, faint_db: float) -> list[Span]:
        """Spread `count` words evenly over the sound in the gap, or drop them if the gap is silent."""
        loud = [span for span in intersection(self.edges.islands, [gap]) if self.edges.peak_db(span) > faint_db + 15]
        loud = [span for span in loud if span.frames >= self.clip.to_frames(0.04)]
        if not loud:
            return []
        cuts = np.linspace(loud[0].start, loud[-1].end, count + 1).astype(int).tolist()
        return [Span(start, min(end, start + self.clip.to_frames(LONGEST_WORD_S))) for start, end in pairwise(cuts)]

    def _window(self, span: Span) -> Span:
        return span.widened(self.clip.to_frames(MARGIN_S), self.clip.frames)

    def _heard_for(self, span: Span) -> Clip:
        return self.clip[self._window(span)]


def _fuller(words: Sequence[Word], part: Span, new: Sequence[Word], spare_letters: int = 0) -> list[Word]:
    """Put the `new` words in place of those in the part, if they have over `spare_letters` more letters."""

    def letters(some: Sequence[Word]) -> int:
        return sum(len(spoken(word.text, word.language)) for word in some)

    before = [word for word in words if sum(word.span) // 2 < part.start]
    after = [word for word in words if sum(word.span) // 2 >= part.end]
    # The recogniser is also sent a margin, in which it may hear a neighbour's word.
    low, fitted = before[-1].span.end if before else 0, []
    for word in new:
        span = Span(max(word.span.start, low), min(word.span.end, after[0].span.start) if after else word.span.end)
        if 2 * span.frames > word.span.frames:
            fitted.append(word._replace(span=span))
            low = span.end
    old = words[len(before) : len(words) - len(after)]
    return [*before, *(fitted if letters(fitted) > letters(old) + spare_letters else old), *after]
