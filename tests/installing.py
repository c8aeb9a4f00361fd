"""Install the project outside the checkout, as a user would."""

import os
import shutil
import site
import subprocess
import sys

from harness import ROOT


def alone():
    """Return an environment in which nothing leads to the checkout."""
    return {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}


def copied(folder):
    return shutil.copytree(ROOT, folder / "copy", ignore=shutil.ignore_patterns(".*", "logs", "tests", "__pycache__"))


def installed(package, folder):
    """Return the Python of a new environment that has the package, and borrows its dependencies from this one."""
    python = folder / "env/bin/python"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder / "env"], check=True)
    subprocess.run([sys.executable, "-m", "pip", "--python", python, "install", "--no-deps", package], check=True)
    # A folder that is added this way has its own .pth files ignored, so the checkout is not found through them.
    (packages,) = folder.glob("env/lib/*/site-packages")
    (packages / "borrowed.pth").write_text(site.getsitepackages()[0])
    is_own = "import agent, sys; assert agent.__file__.startswith(sys.prefix)"
    subprocess.run([python, "-c", is_own], cwd=folder, env=alone(), check=True)
    return python
