"""Edit audio by instruction: the items of a manifest, one file, or the files of a folder."""

import signal

if __name__ == "__main__":  # Ctrl-C waits for the imports to end, where it would give a traceback.
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])

import argparse
import os
import sys
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from agent import cli
from agent.batch import forking
from agent.runs import manifest, naming
from tools.errors import InputError, readable

if TYPE_CHECKING:
    from agent.plan.steps import Plan
    from agent.runs.files import Request

NOT_VERIFIED = 3
MOST_LISTED = 10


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
    add = parser.add_argument_group("your own files").add_argument
    add(
        "--audio",
        type=Path,
        action="extend",
        nargs="+",
        metavar="PATH",
        help="a file or a folder; several files make one result, as audio1, audio2, ...",
    )
    add("--instruction", action="append", metavar="TEXT", help="repeat it for further rounds")
    _add_output_flags(add)
    add("--keep-attempt", action="store_const", const=True, help="keep the parts that were measured to be wrong too")
    add("--continue", dest="earlier", type=Path, metavar="RUN_FOLDER", help="carry on from it; --id names the item")
    add = parser.add_argument_group("either").add_argument
    add("--plan", type=Path, metavar="FILE", help="apply a saved plan, with no planner")
    _add_run_flags(add)
    add("--debug", action="store_true", help="step through one item in the terminal")
    add("--dry-run", action="store_true", help="show the plan only")
    cli.add_config_flags(parser)
    parser.set_defaults(materials=(), apart=False)
    return parser


def _add_output_flags(add: Callable[..., object]) -> None:
    add("--output", metavar="PATH", help="audio, video, or a folder for each file by itself (default: NAME.edited.EXT)")
    add("--transcript", type=Path, metavar="FILE", help="the first input's corrected words: .txt, .srt, .vtt or .json")
    extra: dict[str, Any] = {"type": Path, "action": "append", "default": [], "metavar": "FILE"}
    add("--subtitles", **extra, help="the output's words: .srt, .vtt, .txt or .json; may be repeated")
    add("--cut-list", **extra, help="the timeline: .xml, .fcpxml, .otio, .edl or .txt; may be repeated")


def _add_run_flags(add: Callable[..., object]) -> None:
    add("--output-dir", type=Path, metavar="DIR", help="the run's folder (default: logs/NAME)")
    add("--track", type=cli.positive, metavar="N", help="the audio track to edit, where a file has several")
    add("--require-verified", action="store_true", help=f"exit with {NOT_VERIFIED} unless every item is verified")


def add_file_flags(parser: argparse.ArgumentParser) -> None:
    """Add the flags that a tool's own command shares with this one."""
    add = parser.add_argument_group("files").add_argument
    _add_output_flags(add)
    _add_run_flags(add)
    add("--workers", type=cli.positive, default=1, metavar="N", help="files at a time (default: 1)")


def with_plan(plan: "Plan", paths: list[Path], materials: list[Path], together: bool, flags: Mapping[str, Any]) -> int:
    """Apply the plan to the files together, or to each by itself. The `materials` follow them as further inputs."""
    if together and len(paths) > 1 and _is_folder(flags["output"]):
        raise InputError("these files make one result, so --output must be a file")
    own = {"plan": plan, "audio": paths, "materials": materials, "apart": len(paths) > 1 and not together}
    return _edit_files(argparse.Namespace(**{**vars(_parser().parse_args([])), **flags, **own}))


def _is_folder(output: str | None) -> bool:
    return bool(output and (os.path.isdir(output) or output.endswith(os.sep)))  # noqa: PTH112 (never raises)


def _edit_manifest(args: argparse.Namespace) -> int:
    items, faults = manifest.read(args.input, args.wav_root, instructed=not (args.plan or args.manifests_only))
    items = [replace(item, track=item.track or args.track) for item in items]
    named = {*map(readable, args.id or []), *(manifest.read_ids(args.ids) if args.ids else [])}
    if args.ids and not named:
        print(f"{args.ids} lists no id, so there is nothing to edit.")
        return 0
    chosen = _chosen(args, items, {name.strip() for name in named})
    _list_faults([*faults, *(item.fault for item in chosen if item.fault)])
    if not chosen or (all(item.fault for item in chosen) and not args.manifests_only):
        raise InputError(f"{args.input} has no item that can be edited")
    if args.manifests_only:
        return _assemble(args, items, chosen, _root(args, args.input))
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

    plan, config, root = _plan(args), cli.load_config(args), _root(args, args.input)
    folder = RunFolder(root, f"shard-{args.shard_id}" if args.num_shards > 1 else "")
    results = runner.run(
        *(items, chosen, config, folder),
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
    return _sum_up(args, [result.status for result in results] + ["unusable lines"] * len(faults), root)


def _list_faults(faults: Sequence[str]) -> None:
    more = [f"... and {len(faults) - MOST_LISTED:,} more"] if len(faults) > MOST_LISTED else []
    for line in (*faults[:MOST_LISTED], *more):
        print(line, file=sys.stderr)


def _root(args: argparse.Namespace, made_for: Path) -> Path:
    """Return the run's folder. `made_for` is the manifest, or the file or folder that is to be written."""
    name = made_for.stem if args.input else made_for.name
    ending = ".plan" if isinstance(args.plan, Path) else "" if args.input else ".run"
    return args.output_dir or naming.default_folder(name, made_for, ending)


def _chosen(args: argparse.Namespace, items: list[manifest.Item], named: set[str]) -> list[manifest.Item]:
    if unknown := named - {item.id.strip() for item in items}:
        raise InputError(f"{args.input} has no item {', '.join(sorted(unknown)[:10])}")
    if args.complexity == "single":
        if not (single := manifest.single_step_ids(args.input)):
            raise InputError(f'{args.input} has no record whose "complexity" is "single"')
        items = [item for item in items if item.id in single]
    return [item for item in items if not named or item.id.strip() in named][: args.limit]


def _assemble(args: argparse.Namespace, items: list[manifest.Item], chosen: list[manifest.Item], root: Path) -> int:
    from agent.batch import runner
    from agent.runs.folder import RunFolder

    statuses = {result.id: result.status for result in runner.assemble(items, RunFolder(root), args.input)}
    if missing := [item.id for item in chosen if item.id not in statuses]:
        print(f"No result yet for {', '.join(missing[:10])}{', ...' if len(missing) > 10 else ''}", file=sys.stderr)
    return _sum_up(args, [statuses.get(item.id, "missing") for item in chosen], root)


def _sum_up(args: argparse.Namespace, outcomes: Sequence[str], root: Path, done: bool = True) -> int:
    counts = Counter(outcomes)
    print(f"{', '.join(f'{number} {outcome}' for outcome, number in counts.items())}. See {root / 'report.html'}")
    return _exit_status(args, done and not counts.keys() & {"failed", "missing", "unusable lines"}, outcomes)


def _exit_status(args: argparse.Namespace, done: bool, statuses: Sequence[str]) -> int:
    if not done:
        return 1
    return NOT_VERIFIED if args.require_verified and set(statuses) != {"verified"} else 0


def _edit_files(args: argparse.Namespace) -> int:
    each_alone = not args.earlier and (args.apart or _is_folder(args.output) or any(map(os.path.isdir, args.audio)))
    planning = bool(args.instruction) and not args.plan
    if not (planning or each_alone):
        forking.from_here()
    elif not (args.debug or args.dry_run):
        forking.prepare(planning)
    from agent.runs import files
    from agent.runs.folder import RunFolder

    output = Path(args.output) if args.output else None
    request = files.Request(
        args.instruction or [], bool(args.plan), args.track, output, args.subtitles, args.cut_list, args.materials
    )
    if args.transcript and (each_alone or args.earlier or args.debug or args.dry_run):
        raise InputError(
            "--transcript goes with one recording, and not with a folder, --continue, --debug or --dry-run"
        )
    request = replace(request, transcript=args.transcript)
    if args.earlier:
        is_shared = not args.output_dir and (args.earlier / "run_meta.json").is_file()
        with RunFolder(args.earlier).continuing(partial(print, file=sys.stderr)) if is_shared else nullcontext():
            return _edit_file(args, files.continued(args.earlier, args.id and readable(args.id[0]), request))
    if not each_alone:
        return _edit_file(args, files.together(args.audio, request))
    recordings, folder, others = files.in_folders(args.audio, request)
    if others:
        names = readable(", ".join(path.name for path in others[:10])) + (", ..." if len(others) > 10 else "")
        print(f"Passed over, as they are no audio or video files: {names}", file=sys.stderr)
    return _edit_folder(args, recordings, folder, request)


def _edit_file(args: argparse.Namespace, item: manifest.Item) -> int:
    assert item.outputs
    name = item.outputs.paths[0].name
    if args.debug or args.dry_run:
        return _examine(args, [item], name, item.outputs.audio)
    from agent.batch import runner
    from agent.runs import summary
    from agent.runs.folder import RunFolder
    from agent.session import finished_item

    plan, config = _plan(args), cli.load_config(args, one_file=True)
    if item.earlier:
        config = config.model_copy(update={"defaults": item.earlier.defaults})
    is_next = args.earlier and not args.output_dir
    folder = RunFolder(finished_item.next_folder(args.earlier) if is_next else _root(args, item.outputs.paths[0]))
    (result,) = runner.run([item], [item], config, folder, again=True, one_file=True, plan=plan)
    done = summary.is_whole(result, item.outputs)
    print(summary.for_file(result, item.outputs), file=sys.stdout if done else sys.stderr)
    print(f"Run folder: {readable(str(args.earlier if is_next else folder.root))}", file=sys.stderr)
    return _exit_status(args, done, [result.status])


def _edit_folder(args: argparse.Namespace, recordings: list[Path], output: Path, request: "Request") -> int:
    if args.debug:
        raise InputError("--debug takes one file, and no folder")
    if args.dry_run:
        items = [request.item(readable(path.name), [path]) for path in recordings[: args.limit]]
        return _examine(args, items, output.name, output)

    from agent.batch import runner
    from agent.runs import files, summary
    from agent.runs.folder import RunFolder

    plan, config = _plan(args), cli.load_config(args, one_file=True)
    folder = RunFolder(_root(args, output.resolve()))
    items = files.one_by_one(recordings, output, request, folder.ledger)
    chosen = items[: args.limit]
    for item in chosen:
        if item.outputs and not item.outputs.paths[0].name.startswith(f"{item.paths[0].stem}."):
            print(readable(f"{item.paths[0].name} goes by {item.id}, since {output} has another file of its name."))
    results = runner.run(items, chosen, config, folder, workers=args.workers, plan=plan, with_requirements=False)
    done = True
    for item, result in zip(chosen, results, strict=True):
        assert item.outputs
        done &= (is_whole := summary.is_whole(result, item.outputs))
        told = summary.lines(result) if result.status != "verified" else [f"- {text}" for text in result.notes]
        print(f"{result.id}: {result.status}{'' if is_whole else ', not written'}", *told, sep="\n  ")
    print(f"Wrote {sum(len(result.written) for result in results)} file(s) to {readable(str(output))}.")
    return _sum_up(args, [result.status for result in results], folder.root, done)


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
    """Return the plan to apply in place of the planner's, which is empty where files are only to be written."""
    from agent.plan import plan_file
    from agent.plan.steps import Plan

    if isinstance(args.plan, Plan):
        return args.plan
    return plan_file.read(args.plan) if args.plan else None if args.input or args.instruction else Plan()


def _main() -> int:
    parser = _parser()
    args = parser.parse_args()
    has_extras = args.subtitles or args.cut_list
    if args.debug + args.dry_run + args.manifests_only + bool(args.ray_address) > 1:
        parser.error("give only one of --debug, --dry-run, --manifests-only and --ray-address")
    if (args.debug or args.dry_run) and (has_extras or args.earlier or args.require_verified):
        parser.error("--debug and --dry-run do not go with --subtitles, --cut-list, --continue or --require-verified")
    if not 0 <= args.shard_id < args.num_shards:
        parser.error(f"with --num-shards {args.num_shards}, --shard-id goes from 0 to {args.num_shards - 1}")
    if args.input and not (
        args.audio or args.instruction or args.output or args.earlier or has_extras or args.transcript
    ):
        return _edit_manifest(args)
    if args.earlier:
        if args.input or args.audio or args.plan or args.track or args.ids or len(args.id or []) > 1:
            parser.error("--continue takes its audio, track and plan from the run, and at most one --id")
        if not (args.instruction or args.output or has_extras):
            parser.error("--continue needs --instruction, or something to write")
    elif not (args.audio and (args.instruction or args.plan or has_extras)) or args.input or args.id or args.ids:
        parser.error("give either --input, or --audio with --instruction or --plan, or with --subtitles alone")
    if args.num_shards > 1 or args.manifests_only or args.ray_address:
        parser.error("--num-shards, --manifests-only and --ray-address need --input")
    return _edit_files(args)


if __name__ == "__main__":
    cli.finish(_main)
