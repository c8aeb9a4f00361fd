"""Compute means over items, with bootstrap intervals."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from agent.challenge.scoring.scores import METRICS, Estimate, ItemScore, Rates

RESAMPLES = 2000


def estimate(values: Sequence[float], seed: int) -> Estimate:
    """Return the mean and its interval.

    Items are resampled, not rubrics, as an item's rubrics pass or fail together.
    """
    distinct, counts = np.unique(values, return_counts=True)
    draws = np.random.default_rng(seed).multinomial(len(values), counts / len(values), RESAMPLES)
    low, high = np.percentile(draws @ distinct / len(values), [2.5, 97.5])
    return Estimate(mean=float(np.mean(values)), low=float(low), high=float(high))


def rates(items: Sequence[Mapping[str, float]], seed: int) -> Rates:
    values = {metric: [item[metric] for item in items if metric in item] for metric in METRICS}
    return Rates(items=len(items), rates={metric: estimate(own, seed) for metric, own in values.items() if own})


def grouped(items: Sequence[ItemScore], seed: int) -> dict[str, dict[str, Rates]]:
    members: dict[str, dict[str, list[dict[str, float]]]] = defaultdict(lambda: defaultdict(list))
    for item in items:
        for axis, labels in item.groups.items():
            for label in labels:
                members[axis][label].append(item.rates)
    return {axis: {label: rates(own[label], seed) for label in sorted(own)} for axis, own in members.items()}


def table(rows: Mapping[str, Rates]) -> str:
    width = max(map(len, rows))
    lines = [f"{'':{width}}  items" + "".join(f"{metric:>25}" for metric in METRICS)]
    for name, row in rows.items():
        lines.append(f"{name:{width}}  {row.items:5}" + "".join(f"{row.rates.get(m, '-')!s:>25}" for m in METRICS))
    return "\n".join(lines)
