"""A finding is the result of measuring one line of a rubric."""

from collections.abc import Sequence
from typing import NamedTuple


class Finding(NamedTuple):
    passed: bool | None  # None if it could not be checked
    seen: str  # completes "The dog should be gone, but ..."
    progress: float = 0  # from 0 to 1, how near a line that failed came to holding
    found: bool = True  # whether the line's target is in the audio at all

    @property
    def score(self) -> float:
        """Return the score for ranking. A line that could not be checked has not failed, so it ranks with a pass."""
        return 1 if self.passed is not False else round(0.8 * self.progress, 1)


def worst(findings: Sequence[Finding]) -> Finding:
    """Return the worst finding, with progress averaged so that a line gets credit for its other targets."""
    lowest = min(findings, key=lambda each: (each.score, each.passed is True))
    progress = sum(1 if each.passed is not False else each.progress for each in findings) / len(findings)
    return lowest._replace(progress=progress)
