"""Rewrite the lists of flags in docs/commands.md from the commands' own parsers."""

import argparse
import re
import runpy
from contextlib import suppress
from pathlib import Path
from unittest.mock import patch

from agent import subcommands
from agent.main import COMMANDS

ROOT = Path(__file__).parent.parent
PAGE = ROOT / "docs/commands.md"
BLOCK = re.compile(r"(<!-- flags: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)
SHARED_GROUP = "models and budgets"  # It is listed once, under `run`.


def parser_of(command: str) -> argparse.ArgumentParser:
    """Start the command, and stop it just as it would read its arguments."""
    if command not in COMMANDS:
        return subcommands.parser_of(command)
    stop = patch.object(argparse.ArgumentParser, "parse_args", autospec=True, side_effect=SystemExit)
    with stop as parse, suppress(SystemExit):
        runpy.run_path(str(ROOT / f"agent/{command}.py"), run_name="__main__")
    parser: argparse.ArgumentParser = parse.call_args.args[0]
    return parser


def usage(action: argparse.Action) -> str:
    value = "|".join(action.choices) if action.choices else str(action.metavar or action.dest.upper())
    forms: dict[int | str | None, str] = {0: "", "?": f"[{value}]", "+": f"{value}..."}
    return f"{', '.join(action.option_strings)} {forms.get(action.nargs, value)}".strip()


def flags(command: str) -> str:
    lines = []
    for group in parser_of(command)._action_groups:
        actions = [action for action in group._group_actions if action.dest != "help"]
        if not actions or (group.title == SHARED_GROUP and command != "run"):
            continue
        if group.title not in ("positional arguments", "options"):
            lines += ["", f"{group.title}:"]
        lines += [f"  {usage(action):26} {action.help}" for action in actions]
    return "```text\n" + "\n".join(lines).lstrip("\n") + "\n```\n"


def current(page: str) -> str:
    return BLOCK.sub(lambda block: block[1] + flags(block[2]) + block[3], page)


if __name__ == "__main__":
    PAGE.write_text(current(PAGE.read_text("utf-8")), "utf-8")
