"""Edit an episode on two microphones with the real command, and measure the files without the product's own code.

    python scripts/measure_episode.py --first A*.flac --second B*.flac --music FILE              by subcommands
    python scripts/measure_episode.py --first A*.flac --second B*.flac --music FILE --in-words   by one request

Any other option, such as --config, is passed on to the command. It needs ffmpeg.
"""

import argparse
import json
import os
import shlex
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile
from episode_material import RATE_HZ, Episode, episode
from measure_podcast import db, ffmpeg_loudness
from scipy.signal import correlate, resample_poly

from tools.audio.clip import Samples

OFFSET_S, DRIFT_PPM, FILE_RATE_HZ = 1.7, 100, 48000
NAMES = ("Ann", "Bo")
REQUEST = (
    "The first two files are the microphones of Ann and Bo. Line them up, remove the bleed and mix them, and give me "
    "each one's track too. Shorten the pauses, put audio3 under it all as a music bed, and bring it to -16 LUFS."
)
SUBCOMMANDS = (
    "mix-microphones ann.wav bo.wav --names Ann Bo --keep-tracks --output mix.wav",
    "remove-silence mix.wav --output tight.wav",
    "music-bed tight.wav music.wav --output bedded.wav",
    "normalise bedded.wav --lufs -16 --output episode.wav",
)
PROBE, CLEAR, FOUND = RATE_HZ // 4, RATE_HZ // 5, 0.6  # Bleed counts where it is `CLEAR` of the track's own speech.


class Probe(NamedTuple):
    """A quarter of a second in which somebody speaks."""

    speaker: int
    start: int
    is_aside: bool
    is_alone: bool


def loaded(path: Path) -> Samples:
    samples, rate_hz = soundfile.read(path, dtype="float32", always_2d=True)
    return np.asarray(resample_poly(samples.mean(1), RATE_HZ, rate_hz))


def probes(made: Episode) -> Iterator[Probe]:
    for line in sorted(made.lines, key=lambda each: each.start):
        own, others = made.own[line.speaker], [each for each in made.lines if each.speaker != line.speaker]
        for start in range(line.start, line.end - PROBE, PROBE):
            if db(own[start : start + PROBE]) > db(own[line.start : line.end]) - 10:
                is_alone = not any(each.start - CLEAR - PROBE < start < each.end + CLEAR for each in others)
                yield Probe(line.speaker, start, line.is_aside, is_alone)


def best_fit(wanted: Samples, samples: Samples, first: int, last: int) -> tuple[int, float]:
    """Return where from `first` to `last` the samples are most like `wanted`, and how alike they are."""
    around = np.pad(samples[max(0, first) : max(0, last) + len(wanted)].astype(float), (0, len(wanted)))
    energy = np.append(0, np.cumsum(around**2))
    norms = np.sqrt((energy[len(wanted) :] - energy[: -len(wanted)] + 1e-12) * (wanted @ wanted))
    scores = correlate(around, wanted, "valid", "fft") / norms
    return max(0, first) + int(scores.argmax()), float(scores.max())


def followed(made: Episode, outputs: Sequence[Samples]) -> dict[Probe, int | None]:
    """Find each probe in its speaker's output. Cuts only ever bring it forward."""
    found, cut = dict[Probe, int | None](), 0
    for probe in sorted(probes(made), key=lambda each: each.start):
        wanted, near = made.heard[probe.speaker, probe.start :][:PROBE], probe.start - cut
        at, alike = best_fit(wanted, outputs[probe.speaker], near - 5 * RATE_HZ, near + PROBE)
        found[probe], cut = (at, probe.start - at) if alike > FOUND else (None, cut)
    return found


def of_the_tracks(made: Episode, tracks: Sequence[Samples]) -> dict[str, float]:
    found = {probe: at for probe, at in followed(made, tracks).items() if at is not None}
    figures, levels_db, errors = dict[str, float](), [], []
    for number, (name, track, heard) in enumerate(zip(NAMES, tracks, made.heard, strict=True)):
        pairs = {probe: (heard[probe.start :][:PROBE], track[at:][:PROBE]) for probe, at in found.items()}
        own = {probe: db(new) - db(old) for probe, (old, new) in pairs.items() if probe.speaker == number}
        gain_db, bleeds = float(np.median([*own.values()])), [p for p in pairs if p.speaker != number and p.is_alone]
        kept = sum(each > gain_db - 1 for each in own.values())
        figures[f"{name}: speech lost or lowered, s"] = (sum(p.speaker == number for p in probes(made)) - kept) / 4
        old, new = np.hstack([pairs[probe] for probe in bleeds])
        figures[f"{name}: fall of the bleed, dB"] = db(old) + gain_db - db(new)
        levels_db.append(db(np.hstack([pairs[probe][1] for probe in own if not probe.is_aside])))
        for probe in bleeds:
            at, alike = best_fit(pairs[probe][0], track, found[probe] - 320, found[probe] + 320)
            errors += [abs(at - found[probe])] if alike > 0.9 else []
    timing = {"largest error of alignment, ms": 1000 * max(errors) / RATE_HZ}
    return timing | figures | {"difference between the voices, dB": float(np.ptp(levels_db))}


def of_the_episode(made: Episode, path: Path) -> dict[str, float]:
    output = loaded(path)
    places = followed(made, [output, output])
    found = {probe: at for probe, at in places.items() if at is not None}
    speech, rest = [], []
    for probe, at in (each for each in found.items() if each[0].is_alone):
        own, heard = made.heard[probe.speaker, probe.start :][:PROBE], output[at:][:PROBE]
        # A tiny shift of the waveform is no part of the music.
        shifts = np.stack([own, np.gradient(own), np.gradient(np.gradient(own))], 1)
        speech.append(shifts @ np.linalg.lstsq(shifts, heard)[0])
        rest.append(heard - speech[-1])
    lufs, peak_db = ffmpeg_loudness(path)
    return {
        "length, s": len(output) / RATE_HZ,
        "speech missing from the mix, s": sum(at is None for probe, at in places.items() if probe.is_alone) / 4,
        "longest time between loud speech, s": float(np.diff(sorted(found.values())).max() - PROBE) / RATE_HZ,
        "speech over all else, dB": db(np.hstack(speech)) - db(np.hstack(rest)),
        "loudness, LUFS": lufs,
        "true peak, dBTP": peak_db,
    }


def run(arguments: Sequence[str], folder: Path) -> None:
    """Run the command, and print its status and its times."""
    own, started = folder / f"run-{arguments[0]}", time.monotonic()
    command = [sys.executable, "-c", "from agent.main import main; main()", *arguments, "--output-dir", own.name]
    with own.with_suffix(".txt").open("w") as log:
        usage = os.wait4(subprocess.Popen(command, cwd=folder, stdout=log, stderr=log).pid, 0)[2]
    results = [json.loads(path.read_text())["status"] for path in own.glob("items/*/result.json")]
    times = f"{time.monotonic() - started:.1f} s, {usage.ru_utime + usage.ru_stime:.1f} s of CPU"
    print(f"{arguments[0]}: {', '.join(results) or 'no result'} in {times}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for flag in ("--first", "--second"):
        parser.add_argument(flag, type=Path, nargs="+", required=True, metavar="FILE", help="speech of one person")
    parser.add_argument("--music", type=Path, required=True)
    parser.add_argument("--in-words", nargs="?", const=REQUEST, metavar="REQUEST")
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--folder", type=Path, default=Path("logs") / time.strftime("episode-%Y%m%d-%H%M%S"))
    args, options = parser.parse_known_args()
    folder = args.folder
    folder.mkdir(parents=True)
    made = episode([[loaded(path) for path in paths] for paths in (args.first, args.second)], 60 * args.minutes)
    for name, samples in zip(NAMES, made.recorded(OFFSET_S, DRIFT_PPM, FILE_RATE_HZ // RATE_HZ), strict=True):
        soundfile.write(folder / f"{name.lower()}.wav", samples, FILE_RATE_HZ, "PCM_24")
    soundfile.write(folder / "music.wav", *soundfile.read(args.music))
    files = ["--audio", "ann.wav", "bo.wav", "music.wav", "--output", "episode.wav"]
    in_words = [["run", *files, "--instruction", args.in_words]]
    for arguments in in_words if args.in_words else map(shlex.split, SUBCOMMANDS):
        run([*arguments, *options], folder)
    tracks = [folder / f"{'episode' if args.in_words else 'mix'}.{name}.wav" for name in NAMES]
    if missing := [path.name for path in (folder / "episode.wav", *tracks) if not path.exists()]:
        sys.exit(f"{', '.join(missing)} not written; see {folder}")
    figures = of_the_tracks(made, [loaded(path) for path in tracks]) | of_the_episode(made, folder / "episode.wav")
    print(*(f"{name}: {value:.2f}" for name, value in figures.items()), sep="\n")


if __name__ == "__main__":
    main()
