"""Synthesise the audio in examples/."""

from pathlib import Path

import numpy as np
import soundfile

from agent.models.self_tests import CHANGE_S, SAID
from tools.audio.clip import Clip, Samples
from tools.backends.models import hub

RATE_HZ = 22050
FOLDER = Path(__file__).parent.parent / "examples"


def note(midi: int, duration_s: float, partials: tuple[float, ...] = (1, 2, 3, 4, 5)) -> Samples:
    time_s, hz = np.arange(round(duration_s * RATE_HZ)) / RATE_HZ, 440 * 2 ** ((midi - 69) / 12)
    sound = sum(np.sin(2 * np.pi * hz * p * time_s) * np.exp(-2.5 * time_s * p**0.5 / duration_s) / p for p in partials)
    return np.asarray(sound * np.minimum(1, np.minimum(time_s, duration_s - time_s) / 0.008))


def talk() -> Samples:
    """Both voices were trained on recordings in the public domain."""
    hf_hub_download = hub().hf_hub_download  # This also turns off the telemetry of what Piper loads.
    from piper import PiperVoice

    parts = []
    for name, text in zip(("ljspeech", "john"), SAID, strict=True):
        path = f"en/en_US/{name}/medium/en_US-{name}-medium.onnx"
        model, settings = (hf_hub_download("rhasspy/piper-voices", path + end) for end in ("", ".json"))
        speech = np.hstack([chunk.audio_float_array for chunk in PiperVoice.load(model, settings).synthesize(text)])
        parts.append(0.08 * speech[np.argmax(np.abs(speech) > 0.02) :] / speech.std())
    first = np.pad(parts[0], (round(0.3 * RATE_HZ), CHANGE_S * RATE_HZ))[: CHANGE_S * RATE_HZ]
    both = np.hstack([first, parts[1], np.zeros(round(0.3 * RATE_HZ))])
    return Clip((both + np.random.default_rng(0).normal(0, 3e-4, len(both)))[None], RATE_HZ).mono(16000)


def main() -> None:
    tune = np.zeros((8 * RATE_HZ, 2))
    for beat, midi in enumerate([69, 72, 76, 72, 65, 69, 74, 72, 67, 71, 74, 79, 76, 72, 69]):
        sound = note(midi, 1)
        tune[beat * RATE_HZ // 2 :][: len(sound)] += sound[:, None] * [0.12, 0.08]
    for bar, midi in enumerate([45, 41, 43, 45]):
        tune[2 * bar * RATE_HZ :][: 2 * RATE_HZ] += note(midi, 2)[:, None] * [0.08, 0.12]
    soundfile.write(FOLDER / "tune.flac", tune, RATE_HZ)
    soundfile.write(FOLDER / "chime.wav", 0.2 * note(88, 1.2, (1, 2.76, 5.4)), RATE_HZ)
    soundfile.write(FOLDER / "talk.flac", talk(), 16000)


if __name__ == "__main__":
    main()
