"""Measure the lines that ask for something new: is it there, is it in its place, and is it what was asked for?"""

from agent.rubrics.comparison import Comparison
from agent.rubrics.findings import Finding, worst
from agent.rubrics.lines import Line
from tools.audio.levels import level_db
from tools.audio.measures import sounding
from tools.audio.spans import Span, hull, union
from tools.backends.capabilities import EVENT_DETECTOR, TRANSCRIBER, VOICE_DETECTOR
from tools.errors import ToolError
from tools.generate.new_sound import HEARD
from tools.scene.finder import Finder
from tools.text.descriptions import core, names_silence, word_stems

IN_PLACE_S = 0.4
SILENT_DB = 15  # Audio this far below the whole output counts as silent.


def added(line: Line, compared: Comparison) -> Finding:
    if line.targets:
        sources = {piece.origin.source for target in line.targets for piece in compared.material(target).pieces}
        old = {(p.origin.source, p.origin.copy) for track in compared.bases for p in compared.tracks[track].pieces}
        pieces = [piece for piece in compared.output.pieces if (piece.origin.source, piece.origin.copy) not in old]
        spans = union(piece.span for piece in pieces if piece.origin.source in sources)
    else:
        spans = compared.new_spans
    if not spans:
        return Finding(False, "it is not in the result")
    findings = [_placed(line, spans, compared)]
    if line.new:
        findings.append(_said(line.new, compared) if line.spoken else _heard(line.new, spans, compared))
    return next((each for each in findings[1:] if each.passed is False), worst(findings))


def replacement(line: Line, compared: Comparison) -> Finding:
    places = [span for region in compared.regions(line) for span in compared.fate(region.track, region.spans).places]
    if not (spans := compared.new_spans or union(places)):
        return Finding(False, "nothing is in its place", 0.5)
    if not line.by:
        return _bleeped(spans, compared)
    if not any(target.words for target in line.targets):
        return _heard(line.by, spans, compared)
    # Words may give way to other words, or to a sound.
    said = _said(line.by, compared)
    return heard if not said.passed and (heard := _recognised(line.by, spans, compared)).passed else said


def _bleeped(spans: list[Span], compared: Comparison) -> Finding:
    output = compared.output.clip
    sounds = level_db(output.gathered(spans)) > level_db(output) - SILENT_DB
    return Finding(sounds, "a tone is in its place" if sounds else "nothing is in its place", 0.5)


def _placed(line: Line, spans: list[Span], compared: Comparison) -> Finding:
    rate_hz, slack = compared.output.clip.rate_hz, compared.output.clip.to_frames(IN_PLACE_S)
    seen = f"it starts at {spans[0].start / rate_hz:.1f} s"
    if not line.place:
        return Finding(True, seen)
    track, points = compared.points(line.place, compared.bases)
    clip = compared.tracks[track].clip
    if line.place.at == "end":  # The end is where the last sound stops, or anywhere after that.
        point = hull(sounding(clip) or [clip.whole]).end
        ending = hull(compared.fate(track, [Span(0, point)]).places or [Span(0, 1)]).end
        return Finding(spans[-1].end >= ending - slack and spans[-1].start > slack, seen, 0.5)
    starts = [span.start for span in spans] + [
        piece.span.start for piece in compared.output.pieces if piece.span in spans
    ]
    ends = [span.end for span in spans] if line.place.before else []
    for point in points:
        wanted = max((span.end for span in compared.fate(track, [Span(0, point)]).places), default=0)
        if not any(abs(edge - wanted) <= slack for edge in [*starts, *ends]):
            return Finding(False, f"{seen}, and not at {wanted / rate_hz:.1f} s", 0.5)
    return Finding(True, seen)


def _said(words: str, compared: Comparison) -> Finding:
    if not compared.context.backends.has(VOICE_DETECTOR, TRANSCRIBER):
        return Finding(None, "there is no recogniser to hear the words")
    clip, changed = compared.output.clip, compared.new_spans or compared.output.footprint
    heard = (
        clip
        if clip.duration_s < 90
        else clip.gathered(union(s.widened(clip.to_frames(5), clip.frames) for s in changed))
    )
    try:
        Finder(compared.context.scene(heard)).phrase(words)
    except ToolError:
        return Finding(False, f'"{words}" is not heard in the result', 0.5 if compared.new_spans else 0)
    return Finding(True, "the words are heard")


def _heard(description: str, spans: list[Span], compared: Comparison) -> Finding:
    output = compared.output.clip
    if names_silence(description):
        silent = level_db(output.gathered(spans)) < level_db(output) - SILENT_DB
        return Finding(silent, "it is silent there" if silent else "something sounds there")
    # A step's own checks have listened for the description that it was given.
    wanted = word_stems(core(description))
    if any(wanted <= word_stems(run.summary) for run in compared.runs):
        return Finding(True, "it is heard")
    return _recognised(description, spans, compared)


def _recognised(description: str, spans: list[Span], compared: Comparison) -> Finding:
    """Listen to the new layer by itself, since a detector misses much that lies under speech."""
    context, output = compared.context, compared.output.clip
    if not context.backends.has(EVENT_DETECTOR):
        return Finding(None, "there is no detector to hear what the new sound is")
    layers = [run.product.added.clip for run in compared.runs if run.product and run.product.added]
    if any(context.scene(clip).likeness(description) >= HEARD for clip in layers or [output.gathered(spans)]):
        return Finding(True, "it is heard")
    return Finding(False, "the new sound is something else")
