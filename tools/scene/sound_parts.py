"""List a recording's sounds as a listener would count them, with what each is heard together with."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from tools.audio.levels import level_db
from tools.audio.measures import active_level_db, sounding
from tools.audio.spans import Span, complement, hull, intersection, shared_frames, touching
from tools.backends.capabilities import EVENT_DETECTOR
from tools.scene import layers
from tools.scene.detections import Detections
from tools.scene.entries import NOISE, UNNAMED, Part, overlap
from tools.scene.layers import RUN_GAP_S, OverlaidSound
from tools.text.descriptions import BED_LABELS, MAY_BE_SPEECH, MUSICAL

BRIEF_S = 3  # in a longer stretch of sound, one thing may happen over another
FAINT_DB = 16  # An unnamed sound this far below the recording's level is not listed.
CLICK_DB = 20  # A brief sound this far below the speech is a mouth or a chair, whatever the detector calls it.
OVER_DB = 3  # A passing sound must raise the level by this much, or its label is just another name for the main sound.
SURE = 0.3  # From this detector score up, a separated sound's label needs no support from the mix.
MOST_RIVALS = 2


@dataclass(frozen=True)
class SoundLister:
    scene: Detections
    speech: Sequence[Span]

    def parts(self) -> list[Part]:
        if not self.scene.has(EVENT_DETECTOR):
            return [Part("sound", UNNAMED, (span,)) for span in self._between_speech()]
        if self.speech and self.scene.has_backdrop:
            return self._behind_speech()
        alone = self._runs([part for span in self._between_speech() for part in self._within(span)])
        return sorted(self._with_interruptions(alone), key=lambda part: part.spans)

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
        is_long = span.frames > scene.clip.to_frames(BRIEF_S)
        if is_long and below_db <= FAINT_DB and layers.finds_layers(scene):
            return _layered(scene, span)
        labels = scene.labels(span)
        if not labels or (self.speech and _is_voice(labels[0])):
            return [] if below_db > FAINT_DB else [Part("sound", UNNAMED, (span,))]
        if self.speech and below_db > CLICK_DB and span.frames < scene.clip.to_frames(0.5):
            return []
        if not is_long:
            return [_sound(labels, [span])]
        heard = {label: intersection([t.span for t in scene.tags if t.label == label], [span]) for label in labels}
        passing = [label for label, spans in heard.items() if 0 < shared_frames(spans, [span]) < span.frames / 2]
        main = _sound([label for label in labels if label not in passing] or labels, [span])
        # An instrument or a style that is heard for a while is part of the music.
        passing = [label for label in passing if label != main.label and not MUSICAL.search(label)]
        passing = [label for label in passing if self._stands_out(heard[label], span)]
        over = [replace(_sound(passing, heard[passing[0]]), under=main.label)] if passing else []
        return [replace(main, under=over[0].label) if over else main, *over]

    def _stands_out(self, spans: Sequence[Span], whole: Span) -> bool:
        clip = self.scene.clip
        around = intersection(complement(spans, clip.frames), [whole])
        return level_db(clip.gathered(spans)) > level_db(clip.gathered(around)) + OVER_DB

    def _behind_speech(self) -> list[Part]:
        behind = self.scene.behind_speech or self.scene
        labels = [label for label in behind.labels(behind.clip.whole) if not _is_voice(label)]
        # What a separator leaves is often misheard, so a label counts only if it is heard in the mix too.
        mixed = {tag.label for tag in self.scene.tags}
        if labels and MUSICAL.search(labels[0]) and (labels[0] in mixed or behind.is_music([behind.clip.whole])):
            return [Part("sound", "music", (behind.clip.whole,), under="speech")]
        return [
            replace(_sound([NOISE, *(each for each in labels if each in mixed)], [behind.clip.whole]), under="speech")
        ]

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
                own = _layer(layer, ())
                is_voice = not layer.plain or 2 * overlap(layer.span, scene.crosstalk) > layer.span.frames
                if not own.is_named and is_voice:
                    continue
                joined = [part for part in parts if touching(part.spans, [layer.span])]
                span = hull([layer.span, *(span for part in joined for span in part.spans)])
                parts = [*(part for part in parts if part not in joined), replace(own, spans=(span,), under="speech")]
        return parts

    def _runs(self, parts: Sequence[Part]) -> list[Part]:
        joined: list[Part] = []
        for part in parts:
            last = joined[-1] if joined else None
            near = last and part.spans[0].start - last.spans[-1].end < self.scene.clip.to_frames(RUN_GAP_S)
            if last and near and (last.label, last.under) == (part.label, part.under):
                joined[-1] = replace(last, spans=(hull([*last.spans, *part.spans]),))
            else:
                joined.append(part)
        return joined


def _layered(scene: Detections, stretch: Span) -> list[Part]:
    """Return the bed of a long stretch, the ambience under it if it is music, and what passes over it."""
    found = layers.passing(scene, stretch)
    apart = intersection(complement((layer.span for layer in found), scene.clip.frames), [stretch])
    around = scene.excerpt(apart if 3 * sum(span.frames for span in apart) > stretch.frames else [stretch])
    labels = [label for label in around.labels(around.clip.whole) if not _is_voice(label)]
    is_music = around.is_music([around.clip.whole])
    musical = sorted(labels, key=lambda label: not MUSICAL.search(label)) if is_music else labels
    bed, over = _sound([*musical, UNNAMED][: max(1, len(musical))], [stretch]), []
    for number, layer in enumerate(found):
        part = replace(_layer(layer, labels), under=bed.label)
        # The loudest bark of a long bout stands out too, and is no other sound.
        is_bed = not is_music and bed.is_named and layer.views[0].likeness(bed.label) >= SURE
        if not is_bed and (part.is_named or (layer.plain and number == 0)):
            over.append(part)
    ambient = [label for label in labels if BED_LABELS.search(label) and not MUSICAL.search(label)]
    if (
        is_music
        and ambient
        and (under := layers.steady(scene, stretch))
        and under.views[0].likeness(ambient[0]) >= SURE
    ):
        over.append(replace(_sound(ambient, [stretch]), under=bed.label, views=under.views))
        bed = replace(bed, rivals=tuple(rival for rival in bed.rivals if MUSICAL.search(rival)))
    # What cannot be named may be part of the bed, so an edit of the bed does not leave it out.
    return [
        replace(bed, under=next((part.label for part in over if part.is_named), None)),
        *sorted(over, key=lambda part: part.spans),
    ]


def _layer(layer: OverlaidSound, bed_labels: Sequence[str]) -> Part:
    """Name a layer by a label that is heard with and without separation, or very plainly with it."""
    *apart, mixed = (view.labels(view.clip.whole) for view in layer.views)
    heard = [label for label in dict.fromkeys(each for own in apart for each in own) if label not in bed_labels]
    heard = [label for label in heard if not MAY_BE_SPEECH.search(label) and not MUSICAL.search(label)]
    agreed = [label for label in heard if label in mixed and (layer.plain or layer.views[-1].likeness(label) >= SURE)]
    if not agreed and layer.plain:
        agreed = [label for label in heard if min(view.likeness(label) for view in layer.views[:-1]) >= 2 * SURE]
    return replace(_sound(agreed or [UNNAMED], [layer.span]), views=layer.views)


def _is_voice(label: str) -> bool:
    return bool(MAY_BE_SPEECH.search(label) and not MUSICAL.search(label)) or label == "breathing"


def _sound(labels: Sequence[str], spans: Sequence[Span]) -> Part:
    """Make a sound part from detector labels. A label may list synonyms, of which the first becomes the name."""
    label, *rivals = dict.fromkeys(each.strip() for label in labels for each in label.split(","))
    rivals = [rival for rival in rivals if not set(rival.split()) <= set(label.split())]
    return Part("sound", label, tuple(spans), rivals=tuple(rivals[:MOST_RIVALS]))
