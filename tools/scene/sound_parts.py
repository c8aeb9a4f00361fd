"""List a recording's sounds as a listener would count them, with what each is heard together with.

Silence divides a recording into stretches. A short one is one sound. In a long one, each thing that stands out, in the
signal or in the detector's frames, is grown over what is like it and named. What remains is the bed.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from tools.audio.levels import level_db
from tools.audio.measures import active_level_db, envelope_db, sounding
from tools.audio.passing_sounds import BRIEF_S
from tools.audio.spans import Span, complement, hull, intersection, shared_frames, touching, union
from tools.backends.capabilities import EVENT_DETECTOR
from tools.scene import layers
from tools.scene.alike import RUN_GAP_S
from tools.scene.detections import TROUGH_DB, Detections
from tools.scene.entries import NOISE, UNNAMED, Part, overlap
from tools.scene.layers import FAINT_DB, RECOGNISED, OverlaidSound
from tools.text.descriptions import BED_LABELS, MAY_BE_SPEECH, MUSICAL

MUSIC, SPEECH = "music", "speech"
CLICK_DB = 20  # A brief sound this far below the speech is a mouth or a chair, whatever the detector calls it.
LASTING_S = 1.8  # A detector's label for a shorter time is often a slip.
SURE = 0.3  # From this detector score up, a separated sound is what a label says.
BED_PERCENT = 20
MOST_RIVALS = 2


@dataclass(frozen=True)
class SoundLister:
    scene: Detections
    speech: Sequence[Span]

    def parts(self) -> list[Part]:
        if not self.scene.has(EVENT_DETECTOR):
            return [Part("sound", UNNAMED, (span,)) for span in self._between_speech()]
        if self.scene.has_backdrop if self.speech else self._has_floor:
            return self._layered(self.scene.clip.whole, self.scene.without_speech)
        alone = self._runs([part for span in self._between_speech() for part in self._within(span)])
        return sorted(self._with_interruptions(alone), key=lambda part: part.spans)

    @property
    def _has_floor(self) -> bool:
        """Return whether something is still heard between the loud sounds of a recording with no speech."""
        clip = self.scene.clip
        if clip.duration_s <= BRIEF_S or not self.scene.is_layered:
            return False
        return bool(np.percentile(envelope_db(clip, 0.1), 5) > max(active_level_db(clip) - TROUGH_DB, -90))

    def _between_speech(self) -> list[Span]:
        scene = self.scene
        free = complement(scene.passages(self.speech), scene.clip.frames)
        spans = [s for s in intersection(sounding(scene.clip, 0.35), free) if s.frames > scene.clip.to_frames(0.05)]
        spans = scene.edges.grown(spans, 0.1, self.speech)
        if not self.speech and len(spans) > 1 and scene.is_music(spans):
            return [hull(spans)]  # The rests of a piece do not divide it.
        return spans

    def _within(self, span: Span) -> list[Part]:
        """Return the main sound of a stretch and, in a long one, any other that is heard with it."""
        scene = self.scene
        below_db = active_level_db(scene.clip) - active_level_db(scene.clip[span])
        if span.frames > scene.clip.to_frames(BRIEF_S) and below_db <= FAINT_DB:
            return self._layered(span, scene)
        labels = scene.labels(span)
        if not labels or (self.speech and _is_voice(labels[0])):
            return [] if below_db > FAINT_DB else [Part("sound", UNNAMED, (span,))]
        if self.speech and below_db > CLICK_DB and span.frames < scene.clip.to_frames(0.5):
            return []
        return [_sound(labels, [span])]

    def _layered(self, stretch: Span, heard: Detections) -> list[Part]:
        """Return the bed of a long stretch and what is heard over it. `heard` is the scene without any speech there."""
        scene, is_spoken = self.scene, bool(touching([stretch], self.speech))
        found = layers.passing(scene, heard, stretch) if scene.is_layered else []
        for layer in self._lasting(stretch, heard, [each.span for each in found if each.plain]):
            within = [each for each in found if 2 * overlap(each.span, [layer.span]) > each.span.frames]
            same = [each for each in within if not (each.plain and _labels(each)) or _fits(each, layer)]
            found = [*(each for each in found if each not in same), layer]
        labels = self._bed_labels(stretch, heard, [layer.span for layer in found if layer.plain])
        labels = [label for label in labels if all(label != layer.label for layer in found)]
        is_music = labels[:1] == [MUSIC]
        # A bed that is faint or under speech is often misheard, so its labels are only what it may be.
        is_faint = np.median(envelope_db(scene.clip[stretch], 0.1)) < active_level_db(scene.clip) - layers.LOUD_DB
        is_vague = not is_music and (is_spoken or (is_faint and any(layer.plain for layer in found)))
        bed = _sound([NOISE, *labels] if is_vague or not labels else labels, [stretch])
        over = [part for layer in found if (part := self._over(layer, bed, labels, layer is found[0]))]
        over = self._runs(sorted(self._named_alike(over, heard, stretch), key=lambda part: part.spans))
        if is_music and not is_spoken and scene.is_layered:
            over = [*self._ambience(stretch, labels), *over]
            bed = replace(bed, rivals=tuple(rival for rival in bed.rivals if MUSICAL.search(rival)))
        if not labels and not is_spoken:
            bed = replace(bed, label=NOISE if over else UNNAMED)
        under = SPEECH if is_spoken else next((part.title for part in over if part.is_distinct), None)
        return [replace(bed, under=under, is_bed=True), *over]

    def _lasting(self, stretch: Span, heard: Detections, passing: Sequence[Span]) -> Iterator[OverlaidSound]:
        """Yield what the detector hears in a part of the stretch only. It lasts too long to stand out as a moment."""
        scene, frames, runs = self.scene, self.scene.clip.to_frames, dict[str, list[Span]]()
        if not scene.is_layered:
            return
        mixed, taken = {tag.label for tag in scene.tags}, list[Span]()
        for span, label in heard.tags:
            if label in mixed and not _is_voice(label):
                runs.setdefault(MUSIC if MUSICAL.search(label) else label, []).extend(intersection([span], [stretch]))
        for label, own in sorted(runs.items(), key=lambda each: -shared_frames(union(each[1]), [stretch])):
            sure = [span for span in union(own) if 2 * overlap(span, taken) < span.frames]
            # A passing sound that fills the run but for the detector's coarse frames has better edges.
            sure = [span for span in sure if span.frames - overlap(span, passing) > frames(LASTING_S)]
            rest = layers.around(scene, stretch, [*sure, *passing, *taken])
            beside = intersection(sure, complement(passing, scene.clip.frames))
            if not sure or shared_frames(rest, [stretch]) < frames(1):
                continue
            if heard.bands.stands_out(beside, rest):
                spans = heard.bands.grown(sure, rest, [stretch])
            else:
                spans = sure if heard is scene and layers.is_only_at(heard, label, sure, stretch) else []
            rest = intersection(rest, complement((span.widened(frames(1), stretch.end) for span in spans), stretch.end))
            if not (spans and rest) or heard.excerpt(rest).likeness(label) >= SURE / 2:
                continue
            for span in spans:
                taken.append(span)
                yield layers.overlaid(scene, heard, span, rest)._replace(label=label)

    def _bed_labels(self, stretch: Span, heard: Detections, sounds: Sequence[Span]) -> list[str]:
        """Return the labels that are heard through a good part of what remains, the longest heard first."""
        rest = layers.around(self.scene, stretch, sounds)
        bed = heard.excerpt(rest if shared_frames(rest, [stretch]) > heard.clip.to_frames(1) else [stretch])
        shares = Counter[str]()
        for span, label in bed.tags:
            shares[label] += 0 if _is_voice(label) else 100 * span.frames // bed.clip.frames
        labels = [label for label, percent in shares.most_common() if percent >= BED_PERCENT]
        is_music = bed.is_music([bed.clip.whole]) or any(map(MUSICAL.search, labels[:1]))
        return [MUSIC, *labels] if is_music else labels

    def _over(self, layer: OverlaidSound, bed: Part, bed_labels: Sequence[str], is_plainest: bool) -> Part | None:
        """Name a sound that stands out, or return None if it is a loud moment of the bed or a trace of the speech."""
        is_spoken = 2 * overlap(layer.span, self.speech) > min(layer.span.frames, self.scene.clip.to_frames(1))
        labels = _labels(layer, bed.label == MUSIC)
        *apart, _ = (view.labels(view.clip.whole)[:1] for view in layer.views)
        is_bed = not layer.label and labels[:1] == bed_labels[:1] != []  # The loudest bark of a bout stands out too.
        is_like_bed = not is_plainest and all(own and own[0] in bed_labels for own in apart)
        if is_bed or (not labels and (not layer.plain or is_like_bed)):
            return None
        under = SPEECH if is_spoken else bed.label
        part = replace(_sound(labels or [UNNAMED], [layer.span]), views=layer.views, under=under)
        if labels:
            return part
        heard = (label for view in layer.views for label in view.labels(view.clip.whole))
        hunches = tuple(each for each in heard if not (MAY_BE_SPEECH.search(each) or each in bed_labels))
        return replace(part, hunches=hunches, stands_apart=self._stands_apart(layer, bed, bed_labels))

    def _stands_apart(self, layer: OverlaidSound, bed: Part, bed_labels: Sequence[str]) -> bool:
        clip, rest = self.scene.clip, layers.around(self.scene, hull(bed.spans), [layer.span])
        if not rest or any(layer.views[0].likeness(label) >= RECOGNISED for label in bed_labels[:1]):
            return False
        bed_db = np.percentile(envelope_db(clip.gathered(rest), 0.1), 75)
        return bool(active_level_db(clip[layer.span]) > bed_db + layers.LOUD_DB)

    def _named_alike(self, parts: Sequence[Part], heard: Detections, stretch: Span) -> list[Part]:
        """Give a sound that the detector could not name the label of one that is like it."""
        bed, named = layers.around(self.scene, stretch, [span for part in parts for span in part.spans]), []
        for part in parts:
            others = () if part.is_named else (other for other in parts if other.is_named)
            like = next((other for other in others if heard.bands.are_alike(part.spans, other.spans, bed)), part)
            named.append(replace(part, label=like.label, rivals=like.rivals))
        return named

    def _ambience(self, stretch: Span, labels: Sequence[str]) -> list[Part]:
        ambient = [label for label in labels if BED_LABELS.search(label) and not MUSICAL.search(label)]
        under = layers.steady(self.scene, stretch) if ambient else None
        if not under or under.views[0].likeness(ambient[0]) < SURE:
            return []
        return [replace(_sound(ambient, [stretch]), under=MUSIC, views=under.views)]

    def _with_interruptions(self, alone: Sequence[Part]) -> list[Part]:
        """Add the sounds during the speech. One that runs on past it replaces the part that was heard alone."""
        scene = self.scene
        if not (behind := scene.behind_speech):
            return list(alone)
        parts = list(alone)
        for layer in layers.during_speech(scene, behind):
            voice = scene.clip.holding(scene.clip[layer.span].samples - behind.clip[layer.span].samples)
            is_shared = level_db(voice) > level_db(behind.clip[layer.span]) - FAINT_DB
            if is_shared and scene.speech_with([layer.span]):
                own = replace(_sound(_labels(layer, over_music=True) or [UNNAMED], [layer.span]), views=layer.views)
                is_voice = not layer.plain or 2 * overlap(layer.span, scene.crosstalk) > layer.span.frames
                if not own.is_named and is_voice:
                    continue
                joined = [part for part in parts if touching(part.spans, [layer.span])]
                span = hull([layer.span, *(span for part in joined for span in part.spans)])
                parts = [*(part for part in parts if part not in joined), replace(own, spans=(span,), under=SPEECH)]
        return parts

    def _runs(self, parts: Sequence[Part]) -> list[Part]:
        joined: list[Part] = []
        for part in parts:
            last = joined[-1] if joined else None
            near = last and part.spans[0].start - last.spans[-1].end < self.scene.clip.to_frames(RUN_GAP_S)
            if last and near and (last.label, last.under) == (part.label, part.under) and self._are_one(last, part):
                joined[-1] = replace(last, spans=(hull([*last.spans, *part.spans]),), views=(*part.views, *last.views))
            else:
                joined.append(part)
        return joined

    def _are_one(self, one: Part, other: Part) -> bool:
        """Over a bed, having no name is no likeness, so two such sounds must have the same spectrum."""
        if one.is_named or not one.views:
            return True
        bed = layers.around(self.scene, self.scene.clip.whole, [*one.spans, *other.spans])
        return self.scene.without_speech.bands.are_alike(one.spans, other.spans, bed)


def _labels(layer: OverlaidSound, over_music: bool = False) -> list[str]:
    """Return the labels that two views of a layer agree on, the likeliest first.

    Separation makes much of a faint trace, so for a faint sound one of the two must be the mix.
    """
    heard, votes = [view.labels(view.clip.whole) for view in layer.views], dict[str, float]()
    for labels in heard:
        for rank, label in enumerate(labels):
            votes[label] = votes.get(label, 0) + 1 / (2 + rank)
    counts = Counter(label for labels in heard for label in labels)
    agreed = [label for label, count in counts.items() if count > 1 and (layer.plain or label in heard[-1])]
    agreed = [label for label in agreed if not _is_voice(label) and not (over_music and MUSICAL.search(label))]
    return [*filter(None, [layer.label]), *sorted(agreed, key=lambda label: -votes[label])]


def _fits(one: OverlaidSound, other: OverlaidSound) -> bool:
    return one.likeness(_labels(other)[0]) >= SURE


def _is_voice(label: str) -> bool:
    return bool(MAY_BE_SPEECH.search(label) and not MUSICAL.search(label)) or label == "breathing"


def _sound(labels: Sequence[str], spans: Sequence[Span]) -> Part:
    """Make a sound part from detector labels. A label may list synonyms, of which the first becomes the name."""
    label, *rivals = dict.fromkeys(each.strip() for label in labels for each in label.split(","))
    rivals = [rival for rival in rivals if not set(rival.split()) <= set(label.split())]
    return Part("sound", label, tuple(spans), rivals=tuple(rivals[:MOST_RIVALS]))
