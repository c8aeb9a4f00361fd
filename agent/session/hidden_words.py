"""Find the words that an edit hid on purpose, which nothing written may give away."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence

from agent.session.input_scene import HeardWord
from tools.audio.spans import Span, shared_frames, union
from tools.audio.take import Hidden, Take
from tools.text import phrases

GUESS_REACH_S = 0.5  # A word that the recogniser guessed from its context is placed this near to where it was.
CUT_REACH_S = 0.2  # A cut leaves no gap to guess into, and the same word a little further off is really said.


def among(words: Sequence[HeardWord], take: Take, may_be_guessed: bool = False) -> set[int]:
    """Return the numbers of the take's hidden words. In audio that is edited already, they `may_be_guessed`."""
    spans = [Span(take.clip.to_frames(word.start_s), take.clip.to_frames(word.end_s)) for word in words]
    starts, ends, found = [span.start for span in spans], [span.end for span in spans], set[int]()
    for hidden in take.hidden:
        around = places = _places(take, hidden, 0)
        if may_be_guessed:
            around = _places(take, hidden, GUESS_REACH_S if places else CUT_REACH_S)
        near = [n for start, end in around for n in range(bisect_right(ends, start), bisect_left(starts, end))]
        if places and hidden.is_silent:
            found |= {n for n in near if 2 * shared_frames([spans[n]], places) >= max(1, spans[n].frames)}
            # A word whose time is only an estimate may have had no sound of its own.
            found |= {n for n in near if words[n].estimated}
        texts, languages = [words[n].text for n in near], [words[n].language or "en" for n in near]
        for match in phrases.matches(hidden.words, texts, languages) if hidden.words else ():
            found.update(near[match.first : match.last + 1])
    return found


def _places(take: Take, hidden: Hidden, reach_s: float) -> list[Span]:
    pieces = (piece for piece in take.pieces if piece.origin.source == hidden.anchor.source)
    return union(piece.place(hidden.anchor.start_s - reach_s, hidden.anchor.end_s + reach_s) for piece in pieces)
