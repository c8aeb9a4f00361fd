"""Turn a run's outputs into scores."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from agent.challenge.scoring import statistics
from agent.challenge.scoring.judge import Judge, JudgeQuestion
from agent.challenge.scoring.polling import poll
from agent.challenge.scoring.records import Task
from agent.challenge.scoring.scores import ItemScore, JudgedRubric, Scores, file_hash
from agent.judging.multiple_choice import VOTES


def score(tasks: Sequence[Task], outputs: Mapping[str, Path], judge: Judge, place: Path, workers: int) -> Scores:
    """Score the outputs. An item with no output gets no votes, and so fails every rubric."""
    questions = []
    for task in tasks:
        if output := outputs.get(task.record.id):
            files = {f"input{n}": path for n, path in enumerate(task.inputs, 1)} | {"output": output}
            questions += [JudgeQuestion(task.record.id, n, rubric, files) for n, rubric in task.record.numbered.items()]
    ballots = poll(questions, judge, place / "votes.jsonl", workers)
    answers = {(each.id, each.rubric): {"votes": each.votes, "refusal": each.refusal} for each in ballots}
    items = [
        ItemScore(
            id=record.id,
            output=file_hash(outputs[record.id]) if record.id in outputs else None,
            groups=record.groups,
            rubrics=[
                JudgedRubric.model_validate(
                    {"number": n, "rubric": rubric, "votes": []} | answers.get((record.id, n), {})
                )
                for n, rubric in record.numbered.items()
            ],
        )
        for record in (task.record for task in tasks)
    ]
    overall = statistics.rates([item.rates for item in items], judge.seed)
    return Scores(judge=judge.identity, overall=overall, by=statistics.grouped(items, judge.seed), items=items)


def summary(scores: Scores) -> str:
    rows = {f"{axis}: {label}": rates for axis, groups in scores.by.items() for label, rates in groups.items()}
    return "\n".join([statistics.table({"overall": scores.overall} | rows), *remarks(scores)])


def remarks(scores: Scores) -> list[str]:
    """Say what could not be judged as the protocol asks."""
    lines, judged = [], [(item.id, each) for item in scores.items if item.output for each in item.rubrics]
    if missing := sum(not item.output for item in scores.items):
        lines.append(f"{missing} of {len(scores.items)} items have no output and score 0 (see --skip-missing).")
    if refused := [(item_id, each.refusal) for item_id, each in judged if each.refusal]:
        ids = ", ".join(dict.fromkeys(item_id for item_id, _ in refused))
        lines.append(
            f"Rubrics that the server refused, which count as failed: {len(refused)}, of {ids} ({refused[0][1]})."
        )
    if reduced := sum(any(vote.reduced for vote in each.votes) for _, each in judged):
        lines.append(f"Rubrics whose files the server took only as 16 kHz mono: {reduced}.")
    if short := sum(len(each.votes) < VOTES and not each.refusal for _, each in judged):
        lines.append(f"Rubrics with fewer than {VOTES} valid votes: {short}.")
    return lines
