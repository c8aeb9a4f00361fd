"""Choose the examples that the planner is shown: a fixed set, and those whose requests are nearest to the item's."""

import json
import re
import tomllib
from collections import Counter
from collections.abc import Mapping
from functools import cache
from math import log, sqrt
from typing import Any, NamedTuple

from agent.outcomes.kind import all_kinds
from agent.outcomes.others import KeepUnchanged
from agent.planner import grammar, targets
from agent.planner.conversation import compact
from agent.planner.observation import Observation
from agent.resources import prompt
from tools.registry import ToolSpec
from tools.text.descriptions import word_stems

LEAST_LIKENESS, ONE_WORD_LIKENESS = 0.33, 0.5
# Among so few examples, these would pass for rare words.
COMMON = word_stems(
    "a an the it its this that them they he she his her him i me my is be should to of in on at as for and so with by "
    "from into out please audio audio1 audio2 sound make s one those these same"
)


class Shown(NamedTuple):
    request: str
    reply: str
    scene: str = ""


def fixed(name: str) -> list[Shown]:
    return _parsed(prompt(f"{name}_examples.toml"))


@cache
def _parsed(text: str) -> list[Shown]:
    groups = tomllib.loads(text)["scenes"]
    return [Shown(request, reply, group["scene"].strip()) for group in groups for request, reply in group["examples"]]


def openings(observation: Observation) -> list[str]:
    """Return the first word of each fixed example's meaning, but for those whose kinds are not on offer."""
    offered, words = {kind.name for kind in observation.kinds}, []
    for reply in (json.loads(each.reply) for each in fixed("reading")):
        if all(next(iter(each)) in offered for each in reply.get("outcomes", ())):
            words += re.findall(r"^\w+ ", reply["meaning"])
    return list(dict.fromkeys(words))


def nearest(observation: Observation, most: int) -> list[Shown]:
    """Return the examples that share the most rare words with the request, the nearest last."""
    pool = _pool(observation)
    stems = [word_stems(each.request) - COMMON for each in pool]
    counts = Counter(stem for own in stems for stem in own)

    def weight(words: set[str]) -> float:
        return sum(log(len(pool) / counts[word]) ** 2 for word in words if word in counts)

    asked = word_stems(observation.instruction)
    scores = [weight(asked & own) / (sqrt(weight(asked) * weight(own)) or 1) for own in stems]
    ranked = sorted(range(len(pool)), key=lambda index: -scores[index])[:most]
    # One shared word is often chance, and a small model copies what it was shown last.
    near = [n for n in ranked if scores[n] >= (LEAST_LIKENESS if len(asked & stems[n]) > 1 else ONE_WORD_LIKENESS)]
    return [pool[index] for index in reversed(near)]


def step(spec: ToolSpec, arguments: Mapping[str, Any]) -> dict[str, Any]:
    order = [*grammar.arguments(spec)["properties"], "on"]
    return {"tool": spec.name, **{key: targets.written(arguments[key]) for key in order if key in arguments}}


def _pool(observation: Observation) -> list[Shown]:
    pool = []
    for kind in observation.kinds:
        if kind is KeepUnchanged:
            continue
        for request, meaning, written in kind.examples:
            if len(observation.inputs) > 1 or "audio2" not in compact(written):
                pool.append(Shown(request, compact({"meaning": meaning, "outcomes": [written]})))
    for spec in unrouted(observation):
        for request, arguments in spec.examples.items():
            own = step(spec, arguments)
            written = {"other": own.get("target", "all"), "how": spec.name, "steps": [own]}
            pool.append(Shown(request, compact({"meaning": spec.summary, "outcomes": [written]})))
    return pool


def unrouted(observation: Observation) -> list[ToolSpec]:
    """Return the tools that no kind's route takes, such as one that a user added."""
    routed = {tool for kind in all_kinds().values() for tool in kind.tools}
    return [spec for name, spec in observation.tools.items() if name not in routed]
