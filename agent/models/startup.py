"""Bring up the planner and the backends that a config names."""

from contextlib import ExitStack
from pathlib import Path

from agent.config import Config, Guidance, PlannerSettings
from agent.models import downloads, placement, warm
from agent.models.clients import ServedPlanner, blank_observation
from agent.planner import grammar
from agent.planner.conversation import obeys_schemas
from tools.backends import memory, missing_models
from tools.backends.client import Worker
from tools.backends.llm.chat import Chat, Endpoint
from tools.backends.llm.probing import with_thinking_limit
from tools.backends.llm.servers import LanguageModel, Notify, Server, external, serving
from tools.backends.reply_cache import ReplyCache
from tools.backends.workers.launch import launch
from tools.errors import BackendError
from tools.media import sound_library
from tools.registry import all_tools
from tools.storage import cache_folder

LEAST_CONTEXT_TOKENS = 8192  # The planner's prompts need this much, whatever an older config says.
FULL_MANUAL_TOKENS = 16384
HOSTED = "A planner on another machine needs none of it: see `audio-editing-agent use --help`."
BRIEF = {
    "full_manual": False,
    "scene_s": 90,
    "scene_words": 300,
    "inspections": 1,
    "review": False,
    "thinking_tokens": 0,
}


def reply_cache(config: Config) -> ReplyCache:
    return ReplyCache(cache_folder("replies") if config.cache else None)


def read_sound_library(config: Config) -> sound_library.Library | None:
    return sound_library.read(config.sound_library.expanduser()) if config.sound_library else None


def prepared(config: Config, notify: Notify) -> tuple[Config, dict[str, str]]:
    """Place the config's models on the GPUs and drop unavailable parts. Also return why each was dropped."""
    return obtainable(placement.placed(config, placement.cards_gb()), notify)


def obtainable(config: Config, notify: Notify) -> tuple[Config, dict[str, str]]:
    faults = downloads.faults(config)
    if fatal := [f"the {name}: {reason}" for name, reason in faults.items() if config.strict or name == "planner"]:
        hint = [HOSTED] if memory.TOO_LITTLE in faults.get("planner", "") else []
        raise BackendError("\n".join([*fatal, *hint]))
    for name, reason in faults.items():
        notify(missing_models.lost(name, [reason]))
    captioner = config.captioner.model_copy(update={"models": []} if "captioner" in faults else {})
    backends = {name: own for name, own in config.backends.items() if name not in faults}
    return config.model_copy(update={"captioner": captioner, "backends": backends}), faults


def start_workers(
    config: Config, logs: Path, stack: ExitStack, notify: Notify
) -> tuple[dict[str, Worker], dict[str, str]]:
    return launch(config.backends, logs, stack, notify, config.take_turns, config.strict)


def start_planner(config: Config, log: Path, stack: ExitStack, notify: Notify, share: bool = False) -> ServedPlanner:
    """Start the planner, or find it running. With `share`, other runs can find one that is started here."""
    context_tokens = max(config.planner.context_tokens, LEAST_CONTEXT_TOKENS)
    settings = config.planner.model_copy(update={"context_tokens": context_tokens})
    endpoint, guidance = _first_that_starts(settings, log, stack, notify, share)
    guidance = _within_context(settings.guidance or guidance, endpoint, notify)
    if guidance.thinking_tokens:
        endpoint = with_thinking_limit(endpoint, guidance.thinking_tokens)
    # The embedded server, which alone has prefixes, is known to obey schemas.
    if not endpoint.prefixes and not obeys_schemas(Chat(endpoint, "planner")):
        notify("The planner's server ignores JSON schemas. Its replies are still validated, but more will be refused.")
    return ServedPlanner(endpoint, settings, guidance, reply_cache(config))


def _within_context(guidance: Guidance, endpoint: Endpoint, notify: Notify) -> Guidance:
    """Fit the prompts to the server's context, since a server may cut a longer prompt without saying so."""
    tokens = endpoint.dialect.context_tokens or FULL_MANUAL_TOKENS
    has = f"{endpoint.name} has {tokens:,} tokens of context on its server"
    if tokens < LEAST_CONTEXT_TOKENS:
        raise BackendError(
            f"{has}, and the planner needs {LEAST_CONTEXT_TOKENS:,} or more. "
            f"For Ollama, start the server with OLLAMA_CONTEXT_LENGTH={FULL_MANUAL_TOKENS}"
        )
    if tokens < FULL_MANUAL_TOKENS and guidance.full_manual:
        notify(f"{has}, so it gets the short prompts. The full ones need {FULL_MANUAL_TOKENS:,}.")
        return guidance.model_copy(update=BRIEF)
    return guidance


def _first_that_starts(
    settings: PlannerSettings, log: Path, stack: ExitStack, notify: Notify, share: bool
) -> tuple[Endpoint, Guidance]:
    if settings.base_url:
        for model in settings.models:
            if endpoint := warm.found(settings, model):
                return endpoint, model.guidance
        guidance = settings.guidance or settings.models[0].guidance
        hardest_schema = grammar.reading(blank_observation(all_tools(), guidance, {}))
        return external(settings, settings.base_url, notify, hardest_schema), guidance
    reasons: list[str] = []
    for model in settings.models:
        try:
            endpoint = _running(settings, model, log, stack, notify, share)
        except BackendError as error:
            reasons.append(str(error))
            continue
        if reasons:
            notify(missing_models.replaced("planner", reasons, model.id))
        return endpoint, model.guidance
    raise BackendError("\n".join(dict.fromkeys(reasons)))


def _running(
    settings: Server, model: LanguageModel, log: Path, stack: ExitStack, notify: Notify, share: bool
) -> Endpoint:
    if endpoint := warm.found(settings, model):
        notify(f"Using {model.id}, which `serve` keeps running.")
        return endpoint
    model.require_runnable()
    endpoint = stack.enter_context(serving(settings, model, log, notify))
    if share and endpoint.model:  # The weights of a vLLM server that was already up are not known.
        stack.enter_context(warm.shared(settings, model, endpoint))
    return endpoint


def start_captioner(
    config: Config, log: Path, stack: ExitStack, notify: Notify, share: bool = False
) -> Endpoint | None:
    """Start the captioner, or return None. A run can do without one, unless it is strict or names a server for it."""
    settings = config.captioner
    if settings.base_url:
        return external(settings, settings.base_url, notify)
    reasons: list[str] = []
    for model in settings.models:
        try:
            endpoint = _running(settings, model, log, stack, notify, share)
        except BackendError as error:
            if model is settings.models[-1] and config.strict:
                raise
            reasons.append(str(error))
            continue
        if reasons:
            notify(missing_models.replaced("captioner", reasons, model.id))
        return endpoint
    if reasons:
        notify(missing_models.lost("captioner", reasons))
    return None
