"""Measure something new: is it there, is it in its place, and is it what was asked for?"""

from agent.outcomes.comparison import Comparison
from agent.outcomes.kind import Outcome, seen
from tools.audio.levels import level_db
from tools.audio.measures import sounding
from tools.audio.spans import Span, hull, union
from tools.backends.capabilities import EVENT_DETECTOR, TRANSCRIBER, VOICE_DETECTOR
from tools.errors import ToolError
from tools.generate.new_sound import HEARD
from tools.locate.finder import Finder
from tools.result import Check
from tools.scene.target import Place, Target

IN_PLACE_S = 0.4
SILENT_DB = 15  # Audio this far below the whole output counts as silent.
ABSENT = seen(False, "it is not in the result")


def own_spans(outcome: Outcome, compared: Comparison) -> list[Span]:
    """Return where the audio lies that the outcome's own steps made, or else all that is new."""
    own = tuple(f"{run.step.id}#" for run in compared.runs if run.step.meets == outcome.id)
    spans = union(piece.span for piece in compared.output.pieces if piece.origin.source.startswith(own))
    return spans or compared.new_spans


def spans_of(clip: Target, compared: Comparison) -> list[Span]:
    """Return where the output holds audio of that target which it did not hold before."""
    sources = {piece.origin.source for piece in compared.audio.material(clip).pieces}
    old = {(p.origin.source, p.origin.copy) for track in compared.bases for p in compared.tracks[track].pieces}
    pieces = [piece for piece in compared.output.pieces if (piece.origin.source, piece.origin.copy) not in old]
    return union(piece.span for piece in pieces if piece.origin.source in sources)


def placed(place: Place | None, spans: list[Span], compared: Comparison, sounds: bool = True) -> Check:
    output = compared.output.clip
    if not spans or (sounds and level_db(output.gathered(spans)) < -80):
        return ABSENT
    slack, starts_at = output.to_frames(IN_PLACE_S), f"it starts at {spans[0].start / output.rate_hz:.1f} s"
    if not place:
        return seen(True, starts_at)
    track, points = compared.audio.points(place, compared.bases)
    clip = compared.tracks[track].clip
    if place.at == "end":  # The end is where the last sound stops, or anywhere after that.
        point = hull(sounding(clip) or [clip.whole]).end
        ending = hull(compared.fate(track, [Span(0, point)]).places or [Span(0, 1)]).end
        return seen(spans[-1].end >= ending - slack and spans[-1].start > slack, starts_at)
    edges = [span.start for span in spans] + [span.end for span in spans if place.before]
    old = {piece.origin.source for piece in compared.tracks[track].pieces}
    edges += [p.span.start for p in compared.output.pieces if p.origin.source not in old and p.origin.copy]
    for point in points:
        wanted = max((span.end for span in compared.fate(track, [Span(0, point)]).places), default=0)
        if not any(abs(edge - wanted) <= slack for edge in edges):
            return seen(False, f"{starts_at}, and not at {wanted / output.rate_hz:.1f} s")
    return seen(True, starts_at)


def said(words: str, compared: Comparison) -> Check:
    if not compared.context.backends.has(VOICE_DETECTOR, TRANSCRIBER):
        return seen(None, "there is no recogniser to hear the words")
    clip, changed = compared.output.clip, compared.new_spans or compared.output.footprint
    if clip.duration_s >= 90:
        clip = clip.gathered(union(span.widened(clip.to_frames(5), clip.frames) for span in changed))
    try:
        Finder(compared.context.scene(clip)).phrase(words)
    except ToolError:
        return seen(False, f'"{words}" is not heard in the result')
    return seen(True, "the words are heard")


def heard(description: str, spans: list[Span], compared: Comparison) -> Check:
    """Listen to the new layer by itself, since a detector misses much that lies under speech."""
    context, output = compared.context, compared.output.clip
    if not spans or level_db(output.gathered(spans)) < -80:
        return ABSENT
    # A step that was given this very description has listened for it already.
    runs = [run for run in compared.runs if description in run.step.args.values()]
    if listened := [check for run in runs for check in run.checks if check.name == "is it"]:
        return listened[0]
    if not context.backends.has(EVENT_DETECTOR):
        return seen(None, "there is no detector to hear what the new sound is")
    layers = [run.product.added.clip for run in compared.runs if run.product and run.product.added]
    if any(context.scene(clip).likeness(description) >= HEARD for clip in layers or [output.gathered(spans)]):
        return seen(True, "it is heard")
    return seen(False, "the new sound is something else")
