"""Generate sound effects from a description with MOSS-SoundEffect v2.0."""

import math
import os
from pathlib import Path

from tools.audio.clip import Clip
from tools.audio.spans import Span
from tools.backends.capabilities import SoundMaker
from tools.backends.worker import Backend


class MossSound(Backend, SoundMaker):
    packages = ("torch", "moss_soundeffect_v2")
    languages = ("en", "zh")

    def __init__(self, folder: Path, steps: int = 100, guidance: float = 4.0) -> None:
        # The package reads this on import. Compiling would take minutes of the first call's time limit.
        os.environ.setdefault("TORCHDYNAMO_DISABLE", "1")
        from moss_soundeffect_v2 import MossSoundEffectPipeline

        self._pipeline = MossSoundEffectPipeline.from_pretrained(folder, device="auto")
        self._steps, self._guidance = steps, guidance

    def make(self, description: str, duration_s: float, candidate: int) -> Clip:
        """The model counts in tenths of a second, and gives 30 s at most."""
        import torch

        tenths = max(1, math.ceil(round(duration_s * 10, 6)))
        audio = self._pipeline(
            prompt=description,
            seconds=min(tenths / 10, self._pipeline.max_inference_seconds),
            num_inference_steps=self._steps,
            cfg_scale=self._guidance,
            seed=torch.initial_seed(),
        )
        sound = Clip(audio[0].float().cpu().numpy(), self._pipeline.sample_rate)
        return sound[Span(0, sound.to_frames(duration_s))]
