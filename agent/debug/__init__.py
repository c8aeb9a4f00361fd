"""This package implements --debug and --dry-run."""

from agent.debug.command import main
from agent.debug.dry_run import dry_run

__all__ = ["dry_run", "main"]
