"""Draw several pieces of audio under one another, in the terminal or as a picture."""

import base64
import html
import shutil
import sys
from collections.abc import Mapping

import numpy as np

from agent.report import spectrogram
from tools.audio.clip import Clip
from tools.audio.levels import level_db
from tools.audio.spans import Span, describe
from tools.audio.take import Take

BARS, PLAIN_BARS = " ▁▂▃▄▅▆▇█", " .:-=+*%@"
BANDS_HZ = {"high": (2500, 8000), "mid": (400, 2500), "low": (0, 400)}
FLOOR_DB, CEILING_DB = -72, -8  # fixed, so that a change of level shows


def chart(takes: Mapping[str, Take], start_s: float) -> list[str]:
    """Chart the level of three frequency bands over time, on one time axis for all the takes."""
    width = max(20, shutil.get_terminal_size().columns - 10)
    column_s = max(take.clip.duration_s for take in takes.values()) / width
    bars, lines = BARS if sys.stdout.encoding.lower().startswith("utf") else PLAIN_BARS, []
    for name, take in takes.items():
        clip, frames = take.clip, column_s * take.clip.rate_hz
        columns = [
            Span(int(n * frames), int(n * frames + frames) + 1) for n in range(width) if n * frames < clip.frames
        ]
        levels = np.array([_bands_db(clip[span]) for span in columns]).T
        heights = np.rint(np.interp(levels, (FLOOR_DB, CEILING_DB), (0, len(bars) - 1))).astype(int)
        lines.append(f"{name}: {clip.duration_s:.2f} s, {level_db(clip):.1f} dB")
        lines += [f"  {band:6}{''.join(bars[n] for n in row)}" for band, row in zip(BANDS_HZ, heights, strict=True)]
        if take.footprint:
            marks = (" ^"[bool(take[span].footprint)] for span in columns)
            spans = [span.shifted(clip.to_frames(start_s)) for span in take.footprint]
            lines += [f"  edits {''.join(marks)}", f"        {describe(spans, clip.rate_hz)}"]
    return [*lines, "  s     " + "".join(f"|{start_s + n * column_s:<9.2f}" for n in range(0, width - 6, 10)).rstrip()]


def picture(takes: Mapping[str, Take], start_s: float) -> str:
    """Draw the spectrograms as one SVG, on one time axis, with a bar under what was edited."""
    width, height = 2 * spectrogram.WIDTH, 2 * spectrogram.HEIGHT
    longest_s, parts = max(take.clip.duration_s for take in takes.values()), []
    for row, (name, take) in enumerate(takes.items()):
        top, scale = 24 + row * (height + 36), width / longest_s / take.clip.rate_hz
        end_s = start_s + take.clip.duration_s
        png = base64.b64encode(spectrogram.of_clip(take.clip).png).decode()
        parts += [
            f'<text x="4" y="{top - 6}">{html.escape(name)}: {start_s:.2f}-{end_s:.2f} s</text>',
            f'<image y="{top}" width="{take.clip.frames * scale:.1f}" height="{height}" preserveAspectRatio="none"'
            f' href="data:image/png;base64,{png}"/>',
            *(
                f'<rect x="{span.start * scale:.1f}" y="{top + height + 2}" width="{max(1, span.frames * scale):.1f}"'
                ' height="6" fill="teal"/>'
                for span in take.footprint
            ),
        ]
    size = f'width="{width}" height="{len(takes) * (height + 36)}"'
    return f'<svg xmlns="http://www.w3.org/2000/svg" {size} style="background:white">{"".join(parts)}</svg>\n'


def _bands_db(clip: Clip) -> list[float]:
    samples = clip.mono()
    power = np.abs(np.fft.rfft(samples * np.hanning(len(samples) + 2)[1:-1])) ** 2 * (16 / 3) / len(samples) ** 2
    hz = np.fft.rfftfreq(len(samples), 1 / clip.rate_hz)
    return [10 * np.log10(power[(low <= hz) & (hz < high)].sum() + 1e-12) for low, high in BANDS_HZ.values()]
