import json

import pytest

from agent.batch import manifest
from tools.errors import InputError

RECORDS = [
    {"id": 7, "audio": "wav/a.wav", "instruction": "把“你好”删掉"},
    {"id": "b", "audio": ["wav\\a.wav"], "instruction": ["x", "y"]},
]
LINES = [json.dumps(record, ensure_ascii=False) for record in RECORDS]


@pytest.fixture
def read(tmp_path):
    (tmp_path / "wav").mkdir()
    for name in "ab":
        (tmp_path / f"wav/{name}.wav").touch()

    def read(text, encoding="utf-8"):
        (tmp_path / "m.jsonl").write_bytes(text.encode(encoding))
        return manifest.read(tmp_path / "m.jsonl")

    return read


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("\n".join(LINES), "utf-8"),
        ("\r\n\r\n".join(["", *LINES, " "]), "utf-8-sig"),
        ("\r\n".join(LINES), "utf-16"),
        (json.dumps(RECORDS, indent=1), "utf-8"),
    ],
)
def test_however_it_was_saved_it_reads_alike(read, tmp_path, text, encoding):
    path = (tmp_path / "wav/a.wav",)
    assert read(text, encoding) == (
        [manifest.Item("7", path, ("把“你好”删掉",)), manifest.Item("b", path, ("x", "y"))],
        [],
    )


def test_a_record_with_turns_gives_rounds_and_each_file_once_and_nothing_else(read, tmp_path):
    audio = [{"type": "audio", "audio_url": "wav/a.wav"}, {"type": "audio", "audio": "wav/b.wav"}]
    turns = [
        {"role": "user", "content": [{"type": "text", "text": text}, *audio]} for text in ("one ", "round\u00a0two")
    ]
    (item,), _ = read(json.dumps({"id": "a", "messages": turns, "rubrics": ["secret"], "tags": ["secret"]}))
    assert item == manifest.Item("a", (tmp_path / "wav/a.wav", tmp_path / "wav/b.wav"), ("one", "round two"))


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ('{"id": "a", "audio": ', "not valid JSON"),
        ('{"id": "7"}', "already used on line 1"),
        ('{"id": "../a"}', "cannot be a file name"),
        ('{"id": "a\\u0000"}', "cannot be a file name"),
        ('{"audio": "wav/a.wav"}', 'with an "id"'),
        ("12", 'with an "id"'),
    ],
)
def test_a_line_that_cannot_be_an_item_is_reported_by_number_and_the_others_stay(read, line, reason):
    items, (fault,) = read("\n".join([LINES[0], line, LINES[1]]))
    assert [item.id for item in items] == ["7", "b"]
    assert "line 2: " in fault
    assert reason in fault


@pytest.mark.parametrize(
    ("record", "reason"),
    [
        ({"audio": "gone.wav", "instruction": "x"}, "gone.wav: no such file"),
        ({"audio": "wav/a.wav", "instruction": " "}, "no instruction"),
        ({"audio": "wav/a.wav", "instruction": "x" * 2001}, "limit of 2000"),
        ({"audio": 3, "instruction": "x"}, '"audio" must be text'),
        ({"messages": [{"content": [4]}]}, '"messages" must be'),
    ],
)
def test_an_item_that_cannot_be_edited_keeps_its_place(read, record, reason):
    (item,), _ = read(json.dumps({"id": "a", **record}))
    assert "line 1: " in item.fault
    assert reason in item.fault


def test_text_in_another_encoding_is_refused_rather_than_misread(read):
    with pytest.raises(InputError, match="line 1: this is not UTF-8"):
        read(LINES[0], "gbk")
