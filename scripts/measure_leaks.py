"""Measure how well the check for leaks tells clean separations from bad ones, on mixes with known sources."""

import argparse
import json
import random
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from agent import config
from agent.models.clients import Models
from agent.models.startup import reply_cache
from tools.audio import spectra
from tools.audio.clip import Clip
from tools.audio.levels import amplified, level_db
from tools.backends.capabilities import BACKGROUND, SPEECH_SEPARATOR
from tools.backends.workers.launch import launch
from tools.context import Context
from tools.media.reading import read
from tools.scene.target import Target
from tools.sources.leaks import Separation

GONE_DB, KEPT_DB, OWN_DB = -15, 3, 20


def mixes(folder: Path, count: int) -> Iterator[tuple[Clip, Clip]]:
    """Yield speech, and music that is 3 or 6 dB below it."""
    rows = [json.loads(line) for line in (folder / "index.jsonl").read_text("utf-8").splitlines()]
    speech = [row for row in rows if row["kind"] == "speech_en" and row["duration_s"] < 10]
    music = [row for row in rows if row.get("role") == "instrumental" or "accompaniment" in row["path"]]
    for draw in map(random.Random, range(count)):
        voice, bed = (read(folder / draw.choice(each)["path"]).converted(16000, 1) for each in (speech, music))
        bed = bed.holding(np.roll(bed.samples, -draw.randrange(bed.frames // 3))).fitted(voice.frames)
        yield amplified(voice, -30 - level_db(voice)), amplified(bed, -draw.choice((33, 36)) - level_db(bed))


def results(context: Context, kept: Clip, gone: Clip, what: str) -> Iterator[Clip]:
    """Yield the real separator's result, and then ones with a known leak or a known loss."""
    mix = kept.holding(kept.samples + gone.samples)
    yield context.backends.separator(SPEECH_SEPARATOR).separate(mix, what, [], 0)["target"]
    for kept_db, gone_db in ((0, -30), (0, -13), (0, -8), (-8, -40)):
        yield kept.holding(amplified(kept, kept_db).samples + amplified(gone, gone_db).samples)


def is_right(result: Clip, kept: Clip, gone: Clip) -> bool:
    """Judge each source in the cells of the spectrogram that it has to itself."""
    mix, after = spectra.power(kept.holding(kept.samples + gone.samples)), spectra.power(result)

    def change_db(own: Clip, other: Clip) -> float:
        cells = spectra.power(own) > 10 ** (OWN_DB / 10) * spectra.power(other)
        return float(10 * np.log10(after[cells].sum() / mix[cells].sum()))

    return change_db(gone, kept) < GONE_DB and abs(change_db(kept, gone)) < KEPT_DB


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="recordings, with an index.jsonl")
    parser.add_argument("--mixes", type=int, default=15)
    parser.add_argument("--config", default="small")
    args = parser.parse_args()
    settings, counts = config.load(args.config)[0], Counter[tuple[str, bool, bool | None]]()
    with ExitStack() as stack:
        workers, _ = launch(settings.backends, Path(stack.enter_context(tempfile.TemporaryDirectory())), stack, print)
        context = Models(None, workers, reply_cache(settings)).context(settings, 0, None, True)
        for voice, music in mixes(args.folder, args.mixes):
            mix = voice.holding(voice.samples + music.samples)
            for what, kept, gone in (("speech", voice, music), (BACKGROUND, music, voice)):
                for result in results(context, kept, gone, what):
                    heard = Separation(context, mix, result, [mix.whole], Target(each="speech"), "music", gone is voice)
                    counts[what, is_right(result, kept, gone), heard.check().passed] += 1
    for what in ("speech", BACKGROUND):
        for right in (True, False):
            own = {name: counts[what, right, passed] for name, passed in (("passed", True), ("failed", False))}
            kind = "right" if right else "wrong"
            print(f"keeping the {what}, {kind} results: {own}, undecided {counts[what, right, None]}")


if __name__ == "__main__":
    main()
