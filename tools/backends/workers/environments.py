"""Install a separate Python environment for a model whose pinned dependencies clash with ours."""

import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from tools.backends.models import Settings
from tools.errors import BackendError
from tools.storage import cache_folder, digest


class Environment(Settings):
    python: str  # its version, such as "3.12"
    installs: list[list[str]]  # the arguments of each `pip install`, in turn
    disk_gb: float = 8

    @property
    def folder(self) -> Path:
        return cache_folder("environments") / digest(self.python, self.installs)[:16]

    @property
    def installed(self) -> bool:
        return (self.folder / "installed").exists()

    def interpreter(self) -> str:
        """Return the first Python of this version that runs. A pyenv shim is on the PATH even when it cannot."""
        ours, name = f"{sys.version_info.major}.{sys.version_info.minor}", f"python{self.python}"
        on_path = (shutil.which(name, path=folder) for folder in os.get_exec_path())
        found = [*([sys.executable] if self.python == ours else []), *filter(None, on_path)]
        for python in found:
            with suppress(OSError):
                if not subprocess.run([python, "-c", "import ensurepip, venv"], capture_output=True).returncode:
                    return python
        if found:
            raise BackendError(
                f"{found[0]} does not run, or lacks its venv module. Install {name}-venv, or with pyenv, "
                f"add {self.python} to `pyenv global`"
            )
        raise BackendError(f"{name} is not on the PATH: install it, with its venv module")


def ensure(environment: Environment, name: str, notify: Callable[[str], None]) -> str:
    """Install the environment if needed, and return its Python. A half-installed one is made again."""
    from filelock import FileLock

    folder, log = environment.folder, environment.folder.with_suffix(".log")
    python = str(folder / "bin/python")
    with FileLock(folder.with_suffix(".lock")):
        if environment.installed:
            return python
        commands = [[environment.interpreter(), "-m", "venv", "--clear", str(folder)]]
        commands += [[python, "-m", "pip", "install", *arguments] for arguments in environment.installs]
        notify(f"Installing the environment of the {name} (log: {log}).")
        with log.open("wb") as output:
            failed = any(
                subprocess.run(each, stdout=output, stderr=output, check=False).returncode for each in commands
            )
        if failed:
            ending = "\n".join(log.read_text("utf-8", "replace").splitlines()[-6:])
            raise BackendError(f"the environment of the {name} could not be installed. The end of {log}:\n{ending}")
        (folder / "installed").touch()
    return python
