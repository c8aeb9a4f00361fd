"""List the models, prompts, packages and code that changed since the run. Any of them may explain a difference."""

import platform
from collections.abc import Iterable, Iterator, Mapping
from importlib import metadata
from typing import Any

from agent import config
from agent.reproduce.run import Run, role_of
from agent.resources import shipped
from agent.runs import software
from agent.trace.recording import spoken
from tools.backends.client import Worker


def here(run: Run, live: Mapping[str, Worker] | None) -> list[str]:
    models = _configured(run) if live is None else _started(run, live)
    return [*models, *_prompts(run), *_packages(run, live), *_code(run)]


def in_traces(run: Run, models: Mapping[str, Mapping[str, set[str]]]) -> Iterator[str]:
    """Report models that the traces name but run_meta.json does not. `models` has each item's models by role."""
    listed = {(role_of(name), entry.traced_name) for name, entry in run.meta.models.items()}
    items: dict[tuple[str, str], list[str]] = {}
    for item_id, own in models.items():
        for role, name in ((role, name) for role, names in own.items() for name in sorted(names)):
            if ("planner" if role == "translator" else role, name) not in listed:
                items.setdefault((role, name), []).append(item_id)
    for (role, name), ids in items.items():
        subjects = ids[0] + (f" and {len(ids) - 1} more" if len(ids) > 1 else "")
        yield f"changed model: {subjects} had {name} as the {spoken(role)}, which run_meta.json does not list"


def _configured(run: Run) -> Iterator[str]:
    """Compare the run's models with the shipped config of the same name, which a fresh run would use."""
    if not (shipped("configs") / f"{(name := run.meta.config.get('name'))}.toml").is_file() or name == "base":
        return
    was, now = _bound(run.meta.config), _bound(config.load(str(name))[0].model_dump(mode="json"))
    for role, own in was.items():
        used = run.meta.models.get(role)
        if used and not used.name_only and not used.unavailable and own != now.get(role):
            yield f"changed model: the {spoken(role)} was {own}; config {name} now has {now.get(role) or 'none'}"


def _bound(settings: Mapping[str, Any]) -> dict[str, str]:
    choices = {role: [settings[role]] for role in ("planner", "captioner") if role in settings}
    return {
        role: " or ".join(_named([*each["models"], *each.get("bundled", ())], each.get("adapter")) for each in own)
        for role, own in (choices | settings.get("backends", {})).items()
    }


def _named(models: Iterable[Mapping[str, Any]], adapter: str | None) -> str:
    return ", ".join("@".join(filter(None, [each["id"], each["revision"]])) for each in models) or adapter or "none"


def _started(run: Run, live: Mapping[str, Worker]) -> Iterator[str]:
    for role, old in run.workers.items():
        if not (new := live.get(role)):
            yield f"changed model: the {spoken(role)} was {old.name}, and there is none now"
            continue
        was, now = (_named(each.model_dump()["models"], each.adapter) for each in (old, new))
        if (was, old.adapter) != (now, new.adapter):
            yield f"changed model: the {spoken(role)} was {was} ({old.adapter}), and is {now} ({new.adapter})"
        elif old.options != new.options:
            yield f"changed model: the {spoken(role)} had the options {old.options}, and has {new.options}"
        elif old.code != new.code and not old.awaits_weights:
            yield f"changed code: the adapter of the {spoken(role)}"
        for name, version in (old.packages | old.commits).items():
            if (found := (new.packages | new.commits).get(name)) != version:
                yield f"changed package: the {spoken(role)}'s {name} was {version}, and is {found or 'not installed'}"


def _prompts(run: Run) -> Iterator[str]:
    now = software.prompts()
    for name in sorted({*run.meta.prompts, *now} if run.meta.prompts else ()):
        if now.get(name) != run.meta.prompts.get(name):
            yield (
                f"changed prompt: {name}"
                + (" is gone" if name not in now else "")
                + (" is new" if name not in run.meta.prompts else "")
            )


def _packages(run: Run, live: Mapping[str, Worker] | None) -> Iterator[str]:
    """Report changed packages, except those of a worker's own environment, which are known only once it starts."""
    versions, bindings = dict(run.meta.versions), run.meta.config.get("backends", {})
    for role, worker in run.workers.items() if live is None else ():
        if not any(each.get("python") or each.get("environment") for each in bindings.get(role, ())):
            versions = worker.packages | versions
    for name, version in versions.items():
        if name != "platform" and (found := _version(name)) != version:
            yield f"changed package: {name} was {version}, and is {found}"


def _version(name: str) -> str:
    try:
        return platform.python_version() if name == "python" else metadata.version(name)
    except (metadata.PackageNotFoundError, ValueError):
        return "not installed"


def _code(run: Run) -> Iterator[str]:
    if run.meta.commit and (commit := software.commit()) not in (None, run.meta.commit):
        yield f"changed code: the run was made at commit {run.meta.commit}, and this is {commit}"
