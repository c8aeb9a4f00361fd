"""What the benchmark runs on: made audio, plans, manifests, and a slow planner on loopback."""

import io
import json
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

import av
import numpy as np
import soundfile
from numpy.typing import NDArray

from tools.audio.clip import Clip
from tools.media import encoding

RATE_HZ = 44100
REPLY_S = 2
INSTRUCTION = "Turn it down by 6 dB."
QUIETER = {"change": "quieter", "db": 6}
Steps = Sequence[tuple[str, dict[str, Any]]]


def sound(duration_s: int, seed: int, rate_hz: int = RATE_HZ, channels: int = 2) -> NDArray[np.float32]:
    """Notes over noise, shaped (frames, channels)."""
    random, time_s = np.random.default_rng(seed), np.arange(rate_hz // 2)[:, None] / rate_hz
    notes = [np.sin(2 * np.pi * hz * time_s) * np.exp(-5 * time_s) for hz in random.uniform(150, 900, 2 * duration_s)]
    return np.asarray(0.3 * np.vstack(notes) + random.normal(0, 0.02, (len(notes) * len(time_s), channels)), np.float32)


def recordings(folder: Path, count: int, duration_s: int, rate_hz: int = RATE_HZ, channels: int = 2) -> list[Path]:
    paths = [folder / f"{duration_s}s-{number}.wav" for number in range(count)]
    for seed, path in enumerate(paths):
        soundfile.write(path, sound(duration_s, seed, rate_hz, channels), rate_hz, "PCM_16")
    return paths


def long_mp3(path: Path, minutes: int) -> Path:
    """One encoded minute over and over, which is as much work to decode and far less to make."""
    with av.open(io.BytesIO(), "w", "mp3") as container:
        stream = container.add_stream("libmp3lame", RATE_HZ, {"b": "128k"}, layout="stereo")
        path.write_bytes(b"".join(map(bytes, encoding.packets(stream, Clip(sound(60, 0).T, RATE_HZ)))) * minutes)
    return path


def manifest(path: Path, recordings: Sequence[Path]) -> Path:
    lines = ({"id": str(n), "audio": each.name, "instruction": INSTRUCTION} for n, each in enumerate(recordings))
    path.write_text("".join(json.dumps(line) + "\n" for line in lines))
    return path


def plan(folder: Path, steps: Steps) -> Path:
    numbered = [{"id": f"s{n}", "tool": tool, "args": args} for n, (tool, args) in enumerate(steps, 1)]
    (folder / "plan.json").write_text(json.dumps({"steps": numbered}))
    return folder / "plan.json"


def config_without_models(folder: Path) -> Path:
    (folder / "plain.toml").write_text(
        'extends = "base"\n[[planner.models]]\nid = "loopback"\nguidance.review = false\n'
    )
    return folder / "plain.toml"


REPLIES = {
    "ready": "yes",
    "meaning": "Turn it down.",
    "expect": [{"part": "all", "must_be": "quieter", "db": QUIETER["db"]}],
    "steps": [{"tool": "volume", **QUIETER}],
}


class _Server(ThreadingHTTPServer):
    request_queue_size = 128
    reply_s: float = REPLY_S


class _Planner(BaseHTTPRequestHandler):
    """It gives the plan for INSTRUCTION, in whichever form the request's schema asks for."""

    server: _Server

    def do_GET(self) -> None:
        self._send({"object": "list", "data": [{"id": "loopback", "object": "model"}]})

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        schema = request["response_format"]["json_schema"]["schema"]
        asked = schema.get("anyOf", [schema])[0]["properties"]
        time.sleep(self.server.reply_s)
        message = {"role": "assistant", "content": json.dumps({key: REPLIES[key] for key in asked if key in REPLIES})}
        self._send({"choices": [{"index": 0, "message": message, "finish_reason": "stop"}]})

    def _send(self, body: object) -> None:
        data = json.dumps(body).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_: object) -> None:
        pass


@contextmanager
def slow_planner(reply_s: float = REPLY_S) -> Iterator[str]:
    """Its address. Like a batching server, it takes as long for many requests at once as for one."""
    with _Server(("127.0.0.1", 0), _Planner) as server:
        server.reply_s = reply_s
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1"
        finally:
            server.shutdown()
