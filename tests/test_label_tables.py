"""A sound library reads the same however its table was saved."""

import unicodedata

import pytest

from tools.media import sound_library

ROWS = "1-é.wav,café crème,CC0\n2.wav,कुत्ता,CC0\n"
TABLE = f"filename,label,licence\n{ROWS}"


@pytest.fixture
def folder(tmp_path):
    for name in ("1-é.wav", "2.wav"):
        (tmp_path / name).touch()
    return tmp_path


@pytest.mark.parametrize(
    "text",
    [
        f"My sounds; all of them\n\n{TABLE}",
        f"Labels,,\n,,\n{TABLE}",
        f"Audio,,\n{TABLE}",
        f",Audio,Title\n,,\n{TABLE}",
        f"Recording,About it,\n{TABLE}",
        f"filename,label,licence\n(text),(text),(code)\n{ROWS}",
        f"File,Sound,Licence\nname,label,\n{ROWS}",
        f'sep=;\nSounds, 2021\n"File Name";Label;Licence\n{ROWS.replace(",", ";")}',
        "".join(f",{line}\r\n" for line in TABLE.splitlines()),
        unicodedata.normalize("NFD", TABLE),
    ],
)
def test_titles_headers_and_accents_change_nothing(folder, text):
    (folder / "labels.csv").write_bytes(text.encode())
    found = [(sound.label, sound.licence) for sound in sound_library.read(folder).sounds]
    assert found == [("café crème", "CC0"), ("कुत्ता", "CC0")]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_excels_text_formats_are_read(folder, encoding):
    (folder / "labels.txt").write_bytes("file\tlabel\r\n1-é.wav\tcafé crème\r\n".encode(encoding))
    assert sound_library.read(folder).sounds[0].label == "café crème"


def test_the_digest_changes_with_a_sound(folder):
    before = sound_library.read(folder).digest
    assert sound_library.read(folder).digest == before
    (folder / "2.wav").write_bytes(b"new")
    assert sound_library.read(folder).digest != before
