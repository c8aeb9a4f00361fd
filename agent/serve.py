"""Start a config's planner on loopback, and keep it up until interrupted."""

import argparse
import time
from contextlib import ExitStack
from pathlib import Path
from urllib.parse import urlsplit

from agent import cli
from tools.errors import BackendError, InputError


def _main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/serve", description=__doc__)
    parser.add_argument(
        "--config", default="auto", help="auto (the default), cpu, small, gpu, challenge, or a TOML file"
    )
    config = cli.load_config(parser.parse_args())
    if config.planner.base_url:
        raise InputError("this config names a server that is already running, so there is nothing to start")
    from agent.batch.runner import notify
    from agent.batch.servers import start_planner
    from tools.backends.service import healthy

    with ExitStack() as servers:
        log = Path("logs", "servers", "planner.log")
        endpoint = start_planner(config, log, servers, notify).endpoint
        print(f"Ready: --llm-base-url {endpoint.base_url} --llm-model {endpoint.name}", flush=True)
        misses = 0
        while misses < 12:  # a minute, which is long enough for a restart
            time.sleep(5)
            misses = 0 if healthy(urlsplit(endpoint.base_url).port or 0) else misses + 1
        raise BackendError(f"the planner stopped answering; see {log}")


if __name__ == "__main__":
    cli.finish(_main)
