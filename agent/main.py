"""Edit audio by instruction, or with one tool and no planner. Each command has its own --help."""

import argparse
import gc
import os
import runpy
import signal
import sys
from functools import partial

from agent import cli

COMMANDS = {
    "run": "edit one file, or the items of a manifest",
    "replay": "make a run's audio again from its traces",
    "evaluate": "score a run with MMAE's rubrics",
    "mmae": "go from nothing to a score on MMAE",
    "submit": "check a run, and pack it for the challenge",
    "audit": "check a packed run, as an organizer would",
    "use": "choose a planner behind an address, once",
    "doctor": "say which models work on this machine",
    "serve": "keep the models running between runs",
    "edit": "open the editor in a browser",
    "mcp": "serve the editor to an assistant, over MCP",
}


def main() -> None:
    parser = argparse.ArgumentParser(prog=cli.SCRIPT, description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    is_tool = not COMMANDS.keys() & sys.argv[1:2]
    for name, purpose in (COMMANDS | (_tools() if is_tool else {})).items():
        commands.add_parser(name, help=purpose, add_help=False)
    command = parser.parse_args(sys.argv[1:2]).command
    del sys.argv[1]
    # Otherwise the processes that it starts would import a `tools` or an `agent` from the current folder.
    os.environ["PYTHONSAFEPATH"] = "1"
    if is_tool:
        from agent import subcommands

        cli.finish(partial(subcommands.main, command))
    runpy.run_module(f"agent.{command}", run_name="__main__")


def _tools() -> dict[str, str]:
    """Return what each tool does. The other commands are spared the imports, and Ctrl-C waits for them to end."""
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    gc.disable()  # Imports leave little garbage.
    from agent import subcommands

    tools = subcommands.commands()
    gc.enable()
    return {name: (each.summary[0].lower() + each.summary[1:-1]).replace("%", "%%") for name, each in tools.items()}
