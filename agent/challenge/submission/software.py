"""Check whether the code and packages that are here are those that made the run."""

import platform
from functools import cache
from importlib import metadata
from pathlib import Path

from agent.challenge.submission.findings import Findings
from agent.challenge.submission.items import CheckedItems
from agent.runs import provenance
from agent.runs import software as here
from agent.runs.record import RunMeta

ROOT = Path(__file__).parents[3]


@cache
def packages() -> dict[str, str]:
    """Return the installed versions, without the addresses that they came from, which may hold a password."""
    found = (each.metadata for each in metadata.distributions())
    return dict(sorted((each["Name"].lower().replace("_", "-"), each["Version"]) for each in found if "Name" in each))


def check(run: RunMeta, work: CheckedItems, findings: Findings) -> None:
    if any(provenance.differences(each.made_with, {provenance.CODE: provenance.code()}) for each in work.results):
        findings.warn(
            f"the run was made with other code (commit {run.commit}) than the bundle holds, so an audit may fail. "
            "Pack it with the code that made it"
        )
    elif not run.commit or run.commit.endswith("-dirty"):
        findings.warn("the code is not that of any commit. The bundle holds it as it ran")
    prompts = here.prompts()
    if changed := [name for name, own in run.prompts.items() if prompts.get(name) != own]:
        findings.warn("prompts that changed since the run", *changed)
    installed = packages() | {"python": platform.python_version()}
    if changed := [
        name for name, version in run.versions.items() if name != "platform" and installed.get(name) != version
    ]:
        findings.warn("packages that changed since the run", *changed)
