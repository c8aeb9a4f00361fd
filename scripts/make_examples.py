"""Synthesise the audio in examples/."""

from pathlib import Path

import numpy as np
import soundfile

from tools.audio.clip import Samples

RATE_HZ = 22050
FOLDER = Path(__file__).parent.parent / "examples"


def note(midi: int, duration_s: float, partials: tuple[float, ...] = (1, 2, 3, 4, 5)) -> Samples:
    time_s, hz = np.arange(round(duration_s * RATE_HZ)) / RATE_HZ, 440 * 2 ** ((midi - 69) / 12)
    sound = sum(np.sin(2 * np.pi * hz * p * time_s) * np.exp(-2.5 * time_s * p**0.5 / duration_s) / p for p in partials)
    return np.asarray(sound * np.minimum(1, np.minimum(time_s, duration_s - time_s) / 0.008))


def main() -> None:
    tune = np.zeros((8 * RATE_HZ, 2))
    for beat, midi in enumerate([69, 72, 76, 72, 65, 69, 74, 72, 67, 71, 74, 79, 76, 72, 69]):
        sound = note(midi, 1)
        tune[beat * RATE_HZ // 2 :][: len(sound)] += sound[:, None] * [0.12, 0.08]
    for bar, midi in enumerate([45, 41, 43, 45]):
        tune[2 * bar * RATE_HZ :][: 2 * RATE_HZ] += note(midi, 2)[:, None] * [0.08, 0.12]
    soundfile.write(FOLDER / "tune.flac", tune, RATE_HZ)
    soundfile.write(FOLDER / "chime.wav", 0.2 * note(88, 1.2, (1, 2.76, 5.4)), RATE_HZ)


if __name__ == "__main__":
    main()
