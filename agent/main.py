"""Edit audio by instruction. Each command has its own --help."""

import argparse
import os
import runpy
import sys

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
    for name, purpose in COMMANDS.items():
        commands.add_parser(name, help=purpose, add_help=False)
    command = parser.parse_args(sys.argv[1:2]).command
    del sys.argv[1]
    # Otherwise the processes that it starts would import a `tools` or an `agent` from the current folder.
    os.environ["PYTHONSAFEPATH"] = "1"
    runpy.run_module(f"agent.{command}", run_name="__main__")
