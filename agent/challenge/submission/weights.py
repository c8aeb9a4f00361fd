"""Every model must have been public before the challenge's cutoff."""

from collections.abc import Mapping
from datetime import date
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from agent import toml_file
from agent.challenge.submission.findings import Findings
from agent.resources import shipped
from agent.runs.record import RunMeta, Weights
from agent.validation import explain
from tools.backends.models import Model
from tools.errors import InputError

CUTOFF = date(2026, 11, 1)


class Used(Weights):
    role: str
    link: str | None  # where the weights can be found
    served_as: str | None = None  # the server's name for it, where the entrant declared the weights


def check(run: RunMeta, declarations: Mapping[str, Weights], findings: Findings) -> list[Used]:
    undeclared = [name for name, role in run.models.items() if role.name_only]
    if wrong := [name for name in declarations if name not in undeclared]:
        there = ", ".join(undeclared) or "none"
        raise InputError(f"--weights {wrong[0]}: this is for a model known by name alone, and the run has: {there}")
    used = []
    for name, role in run.models.items():
        if name in declarations:
            used.append(_used(name, declarations[name], role.id))
        elif role.name_only:
            findings.refuse(
                f"the {name}, {role.id}, has no release date, since the run did not start its server. "
                f"Declare the public weights that it matches with --weights {name}=FILE"
            )
        else:
            used += [_used(name, weights) for weights in role.weights]
    for model in used:
        _check(model, findings)
    return used


def _check(model: Used, findings: Findings) -> None:
    known = _catalogue().get(model.id, {})
    if known.get("revision") == model.revision and known.get("released", model.released) != model.released:
        findings.refuse(f"our catalogue dates it {known['released']}, and not {model.released}", model.id)
    if not model.released:
        findings.refuse("no release date", f"{model.id} ({model.role})")
    elif model.released >= CUTOFF:
        findings.refuse(f"not released before {CUTOFF}", f"{model.id} ({model.role}, {model.released})")
    asked = {"revision": model.revision, "licence": model.licence, "evidence of the date": model.evidence}
    for name, value in (asked | {"link to the weights": model.link}).items():
        if not value:
            findings.warn(f"no {name}, which the audit asks for", model.id)


@cache
def _catalogue() -> dict[str, Any]:
    return toml_file.read(shipped("configs") / "models/catalogue.toml")


def _used(role: str, weights: Weights, served_as: str | None = None) -> Used:
    if Model(id=weights.id).local:
        link = None
    elif "://" in weights.id:
        link = weights.id
    elif "/" in weights.id:
        link = f"https://huggingface.co/{weights.id}/tree/{weights.revision}" if weights.revision else None
    else:
        link = f"inside the Python package {weights.id}"
    return Used(**weights.model_dump(), role=role, link=link, served_as=served_as)


def declared(path: Path) -> Weights:
    try:
        weights = Weights.model_validate(toml_file.read(path))
    except ValueError as error:
        raise InputError(f"{path}: {explain(error) if isinstance(error, ValidationError) else error}") from error
    if missing := [name for name, value in weights if not str(value or "").strip()]:
        raise InputError(f"{path} lacks {', '.join(missing)}")
    return weights
