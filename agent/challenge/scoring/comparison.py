"""Compare two scored runs, item by item."""

from typing import Literal

from pydantic import BaseModel

from agent.challenge.scoring import statistics
from agent.challenge.scoring.scores import ItemScore, Rates, Scores
from tools.errors import InputError


class Change(BaseModel):
    id: str
    difference: dict[str, float]
    gained: list[int]  # the rubrics that only this run passes
    lost: list[int]


class RunComparison(BaseModel):
    """Over the items that both were scored on. A difference is this run's rate less the other's."""

    format: Literal[1] = 1
    against: str
    this: Rates
    other: Rates
    difference: Rates
    changes: list[Change]

    def __str__(self) -> str:
        lines = [statistics.table({"this run": self.this, self.against: self.other, "difference": self.difference})]
        names = {100.0: "fixed", -100.0: "broken", 0.0: "changed"}
        kinds = [names[change.difference["EMR"]] for change in self.changes]
        for kind, change in zip(kinds, self.changes, strict=True):
            rubrics = [*(f"+R{n}" for n in change.gained), *(f"-R{n}" for n in change.lost)]
            lines.append(f"{kind:8}{change.id}  {' '.join(rubrics)}")
        tally = ", ".join(f"{kinds.count(kind)} {kind}" for kind in names.values())
        return "\n".join([*lines, f"{tally}, {self.this.items - len(kinds)} the same."])


def compare(this: Scores, other: Scores, against: str, seed: int) -> RunComparison:
    if differing := [name for name in ("model", "prompt") if this.judge.get(name) != other.judge.get(name)]:
        raise InputError(f"{against} was scored with another judge {' and '.join(differing)}. Score both alike")
    others = {item.id: item for item in other.items}
    pairs = [(item, others[item.id]) for item in this.items if item.id in others]
    if not pairs:
        raise InputError(f"{against} was scored on none of this run's items")
    changes = [_change(*pair) for pair in pairs]
    return RunComparison(
        against=against,
        this=statistics.rates([ours.rates for ours, _ in pairs], seed),
        other=statistics.rates([theirs.rates for _, theirs in pairs], seed),
        difference=statistics.rates([change.difference for change in changes], seed),
        changes=[change for change in changes if change.gained or change.lost],
    )


def _change(ours: ItemScore, theirs: ItemScore) -> Change:
    if [each.rubric for each in ours.rubrics] != [each.rubric for each in theirs.rubrics]:
        raise InputError(f"item {ours.id} was scored on other rubrics in the two runs. Score both with one --meta")
    we_fail, they_fail = ({each.number for each in item.failed} for item in (ours, theirs))
    difference = {metric: rate - theirs.rates[metric] for metric, rate in ours.rates.items()}
    return Change(
        id=ours.id, difference=difference, gained=sorted(they_fail - we_fail), lost=sorted(we_fail - they_fail)
    )
