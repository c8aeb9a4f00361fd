"""Bring up the planner and the backends that a config names."""

from contextlib import ExitStack
from pathlib import Path

from agent.config import Config, Guidance, PlannerSettings
from agent.models import downloads, placement
from agent.models.clients import ServedPlanner
from agent.planner.conversation import obeys_schemas
from tools.audio import library
from tools.backends.client import Worker
from tools.backends.llm.chat import Chat, Endpoint
from tools.backends.llm.servers import Notify, external, serving
from tools.backends.reply_cache import ReplyCache
from tools.backends.workers.launch import launch
from tools.errors import BackendError
from tools.storage import cache_folder

LEAST_CONTEXT_TOKENS = 8192  # The planner's prompts need this much, whatever an older config says.


def reply_cache(config: Config) -> ReplyCache:
    return ReplyCache(cache_folder("replies") if config.cache else None)


def sound_library(config: Config) -> library.Library | None:
    return library.read(config.sound_library.expanduser()) if config.sound_library else None


def prepared(config: Config, notify: Notify) -> tuple[Config, dict[str, str]]:
    """Place the config's models on the GPUs and drop unavailable parts. Also return why each was dropped."""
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


def start_planner(config: Config, log: Path, stack: ExitStack, notify: Notify) -> ServedPlanner:
    context_tokens = max(config.planner.context_tokens, LEAST_CONTEXT_TOKENS)
    settings = config.planner.model_copy(update={"context_tokens": context_tokens})
    endpoint, guidance = _first_that_starts(settings, log, stack, notify)
    # The embedded server, which alone has prefixes, is known to obey schemas.
    if not endpoint.prefixes and not obeys_schemas(Chat(endpoint, "planner")):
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
    """Start the captioner, or return None. A run can do without one, unless it is strict or names a server for it."""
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
