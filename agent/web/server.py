"""Serve a studio on loopback."""

import os
import secrets
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import uvicorn

from agent.web.guard import Guard
from agent.web.routes import application
from agent.web.studio import Studio
from tools.storage import temporary_folder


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

    @contextmanager
    def forwarding_page(self) -> Iterator[Path]:
        """Yield a private page that leads to the address. Any user could read that on a browser's command line."""
        # Ubuntu's browsers are snaps, which can read neither the system's temporary folder nor a hidden one.
        is_confined = Path("/snap/bin").is_dir() and os.access(Path.home(), os.W_OK)
        with temporary_folder(inside=Path.home() if is_confined else None) as folder:
            page = folder / "editor.html"
            page.write_text(f'<meta http-equiv="refresh" content="0; url={self.address}">', "ascii")
            yield page

    def run(self) -> None:
        self._server.run([self._socket])

    def stop(self) -> None:
        self._server.should_exit = True
