"""Load settings from a TOML file, which may extend another."""

import importlib.util
import tomllib
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, PrivateAttr, ValidationError

from agent import migrations, toml_file
from agent.resources import shipped
from agent.validation import explain
from tools.backends.capabilities import Content
from tools.backends.cards import cards_gb, recent_cards_gb
from tools.backends.llm.chat import is_loopback
from tools.backends.llm.servers import LanguageModel, Server
from tools.backends.models import Settings
from tools.backends.workers.launch import Binding, anchor_adapters
from tools.context import Defaults
from tools.errors import InputError

# `auto` takes the first config for which there are cards of at least these sizes, in GiB as the driver counts them.
BY_CARDS = (("gpu", (79,)), ("gpu", (44.5, 44.5)), ("gpu48", (44.5,)), ("gpu24", (22,)), ("gpu12", (11.5,)))
NO_VLLM = ", and the vllm extra is not installed"


class Guidance(Settings):
    """How much a model is shown and asked. Every model takes the same path, and the defaults suit a large one."""

    heard_rubrics: bool = True  # whether the planner drafts questions for the captioner, if that is an audio LLM
    # If set, the planner sees every kind and tool in detail, may write its own steps, and sees what they did.
    full_manual: bool = True
    examples: NonNegativeInt | None = None  # how many of the fixed examples are shown
    nearest_examples: NonNegativeInt = 1  # With the short manual, this many more are chosen for each request.
    scene_s: NonNegativeFloat = 300  # In a longer input, the parts are found only when they are named.
    # This many words of an input's transcript are shown: those nearest to the request.
    scene_words: PositiveInt = 1000
    inspections: NonNegativeInt = 3  # how many replies in a row may only inspect
    review: bool = True  # whether the planner reviews an attempt that passed, and may correct the rubric
    thinking_tokens: NonNegativeInt = 0  # for each revision and review
    system_suffix: str = ""  # This ends each system prompt, for a chat template that takes its options there.


class PlannerModel(LanguageModel):
    guidance: Guidance = Guidance()


class PlannerSettings(Server):
    models: list[PlannerModel] = Field(min_length=1)  # in order of preference
    guidance: Guidance | None = None  # overrides the model's
    max_tokens: PositiveInt = 1024
    retries: NonNegativeInt = 2


class CaptionerSettings(Server):
    """An audio LLM. With no model and no `base_url`, captions are composed from the scene."""

    models: list[LanguageModel] = []
    api_key_env: str = "AGENT_CAPTIONER_API_KEY"
    port: int = 8001
    window_s: PositiveFloat = 30
    hears: list[Content] | None = Field(None, min_length=1, exclude_if=lambda hears: not hears)  # overrides the model's


class Budgets(Settings):
    """For one item. Attempts are counted for each round."""

    tool_calls: PositiveInt = 60
    attempts: PositiveInt = 3
    seconds: PositiveFloat = 900
    storage_mb: PositiveFloat = 2000


class Config(Settings):
    format: Literal[1] = 1
    name: str
    seed: NonNegativeInt = 0
    cache: bool = True
    planner: PlannerSettings
    captioner: CaptionerSettings = CaptionerSettings()
    sound_library: Path | None = None
    backends: dict[str, list[Binding]] = {}
    take_turns: list[str] = []  # capabilities of which only one is in memory at a time
    hide_gpus: bool = False  # whether a worker with no `gpu_gb` is kept off the cards that others use
    strict: bool = False  # whether an unavailable model stops the run
    patience_s: NonNegativeFloat = 120  # how long to wait for a model that is down before the run stops
    budgets: Budgets = Budgets()
    defaults: Defaults = Defaults()
    keep_attempt: bool = False  # whether a person, like a manifest, gets the parts that were measured to be wrong
    one_file: dict[str, Any] = {}  # defaults that differ in the one-file form
    _automatic_with: Mapping[str, Any] | None = PrivateAttr(None)  # the overrides, if `auto` chose this config

    @property
    def is_automatic(self) -> bool:
        return self._automatic_with is not None

    def chosen_again(self) -> tuple["Config", str]:
        """Return what `auto` chooses on this machine, and why. A config that was named stays as it is."""
        return (self, "") if self._automatic_with is None else load("auto", self._automatic_with)


def load(name: str, overrides: Mapping[str, Any] = {}, one_file: bool = False) -> tuple[Config, str]:
    """Return the config of that name or path, and why it was chosen."""
    why, automatic_with = "", dict(overrides) if name == "auto" else None
    if name == "auto":
        name, why = _automatic(planner_url := overrides.get("planner", {}).get("base_url"))
        if planner_url:
            overrides = _merged({"planner": {"guidance": {}}}, overrides)
    values = _merged(_read(name, Path(), []), overrides) | {"name": Path(name).stem}
    if one_file:
        values = _merged(values, {"defaults": values.get("one_file", {})})
    try:
        config = Config.model_validate(_with_catalogue(migrations.config(values)))
    except ValidationError as error:
        raise InputError(f"config {name}: {explain(error)}") from error
    if (shipped("configs") / f"{name}.toml").is_file():  # Its budgets are defaults, which grow with a recording.
        config.budgets.model_fields_set.intersection_update(overrides.get("budgets", {}))
    config._automatic_with = automatic_with
    return config, why


def _automatic(planner_url: str | None) -> tuple[str, str]:
    if planner_url and is_loopback(planner_url):
        return "cpu", "the planner's server is on this machine, and may be using any card"
    if not (sizes_gb := sorted(recent_cards_gb().values(), reverse=True)):
        return "cpu", "the NVIDIA cards are too old for the large models" if cards_gb() else "there is no NVIDIA card"
    why = f"the GPU memory is {' + '.join(f'{gb:.0f}' for gb in sizes_gb)} GiB"
    for name, least_gb in BY_CARDS:
        if len(sizes_gb) >= len(least_gb) and all(gb >= least for gb, least in zip(sizes_gb, least_gb, strict=False)):
            # Only `gpu` has its captioner in vLLM, and only `gpu24` does not have its planner there.
            needs_vllm = name == "gpu" or (name != "gpu24" and not planner_url)
            if not needs_vllm or importlib.util.find_spec("vllm"):
                return name, why
            why = why.removesuffix(NO_VLLM) + NO_VLLM
    return "cpu", why


def _read(name: str, beside: Path, seen: list[Path]) -> dict[str, Any]:
    known = {path.stem: path for path in shipped("configs").glob("*.toml")}
    path = known.get(name) or beside / Path(name).expanduser()
    if not path.is_file():
        raise InputError(f"config {name}: no such file, and not one of auto, {', '.join(sorted(known))}")
    if path.resolve() in seen:
        raise InputError(f"config {name} extends itself")
    if len(seen) > toml_file.MOST_LEVELS:
        raise InputError(f"config {name}: more than {toml_file.MOST_LEVELS} configs extend one another")
    try:
        values = toml_file.read(path)
    except ValueError as error:
        raise InputError(f"config {name}: {error}") from error
    anchor_adapters(values.get("backends"), path.parent)
    parents = values.pop("extends", [] if path.stem == "base" and name in known else "cpu")
    inherited: dict[str, Any] = {}
    for parent in parents if isinstance(parents, list) else [parents]:
        inherited = _in_front_of(inherited, _read(str(parent), path.parent, [*seen, path.resolve()]))
    return _merged(inherited, values)


def _in_front_of(earlier: Mapping[str, Any], later: Mapping[str, Any]) -> dict[str, Any]:
    """Merge two parents. The earlier one's adapters stay, as second choices behind the later one's."""
    first, second = later.get("backends"), earlier.get("backends")
    if not (isinstance(first, dict) and isinstance(second, dict)):
        return _merged(earlier, later)
    shared = [name for name in first if isinstance(first[name], list) and isinstance(second.get(name), list)]
    return _merged(_merged(earlier, later), {"backends": {name: first[name] + second[name] for name in shared}})


def _with_catalogue(value: Any, key: str = "") -> Any:
    """Fill in each model that says `use = "ID"` from the catalogue. The model's own keys take precedence."""
    if isinstance(value, list):
        return [_with_catalogue(each, key) for each in value]
    if not isinstance(value, Mapping) or key in ("options", "extra_body", "env"):
        return value
    if key not in ("models", "bundled") or "use" not in value:
        return {name: _with_catalogue(each, name) for name, each in value.items()}
    catalogue, own = _catalogue(), dict(value)
    if (model_id := str(own.pop("use"))) not in catalogue:
        raise InputError(f"the catalogue has no model {model_id!r}. For a model of your own, write id in place of use")
    if own.keys() & {"id", "revision"}:
        raise InputError(f"{model_id}: the catalogue vouches for its own revision alone. Write id in place of use")
    return {"id": model_id, **catalogue[model_id], **own}


@cache
def _catalogue() -> dict[str, Any]:
    return tomllib.loads((shipped("configs") / "models" / "catalogue.toml").read_text("utf-8"))


def _merged(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for key, value in changes.items():
        nested = isinstance(value, Mapping) and isinstance(merged.get(key), Mapping)
        merged[key] = _merged(merged[key], value) if nested else value
    return merged
