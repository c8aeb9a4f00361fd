"""Separate the stems of a song with Demucs."""

from pathlib import Path
from typing import Any

import numpy as np

from tools.audio.clip import Clip
from tools.backends.adapters.common import on_device
from tools.backends.capabilities import Separator, Stems
from tools.backends.worker import Backend


class Demucs(Backend, Separator):
    packages = ("torch", "demucs")
    modes = ("vocals", "drums", "bass", "guitar", "piano", "other")

    def __init__(self, *folders: Path) -> None:
        """A stem comes from the first model that has it. For a four-stem model, "other" includes guitar and piano."""
        self._bags = [on_device(_bag(folder)) for folder in folders]

    def separate(self, clip: Clip, what: str, spans: list[tuple[float, float]], candidate: int) -> Stems:
        import torch
        from demucs.apply import apply_model

        bag = next((bag for bag in self._bags if what in bag.sources), None)
        if bag is None:
            raise ValueError(f"none of the configured Demucs models has a stem called {what!r}")
        mix = clip.converted(bag.samplerate, bag.audio_channels)
        # Measure over all channels, because their average is silent when they are in opposite phase.
        offset, scale = float(mix.samples.mean()), float(mix.samples.std()) + 1e-8
        batch = torch.from_numpy((mix.samples - offset) / scale)[None]
        # Shifts are off because Demucs picks them at random.
        stems = apply_model(bag, batch, shifts=0, device=next(bag.parameters()).device)[0].numpy() * scale
        index, channels = bag.sources.index(what), clip.channels if clip.channels == mix.channels else 1
        target, rest = mix.holding(stems[index]), mix.holding(np.delete(stems, index, 0).sum(0) + offset)
        return {"target": target.converted(mix.rate_hz, channels), "rest": rest.converted(mix.rate_hz, channels)}


def _bag(folder: Path) -> Any:
    """Demucs reads its hub layout only by downloading it, so the models that the YAML file lists are loaded here."""
    import yaml
    from demucs.apply import BagOfModels
    from demucs.hf import load_safetensors_model

    listings = list(folder.glob("*.yaml"))
    if len(listings) != 1:
        raise ValueError(f"{folder} must hold one .yaml file that lists its models, not {len(listings)}")
    listing = yaml.safe_load(listings[0].read_text())
    models = [load_safetensors_model(folder / f"{name}.safetensors") for name in listing["models"]]
    return BagOfModels(models, listing.get("weights"), listing.get("segment"))
