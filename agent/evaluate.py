"""Score a run against MMAE's rubrics through a judge server, or compare two scored runs."""

import signal

if __name__ == "__main__":  # Ctrl-C waits for the imports to end, where it would give a traceback.
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from agent import cli
from tools.errors import InputError

if TYPE_CHECKING:
    from agent.challenge.scoring.scores import Scores

BASELINES = ("identity", "noise")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog=cli.program("evaluate"), description=__doc__)
    add = parser.add_argument
    add("folder", type=Path, metavar="DIR", help="the run's folder; the scores go in DIR/evaluation")
    add("--meta", type=Path, metavar="FILE", help="MMAE-meta.json, or any manifest with rubrics")
    add("--wav-root", type=Path, metavar="DIR", help="where its audio paths start (default: its own folder)")
    add("--judge-url", metavar="URL", help="as scripts/serve --judge prints it; a key goes in AGENT_JUDGE_API_KEY")
    add("--judge-model", metavar="NAME", help="default: the one model that the server lists")
    add("--prompt", type=Path, metavar="FILE", help="the judge's prompt: MMAE's prompt.py, or TOML (default: ours)")
    add("--workers", type=cli.positive, default=16, metavar="N", help="requests at a time (default: 16)")
    add("--seed", type=int, default=0, help="of the judge's sampling, the noise and the intervals (default: 0)")
    add("--skip-missing", action="store_true", help="leave out the items that DIR has no output for; else they score 0")
    add("--baseline", choices=BASELINES, help="score the input, or noise, in place of the outputs")
    add("--compare", metavar="OTHER", help="a scored run's folder, or a baseline that was scored in DIR")
    return parser


def _score(args: argparse.Namespace) -> "Scores":
    from agent import report
    from agent.challenge.scoring import judge, judge_prompt, outputs, records, scorer, scores
    from agent.runs.folder import RunFolder

    folder, place = RunFolder(args.folder), scores.place(args.folder, args.baseline)
    tasks, prompt = records.read(args.meta, args.wav_root), judge_prompt.read(args.prompt)
    if not args.baseline and not folder.root.is_dir():
        raise InputError(f"{folder.root}: no such folder")
    if args.skip_missing and not (tasks := [task for task in tasks if folder.audio(task.record.id).is_file()]):
        raise InputError(f"{folder.root / 'audio'} holds no output for any item of --meta")
    with folder.locked():
        files = outputs.find(tasks, folder, args.baseline, args.seed)
        listener = judge.connect(args.judge_url, args.judge_model, prompt, args.seed)
        scored = scorer.score(tasks, files, listener, place, args.workers)
        scored.save(place)
        if not args.baseline:
            report.refresh(folder)
    print(scorer.summary(scored), f"The ids that are no exact match are in {place / 'failed.txt'}", sep="\n")
    return scored


def _stored(run: Path, baseline: str | None) -> "Scores":
    from agent.challenge.scoring import scores
    from agent.runs.folder import RunFolder

    stored = scores.load(scores.place(run, baseline))
    for item in stored.items:
        if not baseline and item.output != scores.file_hash(RunFolder(run).audio(item.id)):
            raise InputError(f"{run}: the output of {item.id} changed since it was scored. Score the run again")
    return stored


def _main() -> int:
    parser = _parser()
    args = parser.parse_args()
    if bool(args.meta) != bool(args.judge_url) or not (args.meta or args.compare):
        parser.error("give --meta with --judge-url to score, or --compare to compare, or both")
    if args.seed < 0:
        parser.error("--seed cannot be negative")
    other = None
    if args.compare:  # Load this first, so that a wrong name is not found out hours later.
        other = _stored(args.folder, args.compare) if args.compare in BASELINES else _stored(Path(args.compare), None)
    this = _score(args) if args.meta else _stored(args.folder, args.baseline)
    if other:
        from agent.challenge.scoring import comparison, scores
        from tools.storage import write_text

        compared = comparison.compare(this, other, args.compare, args.seed)
        write_text(scores.place(args.folder, args.baseline) / "comparison.json", compared.model_dump_json(indent=1))
        print(compared)
    return 0


if __name__ == "__main__":
    cli.finish(_main)
