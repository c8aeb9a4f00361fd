"""Change duration and pitch with Rubber Band."""

from itertools import pairwise

import numpy as np

from tools.audio import progress, scratch, threads
from tools.audio.clip import Clip, Samples
from tools.audio.levels import matched, ramp
from tools.audio.measures import envelope_db
from tools.audio.spans import Span

RUN_UP_S = 0.25  # Rubber Band smears both ends of what it is given, and refuses very short input.
SECTION_S = 20
FINEST_UP_TO_S = 300  # No submission is longer. Past this, one short analysis window takes a third of the work.
SEAM_S, SLIP_S = 0.02, 0.01  # the length of a crossfade between sections, and how far a section may move to fit


def stretched(clip: Clip, frames: int, semitones: float = 0, keep_formants: bool = True) -> Clip:
    """Stretch the clip to exactly `frames` and shift it by `semitones`, keeping its level."""
    if frames == clip.frames and not semitones:
        return clip
    if clip.duration_s > FINEST_UP_TO_S or scratch.is_large(clip.channels, max(frames, clip.frames)):
        return stretched_in_sections(clip, frames, semitones, keep_formants)
    import pedalboard

    run_up, factor = clip.to_frames(RUN_UP_S), clip.frames / frames
    padded = np.pad(clip.samples, ((0, 0), (run_up, run_up)))
    samples = pedalboard.time_stretch(padded, clip.rate_hz, factor, semitones, preserve_formants=keep_formants)
    start = round(run_up / factor)
    return matched(clip.holding(samples)[Span(start, start + frames)].fitted(frames), clip)


def stretched_in_sections(clip: Clip, frames: int, semitones: float = 0, keep_formants: bool = True) -> Clip:
    """Stretch a long clip on several cores, and join the sections where it is quiet."""
    import pedalboard

    factor, seam, slip = clip.frames / frames, max(1, clip.to_frames(SEAM_S)), clip.to_frames(SLIP_S)
    run_up = clip.to_frames((RUN_UP_S + SEAM_S + SLIP_S) * max(1, factor))
    is_finest, section_s = clip.duration_s <= FINEST_UP_TO_S, SECTION_S * min(1, factor) * min(1, 4 / clip.channels)

    def section(span: Span) -> Samples:
        """Return the span of the result, with what its crossfade and its slip need around it."""
        source = Span(round(span.start * factor) - run_up, round(span.end * factor) + run_up)
        options = {"preserve_formants": keep_formants, "use_long_fft_window": None if is_finest else False}
        made = pedalboard.time_stretch(clip.padded(source), clip.rate_hz, factor, semitones, **options)
        start = span.start - round(source.start / factor)
        return clip.holding(made).padded(Span(start - slip, start + span.frames + seam + slip))

    edges = [0, *(round(edge / factor) for edge in quiet_places(clip, section_s)), frames]
    spans, store, tail = [Span(*pair) for pair in pairwise(edges)], scratch.Store(clip.channels, frames), None
    for span, samples in zip(spans, threads.mapped(section, progress.counted(spans, len(spans))), strict=True):
        samples = samples[:, slip if tail is None else _best_fit(tail, samples[:, : seam + 2 * slip]) :]
        if tail is not None:
            samples[:, :seam] = tail + (samples[:, :seam] - tail) * ramp(seam)
        store.put(span.start, samples[:, : span.frames])
        tail = samples[:, span.frames : span.frames + seam]
    return matched(clip.holding(store.finished()), clip)


def quiet_places(clip: Clip, spacing_s: float) -> list[int]:
    """Return the quietest moment after each multiple of the spacing, where a seam is least heard."""
    spacing, hop = clip.to_frames(spacing_s), max(1, clip.to_frames(2 * SEAM_S))
    reach = max(1, spacing // 4 // hop) * hop
    starts = range(spacing, clip.frames - 2 * reach, spacing)
    return [at + hop * int(envelope_db(clip[Span(at, at + reach)], 2 * SEAM_S).argmin()) for at in starts]


def _best_fit(tail: Samples, head: Samples) -> int:
    """Return where in `head` the waveform is most like `tail`. Sections differ in phase, and could cancel."""
    windows = np.lib.stride_tricks.sliding_window_view(head, tail.shape[1], 1)
    alike, power = np.einsum("cwt,ct->w", windows, tail), np.einsum("cwt,cwt->w", windows, windows)
    return int(np.argmax(alike / np.sqrt(power + 1e-12))) if alike.any() else windows.shape[1] // 2
