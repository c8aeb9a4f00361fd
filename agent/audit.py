"""Check an entrant's audit bundle and upload against the rules. It needs no model, and runs no code from the bundle."""

import argparse
from pathlib import Path

from agent import cli


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog=cli.program("audit"), description=__doc__)
    add = parser.add_argument
    add("bundle", type=Path, metavar="AUDIT_TAR", help="the bundle that `submit` wrote")
    add("--input", "--meta", type=Path, required=True, metavar="FILE", help="the official manifest")
    add("--wav-root", type=Path, metavar="DIR", help="where its audio paths start (default: its own folder)")
    add("--upload", type=Path, metavar="FILE", help="the submission.tar that was scored")
    add("--output-dir", type=Path, metavar="DIR", help="a new folder for the findings (default: in logs/)")
    add("--workers", type=cli.positive, metavar="N", help="items at a time (default: by the cores and the items)")
    args = parser.parse_args(arguments)

    from agent.auditing import command

    return command.audit(args.bundle, args.input, args.wav_root, args.upload, args.output_dir, args.workers)


if __name__ == "__main__":
    cli.finish(main)
