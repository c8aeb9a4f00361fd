"""Check whether the code and packages that are here are those that made the run."""

import platform
from functools import cache
from importlib import metadata
from pathlib import Path

from agent.challenge.submission.findings import Findings
from agent.resources import shipped
from agent.runs import software as here
from agent.runs.record import RunMeta

ROOT = Path(__file__).parents[3]
CHECKOUT = shipped("configs").parent == ROOT


@cache
def packages() -> dict[str, str]:
    """Return the installed versions, without the addresses that they came from, which may hold a password."""
    found = (each.metadata for each in metadata.distributions())
    return dict(sorted((each["Name"].lower().replace("_", "-"), each["Version"]) for each in found if "Name" in each))


def check(run: RunMeta, findings: Findings) -> None:
    if not CHECKOUT:
        findings.warn("this is an installed package, so the bundle has no scripts or Dockerfile. Use a checkout")
    elif (own := here.commit()) != run.commit:
        findings.warn(f"the run was made at commit {run.commit}, but the bundle holds the code that is here: {own}")
    elif own and own.endswith("-dirty"):
        findings.warn("the checkout has uncommitted changes, so the bundle's code may not be what ran")
    prompts = here.prompts()
    if changed := [name for name, own in run.prompts.items() if prompts.get(name) != own]:
        findings.warn("prompts that changed since the run", *changed)
    installed = packages() | {"python": platform.python_version()}
    if changed := [
        name for name, version in run.versions.items() if name != "platform" and installed.get(name) != version
    ]:
        findings.warn("packages that changed since the run", *changed)
