"""Bring up the planner and the backends that a config names."""

from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from agent.batch.on_demand import OnDemand
from agent.config import Config, Guidance, PlannerSettings
from agent.models import downloads, placement
from agent.plan.steps import Plan
from agent.planner import prompts
from agent.planner.conversation import Conversation, obeys_schemas
from agent.planner.observation import Observation
from agent.planner.planner import LanguagePlanner, Planner
from agent.render import Renderer
from tools.audio.clip import Clip
from tools.backends.client import Worker
from tools.backends.llm.chat import Chat, Endpoint
from tools.backends.llm.servers import Notify, external, serving
from tools.backends.reply_cache import ReplyCache
from tools.backends.workers.launch import launch
from tools.errors import BackendError
from tools.inspections import inspections
from tools.registry import offered
from tools.storage import cache_folder

LEAST_CONTEXT_TOKENS = 8192  # which the planner's prompts need, whatever an older config says


@dataclass
class ServedPlanner:
    """Makes an item's planner. All the items of one process share a connection."""

    endpoint: Endpoint
    settings: PlannerSettings
    guidance: Guidance
    cache: ReplyCache

    @cached_property
    def _chat(self) -> Chat:
        return Chat(self.endpoint, "planner", self.cache)

    def __call__(self, renderer: Renderer) -> Planner:
        context, settings = renderer.context, self.settings
        conversation = Conversation(
            self._chat, renderer.meter, context.backends.emit, context.seed, settings.max_tokens, settings.retries
        )
        return LanguagePlanner(conversation, self.guidance)

    def read_prompts(self, workers: Mapping[str, Worker], notify: Notify) -> None:
        """On a CPU that takes minutes the first time, which must not come out of the first item's budget."""
        if not (prefixes := self.endpoint.prefixes):
            return
        nothing = Renderer({"audio1": Clip(np.zeros((1, 160)), 16000)}).render(Plan())
        observation = Observation(
            ("",), nothing, offered(workers), guidance=self.guidance, inspections=inspections(workers)
        )
        for name, prompt in (
            ("first", prompts.for_rubric(observation)),
            ("second", prompts.for_plan(observation, None)),
        ):
            if not prefixes.holds(prompt.fixed, self.endpoint.extra_body):
                notify(f"The planner reads the {name} of its two prompts. That takes minutes, and is done only once.")
                with prefixes.loaded(prompt.fixed, self.endpoint.extra_body):
                    pass


def reply_cache(config: Config) -> ReplyCache:
    return ReplyCache(cache_folder("replies") if config.cache else None)


def prepared(config: Config, notify: Notify) -> tuple[Config, dict[str, str]]:
    """With its models placed on the cards, and without the parts that cannot be had. Also the reason for each."""
    config = placement.placed(config, placement.cards_gb())
    faults = downloads.faults(config)
    if fatal := [f"the {name}: {reason}" for name, reason in faults.items() if config.strict or name == "planner"]:
        raise BackendError("\n".join(fatal))
    for name, reason in faults.items():
        notify(f"Going on without the {name}: {reason}")
    captioner = config.captioner.model_copy(update={"models": []} if "captioner" in faults else {})
    backends = {name: own for name, own in config.backends.items() if name not in faults}
    return config.model_copy(update={"captioner": captioner, "backends": backends}), faults


def start_workers(
    config: Config, logs: Path, stack: ExitStack, notify: Notify
) -> tuple[dict[str, Worker], dict[str, str]]:
    return launch(config.backends, logs, stack, notify, config.take_turns, config.strict)


def start_wanted(
    capability: str, workers: OnDemand, config: Config, logs: Path, stack: ExitStack, notify: Notify
) -> tuple[OnDemand, dict[str, str]]:
    """With a worker for that capability and for any that is bound alike, or else without them, and the reason."""
    idle = {"models": [], "gpu_gb": 0}
    unserved = {role: getattr(config, role).model_copy(update=idle) for role in ("planner", "captioner")}
    config = placement.placed(config.model_copy(update=unserved), placement.cards_gb())  # as if all were to start
    alike = {name: own for name, own in config.backends.items() if own == config.backends[capability]}
    alone, missing = prepared(config.model_copy(update={"backends": alike}), notify)
    started, unavailable = launch(alone.backends, logs, stack, notify, config.take_turns, config.strict, logs / ".slot")
    return OnDemand(workers.waiting - set(alike), {**workers.started, **started}), missing | unavailable


def start_planner(config: Config, log: Path, stack: ExitStack, notify: Notify) -> ServedPlanner:
    context_tokens = max(config.planner.context_tokens, LEAST_CONTEXT_TOKENS)
    settings = config.planner.model_copy(update={"context_tokens": context_tokens})
    endpoint, guidance = _first_that_starts(settings, log, stack, notify)
    if not endpoint.prefixes and not obeys_schemas(Chat(endpoint, "planner")):  # the embedded server is known to
        notify("The planner's server ignores JSON schemas. Its replies are still validated, but more will be refused.")
    return ServedPlanner(endpoint, settings, settings.guidance or guidance, reply_cache(config))


def _first_that_starts(
    settings: PlannerSettings, log: Path, stack: ExitStack, notify: Notify
) -> tuple[Endpoint, Guidance]:
    *preferred, last = settings.models
    if settings.base_url:
        return external(settings, settings.base_url), settings.models[0].guidance
    for model in preferred:
        try:
            return stack.enter_context(serving(settings, model, log, notify)), model.guidance
        except BackendError as error:
            notify(f"{error}\nUsing the {'second' if model is preferred[0] else 'next'} choice.")
    return stack.enter_context(serving(settings, last, log, notify)), last.guidance


def start_captioner(config: Config, log: Path, stack: ExitStack, notify: Notify) -> Endpoint | None:
    """A run can do without one, unless a server was named for it."""
    settings = config.captioner
    if settings.base_url:
        return external(settings, settings.base_url)
    for model in settings.models:
        try:
            return stack.enter_context(serving(settings, model, log, notify))
        except BackendError as error:
            if (last := model is settings.models[-1]) and config.strict:
                raise
            notify(f"{error}\n{'Captions will be composed from the scene.' if last else 'Using the second choice.'}")
    return None
