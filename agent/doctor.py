"""Run each model of a config on a short clip with a known answer, and say what is missing and how to get it."""

import signal

if __name__ == "__main__":  # Ctrl-C waits for the imports to end, where it would give a traceback.
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])

import argparse
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from agent import cli
from tools.errors import AgentError, BackendError, InputError

if TYPE_CHECKING:
    from agent.config import Config

LOGS = Path("logs", "doctor")


def _notify(text: str) -> None:
    print(text, file=sys.stderr)


def _examine(name: str, config: "Config") -> str:
    """Test one part of the config and return what was measured. Parts run singly, so no two must fit in memory."""
    from agent.models import self_tests
    from agent.models.startup import start_captioner, start_planner, start_workers
    from tools.backends.client import Backends
    from tools.backends.workers.gpu_memory import recorded_gb

    with ExitStack() as servers:
        if name == "planner":
            endpoint = start_planner(config, LOGS / "planner.log", servers, _notify).endpoint
            return f"{endpoint.name}: {self_tests.planner(endpoint)}"
        if name == "captioner":
            listener = start_captioner(
                config.model_copy(update={"strict": True}), LOGS / "captioner.log", servers, _notify
            )
            return f"{listener.name}: {self_tests.captioner(listener)}" if listener else "none"
        alone = config.model_copy(update={"backends": {name: config.backends[name]}, "strict": True})
        worker = start_workers(alone, LOGS, servers, _notify)[0][name]
        examine = self_tests.BACKENDS.get(name, self_tests.loads)
        second = " (the second choice)" if worker.adapter != config.backends[name][0].adapter else ""
        found = examine(Backends({name: worker}), name)
        peak_gb = max(recorded_gb(each.peak_file) for each in config.backends[name] if each.adapter == worker.adapter)
        return f"{worker.name}{second}: {found}" + (f"; its GPU peak so far is {peak_gb:g} GiB" if peak_gb else "")


def _missing(config: "Config", name: str) -> str | None:
    from agent.models.downloads import choices
    from tools.backends.models import is_here

    own = choices(config).get(name)
    if not own or any(all(map(is_here, models)) and (not env or env.installed) for models, env, _ in own):
        return None
    reasons = []
    for choice in own:
        try:
            choice.require_runnable()
            break
        except BackendError as error:
            reasons.append(str(error))
    else:
        return reasons[0]
    models, environment, _ = choice
    wanted = [model.id for model in models if not is_here(model)]
    if environment and not environment.installed:
        wanted.append("its environment")
    if any(model.local and not is_here(model) for model in models):
        return f"{', '.join(wanted)}: a folder that the config names lacks its files; see docs/troubleshooting.md"
    return f"{', '.join(wanted)}: run this again with --download"


def _report(name: str, examine: Callable[[], str]) -> bool:
    started = time.monotonic()
    try:
        print(f"ok       {name}: {examine()} ({time.monotonic() - started:.0f} s)", flush=True)
    except AgentError as error:
        print(f"FAILED   {name}: {error}", flush=True)
        return False
    return True


def _main() -> int:
    parser = argparse.ArgumentParser(prog=cli.program("doctor"), description=__doc__)
    parser.add_argument(
        "--download", action="store_true", help="fetch and install what is missing, as for an offline node"
    )
    parser.add_argument("--only", nargs="+", metavar="PART", help="planner, captioner, or a capability")
    cli.add_config_flags(parser)
    args = parser.parse_args()
    config = cli.load_config(args)
    from agent.models import downloads, placement
    from tools.backends.memory import TOO_LITTLE

    listens = bool(config.captioner.models or config.captioner.base_url)
    parts = ["planner", *(["captioner"] if listens else []), *(name for name, own in config.backends.items() if own)]
    if unknown := set(args.only or []) - set(parts):
        raise InputError(f"config {config.name} has no {', '.join(sorted(unknown))}; it has {', '.join(parts)}")
    faults = downloads.faults(config) if args.download else {}
    well, cards, as_run = True, placement.cards_gb(), config
    with suppress(BackendError):  # If the parts do not fit together, that is reported last, and each is still tried.
        as_run = placement.placed(config, cards)
    for name in args.only or parts:
        if args.download and name not in faults:
            _download(config, name, faults)
        reason = faults.get(name) or _missing(config, name)
        if reason and TOO_LITTLE in reason and name != "planner":
            print(f"skipped  {name}: {reason}", flush=True)
        elif reason:
            print(f"MISSING  {name}: {reason}", flush=True)
            well = False
        else:
            well &= _report(name, partial(_examine, name, as_run))
    if config.sound_library:
        from tools.media import sound_library

        well &= _report(
            "sound library", lambda: f"{len(sound_library.read(Path(str(config.sound_library))).sounds)} sounds"
        )
    if cards and (needs_gb := placement.needs_gb(as_run, measured=True)):
        summary = f"{sum(needs_gb.values()):.1f} GiB of {sum(cards.values()):.1f}"
        well &= _report("GPU memory", lambda: f"{summary}, for {placement.placed(config, cards).name}")
    return int(not well)


def _download(config: "Config", name: str, faults: dict[str, str]) -> None:
    """Download a part without running it, which a node that only downloads may be unable to do."""
    from agent.models.downloads import choices
    from tools.backends import progress
    from tools.backends.workers import environments

    for models, environment, require_runnable in choices(config).get(name, []):
        try:
            require_runnable()
            progress.download(progress.sized(models), _notify)
            if environment:
                environments.ensure(environment, name, _notify)
        except AgentError as error:
            faults[name] = str(error)
        else:
            faults.pop(name, None)
            return


if __name__ == "__main__":
    cli.finish(_main)
