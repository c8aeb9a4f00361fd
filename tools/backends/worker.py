"""Serve one backend on loopback, one seeded request at a time: `python -m tools.backends.worker PORT`.

Its token and its settings, which may hold a key, come in its environment.
It needs only numpy, soxr and the backend's own packages, so it also runs in an environment with other pins.
"""

import faulthandler
import gc
import hashlib
import importlib
import importlib.util
import inspect
import json
import os
import random
import sys
import threading
import time
import traceback
from collections.abc import Callable
from functools import cached_property
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib import metadata
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from tools.backends import tokens, wire
from tools.backends.workers import gpu_memory, heap
from tools.backends.workers.gpu_slot import GpuSlot
from tools.errors import BackendError

LOAD = "(load)"
SETTINGS_VARIABLE = "AGENT_WORKER_SETTINGS"
LONGEST_LINGER_S, LONGEST_QUEUE_S = 10, 60


class Backend:
    """A backend adapts one model. It is built on the first call, from its models' folders and its options.

    Its public methods are those of the capability that it is bound to.
    """

    packages: ClassVar[tuple[str, ...]] = ()  # modules that must be installed
    bundled: ClassVar[tuple[Callable[[], object], ...]] = ()  # Each fetches weights that no config names.
    languages: ClassVar[tuple[str, ...]] = ()  # ISO 639-1; empty for any
    modes: ClassVar[tuple[str, ...]] = ()
    # Python, NumPy and torch are seeded before each call. Set this if the model draws from anything else.
    unseeded: ClassVar[bool] = False

    @classmethod
    def spoken_languages(cls, options: dict[str, Any]) -> tuple[str, ...]:
        """Return the supported languages. Override this if they depend on the adapter's options."""
        return cls.languages


def load_adapter(adapter: str) -> tuple[str, Any]:
    """Import `module:Class` or `file.py:Class`, and return the module's name and the class."""
    module, _, name = adapter.rpartition(":")
    if module.endswith(".py"):
        file = Path(module).expanduser().absolute()
        # Its own name may be a package's, as whisper.py is. For the same reason its neighbours come last in the path.
        module = f"adapter_{hashlib.sha256(bytes(file)).hexdigest()[:12]}"
        sys.path.append(str(file.parent))
        spec = importlib.util.spec_from_file_location(module, file)
        assert spec and spec.loader
        sys.modules[module] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules[module])
    return module, getattr(importlib.import_module(module), name)


class Host:
    def __init__(
        self, adapter: str, folders: list[str], options: dict[str, Any], timeout_s: float, slot: str | None = None,
        peak_file: str | None = None,
    ) -> None:  # fmt: skip
        module, self.adapter = load_adapter(adapter)
        if missing := [package for package in self.adapter.packages if not importlib.util.find_spec(package)]:
            sys.exit(f"not installed: {', '.join(missing)}. Run scripts/setup, or see docs/troubleshooting.md")
        try:
            for fetch in getattr(self.adapter, "bundled", ()):
                fetch()
        except BackendError as error:
            sys.exit(str(error))
        self.folders, self.options, self.timeout_s = [Path(folder) for folder in folders], options, timeout_s
        self.turn, self.slot = threading.Lock(), GpuSlot(Path(slot)) if slot else None
        self.peak_file, self.load_s, self.idle_since = peak_file, 0.0, 0.0
        ours = [name for name in sorted(sys.modules) if name == module or name.startswith("tools.")]
        sources = (Path(inspect.getfile(sys.modules[name])).read_bytes() for name in ours)
        self.code = hashlib.sha256(b"".join(sources)).hexdigest()

    @cached_property
    def backend(self) -> Any:
        started = time.monotonic()
        backend = self.adapter(*self.folders, **self.options)
        self.load_s = time.monotonic() - started
        return backend

    def make_way(self, slot: GpuSlot) -> None:
        """Between calls, give up the GPU's memory to any worker that is waiting for it.

        Calls come in bursts, such as the candidates of one step. So a model first waits for another call, for about
        as long as loading it again would take, unless the other worker has already waited long.
        """
        unwanted_at = time.monotonic()
        while True:
            time.sleep(0.05)
            with self.turn:
                now = time.monotonic()
                if not (slot.held and slot.wanted()):
                    unwanted_at = now
                elif now - self.idle_since >= min(self.load_s, LONGEST_LINGER_S) or now - unwanted_at > LONGEST_QUEUE_S:
                    vars(self).pop("backend", None)
                    gc.collect()
                    gpu_memory.release()
                    slot.leave()

    def describe(self) -> dict[str, Any]:
        names = [name for package in self.adapter.packages for name in _distributions(package)]
        origins = {name: json.loads(metadata.distribution(name).read_text("direct_url.json") or "{}") for name in names}
        return {
            "languages": self.adapter.spoken_languages(self.options),
            "modes": self.adapter.modes,
            "unseeded": getattr(self.adapter, "unseeded", False),
            "packages": {name: metadata.version(name) for name in names},
            "commits": {name: each["vcs_info"]["commit_id"] for name, each in origins.items() if "vcs_info" in each},
            "code": self.code,
        }

    def call(self, method: str, seed: int, arguments: dict[str, Any]) -> Any:
        if method.startswith("_"):
            raise AttributeError(method)
        with self.turn:
            if self.slot:
                self.slot.take()
            # A hung model ends the process, even from inside native code, and the guard starts another.
            faulthandler.dump_traceback_later(self.timeout_s, exit=True)
            try:
                backend = self.backend
                if method == LOAD:
                    return None
                function = getattr(backend, method)
                random.seed(seed)
                np.random.seed(seed)
                if torch := sys.modules.get("torch"):
                    torch.manual_seed(seed)
                    torch.set_grad_enabled(False)  # holds for this thread only, and each request has its own
                reply = function(**arguments)
                if self.peak_file:
                    gpu_memory.record_peak(Path(self.peak_file))
                return reply
            finally:
                faulthandler.cancel_dump_traceback_later()
                gpu_memory.release()
                heap.trim()
                self.idle_since = time.monotonic()


def _distributions(package: str) -> list[str]:
    """Find the distributions that provide a package, trying its own name first to avoid scanning all of them."""
    try:
        return [metadata.distribution(package).name]
    except metadata.PackageNotFoundError:
        return list(metadata.packages_distributions().get(package, []))


def serve(port: int, token: str, host: Host) -> None:
    class Handler(BaseHTTPRequestHandler):
        def parse_request(self) -> bool:
            if not super().parse_request():
                return False
            if not (is_admitted := tokens.admits(token, self.path, self.headers.get("Authorization", ""))):
                self.answer(401, b"the request lacks this worker's token")
            return is_admitted

        def do_GET(self) -> None:
            self.answer(200, json.dumps(host.describe() if self.path == "/about" else {}).encode())

        def do_POST(self) -> None:
            try:
                call = wire.decode(self.rfile.read(int(self.headers["Content-Length"])))
                status, body = 200, wire.encode(host.call(**call))
            except Exception as error:
                traceback.print_exc()
                status, body = 500, f"{type(error).__name__}: {error}".encode()
            self.answer(status, body)

        def answer(self, status: int, body: bytes) -> None:
            self.send_response(status)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    if host.slot:
        threading.Thread(target=host.make_way, args=(host.slot,), daemon=True).start()
    ThreadingHTTPServer(("127.0.0.1", port), Handler).serve_forever()


if __name__ == "__main__":
    heap.share_between_threads()
    serve(int(sys.argv[1]), os.environ.pop(tokens.VARIABLE), Host(**json.loads(os.environ.pop(SETTINGS_VARIABLE))))
