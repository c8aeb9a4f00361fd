"""Test audio, and measurements that do not go through the code under test."""

from pathlib import Path

import numpy as np
import pytest

from agent.plan.steps import Plan, Proposal
from agent.render import Renderer
from tools.audio.clip import Clip
from tools.media.reading import read

SHARED = Path(__file__).parent.parent.parent / "shared"


def shared(name):
    if not (SHARED / name).exists():
        pytest.skip(f"../shared/{name} is not here")
    return SHARED / name


def recording(name, seconds=None):
    """One of examples/, or else of ../shared/audio."""
    own = Path(__file__).parent.parent / "examples" / name
    clip = read(own if own.exists() else shared(f"audio/{name}"))
    return clip.fitted(clip.to_frames(seconds)) if seconds else clip


def tone(hz=440, seconds=2, rate=16000, peak=0.2):
    """With a list of frequencies, one channel for each."""
    return Clip(peak * np.sin(2 * np.pi * np.atleast_1d(hz)[:, None] * np.arange(round(seconds * rate)) / rate), rate)


def noise(seconds=2, rate=16000, channels=1, rms=0.05, seed=0):
    return Clip(rms * np.random.default_rng(seed).standard_normal((channels, round(seconds * rate))), rate)


def voice(seconds=3, rate=16000, f0=140, peak=0.3):
    """Harmonics under two formants, in syllables of uneven strength."""
    t = np.arange(round(seconds * rate)) / rate
    phase = 2 * np.pi * np.cumsum(f0 * (1 + 0.03 * np.sin(2 * np.pi * 0.7 * t))) / rate
    hz = f0 * np.arange(1, int(0.45 * rate / f0))
    gains = 1 / (1 + ((hz - 700) / 150) ** 2) + 0.4 / (1 + ((hz - 1800) / 250) ** 2) + 20 / hz
    wave = sum(gain * np.sin((n + 1) * phase + n * n) for n, gain in enumerate(gains))
    wave *= np.sin(np.pi * 3 * t) ** 2 * (0.6 + 0.4 * np.cos(2 * np.pi * 0.9 * t))
    return Clip(peak * wave[None] / np.abs(wave).max(), rate)


def chain(*clips):
    return Clip(np.hstack([clip.samples for clip in clips]), clips[0].rate_hz)


def part(clip, start_s=0, end_s=None):
    return clip.samples[:, round(start_s * clip.rate_hz) : None if end_s is None else round(end_s * clip.rate_hz)]


def db(samples):
    return 10 * np.log10(np.mean(np.square(samples, dtype=float)) + 1e-20)


def strongest_hz(samples, rate=16000):
    spectrum = np.abs(np.fft.rfft(samples[0] * np.hanning(samples.shape[1])))
    return spectrum.argmax() * rate / samples.shape[1]


def semitones(clip, start_s=0, end_s=None):
    """Above 100 Hz, for each voiced 10 ms, by Praat."""
    import parselmouth

    sound = parselmouth.Sound(part(clip, start_s, end_s).mean(0).astype(float), clip.rate_hz)
    hz = sound.to_pitch(0.01, 65, 700).selected_array["frequency"]
    return 12 * np.log2(hz[hz > 0] / 100)


def median_hz(clip, start_s=0, end_s=None):
    return 100 * 2 ** (np.median(semitones(clip, start_s, end_s)) / 12)


def band_db(clip, low, high):
    spectrum, hz = np.abs(np.fft.rfft(clip.samples)) ** 2, np.fft.rfftfreq(clip.frames, 1 / clip.rate_hz)
    return 10 * np.log10(spectrum[:, (hz >= low) & (hz < high)].sum() + 1e-20)


def step(tool, on=None, replaces=None, **args):
    return Proposal(meets="r1a", tool=tool, args=args, on=on, replaces=replaces)


def rounds(inputs, *patches, **options):
    """The rendering after each patch in turn."""
    inputs = inputs if isinstance(inputs, list) else [inputs]
    renderer = Renderer({f"audio{n}": clip for n, clip in enumerate(inputs, 1)}, **options)
    rendering = renderer.render(Plan())
    for number, patch in enumerate(patches, 1):
        rendering = renderer.render(rendering.plan.patched(patch, number))
    return rendering


def failures(rendering):
    return [f"{check.name}: {check.evidence}" for run in rendering.runs for check in run.checks if not check.passed]


def edited(inputs, tool, **args):
    """The output of one step whose own checks all pass."""
    rendering = rounds(inputs, [step(tool, **args)])
    assert not failures(rendering)
    return rendering.output.clip


def unsupported(inputs, tool, context, **args):
    """The reason why a step is declined. It must have left the audio alone."""
    rendering = rounds(inputs, [step(tool, **args)], context=context)
    (declined,) = rendering.plan.steps
    assert declined.tool == "cannot"
    assert rendering.output.clip.sha256 == (inputs[0] if isinstance(inputs, list) else inputs).sha256
    return declined.args["reason"]


def refusal(inputs, tool, **args):
    (run,) = rounds(inputs, [step(tool, **args)]).runs
    assert run.error
    return run.summary
