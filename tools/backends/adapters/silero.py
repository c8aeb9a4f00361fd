"""Detect speech with Silero VAD, whose makers ship the weights in their package."""

import numpy as np

from tools.audio.clip import Clip, Samples
from tools.audio.spans import runs, union
from tools.backends.adapters.common import SPEECH_RATE_HZ, onnx_session, prepared
from tools.backends.bundled import Bundled
from tools.backends.capabilities import Curve, VoiceDetector
from tools.backends.worker import Backend

HOP, CONTEXT, BLOCK = 512, 64, 512
LONG_PAUSE, LEAD, SHORT_GAP = 48, 28, 8  # in hops of 32 ms
FAINT = 0.3  # Speech that has been detected goes on while the score is at least this.
WEIGHTS = Bundled(
    "silero-vad==6.2.3",
    "silero_vad/data/silero_vad_16k_sequence.onnx",
    "9ccdacc4719d8aa7e45a77536bfabec45a03ba1f2fad5e241ab4060b24238a85",
)


class Silero(Backend, VoiceDetector):
    packages = ("onnxruntime",)
    bundled = (WEIGHTS.path,)

    def __init__(self) -> None:
        self._session = onnx_session(WEIGHTS.path())

    def speech(self, clip: Clip) -> Curve:
        samples = prepared(clip)
        padded = np.pad(samples, (CONTEXT, -len(samples) % HOP))
        frames = np.lib.stride_tricks.sliding_window_view(padded, CONTEXT + HOP)[::HOP]
        scores = self._scores(frames)
        spoken = union(runs(scores >= FAINT), LONG_PAUSE)
        # A long pause dulls the model, so that it notices the next word late. With a fresh state, it is on time.
        for onset in (span.start for span in spoken if span.start > LONG_PAUSE):
            fresh = self._scores(frames[onset - LEAD : onset + 1])
            heard = union(runs(fresh >= FAINT), SHORT_GAP)
            if heard and heard[-1].end >= LEAD - SHORT_GAP:
                early = slice(onset - LEAD + heard[-1].start, onset)
                scores[early] = fresh[heard[-1].start : LEAD].clip(FAINT)
        return {"hop_s": HOP / SPEECH_RATE_HZ, "scores": scores.tolist()}

    def _scores(self, frames: Samples) -> Samples:
        hidden = cell = np.zeros((1, 1, 128), np.float32)
        scores: list[float] = []
        for start in range(0, len(frames), BLOCK):
            inputs = {"input": np.ascontiguousarray(frames[start : start + BLOCK]), "h": hidden, "c": cell}
            block, hidden, cell = self._session.run(["speech_probs", "hn", "cn"], inputs)
            scores += block.ravel().tolist()
        return np.array(scores).round(2)
