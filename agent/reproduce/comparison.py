"""Compare two runs of the same items without a judge: what changed in each item's status, plan and audio."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from agent.plan.steps import Plan
from agent.reproduce import distances, run
from agent.reproduce.distances import Edited
from agent.runs.folder import RunFolder
from tools.errors import InputError
from tools.media import reading


def compare(one: Path, other: Path, wanted: Sequence[str]) -> int:
    """Print the differences, and return the exit status, which is 1 if there are any."""
    runs, counts = (run.read(one), run.read(other)), Counter[str]()
    ids = list(dict.fromkeys(wanted or [*runs[0].ids, *runs[1].ids]))
    for item_id in ids:
        found = dict(_differences(runs[0].folder, runs[1].folder, item_id))
        counts.update(list(found) or ["nothing"])
        for what, how in found.items():
            line = f"{item_id}: {what}: {how}"
            print(line if line.isprintable() else repr(line)[1:-1])
    others = "".join(f" The {what} differs in {count}." for what, count in counts.items() if what != "nothing")
    print(f"{counts['nothing']} of {len(ids)} items have the same status, plan and audio.{others}")
    return int(counts["nothing"] < len(ids))


def _differences(one: RunFolder, other: RunFolder, item_id: str) -> Iterator[tuple[str, str]]:
    was, now = (result.status if (result := each.result(item_id)) else "missing" for each in (one, other))
    if was != now or was == "missing":
        yield "status", f"{was}, then {now}"
    if "missing" in (was, now):
        return
    if (old := _steps(one, item_id)) != (new := _steps(other, item_id)):
        yield "plan", f"{old}, then {new}"
    try:
        before, after = (reading.read(each.audio(item_id)) for each in (one, other))
    except InputError as error:
        yield "audio", str(error)
        return
    if before.sha256 != after.sha256:
        yield "audio", str(distances.between(Edited(before), Edited(after), drawn=False))


def _steps(folder: RunFolder, item_id: str) -> str:
    with suppress(OSError, ValueError):
        plan = Plan.model_validate_json((folder.item(item_id) / "plan.json").read_bytes())
        written = (step.model_dump_json(include={"on", "args", "scale"}, exclude_defaults=True) for step in plan.steps)
        return "; ".join(f"{step.tool} {text}" for step, text in zip(plan.steps, written, strict=True)) or "no step"
    return "unreadable"
