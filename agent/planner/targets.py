"""Convert the targets, places and amounts that the planner writes into the values that a plan holds."""

import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

from agent.outcomes.amounts import AMOUNTS, VAGUE, Amount, Extent, Time, states_quantity
from agent.planner.conversation import Preventable
from agent.planner.grammar import Schema, definition_of, without_narrowing, without_times
from agent.planner.observation import NAMES, Observation
from tools.errors import ToolError
from tools.locate.names import target_for
from tools.scene.target import Target
from tools.text import times
from tools.text.descriptions import core, word_stems

Keys = dict[str, Any]
SomeAmount = TypeVar("SomeAmount", bound=Amount)
RELATIONS = ("after", "before", "during", "without")
TIMES = ("from", "to", "for", "first", "last", "middle")
# A target has one of these forms. The other keys only narrow it.
FORMS = (
    "is",
    "sound",
    "words",
    "about",
    "language",
    "speaker",
    "says",
    "first",
    "last",
    "middle",
    "except",
    "between",
)


class Mention(NamedTuple):
    """A mention is a part that the request describes, with the listed names that the planner took it for."""

    description: str
    names: tuple[str, ...]


@dataclass
class Converter:
    observation: Observation
    meant: Mapping[str, Sequence[Any]] = field(
        default_factory=dict
    )  # by description, targets that overrule the reply's
    meaning: str = ""  # in English, so it shows that a quotation in another language holds a number
    mentions: list[Mention] = field(default_factory=list)
    labels: dict[str, str] = field(default_factory=dict)  # the ids of the steps that the reply has named so far
    in_step: bool = False  # A step's amounts are the planner's own, so it may also use the keys of a saved plan.

    def value(self, given: Any, schema: Schema, on: str | None = None) -> Any:
        """Convert an argument as its schema says."""
        kind = definition_of(schema)
        if kind == "Target":
            return self.target(given, on)
        if kind == "Place":
            return None if self._is_invented(given) else self._place(given, on)
        if kind in AMOUNTS:
            return None if self._is_invented(given) else self._amount(given, AMOUNTS[kind])
        if "items" in schema:
            return [self.value(each, schema["items"], on) for each in (given if isinstance(given, list) else [given])]
        return given

    def target(self, given: Any, on: str | None = None) -> Keys:
        if isinstance(given, list) and given:
            return _any_of([self.target(each, on) for each in given])
        if isinstance(given, str):
            return self._named(given, on)
        if not isinstance(given, Mapping):
            raise ToolError(f"{json.dumps(given)} is not a target")
        keys = {key: each for key, each in given.items() if each is not None}
        self._require_one_form(keys)
        if (source := keys.pop("in", None)) is not None:
            source = self.labels.get(str(source), source)
            keys["input" if source in self.observation.inputs else "step"] = source
        if "version" in keys:
            keys["part"] = keys.pop("version")
        on = keys["input"] if isinstance(keys.get("input"), str) else on
        if isinstance(ends := keys.get("between"), list) and len(ends) == 2:
            keys |= dict(zip(("after", "before"), _ends(keys.pop("between")), strict=True))
        for key, edge in (("after", "from"), ("before", "to")):
            keys |= {edge: keys.pop(key)} if _is_amount(keys.get(key)) else {}
        keys |= {key: self.target(keys[key], on) for key in RELATIONS if key in keys}
        if _is_nowhere(keys):
            raise Preventable("nothing can be there; leave out after, before and during", without_narrowing)
        own = self._heard(keys, on) | self._times(keys) | self._relative(keys, on)
        return own | keys

    def _require_one_form(self, keys: Keys) -> None:
        if self.in_step or self.observation.guidance.full_manual:
            return
        if len(forms := [key for key in FORMS if key in keys]) > 1:
            raise ToolError(f"a target has {forms[0]} or {forms[1]}, and not both")
        if unquoted := [key for key in keys if key.endswith("_s")]:
            raise ToolError(f"a target has no {unquoted[0]}; quote the time")

    def _heard(self, keys: Keys, on: str | None) -> Keys:
        said, names, sound = (
            keys.pop("said", None),
            keys.pop("is", None),
            keys.pop("sound", None) or keys.pop("name", None),
        )
        if names is None and sound is None and said is None:
            return {"any_of": [self.target(each, on) for each in keys.pop("any_of")]} if keys.get("any_of") else {}
        description, names = str(said or sound or ""), [names] if isinstance(names, str) else names or []
        if not isinstance(names, list):
            raise ToolError('"is" takes a list of names')
        names = list(dict.fromkeys(map(str, names)))
        found = [self.target(each, on) for each in self.meant.get(description, names)]
        own = _any_of(found) if found else self._named(description, on)
        if description and (names or list(own) == ["name"]):
            self.mentions.append(Mention(description, tuple(names)))
        return own

    def _relative(self, keys: Keys, on: str | None) -> Keys:
        if "except" in keys:
            return {"without": self.target(keys.pop("except"), on)}
        if "starting_with" in keys:
            return {"without": {"before": self.target(keys.pop("starting_with"), on)}}
        return {}

    def _times(self, keys: Keys) -> Keys:
        stated = [keys[key] for key in TIMES if key in keys]
        if stated and all(map(self._is_invented, stated)):
            raise Preventable("the request does not state that time; aim at a part, or at all", without_times)
        match keys.get("from"), keys.get("to"):
            case [first, *_], [last, int(number) | float(number), unit] if first == last:
                # One quotation cannot give both ends, so the second is the figure itself, if the request has it.
                if (figure := f"{number:g}") in _figures(self.observation.instruction):
                    keys["to"] = [figure, number, unit]
        given = {key: self._amount(keys.pop(key), Extent) for key in TIMES if key in keys}
        if not given:
            return {}
        track = self.observation.before.workspace.tracks.get(str(keys.get("input")), self.observation.before.output)
        whole_s, (key, extent) = track.clip.duration_s, next(iter(given.items()))
        if extent.unit in ("bars", "beats", "words", "sentences"):
            return _counted(given)
        if key == "middle":
            length_s = min(whole_s, extent.seconds(whole_s))
            return {"start_s": round((whole_s - length_s) / 2, 3), "for_s": length_s}
        if any(each.unit not in (*Time.units, "%") for each in given.values()):
            raise ToolError("give both ends in the same kind of unit")
        names = {"from": "start_s", "to": "end_s", "for": "for_s", "first": "first_s", "last": "last_s"}
        return {names.get(key, key): round(each.seconds(whole_s), 6) for key, each in given.items()}

    def _place(self, given: Any, on: str | None) -> Any:
        if given in ("start", "middle", "end"):
            return {"at": given}
        if isinstance(given, str) and (at_s := times.seconds(given)) is not None:
            given = [given, at_s, "s"]
        if not isinstance(given, Mapping):
            return {"at_s": self._amount(given, Time).seconds()}
        keys = {key: self.target(each, on) if key in RELATIONS else each for key, each in given.items()}
        for key, name in (("from", "at_s"), ("every", "every_s")):
            keys |= {name: self._amount(keys.pop(key), Time).seconds()} if key in keys else {}
        return keys

    def _amount(self, given: Any, kind: type[SomeAmount]) -> SomeAmount:
        match given:
            case [str(quote), str(vague)] if vague in VAGUE and kind.may_be_vague:
                if any(map(str.isdigit, quote)):
                    raise ToolError(f'"{quote}" is a figure; write it as ["its words in the request",number,"unit"]')
                return kind(unit=vague)
            case [str(quote), int(number) | float(number), str(unit)] if abs(number) < 1e9:
                if quote or not (self.in_step or self.observation.guidance.full_manual):
                    self._require_quoted(quote)
                return kind.quoted(quote, number, unit)
        raise ToolError(
            f'write an amount as ["its words in the request",number,"unit"], and not as {json.dumps(given)}'
        )

    def _is_invented(self, given: Any) -> bool:
        """Bound to quote the request, a model that makes an amount up quotes words that hold none."""
        if not _is_amount(given) or not given[0] or not str(given[0]).isascii():
            return False
        if states_quantity(self.observation.instruction):
            return not states_quantity(str(given[0])) and f"{given[1]:g}" not in _figures(self.meaning)
        return not states_quantity(str(given[0])) and not states_quantity(self.meaning)

    def _require_quoted(self, quote: str) -> None:
        plain = "".join(quote.lower().split())
        if not plain or not any(plain in "".join(text.lower().split()) for text in self.observation.instructions):
            raise ToolError(f'the request does not say "{quote}". Quote its own words, or leave the amount out')

    def _named(self, name: str, on: str | None) -> Keys:
        """Resolve a name. One that fits nothing stays a bare name, which is then not found."""
        observation = self.observation
        if name in NAMES:
            return dict(NAMES[name])
        if name in observation.inputs:
            return {"input": name}
        if name in self.labels or name in observation.step_ids:
            return {"step": self.labels.get(name, name)}
        if name not in observation.names and (added := self._added(name)):
            return {"step": added}
        originals = observation.before.workspace.originals
        for track in sorted(originals, key=lambda each: each != on):
            with suppress(ToolError):
                if found := target_for(observation.context.scene(originals[track].clip), name):
                    elsewhere = len(originals) > 1 and not observation.step_ids and track != on and found != Target()
                    is_whole = len(originals) > 1 and not observation.step_ids and found == Target()
                    return found.model_dump(exclude_none=True) | ({"input": track} if elsewhere or is_whole else {})
        return {"name": re.sub("(?i)^the ", "", name)}

    def _added(self, name: str) -> str | None:
        """Return the latest step that added a sound by that name."""
        wanted = word_stems(core(name))
        for step in reversed(self.observation.before.plan.steps):
            made = step.args.get("sound") or step.args.get("new") or step.args.get("part")
            if wanted and isinstance(made, str) and wanted <= word_stems(made):
                return step.id
        return None


def _is_amount(given: Any) -> bool:
    return isinstance(given, list) and len(given) == 3 and isinstance(given[1], int | float)


def _is_nowhere(keys: Keys) -> bool:
    """A model that puts an outcome's next key inside the target is left with the keys that narrow it."""
    edges = [json.dumps(keys[key]) for key in ("after", "before", "during") if key in keys]
    is_unspoken = "words" in keys and any(keys.get(key) in ({}, NAMES["speech"]) for key in ("after", "before"))
    return is_unspoken or len(set(edges)) < len(edges)


def _figures(text: str) -> set[str]:
    return set(re.findall(r"(?<![\w.:])\d+(?:\.\d+)?(?![:\d])", text))


def _ends(given: list[Any]) -> list[Any]:
    """Turn times that are given as text into amounts. In "between 2 and 3 minutes", one unit serves both."""
    unit = next((each for each in ("ms", "min", "h") if re.fullmatch(rf"[\d.]+ ?{each}\w*", str(given[1]))), "s")
    ends = []
    for each in given:
        if isinstance(each, str) and (at_s := times.seconds(each)) is not None:
            each = [each, at_s, unit if each in _figures(each) else "s"]
        ends.append(each)
    return ends


def _any_of(members: list[Keys]) -> Keys:
    return members[0] if len(members) == 1 else {"any_of": members}


def _counted(given: Mapping[str, Extent]) -> Keys:
    """Convert a run of bars, beats, words or sentences."""
    counts = {key: round(abs(each.number or 1)) for key, each in given.items()}
    first, last = (-counts["last"], -1) if "last" in counts else (counts.get("from", 1), counts.get("to", -1))
    last, unit = counts.get("first", last), next(iter(given.values())).unit
    if unit in ("bars", "beats") and "middle" not in counts:
        return {unit: [first, last]}
    if "middle" in counts or first * last < 0 or last - first > 1000:
        raise ToolError(f"give the first and the last of those {unit}")
    return {"each": unit.removesuffix("s"), "nth": list(range(first, last + 1))}


def written(value: Any) -> Any:
    """Write a plan's arguments as the planner would."""
    if isinstance(value, list):
        return [written(each) for each in value]
    if not isinstance(value, dict):
        return value
    if name := next((name for name, keys in NAMES.items() if keys == value), None):
        return name
    keys = {key: written(each) for key, each in value.items()}
    if "name" in keys:
        keys = {key: each for key, each in keys.items() if key not in ("sound", "each")}
    if len(keys) == 1 and next(iter(keys)) in ("name", "input", "step", "any_of", "at"):
        return next(iter(keys.values()))
    for key, name in (("start_s", "from"), ("end_s", "to"), ("for_s", "for"), ("first_s", "first"), ("last_s", "last")):
        keys |= {name: [f"{keys[key]} s", keys.pop(key), "s"]} if key in keys else {}
    if list(keys) == ["at_s"]:
        return [f"{keys['at_s']} s", keys["at_s"], "s"]
    return {{"input": "in", "step": "in", "name": "is"}.get(key, key): each for key, each in keys.items()}
