"""Go from nothing to an MMAE score: check the machine, download, edit a sample and judge it. Run it again to resume."""

import signal

if __name__ == "__main__":  # Ctrl-C waits for the imports to end, where it would give a traceback.
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])

import argparse
import json
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

from agent import cli
from agent.batch import forking
from agent.resources import shipped
from tools.errors import BackendError

if TYPE_CHECKING:
    from agent.challenge.scoring.judge import Judge
    from agent.challenge.scoring.records import Task
    from agent.challenge.scoring.scores import Scores
    from agent.config import Config
    from agent.models.judge import JudgeServer
    from agent.runs.folder import RunFolder

JUDGE_REQUESTS = 16


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog=cli.program("mmae"), description=__doc__)
    add = parser.add_mutually_exclusive_group().add_argument
    add("--sample", type=cli.positive, default=100, metavar="N", help="how many items to score (default: 100)")
    add("--all", dest="sample", action="store_const", const=None, help="score every item")
    add = parser.add_argument
    add("--data", type=Path, metavar="DIR", help="where MMAE is, or is downloaded to (default: in the cache folder)")
    add("--output-dir", type=Path, default=Path("logs/mmae"), metavar="DIR", help="default: logs/mmae")
    add("--workers", type=cli.positive, metavar="N", help="items at a time (default: 8, or 1 with a CPU planner)")
    add("--judge-url", metavar="URL", help="a running judge; otherwise one is started here once the editing is done")
    add("--judge-model", metavar="NAME", help="default: the one model that the server lists")
    add("--prompt", type=Path, metavar="FILE", help="the judge's prompt: MMAE's prompt.py, or TOML (default: ours)")
    cli.add_config_flags(parser)
    return parser


def _main() -> int:
    args = _parser().parse_args()
    forking.prepare(planning=True)
    config = cli.load_config(args)
    from agent import report
    from agent.batch.runner import notify
    from agent.challenge.scoring import benchmark, judge, judge_prompt, overview
    from agent.models.startup import prepared
    from agent.runs.folder import RunFolder
    from tools.backends.llm.servers import serving
    from tools.backends.models import fetch
    from tools.storage import cache_folder, write_text

    notify("1 of 4: checking this machine.")
    prompt, folder = judge_prompt.read(args.prompt), RunFolder(args.output_dir)
    if not (own_judge := None if args.judge_url else _own_judge()):
        judge.connect(args.judge_url, args.judge_model, prompt, config.seed)
    prepared(config, lambda _: None)  # This stops if the models cannot be had. The run says what it does without.

    notify("2 of 4: downloading what is missing.")
    data = (args.data or cache_folder("mmae")).absolute()
    tasks = benchmark.sample(benchmark.tasks_in(data), args.sample, config.seed)
    benchmark.fetch_audio(tasks, data)
    if own_judge:
        fetch(own_judge.model)

    notify(f"3 of 4: editing {len(tasks)} items.")
    remarks = _edit(tasks, data / benchmark.META, config, folder, args.workers)

    notify("4 of 4: judging the edits, and the untouched inputs.")
    with folder.locked(), ExitStack() as stack:
        url = args.judge_url
        if own_judge:
            url = stack.enter_context(
                serving(own_judge, own_judge.model, folder.server_logs / "judge.log", notify)
            ).base_url
        listener = judge.connect(url, args.judge_model, prompt, config.seed)
        scores, identity = (_score(tasks, folder, listener, baseline) for baseline in (None, "identity"))
        report.refresh(folder)
    shown = "\n".join([overview.text(scores, identity, config.seed), "", *remarks])
    write_text(folder.root / "evaluation" / "overview.txt", f"{shown}\n")
    print(shown, f"Each item and its failed rubrics are in {folder.root / 'report.html'}", sep="\n")
    return 0


def _own_judge() -> "JudgeServer":
    """Check now that the judge can run here, since it is needed only after hours of editing."""
    from agent.models import downloads, judge
    from tools.backends.cards import recent_cards_gb
    from tools.backends.llm.servers import require_vllm

    server = judge.placed(judge.read(shipped("configs") / "scoring" / "judge.toml"), recent_cards_gb())
    try:
        require_vllm(server)
        downloads.require_room(server.model)
    except BackendError as error:
        raise BackendError(f"the judge cannot run here, so give --judge-url, or mend this: {error}") from error
    return server


def _edit(tasks: Sequence["Task"], meta: Path, config: "Config", folder: "RunFolder", workers: int | None) -> list[str]:
    """Edit the tasks that are not done yet, and return what a reader of the score should know about the run."""
    from agent.batch import runner
    from agent.runs import manifest

    items = {item.id: item for item in manifest.read(meta)[0]}
    chosen = [items[task.record.id] for task in tasks]
    workers = workers or (8 if config.planner.base_url or config.planner.kind == "vllm" else 1)
    results = runner.run(
        [*items.values()], chosen, config, folder, workers=workers, manifest=meta, with_requirements=False
    )
    remarks = [f"The config was {config.name}."]
    if failed := sum(result.status == "failed" for result in results):
        remarks.append(
            f"{failed} of {len(chosen)} edits failed, and were judged as they stand. A rerun tries them again."
        )
    models = json.loads((folder.root / "run_meta.json").read_bytes())["models"]
    if missing := [name for name, entry in models.items() if "unavailable" in entry]:
        remarks.append(f"The run did without these, for the reasons in run_meta.json: {', '.join(missing)}.")
    return remarks


def _score(tasks: Sequence["Task"], folder: "RunFolder", listener: "Judge", baseline: str | None) -> "Scores":
    from agent.challenge.scoring import outputs, scorer, scores

    place = scores.place(folder.root, baseline)
    scored = scorer.score(tasks, outputs.find(tasks, folder, baseline, listener.seed), listener, place, JUDGE_REQUESTS)
    scored.save(place)
    return scored


if __name__ == "__main__":
    cli.finish(_main)
