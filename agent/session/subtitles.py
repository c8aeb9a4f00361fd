"""Write the words of the output, with their speakers, as subtitles or a transcript."""

from pathlib import Path

from agent.render import Rendering
from agent.session import carried_words
from agent.session.carried_words import PlacedWord
from agent.session.transcript import Transcript
from tools.backends.capabilities import DIARIZER, TRANSCRIBER
from tools.context import Context
from tools.errors import InputError, readable
from tools.media import subtitles
from tools.media.subtitles import SUFFIXES as SUFFIXES

NO_TRANSCRIBER = "subtitles need a transcriber, and this config has none that works"


def write(transcript: Transcript, rendering: Rendering, context: Context, path: Path) -> list[str]:
    """Write the file, and return notes on what it lacks."""
    if not context.backends.has(TRANSCRIBER):
        raise InputError(NO_TRANSCRIBER)
    words = [word for word in carried_words.listened(transcript, rendering, context) if word.text]
    clip, names = rendering.output.clip, carried_words.names(transcript, words)
    has_speakers = bool(names) or context.backends.has(DIARIZER)

    def spoken(word: PlacedWord) -> subtitles.Spoken:
        start_s, end_s = (round(edge / clip.rate_hz, 3) for edge in word.span)
        return subtitles.Spoken(start_s, end_s, word.text, word.speaker if has_speakers else None)

    sentences = [list(map(spoken, sentence)) for sentence in carried_words.sentences(words)]
    subtitles.write(sentences, path, clip.duration_s, names)
    if not words:
        return [f"no words were heard, so {readable(path.name)} has none"]
    return [] if has_speakers else [f"{readable(path.name)} names no speakers, as the config has no diarizer"]
