"""Serve a studio on loopback."""

import secrets
import socket

import uvicorn

from agent.web.guard import Guard
from agent.web.routes import application
from agent.web.studio import Studio


class WebServer:
    """It takes its port at once, so that its address works before `run` is called."""

    def __init__(self, studio: Studio, port: int, max_upload_mb: int) -> None:
        token = secrets.token_urlsafe(24)
        self._socket = socket.create_server(("127.0.0.1", port))
        self.address = f"http://127.0.0.1:{self._socket.getsockname()[1]}/{token}/"
        app = Guard(application(studio, f"/{token}", max_upload_mb), token)
        # A player keeps its connection open, so stopping does not wait for connections to end.
        config = uvicorn.Config(
            app, log_level="critical", lifespan="off", ws="none", proxy_headers=False, timeout_graceful_shutdown=1
        )
        self._server = uvicorn.Server(config)

    def run(self) -> None:
        self._server.run([self._socket])

    def stop(self) -> None:
        self._server.should_exit = True
