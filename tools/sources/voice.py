"""Separate one voice from its background, and put it back after an edit."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

from tools.audio.clip import Clip
from tools.audio.spans import Span, distance, intersection, shared_frames, union
from tools.audio.voicing import holds_notes
from tools.backends.capabilities import DIARIZER, EVENT_DETECTOR, TRANSCRIBER
from tools.edit import Edit
from tools.errors import ToolError
from tools.scene.entries import Word, overlap
from tools.scene.scene import Scene
from tools.scene.target import Target
from tools.sources import overlaps, separation
from tools.sources.remix import PlacedSpeech, Remix
from tools.text.descriptions import MUSICAL

SPEECH, VOCALS = Target(each="speech"), Target(sound="vocals")
SINGING = re.compile(r"sing|choir|chant|capella|yodel")
AROUND_S = 6  # This much of the same voice on each side serves as a sample of it.
PHRASE_S = 15
MUSICAL_SHARE = 0.1


@dataclass(frozen=True)
class Voice:
    """This is a voice to be changed at `spans`. An empty span is a point at which words are inserted."""

    edit: Edit
    spans: Sequence[Span]
    replaced: bool = False  # If set, none of the voice may stay behind in the background.

    @classmethod
    def at(cls, edit: Edit, target: Target | None, replaced: bool = False) -> "Voice":
        """Return the voice at the target or, without a target, whoever speaks or sings."""
        scene = edit.context.scene(edit.clip)
        if not target and not scene.speech and not _sings(scene, [edit.clip.whole]):
            raise ToolError("nobody speaks or sings")
        spans = union(edit.spans(target or (SPEECH if scene.speech else VOCALS)))
        if not target and scene.has_backdrop:  # Over a background, speech goes on where the detector loses it.
            spans = union(span.widened(edit.clip.to_frames(1), edit.clip.frames) for span in spans)
        return cls(edit, spans, replaced)

    @property
    def scene(self) -> Scene:
        return self.edit.context.scene(self.edit.clip)

    @cached_property
    def sung(self) -> bool:
        return _sings(self.scene, self._around)

    @cached_property
    def may_be_sung(self) -> bool:
        """Return whether the voice must stay in key. A detector takes much singing for speech, with music or alone."""
        tags = self.scene.tags if self.scene.has(EVENT_DETECTOR) else []
        music = shared_frames(self.spans, [tag.span for tag in tags if MUSICAL.search(tag.label)])
        if self.sung or music > MUSICAL_SHARE * sum(span.frames for span in self.spans):
            return True
        return holds_notes(self.clip.gathered(self.spans)[Span(0, self.clip.to_frames(4 * PHRASE_S))])

    @cached_property
    def words(self) -> list[Word]:
        scene = self.edit.locator.scenes()[0]
        return scene.words or scene.unfiltered_words

    @cached_property
    def clip(self) -> Clip:
        """Return the voice alone, as long as the mix. It is the mix itself if nothing else is heard."""
        source = VOCALS if self.sung else SPEECH
        if not (other := overlaps.alongside(self.scene, source, self._around)):
            return self.edit.clip
        return separation.stem(self.edit.context, self.edit.clip, source, self._around, other, self.replaced).clip

    @property
    def separated(self) -> bool:
        return self.clip is not self.edit.clip

    def language(self, span: Span) -> str | None:
        stretches = self.scene.languages if self.scene.has(TRANSCRIBER) else []
        return min(stretches, key=lambda each: distance(each.span, span)).label if stretches else None

    def sample(self, span: Span) -> Clip:
        """Return a sample of whoever speaks nearest to the span."""
        speech, near = self.scene.speech, span.widened(self.clip.to_frames(AROUND_S), self.clip.frames)
        if self.scene.has(DIARIZER) and (turns := self.scene.turns):
            speaker = min(turns, key=lambda turn: distance(turn.span, span)).speaker
            speech = [turn.span for turn in turns if turn.speaker == speaker]
        return self.clip.gathered(intersection(speech, [near]) or [near])

    def phrases(self) -> list[Span]:
        """Split the spans at changes of speaker and at quiet moments, so that a model gets one short voice."""
        turns = self.scene.turns if self.scene.has(DIARIZER) and not self.sung else []
        changes = [
            self.scene.edges.quietest(Span(*sorted((one.span.end, other.span.start))))
            for one, other in pairwise(turns)
            if one.speaker != other.speaker
        ]
        least, longest, found = self.clip.to_frames(0.4), self.clip.to_frames(PHRASE_S), []
        for start, end in self.spans:
            for stop in [*(at for at in sorted(changes) if start + least < at < end - least), end]:
                while stop - start > longest:
                    cut = self.scene.edges.quietest(Span(start + longest // 2, min(start + longest, stop - least)))
                    found.append(Span(start, cut))
                    start = cut
                if stop - start >= least or stop == end:
                    found.append(Span(start, stop))
                    start = stop
        return found

    def said_in(self, span: Span) -> list[Word]:
        return [word for word in self.words if 2 * overlap(word.span, [span]) > word.span.frames]

    def laid_back(self, changes: Sequence[tuple[Span, Clip]], same_words: bool, own_room: bool = False) -> PlacedSpeech:
        return Remix(self.edit, self.clip).with_passages(changes, self._around, same_words, own_room)

    @cached_property
    def _around(self) -> list[Span]:
        clip = self.edit.clip
        return union(span.widened(clip.to_frames(AROUND_S), clip.frames) for span in self.spans)


def reference(edit: Edit, target: Target) -> Clip:
    """Return a sample of the voice that a target names, in any input, without its background."""
    inner = Edit(edit.step_id, replace(edit.locator.within(target), source=None), edit.context)
    voice = Voice.at(inner, target.local if target.local != Target() else None)
    return voice.clip.gathered(voice.spans)[Span(0, voice.clip.to_frames(2 * PHRASE_S))]


def _sings(scene: Scene, spans: Sequence[Span]) -> bool:
    """Return whether the spans hold singing. Music in which the detector hears no speech counts as singing."""
    if not scene.has(EVENT_DETECTOR):
        return False
    sung, spoken = (
        shared_frames(spans, [tag.span for tag in scene.tags if re.search(pattern, tag.label)])
        for pattern in (SINGING, "speech|narration|conversation")
    )
    return sung > spoken or (not spoken and scene.is_music(spans))
