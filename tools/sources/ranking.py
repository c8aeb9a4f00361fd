"""Listen to the candidates for a stem, and to what each of them leaves."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from tools.audio.clip import Clip
from tools.audio.levels import level_db
from tools.audio.spans import Span
from tools.backends.capabilities import EVENT_DETECTOR
from tools.captions import Captioner
from tools.context import Context
from tools.events import Chosen
from tools.scene.detections import Detections
from tools.scene.separated import is_silent
from tools.sources.backdrop import Backdrop, backdrops
from tools.sources.overlaps import SPEECH
from tools.sources.rehearing import BLOCK_S
from tools.text import descriptions

HEARD, LEFT_SHARE = 0.1, 0.3  # A target remains if it scores the first of these, and that share of its first score.
FAINT_DB = 12


@dataclass(frozen=True)
class Ranking:
    """`sound`, or speech if that is None, is to be taken from `mix` at `spans`, where something else sounds too."""

    context: Context
    mix: Clip
    spans: Sequence[Span]
    sound: str | None

    @property
    def wanted(self) -> str:
        return self.sound or SPEECH

    def best(self, source: Clip, candidates: Sequence[tuple[str, Clip]]) -> int:
        """Return the index of the best of the named stems of `source`, which is the mix or what is left of it."""
        scores = [self._score(stem, source - stem) for _, stem in candidates]
        question = f"Is this {descriptions.core(self.wanted)} alone, with nothing else?"
        samples = [sample(stem, self.spans) for _, stem in candidates]
        index = Captioner(self.context).favourite(samples, scores, question)
        scored = [(name, round(score, 3)) for (name, _), score in zip(candidates, scores, strict=True)]
        audio = candidates[index][1].sha256
        self.context.backends.emit(Chosen(wanted=self.wanted, candidates=scored, index=index, audio=audio))
        return index

    def left_in(self, rest: Clip) -> float:
        """Return how plainly the target is still heard, or 0 if it is gone."""
        left = self._likeness(rest, self.wanted)
        return left if left >= HEARD and left >= LEFT_SHARE * self._likeness(self.mix, self.wanted) else 0

    def is_damaged(self, rest: Clip) -> bool:
        """Return whether what sounded with the target went with it."""
        is_empty = is_silent(sample(rest, self.spans), sample(self.mix, self.spans))
        return is_empty or any(each.lost_s(rest) and each.is_heard for each in self._backdrops)

    @cached_property
    def _backdrops(self) -> list[Backdrop]:
        return backdrops(self.context.scene(self.mix), self.spans, self.sound)

    def _score(self, stem: Clip, rest: Clip) -> float:
        """A good stem sounds like the target while the rest does not, and leaves speech and the backdrop behind."""
        strays = self._likeness(rest, SPEECH) - self._likeness(stem, SPEECH) if self.sound else 0
        mix_db, stem_db = (level_db(sample(each, self.spans)) for each in (self.mix, stem))
        faint = max(0, mix_db - stem_db - FAINT_DB) / FAINT_DB
        alike = self._likeness(stem, self.wanted) - 2 * self._likeness(rest, self.wanted)
        return alike + 0.5 * strays - faint - 3 * self.is_damaged(rest)

    def _likeness(self, clip: Clip, description: str) -> float:
        heard = Detections(sample(clip, self.spans), self.context.backends)
        return heard.likeness(description) if heard.has(EVENT_DETECTOR) else 0


def sample(clip: Clip, spans: Sequence[Span]) -> Clip:
    """Return as much of the spans as is worth listening to for a score."""
    return clip.gathered(spans)[Span(0, clip.to_frames(BLOCK_S))]
