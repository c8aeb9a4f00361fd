"""Run a server on loopback that lives no longer than the process that started it."""

import http.client
import io
import os
import socket
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Self

import tools
from tools.backends import telemetry, tokens
from tools.errors import BackendError
from tools.storage import cache_folder, temporary_folder

HOST = "127.0.0.1"


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind((HOST, 0))
        return int(probe.getsockname()[1])


def request(
    port: int, path: str, body: IO[bytes] | bytes | None = None, timeout_s: float = 5, token: str = ""
) -> tuple[int, bytes]:
    """Send a request straight to loopback, ignoring any proxy that the environment names."""
    connection = http.client.HTTPConnection(HOST, port, timeout=timeout_s, blocksize=1 << 20)
    headers = {"Authorization": f"Bearer {token}"}
    if body is not None and not isinstance(body, bytes):
        headers["Content-Length"] = str(body.seek(0, io.SEEK_END))
        body.seek(0)
    try:
        connection.request("GET" if body is None else "POST", path, body, headers)
        response = connection.getresponse()
        return response.status, response.read()
    except http.client.HTTPException as error:
        raise ConnectionError(str(error)) from error
    finally:
        connection.close()


def healthy(port: int) -> bool:
    try:
        return request(port, "/health")[0] == 200
    except OSError:
        return False


def sharing_our_code(stack: ExitStack, env: Mapping[str, str]) -> dict[str, str]:
    """Return variables that let another environment import `tools`, but no other package from ours."""
    folder = stack.enter_context(temporary_folder())
    (folder / "tools").symlink_to(tools.__path__[0])
    return {
        "PYTHONPATH": os.pathsep.join(filter(None, [str(folder), {**os.environ, **env}.get("PYTHONPATH")])),
        "AGENT_CACHE_DIR": env.get("AGENT_CACHE_DIR") or str(cache_folder("")),
    }


class Service:
    def __init__(
        self, name: str, command: Sequence[str], port: int, log: Path, restarts: int = 0, env: Mapping[str, str] = {}
    ) -> None:
        self.name, self.port, self.log = name, port, log
        log.parent.mkdir(parents=True, exist_ok=True)
        guard = [sys.executable, "-I", str(Path(__file__).with_name("guard.py")), str(restarts)]
        with open(log, "wb", opener=tokens.private) as output:  # An error may quote what a recording says.
            # A separate session keeps Ctrl-C from reaching the server before the run has wound down.
            self._guard = subprocess.Popen(
                [*guard, *command],
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                env={**os.environ, **telemetry.SWITCHES, **env},
                start_new_session=True,
            )

    @property
    def running(self) -> bool:
        return self._guard.poll() is None

    def wait_until_ready(self, timeout_s: float) -> None:
        deadline = time.monotonic() + timeout_s
        while not healthy(self.port):
            if not self.running or time.monotonic() > deadline:
                how = f"was not ready after {timeout_s:.0f} s" if self.running else "stopped while starting"
                ending = "\n".join(self.log.read_text("utf-8", "replace").splitlines()[-8:])
                raise BackendError(f"{self.name} {how}. The end of {self.log}:\n{ending}")
            time.sleep(0.1)
        if self._guard.stdin:
            os.write(self._guard.stdin.fileno(), b"\n")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._guard.stdin:
            self._guard.stdin.close()
        self._guard.wait()
