"""Let runs find a language model that `agent.serve` keeps running, and use it as if they had started it."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Literal
from urllib.parse import urlsplit

from pydantic import BaseModel

from tools.backends import tokens
from tools.backends.llm.chat import Endpoint
from tools.backends.llm.prefixes import Prefixes
from tools.backends.llm.servers import LanguageModel, Server, local_url
from tools.backends.service import request
from tools.storage import cache_folder, digest, write_text

_ANSWER_S = 60  # The server may be busy with another run's request.


class _Notice(BaseModel):
    format: Literal[1] = 1
    port: int
    revision: str | None
    prefixes: Path | None
    build: str
    stamp: str


@contextmanager
def shared(server: Server, model: LanguageModel, endpoint: Endpoint) -> Iterator[None]:
    """Advertise a server that this process started, to runs with the same model and settings."""
    assert endpoint.model
    notice = _Notice(
        port=urlsplit(endpoint.base_url).port or 0,
        revision=endpoint.model.revision,
        prefixes=endpoint.prefixes.folder.absolute() if endpoint.prefixes else None,
        build=endpoint.build,
        stamp=endpoint.stamp,
    )
    write_text(path := _path(server, model), notice.model_dump_json())
    try:
        yield
    finally:
        path.unlink(missing_ok=True)


def found(server: Server, model: LanguageModel) -> Endpoint | None:
    """Return the endpoint that starting the model would give, if it is being served already."""
    with suppress(OSError, ValueError, LookupError, TypeError):
        notice = _Notice.model_validate_json(_path(server, model).read_bytes())
        base_url, token = local_url(notice.port), tokens.known(notice.port)
        if server.base_url and (server.base_url.rstrip("/") != base_url or server.model_name not in (None, model.id)):
            return None
        # The notice may outlive its server, whose port may then belong to another process.
        if (
            token
            and json.loads(request(notice.port, "/v1/models", None, _ANSWER_S, token)[1])["data"][0]["id"] == model.id
        ):
            endpoint = server.endpoint(base_url, model.id, model.model_copy(update={"revision": notice.revision}))
            endpoint = replace(endpoint, build=notice.build, stamp=notice.stamp, token=token)
            if not notice.prefixes:
                return endpoint
            prefixes = Prefixes(notice.port, notice.prefixes, server.prefix_cache_mb, server.start_timeout_s, token)
            return replace(endpoint, prefixes=prefixes)
    return None


def _path(server: Server, model: LanguageModel) -> Path:
    """Name the notice by what the server was started with. The rest of the settings go with each request."""
    weights = model.model_dump(mode="json", include=set(LanguageModel.model_fields))
    place = str(Path(os.path.expandvars(model.id)).expanduser().resolve()) if model.local else ""
    return cache_folder("serving") / f"{digest(server.kind, server.context_tokens, weights, place)[:16]}.json"
