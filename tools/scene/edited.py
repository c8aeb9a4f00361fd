"""Map an input's scene through the time map of an edited version of that input."""

from collections.abc import Sequence
from functools import cached_property
from typing import TypeVar

from tools.audio import timemap
from tools.audio.spans import Span, complement, intersection, union
from tools.audio.take import Take
from tools.audio.timemap import Anchor
from tools.scene.entries import Heard, LabelledSpan, Turn, Word, overlap
from tools.scene.scene import Scene

Entry = TypeVar("Entry", Word, LabelledSpan, Turn)


class EditedScene(Scene):
    def __init__(self, original: Scene, source: str, take: Take) -> None:
        super().__init__(take.clip, original.backends)
        self._original, self._source, self._take = original, source, take
        self._copies = sorted({piece.origin.copy for piece in take.pieces})
        self._left = complement(timemap.spans_of(take.pieces, take.erased), take.clip.frames)

    @cached_property
    def speech(self) -> list[Span]:
        return union(new for span in self._original.speech for new in self._places(span))

    @cached_property
    def languages(self) -> list[LabelledSpan]:
        return self._moved(self._original.languages)

    @cached_property
    def words(self) -> list[Word]:
        return self._moved(self._original.words, whole=True)

    @cached_property
    def words_and_lyrics(self) -> list[Word]:
        return self._moved(self._original.words_and_lyrics, whole=True)

    @cached_property
    def other_words(self) -> list[Word]:
        return self._moved(self._original.other_words, whole=True)

    @cached_property
    def unfiltered_words(self) -> list[Word]:
        return self._moved(self._original.unfiltered_words, whole=True)

    @cached_property
    def turns(self) -> list[Turn]:
        turns = self._moved(self._original.turns)
        order = list(dict.fromkeys(turn.speaker for turn in turns))
        return [turn._replace(speaker=order.index(turn.speaker) + 1) for turn in turns]

    @cached_property
    def tags(self) -> list[LabelledSpan]:
        return self._moved(self._original.tags)

    def named(self, name: str) -> Heard:
        found, doubt = self._original.named(name)
        return Heard(sorted(new for span in found for new in self._places(span)), doubt)

    def heard(self, description: str, guess: bool = False) -> Heard:
        found, doubt = self._original.heard(description, guess)
        if found == [self._original.clip.whole] and self._left:  # A background sound goes on under what was taken out.
            carried = timemap.spans_of(
                self._take.pieces, [Anchor(self._source, 0, self._original.clip.duration_s, c) for c in self._copies]
            )
        else:
            carried = [new for span in found for new in self._places(span)]
        made = [piece.span for piece in self._take.pieces if piece.origin.source != self._source]
        added = intersection(super().heard(description).spans, made) if made else []
        is_guess = found and not self._original.sound(description)
        return Heard(added) if added and is_guess else Heard(union([*carried, *added]), doubt)

    def _moved(self, entries: Sequence[Entry], whole: bool = False) -> list[Entry]:
        moved = (entry._replace(span=new) for entry in entries for new in self._places(entry.span, whole))
        return sorted(moved, key=lambda entry: entry.span)

    def _places(self, span: Span, whole: bool = False) -> list[Span]:
        """Return where a span of the original now lies, once per copy, ignoring slivers at the edges of a cut."""
        start_s, end_s = (edge / self._original.clip.rate_hz for edge in span)
        least = self.clip.to_frames(min(0.1, (end_s - start_s) / 3))
        anchors = [Anchor(self._source, start_s, end_s, copy) for copy in self._copies]
        places = [place for anchor in anchors for place in timemap.spans_of(self._take.pieces, [anchor])]
        if whole:
            places = [place for place in places if 2 * overlap(place, self._left) > place.frames]
        return [part for part in intersection(places, self._left) if part.frames >= least]
