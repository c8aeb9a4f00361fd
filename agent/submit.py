"""Check a run against the challenge's rules, then write the upload, the audit bundle and a draft system description."""

import signal

if __name__ == "__main__":  # Ctrl-C waits for the imports to end, where it would give a traceback.
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])

import argparse
from pathlib import Path

from agent import cli


def _declaration(text: str) -> tuple[str, Path]:
    role, _, file = text.partition("=")
    if not role or not file:
        raise argparse.ArgumentTypeError(f"{text!r} is not ROLE=FILE, such as planner=weights.toml")
    return role, Path(file).expanduser()


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog=cli.program("submit"), description=__doc__)
    add = parser.add_argument
    add("folder", type=Path, metavar="DIR", help="the run's folder")
    add("--input", "--meta", type=Path, metavar="FILE", help="the official manifest, to compare each item with")
    add("--wav-root", type=Path, metavar="DIR", help="where its audio paths start (default: its own folder)")
    add("--output-dir", type=Path, metavar="DIR", help="default: DIR/upload")
    add(
        "--weights",
        type=_declaration,
        action="append",
        default=[],
        metavar="ROLE=FILE",
        help="the public weights behind the planner's or the captioner's server, if the run did not start it: "
        "a TOML file with id, revision, licence, released and evidence",
    )
    return parser


def main(arguments: list[str] | None = None) -> int:
    args = _parser().parse_args(arguments)
    from agent.challenge.submission import command

    out = args.output_dir or args.folder / "upload"
    return command.submit(args.folder, out, args.input, dict(args.weights), args.wav_root)


if __name__ == "__main__":
    cli.finish(main)
