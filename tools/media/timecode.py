"""Read and write SMPTE timecode."""

import re
from dataclasses import dataclass, replace

RATES = (24000 / 1001, 24, 25, 30000 / 1001, 30, 48000 / 1001, 48, 50, 60000 / 1001, 60)
_WRITTEN = re.compile(r"(\d\d):(\d\d):(\d\d)([:;.,])(\d{2,3})")


@dataclass(frozen=True)
class Timecode:
    """A timecode counts frames since midnight. One that `drops` skips some labels, to keep up with the clock."""

    frames: int
    fps: float
    drops: bool = False

    @classmethod
    def parsed(cls, text: str, fps: float) -> "Timecode | None":
        if not (found := _WRITTEN.fullmatch(text.strip())):
            return None
        zero, minutes = cls(0, fps, found[4] != ":" and round(fps) % 30 == 0), 60 * int(found[1]) + int(found[2])
        labels = (60 * minutes + int(found[3])) * round(fps) + int(found[5])
        return zero + (labels - zero._skipped * (minutes - minutes // 10))

    @property
    def time_s(self) -> float:
        return self.frames / self.fps

    @property
    def _skipped(self) -> int:
        """Return how many labels are skipped in each minute but every tenth."""
        return round(self.fps) // 15 if self.drops else 0

    def __add__(self, frames: int) -> "Timecode":
        return replace(self, frames=self.frames + frames)

    def __str__(self) -> str:
        base, skipped = round(self.fps), self._skipped
        tens, rest = divmod(self.frames, 600 * base - 9 * skipped)
        labels = self.frames + skipped * (9 * tens + max(0, rest - skipped) // (60 * base - skipped))
        seconds, frames = divmod(labels, base)
        return (
            f"{seconds // 3600 % 24:02}:{seconds // 60 % 60:02}:{seconds % 60:02}{';' if skipped else ':'}{frames:02}"
        )
