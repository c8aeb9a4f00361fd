"""Carry a file's tags over to its edited copy."""

from contextlib import suppress
from pathlib import Path
from typing import IO, Any

import mutagen
import soundfile
from mutagen import id3

# Every format has a place for these tags. The values are their ID3 frames.
COMMON = {"title": "TIT2", "artist": "TPE1", "album": "TALB", "date": "TDRC", "genre": "TCON", "tracknumber": "TRCK"}


def opened(file: Path | IO[bytes], easy: bool = False) -> Any:
    """Open a file's tags, or return None if its format has none or they are damaged. The audio may still be fine."""
    try:
        return mutagen.File(file, easy=easy)
    except mutagen.MutagenError:
        return None


def common(path: Path) -> dict[str, str]:
    """Return the file's plain text tags, under libsndfile's names."""
    found: dict[str, str] = {}
    with suppress(soundfile.SoundFileError), soundfile.SoundFile(path) as file:
        found = file.copy_metadata()  # only libsndfile reads a WAV's INFO list
    tags = getattr(opened(path, easy=True), "tags", None) or {}
    for name, frame in COMMON.items():
        if values := tags.get(frame if isinstance(tags, id3.ID3) else name):
            found[name] = str(values[0])
    return found


def copy(source: Path, destination: Path) -> None:
    """Copy every tag and picture if both files use the same tag format, and otherwise only the common tags."""
    old, new = opened(source), opened(destination)
    if new is None:
        return
    if new.tags is None:
        new.add_tags()
    if old is not None and old.tags and _family(old.tags) == _family(new.tags):
        for key, value in old.tags.items():
            new.tags[key] = value
        for picture in getattr(old, "pictures", []) if hasattr(new, "add_picture") else []:
            new.add_picture(picture)
        new.save()
    elif (texts := common(source)) and type(new).__name__ != "WAVE":
        _add_common(destination, {name: texts[name] for name in COMMON if name in texts})


def _family(tags: Any) -> str:
    return next((base.__name__ for base in type(tags).__mro__ if base.__name__ in ("ID3", "VComment")), "other")


def _add_common(path: Path, texts: dict[str, str]) -> None:
    file = opened(path, easy=True)
    if file.tags is None:
        file.add_tags()
    for name, text in texts.items():
        with suppress(ValueError):  # MP4 takes only numbers for a track
            if isinstance(file.tags, id3.ID3):
                file.tags.add(id3.Frames[COMMON[name]](encoding=3, text=text))
            else:
                file.tags[name] = text
    file.save()
