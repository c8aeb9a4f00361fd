"""Make .venv with the given extras, and with those that this machine's cards need."""

# This runs before anything is installed, so it uses the standard library alone.
import argparse
import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
import time
import tomllib
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
CPU_TORCH = "2.13.0"
LEAST_GENERATION = 8  # as in tools/backends/cards.py, which cannot be imported yet


class Failed(Exception):
    pass


def extras_for_cards() -> set[str]:
    """vLLM is for the cards on which `--config auto` would start it: those of 12 to 20 GB, and of 48 GB or more."""
    if not shutil.which("nvidia-smi"):
        return set()
    query = ["nvidia-smi", "--query-gpu=memory.total,compute_cap", "--format=csv,noheader,nounits"]
    cards = re.findall(r"^(\S+), (\d+)\.", subprocess.run(query, capture_output=True, text=True).stdout, re.MULTILINE)
    # A card that shares the machine's memory gives no size.
    sizes_mib = [int(mib) if mib.isdecimal() else 0 for mib, major in cards if int(major) >= LEAST_GENERATION]
    if not sizes_mib:
        return set()
    return {"gpu", "vllm"} if max(sizes_mib) >= 45568 or 11776 <= max(sizes_mib) < 22528 else {"gpu"}


class Installer:
    """Each step takes one line of the terminal, and what the package managers print goes to the log."""

    def __init__(self, venv: Path) -> None:
        self.venv, self.log = venv, venv / "setup.log"
        self.python = str(venv / ("Scripts/python.exe" if os.name == "nt" else "bin/python"))

    def install(self, extras: Collection[str]) -> None:
        self.venv.mkdir(exist_ok=True)
        self.log.write_bytes(b"")
        print(f"Installing into {self.venv}", file=sys.stderr)
        if not self._has("pip"):
            self._run("Making the environment", sys.executable, "-m", "venv", str(self.venv))
        self._run("Updating pip", self.python, "-m", "pip", "install", "--upgrade", "pip")
        if sys.dont_write_bytecode:  # Otherwise every start would compile all that it imports.
            self._run("Compiling", self.python, "-m", "compileall", "-q", str(ROOT / "agent"), str(ROOT / "tools"))
        wanted = {*extras, "torch"}
        if sys.platform == "linux" and not wanted & {"gpu", "vllm"} and not self._has("torch"):
            try:
                self._cpu_torch()
            except Failed:
                wanted = set(extras)
                print(
                    f"No CPU build of PyTorch could be had (see {self.log}). "
                    "`scripts/setup torch` tries again, and otherwise takes PyPI's build, which is 4 GB larger.",
                    file=sys.stderr,
                )
        self._pip("Installing the packages", "--editable", f"{ROOT}[{','.join(sorted(wanted))}]".removesuffix("[]"))

    def _cpu_torch(self) -> None:
        """Prefer the sources that pip is set up with, since a machine with a mirror may reach no other."""
        step, listing = "Installing PyTorch for the CPU", [self.python, "-m", "pip", "index", "versions", "torch"]
        if f" {CPU_TORCH}+cpu" in subprocess.run(listing, capture_output=True, text=True).stdout:
            self._pip(step, "--no-deps", f"torch=={CPU_TORCH}+cpu")
        else:
            self._pip("Fetching uv, which knows where PyTorch keeps its builds", "uv>=0.13")
            uv = [self.python, "-m", "uv", "pip", "install", "--python", self.python, "--system-certs"]
            self._run(step, *uv, "--no-deps", "--torch-backend=cpu", f"torch=={CPU_TORCH}")

    def _has(self, package: str) -> bool:
        probe = f"import importlib.util as u; raise SystemExit(not u.find_spec({package!r}))"
        return Path(self.python).exists() and not subprocess.run([self.python, "-I", "-c", probe]).returncode

    def _pip(self, step: str, *arguments: str) -> None:
        """Most modules are never imported, so Python is left to compile each on its first use, if it may keep them."""
        compiling = "--compile" if sys.dont_write_bytecode else "--no-compile"
        self._run(step, self.python, "-m", "pip", "install", compiling, *arguments)

    def _run(self, step: str, *command: str) -> None:
        started, live = time.monotonic(), sys.stderr.isatty()
        print(f"  {step}:", end="", file=sys.stderr, flush=True)
        with self.log.open("ab") as log, subprocess.Popen(command, stdout=log, stderr=log) as process:
            while process.poll() is None:
                if live:
                    line = f"  {step}: {time.monotonic() - started:.0f} s  {''.join(self.ending(1)).strip()}"
                    print(f"\r{line[: shutil.get_terminal_size().columns - 1]}\033[K", end="", file=sys.stderr)
                with suppress(subprocess.TimeoutExpired):
                    process.wait(0.5)
        outcome = "failed" if process.returncode else f"{time.monotonic() - started:.0f} s"
        print(f"\r  {step}: {outcome}\033[K" if live else f" {outcome}", file=sys.stderr)
        if process.returncode:
            raise Failed

    def ending(self, lines: int) -> list[str]:
        return self.log.read_text("utf-8", "replace").splitlines()[-lines:]


def main() -> int:
    project = (ROOT / "pyproject.toml").read_bytes()
    known = tomllib.loads(project.decode())["project"]["optional-dependencies"]
    parser = argparse.ArgumentParser(prog="scripts/setup", description=__doc__)
    parser.add_argument("extras", nargs="*", metavar="EXTRA", help=", ".join(known))
    extras = {name for each in parser.parse_args().extras for name in each.split(",")} | extras_for_cards()
    if unknown := extras - set(known):
        parser.error(f"there is no extra called {', '.join(sorted(unknown))}; there are {', '.join(known)}")
    stamp, identity = ROOT / ".venv/installed.json", f"{ROOT} {hashlib.sha256(project).hexdigest()}"
    had = json.loads(stamp.read_bytes()).get(identity) if stamp.exists() else None
    if had is not None and extras <= set(had):
        return 0
    extras |= set(had or [])
    installer = Installer(ROOT / ".venv")
    try:
        installer.install(extras)
    except Failed:
        print(f"The install failed. The end of {installer.log}:", *installer.ending(12), sep="\n", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("\nStopped. Run it again to carry on.", file=sys.stderr)
        return 130
    stamp.write_text(json.dumps({identity: sorted(extras)}))
    return 0


if __name__ == "__main__":
    sys.exit(main())
