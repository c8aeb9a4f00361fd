"""Find speech, languages and timed words with a voice detector and a recogniser."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby

import numpy as np

from tools.audio.clip import Clip
from tools.audio.spans import Span, intersection, runs, union
from tools.backends.capabilities import MAX_UTTERANCE_S, Curve, Transcript
from tools.backends.client import Backends
from tools.scene.edges import Edges
from tools.scene.entries import LabelledSpan, Word
from tools.scene.progress import LONG_RECORDING_S, blocks, shown
from tools.text.spelling import tokens

MARGIN_S = 0.2
LONG_PAUSE_S = 5
LONGEST_S = MAX_UTTERANCE_S - 2 * MARGIN_S - 0.1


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
        found = union(spans_above(self._speech_scores, self.clip, holds=0.3), self.clip.to_frames(0.1))
        return [span for span in found if span.frames >= self.clip.to_frames(0.12)]

    def certain_speech(self) -> list[Span]:
        """Return the spans in which the voice detector stays sure for longer than an instrument can fool it."""
        sure = spans_above(self._speech_scores, self.clip, holds=0.95)
        return [span for span in sure if span.frames >= self.clip.to_frames(0.8)]

    def languages(self, speech: Sequence[Span]) -> list[LabelledSpan]:
        """Label each stretch with its language. A doubtful stretch takes that of the speech around it."""
        spans = self.windows(union(speech, self.clip.to_frames(0.4)))
        chances = self._chances(spans)
        weights = [
            span.frames / self.clip.rate_hz * max(own.values(), default=0)
            for span, own in zip(spans, chances, strict=True)
        ]
        stretches = []
        for span, own in zip(spans, chances, strict=True):
            votes = dict(own)
            if max(own.values(), default=0) < (0.75 if span.frames > self.clip.to_frames(1.5) else 0.95):
                for other, theirs, weight in zip(spans, chances, weights, strict=True):
                    gap_s = max(other.start - span.end, span.start - other.end) / self.clip.rate_hz
                    for code, chance in theirs.items() if other != span else ():
                        votes[code] = votes.get(code, 0) + chance * min(weight, 3) / (1 + gap_s) * (
                            own.get(code, 0) + 0.15
                        )
            if votes:
                stretches.append(LabelledSpan(span, max(votes, key=lambda code: votes[code])))
        return stretches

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
        windows = self.utterances([LabelledSpan(span, "") for span in spans])
        for window, _ in shown(windows, "Transcribing", self.clip):
            together, own = of(window), [span for span in spans if window.start <= span.start < window.end]
            sure = next((code for code, chance in together.items() if chance >= 0.95), None)
            if sure:
                # The recogniser has just encoded this window, which is most of the work of transcribing it.
                self._transcribed(window, sure)
            chances += [together] * len(own) if sure else list(map(of, own))
        return chances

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

    def words(self, span: Span, language: str | None) -> list[Word]:
        texts, language = self.text(span, language)
        times = self.backends.transcriber.align(self._heard_for(span), words=texts, language=language) if texts else []
        return self._placed(span, texts, times, language)

    def second_opinion(self, span: Span, language: str) -> list[Word]:
        heard = self.backends.transcriber.second_opinion(self._heard_for(span), language=language)
        times = [(each["start_s"], each["end_s"]) for each in heard]
        return self._placed(span, [each["label"] for each in heard], times, language)

    def _placed(
        self, span: Span, texts: list[str], times: Sequence[Sequence[float] | None], language: str
    ) -> list[Word]:
        """Give each word a span, estimating any time that is missing, out of order or in silence."""
        window, faint_db = self._window(span), self.edges.peak_db(span) - 42
        believed: list[Span | None] = []
        reached = window.start
        for time in times:
            own = time and Span(*map(self.clip.to_frames, time)).shifted(window.start)
            own = own and Span(max(own.start, reached), min(own.end, window.end))
            believed.append(own if own and own.frames > 0 and self.edges.peak_db(own) > faint_db else None)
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

    def _spread(self, gap: Span, count: int, faint_db: float) -> list[Span]:
        """Spread `count` words evenly over the sound in the gap, or drop them if the gap is silent."""
        loud = [span for span in intersection(self.edges.islands, [gap]) if self.edges.peak_db(span) > faint_db + 15]
        loud = [span for span in loud if span.frames >= self.clip.to_frames(0.04)]
        if not loud:
            return []
        cuts = np.linspace(loud[0].start, loud[-1].end, count + 1).astype(int).tolist()
        return [Span(cuts[n], cuts[n + 1]) for n in range(count)]

    def _window(self, span: Span) -> Span:
        return span.widened(self.clip.to_frames(MARGIN_S), self.clip.frames)

    def _heard_for(self, span: Span) -> Clip:
        return self.clip[self._window(span)]
