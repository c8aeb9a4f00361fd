"""Set a run's scores beside those of the untouched input, and beside the published ones."""

from agent.challenge.scoring import comparison, scorer, statistics
from agent.challenge.scoring.scores import METRICS, Scores

# These are IFR, CR and EMR on all 2,000 items, from the MMAE paper and from the README of the challenge's baseline.
PUBLISHED = {"identity": (27.4, 94.1, 4.6), "the challenge's agent baseline": (44.1, 74.6, 7.5)}


def text(run: Scores, identity: Scores, seed: int) -> str:
    rows = {"overall": run.overall, "overall, identity": identity.overall}
    rows["overall, less identity"] = comparison.compare(run, identity, "identity", seed).difference
    for axis in ("complexity", "modality"):
        for label, rates in run.by[axis].items():
            rows |= {f"{axis}: {label}": rates, f"{axis}: {label}, identity": identity.by[axis][label]}
    lines = [statistics.table(rows), "", "Brackets hold 95% intervals. Identity is the untouched input, judged here."]
    lines += [*scorer.remarks(run), *(f"Identity: {remark}" for remark in scorer.remarks(identity))]
    lines += ["", "Published, for all 2,000 items and with MMAE's own judge prompt:"]
    for name, figures in PUBLISHED.items():
        lines.append(f"  {name}: " + ", ".join(f"{m} {each}" for m, each in zip(METRICS, figures, strict=True)))
    return "\n".join(lines)
