"""The measures of a fresh checkout, with empty caches. They download gigabytes."""

import json
import os
import re
import shutil
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from benchmark_rows import ROOT, Figure

EXAMPLES = ROOT / "examples/test.jsonl"
# Each phase begins with the first words that the user sees of it.
PHASES = {
    "Downloading": "downloading",
    "Converting": "converting the planner",
    "Starting": "starting the models",
    "The planner reads": "reading the prompts",
    "Editing": "editing",
}


def install(folder: Path, share: float) -> Iterator[Figure]:
    """scripts/setup in a fresh checkout: its time, and the size of .venv"""
    yield from _installed(folder)[1]


def first_run(folder: Path, share: float) -> Iterator[Figure]:
    """a fresh checkout up to the examples edited, phase by phase"""
    install_s, figures = _installed(folder)
    yield from figures
    phases_s = _timed(folder, ["scripts/run", "--input", "examples/test.jsonl"], "checking what is missing")
    results = (folder / "checkout/logs/test/items").glob("*/result.json")
    statuses = Counter(json.loads(path.read_bytes())["status"] for path in results)
    edited = statuses["verified"] + statuses["unverified"] == len(EXAMPLES.read_text("utf-8").splitlines())
    yield Figure("The examples", _listed(statuses, "{1} {0}"), "all edited", edited)
    total_s = install_s + sum(phases_s.values())
    value = f"{total_s:.0f} s ({_listed({'installing': install_s} | phases_s, '{0} {1:.0f}')})"
    yield Figure("Fresh checkout to the examples edited", value, "360 s", total_s <= 360)
    sizes_gb = {name: _size_gb(folder / name) for name in ("checkout", "hub", "cache")}
    value = f"{sum(sizes_gb.values()):.1f} GB ({_listed(sizes_gb, '{0} {1:.1f}')})"
    yield Figure("Disk after the first run", value, "20 GB, as the README says", sum(sizes_gb.values()) <= 20)


def _installed(folder: Path) -> tuple[float, list[Figure]]:
    ignored = shutil.ignore_patterns(".*", "logs", "__pycache__")
    venv = shutil.copytree(ROOT, folder / "checkout", ignore=ignored) / ".venv"
    taken_s = sum(_timed(folder, ["scripts/setup"], "installing").values())
    names = [path.name.partition("-")[0] for path in venv.glob("lib/*/site-packages/*.dist-info")]
    cuda = sum(bool(re.match("nvidia|cuda|triton", name)) for name in names)
    size_gb, torch = _size_gb(venv), "with" if "torch" in names else "without"
    value = f"{size_gb:.2f} GB {torch} PyTorch, and {cuda} of its {len(names)} packages are for CUDA"
    return taken_s, [
        Figure("Size of .venv", value, "3 GB and no CUDA, without a card", size_gb <= 3 and not cuda),
        Figure("Time for scripts/setup", f"{taken_s:.0f} s", "120 s, a third of the first run", taken_s <= 120),
    ]


def _timed(folder: Path, command: Sequence[str], phase: str) -> dict[str, float]:
    """Run a command in the checkout, and return the seconds of each phase. `phase` names the first."""
    env = {name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "HF_HUB_CACHE")}
    env |= {"HF_HOME": str(folder / "hub"), "AGENT_CACHE_DIR": str(folder / "cache"), "PIP_NO_CACHE_DIR": "1"}
    phases_s, shown, since = dict[str, float](), "", time.monotonic()
    pipe = subprocess.PIPE
    with subprocess.Popen(command, cwd=folder / "checkout", env=env, stdout=pipe, stderr=subprocess.STDOUT) as process:
        assert process.stdout
        while True:
            text = os.read(process.stdout.fileno(), 65536).decode(errors="replace")
            phases_s[phase] = phases_s.get(phase, 0) + (now := time.monotonic()) - since
            if not text:
                break
            shown, since = shown + text, now
            if begun := re.findall(rf"(?:^|[\r\n])({'|'.join(PHASES)})", text):
                phase = PHASES[begun[-1]]
    if process.returncode and phase != PHASES["Editing"]:  # An item that failed is reported as a figure.
        sys.exit(f"{' '.join(command)} ended with {process.returncode}:\n{shown[-2000:]}")
    return phases_s


def _size_gb(folder: Path) -> float:
    """Count the blocks on disk, as `du` does."""
    return sum(path.lstat().st_blocks for path in folder.rglob("*")) * 512 / 1e9


def _listed(values: dict[str, float] | Counter[str], layout: str) -> str:
    return ", ".join(layout.format(*pair) for pair in values.items())


ROWS = {row.__name__: row for row in (install, first_run)}
