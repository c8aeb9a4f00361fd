import json
import subprocess
import sys
from contextlib import suppress

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from agent.plan import plan_file
from agent.runs import manifest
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
        ("\n".join(["```json", '# {"id": "off"}', LINES[0], "  // the second", LINES[1], "```"]), "utf-8"),
        ("\n".join([LINES[0], LINES[1].replace('"x"', r'"\u001b[32mx\u001b[0m\u0000"')]), "utf-8"),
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


def test_a_file_past_the_limit_is_refused_unread(tmp_path):
    with (tmp_path / "huge").open("wb") as file:
        file.truncate(201_000_000)
    with pytest.raises(InputError, match="limit of 200 MB"):
        manifest.read(tmp_path / "huge")
    with pytest.raises(InputError, match="limit of 20 MB"):
        plan_file.read(tmp_path / "huge")


@pytest.mark.parametrize(("flags", "said"), [(["--help"], "--num-shards"), (["--input", "m.jsonl"], "line 2: ")])
def test_help_and_a_manifest_error_come_before_the_slow_imports(tmp_path, flags, said):
    (tmp_path / "m.jsonl").write_text('\n{"id": "a", "audio": "gone.wav", "instruction": "x"}')
    command = [sys.executable, "-X", "importtime", "-m", "agent.run", *flags]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert said in done.stdout + done.stderr
    assert "argparse" in imported
    assert not imported & {"numpy", "openai", "agent.config"}


def values(words):
    words = st.sampled_from(words.split())
    leaves = st.none() | st.booleans() | st.integers() | st.floats() | words | st.text(st.characters(), max_size=6)
    return st.recursive(leaves, lambda each: st.lists(each, max_size=3) | st.dictionaries(words, each), max_leaves=6)


def files(text):
    """The text, or the text with some of its bytes replaced."""
    damage = st.tuples(st.integers(0, 200), st.integers(0, 3), st.binary(max_size=3))
    return st.builds(
        lambda data, hit: data[: hit[0]] + hit[2] + data[hit[0] + hit[1] :] if hit else data,
        text.map(str.encode),
        st.none() | damage,
    )


FIELD = values("role user content text audio audio_url url a a.wav .. ../a / \0 \ud800")
RECORD = st.fixed_dictionaries(
    {"id": st.text(max_size=4) | FIELD}, optional=dict.fromkeys(["audio", "instruction", "messages"], FIELD)
)
ARGUMENT = values("change louder db target keep start_s any_of nth audio1 s1 direction in")
STEP = st.fixed_dictionaries(
    {"id": st.sampled_from(["s1", "s2"]), "tool": st.sampled_from(["volume", "reverse", "trim", "cannot", "undo"])},
    optional={"args": st.dictionaries(st.sampled_from(["target", "keep", "db"]), ARGUMENT), "on": ARGUMENT},
)


@given(files(st.lists(RECORD, max_size=4).map(lambda records: "\n".join(map(json.dumps, records)))))
@example(b'{"id":' * 5000)
@example(b'{"id": ' + b"1" * 5000 + b"}")
@example(b'{"id": "a", "audio": "' + b"a" * 5000 + b'", "instruction": "x"}')
def test_any_manifest_gives_safe_items_or_a_message(tmp_path_factory, data):
    (path := tmp_path_factory.getbasetemp() / "fuzzed.jsonl").write_bytes(data)
    with suppress(InputError):
        items, faults = manifest.read(path)
        assert len({item.id.casefold() for item in items}) == len(items)
        assert all((path.parent / item.id).resolve().parent == path.parent.resolve() for item in items)
        assert all(", line " in fault for fault in [*faults, *(item.fault for item in items if item.fault)])
        for item in items:
            "".join([item.id, *item.instructions]).encode()


@given(files(st.fixed_dictionaries({"steps": st.lists(STEP, max_size=2)}).map(json.dumps)))
@example(b'{"steps": [{"id": "s1", "tool": "reverse", "args": ' + b'{"target":' * 5000)
@example(b'{"steps": [{"id": "s1", "tool": "reverse", "args": {"target": {"start_s": 1e999}}}]}')
def test_any_plan_is_refused_with_a_message_or_survives_saving(tmp_path_factory, data):
    (path := tmp_path_factory.getbasetemp() / "fuzzed.json").write_bytes(data)
    try:
        plan = plan_file.read(path)
    except InputError as error:
        assert str(path) in str(error)
    else:
        path.write_text(plan.model_dump_json())
        assert plan_file.read(path).model_dump_json() == plan.model_dump_json()


@pytest.mark.parametrize("name", ["at 9.15\u202fAM", "第一\u3000集", "a\u00a0b", "می\u200cروم", "\ue000 100%20"])
def test_an_id_and_a_file_may_have_any_character_that_a_name_can(read, tmp_path, name):
    (path := tmp_path / f"{name}.wav").touch()
    for spelling in (path.name, path.as_uri(), path.as_uri().replace("///", "//localhost/", 1)):
        turns = [{"content": [{"text": "x"}, {"audio_url": spelling}]}]
        for record in ({"audio": spelling, "instruction": "x"}, {"messages": turns}):
            assert read(json.dumps({"id": name, **record})) == ([manifest.Item(name, (path,), ("x",))], [])


@pytest.mark.parametrize("line", ["{}", "7", "{oops", '{"id": "same"}', '{"id": "a/b"}'])
def test_a_manifest_of_bad_records_is_refused_in_two_lines(read, line):
    with pytest.raises(InputError, match=r"\A.*, line [12]: .*\nOver 1000 records are unusable.*\Z"):
        read(f"{line}\n" * 100_000)


@pytest.mark.parametrize("key", ["steps", "revisions"])
def test_a_plan_of_a_million_empty_entries_is_refused_before_it_is_parsed(tmp_path, key):
    (tmp_path / "plan.json").write_text(f'{{"{key}": [{"{}," * 1_000_000}')
    with pytest.raises(InputError, match="limits of 2000 steps"):
        plan_file.read(tmp_path / "plan.json")


@pytest.mark.parametrize(("value", "track"), [(2, 2), (2.0, 2), ("2", 2), (2.5, None), (True, None), (0, None)])
def test_a_track_is_a_whole_number_however_it_is_spelled(read, value, track):
    (item,), _ = read(json.dumps({**RECORDS[0], "audio_track": value}))
    assert (item.track, bool(item.fault)) == (track, track is None)
