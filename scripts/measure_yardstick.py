"""Build, edit and score the yardstick's tasks, pooled over seeds. docs/results.md has the commands."""

import argparse
import json
import statistics
import subprocess
import sys
from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from written_plans import Rounds, written_plan

from agent import config
from agent.judging.assessment import without_rubric
from agent.models.clients import Models
from agent.models.startup import reply_cache
from agent.plan.steps import Proposal
from agent.runs import manifest
from agent.runs.folder import ItemResult, RunFolder
from agent.runs.item import Job, process
from agent.session.session import Session
from tools.backends.workers.launch import launch
from tools.media import sound_library

SPEAKING = ("replace_word", "add_speech", "change_voice")  # families that are shown beside the groups
HARD = ("scene", "hide_words", "arrange", "chain")


@dataclass
class WrittenPlan:
    rounds: Rounds

    def __call__(self, session: Session, instructions: Sequence[str]) -> None:
        renderer, rendering = session.renderer, session.outcome.rendering
        for number, steps in enumerate(self.rounds, 1):
            patch = [
                Proposal(meets="", tool=tool, on=args.get("on"), args={k: v for k, v in args.items() if k != "on"})
                for tool, args in steps
            ]
            rendering = renderer.render(rendering.plan.patched(patch, number))
        session.outcome = without_rubric(rendering)


def edit_with_written_plans(
    tasks: list[Any], phrasings: Path, path: Path, folder: RunFolder, name: str, sounds: Path
) -> None:
    entries, seen = json.loads(phrasings.read_text("utf-8")), Counter[str]()
    settings, items = config.load(name)[0], {item.id: item for item in manifest.read(path)[0]}
    found = sound_library.read(sounds)
    with ExitStack() as servers:
        workers, _ = launch(settings.backends, folder.root / "servers", servers, print)
        for task in tasks:
            number = seen[task.family] % len(entries[task.family])
            seen[task.family] += 1
            plan = WrittenPlan(written_plan(task.family, entries[task.family][number] | task.case.slots))
            job = Job(settings, folder, Models(None, workers, reply_cache(settings), library=found), driver=plan)
            process(items[task.id], job)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags go to agent.run.")
    parser.add_argument("yardstick", type=Path, help="the folder that holds yardstick.py")
    parser.add_argument("work", type=Path, help="a folder for the tasks and the run")
    parser.add_argument("--only", nargs="+", help="groups or families")
    parser.add_argument("--skip", nargs="+", default=[], help="groups or families")
    parser.add_argument("--seeds", nargs="+", default=["1", "2", "3"])
    parser.add_argument("--phrasings", type=Path, help="other wordings")
    parser.add_argument("--config", default="small")
    parser.add_argument("--written", action="store_true", help="use the plans in written_plans.py, and no planner")
    args, passed_on = parser.parse_known_args()
    sys.path[0] = str(args.yardstick)
    import yardstick

    phrasings, tasks, lines = args.phrasings or args.yardstick / "phrasings.json", [], []
    for seed in args.seeds:
        audio = args.yardstick.parent / "audio"
        drawn = argparse.Namespace(seed=seed, only=args.only, audio=audio, phrasings=phrasings, folder=args.work)
        tasks += [task for task in yardstick.tasks(drawn) if not {task.family, task.group} & set(args.skip)]
        yardstick.build(drawn)
        lines += (args.work / "test.jsonl").read_text("utf-8").splitlines(keepends=True)
    ids, path, folder = {task.id for task in tasks}, args.work / "test.jsonl", RunFolder(args.work / "run")
    path.write_text("".join(line for line in lines if json.loads(line)["id"] in ids), "utf-8")
    sounds = args.yardstick.parent / "audio/sound"
    flags = ["--input", str(path), "--config", args.config, "--sound-library", str(sounds), *passed_on]
    if args.written:
        edit_with_written_plans(tasks, phrasings, path, folder, args.config, sounds)
    else:
        edit(folder, flags)
    passes = report(yardstick, tasks, folder)
    if args.written:
        return
    # The others had one attempt a round, and so would come out the same.
    repaired = [task for task in tasks if result_of(task, folder).totals.attempts > len(task.rounds)]
    once = RunFolder(args.work / "unrepaired")
    if repaired:
        edit(once, [*flags, "--max-attempts=1", *(f"--id={task.id}" for task in repaired)])
    before = passes | {task.id: not failed_rubrics(yardstick, task, once) for task in repaired}
    fixed, broken = (sum(a[key] > b[key] for key in passes) for a, b in ((passes, before), (before, passes)))
    print(f"without revision: EMR {share(list(before.values()))}")
    print(f"revision was tried on {len(repaired)}, fixed {fixed} and broke {broken}")


def edit(folder: RunFolder, flags: list[str]) -> None:
    subprocess.run([sys.executable, "-m", "agent.run", "--output-dir", str(folder.root), *flags], check=False)


def result_of(task: Any, folder: RunFolder) -> ItemResult:
    result = folder.result(task.id)
    assert result, f"{task.id} was not edited"
    return result


def failed_rubrics(yardstick: Any, task: Any, folder: RunFolder) -> list[str]:
    follow, keep = yardstick.judge(task, yardstick.output_of(task, str(folder.root)))
    return [name for name, passed in (follow | keep).items() if not passed]


def share(passes: Sequence[bool]) -> str:
    return f"{100 * sum(passes) / (len(passes) or 1):5.1f}  ({sum(passes)} of {len(passes)})"


def report(yardstick: Any, tasks: list[Any], folder: RunFolder) -> dict[str, bool]:
    passes, results = {}, {task.id: result_of(task, folder) for task in tasks}
    for task in tasks:
        failed, result = failed_rubrics(yardstick, task, folder), results[task.id]
        if task.group == "absent" and result.status == "verified":
            failed.append("must not be verified")
        passes[task.id] = not failed
        if failed or result.status != "verified":
            print(task.id, task.family, result.status, failed or "passes", task.rounds, result.changes, result.notes)
    for name in [*dict.fromkeys(task.group for task in tasks), *SPEAKING]:
        if own := [passes[task.id] for task in tasks if name in (task.group, task.family)]:
            print(f"{name:12} EMR {share(own)}")
    if unlayered := [passes[task.id] for task in tasks if task.group != "layers" and task.family in HARD]:
        print(f"{'not layers':12} EMR {share(unlayered)}")
    print(f"{'all':12} EMR {share(list(passes.values()))}")
    verified = {key: result.status == "verified" for key, result in results.items()}
    print(f"verified that pass:    {share([passes[key] for key in passes if verified[key]])}")
    print(f"passes marked verified: {share([verified[key] for key in passes if passes[key]])}")
    print(f"median {statistics.median(result.seconds for result in results.values()):.1f} s an item")
    return passes


if __name__ == "__main__":
    main()
