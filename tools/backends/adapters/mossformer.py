"""Separate speech from its background with MossFormer2_SE_48K, and restore its highs with MossFormer2_SR_48K."""

from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from tools.audio.clip import Clip, Samples
from tools.backends.adapters.common import in_windows
from tools.backends.capabilities import BandwidthExtender, Separator, Stems
from tools.backends.worker import Backend

LEAD_S = 0.1  # the extender fades from its input to its output over this long


class MossFormer(Backend, Separator):
    packages = ("torch", "clearvoice")

    def __init__(self, folder: Path) -> None:
        self._model, self._settings = _loaded("SE", folder)

    def separate(self, clip: Clip, what: str, spans: list[tuple[float, float]], candidate: int) -> Stems:
        """The model masks the spectrum of each channel, so the speech stays in phase and can be subtracted."""
        mix = clip.converted(self._settings.sampling_rate, clip.channels)
        # clearvoice splits long files, but not long arrays.
        speech = in_windows(mix, self._settings.one_time_decode_length, mix.channels, lambda at: self._speech(mix[at]))
        return {"target": mix.holding(speech), "rest": mix.holding(mix.samples - speech)}

    def _speech(self, clip: Clip) -> Samples:
        # The model's transform is not centred: unpadded, it would distort both ends and drop the last partial frame.
        margin = self._settings.win_len
        padded = np.pad(clip.samples, ((0, 0), (margin, margin)))
        return np.vstack([self._model.decode_data(channel[None]) for channel in padded])[:, margin:-margin]


class MossFormerExtender(Backend, BandwidthExtender):
    packages = ("torch", "clearvoice")

    def __init__(self, folder: Path) -> None:
        self._model, self._settings = _loaded("SR", folder)

    def extend(self, clip: Clip) -> Clip:
        """Generate only the frequencies above the clip's band, and keep that band in phase."""
        # The model puts its crossover where the clip's band ends, and cannot build one at 24 kHz.
        narrow = clip.converted(min(clip.rate_hz, 44100), clip.channels)
        speech = narrow.converted(self._settings.sampling_rate, clip.channels)
        longest_s = self._settings.one_time_decode_length - 2 * LEAD_S
        return speech.holding(in_windows(speech, longest_s, speech.channels, lambda at: self._extended(speech[at])))

    def _extended(self, clip: Clip) -> Samples:
        # `decode_data` fails on a batch of one, whose axis it squeezes away, so take the path that files take.
        from clearvoice.utils.decode import decode_one_audio

        decode = partial(decode_one_audio, self._model.model, self._model.device, args=self._settings)
        lead = clip.to_frames(LEAD_S)
        padded = np.pad(clip.samples, ((0, 0), (lead, lead)))
        # clearvoice fails on silence, which has no band.
        rows = [decode(row[None]) if np.abs(row).max() > 1e-6 else row for row in padded]
        return np.vstack([row[lead : lead + clip.frames] for row in rows])


def _loaded(task: str, folder: Path) -> tuple[Any, Any]:
    """Load a model from the parts of `ClearVoice`, which itself looks for weights only under the working directory."""
    from clearvoice.network_wrapper import network_wrapper

    # Without this file clearvoice tries a download, and if that fails it goes on with random weights.
    if not (folder / "last_best_checkpoint").is_file():
        raise FileNotFoundError(f"last_best_checkpoint not found in {folder}")
    settings = network_wrapper()
    settings.model_name = f"MossFormer2_{task}_48K"
    getattr(settings, f"load_args_{task.lower()}")()
    settings.args.checkpoint_dir = str(folder)
    network = getattr(import_module("clearvoice.networks"), f"CLS_{settings.model_name}")
    # clearvoice's own choice of GPU ignores CUDA_VISIBLE_DEVICES, and holds only in the thread that loads the model.
    network.get_free_gpu = lambda _: 0
    return network(settings.args), settings.args
