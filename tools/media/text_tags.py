"""Keep a file's text tags true: move their times with the edit, and drop those that describe the old samples."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise

from tools.media import musical_key
from tools.media.censoring import Censor
from tools.media.tag_names import common_name
from tools.media.timeline import Timeline

_LEVEL = r"replay_?gain.*|r128_.*|(?:mp3|aac)gain.*|itunnorm|.*(?:loudness|dynamic.?range|peak_?(?:level|value)).*"
# These describe the old file's encoding, or are written anew.
_ENCODING = (
    r"itunsmpb|encoder(?:_options|settings)?|tsse|tlen|length|duration|bps|number_of_\w+|_statistics_\w+|md5|"
    r"(?:major|compatible)_brands?|minor_version|handler_name|vendor_id|id3v2_priv\..*|chapter\d+\w*|"
    r"waveformatextensible_channel_mask"
)
_STALE = re.compile(rf"(?:{_LEVEL}|{_ENCODING})(?:-\w+)?")
# These hold only while every moment stays where it was, and none is hidden.
_TIMED = re.compile(r"cuesheet|acoustid.(?:id|fingerprint)|serato.*|markers(?:v2)?|beatgrid|traktor.*|xmp|timecode")
_KEY = re.compile(r"tkey|(?:initial.?)?key")
_SPOKEN = re.compile(r".*(?:lyrics|transcript).*|uslt|sylt")
_STAMP = re.compile(r"\[(\d{1,4}):(\d\d(?:\.\d{1,3})?)\]")
_TIMED_ROW = re.compile(rf"^[ \ufeff]*{_STAMP.pattern}", re.MULTILINE)
_WORD_STAMP = re.compile(r"<(\d{1,4}):(\d\d(?:\.\d{1,3})?)>")
_NUMBER = re.compile(r"\d{1,18}(?:\.\d{1,18})?")


def is_lasting(name: str) -> bool:
    """Return whether a tag of that name holds after any edit."""
    return not (_STALE.fullmatch(name.lower()) or _TIMED.fullmatch(name.lower()))


@dataclass(frozen=True)
class Reviser:
    """A reviser knows all of a file's texts, since a loop is spread over two. They count frames at `old_hz`."""

    censor: Censor
    texts: Mapping[str, str]
    old_hz: int
    new_hz: int
    made: Mapping[str, str] = field(default_factory=dict)  # tags that replace the file's; an empty one removes it

    @property
    def timeline(self) -> Timeline:
        return self.censor.timeline

    @cached_property
    def semitones(self) -> int | None:
        """Return how far the edit moved the pitch, if that can be told."""
        return musical_key.shift_semitones(self.censor.clip, self.timeline) if self.timeline.take.footprint else 0

    def keeps(self, name: str) -> bool:
        if common_name(name) in self.made:
            return False
        return is_lasting(name) or (self.timeline.is_intact and not _STALE.fullmatch(name.lower()))

    def revised(self, name: str, text: str) -> str | None:
        """Return the text as it holds after the edit, or None if the tag is to be dropped."""
        name = name.lower()
        if not self.keeps(name):
            return None
        if _KEY.fullmatch(name):
            return None if self.semitones is None else musical_key.transposed(text, self.semitones)
        if _SPOKEN.fullmatch(name) or (name not in ("title", "tit2") and _TIMED_ROW.search(text)):
            return text if self.timeline.is_intact else self._lyrics(text)
        if not _NUMBER.fullmatch(text.strip()):
            return self.censor.masked(text)
        if self.timeline.is_unchanged and self.old_hz == self.new_hz:
            return text
        if name in ("bpm", "tbpm", "tmpo", "tempo"):
            speed = self.timeline.speed
            return None if speed is None else text if abs(speed - 1) < 0.002 else str(round(float(text) * speed))
        if name == "time_reference":
            return str(max(0, round((float(text) / self.old_hz + self.timeline.start_s) * self.new_hz)))
        if (edge := name.replace("_", "")) in ("loopstart", "loopend", "looplength"):
            return self._loop().get(edge)
        return text

    def lines(self, timed: Sequence[tuple[float, str]]) -> list[tuple[float, str]]:
        """Return the lines of lyrics that are left, at their new times. Each lasts until the next."""
        starts_s = sorted({start_s for start_s, _ in timed})
        ends_s, left = dict(pairwise([*starts_s, self.timeline.source_s])), []
        for start_s, words in timed:
            place = self.timeline.stretch(start_s, ends_s[start_s])
            if place and (kept := self.censor.line(words, start_s, ends_s[start_s], is_open_ended=True)) is not None:
                left.append((place[0], kept))
        return sorted(left, key=lambda line: line[0])

    def _loop(self) -> dict[str, str]:
        old = {name.replace("_", ""): float(text) for name, text in self.texts.items() if _NUMBER.fullmatch(text)}
        start = old.get("loopstart", 0)
        end = old.get("loopend") or start + old.get("looplength", self.timeline.source_s * self.old_hz)
        if not (place := self.timeline.stretch(start / self.old_hz, end / self.old_hz)):
            return {}
        first, after = (round(time_s * self.new_hz) for time_s in place)
        return {"loopstart": str(first), "loopend": str(after), "looplength": str(after - first)}

    def _lyrics(self, text: str) -> str | None:
        """Move the stamps of lyrics in the LRC format."""
        rows = text.splitlines()
        timed = [
            (_seconds(at), _STAMP.sub("", row)) for row in rows if _TIMED_ROW.match(row) for at in _STAMP.finditer(row)
        ]
        if not timed:
            return self.censor.untimed(text)
        sung = (f"[{_stamp(start_s)}]{_WORD_STAMP.sub(self._word, words)}" for start_s, words in self.lines(timed))
        # The timed lines fill the places that such lines had, so that the text around them keeps its order.
        new = [next(sung, None) if _TIMED_ROW.match(row) else self.censor.masked(row) for row in rows]
        return "\n".join(row for row in (*new, *sung) if row is not None and not row.startswith("[length:"))

    def _word(self, stamp: re.Match[str]) -> str:
        time_s = self.timeline.moment(_seconds(stamp))
        return "" if time_s is None else f"<{_stamp(time_s)}>"


def _seconds(stamp: re.Match[str]) -> float:
    return 60 * int(stamp[1]) + float(stamp[2])


def _stamp(time_s: float) -> str:
    minutes, hundredths = divmod(round(100 * time_s), 6000)
    return f"{minutes:02}:{hundredths / 100:05.2f}"
