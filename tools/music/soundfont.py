"""Play notes from a SoundFont 2 file.

The usual players need a system library, which a user without root cannot install. This one follows the samples'
tuning, loops, volume envelopes, low-pass filters and pans, and leaves out vibrato, modulators and effects.
"""

import struct
from collections.abc import Iterator, Sequence
from enum import IntEnum
from itertools import pairwise
from pathlib import Path

import numpy as np

from tools.audio.clip import Clip, Samples
from tools.audio.filters import band_passed
from tools.errors import InputError

RATE_HZ = 32000
LONGEST_RELEASE_S = 3
DRUM_KIT = 128  # This program stands for the percussion bank, in which each key is another drum.


class Setting(IntEnum):
    """These are the numbers that the format gives to a zone's settings, which it calls generators."""

    START, END, LOOP_START, LOOP_END = 0, 1, 2, 3
    CUTOFF, CUTOFF_SWEEP, PAN = 8, 11, 17
    ATTACK, HOLD, DECAY, SUSTAIN, RELEASE, DECAY_BY_KEY = 34, 35, 36, 37, 38, 40
    INSTRUMENT, KEYS, VELOCITIES, ATTENUATION = 41, 43, 44, 48
    SEMITONES, CENTS, SAMPLE, LOOPS, CENTS_A_KEY, ROOT_KEY = 51, 52, 53, 54, 56, 58


Zone = dict[int, int]
DEFAULTS: Zone = {
    **dict.fromkeys(Setting, 0),
    **dict.fromkeys((Setting.ATTACK, Setting.HOLD, Setting.DECAY, Setting.RELEASE), -12000),
    **{Setting.CUTOFF: 13500, Setting.CENTS_A_KEY: 100, Setting.ROOT_KEY: -1},
}


class SoundFont:
    def __init__(self, path: Path) -> None:
        try:
            chunks = dict(_chunks(path.read_bytes()[12:]))
            self._samples = np.frombuffer(chunks[b"smpl"], "<i2")
            self._headers = list(struct.iter_unpack("<20x5IBb4x", chunks[b"shdr"]))
            presets = list(struct.iter_unpack("<20x3H12x", chunks[b"phdr"]))
            zones = _zones([first for *_, first in presets], chunks[b"pbag"], chunks[b"pgen"], Setting.INSTRUMENT)
            self._presets = {(bank, number): own for (number, bank, _), own in zip(presets, zones, strict=False)}
            firsts = [first for (first,) in struct.iter_unpack("<20xH", chunks[b"inst"])]
            self._instruments = _zones(firsts, chunks[b"ibag"], chunks[b"igen"], Setting.SAMPLE)
        except (OSError, LookupError, ValueError, struct.error) as error:
            raise InputError(f"{path} is not a SoundFont 2 file that can be read") from error

    def played(self, program: int, notes: Sequence[tuple[float, float, int, float]]) -> Clip:
        """Play notes, each a start and a length in seconds, a MIDI key and a strength from 0 to 1."""
        if not (preset := self._presets.get((DRUM_KIT, 0) if program == DRUM_KIT else (0, program))):
            raise InputError(f"the SoundFont has no instrument number {program}")
        end_s = max(start_s + length_s for start_s, length_s, *_ in notes) + LONGEST_RELEASE_S
        samples, end = np.zeros((2, round(end_s * RATE_HZ) + 2), np.float32), 1
        for start_s, length_s, key, strength in notes:
            for zone in self._sounding(preset, key, round(127 * strength)):
                voice, start = strength**2 * self._voice(zone, key, length_s), round(start_s * RATE_HZ)
                samples[:, start : start + voice.shape[1]] += voice
                end = max(end, start + voice.shape[1])
        return Clip(samples[:, :end], RATE_HZ)

    def _sounding(self, preset: list[Zone], key: int, velocity: int) -> Iterator[Zone]:
        """Yield the settings of each sample that a note starts. A preset's settings add to its instrument's."""
        for outer in (zone for zone in preset if _covers(zone, key, velocity)):
            for inner in self._instruments[outer[Setting.INSTRUMENT]]:
                if _covers(inner, key, velocity):
                    yield {name: inner.get(name, usual) + outer.get(name, 0) for name, usual in DEFAULTS.items()}

    def _voice(self, zone: Zone, key: int, length_s: float) -> Samples:
        *places, rate_hz, root, correction = self._headers[zone[Setting.SAMPLE]]
        start, end, loop_start, loop_end = (place + zone[offset] for offset, place in enumerate(places))
        root = root if zone[Setting.ROOT_KEY] < 0 else zone[Setting.ROOT_KEY]
        cents = (key - root) * zone[Setting.CENTS_A_KEY] + 100 * zone[Setting.SEMITONES] + zone[Setting.CENTS]
        gains = _envelope(zone, key, length_s)
        at = start + np.arange(len(gains)) * 2 ** ((cents + correction) / 1200) * rate_hz / RATE_HZ
        if zone[Setting.LOOPS] & 1 and loop_end > loop_start:
            at = np.where(at < loop_end, at, loop_start + (at - loop_start) % (loop_end - loop_start))
        wave = np.interp(at, np.arange(start, end), self._samples[start:end], right=0) / 32768
        cutoff_hz = 8.176 * 2 ** ((zone[Setting.CUTOFF] + max(0, zone[Setting.CUTOFF_SWEEP])) / 1200)
        if cutoff_hz < 0.45 * RATE_HZ:
            wave = band_passed(Clip(wave[None], RATE_HZ), None, cutoff_hz, 1).samples[0]
        right = np.clip(0.5 + zone[Setting.PAN] / 1000, 0, 1)
        return np.asarray(np.sqrt([[1 - right], [right]]) * wave * gains * 10 ** (-zone[Setting.ATTENUATION] / 200))


def _envelope(zone: Zone, key: int, length_s: float) -> Samples:
    """Return a note's gain at each frame. A decay's or a release's time is that of a fall by 100 dB."""
    attack_s, hold_s, release_s = (2 ** (zone[n] / 1200) for n in (Setting.ATTACK, Setting.HOLD, Setting.RELEASE))
    decay_s = 2 ** ((zone[Setting.DECAY] + zone[Setting.DECAY_BY_KEY] * (60 - key)) / 1200)
    release_s = min(max(release_s, 0.03), LONGEST_RELEASE_S)
    time_s = np.arange(round((length_s + release_s) * RATE_HZ)) / RATE_HZ
    held_s = np.minimum(time_s, length_s)
    fall_db = np.clip(100 * (held_s - attack_s - hold_s) / decay_s, 0, max(0, zone[Setting.SUSTAIN]) / 10)
    return np.asarray(np.minimum(held_s / attack_s, 1) * 10 ** (-(fall_db + 100 * (time_s - held_s) / release_s) / 20))


def _covers(zone: Zone, key: int, velocity: int) -> bool:
    """A range has its lowest value in one byte, and its highest in the next."""
    ranges = (divmod(zone.get(name, 0x7F00), 256) for name in (Setting.KEYS, Setting.VELOCITIES))
    return all(low <= value <= high for (high, low), value in zip(ranges, (key, velocity), strict=True))


def _zones(firsts: list[int], bags: bytes, generators: bytes, target: Setting) -> list[list[Zone]]:
    """Return the zones of each preset or instrument. A first zone with no `target` holds what the others share."""
    settings = list(struct.iter_unpack("<Hh", generators))
    starts = [start for (start,) in struct.iter_unpack("<H2x", bags)]
    every, found = [dict(settings[start:end]) for start, end in pairwise(starts)], []
    for first, following in pairwise(firsts):
        own = every[first:following]
        shared = own[0] if own and target not in own[0] else {}
        found.append([shared | zone for zone in own if target in zone])
    return found


def _chunks(data: bytes) -> Iterator[tuple[bytes, bytes]]:
    at = 0
    while at + 8 <= len(data):
        name, size = struct.unpack_from("<4sI", data, at)
        body, at = data[at + 8 : at + 8 + size], at + 8 + size + size % 2
        yield from _chunks(body[4:]) if name == b"LIST" else [(name, body)]
