"""Give each server that we start a token, since any local user and any web page can send requests to loopback.

A server gets its token in its environment, which other users cannot read, unlike its command line. The owner's other
commands find it by the server's port, in a private file.
"""

import fcntl
import os
import secrets
import socket
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from tools.storage import cache_folder

VARIABLE = "AGENT_SERVER_TOKEN"


def file(port: int) -> Path:
    # The nodes of a cluster may share a cache folder. A Mac is not one, and changes its name with the network.
    node = socket.gethostname() if sys.platform == "linux" else "local"
    return cache_folder("tokens") / f"{node}-{port}"


@contextmanager
def issued(port: int, chosen: str = "") -> Iterator[str]:
    """Yield a token for a server on this port, which `known` gives for as long as the block lasts."""
    path = file(port)
    with ExitStack() as stack:
        with path.with_name("turn").open("w") as turn:
            fcntl.flock(turn, fcntl.LOCK_EX)
            if not (token := known(port)):  # Two shards may start the same server, and only one will get the port.
                held = stack.enter_context(open(path, "w", encoding="ascii", opener=private))
                stack.callback(path.unlink, missing_ok=True)
                print(token := chosen or secrets.token_hex(24), end="", file=held, flush=True)
                fcntl.flock(held, fcntl.LOCK_EX)
        yield token


def known(port: int) -> str:
    """Return the token of our server on this port, or nothing. A file that is not locked has outlived its server."""
    with suppress(OSError), file(port).open(encoding="ascii") as held:
        try:
            fcntl.flock(held, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return held.read()
    return ""


def admits(token: str, path: str, authorization: str) -> bool:
    """Return whether a request is let in. Anyone may ask whether the server is up."""
    return path == "/health" or secrets.compare_digest(authorization.encode(), f"Bearer {token}".encode())


def private(path: str, flags: int) -> int:
    """This opener for `open` makes a file that only its owner can read, even if the file was there before."""
    descriptor = os.open(path, flags, 0o600)
    os.fchmod(descriptor, 0o600)
    return descriptor
