"""These helpers prepare audio and models for several adapters."""

import math
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from tools.audio.clip import Clip, Samples
from tools.audio.levels import db_to_gain, window
from tools.audio.measures import active_level_db, sounding
from tools.audio.spans import Span
from tools.audio.threads import usable_cores
from tools.backends.workers.gpu_memory import with_shorter_windows

SPEECH_RATE_HZ = 16000
MOST_THREADS = 8  # These models are too small to gain from more.
CONTEXT_S = 1  # The model gets this much extra audio on each side of a seam, which is then dropped.
FADE_S = 0.025  # The fade on each side of a seam is short, because two generated outputs are not in phase.


def prepared(clip: Clip, rate_hz: int = SPEECH_RATE_HZ, level_db: float = -24) -> Samples:
    """Return mono float32 samples at the model's rate, and at a level like that of its training data."""
    mono = clip.converted(rate_hz, 1)
    gain = db_to_gain(min(40, level_db - active_level_db(mono)))
    return np.asarray(mono.samples[0] * min(gain, 1 / max(mono.peak, 1e-9)), np.float32)


def voice_sample(like: Clip, rate_hz: int, shortest_s: float, longest_s: float) -> Clip:
    """Prepare a voice to imitate: drop its long pauses, and loop or cut it to a length that the model takes."""
    if not (spans := sounding(like, bridge_s=0.5)):
        raise ValueError("the voice to imitate is silent")
    voice = like.gathered([span.widened(like.to_frames(0.1), like.frames) for span in spans])
    samples = prepared(voice[Span(0, voice.to_frames(longest_s))], rate_hz)
    return Clip(np.tile(samples, (1, math.ceil(shortest_s * rate_hz / len(samples)))), rate_hz)


def written(clip: Clip, path: Path) -> str:
    """Write the clip and return its path, for a model that reads only files."""
    import soundfile

    soundfile.write(path, clip.samples.T, clip.rate_hz, subtype="FLOAT")
    return str(path)


def on_device(model: Any) -> Any:
    import torch

    return model.to("cuda" if torch.cuda.is_available() else "cpu").eval()


def threads() -> int:
    """Count the cores that this process may use. The engines' own counts include those that it may not."""
    return min(usable_cores(), MOST_THREADS)


def onnx_session(path: object) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads()
    # Idle threads would otherwise spin on the cores that the next model needs.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.enable_cpu_mem_arena = False  # The arena never shrinks.
    return onnxruntime.InferenceSession(str(path), options, providers=["CPUExecutionProvider"])


def package_file(package: str, name: str) -> str:
    """Return the path of a file that ships in a package, without importing the package."""
    from importlib.util import find_spec

    spec = find_spec(package)
    if not spec or not spec.submodule_search_locations:
        raise ModuleNotFoundError(package)
    return f"{spec.submodule_search_locations[0]}/{name}"


def in_windows(clip: Clip, longest_s: float, rows: int, process: Callable[[Span], Samples]) -> Samples:
    """Run `process` on spans of at most `longest_s`, and join the results into an array shaped (rows, frames).

    If the GPU runs out of memory, this starts again with shorter spans.
    """
    return with_shorter_windows(
        min(longest_s, clip.duration_s), lambda window_s: _joined(clip, window_s, rows, process)
    )


def _joined(clip: Clip, longest_s: float, rows: int, process: Callable[[Span], Samples]) -> Samples:
    count = 1 if clip.duration_s <= longest_s else math.ceil(clip.duration_s / (longest_s - 2 * CONTEXT_S))
    context, fade = clip.to_frames(CONTEXT_S), clip.to_frames(FADE_S)
    joined = np.zeros((rows, clip.frames), np.float32)
    for start, end in pairwise(clip.frames * number // count for number in range(count + 1)):
        heard, kept = (Span(start, end).widened(frames, clip.frames) for frames in (context, fade))
        gains = window(kept.frames, 2 * fade if start else 0, 2 * fade if end < clip.frames else 0)
        joined[:, kept.start : kept.end] += process(heard)[:, kept.start - heard.start : kept.end - heard.start] * gains
    return joined
