"""Put an edited source back into the mix that it was separated from."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from tools.audio import splice
from tools.audio.clip import Clip
from tools.audio.levels import ramp
from tools.audio.loops import looped
from tools.audio.measures import sounding
from tools.audio.spans import Span, distance, hull, tiles
from tools.audio.take import Take
from tools.edit import Edit
from tools.result import Claim, Result
from tools.scene.workspace import Layer

BED_FADE_S = 0.2


@dataclass(frozen=True)
class PlacedSpeech:
    """This holds a take with new speech at `places`, and the background (`beds`) under each place."""

    take: Take
    places: list[Span]
    beds: list[Clip]

    def voice_in(self, output: Clip) -> Clip:
        return output.gathered(self.places) - Clip.joined(self.beds)


@dataclass(frozen=True)
class Remix:
    """A remix puts a stem back over the bed, which is the mix minus the stem, so separation errors stay in place.

    A source that sounds alone has the mix itself as its `stem`.
    """

    edit: Edit
    stem: Clip

    def moves(self, new: Take) -> bool:
        """Return whether `new` has a different timeline from the stem. A tail at its end does not count."""
        return new.pieces[:1] != self.edit.take.pieces

    def with_result(self, result: Result, is_speech: bool, *step_ids: str) -> Result:
        """Put back what a tool made of the whole stem. Its claims are still measured on the stem alone.

        The new stem becomes the layer of the steps that are named.
        """
        new = result.take
        base = self.edit.take.converted(self.stem.rate_hz, new.clip.channels)
        old = self.stem.converted(self.stem.rate_hz, new.clip.channels)
        bed = base.becoming(base.clip - old)
        if result.drops_rest:
            return replace(result, take=new.touched(), removed=bed, erased=[base.clip.whole])
        if self.moves(new):
            bed = self._looped_bed(bed, new.clip, is_speech)
            take = self._on_new_timeline(bed, new, is_speech)
        else:
            take = self._in_place(base, old, new)

        def on_stem(claim: Claim) -> Claim:
            frames = new.clip.frames
            return lambda output: claim(output.fitted(frames) - bed.clip.fitted(frames))

        claims = [on_stem(claim) for claim in result.claims]
        heard = _extent(new.clip)
        # A copy lets go of the silence around the layer. That of a long clip takes no memory anyway.
        layer = new.clip[heard] if new.clip.is_long else new.clip.holding(new.clip[heard].samples.copy())
        layers = dict.fromkeys(step_ids, Layer(heard.start, layer))
        return replace(result, take=take, claims=claims, erased=result.erased if is_speech else (), layers=layers)

    def with_passages(
        self, changes: Sequence[tuple[Span, Clip]], separated: Sequence[Span], same_words: bool, own_room: bool
    ) -> PlacedSpeech:
        """Put a clip of any length in the place of each span of the stem, and shift what follows.

        `separated` is where the stem is known. A clip that was made from the recording has its `own_room`, and any
        other gets the room's ambience under it.
        """
        edit = self.edit
        edit.allow(edit.clip.frames + sum(new.frames - span.frames for span, new in changes))
        beds = Clip.spooled(self._bed_at(span, new.frames, separated, own_room) for span, new in changes)
        mixes = splice.spooled((span, bed + new) for (span, new), bed in zip(changes, beds, strict=True))
        takes = [
            (span, edit.take[span].becoming(mixed) if same_words else edit.made(mixed, number))
            for number, (span, mixed) in enumerate(mixes)
        ]
        return PlacedSpeech(*splice.replaced(edit.take, takes), beds)

    def _in_place(self, base: Take, old: Clip, new: Take) -> Take:
        """Add the difference between the new stem and the old to the mix, touching only the footprint."""
        if tail := new.clip.frames - base.clip.frames:
            base = splice.join([base, self.edit.made(base.clip.silence(tail))])
            old = old.fitted(new.clip.frames)
        changes = ((span, base.clip[span] + (new.clip[span] - old[span])) for span in new.footprint)
        return splice.overwritten(base, changes, fade_s=0)

    def _looped_bed(self, bed: Take, new: Clip, is_speech: bool) -> Take:
        """Return the bed, looped if the source became longer. A shorter source leaves it as long as it was."""
        heard_frames = max((span.end for span in sounding(new)), default=0)
        if heard_frames <= bed.clip.frames:
            return bed
        return looped(bed, new.frames if is_speech else heard_frames, self.edit.step_id)

    def _on_new_timeline(self, bed: Take, new: Take, is_speech: bool) -> Take:
        """Mix a bed and a stem whose time maps now differ. The one without the speech counts as new audio."""
        frames = bed.clip.frames
        mixed = bed.clip + new.clip.fitted(frames)
        followed = new[Span(0, min(frames, new.clip.frames))] if is_speech else bed
        return Take(mixed, followed.pieces + self.edit.made(mixed, 1).pieces).touched()

    def _bed_at(self, span: Span, frames: int, separated: Sequence[Span], own_room: bool) -> Clip:
        """Return `frames` of background for a span.

        If the length differs, it runs on from the span's start and crossfades into what leads up to the span's end.
        """
        mix = self.edit.clip
        if self.stem is mix:
            return mix.silence(frames) if own_room else self.edit.ambience(span, frames)
        known = min(separated, key=lambda each: distance(each, span))

        def bed_from(start: int) -> Clip:
            """Past either end of what was separated, the bed is mirrored."""
            steps = (np.arange(frames) + start - known.start) % (2 * known.frames)
            at = known.start + np.minimum(steps, 2 * known.frames - 1 - steps)
            used = Span(int(at.min(initial=known.end - 1)), int(at.max(initial=0)) + 1)
            return mix.holding((mix[used] - self.stem[used]).samples[:, at - used.start])

        if frames == span.frames or span.end == mix.frames != span.start:
            return bed_from(span.start)
        fade = min(frames, mix.to_frames(BED_FADE_S))
        rise = np.pad(ramp(fade), ((frames - fade) // 2, (frames - fade + 1) // 2), "constant", constant_values=(0, 1))
        leaving, arriving = bed_from(span.start).samples, bed_from(span.end - frames).samples
        return mix.holding(leaving * np.sqrt(1 - rise) + arriving * rise**0.5)


def _extent(clip: Clip) -> Span:
    """Return the span from the first sample that is not zero to the last."""
    found = []
    for part in tiles(clip.whole, clip.part_frames):
        if (frames := np.flatnonzero(clip[part].samples.any(0))).size:
            found.append(Span(int(frames[0]), int(frames[-1]) + 1).shifted(part.start))
    return hull(found or [Span(0, 1)])
