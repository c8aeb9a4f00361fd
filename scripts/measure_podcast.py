"""Do a podcaster's whole job with the real command, and measure the result without the product's own code.

    python scripts/measure_podcast.py --config small               a 10-minute recording, with the planner
    python scripts/measure_podcast.py --config small --plan FILE   the same, with a saved plan
    python scripts/measure_podcast.py --config small --short       short requests, one for each ability

Any other option, such as --max-seconds, is passed on to the command. It needs ffmpeg, and Piper's two voices.
"""

import argparse
import json
import re
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile
from podcast_material import RATE_HZ, Line, Recording, said, song, talk
from scipy.signal import butter, correlate, resample_poly, sosfiltfilt, welch

from tools.audio.clip import Samples

INSTRUCTION = "Cut the digression about football, and then prepare the episode for release."
FOUND, THINNING = 0.6, 10  # A line counts as heard if it correlates this well, at a tenth of the rate.
Ranges = dict[str, tuple[float, float]]  # the least and the most that each figure may be


class Placed(NamedTuple):
    line: Line
    start: int
    level_db: float
    lost_s: float


def db(samples: Samples) -> float:
    return float(10 * np.log10(np.mean(np.square(samples)) + 1e-20))


def placed(lines: Sequence[Line], output: Samples) -> list[Placed]:
    """Find each line in the output by its clean waveform, and count the tenths of a second of it that are missing."""
    thin, found = resample_poly(output, 1, THINNING), []
    energy = np.append(0, np.cumsum(thin**2))
    for line in lines:
        own = resample_poly(line.clean, 1, THINNING)
        if len(own) > len(thin):
            continue
        norms = np.sqrt((energy[len(own) :] - energy[: -len(own)] + 1e-9) * (own @ own))
        scores = correlate(thin, own, "valid", "fft") / norms
        if scores.max() < FOUND:
            continue
        near = max(0, int(scores.argmax()) * THINNING - THINNING)
        around = np.pad(output[near : near + len(line.clean) + 2 * THINNING], (0, 2 * THINNING))
        start = near + int(correlate(around, line.clean, "valid").argmax())
        heard, tenth = output[start : start + len(line.clean)], RATE_HZ // 10
        pairs = [(line.clean[at : at + tenth], heard[at : at + tenth]) for at in range(0, len(heard) - tenth, tenth)]
        lost = [np.corrcoef(a, b + 1e-12)[0, 1] < 0.3 for a, b in pairs if db(a) > db(line.clean) - 15]
        found.append(
            Placed(
                line,
                start,
                db(line.clean) + 20 * np.log10(heard @ line.clean[: len(heard)] / (line.clean @ line.clean)),
                sum(lost) / 10,
            )
        )
    return found


def gaps(places: Sequence[tuple[int, int]], samples: Samples) -> list[Samples]:
    return [samples[one[1] : other[0]] for one, other in pairwise([(0, 0), *sorted(places), (len(samples), 0)])]


def band_db(quiet: Sequence[Samples], bands_hz: Sequence[tuple[float, float]]) -> float:
    """Return the median level of those bands in the pauses, each measured alone since a cut breaks the hum's phase."""
    size, edge = RATE_HZ // 10, RATE_HZ // 20
    spectra = [welch(each[edge:-edge], RATE_HZ, nperseg=size) for each in quiet if len(each) > size + 2 * edge]
    powers = [sum(power[(hz >= low) & (hz <= high)].sum() for low, high in bands_hz) for hz, power in spectra]
    return float(10 * np.log10(np.median(powers) + 1e-24))


def ffmpeg_loudness(path: Path) -> tuple[float, float]:
    command = ["ffmpeg", "-nostats", "-i", str(path), "-af", "ebur128=peak=true", "-f", "null", "-"]
    summary = subprocess.run(command, capture_output=True, text=True, check=True).stderr.rpartition("Summary:")[2]
    return float(re.findall(r"I:\s+(\S+)", summary)[0]), float(re.findall(r"Peak:\s+(\S+)", summary)[0])


def measured(recording: Recording, path: Path) -> dict[str, float]:
    output = soundfile.read(path, always_2d=True)[0].mean(1)
    found = placed(recording.lines, output)
    kept = [each for each in found if not each.line.is_tangent]
    missing = [line for line in recording.lines if not line.is_tangent and not any(line is each.line for each in kept)]
    before = gaps([(line.start, line.start + len(line.clean)) for line in recording.lines], recording.samples)
    after = gaps([(each.start, each.start + len(each.line.clean)) for each in found], output)
    moved_db = float(np.mean([each.level_db - db(each.line.clean) for each in kept]))
    voices_db = [np.mean([each.level_db for each in kept if each.line.speaker == n]) for n in (0, 1)]
    hum, hiss = [(50 * n - 10, 50 * n + 10) for n in range(1, 8)], [(3000, 10000)]
    lufs, peak_db = ffmpeg_loudness(path)
    figures: dict[str, float] = {
        "duration_s": len(output) / RATE_HZ,
        "hum_drop_db": band_db(before, hum) - band_db(after, hum) + moved_db,
        "hiss_drop_db": band_db(before, hiss) - band_db(after, hiss) + moved_db,
        "speech_change_db": moved_db,
        "speaker_gap_db": float(abs(voices_db[0] - voices_db[1])),
        "longest_pause_s": max(map(len, after)) / RATE_HZ,
        "speech_lost_s": sum(each.lost_s for each in kept) + sum(len(line.clean) for line in missing) / RATE_HZ,
        "tangent_lines_left": len(found) - len(kept),
        "lufs": lufs,
        "true_peak_db": peak_db,
    }
    return {name: round(float(value), 2) for name, value in figures.items()}


def edited(folder: Path, inputs: Sequence[Samples], options: Sequence[str]) -> tuple[Path, str, float]:
    """Run the command, and return its output, its status and the seconds that it took."""
    folder.mkdir(parents=True)
    paths, output = [folder / f"in{n}.wav" for n in range(1, len(inputs) + 1)], folder / "out.wav"
    for path, samples in zip(paths, inputs, strict=True):
        soundfile.write(path, samples, RATE_HZ, "PCM_24")
    files = ["--audio", *map(str, paths), "--output", str(output), "--output-dir", str(folder / "run")]
    started = time.monotonic()
    with (folder / "log.txt").open("w") as log:
        subprocess.run([sys.executable, "-m", "agent.run", *files, *options], stdout=log, stderr=log)
    results = [json.loads(path.read_text()) for path in folder.glob("run/items/*/result.json")]
    return output, results[0]["status"] if results else "no result", time.monotonic() - started


class Request(NamedTuple):
    text: str
    inputs: list[Samples]
    measure: Callable[[Path], dict[str, float]]
    wanted: Ranges


def short_requests() -> list[Request]:
    noisy, plain, music = talk(30), talk(30, hum=False, hiss_db=-60), song()
    sides = np.stack([plain.samples, np.roll(plain.samples, 3 * RATE_HZ) / 2], 1)
    slip = [said(text, 0, -22) for text in ("We planted the beans", "We planted the beans along the southern fence.")]
    retake = np.hstack([np.zeros(RATE_HZ // 2), slip[0], np.zeros(RATE_HZ // 2), slip[1], np.zeros(RATE_HZ // 2)])

    def of(recording: Recording) -> Callable[[Path], dict[str, float]]:
        return lambda path: measured(recording, path)

    def second_take(path: Path) -> dict[str, float]:
        samples = soundfile.read(path)[0]
        found = placed([Line(0, 0, slip[1], False)], samples)
        return {"duration_s": len(samples) / RATE_HZ, "speech_lost_s": found[0].lost_s if found else np.inf}

    def length(path: Path) -> dict[str, float]:
        samples = soundfile.read(path)[0]
        return {"duration_s": len(samples) / RATE_HZ, "over_song_db": db(samples) - db(music)}

    def channels(path: Path) -> dict[str, float]:
        samples = soundfile.read(path, always_2d=True)[0]
        return {"left_db": db(samples[:, 0]) - db(sides[:, 0]), "right_db": db(samples[:, -1]) - db(sides[:, 1])}

    def muted(path: Path) -> dict[str, float]:
        changed = np.flatnonzero(np.abs(soundfile.read(path)[0][: len(music)] - music) > 1e-4) / RATE_HZ
        return {"from_s": changed.min(initial=999), "to_s": changed.max(initial=0)}

    def key(path: Path) -> dict[str, float]:
        hz, power = welch(soundfile.read(path)[0][: 2 * RATE_HZ], RATE_HZ, nperseg=RATE_HZ)
        bass = (hz > 90) & (hz < 185)
        return {"semitones": 12 * np.log2(hz[bass][power[bass].argmax()] / 130.81)}

    def intro(path: Path) -> dict[str, float]:
        samples = soundfile.read(path)[0]
        found = placed(plain.lines, samples)
        start = found[0].start if found else 1
        opening = sosfiltfilt(butter(2, 100, "highpass", fs=RATE_HZ, output="sos"), samples)[:start]
        return {"lines_lost": len(plain.lines) - len(found), "alone_s": start / RATE_HZ, "music_db": db(opening)}

    same = (-0.1, 0.1)
    whole: Ranges = {"speech_lost_s": (0, 0.1)}
    released: Ranges = {
        "hum_drop_db": (20, 200),
        "speaker_gap_db": (0, 1.5),
        "longest_pause_s": (0, 1.2),
        "lufs": (-16.6, -15.4),
    }
    return [
        Request("Can you get this into shape for my podcast feed?", [noisy.samples], of(noisy), released | whole),
        Request(
            "There is an electrical hum, please lose it",
            [noisy.samples],
            of(noisy),
            {"hum_drop_db": (20, 200), "speech_change_db": (-1, 1)},
        ),
        Request("Both people should be equally loud", [plain.samples], of(plain), {"speaker_gap_db": (0, 1.5)} | whole),
        Request("The pauses drag, tighten them", [noisy.samples], of(noisy), {"longest_pause_s": (0, 1.2)} | whole),
        Request(
            "I need -18 LUFS with true peaks under -4 dB",
            [plain.samples],
            of(plain),
            {"lufs": (-18.6, -17.4), "true_peak_db": (-99, -3.9)},
        ),
        Request("Deliver it at EBU R128 loudness", [plain.samples / 2], of(plain), {"lufs": (-23.6, -22.4)}),
        Request(
            "I stumbled, take out the false start",
            [retake],
            second_take,
            {"duration_s": (len(slip[1]) / RATE_HZ, len(slip[1]) / RATE_HZ + 1.6)} | whole,
        ),
        Request(
            "Use the second file as intro music for the first",
            [plain.samples, music],
            intro,
            {"lines_lost": (0, 0), "alone_s": (3, 12), "music_db": (-35, -15)},
        ),
        Request("The right channel needs 6 dB more", [sides], channels, {"left_db": same, "right_db": (5.5, 6.5)}),
        Request(
            "Exchange the left and right channels", [sides], channels, {"left_db": (-6.5, -5.5), "right_db": (5.5, 6.5)}
        ),
        Request("Silence 00:01:01,500 to 00:01:03,000", [music], muted, {"from_s": (61.4, 61.6), "to_s": (62.9, 63.1)}),
        Request("Play the first 4 bars three times", [music], length, {"duration_s": (79.8, 80.2)}),
        Request("I want it at 96 BPM", [music], length, {"duration_s": (79, 81)}),
        Request("Transpose this to D", [music], key, {"semitones": (1.7, 2.3)}),
        Request(
            "Give me 12 seconds of the chorus", [music], length, {"duration_s": (11.9, 12.1), "over_song_db": (1, 4)}
        ),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--config", default="auto")
    parser.add_argument("--instruction", default=INSTRUCTION)
    parser.add_argument("--plan", type=Path, help="a saved plan, in place of the instruction")
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--short", type=int, nargs="*", metavar="N", help="the short requests, or those numbers")
    parser.add_argument("--folder", type=Path, default=Path("logs") / time.strftime("podcast-%Y%m%d-%H%M%S"))
    args, others = parser.parse_known_args()
    options = ["--config", args.config, *others]
    if args.short is None:
        recording = talk(60 * args.minutes, tangent=True)
        job = ["--plan", str(args.plan)] if args.plan else ["--instruction", args.instruction]
        output, status, seconds = edited(args.folder, [recording.samples], [*options, *job])
        print("before:", measured(recording, args.folder / "in1.wav"))
        print("after: ", measured(recording, output) if output.exists() else "no output")
        print(f"{status} in {seconds:.0f} s; see {args.folder}")
        return
    for number, request in enumerate(short_requests(), 1):
        if args.short and number not in args.short:
            continue
        job = ["--plan", str(args.plan)] if args.plan else ["--instruction", request.text]
        output, status, seconds = edited(args.folder / str(number), request.inputs, [*options, *job])
        figures = request.measure(output) if output.exists() else {}
        right = all(low <= figures.get(name, np.nan) <= high for name, (low, high) in request.wanted.items())
        shown = {name: round(float(figures.get(name, np.nan)), 2) for name in request.wanted}
        print(
            f"{number:2} {'right' if right else 'WRONG'}, {status}, {seconds:.0f} s: {request.text} {shown}", flush=True
        )


if __name__ == "__main__":
    main()
