"""What a file says about itself stays true: times follow the edit, levels go, and the rest is kept."""

import struct

import mutagen
import pytest
from harness import save
from media import CUT, QUIETER, edited, encoded, ffmpeg, needs_ffmpeg, probed, told
from mutagen import id3
from signals import chain, noise

pytestmark = needs_ffmpeg
RATE = 8000
CHAPTERS = [(0, "One"), (5, "Zwö"), (10, "三")]
MOVED = [(0, "One"), (2, "Zwö"), (7, "三")]


def with_chapters(path):
    if path.suffix in (".ogg", ".flac"):  # ffmpeg reads their chapters, but does not write them.
        tags = (
            f"-metadata CHAPTER0{at:02}=00:00:{at:02}.000 -metadata CHAPTER0{at:02}NAME={title}"
            for at, title in CHAPTERS
        )
        return encoded(noise(15, RATE), path, *tags)
    entries = (f"[CHAPTER]\nTIMEBASE=1/1\nSTART={at}\nEND={at + 5}\ntitle={title}\n" for at, title in CHAPTERS)
    (listing := path.with_suffix(".txt")).write_text(";FFMETADATA1\ntitle=Show\n" + "".join(entries), "utf-8")
    return encoded(noise(15, RATE), path, "-f ffmetadata -i", listing, "-map_metadata 1")


def chapters(path):
    return [
        (round(float(each["start_time"]), 2), each.get("tags", {}).get("title", ""))
        for each in probed(path)["chapters"]
    ]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        *((each, each) for each in (".mp3", ".m4a", ".opus", ".ogg", ".flac")),
        *((".mp3", ".m4a"), (".m4a", ".flac"), (".mka", ".mp3"), (".opus", ".wav"), (".ogg", ".aiff")),
    ],
)
def test_chapters_follow_a_cut_in_any_format(tmp_path, old, new):
    result = edited(with_chapters(tmp_path / f"a{old}"), tmp_path / f"b{new}", CUT)
    assert (chapters(tmp_path / f"b{new}"), result.notes) == (MOVED, [])
    assert float(probed(tmp_path / f"b{new}")["chapters"][-1]["end_time"]) == pytest.approx(12, abs=0.3)


@pytest.mark.parametrize(
    ("step", "expected"),
    [
        (("cut", {"target": {"start_s": 5, "end_s": 10}}), [(0, "One"), (5, "三")]),
        (("cut", {"target": {"start_s": 4, "end_s": 7}}), [(0, "One"), (4, "Zwö"), (7, "三")]),
        (("speed", {"change": "faster", "factor": 2}), [(0, "One"), (2.5, "Zwö"), (5, "三")]),
        (("move", {"target": {"start_s": 10}, "to": {"at": "start"}}), [(0, "三"), (5, "One"), (10, "Zwö")]),
        (("reverse", {}), [(0, "三"), (5, "Zwö"), (10, "One")]),
        (("repeat", {"target": {"start_s": 6, "end_s": 8}, "times": 2}), [(0, "One"), (5, "Zwö"), (12, "三")]),
        (("concatenate", {"parts": [{"input": "audio2"}, {}]}), [(2, "One"), (7, "Zwö"), (12, "三")]),
    ],
)
def test_chapters_follow_any_change_of_time(tmp_path, step, expected):
    sources = [with_chapters(tmp_path / "a.mp3"), save(noise(2, RATE), tmp_path / "intro.wav")]
    result = edited(sources, tmp_path / "b.mp3", step)
    assert chapters(tmp_path / "b.mp3") == expected
    assert told(result, "1 chapter(s)") == (len(expected) < 3)


def test_chapters_and_their_links_move_behind_an_intro_and_those_of_a_joined_file_follow(tmp_path):
    file = mutagen.File(with_chapters(tmp_path / "a.flac"))
    file["CHAPTER005URL"] = "https://example.org/two"
    file.save()
    sources = [tmp_path / "a.flac", with_chapters(tmp_path / "b.mp3")]
    edited(sources, tmp_path / "c.opus", ("concatenate", {"parts": [{"start_s": 5}, {"input": "audio2", "end_s": 7}]}))
    assert chapters(tmp_path / "c.opus") == [(0, "Zwö"), (5, "三"), (10, "One"), (15, "Zwö")]
    assert [name for name in texts(tmp_path / "c.opus") if "url" in name] == ["chapter000url"]
    edited(
        [sources[0], save(noise(2, RATE), tmp_path / "intro.wav")],
        tmp_path / "c.m4a",
        ("concatenate", {"parts": [{"input": "audio2"}, {}]}),
    )
    assert chapters(tmp_path / "c.m4a") == [(0, ""), (2, "One"), (7, "Zwö"), (12, "三")]


def test_an_mp3_keeps_its_chapters_links_and_its_timed_lyrics_and_events(tmp_path):
    file = mutagen.File(with_chapters(tmp_path / "a.mp3"))
    file["CHAP:ch1"].sub_frames.add(id3.WXXX(url="https://example.org/two"))
    file.tags.add(id3.SYLT(encoding=3, format=2, text=[("cut", 2000), ("half cut", 3000), ("later", 6000)]))
    file.tags.add(id3.ETCO(format=2, events=[(2, 3000), (3, 9000)]))
    for frame in (id3.TLEN(text="15000"), id3.RVA2(desc="track", gain=11), id3.COMM(desc="iTunNORM", text="00FF")):
        file.tags.add(frame)
    file.save()
    edited(tmp_path / "a.mp3", tmp_path / "b.mp3", CUT)
    tags = mutagen.File(tmp_path / "b.mp3").tags
    assert [each.start_time for each in tags.getall("CHAP") if each.sub_frames.getall("WXXX")] == [2000]
    assert tags.getall("SYLT")[0].text == [("half cut", 1000), ("later", 3000)]
    assert tags["ETCO"].events == [(3, 6000)]
    assert not [name for name in ("TLEN", "RVA2", "COMM") if tags.getall(name)]


TEXTS = {
    "composer": "Ann",
    "MOOD": "calm",
    "lyrics": "[ar:Ann]\n[00:02.00]cut\n[00:03.50][00:09.00]twice",
    "REPLAYGAIN_TRACK_GAIN": "+11.00 dB",
    "replaygain_album_peak": "0.1",
    "R128_TRACK_GAIN": "2816",
    "LOOPSTART": str(5 * RATE),
    "LOOPLENGTH": str(4 * RATE),
}


def texts(path):
    found = probed(path)
    pairs = (found["format"].get("tags", {}) | found["streams"][0].get("tags", {})).items()
    return {name.lower().partition("-")[0]: text for name, text in pairs}


@pytest.mark.parametrize("suffixes", [".flac .flac", ".flac .mp3 .mp3 .ogg .m4a .m4a .wav .aiff .flac"])
def test_texts_and_the_cover_are_kept_and_levels_are_dropped_from_format_to_format(tmp_path, suffixes):
    ffmpeg("-f lavfi -i color=s=16x16 -frames:v 1", cover := tmp_path / "cover.png")
    options = [word for name, text in TEXTS.items() for word in ("-metadata", f"{name}={text}")]
    source = encoded(
        noise(12, RATE), tmp_path / "a.flac", "-i", cover, "-c:v copy -disposition:v attached_pic", options
    )
    for number, suffix in enumerate(suffixes.split()[1:]):
        edited(source, output := tmp_path / f"{number}{suffix}", QUIETER if number else CUT)
        found, source = texts(output), output
        assert not [name for name in found if "gain" in name], suffix
        assert (found["composer"], found["mood"]) == ("Ann", "calm"), suffix
        assert found["lyrics"] == "[ar:Ann]\n[00:01.00]twice\n[00:06.00]twice", suffix
        assert (found["loopstart"], found["looplength"]) == (str(2 * RATE), str(4 * RATE)), suffix
        assert ffmpeg("-i", output, "-map 0:v -c copy -f image2pipe -") == cover.read_bytes(), suffix


@pytest.mark.parametrize("suffix", [".mp3", ".opus", ".m4a"])
def test_a_level_tag_goes_within_one_format(tmp_path, suffix):
    source = encoded(noise(), tmp_path / f"a{suffix}", "-metadata R128_TRACK_GAIN=9 -metadata replaygain_track_gain=11")
    if suffix == ".m4a":
        file = mutagen.File(source)
        file.update({f"----:com.apple.iTunes:{name}": [b"11"] for name in ("replaygain_track_gain", "iTunNORM")})
        file.save()
    assert "replaygain_track_gain" in texts(source)
    edited(source, tmp_path / f"b{suffix}", ("normalise", {}))
    assert not [name for name in texts(tmp_path / f"b{suffix}") if "gain" in name or "norm" in name]


def test_a_tempo_follows_the_speed_and_a_cue_sheet_becomes_chapters(tmp_path):
    tracks = (f'TRACK 0{at} AUDIO\n TITLE "{title}"\n INDEX 01 00:{at:02}:00\n' for at, title in CHAPTERS)
    source = encoded(
        noise(15, RATE), tmp_path / "a.flac", "-metadata BPM=100", ["-metadata", "CUESHEET=" + "".join(tracks)]
    )
    edited(source, tmp_path / "b.flac", ("speed", {"change": "faster", "factor": 1.25}))
    assert texts(tmp_path / "b.flac") == {"bpm": "125"}
    assert chapters(tmp_path / "b.flac") == [(0, "One"), (4, "Zwö"), (8, "三")]


def chunk(name, data, order="<"):
    return name + struct.pack(f"{order}I", len(data)) + data + bytes(len(data) % 2)


def extended(path, *chunks, order="<"):
    data = path.read_bytes() + b"".join(chunks)
    path.write_bytes(data[:4] + struct.pack(f"{order}I", len(data) - 8) + data[8:])
    return path


def chunks_of(path, order="<"):
    data, at, found = path.read_bytes(), 12, {}
    assert struct.unpack_from(f"{order}I", data, 4) == (len(data) - 8,)
    while at < len(data):
        name, size = struct.unpack_from(f"{order}4sI", data, at)
        found[name] = found.get(name, b"") + data[at + 8 : at + 8 + size]
        at += 8 + size + size % 2
    return found


def test_a_professional_wav_keeps_its_markers_loops_and_time_of_day(tmp_path):
    marks = [(7, 2, b"cut out"), (8, 6, b"caf\xe9"), (9, 10, b"Outro")]
    cues = b"".join(struct.pack("<II4sIII", number, at * RATE, b"data", 0, 0, at * RATE) for number, at, _ in marks)
    labels = b"".join(chunk(b"labl", struct.pack("<I", number) + title + b"\0") for number, _, title in marks)
    loops = [struct.pack("<6I", 0, 0, start * RATE, end * RATE - 1, 0, 0) for start, end in ((2, 3), (5, 9))]
    bext = b"Scene 4".ljust(338, b"\0") + struct.pack("<QH64x5h180x", 3600 * RATE, 2, *[-2300] * 5)
    stamp = b"<TIMESTAMP_SAMPLES_SINCE_MIDNIGHT_LO>%d</TIMESTAMP_SAMPLES_SINCE_MIDNIGHT_LO>"
    source = extended(
        save(noise(15, RATE), tmp_path / "a.wav"),
        chunk(b"cue ", struct.pack("<I", 3) + cues),
        chunk(b"LIST", b"adtl" + labels),
        chunk(b"LIST", b"INFO" + chunk(b"IENG", b"Ann\0")),
        chunk(b"smpl", struct.pack("<9I", 0, 0, 125000, 60, 0, 0, 0, 2, 0) + b"".join(loops)),
        chunk(b"bext", bext),
        chunk(b"iXML", b"<BWFXML><TAKE>3</TAKE>" + stamp % (3600 * RATE) + b"<LOUDNESS>-23</LOUDNESS></BWFXML>"),
        chunk(b"cart", bytes(684) + struct.pack("<4sI", b"SEG1", 14 * RATE) + bytes(1356)),
        chunk(b"acid", bytes(24)),
        chunk(b"mine", b"odd"),
    )
    result = edited(source, output := tmp_path / "b.wav", ("cut", {"target": {"first_s": 4}}))
    found, tags = chunks_of(output), texts(output)
    assert chapters(output) == [(2, "café"), (6, "Outro")]
    assert struct.unpack("<28xI12x2I8x", found[b"smpl"]) == (1, RATE, 5 * RATE - 1)
    assert (tags["time_reference"], tags["comment"], tags["ieng"]) == (str(3604 * RATE), "Scene 4", "Ann")
    assert struct.unpack_from("<5h", found[b"bext"], 412) == (0x7FFF,) * 5
    assert found[b"iXML"] == b"<BWFXML><TAKE>3</TAKE>" + stamp % (3604 * RATE) + b"</BWFXML>"
    assert struct.unpack_from("<4sI", found[b"cart"], 684) == (b"SEG1", 10 * RATE)
    assert found[b"mine"] == b"odd" and b"acid" not in found and told(result, "acid chunk", "1 chapter(s) or marker(s)")
    assert told(edited(output, tmp_path / "c.mp3", QUIETER), "loops, broadcast data")
    assert chapters(tmp_path / "c.mp3") == [(2, "café"), (6, "Outro")]


def test_an_aiff_keeps_its_markers_and_loses_only_the_loop_that_was_cut(tmp_path):
    def marks(*pairs):
        return struct.pack(">H", len(pairs)) + b"".join(struct.pack(">HIB", n, at * RATE, 1) + b"m" for n, at in pairs)

    instrument = chunk(b"INST", bytes(8) + struct.pack(">6H", 1, 2, 3, 1, 1, 2), ">")
    source = save(noise(8, RATE), tmp_path / "a.aiff")
    edited(
        extended(source, chunk(b"MARK", marks((1, 2), (2, 5), (3, 7)), ">"), instrument, order=">"),
        tmp_path / "b.aiff",
        CUT,
    )
    found = chunks_of(tmp_path / "b.aiff", ">")
    assert (found[b"MARK"], struct.unpack(">8x6H", found[b"INST"])) == (marks((2, 2), (3, 4)), (1, 2, 3, 0, 0, 0))


@pytest.mark.parametrize(("name", "options"), [("a.mp3", "-q:a 2 -write_xing 0"), ("a.aac", "-b:a 160k")])
def test_a_file_that_opens_with_silence_keeps_the_bit_rate_of_its_sound(tmp_path, name, options):
    source = encoded(chain(noise(1, 44100, 2, rms=0), noise(5, 44100, 2)), tmp_path / name, options)
    edited(source, output := tmp_path / ("b.mp3" if name == "a.mp3" else "b.m4a"), QUIETER)
    assert output.stat().st_size == pytest.approx(source.stat().st_size, rel=0.2)
