"""Turn a run's outputs into scores."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from agent.challenge.scoring import statistics
from agent.challenge.scoring.judge import Judge, JudgeQuestion
from agent.challenge.scoring.polling import poll
from agent.challenge.scoring.records import Task
from agent.challenge.scoring.scores import ItemScore, Judged, Scores, file_hash
from agent.rubrics.multiple_choice import VOTES


def score(tasks: Sequence[Task], outputs: Mapping[str, Path], judge: Judge, place: Path, workers: int) -> Scores:
    """Score the outputs. An item with no output gets no votes, and so fails every rubric."""
    questions = []
    for task in tasks:
        if output := outputs.get(task.record.id):
            files = {f"input{n}": path for n, path in enumerate(task.inputs, 1)} | {"output": output}
            questions += [JudgeQuestion(task.record.id, n, rubric, files) for n, rubric in task.record.numbered.items()]
    answers = poll(questions, judge, place / "votes.jsonl", workers)
    votes = {(question.item_id, question.number): own for question, own in zip(questions, answers, strict=True)}
    items = [
        ItemScore(
            id=record.id,
            output=file_hash(outputs[record.id]) if record.id in outputs else None,
            groups=record.groups,
            rubrics=[
                Judged(number=n, rubric=rubric, votes=votes.get((record.id, n), []))
                for n, rubric in record.numbered.items()
            ],
        )
        for record in (task.record for task in tasks)
    ]
    overall = statistics.rates([item.rates for item in items], judge.seed)
    return Scores(judge=judge.identity, overall=overall, by=statistics.grouped(items, judge.seed), items=items)


def summary(scores: Scores) -> str:
    rows = {f"{axis}: {label}": rates for axis, groups in scores.by.items() for label, rates in groups.items()}
    lines = [statistics.table({"overall": scores.overall} | rows)]
    if missing := sum(not item.output for item in scores.items):
        lines.append(f"{missing} of {len(scores.items)} items have no output and score 0 (see --skip-missing).")
    if short := sum(len(each.votes) < VOTES for item in scores.items if item.output for each in item.rubrics):
        lines.append(f"Rubrics with fewer than {VOTES} valid votes: {short}.")
    return "\n".join(lines)
