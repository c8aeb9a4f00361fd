"""Render a run again from its record, with no model, and compare the samples by hash."""

import signal

if __name__ == "__main__":  # Ctrl-C waits for the imports to end, where it would give a traceback.
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])

import argparse
from pathlib import Path

from agent import cli


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog=cli.program("replay"), description=__doc__)
    add = parser.add_argument
    add("folder", type=Path, metavar="DIR", help="the run's folder, or an unpacked audit bundle; it is only read")
    add("--id", action="append", default=[], help="replay this item only; may be repeated")
    add("--workers", type=cli.positive, metavar="N", help="items at a time (default: by the cores and the items)")
    add(
        "--strict",
        action="store_true",
        help="also fail on a changed model, prompt, package or commit, or a person's work",
    )
    add(
        "--against",
        type=Path,
        metavar="OTHER",
        help="replay nothing; compare the statuses, plans and audio of two runs",
    )
    add("--output-dir", type=Path, metavar="DIR", help="write each output as it was rendered now, to <id>.wav")
    add = parser.add_argument_group("running the models").add_argument
    add("--rerun-models", action="store_true", help="run the audio models again, and measure distances")
    add("--config", help="take the models from this config (default: the shipped ones that the run had)")
    add = parser.add_argument_group("a run that has no copies of its inputs").add_argument
    add("--input", "--meta", type=Path, metavar="FILE", help="its manifest (default: the paths in each trace)")
    add("--wav-root", type=Path, metavar="DIR", help="where its audio paths start (default: its own folder)")
    return parser


def main(arguments: list[str] | None = None) -> int:
    parser = _parser()
    args = parser.parse_args(arguments)
    if args.config and not args.rerun_models:
        parser.error("--config needs --rerun-models")
    if args.wav_root and not args.input:
        parser.error("--wav-root needs --input")
    from agent.reproduce import command, comparison

    if other := vars(args).pop("against"):
        return comparison.compare(args.folder, other, args.id)
    return command.replay(command.Options(**vars(args)))


if __name__ == "__main__":
    cli.finish(main)
