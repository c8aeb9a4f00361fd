"""Listen for a described sound, whether or not the scene lists it. What is plainly another thing is never returned."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from tools.audio.spans import Span, complement, hull, intersection, shared_frames, touching, union
from tools.scene import layers, names
from tools.scene.alike import MARGIN_S, RUN_GAP_S
from tools.scene.detections import Detections
from tools.scene.entries import NOISE, Heard, Part, overlap
from tools.scene.layers import FAINTLY, RECOGNISED, OverlaidSound
from tools.scene.parts import Parts
from tools.scene.sound_parts import LASTING_S, MUSIC
from tools.text import descriptions

POSSIBLE = 0.1  # From this score up it may be, and is taken with a doubt if nothing fits better.
RIVAL = 0.6  # A sound fits worse than another, or another label fits it better, below this share of the better score.
ABSENT = Heard([])


@dataclass(frozen=True)
class SoundSearch:
    parts: Parts

    @property
    def scene(self) -> Detections:
        return self.parts.scene

    def find(self, description: str) -> Heard:
        scene = self.scene
        if descriptions.names_song_part(description) and scene.may_be_song([scene.clip.whole]):
            return Heard([scene.clip.whole])
        if descriptions.names_background(description) and (spans := self._background(description)):
            return Heard(spans)
        if not scene.is_layered:
            return self._in_long_recording(description)
        found = self._listed(description)
        found += self._unlisted(description, [span for each in found for span in each.spans])
        if not any(each.doubt is None for each in found) and (spans := self.ambience(description)):
            return Heard(spans)
        found = [each for each in found if not each.doubt] or found or self._passing_for_speech(description)
        doubts = (each.doubt for each in found if each.doubt)
        return Heard(self._with_alike(union(span for each in found for span in each.spans)), next(doubts, None))

    def guess(self, description: str) -> Heard:
        """Take a sound that overlaps another, and that the detector has no name for, to be the one that is meant."""
        if not self.scene.is_layered or descriptions.names_song_part(description):
            return ABSENT
        sudden = [part for part in self.parts.sounds if part.views and not part.is_named]
        beds = [part for part in self.parts.sounds if part.label == NOISE and part.under]
        if _lasts(description):
            fitting = [part for part in beds if not (descriptions.is_music(description) and part.rivals)]
        else:
            fitting = [part for part in sudden if self._score(part, description) >= FAINTLY]
            fitting = fitting or [part for part in sudden if len(sudden) == 1 and not part.hunches]
        if len(fitting) != 1:
            return ABSENT
        return Heard(list(fitting[0].spans), f'"{description}" was not recognised, so the {fitting[0].name} was taken')

    def is_meant(self, part: Part, description: str) -> bool:
        """Return whether a listed sound is one of those that the description means."""
        return any(each.spans == list(part.spans) for each in self._listed(description))

    def ambience(self, description: str) -> list[Span]:
        """Return the stretches of music under which the described ambience goes on."""
        if not _lasts(description) or descriptions.is_music(description):
            return []
        is_any = descriptions.names_background(description)
        return [layer.span for layer in self._under_music if is_any or layer.likeness(description) >= FAINTLY]

    def _background(self, description: str) -> list[Span]:
        if self.scene.talk:
            return [self.scene.clip.whole]
        sounds = self.parts.sounds if self.scene.is_layered else []
        over = [span for part in sounds if part.views for span in part.spans]
        beds = [span for part in sounds if part.is_bed for span in touching(part.spans, over)]
        return beds or self.ambience(description)

    def _listed(self, description: str) -> list[Heard]:
        """Return the listed sounds that fit. A bed fits by its label alone, since much else is heard within it."""
        sounds, is_music = self.parts.sounds, descriptions.is_music(description)
        sure = [part for part in sounds if names.is_labelled(part, description) or (is_music and part.label == MUSIC)]
        scores = {part: self._score(part, description) for part in sounds if not part.is_bed}
        # The bed is heard in all that lies over it, and that makes none of those the bed.
        in_bed = max((self._in_bed(part, description) for part in sounds if part.is_bed), default=0)
        scores = {part: score for part, score in scores.items() if not part.views or RIVAL * score > in_bed}
        least, found = max(POSSIBLE, RIVAL * max(scores.values(), default=0)), [Heard(list(p.spans)) for p in sure]
        for part in (part for part, score in scores.items() if score >= least and part not in sure):
            share = self._share(part, scores[part])
            if scores[part] >= RECOGNISED and share >= RIVAL:
                found.append(Heard(self._within(part, description)))
            elif scores[part] >= RECOGNISED or share >= RIVAL / 2:
                found.append(Heard(list(part.spans), f'the {part.name} sounds only a little like "{description}"'))
        return found

    def _within(self, part: Part, description: str) -> list[Span]:
        """A brief stretch is listed as one sound. The one that is meant may pass over another that fills it."""
        scene, whole = self.scene, hull(part.spans)
        if part.views or not (own := intersection(scene.detected(description), part.spans)):
            return list(part.spans)
        rest = [Span(whole.start, own[0].start), Span(own[-1].end, whole.end)]
        goes_on = min(span.frames for span in rest) > scene.clip.to_frames(RUN_GAP_S)
        is_other = goes_on and scene.excerpt(rest).likeness(description) < FAINTLY
        return own if is_other else list(part.spans)

    def _unlisted(self, description: str, listed: Sequence[Span]) -> list[Heard]:
        """Return what the detector hears of the sound apart from the listed ones, with and without the speech."""
        scene = self.scene
        named = [span for part in self.parts.sounds if part.is_named and not part.is_bed for span in part.spans]
        named = intersection(named, complement(listed, scene.clip.frames))
        for heard, least in reversed({scene: RECOGNISED, scene.without_speech: POSSIBLE}.items()):
            # A detector's frames are long, so those that touch a listed sound say nothing about their other moments.
            sure = [span for span in heard.detected(description) if 2 * overlap(span, named) < span.frames]
            blur, beside = scene.clip.to_frames(LASTING_S), intersection(sure, complement(listed, scene.clip.frames))
            sure = [span for span in beside if span in sure or span.frames > blur]
            sure = intersection(sure, complement(named, scene.clip.frames))
            sure = [span for span in sure if not self._is_trace(span, description)]
            scores = {span: heard.excerpt([span]).likeness(description) for span in sure}
            best = max(scores.values(), default=0)
            if not (sure := [span for span, score in scores.items() if score >= max(least, RIVAL * best)]):
                continue
            found = self._grown(heard, sure, named, description)
            if best >= RECOGNISED:
                return found
            # A faint score alone is no evidence, unless the sound is of a kind that goes on under others.
            doubt = f'"{description}" is only faintly recognised'
            return [Heard(own.spans, doubt) for own in found if not own.doubt or _lasts(description)]
        return []

    def _grown(self, heard: Detections, sure: list[Span], named: Sequence[Span], description: str) -> list[Heard]:
        """Grow a sound from where the detector heard it. It is the whole bed only if it cannot be told from that."""
        scene, found = self.scene, []
        sudden = [span for part in self.parts.sounds if not part.is_named and not part.is_bed for span in part.spans]
        others, sudden = sudden, [span for span in sudden if 2 * overlap(span, sure) > span.frames]
        beds = [part for part in self.parts.sounds if part.is_bed and touching(sure, part.spans)]
        for bed in beds:
            own, stretch = intersection(sure, bed.spans), hull(bed.spans)
            rest = layers.around(scene, stretch, [*own, *named, *others])
            is_throughout = shared_frames(own, [stretch]) > 0.7 * stretch.frames
            may_be_bed = _lasts(description) and bed.label != MUSIC
            if may_be_bed and (2 * hull(own).frames > stretch.frames or names.may_be(bed, description)):
                found.append(Heard([stretch]))
            elif not is_throughout and heard.bands.stands_out(own, rest):
                found.append(
                    Heard([*(heard.bands.grown(own, rest, [stretch]) or own), *intersection(sudden, [stretch])])
                )
            elif not _lasts(description) and not scene.talk and layers.is_only_at(heard, description, own, stretch):
                found.append(Heard(own))
            elif may_be_bed:
                found.append(Heard([stretch], f'"{description}" is heard in only a part of the {bed.name}'))
            elif self._share(bed, heard.excerpt(own).likeness(description)) < RIVAL / 2:
                continue
            elif is_throughout and bed.label != MUSIC:
                found.append(Heard([stretch]))
            elif 2 * shared_frames(own, scene.talk) < shared_frames(own, [stretch]):
                found.append(Heard(own, f'"{description}" cannot be told from the {bed.name} around it'))
        alone = intersection(sure, complement((span for bed in beds for span in bed.spans), scene.clip.frames))
        spans = touching(sudden, alone)
        spans += heard.edges.grown([span for span in alone if not touching([span], spans)], 0.5, scene.talk)
        return [*found, Heard(spans)] if spans else found

    def _with_alike(self, spans: list[Span]) -> list[Span]:
        """Add the weaker barks of a run, which neither a detector nor a threshold of level finds."""
        scene, sounds = self.scene, [span for part in self.parts.sounds if not part.is_bed for span in part.spans]
        if not spans or any(part.is_bed and set(part.spans) <= set(spans) for part in self.parts.sounds):
            return spans
        others = [span for span in sounds if 2 * overlap(span, spans) < span.frames]
        bed = layers.around(scene, scene.clip.whole, [*sounds, *spans])
        free = complement([*others, *intersection(scene.talk, complement(spans, scene.clip.frames))], scene.clip.frames)
        grown = scene.without_speech.bands.grown(spans, bed, free)
        # The edges that were found are better than these, unless a whole stroke lies beyond them.
        beyond = intersection(grown, complement(spans, scene.clip.frames))
        return union([*spans, *(span for span in beyond if span.frames > scene.clip.to_frames(2 * MARGIN_S))])

    def _passing_for_speech(self, description: str) -> list[Heard]:
        """Listen to each unusual moment by itself, for a sound that passes for speech or for part of the music."""
        if _lasts(description):
            return []
        named = [span for part in self.parts.sounds if part.is_named and not part.is_bed for span in part.spans]
        free = [layer for layer in self._unusual if 2 * overlap(layer.span, named) < layer.span.frames]
        free = [layer for layer in free if not self._is_trace(layer.span, description)]
        doubt = f'"{description}" is only faintly recognised'
        scores = {layer.span: layer.likeness(description) for layer in free}
        return [Heard([span], None if own >= RECOGNISED else doubt) for span, own in scores.items() if own >= POSSIBLE]

    def _is_trace(self, span: Span, description: str) -> bool:
        """Return whether a sound that is faint beside the speech is heard only with it, or only without it.

        A detector makes much of a voice over a note, and of what a separator leaves of a voice.
        """
        scene, behind = self.scene, self.scene.without_speech
        if _lasts(description) or not touching([span], scene.talk) or layers.is_loud(scene, behind, span):
            return False
        return min(each.excerpt([span]).likeness(description) for each in (scene, behind)) < FAINTLY

    def _in_long_recording(self, description: str) -> Heard:
        """A long recording is not separated, so a bed is heard only between the words."""
        scene = self.scene
        found = union(scene.edges.grown(scene.detected(description), 0.5, scene.talk), scene.clip.to_frames(0.25))
        is_bed = found and _lasts(description) and hull(found).frames > 0.8 * scene.clip.frames
        return Heard([scene.clip.whole] if is_bed and scene.talk and scene.has_backdrop else found)

    def _score(self, part: Part, description: str) -> float:
        views = part.views or [self.scene.without_speech.excerpt(part.spans)]
        return max(view.likeness(description) for view in views)

    def _in_bed(self, bed: Part, description: str) -> float:
        """Score the bed where nothing lies over it."""
        over = [span for part in self.parts.sounds if not part.is_bed for span in part.spans]
        alone = layers.around(self.scene, hull(bed.spans), over)
        return self.scene.without_speech.excerpt(alone).likeness(description) if alone else 0

    def _share(self, part: Part, score: float) -> float:
        """Return a description's score as a share of that of the part's own label."""
        return score / max(self._score(part, part.label), 1e-9) if part.is_named and part.label != NOISE else 1

    @cached_property
    def _under_music(self) -> list[OverlaidSound]:
        beds = [part for part in self.parts.sounds if part.is_bed] if self.scene.is_layered else []
        music = [span for part in beds if part.label == MUSIC and part.under != "speech" for span in part.spans]
        return [layer for span in music if (layer := layers.steady(self.scene, span))]

    @cached_property
    def _unusual(self) -> list[OverlaidSound]:
        return layers.passing(self.scene, self.scene, self.scene.clip.whole)


def _lasts(description: str) -> bool:
    return descriptions.is_bed(description) or bool(descriptions.BED_LABELS.search(description))
