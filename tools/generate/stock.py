"""Get sounds and instruments from the ready-made collections, for a run with no generator or library that has them."""

import re
from collections.abc import Sequence
from itertools import groupby
from pathlib import PurePosixPath

import numpy as np

from tools.audio.clip import Clip
from tools.backends.capabilities import TEXT_MATCHER
from tools.backends.stock import NOTE_PLAYER, SOUND_FINDER, Credited
from tools.context import Context
from tools.errors import BackendError, Unavailable
from tools.media.sound_library import SUFFIXES
from tools.music import arranging, composing
from tools.scene.listing import quoted
from tools.text.descriptions import concepts, core, is_music

# Different sounds of one source are close in meaning, so only a near paraphrase counts.
SAME_MEANING = 0.87
UNPROVEN_FIT = 0.8  # With this fit, a sound's name is no evidence, and it has to be recognised by ear.
IDLE = re.compile(
    r"\b(?:loud(?:ly)?|soft(?:ly)?|quiet(?:ly)?|gentle|gently|light|faint|short|brief|long|steady|single|one|sudden"
    r"|distant|someone|somebody|person|noises?|ambien(?:t|ce)|by|s)\b"
)
PIECE_S = 240  # Long music is played in pieces, since a reply of over five minutes is not stored for replay.


def sound(context: Context, description: str) -> tuple[Credited, float] | None:
    """Return the collection's sound for a description and how well its name fits, or None if none fits closely."""
    if len(concepts(description)) != 1 or not context.backends.has(SOUND_FINDER):
        return None
    sounds: list[list[str]] = context.backends.call(SOUND_FINDER, "names")
    wanted = " ".join(IDLE.sub(" ", core(description)).split())
    name, fit = next((phrases[0] for phrases in sounds if _names(wanted, phrases)), None), 1.0
    if not name and wanted and context.backends.has(TEXT_MATCHER):
        owners = {phrase: phrases[0] for phrases in reversed(sounds) for phrase in phrases}
        meanings = context.backends.text_matcher.similarities(text=wanted, others=list(owners))
        meaning, nearest = max(zip(meanings, owners.values(), strict=True))
        name, fit = nearest if meaning >= SAME_MEANING else None, UNPROVEN_FIT
    if not name:
        return None
    try:
        found: Credited = context.backends.call(SOUND_FINDER, "find", name=name)
    except BackendError as error:
        reason = str(error).rpartition("BackendError: ")[2]
        raise Unavailable(f"{quoted(name)} cannot be had: {reason}. Give --sound-library") from error
    # A recording is named by its file. Anything else only imitates the sound.
    return found, fit if PurePosixPath(found["name"]).suffix in SUFFIXES else UNPROVEN_FIT


def music(context: Context, description: str, duration_s: float) -> Credited | None:
    """Compose music on the instruments that are named, or on a piano if only a mood is. Return None for any other."""
    wanted = core(description)
    plain = [arranging.PIANO] if is_music(wanted) and composing.PLAIN.fullmatch(wanted) else []
    instruments = arranging.instruments(wanted) or plain
    if all(each.manner == "hits" for each in instruments) or not context.backends.has(NOTE_PLAYER):
        return None
    return played(context, instruments, arranging.progression(wanted, duration_s, context.seed), duration_s)


def played(
    context: Context, instruments: Sequence[arranging.Instrument], chords: Sequence[arranging.Chord], duration_s: float
) -> Credited:
    """Have the instruments play over the chords together, each as loud as the others."""
    tracks = [_track(context, each, chords, duration_s) for each in instruments]
    samples = np.sum([each["clip"].samples / (each["clip"].samples.std() + 1e-9) for each in tracks], 0)
    clip = tracks[0]["clip"].holding(0.5 * samples / (np.abs(samples).max() + 1e-9))
    return {**tracks[0], "clip": clip, "name": "; ".join(each["name"] for each in tracks)}


def _track(
    context: Context, instrument: arranging.Instrument, chords: Sequence[arranging.Chord], duration_s: float
) -> Credited:
    pieces: list[tuple[int, Credited]] = []
    for number, own in groupby(arranging.notes(instrument, chords, context.seed), lambda note: int(note[0] / PIECE_S)):
        from_s = number * PIECE_S
        notes = [(round(at_s - from_s, 4), round(min(length_s, 30), 4), *rest) for at_s, length_s, *rest in own]
        pieces.append((from_s, context.backends.call(NOTE_PLAYER, "play", program=instrument.program, notes=notes)))
    first: Clip = pieces[0][1]["clip"]
    samples = np.zeros((first.channels, max(1, first.to_frames(duration_s))), np.float32)
    for from_s, piece in pieces:
        place = samples[:, first.to_frames(from_s) :][:, : piece["clip"].frames]
        place += piece["clip"].samples[:, : place.shape[1]]
    return {**pieces[0][1], "clip": first.holding(samples)}


def _names(wanted: str, phrases: Sequence[str]) -> bool:
    """Return whether the words hold one of a sound's phrases, and nothing that its phrases do not say."""
    words, known = _stems(wanted), [_stems(phrase) for phrase in phrases]
    return any(each <= words for each in known) and words <= set().union(*known)


def _stems(text: str) -> set[str]:
    """Unlike `word_stems`, this keeps a long word whole, since "thunderstorm" is more than "thunder"."""
    bare = (re.sub(r"(?<=\w{3})(?:ing|ed|es|s|e)$", "", word) for word in re.findall(r"\w+", text))
    return {re.sub(r"(\w)\1$", r"\1", word) for word in bare}
