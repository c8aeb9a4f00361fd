"""Name each common tag as FFmpeg, ID3, MP4 and Vorbis comments do."""

from typing import NamedTuple


class TagNames(NamedTuple):
    frame: str
    atom: str
    comment: str


NAMES = {
    "title": TagNames("TIT2", "©nam", "title"),
    "artist": TagNames("TPE1", "©ART", "artist"),
    "album": TagNames("TALB", "©alb", "album"),
    "album_artist": TagNames("TPE2", "aART", "albumartist"),
    "composer": TagNames("TCOM", "©wrt", "composer"),
    "date": TagNames("TDRC", "©day", "date"),
    "genre": TagNames("TCON", "©gen", "genre"),
    "track": TagNames("TRCK", "trkn", "tracknumber"),
    "disc": TagNames("TPOS", "disk", "discnumber"),
    "copyright": TagNames("TCOP", "cprt", "copyright"),
    "grouping": TagNames("TIT1", "©grp", "grouping"),
    "comment": TagNames("COMM", "©cmt", "comment"),
    "lyrics": TagNames("USLT", "©lyr", "lyrics"),
    "bpm": TagNames("TBPM", "tmpo", "bpm"),
    "publisher": TagNames("TPUB", "", "publisher"),
    "isrc": TagNames("TSRC", "", "isrc"),
    "title-sort": TagNames("TSOT", "sonm", "titlesort"),
    "artist-sort": TagNames("TSOP", "soar", "artistsort"),
    "album-sort": TagNames("TSOA", "soal", "albumsort"),
    "sort_album_artist": TagNames("TSO2", "soaa", "albumartistsort"),
    "sort_composer": TagNames("TSOC", "soco", "composersort"),
    "compilation": TagNames("TCMP", "cpil", "compilation"),
    "performer": TagNames("TPE3", "", "conductor"),
    "remixer": TagNames("TPE4", "", "remixer"),
    "lyricist": TagNames("TEXT", "", "lyricist"),
    "subtitle": TagNames("TIT3", "", "subtitle"),
    "originaldate": TagNames("TDOR", "", "originaldate"),
    "encoded_by": TagNames("TENC", "", "encodedby"),
    "initialkey": TagNames("TKEY", "", "initialkey"),
    "description": TagNames("", "desc", "description"),
}
_ALIASES = {
    **{alias.lower(): name for name, aliases in NAMES.items() for alias in aliases if alias},
    **{"sort_name": "title-sort", "sort_artist": "artist-sort", "sort_album": "album-sort", "tyer": "date"},
    **{"tmoo": "mood", "tmed": "media", "tlan": "language", "tory": "originaldate", "album artist": "album_artist"},
}


def common_name(name: str) -> str:
    """Return the name under which `NAMES` lists a tag of any format, or else its own."""
    folded = name.lower()
    if folded.startswith(("lyrics", "unsyncedlyrics")):
        return "lyrics"
    return folded if folded in NAMES else _ALIASES.get(folded, name)
