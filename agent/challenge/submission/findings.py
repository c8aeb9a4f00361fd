"""Gather what is wrong with a submission, so that all of it is reported at once."""

import sys
from collections.abc import Iterable
from dataclasses import dataclass, field

NAMED = 8


@dataclass
class Findings:
    """Each message maps to the items or files that it applies to, so that a fault of 500 items takes one line."""

    faults: dict[str, list[str]] = field(default_factory=dict)
    warnings: dict[str, list[str]] = field(default_factory=dict)

    def refuse(self, message: str, *subjects: str) -> None:
        self.faults.setdefault(message, []).extend(subjects)

    def warn(self, message: str, *subjects: str) -> None:
        self.warnings.setdefault(message, []).extend(subjects)

    def show(self) -> None:
        for kind, found in (("warning", self.warnings), ("fault", self.faults)):
            for line in lines(found):
                print(f"{kind}: {line if line.isprintable() else repr(line)}", file=sys.stderr)


def lines(found: dict[str, list[str]]) -> list[str]:
    return [f"{message}: {_some(subjects)}" if subjects else message for message, subjects in found.items()]


def _some(subjects: Iterable[str]) -> str:
    names = [name if name.isprintable() else repr(name) for name in dict.fromkeys(subjects)]
    return ", ".join(names[:NAMED]) + (f" and {len(names) - NAMED} more" if len(names) > NAMED else "")
