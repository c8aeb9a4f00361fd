"""Gather the sentences of a recording, with their speakers, for subtitles or a transcript."""

from collections.abc import Sequence
from pathlib import Path

from tools.audio.spans import Span, shared_frames, union
from tools.audio.take import Hidden, Take
from tools.backends.capabilities import DIARIZER, TRANSCRIBER
from tools.errors import InputError, readable
from tools.media import subtitles
from tools.media.subtitles import SUFFIXES as SUFFIXES
from tools.scene import units
from tools.scene.entries import Word
from tools.scene.scene import Scene
from tools.scene.tracked import TrackedScene
from tools.text import phrases

NO_TRANSCRIBER = "subtitles need a transcriber, and this config has none that works"
_GUESS_REACH_S = 0.5  # A word that the recogniser guessed from its context is placed this near to where it was.
_CUT_REACH_S = 0.2  # A cut leaves no gap to guess into, and the same word a little further off is really said.


def write(scene: Scene, path: Path, take: Take | None = None) -> list[str]:
    """Write the scene's words, but none that its `take` hides, and return notes on what the file lacks."""
    if not scene.has(TRANSCRIBER):
        raise InputError(NO_TRANSCRIBER)
    words = sorted(word for word in scene.words_and_lyrics if word.text.strip())
    unheard = _unheard(words, take) if take else set()
    sentences = units.sentences(words, scene.clip.rate_hz)
    spoken = [[_spoken(word, scene) for word in sentence if word not in unheard] for sentence in sentences]
    names = scene.speaker_names if isinstance(scene, TrackedScene) else {}
    subtitles.write(spoken, path, scene.clip.duration_s, names)
    if not any(spoken):
        return [f"no words were heard, so {readable(path.name)} has none"]
    return [] if scene.has(DIARIZER) else [f"{readable(path.name)} names no speakers, as the config has no diarizer"]


def _unheard(words: Sequence[Word], take: Take) -> set[Word]:
    """Find the words that a recogniser made out, or guessed, where speech was hidden."""
    found: set[Word] = set()
    for hidden in take.hidden:
        places, around = _places(take, hidden, 0), _places(take, hidden, _GUESS_REACH_S)
        around = around if places else _places(take, hidden, _CUT_REACH_S)
        near = [word for word in words if any(word.span.start < end and start < word.span.end for start, end in around)]
        if places and hidden.is_silent:
            found |= {word for word in near if 2 * shared_frames([word.span], places) >= max(1, word.span.frames)}
            # A word whose time is only an estimate had no sound of its own.
            found |= {word for word in near if word.estimated}
        texts, languages = [word.text for word in near], [word.language for word in near]
        for match in phrases.matches(hidden.words, texts, languages) if hidden.words else ():
            found.update(near[match.first : match.last + 1])
    return found


def _places(take: Take, hidden: Hidden, reach_s: float) -> list[Span]:
    pieces = (piece for piece in take.pieces if piece.origin.source == hidden.anchor.source)
    return union(piece.place(hidden.anchor.start_s - reach_s, hidden.anchor.end_s + reach_s) for piece in pieces)


def _spoken(word: Word, scene: Scene) -> subtitles.Spoken:
    """Give the word the speaker whose turn covers most of it, or else lies nearest."""
    start, end = word.span
    turns = scene.turns if scene.has(DIARIZER) else []
    turn = max(turns, key=lambda each: min(end, each.span.end) - max(start, each.span.start), default=None)
    start_s, end_s = (round(edge / scene.clip.rate_hz, 3) for edge in word.span)
    return subtitles.Spoken(start_s, end_s, " ".join(word.text.split()), turn.speaker if turn else None)
