"""Edit audio by instruction: the items of a manifest, or one file."""

import signal

if __name__ == "__main__":  # Ctrl-C waits for the imports to end, where it would give a traceback.
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])

import argparse
import sys
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

from agent import cli
from agent.batch import forking
from agent.runs import manifest
from tools.errors import InputError, readable

if TYPE_CHECKING:
    from agent.plan.steps import Plan


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog=cli.program("run"), description=__doc__)
    add = parser.add_argument_group("a manifest").add_argument
    add("--input", "--meta", type=Path, metavar="FILE", help="JSON lines, or a JSON list")
    add("--wav-root", type=Path, metavar="DIR", help="where its audio paths start (default: its own folder)")
    add("--id", action="append", help="edit this item only, even if it is done; may be repeated")
    add("--ids", type=Path, metavar="FILE", help="the same for each id in FILE, one to a line")
    add("--limit", type=cli.positive, metavar="N", help="edit the first N items only")
    add("--workers", type=cli.positive, default=1, metavar="N", help="items at a time (default: 1)")
    add("--complexity", choices=("single", "all"), default="all", help="choose by MMAE's label (default: all)")
    add = parser.add_argument_group("several machines").add_argument
    add("--num-shards", type=cli.positive, default=1, metavar="N", help="how many runs share the items and the folder")
    add("--shard-id", type=int, default=0, metavar="K", help="which of them this is, from 0")
    add("--manifests-only", action="store_true", help="edit nothing; write the submission from what is done")
    add(
        "--ray-address",
        metavar="ADDRESS",
        help="a running Ray cluster, as HOST:PORT or auto; --workers is for each node",
    )
    add = parser.add_argument_group("one file").add_argument
    add("--audio", type=Path, action="extend", nargs="+", metavar="FILE", help="several are audio1, audio2, ...")
    add("--instruction", action="append", metavar="TEXT", help="repeat it for further rounds")
    add("--output", type=Path, metavar="FILE", help="default: NAME.edited.EXT beside the input")
    add = parser.add_argument_group("either").add_argument
    add("--output-dir", type=Path, metavar="DIR", help="the run's folder (default: logs/NAME)")
    add("--plan", type=Path, metavar="FILE", help="apply a saved plan, with no planner")
    add("--track", type=cli.positive, metavar="N", help="the audio track to edit, where a file has several")
    add("--debug", action="store_true", help="step through one item in the terminal")
    add("--dry-run", action="store_true", help="show the plan only")
    cli.add_config_flags(parser)
    return parser


def _edit_manifest(args: argparse.Namespace) -> int:
    items, faults = manifest.read(args.input, args.wav_root, instructed=not (args.plan or args.manifests_only))
    items = [replace(item, track=item.track or args.track) for item in items]
    named = {*map(readable, args.id or []), *(manifest.read_ids(args.ids) if args.ids else [])}
    if args.ids and not named:
        print(f"{args.ids} lists no id, so there is nothing to edit.")
        return 0
    chosen = _chosen(args, items, {name.strip() for name in named})
    for fault in [*faults, *(item.fault for item in chosen if item.fault)]:
        print(fault, file=sys.stderr)
    if not chosen or (all(item.fault for item in chosen) and not args.manifests_only):
        raise InputError(f"{args.input} has no item that can be edited")
    root = args.output_dir or Path("logs", args.input.stem + (".plan" if args.plan else ""))
    if args.manifests_only:
        return _assemble(args.input, items, chosen, root)
    if not (chosen := chosen[args.shard_id :: args.num_shards]):
        print(f"There are too few items for shard {args.shard_id} to have one.")
        return 0
    if args.debug and len(chosen) > 1:
        raise InputError(f"--debug takes one item, and {len(chosen)} are chosen. Name one with --id")
    if args.debug or args.dry_run:
        return _examine(args, chosen, args.input.stem, None)
    if not args.ray_address:
        forking.prepare(not args.plan, min(args.workers, len(chosen)))
    from agent.batch import runner
    from agent.runs import summary
    from agent.runs.folder import RunFolder

    folder, plan = RunFolder(root, f"shard-{args.shard_id}" if args.num_shards > 1 else ""), _plan(args)
    results = runner.run(
        *(items, chosen, cli.load_config(args), folder),
        workers=args.workers,
        again=bool(named),
        plan=plan,
        manifest=args.input,
        ray_address=args.ray_address,
        with_requirements=False,
    )
    if len(results) <= 10:
        for result in results:
            print(f"{result.id}: {result.status}", *summary.lines(result), sep="\n  ")
    return _sum_up([result.status for result in results] + ["unusable lines"] * len(faults), root)


def _chosen(args: argparse.Namespace, items: list[manifest.Item], named: set[str]) -> list[manifest.Item]:
    if unknown := named - {item.id.strip() for item in items}:
        raise InputError(f"{args.input} has no item {', '.join(sorted(unknown)[:10])}")
    if args.complexity == "single":
        if not (single := manifest.single_step_ids(args.input)):
            raise InputError(f'{args.input} has no record whose "complexity" is "single"')
        items = [item for item in items if item.id in single]
    return [item for item in items if not named or item.id.strip() in named][: args.limit]


def _assemble(path: Path, items: list[manifest.Item], chosen: list[manifest.Item], root: Path) -> int:
    from agent.batch import runner
    from agent.runs.folder import RunFolder

    statuses = {result.id: result.status for result in runner.assemble(items, RunFolder(root), path)}
    if missing := [item.id for item in chosen if item.id not in statuses]:
        print(f"No result yet for {', '.join(missing[:10])}{', ...' if len(missing) > 10 else ''}", file=sys.stderr)
    return _sum_up([statuses.get(item.id, "missing") for item in chosen], root)


def _sum_up(outcomes: Sequence[str], root: Path) -> int:
    counts = Counter(outcomes)
    print(f"{', '.join(f'{number} {outcome}' for outcome, number in counts.items())}. See {root / 'report.html'}")
    return int(bool(counts.keys() & {"failed", "missing", "unusable lines"}))


def _edit_file(args: argparse.Namespace) -> int:
    if (item := manifest.checked("edit", args.audio, args.instruction or [], not args.plan, args.track)).fault:
        raise InputError(item.fault)
    output = _output(args.output, args.audio)
    if args.debug or args.dry_run:
        return _examine(args, [item], output.name, output)
    forking.prepare(not args.plan)
    from agent.batch import runner
    from agent.runs import summary
    from agent.runs.folder import RunFolder

    folder = RunFolder(args.output_dir or Path("logs", output.name + (".plan" if args.plan else ".run")))
    plan, config = _plan(args), cli.load_config(args, one_file=True)
    (result,) = runner.run([item], [item], config, folder, again=True, output=output, plan=plan)
    done = summary.has_edit(result) or result.status == "answered"
    print(summary.for_file(result, output), file=sys.stdout if done else sys.stderr)
    return int(not done)


def _examine(args: argparse.Namespace, items: list[manifest.Item], name: str, output: Path | None) -> int:
    from agent import debug
    from agent.runs.folder import RunFolder

    plan, config = _plan(args), cli.load_config(args, one_file=bool(output))
    if args.dry_run:
        return debug.dry_run(items, config, plan, bool(output))
    folder = RunFolder(args.output_dir or Path("logs", f"{name}.debug"))
    folder.reserve(debugging=True)
    return debug.main(items[0], config, folder, output, plan)


def _plan(args: argparse.Namespace) -> "Plan | None":
    from agent.plan import plan_file

    return plan_file.read(args.plan) if args.plan else None


def _output(named: Path | None, inputs: list[Path]) -> Path:
    from tools.audio.writing import SUFFIXES, check_output

    if named is None:
        suffix = inputs[0].suffix if inputs[0].suffix.lower() in SUFFIXES else ".wav"
        names = (inputs[0].with_name(f"{inputs[0].stem}.edited{f'-{n}' if n > 1 else ''}{suffix}") for n in count(1))
        return next(name for name in names if not name.exists())
    check_output(named, inputs)
    return named


def _main() -> int:
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT])
    parser = _parser()
    args = parser.parse_args()
    if args.debug + args.dry_run + args.manifests_only + bool(args.ray_address) > 1:
        parser.error("give only one of --debug, --dry-run, --manifests-only and --ray-address")
    if not 0 <= args.shard_id < args.num_shards:
        parser.error(f"with --num-shards {args.num_shards}, --shard-id goes from 0 to {args.num_shards - 1}")
    if args.input and not (args.audio or args.instruction or args.output):
        return _edit_manifest(args)
    if not (args.audio and (args.instruction or args.plan)) or args.input or args.id or args.ids:
        parser.error("give either --input, or --audio with --instruction or --plan")
    if args.num_shards > 1 or args.manifests_only or args.ray_address:
        parser.error("--num-shards, --manifests-only and --ray-address need --input")
    return _edit_file(args)


if __name__ == "__main__":
    cli.finish(_main)
