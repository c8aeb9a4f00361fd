"""Start a config's planner, captioner and workers, or the MMAE judge, on loopback. They stay up until interrupted."""

import signal

if __name__ == "__main__":  # Ctrl-C waits for the imports to end, where it would give a traceback.
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])

import argparse
import shlex
import sys
import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import NoReturn
from urllib.parse import urlsplit

from agent import cli
from agent.resources import shipped
from tools.errors import BackendError, InputError

LOGS = Path("logs", "servers")


def _main() -> int:
    parser = argparse.ArgumentParser(prog=cli.program("serve"), description=__doc__)
    add = parser.add_mutually_exclusive_group().add_argument
    add("--config", default="auto", help=cli.CONFIGS)
    judge = shipped("configs") / "scoring" / "judge.toml"
    add("--judge", nargs="?", type=Path, const=judge, metavar="FILE", help="the judge alone; FILE has other settings")
    args = parser.parse_args()
    if args.judge:
        _serve_judge(args.judge)
    config = cli.load_config(args)
    if config.planner.base_url and not config.backends and not config.captioner.models:
        raise InputError("this config names a server that is already running, so there is nothing to start")
    from agent.batch.runner import notify
    from agent.models.downloads import fetch_all
    from agent.models.startup import prepared, start_captioner, start_planner, start_workers
    from tools.backends.capabilities import SECOND_DETECTOR
    from tools.backends.workers.launch import load, shared

    # Few requests need the second detector, so it is left to the run that does.
    usual = {name: own for name, own in config.backends.items() if name != SECOND_DETECTOR}
    config, _ = prepared(config.model_copy(update={"backends": usual}), notify)
    fetch_all(config, notify)
    with ExitStack() as servers:
        ports, flags, planner = {}, "", None
        if not config.planner.base_url:
            planner = start_planner(config, LOGS / "planner.log", servers, notify, share=True)
            endpoint = planner.endpoint
            ports["planner"] = urlsplit(endpoint.base_url).port or 0
            # The config says how much this planner can read. Without it, a run would assume a large model.
            chosen = config.name if args.config == "auto" else args.config
            flags = " " + shlex.join(["--config", chosen, "--llm-base-url", endpoint.base_url])
            flags += f" --llm-model {shlex.quote(endpoint.name)}"
        wanted = not config.captioner.base_url
        if wanted and (captioner := start_captioner(config, LOGS / "captioner.log", servers, notify, share=True)):
            ports["captioner"] = urlsplit(captioner.base_url).port or 0
        workers, _ = start_workers(config, LOGS, servers, notify)
        for name, worker in workers.items():
            notify(f"Loading the {name}.")
            load(name, worker)
            servers.enter_context(shared(worker))
            ports[name] = worker.port
        if planner:
            planner.read_prompts(workers, "captioner" in ports or not wanted, notify)
        notify("Until this is interrupted, your commands with the same config use these models. They need no flag.")
        if planner:
            _say_where_the_key_is(ports["planner"], config.planner.api_key_env)
        print(f"Ready:{flags}", flush=True)
        _watch(ports)


def _serve_judge(path: Path) -> NoReturn:
    from agent.models import judge
    from tools.backends.cards import cards_gb
    from tools.backends.llm.servers import serving

    settings = judge.read(path)
    if cards := cards_gb():
        settings = judge.placed(settings, cards)
    with serving(settings, settings.model, LOGS / "judge.log", partial(print, file=sys.stderr)) as endpoint:
        _say_where_the_key_is(port := urlsplit(endpoint.base_url).port or 0, "AGENT_JUDGE_API_KEY")
        print(f"Ready: --judge-url {endpoint.base_url}", flush=True)
        _watch({"judge": port})


def _say_where_the_key_is(port: int, variable: str) -> None:
    from tools.backends import tokens

    if tokens.known(port):
        print(f"A client with another cache folder needs {variable}, from {tokens.file(port)}", file=sys.stderr)


def _watch(ports: dict[str, int]) -> NoReturn:
    from tools.backends.service import healthy

    misses = dict.fromkeys(ports, 0)
    while max(misses.values(), default=0) < 12:  # Twelve misses take a minute, which is long enough for a restart.
        time.sleep(5)
        misses = {name: 0 if healthy(port) else misses[name] + 1 for name, port in ports.items()}
    name = max(misses, key=lambda name: misses[name])
    raise BackendError(f"the {name} stopped answering; see {LOGS / name}.log")


if __name__ == "__main__":
    cli.finish(_main)
