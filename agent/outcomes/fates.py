"""Find what became of a stretch of audio. The time map says where to look, and the samples say what happened."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Literal, NamedTuple, get_args

import numpy as np
from numpy.typing import NDArray

from tools.audio.clip import Clip, Samples
from tools.audio.measures import pitch_shift_semitones
from tools.audio.spans import Span, complement, intersection, shared_frames, union
from tools.audio.take import Take
from tools.audio.timemap import Piece, in_common

Aspect = Literal["presence", "level", "speed", "pitch", "direction", "copies", "order", "waveform"]
EVERYTHING: tuple[Aspect, ...] = get_args(Aspect)
WINDOW_S, BLOCK_S = 0.1, 30
AUDIBLE_DB = 22  # Windows further than this below a stretch's loud ones are not judged.
LOST_DB = 24  # a window that falls by this much is no longer heard
SEAM_DB = 10
NOTICED_S = 0.25  # less than this may be a seam, or the edge of a neighbour's edit
SAME_DB, SAME_SPEED, SAME_SEMITONES, SAME_WAVEFORM = 1.5, 0.02, 0.4, 0.9
SILENCE = 1e-12


class Pair(NamedTuple):
    """A pair locates the same content before and after."""

    old: Span
    new: Span
    backwards: bool
    copy: bool


class Windows(NamedTuple):
    """Each field has one value per window of the old audio. Where that was cut out, the new power is 0."""

    seconds: Samples
    old_power: Samples
    new_power: Samples
    product: Samples  # the mean of old times new, which is NaN where their lengths differ
    covered: Samples  # 1 where another layer sounds too


def layered(take: Take) -> list[Span]:
    """Return where two of the take's pieces sound at once."""
    reached, found = 0, []
    for span in sorted(piece.span for piece in take.pieces):
        found.append(Span(span.start, min(span.end, reached)))
        reached = max(reached, span.end)
    return union(found)


class Fate:
    def __init__(self, before: Take, spans: Sequence[Span], after: Take) -> None:
        self.before, self.spans, self.after = before, union(spans), after
        everywhere = sorted(self._pairs())
        self.pairs = [pair for pair in everywhere if not pair.copy] or everywhere
        self._copied_s = sum(pair.old.frames for pair in everywhere) / before.clip.rate_hz
        self.everywhere = union(pair.new for pair in everywhere)

    @property
    def places(self) -> list[Span]:
        """Return where the stretch lies in the output, not counting copies."""
        return union(pair.new for pair in self.pairs)

    @property
    def old_s(self) -> float:
        return sum(span.frames for span in self.spans) / self.before.clip.rate_hz

    @property
    def kept_s(self) -> float:
        """Return how many seconds of the stretch still have a place in the output, even a silent one."""
        return sum(span.frames for span in union(pair.old for pair in self.pairs)) / self.before.clip.rate_hz

    @property
    def new_s(self) -> float:
        return sum(span.frames for span in self.places) / self.after.clip.rate_hz

    @property
    def speed(self) -> float:
        return self.kept_s / self.new_s if self.new_s else 1

    @property
    def plays(self) -> float:
        return self._copied_s / self.kept_s if self.kept_s else 0

    @property
    def backwards_share(self) -> float:
        return sum(p.old.frames for p in self.pairs if p.backwards) / max(1, sum(p.old.frames for p in self.pairs))

    @property
    def lost_share(self) -> float:
        return self._seconds(self._lost) / max(self._seconds(self._audible), SILENCE)

    @property
    def left_s(self) -> float:
        """Return how many seconds of the stretch are still heard, even faintly or under something else."""
        traced = np.nan_to_num(self._alike, nan=1) > 0.3
        # In stretched audio the waveform cannot tell a seam's short fade from what is left.
        is_beside_loss = np.convolve(self._lost, [1, 0, 1])[1:-1] > 0 if traced.size else traced
        is_seam = np.isnan(self._alike) & is_beside_loss & (self._change_db < -SEAM_DB)
        return self._seconds(self._audible & (self._change_db > -20) & traced & ~is_seam)

    @property
    def gain_db(self) -> float:
        kept, windows = self._audible & (self._windows.new_power > 0), self._windows
        if not kept.any():
            return -120
        return float(10 * np.log10(windows.new_power[kept].sum() / windows.old_power[kept].sum()))

    @property
    def gains_db(self) -> Samples:
        """Return the change in level of each audible window, in order."""
        return np.asarray(self._change_db[self._audible])

    @property
    def is_silent(self) -> bool:
        """Return whether nothing sounded there before the edit."""
        return not self._audible.any()

    @property
    def is_untouched(self) -> bool:
        same = (old.equals(new) for old, new in map(self._clips, self.pairs))
        return self.old_s - self.kept_s < 0.01 and all(same)

    def reach_s(self, index: int, from_end: bool) -> float:
        """Return how far the audible window at `index` lies from the start, or from the end."""
        step = -1 if from_end else 1
        return float(self._windows.seconds[::step][: np.flatnonzero(self._audible[::step])[index]].sum())

    @cached_property
    def shift_semitones(self) -> float | None:
        """Return the pitch shift, or None if too little is pitched to tell."""
        if not self.pairs or not self._notices(self._unlike):
            return 0
        clips = [self._clips(pair) for pair in self.pairs[:50]]
        return pitch_shift_semitones(Clip.joined([old for old, _ in clips]), Clip.joined([new for _, new in clips]))

    def change(self, aspect: Aspect) -> str | None:
        """Describe how that aspect changed, in words that follow "it is", or return None if it did not."""
        match aspect:
            case "presence" if self._notices(self._lost):
                return "gone" if self.lost_share > 0.9 else f"missing {self._seconds(self._lost):.1f} s"
            case "level" if self._notices(moved := self._moved_in_level):
                change_db = float(np.median(self._change_db[moved]))
                partly = "in part " if self._seconds(moved) < 0.6 * self._seconds(self._heard) else ""
                return f"{partly}{abs(change_db):.1f} dB {'louder' if change_db > 0 else 'quieter'}"
            case "speed" if abs(self.speed - 1) > SAME_SPEED:
                return f"at {self.speed:.3g} times the speed"
            case "pitch" if abs(shift := self.shift_semitones or 0) > SAME_SEMITONES:
                return f"{abs(shift):.1f} semitones {'higher' if shift > 0 else 'lower'}"
            case "direction" if self.backwards_share > 0.05:
                return "backwards"
            case "copies" if self.plays > 1.1:
                return f"played {self.plays:.2g} times"
            case "waveform" if self._notices(self._unlike) and not self.change("speed") and not self.change("pitch"):
                return "altered in sound"
        return None

    def described(self, aspects: Sequence[Aspect] = EVERYTHING) -> str:
        return " and ".join(filter(None, map(self.change, aspects))) or "unchanged"

    def _notices(self, windows: NDArray[np.bool_]) -> bool:
        return self._seconds(windows) > min(NOTICED_S, 0.4 * self._seconds(self._audible))

    def _seconds(self, windows: NDArray[np.bool_]) -> float:
        return float(self._windows.seconds[windows].sum())

    @cached_property
    def _audible(self) -> NDArray[np.bool_]:
        power = self._windows.old_power
        loud = np.percentile(power, 95) if power.size else 0
        return np.asarray(power > max(loud * 10 ** (-AUDIBLE_DB / 10), 1e-8))

    @cached_property
    def _change_db(self) -> Samples:
        return np.asarray(10 * np.log10((self._windows.new_power + SILENCE) / (self._windows.old_power + SILENCE)))

    @cached_property
    def _alike(self) -> Samples:
        windows = self._windows
        return np.asarray(windows.product / np.sqrt(windows.old_power * windows.new_power + SILENCE**2))

    @cached_property
    def _lost(self) -> NDArray[np.bool_]:
        """Flag the windows that are no longer heard. Under another layer, the waveform decides instead of the level."""
        windows, lost = self._windows, self._change_db < -LOST_DB
        covered = self._audible & (windows.covered > 0) & np.isfinite(windows.product)
        bare = self._audible & ~lost & (windows.covered == 0)
        is_traceable = not bare.any() or np.median(self._alike[bare]) > 0.3  # A change of pitch leaves no likeness.
        if is_traceable and windows.product[covered].sum() < 0.2 * windows.old_power[covered].sum():
            lost |= covered
        return np.asarray(self._audible & lost)

    @property
    def _heard(self) -> NDArray[np.bool_]:
        """Flag the windows that are still heard, with nothing over them."""
        return np.asarray(self._audible & ~self._lost & (self._windows.covered == 0))

    @property
    def _unlike(self) -> NDArray[np.bool_]:
        return np.asarray(self._heard & ~(self._alike > SAME_WAVEFORM))

    @property
    def _moved_in_level(self) -> NDArray[np.bool_]:
        """Flag the windows whose level changed.

        Stretching and pitch shifting move the level of single windows, so such audio is judged as a whole.
        """
        if self._notices(self._unlike):
            plainly = abs(float(np.median(self._change_db[self._heard]))) > 3 * SAME_DB
            return self._heard if plainly else np.zeros_like(self._heard)
        return np.asarray(self._heard & (abs(self._change_db) > SAME_DB))

    def _pairs(self) -> Iterator[Pair]:
        sources: dict[str, list[Piece]] = {}
        for piece in self.after.pieces:
            sources.setdefault(piece.origin.source, []).append(piece)
        for old in self._lowest_pieces():
            for new in sources.get(old.origin.source, []):
                if (shared := in_common(old, new)) and self._descends(new, old):
                    yield Pair(*shared, new.origin.copy != old.origin.copy)

    def _descends(self, new: Piece, old: Piece) -> bool:
        """Return whether `new` comes from `old`. A copy that was there before counts as audio of its own."""
        label = new.origin.copy
        return label == old.origin.copy or (label.startswith(old.origin.copy) and label not in self._old_copies)

    @cached_property
    def _old_copies(self) -> set[str]:
        return {piece.origin.copy for piece in self.before.pieces}

    def _lowest_pieces(self) -> Iterator[Piece]:
        left = self.spans
        for piece in self.before.pieces:
            if parts := intersection([piece.span], left):
                yield from map(piece.within, parts)
                left = intersection(left, complement([piece.span], self.before.clip.frames))

    def _clips(self, pair: Pair) -> tuple[Clip, Clip]:
        old = self.before.clip[pair.old]
        new = self.after.clip[pair.new].converted(old.rate_hz, old.channels)
        return old, new.holding(new.samples[:, ::-1]) if pair.backwards else new

    @cached_property
    def _windows(self) -> Windows:
        clip, rows = self.before.clip, [np.zeros((5, 0))]
        # A layer that was there before is part of the old audio too.
        had_layers, has_layers = layered(self.before), layered(self.after)
        for pair in (block for whole in self.pairs for block in _blocks(whole, clip.to_frames(BLOCK_S))):
            row = _measured(*self._clips(pair))
            if len(self.after.pieces) > len(self.before.pieces) or not had_layers:
                edges = np.linspace(*pair.new, row.shape[1] + 1).astype(int).tolist()
                covered = [shared_frames([span], has_layers) > 0 for span in map(Span, edges, edges[1:]) if has_layers]
                row[4] = covered[:: -1 if pair.backwards else 1] or 0
            rows.append(row)
        cut = intersection(self.spans, complement((pair.old for pair in self.pairs), clip.frames))
        for block in (block for span in cut for block in clip[span].blocks(clip.to_frames(BLOCK_S))):
            rows.append(_measured(block, block.silence(block.frames)))
        return Windows(*np.hstack(rows))


def _blocks(pair: Pair, frames: int) -> Iterator[Pair]:
    count = -(-pair.old.frames // frames)
    old, new = (np.linspace(*span, count + 1).astype(int).tolist() for span in (pair.old, pair.new))
    news = list(map(Span, new, new[1:]))
    for old_span, new_span in zip(map(Span, old, old[1:]), news[::-1] if pair.backwards else news, strict=True):
        yield pair._replace(old=old_span, new=new_span)


def _measured(old: Clip, new: Clip) -> NDArray[np.float64]:
    """Compute the rows of `Windows` for one pair of clips."""
    count = max(1, min(round(old.duration_s / WINDOW_S), old.frames, new.frames))

    def means(one: Clip, other: Clip) -> Samples:
        edges = np.linspace(0, one.frames, count + 1).astype(int)
        products = np.einsum("cf,cf->f", one.samples, other.samples)
        return np.asarray(np.add.reduceat(products, edges[:-1], dtype=float) / np.diff(edges) / one.channels)

    aligned = abs(old.frames - new.frames) <= 2
    product = means(old, new.fitted(old.frames)) if aligned else np.full(count, np.nan)
    seconds = np.full(count, old.duration_s / count)
    return np.array([seconds, means(old, old), means(new, new), product, np.zeros(count)])
