"""The commands share these helpers for config flags and for exiting."""

import argparse
import io
import os
import signal
import sys
import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

from agent import chosen_planner
from tools.errors import AgentError

if TYPE_CHECKING:
    from agent.config import Config

SCRIPT = "audio-editing-agent"
CONFIGS = "auto (the default), cpu, small, gpu12, gpu24, gpu48, gpu, challenge, or a TOML file"
# This maps each flag to its place in the config.
SETTINGS = {
    "llm_base_url": "planner.base_url",
    "llm_model": "planner.model_name",
    "max_tool_calls": "budgets.tool_calls",
    "max_attempts": "budgets.attempts",
    "max_seconds": "budgets.seconds",
    "max_storage_mb": "budgets.storage_mb",
    "sound_library": "sound_library",
    "language": "defaults.language",
    "seed": "seed",
    "keep_attempt": "keep_attempt",
    "cache": "cache",
}


def program(command: str) -> str:
    """Name the command in the way that it was started."""
    return f"{SCRIPT} {command}" if Path(sys.argv[0]).stem == SCRIPT else f"python -m agent.{command}"


def positive(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def prompts_folder(text: str) -> Path:
    """Take up the prompts as the flag is read, since a run starts its first process before it loads its config."""
    from agent import own_prompts

    try:
        own_prompts.use(Path(text))
    except AgentError as error:
        raise argparse.ArgumentTypeError(str(error)) from error
    return Path(text)


def setting(text: str) -> tuple[str, object]:
    """Read KEY=VALUE. The value is TOML, or else plain text."""
    key, has_value, value = (part.strip() for part in text.partition("="))
    if not (has_value and all(key.split("."))):
        raise argparse.ArgumentTypeError(f"{text!r} is not KEY=VALUE, such as defaults.volume_db=6")
    try:
        return key, tomllib.loads(f"value = {value}")["value"]
    except (ValueError, RecursionError):
        return key, value


def set_nested(values: dict[str, Any], dotted_key: str, value: object) -> None:
    *sections, name = dotted_key.split(".")
    for section in sections:
        if not isinstance(values.get(section), dict):
            values[section] = {}
        values = values[section]
    values[name] = value


def add_config_flags(parser: argparse.ArgumentParser, with_planner: bool = True, with_language: bool = True) -> None:
    group = parser.add_argument_group("models and budgets")
    add = group.add_argument
    add("--config", default="auto", help=CONFIGS)
    add(
        "--set",
        type=setting,
        action="append",
        metavar="KEY=VALUE",
        help="a key of the config, such as defaults.volume_db=6; may be repeated",
    )
    add("--sound-library", type=Path, metavar="DIR", help="a folder of sounds that may be added")
    if with_language:
        add("--language", metavar="NAME", help="the language that is spoken, such as en (default: it is detected)")
    if not with_planner:
        return
    add(
        "--prompts",
        type=prompts_folder,
        default=os.environ.get("AGENT_PROMPTS_DIR") or None,
        metavar="DIR",
        help="prompts to use in place of the shipped ones",
    )
    add("--llm-base-url", metavar="URL", default=os.environ.get("AGENT_LLM_BASE_URL"), help="a running planner")
    add("--llm-model", metavar="NAME", default=os.environ.get("AGENT_LLM_MODEL"), help="its model, if it has several")
    add("--max-tool-calls", type=positive, metavar="N", help="for each item")
    add("--max-attempts", type=positive, metavar="N", help="for each round; 1 turns repair off")
    add("--max-seconds", type=float, metavar="S", help="for each item")
    add("--max-storage-mb", type=float, metavar="MB", help="of intermediate audio, for each item")
    add("--seed", type=int, help="from which every other seed is derived")
    add("--no-cache", dest="cache", action="store_const", const=False, help="do not reuse or keep model replies")


def settings(args: argparse.Namespace) -> dict[str, Any]:
    """Return what the flags override in the config, nested as its TOML is."""
    overrides: dict[str, Any] = {}
    flagged = ((key, getattr(args, flag, None)) for flag, key in SETTINGS.items())
    for key, value in [*(each for each in flagged if each[1] not in (None, "")), *(getattr(args, "set", None) or ())]:
        set_nested(overrides, key, value)
    return overrides


def load_config(args: argparse.Namespace, one_file: bool = False) -> "Config":
    from agent import config

    loaded, why = config.load(args.config, given := chosen_planner.added(args.config, settings(args)), one_file)
    print(f"Config: {loaded.name}" + (f", since {why}" if why else "") + ".", file=sys.stderr)
    if given != settings(args) and not getattr(args, "plan", None):
        print(f"Planner: {loaded.planner.model_name}, as chosen with `use`.", file=sys.stderr)
    return loaded


def _explained(error: Exception) -> str:
    from tools.storage import is_disk_full

    if not (isinstance(error, OSError) and is_disk_full(error)):
        return str(error)
    where = f" while writing {error.filename}" if error.filename else ""
    return f"the disk became full{where} ({error.strerror}). What is done is kept: make room, and run this again"


def finish(command: Callable[[], int]) -> NoReturn:
    """Exit with the command's status, with 2 if it could not go on, or with 130 if it was interrupted."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a name may not fit the terminal's encoding
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT])  # A command holds Ctrl-C back during its imports.
        sys.exit(command())
    except (AgentError, OSError) as error:
        print(f"error: {_explained(error)}", file=sys.stderr)
        sys.exit(2)
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        sys.exit(130)
