"""Read the words of a transcript or of subtitles, without their times, their markup and their speakers' names."""

import html
import json
import re
from collections import Counter
from pathlib import Path

from tools.errors import InputError, readable
from tools.media import plain_text
from tools.media.subtitles import SUFFIXES

MAX_MB = 10
_LABEL = re.compile(r"^[ \t]*(\w[\w.'-]{0,20}(?: [\w.'-]{1,20})?):[ \t]", re.MULTILINE)
_NUMBERED = re.compile(r"Speaker \d+")


def read(path: Path) -> str:
    suffix = path.suffix.lower()
    if suffix not in SUFFIXES:
        raise InputError(f"{path}: a transcript must end in one of {', '.join(SUFFIXES)}")
    try:
        if path.stat().st_size > MAX_MB * 1e6:
            raise InputError(f"{path} is larger than the limit of {MAX_MB} MB")
        text = "\n".join(plain_text.decoded(path.read_bytes()).splitlines())
        if suffix == ".json":
            text = " ".join(word["text"] for word in json.loads(text)["words"])
        else:
            text = _without_labels(text if suffix == ".txt" else _cues(text))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    except (ValueError, LookupError, TypeError, RecursionError) as error:
        raise InputError(f'{path} is not JSON with "words" that each have a "text"') from error
    if not any(map(str.isalnum, text)):
        raise InputError(f"{path} holds no words")
    return readable(" ".join(text.split()))


def _cues(text: str) -> str:
    """A cue's text is what follows the line with its times, up to an empty line."""
    cues = re.findall(r"-->.*((?:\n.*\S.*)*)", text)
    return html.unescape(re.sub(r"<[^<>]*>|\{\\[^{}]*\}", "", "".join(cues)))


def _without_labels(text: str) -> str:
    """What comes before a colon is a speaker's name if it opens several lines."""
    counts = Counter(_LABEL.findall(text))
    return _LABEL.sub(lambda found: "" if counts[found[1]] > 1 or _NUMBERED.fullmatch(found[1]) else found[0], text)
