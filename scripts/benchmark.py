"""Measure the command line from outside, and print each figure beside its target. docs/results.md has the figures."""

import argparse
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import benchmark_install
import benchmark_listening
import benchmark_long
import benchmark_rows
import benchmark_tools
from benchmark_measures import cost, spent
from benchmark_rows import Figure

ROWS = benchmark_rows.ROWS | benchmark_long.ROWS | benchmark_tools.ROWS
ROWS |= benchmark_listening.ROWS | benchmark_install.ROWS
# These need the planner or a fresh install, and so gigabytes of downloads. The last takes half an hour.
APART = ("warm", "install", "first_run", "tools")


def show(figure: Figure) -> None:
    verdict = "met   " if figure.met else "MISSED"
    print(f"{verdict}  {figure.measure}: {figure.value} (target: {figure.target})", flush=True)


def watch(folder: Path, command: Sequence[str]) -> int:
    """Returns the command's status."""
    status = 0
    if command:
        ran = cost(command)
        value = f"{ran.pss_gb:.2f} GB as PSS, {ran.rss_gb:.2f} GB as RSS, over {ran.wall_s:.0f} s"
        show(Figure("Peak memory, all processes", value, "6 GB", ran.pss_gb <= 6))
        status = ran.status
    if not (times := spent(folder)).items_s:
        sys.exit(f"{folder} holds no finished item")
    value = f"{times.median_s:.1f} s, of {len(times.items_s)} items with {times.cached_calls} cached replies"
    value += f"; {times.planner.described(len(times.items_s), sum(times.items_s))}"
    show(Figure("Median time for an item", value, "18 s", times.median_s <= 18))
    outside, model, signal = (each / sum(times.items_s) for each in (times.outside_s, times.model_s, times.signal_s))
    value = f"{outside:.1%}, beside {model:.1%} in models and {signal:.1%} in steps, checks and captions"
    show(Figure("Time outside model and DSP calls", value, "under 10%", outside < 0.1))
    return status


def measure(names: Sequence[str], share: float, **options: object) -> int:
    """Returns 1 if a target was missed."""
    missed = False
    for name in names:
        with tempfile.TemporaryDirectory(prefix="benchmark-") as folder:
            for figure in ROWS[name](Path(folder), share, **options):
                show(figure)
                missed |= not figure.met
    return int(missed)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    rows = parser.add_subparsers(dest="row", required=True)
    add = rows.add_parser("watch", help="run a command, and report on it and on the run that it writes").add_argument
    add("folder", type=Path, metavar="RUN_FOLDER")
    add("command", nargs=argparse.REMAINDER, metavar="-- COMMAND", help="without one, only the folder is read")
    everything = f"all but watch, {', '.join(APART)}"
    for name, text in ({name: row.__doc__ for name, row in ROWS.items()} | {"all": everything}).items():
        add = rows.add_parser(name, help=text).add_argument
        add("--share", type=float, default=1, help="of the full size, for a quick look (default: 1)")
    rows.choices["tools"].add_argument("--only", nargs="+", default=[], metavar="TOOL", help="in place of all")
    args = parser.parse_args()
    if args.row == "watch":
        return watch(args.folder, args.command)
    if args.row == "tools":
        return measure(["tools"], args.share, only=args.only)
    return measure([name for name in ROWS if name not in APART] if args.row == "all" else [args.row], args.share)


if __name__ == "__main__":
    sys.exit(main())
