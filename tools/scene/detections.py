"""Detect what is in a clip with models and measurements. Each result is computed on first use, and cached."""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import combinations

import numpy as np

from tools.audio import splice, stems
from tools.audio.clip import Clip
from tools.audio.filters import band_passed
from tools.audio.levels import level_db
from tools.audio.measures import active_level_db, envelope_db
from tools.audio.spans import Span, complement, hull, intersection, runs, shared_frames, touching, union
from tools.audio.take import Take
from tools.audio.voicing import median_pitch_hz, voice_height
from tools.backends.capabilities import (
    BACKGROUND,
    DIARIZER,
    EVENT_DETECTOR,
    OVERLAPS,
    SIDED,
    SPEECH_SEPARATOR,
    VOICE_DETECTOR,
    Labelled,
)
from tools.backends.client import Backends
from tools.music import rhythm
from tools.scene.alike import Bands
from tools.scene.edges import Edges
from tools.scene.entries import UNSURE, LabelledSpan, Turn, Word, overlap
from tools.scene.progress import blocks, shown
from tools.scene.speech import Listener, spans_above
from tools.text.descriptions import MAY_BE_SPEECH, MUSICAL

BACKDROP_DB, TROUGH_DB, THINNED_DB = 19, 26, 30
SEPARATED_WHOLE_S = 300
RECOUNTED_S = 60  # To count the voices again without their background takes about as long as the recording lasts.
SUSTAINED_S = 3
PULSE_S = 0.16
MISSED_DB = 14
PLAINLY_APART = 2.5 * UNSURE  # Voices whose heights differ by this are a man's and a woman's.
MOST_PASSAGES = 4
PITCH_S = 30  # At most this much of a speaker's turns is used to measure their pitch.


class Detections:
    def __init__(self, clip: Clip, backends: Backends) -> None:
        self.clip, self.backends, self.edges = clip, backends, Edges(clip)
        self._listener = Listener(clip, backends, self.edges)

    def has(self, capability: str) -> bool:
        return self.backends.has(capability)

    @cached_property
    def speech(self) -> list[Span]:
        """Return the spans of speech, without the laughs, cries and animals that the event detector can tell apart."""
        found = self._listener.speech()
        tags = self.tags if found and self.has(EVENT_DETECTOR) else []

        vouching = [tag for tag in tags if MAY_BE_SPEECH.search(tag.label)]
        likely = [tag.span for tag in vouching]
        if all("music" in tag.label for tag in vouching) and 4 * sum(span.frames for span in found) < self.clip.frames:
            # So little speech in music is usually a few notes of an instrument.
            likely = intersection(likely, self._listener.certain_speech())
        tagged, vouched = touching(found, [tag.span for tag in tags]), touching(found, likely)
        vouched = touching(found, [span.widened(self.clip.to_frames(0.4), self.clip.frames) for span in vouched])
        doubtful = {span for span in set(found) - set(vouched) if tags and span.frames <= self.clip.to_frames(3)}

        def is_word(span: Span) -> bool:
            """A bed outweighs one short word in the detector's frames, so it is asked about that word alone."""
            labels = self.labels(span)
            return labels[:1] == ["speech"] or (span not in tagged and (not labels or "speech" in labels))

        return [span for span in found if span not in doubtful or is_word(span)]

    @cached_property
    def talk(self) -> list[Span]:
        """Return the speech with its onsets, tails and short pauses, or nothing if there is no voice detector."""
        speech, frames = self.speech if self.has(VOICE_DETECTOR) else [], self.clip.to_frames
        return union((span.widened(frames(0.2), self.clip.frames) for span in speech), frames(0.3))

    @cached_property
    def without_speech(self) -> "Detections":
        """Return the recording with the voice taken out, or as it is if that cannot be done.

        A separator takes a cry or a meow for a voice, so it is believed only where somebody speaks.
        """
        if not (self.talk and self.has(SPEECH_SEPARATOR) and self.is_layered):
            return self
        changes = [(span, self.background.clip[span]) for span in self.talk]
        return Detections(splice.overwritten(Take.of(self.clip, ""), changes).clip, self.backends)

    @property
    def is_layered(self) -> bool:
        """Return whether the recording is short enough to be separated whole, and searched for overlapping sounds."""
        return self.clip.duration_s <= SEPARATED_WHOLE_S

    @cached_property
    def bands(self) -> Bands:
        return Bands(self.clip)

    @cached_property
    def languages(self) -> list[LabelledSpan]:
        return self._listener.languages(self.speech)

    @cached_property
    def transcript(self) -> list[Word]:
        """Return the words as they are heard in this very clip, where `words` may be carried over from another."""
        return [word for each in self._utterances("Transcribing") for word in self._listener.words(*each)]

    @cached_property
    def words(self) -> list[Word]:
        return self.transcript

    @cached_property
    def words_and_lyrics(self) -> list[Word]:
        passages = union(self.edges.islands, self.clip.to_frames(1))
        if self.has(EVENT_DETECTOR):
            passages = touching(passages, [tag.span for tag in self.tags if MUSICAL.search(tag.label)])
        return self._listener.with_lyrics(self.words, passages)

    @cached_property
    def speech_windows(self) -> list[Span]:
        return self._listener.full_windows(self.speech)

    def words_in(self, window: Span) -> list[Word]:
        """Hear one of the `speech_windows` ahead of the others. `words` then finds the replies in the cache."""
        languages = self._listener.languages(intersection(self.speech, [window]))
        return [word for each in self._listener.utterances(languages) for word in self._listener.words(*each)]

    @cached_property
    def other_words(self) -> list[Word]:
        """Return the words as a second model hears them."""
        return [word for each in self._utterances("Listening again") for word in self._listener.second_opinion(*each)]

    def _utterances(self, doing: str) -> Iterable[LabelledSpan]:
        return shown(self._listener.utterances(self.languages), doing, self.clip)

    @cached_property
    def unfiltered_words(self) -> list[Word]:
        """Transcribe what the voice detector skipped, such as singing. These words count only if they match a quote."""
        frames = self.clip.to_frames
        passages = union(self.edges.islands, frames(1))
        worded = touching(passages, [word.span for word in self.words])
        passed_over = [
            span for span in passages if overlap(span, self.speech) < 0.6 * span.frames or span not in worded
        ]
        windows = self._listener.windows([span for span in passed_over if span.frames >= frames(0.3)])
        return [
            word
            for span in shown(windows, "Transcribing the rest", self.clip)
            for word in self._listener.heard_once(span, None)
        ]

    @cached_property
    def turns(self) -> list[Turn]:
        parts = self._diarized(self.clip)
        may_check = self.hears_overlaps and self.clip.duration_s <= RECOUNTED_S
        if may_check and len({part.label for part in parts}) > 1 and self.behind_speech:
            # A cry or an engine is easily taken for one more voice.
            apart = self.backends.separator(SPEECH_SEPARATOR).separate(self.clip, "speech", [], 0)
            cleaned = self._diarized(stems.fitted(self.clip, apart["target"], apart["rest"])[0])
            # Separation also blurs voices, so it is believed only where it finds fewer.
            parts = min(parts, cleaned or parts, key=lambda each: len({part.label for part in each}))
        turns = []
        for number, label in enumerate(dict.fromkeys(part.label for part in parts), 1):
            own = [part.span for part in parts if part.label == label]
            others = [part.span for part in parts if part.label != label] if self.hears_overlaps else []
            alone = intersection(own, complement(others, self.clip.frames)) or own
            voice = self.clip.gathered(alone)[Span(0, self.clip.to_frames(PITCH_S))]
            traits = median_pitch_hz(voice), voice_height(voice)
            turns += [Turn(span, number, *traits) for span in own]
        heights = [turn.height for turn in turns if turn.height is not None] or [0]
        # Beside a voice that is plainly a woman's, a much deeper one on the border is more likely a man's.
        border = np.clip((min(heights) + max(heights)) / 2, -UNSURE, UNSURE) if np.ptp(heights) > PLAINLY_APART else 0
        return sorted(turn._replace(border=float(border)) for turn in turns)

    def doubt_about(self, turn: Turn) -> str | None:
        """Return why a speaker may be taken for the wrong sex, which matters only if somebody else may speak."""
        if not turn.is_borderline:
            return None
        if any(other.speaker != turn.speaker for other in self.turns):
            return f"the voice of speaker {turn.speaker} could be a man's or a woman's"
        return "the one speaker could be two people, a man and a woman" if self._has_two_voices else None

    @cached_property
    def _has_two_voices(self) -> bool:
        """Return whether the first passages differ in height. A diarizer may take a man and a woman for one."""
        frames = self.clip.to_frames
        passages = [span for span in union((turn.span for turn in self.turns), frames(1)) if span.frames > frames(1.5)]
        heights = (voice_height(self.clip[span][Span(0, frames(PITCH_S))]) for span in passages[:MOST_PASSAGES])
        return bool(np.ptp([height for height in heights if height is not None] or [0]) > PLAINLY_APART)

    def _diarized(self, clip: Clip) -> list[LabelledSpan]:
        times = [(span.start / clip.rate_hz, span.end / clip.rate_hz) for span in self.speech]
        heard = self.backends.diarizer.turns(clip=clip.converted(16000, 1), speech=times) if times else []
        return self._labelled_spans(heard, 0)

    @property
    def hears_overlaps(self) -> bool:
        return OVERLAPS in self.backends.modes(DIARIZER)

    @cached_property
    def crosstalk(self) -> list[Span]:
        """Return where two people talk at once."""
        turns = self.turns if self.hears_overlaps else []
        spans = [[turn.span for turn in turns if turn.speaker == n] for n in {turn.speaker for turn in turns}]
        return union(span for one, other in combinations(spans, 2) for span in intersection(one, other))

    @cached_property
    def tags(self) -> list[LabelledSpan]:
        found: list[Labelled] = []
        for block in shown(blocks(self.clip), "Finding sounds", self.clip):
            heard, start_s = (
                self if block == self.clip.whole else self.excerpt([block]),
                block.start / self.clip.rate_hz,
            )
            found += [
                {"label": tag["label"], "start_s": start_s + tag["start_s"], "end_s": start_s + tag["end_s"]}
                for tag in self.backends.event_detector.tag(clip=heard._mono)
            ]
        return self._labelled_spans(found, 0.4)

    def sounds_in(self, spans: Sequence[Span]) -> list[Span]:
        """Return the sounds within those spans that are loud and long enough for a listener to miss them."""
        least_db = active_level_db(self.clip) - MISSED_DB
        found = (span for span in intersection(self.edges.islands, spans) if span.frames > self.clip.to_frames(0.1))
        return [span for span in found if self.edges.peak_db(span) > least_db]

    def strokes(self, span: Span) -> list[Span]:
        """Split a run of knocks or barks. The pulses of one call follow too fast to be counted, and stay together."""
        found = self.edges.repeats(span)
        pulses = len(found) > 2 and np.median([each.frames for each in found[:-1]]) < self.clip.to_frames(PULSE_S)
        return [span] if pulses else found

    def excerpt(self, spans: Sequence[Span]) -> "Detections":
        return Detections(self.clip.gathered(spans), self.backends)

    def labels(self, span: Span) -> list[str]:
        """Return the labels that the detector gives that stretch alone, the longest heard first."""
        hundredths = Counter[str]()
        for tag in self.backends.event_detector.tag(clip=self.excerpt([span])._mono):
            hundredths[tag["label"]] += round(100 * (tag["end_s"] - tag["start_s"]))
        return [label for label, _ in hundredths.most_common()]

    def speech_with(self, spans: Sequence[Span]) -> bool:
        """Return whether speech runs into those spans. A scrap of it inside them is more likely the sound itself."""
        speech = self.speech if self.has(VOICE_DETECTOR) else []
        near = intersection(speech, touching(self.edges.islands, spans))
        inside, frames = shared_frames(near, spans), self.clip.to_frames
        long = sum(span.frames for span in spans) > frames(4)
        return sum(span.frames for span in near) - inside > frames(0.2) or inside > frames(0.4 if long else 0.8)

    def likeness(self, description: str) -> float:
        return float(self.backends.event_detector.likeness(clip=self._mono, description=description))

    def is_music(self, spans: Sequence[Span]) -> bool:
        if not self.has(EVENT_DETECTOR):
            return True
        music = [tag.span for tag in self.tags if MUSICAL.search(tag.label)]
        return shared_frames(spans, music) > 0.5 * sum(span.frames for span in spans)

    def may_be_song(self, spans: Sequence[Span]) -> bool:
        """Return whether the spans hold music, even if a detector hears the voice over it as speech."""
        if self.is_music(spans):
            return True
        if not self.has_backdrop:
            return False
        return any(MUSICAL.search(tag.label) for tag in [*self.tags, *(self.behind_speech or self).tags])

    def is_continuous(self, spans: Sequence[Span]) -> bool:
        """Return whether the sound hardly ever stops within the spans."""
        sounding = union(self.edges.islands, self.clip.to_frames(0.15))
        return shared_frames(spans, sounding) > 0.93 * sum(span.frames for span in spans)

    @cached_property
    def has_backdrop(self) -> bool:
        """Return whether a sound goes on under the speech."""
        if not self.speech:
            return False
        if self.has(SPEECH_SEPARATOR) and self.is_layered:
            return self._is_sustained(self.background.clip) or self._fills_the_pauses
        # Without a separator, it shows in pauses that are hardly quieter than the speech.
        heard = self.clip.gathered(
            union(span.widened(self.clip.to_frames(0.3), self.clip.frames) for span in self.speech)
        )
        heard = band_passed(heard, 70, None, 4)  # Rumble does not count as a backdrop.
        return bool(np.percentile(envelope_db(heard, 0.05), 10) > active_level_db(heard) - BACKDROP_DB)

    @property
    def _fills_the_pauses(self) -> bool:
        """Return whether a sound is heard right up to the speech and after it.

        A separator thins a faint bed, and an uneven one may be low in the pauses, so one of the two may be fainter.
        """
        frames = self.clip.to_frames
        near = union(span.widened(frames(0.5), self.clip.frames) for span in self.talk)
        pauses = self.clip.gathered(intersection(near, complement(self.talk, self.clip.frames)) or [Span(0, 0)])
        if pauses.frames < frames(0.5):
            return False
        speech_db = active_level_db(self.clip.gathered(self.speech))
        behind = self.background.clip.gathered(self.speech)
        levels_db = [np.median(envelope_db(band_passed(own, 70, None, 4), 0.1)) for own in (pauses, behind)]
        return bool(max(levels_db) > speech_db - TROUGH_DB and min(levels_db) > speech_db - THINNED_DB)

    def _is_sustained(self, behind: Clip) -> bool:
        """Return whether the background is heard through most of the speech, allowing for the rests of music."""
        frames, speech_db = self.clip.to_frames, active_level_db(self.clip.gathered(self.speech))
        levels_db = envelope_db(band_passed(behind, 70, None, 4), 0.1)

        def above(depth_db: float, bridge_s: float) -> list[Span]:
            return union(runs(levels_db > speech_db - depth_db, max(1, frames(0.1))), frames(bridge_s))

        least = min(frames(SUSTAINED_S), 0.8 * self.clip.frames)
        lasting = [span for span in above(BACKDROP_DB, 0.7) if span.frames > least]
        # Waves and traffic sink between their swells, but never stop.
        lasting += [span for span in above(TROUGH_DB, 1) if shared_frames(above(MISSED_DB, 0), [span]) > least]
        return shared_frames(self.speech, lasting) > 0.5 * sum(span.frames for span in self.speech)

    @cached_property
    def background(self) -> "Detections":
        what = BACKGROUND if SIDED in self.backends.modes(SPEECH_SEPARATOR) else "speech"
        parts = self.backends.separator(SPEECH_SEPARATOR).separate(clip=self.clip, what=what, spans=[], candidate=0)
        behind, voice = (parts["target"], parts["rest"])[:: 1 if what == BACKGROUND else -1]
        return Detections(stems.fitted(self.clip, behind, voice)[0], self.backends)

    @cached_property
    def behind_speech(self) -> "Detections | None":
        """Return what lies behind the speech, or None if that is negligible or cannot be separated."""
        can = self.has(VOICE_DETECTOR) and self.has(SPEECH_SEPARATOR) and self.is_layered
        if can and self.speech and level_db(self.background.clip) >= level_db(self.clip) - BACKDROP_DB:
            return self.background
        return None

    def detected(self, description: str) -> list[Span]:
        """Return where the event detector hears the described sound, with imprecise edges."""
        curve = self.backends.event_detector.detect(clip=self._mono, description=description)
        return spans_above(curve, self.clip, holds=0.35)

    @cached_property
    def pulse(self) -> rhythm.Pulse | None:
        return rhythm.pulse(self.clip)

    @cached_property
    def beats(self) -> list[Span]:
        """Return the spans from each beat to the next."""
        if not self.pulse:
            return []
        starts = [*self.pulse.beats_s, self.pulse.beats_s[-1] + 60 / self.pulse.tempo_bpm]
        edges = [self.clip.to_frames(start) for start in starts]
        return intersection(map(Span, edges, edges[1:]), [self.clip.whole])

    def passages(self, spans: Sequence[Span], others: Sequence[Span] = ()) -> list[Span]:
        """Extend spans of speech over their breaths and short pauses, stopping where `others` begin."""
        grown = self.edges.grown(union(spans), 0.6, others)
        loud = [span for span in self.edges.islands if span.frames > self.clip.to_frames(0.6)]
        gaps = intersection(complement(grown, self.clip.frames), [hull(grown)]) if grown else []
        crossed = set(loud) - set(touching(loud, grown))
        busy = set(touching(gaps, [*others, *crossed]))
        pauses = [gap for gap in gaps if gap.frames < self.clip.to_frames(1) and gap not in busy]
        return union([*grown, *pauses])

    @cached_property
    def _mono(self) -> Clip:
        return self.clip.converted(min(self.clip.rate_hz, 48000), 1)

    def _labelled_spans(self, found: Sequence[Labelled], bridge_s: float) -> list[LabelledSpan]:
        frames, spans = self.clip.to_frames, dict[str, list[Span]]()
        for each in found:
            spans.setdefault(each["label"], []).append(Span(frames(each["start_s"]), frames(each["end_s"])))
        return sorted(
            LabelledSpan(span, label)
            for label, own in spans.items()
            for span in intersection(union(own, frames(bridge_s)), [self.clip.whole])
        )
