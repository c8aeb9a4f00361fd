"""Find bars, beats, sections, the tempo and the key in a scene, or say why there are none."""

from typing import cast

from tools.audio import amounts
from tools.audio.clip import Clip
from tools.audio.spans import Span, hull
from tools.errors import ToolError
from tools.music import form, rhythm
from tools.scene.scene import Scene
from tools.scene.target import Target


def spans(scene: Scene, target: Target) -> list[Span]:
    """Return the target's section, bars or beats. A length beside a section counts from where that starts."""
    if not scene.pulse:
        raise ToolError(f"no beat is heard, so {target.described} cannot be found")
    found = [scene.clip.whole]
    if target.section:
        found = form_of(scene).sections.get(target.section, [])
        if not found:
            raise ToolError(f"no {target.section} can be told from the rest; give its times instead")
    if counted := target.bars or target.beats:
        units, name = (form.bars(scene.clip, scene.beats), "bars") if target.bars else (scene.beats, "beats")
        return [_run([unit for unit in units if start <= unit.start < end], counted, name) for start, end in found]
    if length := scene.clip.to_frames(target.for_s or target.first_s or 0):
        if length > scene.clip.frames:
            raise ToolError(f"the audio lasts only {scene.clip.duration_s:.2f} s")
        start = min(found[0].start, scene.clip.frames - length)
        return [Span(start, start + length)]
    return found


def form_of(scene: Scene) -> form.Form:
    return form.form(scene.clip, form.bars(scene.clip, scene.beats))


def is_plain(scene: Scene, target: Target) -> bool:
    """Return whether a listener would pick the same section. All but the chorus are named only by their place."""
    return target.section == "chorus" and form_of(scene).is_plain


def _run(units: list[Span], numbers: tuple[int, int], name: str) -> Span:
    if max(map(abs, numbers)) > len(units):
        raise ToolError(f"there are only {len(units)} {name}")
    return hull(units[number - (number > 0)] for number in numbers)


def tempo_bpm(clip: Clip) -> float:
    if not (pulse := rhythm.pulse(clip)):
        raise ToolError("no beat is heard, so the present tempo has to be given as from_bpm")
    return pulse.tempo_bpm


def semitones_to(clip: Clip, key: amounts.Note) -> float:
    """Return the smallest shift that takes the music's tonic to that note."""
    if not (heard := rhythm.key(clip)):
        raise ToolError("no key is heard, so the present one has to be given as from_key")
    up = amounts.shift_semitones(True, None, None, None, (cast(amounts.Note, heard.split()[0]), key)) or 0
    return up if up <= 6 else up - 12
