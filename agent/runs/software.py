"""Say which commit, packages and prompts are here."""

import json
import platform
import shutil
import subprocess
from contextlib import suppress
from functools import cache
from importlib import metadata

from agent.resources import prompt, shipped
from tools.storage import digest

PACKAGES = [
    *("audio-editing-agent", "av", "librosa", "numpy", "openai", "pedalboard", "pydantic", "pyloudnorm", "scipy"),
    *("soundfile", "soxr", "torch", "torchaudio", "transformers", "vllm", "xllamacpp"),
]


@cache
def commit() -> str | None:
    """Return the commit of the checkout that this runs from, or the one that pip installed from a git URL."""
    root = shipped("configs").parent
    if root.name == "shipped":
        with suppress(metadata.PackageNotFoundError, ValueError, LookupError):
            source = json.loads(metadata.distribution(PACKAGES[0]).read_text("direct_url.json") or "")
            return str(source["vcs_info"]["commit_id"])
    if not (root / ".git").exists() or not shutil.which("git"):
        return None
    described = ["git", "-C", str(root), "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
    return subprocess.run(described, capture_output=True, text=True).stdout.strip() or None


@cache
def packages() -> dict[str, str]:
    """Return the versions of Python and of the packages that can change a result."""
    versions = {"python": platform.python_version()}
    for name in PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return versions


def prompts() -> dict[str, str]:
    return {path.name: digest(prompt(path.name)) for path in sorted(shipped("prompts").glob("*.*"))}
