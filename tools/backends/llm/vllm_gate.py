"""Ask for the token on every path of vLLM's server. Its own key leaves some open, such as /invocations.

This runs inside vLLM, which may have an environment of its own.
"""

import os
from collections.abc import Awaitable, Callable
from typing import Any

from tools.backends import tokens


class Gate:
    """An ASGI middleware."""

    def __init__(self, app: Callable[..., Awaitable[None]]) -> None:
        self._app, self._token = app, os.environ[tokens.VARIABLE]

    async def __call__(self, scope: dict[str, Any], receive: Any, send: Any) -> None:
        from starlette.responses import JSONResponse

        authorization = dict(scope.get("headers", ())).get(b"authorization", b"").decode("latin-1")
        is_admitted = scope["type"] == "lifespan" or tokens.admits(self._token, scope["path"], authorization)
        await (self._app if is_admitted else JSONResponse({"error": "Unauthorized"}, 401))(scope, receive, send)
