"""Plan a file of instructions, with the full registry on offer, and compare the tools chosen with its `kinds`."""

import argparse
import json
import tempfile
import time
import tomllib
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import numpy as np
from pydantic import BaseModel, Field, ValidationError

from agent import cli
from agent.batch.runner import notify
from agent.models.clients import ServedPlanner
from agent.models.startup import start_planner
from agent.plan.steps import CANNOT, UNDO, Plan
from agent.planner.conversation import NoValidReply
from agent.planner.observation import Observation
from agent.render import Renderer, Rendering
from agent.step import StepRun
from agent.validation import decoded, explain
from tools.audio.clip import Clip
from tools.audio.take import Take
from tools.errors import InputError
from tools.registry import all_tools
from tools.scene.workspace import Product

KINDS: Mapping[str, list[str]] = tomllib.loads(Path(__file__).with_name("kinds.toml").read_text("utf-8"))
HALVES = {"all": slice(None), "tuning": slice(0, None, 2), "held-out": slice(1, None, 2)}


class Unheard(Observation):
    """The instructions come without audio, so there is nothing to list."""

    def is_listed(self, take: Take) -> bool:
        return False


class Line(BaseModel):
    rounds: list[str] = Field(min_length=1)
    kinds: list[str] = Field(min_length=1)
    complexity: str = "single"


def read(path: Path) -> list[Line]:
    lines = []
    for number, text in enumerate(decoded(path).splitlines(), 1):
        try:
            lines += [Line.model_validate_json(text)] if text.strip() else []
        except ValidationError as error:
            raise InputError(f"{path}, line {number}: {explain(error)}") from error
        if unknown := lines and set(lines[-1].kinds) - set(KINDS):
            raise InputError(f"{path}, line {number}: scripts/kinds.toml has no kind {', '.join(sorted(unknown))}")
    return lines


def is_right(kinds: Sequence[str], rounds: Sequence[Sequence[str]]) -> bool:
    chosen = {tool for tools in rounds for tool in tools}
    allowed = [chosen if KINDS[kind] == ["*"] else set(KINDS[kind]) for kind in kinds]
    judged = set(rounds[-1]) if UNDO in kinds else chosen
    return all(chosen & tools for tools in allowed) and judged <= set().union(*allowed)


def chosen_for(line: Line, served: ServedPlanner) -> list[list[str]]:
    """There is no audio, so each step is taken to have worked. The agent would know how many inputs there are."""
    clip = Clip(np.zeros((1, 15 * 100)), 100)
    renderer = Renderer({f"audio{n + 1}": clip for n in range(3 if line.complexity == "multi-audio" else 1)})
    planner, done, rounds = served(renderer), renderer.render(Plan()), []
    for number in range(1, len(line.rounds) + 1):
        observation = Unheard(tuple(line.rounds[:number]), done, all_tools(), guidance=planner.guidance)
        try:
            patch = planner.read(observation).patch
        except NoValidReply:
            patch = ()
        rounds.append([each.tool for each in patch])
        plan = done.plan.patched(patch, number)
        runs = [StepRun(step, "", [], Product(done.output, ())) for step in plan.steps if step.tool != CANNOT]
        done = Rendering(plan.model_copy(update={"output": "audio1"}), runs, done.workspace)
    return rounds


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/bench-planner", description=__doc__)
    parser.add_argument("file", type=Path, help='JSON lines with "rounds", "kinds" and "complexity"')
    parser.add_argument("--half", choices=HALVES, default="all", help="the even lines from 0 are for tuning")
    parser.add_argument("--limit", type=cli.positive, metavar="N")
    parser.add_argument("--workers", type=cli.positive, default=1, metavar="N", help="instructions at a time")
    parser.add_argument("--quiet", action="store_true", help="do not show the instructions that went wrong")
    cli.add_config_flags(parser)
    args = parser.parse_args()
    if not (lines := read(args.file)[HALVES[args.half]][: args.limit]):
        raise InputError(f"{args.file} has no instructions")
    config, right = cli.load_config(args), dict[str, list[bool]]()
    with ExitStack() as stack:
        logs = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        planner = start_planner(config, logs / "planner.log", stack, notify)
        started = time.monotonic()
        pool = ThreadPoolExecutor(args.workers)
        stack.callback(pool.shutdown, cancel_futures=True)
        for line, rounds in zip(lines, pool.map(lambda each: chosen_for(each, planner), lines), strict=True):
            right.setdefault(line.complexity, []).append(passed := is_right(line.kinds, rounds))
            if not passed and not args.quiet:
                print(json.dumps({**dict(line), "chosen": rounds}, ensure_ascii=False), flush=True)
        print(f"{(time.monotonic() - started) / len(lines):.1f} s an instruction")
    for complexity, own in sorted(right.items()):
        print(f"{complexity}: {sum(own)} of {len(own)}")
    print(f"{100 * sum(map(sum, right.values())) / len(lines):.1f}%")
    return 0


if __name__ == "__main__":
    cli.finish(main)
