"""An audio editor that takes instructions in plain words. docs/python.md describes what is exported here."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from agent.session.editor import Editor
    from agent.session.results import Cancelled, Progress, Result
    from agent.session.session import Session
    from tools.errors import AgentError

__all__ = ["AgentError", "Cancelled", "Editor", "Progress", "Result", "Session"]
_HOMES = {
    "AgentError": "tools.errors",
    "Cancelled": "agent.session.results",
    "Editor": "agent.session.editor",
    "Progress": "agent.session.results",
    "Result": "agent.session.results",
    "Session": "agent.session.session",
}


def __getattr__(name: str) -> Any:
    """Import on first use, so that a command can still decide how NumPy is loaded."""
    if name not in _HOMES:
        raise AttributeError(f"module 'agent' has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES[name]), name)
