"""Synthesise room tone to fill the gaps that edits leave."""

import numpy as np

from tools.audio.clip import Clip
from tools.audio.measures import active_level_db, envelope_db, likeness
from tools.audio.spans import Span

BLOCK_S = 0.05
NEAR_S = 10
LONGEST_S = 60  # No more audio than this is sampled, and longer noise is a loop.


def ambience(clip: Clip, near: Span, frames: int, seed: int) -> Clip:
    """Return noise shaped like the quietest moments around `near`, or silence if the audio never gets quiet there."""
    longest = clip.to_frames(LONGEST_S)
    longest = min(longest, 2 * clip.part_frames) if clip.is_large else longest
    if frames > longest:
        # Noise that is made from its spectrum loops without a seam.
        return Clip.joined([ambience(clip, near, longest, seed)] * -(-frames // longest)).fitted(frames)
    reach = min(clip.to_frames(NEAR_S), longest // 4)
    around = clip[near.widened(reach, clip.frames)][Span(0, longest)]
    size = max(2, clip.to_frames(BLOCK_S))
    levels = envelope_db(around, BLOCK_S)[: around.frames // size]
    if not frames or len(levels) < 4:
        return clip.silence(frames)
    floor_db = np.percentile(levels, 5)
    if floor_db > active_level_db(around) - 12:
        return clip.silence(frames)
    blocks = around.samples[:, : len(levels) * size].reshape(clip.channels, -1, size)[:, levels <= floor_db + 2]
    taper = np.hanning(size + 2)[1:-1]
    spectra = np.fft.rfft(blocks * taper)
    shape = np.sqrt((np.abs(spectra) ** 2).mean(1) / (taper**2).sum())
    hz, wanted_hz = np.fft.rfftfreq(size), np.fft.rfftfreq(frames)
    noise = np.fft.rfft(np.random.default_rng(seed).standard_normal((clip.channels, frames)))
    # Channels share as much of the noise as they did in the room, so that it keeps its width.
    alike = np.array([likeness(clip.holding(channel), clip.holding(blocks[0])) for channel in blocks]).clip(-1, 1)[
        :, None
    ]
    noise = alike * noise[0] + np.sqrt(1 - alike**2) * noise
    return clip.holding(np.fft.irfft(noise * np.stack([np.interp(wanted_hz, hz, row) for row in shape]), frames))
