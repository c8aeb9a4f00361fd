"""An audio editor that takes instructions in plain words. docs/python.md describes what is exported here."""

import importlib
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from agent.session.editor import Editor
    from agent.session.results import Cancelled, Progress, Result
    from agent.session.session import Session
    from agent.session.values import Measurements, Part, Word
    from tools.errors import AgentError

__all__ = ["AgentError", "Cancelled", "Editor", "Measurements", "Part", "Progress", "Result", "Session", "Word"]
_HOMES = {
    "AgentError": "tools.errors",
    "Cancelled": "agent.session.results",
    "Editor": "agent.session.editor",
    "Progress": "agent.session.results",
    "Result": "agent.session.results",
    "Session": "agent.session.session",
    **dict.fromkeys(("Measurements", "Part", "Word"), "agent.session.values"),
}


def _look_past_other_tools() -> None:
    """`python -m` searches the current folder first, and many research projects have a `tools` package there."""
    own = Path(__file__).resolve().parent.parent
    others = [place for place in sys.path if Path(place).resolve() != own and _has_tools(Path(place))]
    if others:
        sys.path[:] = [*(place for place in sys.path if place not in others), *others]
        # The processes that the command starts must not search there either.
        inherited = [place for place in os.environ.get("PYTHONPATH", "").split(os.pathsep) if place]
        kept = [place for place in inherited if Path(place).resolve() == own or not _has_tools(Path(place))]
        os.environ.update(PYTHONSAFEPATH="1", PYTHONPATH=os.pathsep.join(kept))


def _has_tools(folder: Path) -> bool:
    return (folder / "tools/__init__.py").is_file() or (folder / "tools.py").is_file()


# Python sets this while it looks for the module to run, and no import from a user's program sees it.
if sys.argv[:1] == ["-m"] and any(argument.removeprefix("-m").startswith("agent.") for argument in sys.orig_argv):
    _look_past_other_tools()


def __getattr__(name: str) -> Any:
    """Import on first use, so that a command can still decide how NumPy is loaded."""
    if name not in _HOMES:
        raise AttributeError(f"module 'agent' has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES[name]), name)
