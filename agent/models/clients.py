"""Connect an item to the models that are running."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np

from agent.config import Config, Guidance, PlannerSettings
from agent.plan.steps import Plan
from agent.planner import prompts
from agent.planner.conversation import Conversation
from agent.planner.observation import Observation
from agent.planner.planner import LanguagePlanner, Planner
from agent.render import Renderer
from agent.trace.writer import Trace
from tools.audio.clip import Clip
from tools.backends.capabilities import ALL_CONTENT
from tools.backends.client import Backends, Worker
from tools.backends.llm.chat import Chat, Endpoint
from tools.backends.llm.servers import LanguageModel, Notify
from tools.backends.reply_cache import ReplyCache
from tools.context import Context
from tools.inspections import inspections
from tools.media import reading, writing
from tools.media.sound_library import Library
from tools.registry import Tool, ToolSpec, offered

MakePlanner = Callable[[Renderer], Planner]


@dataclass
class ServedPlanner:
    """Calling this makes an item's planner. All the items of one process share a connection."""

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

    def read_prompts(self, capabilities: Collection[str], has_captioner: bool, notify: Notify) -> None:
        """Cache the fixed prompts in the server now.

        On a CPU that takes minutes, which must not count against an item.
        """
        if not (prefixes := self.endpoint.prefixes):
            return
        observation = blank_observation(offered(capabilities), self.guidance, inspections(capabilities, has_captioner))
        fixed = [prompts.for_reading(observation).fixed, prompts.for_second_opinion(observation, "").fixed]
        if unread := [each for each in fixed if not prefixes.holds(each, self.endpoint.extra_body)]:
            notify("The planner reads its prompts. That takes a few minutes, and is done only once.")
        for each in unread:
            with prefixes.loaded(each, self.endpoint.extra_body):
                pass


def blank_observation(
    tools: Mapping[str, Tool], guidance: Guidance, inspections: Mapping[str, ToolSpec]
) -> Observation:
    """Return what the planner would see of an empty item, which is enough to build its prompts and schemas."""
    nothing = Renderer({"audio1": Clip(np.zeros((1, 160)), 16000)}).render(Plan())
    return Observation(("",), nothing, tools, guidance=guidance, inspections=inspections)


def no_worker(capability: str) -> None:
    return None


@dataclass(frozen=True)
class Models:
    """This holds the addresses of the models, and can be sent to another process."""

    planner: MakePlanner | None = None
    workers: Mapping[str, Worker] = field(default_factory=dict)
    cache: ReplyCache = field(default_factory=ReplyCache)
    captioner: Endpoint | None = None
    translator: Endpoint | None = None
    library: Library | None = None
    on_demand: frozenset[str] = frozenset()  # capabilities whose workers start only once a step calls them
    start_worker: Callable[[str], Worker | None] = no_worker

    def context(self, config: Config, seed: int, trace: Trace | None, for_submission: bool) -> Context:
        """Set up what the tools are given. Without a trace, nothing is recorded."""
        model = self.captioner and self.captioner.model
        hears = config.captioner.hears or (model.hears if isinstance(model, LanguageModel) else None)
        backends = Backends(
            self.workers,
            self.cache,
            seed=config.seed,
            captioner=self._chats.get("captioner"),
            window_s=config.captioner.window_s,
            hears=hears or ALL_CONTENT,
            translator=self._chats.get("translator"),
            on_demand=self.on_demand,
            start_worker=self.start_worker,
        )
        if trace:
            backends = replace(
                backends, emit=trace.emit, keep=trace.keep, start_worker=partial(self._start_unmetered, trace)
            )
        limit_s = writing.SUBMISSION_MAX_S if for_submission else reading.MAX_DURATION_S
        return Context(config.defaults, backends, seed, limit_s, for_submission, self.library)

    def _start_unmetered(self, trace: Trace, capability: str) -> Worker | None:
        """Start a worker with the item's clock paused, since a first start may download weights."""
        with trace.meter.paused():
            return self.start_worker(capability)

    @cached_property
    def _chats(self) -> dict[str, Chat]:
        """All the items of one process share these connections."""
        endpoints = {"captioner": self.captioner, "translator": self.translator}
        return {role: Chat(endpoint, role, self.cache) for role, endpoint in endpoints.items() if endpoint}
