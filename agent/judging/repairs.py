"""Make the repairs that the evidence dictates, with no model: another seed, another backend or a larger amount."""

from collections.abc import Sequence

from agent.judging.attempts import Attempt
from agent.plan.steps import ADJUSTMENTS, Proposal

STATED_AMOUNTS = {"db", "percent", "factor"}


def dictated(last: Attempt, attempts: Sequence[Attempt]) -> list[Proposal] | None:
    """Return a repaired patch, or None if no fault points to something left to try. The planner then revises."""
    tried = [proposal for attempt in attempts for proposal in attempt.patch]
    patch = [next((new for new in _remedies(last, each) if new not in tried), each) for each in last.patch]
    return None if patch == list(last.patch) else patch


def _remedies(last: Attempt, proposal: Proposal) -> list[Proposal]:
    runs = (run for run in last.runs if not run.error and proposal.on in (None, run.step.on))
    run = next((run for run in runs if (run.step.tool, run.step.args) == (proposal.tool, proposal.args)), None)
    # Where the measure shows that something else was done, more of the same will not help.
    measured = last.measured.get(proposal.meets)
    if not run or (measured and measured.passed is False and measured.blames in ("plan", "target")):
        return []
    causes = {check.blames for check in run.checks if check.passed is False}
    unheard = any(check.passed is False and check.name == "heard" for _, check in last.opinions)
    # Under a limiter, more gain would raise the quiet parts by more than was asked.
    is_limited = bool(last.rendering.output.unlimited)
    remedies: list[dict[str, object]] = []
    # A listener misses slight changes.
    too_little = proposal.args.get("strength") == "slight" if unheard else "amount" in causes and not is_limited
    if too_little and not STATED_AMOUNTS & set(proposal.args) and proposal.scale == 1:
        remedies.append({"scale": ADJUSTMENTS["more"]})
    # Little of what a generative model makes can be measured, so a listener's no is worth one more draw too.
    if ("seed" in causes or unheard) and "seed" in run.alternatives and not proposal.redraws:
        remedies.append({"redraws": 1})
    if {"seed", "backend"} & causes and "backend" in run.alternatives and not proposal.other_backend:
        remedies.append({"other_backend": True})
    return [] if "target" in causes else [proposal.model_copy(update=remedy) for remedy in remedies]
