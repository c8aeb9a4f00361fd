"""Put many questions to the judge at once, keeping each answer so that it is never asked for twice."""

from collections import Counter
from collections.abc import Generator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import closing, suppress
from functools import cache
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field, ValidationError
from tqdm import tqdm

from agent.challenge.scoring.judge import Judge, JudgeQuestion
from agent.challenge.scoring.scores import Vote, file_hash
from tools.backends.llm.transport import RequestFailed
from tools.errors import BackendError
from tools.storage import digest

FAILURES_IN_A_ROW = 30  # This exceeds an item's number of rubrics, so that one bad file does not stop the rest.
REFUSED_ITEMS_IN_A_ROW = 10


class Ballot(BaseModel):
    format: Literal[1] = 1
    id: str
    rubric: int
    key: str  # a digest of all that the judge was sent
    votes: list[Vote]
    refusal: str | None = Field(None, exclude=True)  # A refused rubric is not stored, so the next run asks it again.


def poll(questions: Sequence[JudgeQuestion], judge: Judge, log: Path, workers: int) -> list[Ballot]:
    hashed, identity = cache(file_hash), judge.identity
    keys = [
        digest(identity, each.item_id, each.number, dict(each.rubric), [hashed(path) for path in each.heard.values()])
        for each in questions
    ]
    known = _read(log)
    todo = {key: question for key, question in zip(keys, questions, strict=True) if key not in known}
    with log.open("a", encoding="utf-8") as file, closing(_ask(todo, judge, workers)) as ballots:
        for ballot in tqdm(ballots, "Judging", len(keys), unit="rubric", initial=len(keys) - len(todo)):
            known[ballot.key] = ballot
            if ballot.votes:
                print(ballot.model_dump_json(), file=file, flush=True)
    if keys and not any(known[key].votes for key in keys):
        if refusal := known[keys[0]].refusal:
            raise BackendError(f"the judge's server refused every request, so there is no score ({refusal})")
        raise BackendError("the judge never replied with a choice, so there is no score. Is it the right model?")
    return [known[key] for key in keys]


def _read(log: Path) -> dict[str, Ballot]:
    log.parent.mkdir(parents=True, exist_ok=True)
    known = {}
    with log.open("a+b") as file:
        file.seek(0)
        data = file.read()
        file.truncate(data.rfind(b"\n") + 1)  # Drop a line that a crash left unfinished.
    for line in data.split(b"\n")[:-1]:
        with suppress(ValidationError):
            ballot = Ballot.model_validate_json(line)
            known[ballot.key] = ballot
    return known


def _ask(todo: Mapping[str, JudgeQuestion], judge: Judge, workers: int) -> Generator[Ballot, None, None]:
    pool, failures, in_a_row = ThreadPoolExecutor(workers), [], Counter[str]()
    try:
        futures = {pool.submit(judge.votes, question): key for key, question in todo.items()}
        for future in as_completed(futures):
            question = todo[key := futures[future]]
            ballot = Ballot(id=question.item_id, rubric=question.number, key=key, votes=[])
            try:
                ballot.votes = future.result()
                in_a_row.clear()
            except BackendError as error:
                in_a_row[question.item_id] += 1
                # One item's files may be refused, whatever its number of rubrics. Many items mean a wrong server.
                if isinstance(error, RequestFailed) and error.is_refusal and len(in_a_row) < REFUSED_ITEMS_IN_A_ROW:
                    ballot.refusal = str(error)
                else:
                    failures.append(f"item {question.item_id}, rubric {question.number}: {error}")
                    if in_a_row.total() >= FAILURES_IN_A_ROW:
                        break
                    continue
            yield ballot
    except BaseException:
        judge.stopped.set()
        raise
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
    if failures:
        judge.stopped.set()
        raise BackendError(
            f"the judge failed, so there is no score ({failures[0]}). The same command goes on from the votes so far"
        )
