"""What an edit hid or trimmed away is nowhere in the files that are written."""

import shutil
from dataclasses import replace
from pathlib import Path

import mutagen
import numpy as np
import pysubs2
import pytest
from harness import save
from media import edited, encoded, ffmpeg, needs_ffmpeg, played, probed
from mutagen import id3
from signals import chain, noise, part
from test_films import H264, film, picture_bytes, shown
from test_tags import chapters, chunk, extended, texts

from tools.audio import splice
from tools.audio.spans import Span
from tools.audio.take import Hidden, Take
from tools.audio.timemap import Anchor
from tools.media import delivery, reading
from tools.media.censoring import Censor

pytestmark = needs_ffmpeg
LINES = [(0, 1, "Hello"), (1, 2, "I am Alice"), (2, 3, "Bye")]
LRC = "[00:00.00]Hello\n[00:01.00]I am Alice\n[00:02.00]Bye"


def delivered(source, output, words="", cut_s=None, erased=(), **options):
    """Hide what is said from 1.4 to 1.8 s, or else make a cut."""
    clip, own = reading.load(source)
    take = Take.of(clip, "audio1")
    if cut_s:
        take = splice.kept(take, [Span(0, clip.to_frames(cut_s[0])), Span(clip.to_frames(cut_s[1]), clip.frames)])
        take = replace(take, erased=erased)
    if words or not cut_s:
        take = replace(take, hidden=(Hidden(Anchor("audio1", 1.4, 1.8), words),))
    return delivery.deliver(take, output, {"audio1": own}, **options)


@pytest.fixture(scope="module")
def films(tmp_path_factory):
    """The sound of these films pauses from 2.2 to 2.8 s."""
    folder, listed = tmp_path_factory.mktemp("films"), pysubs2.SSAFile()
    listed.extend(pysubs2.SSAEvent(1000 * start, 1000 * end, text=text) for start, end, text in LINES)
    listed.save(str(folder / "a.srt"))
    sound = save(chain(noise(2.2), noise(0.6, rms=0), noise(0.2)), folder / "talk.wav")
    inputs = (
        "-i",
        film(folder / "plain.mp4", 3),
        "-i",
        sound,
        "-i",
        folder / "a.srt",
        "-map 0:v -map 1 -map 2 -c:v copy",
    )
    ffmpeg(*inputs, "-c:s mov_text", folder / "a.mp4")
    ffmpeg(*inputs, "-c:a flac -c:s ass -metadata:s:s language=eng", folder / "a.mkv")
    return folder


def cues(path):
    found = pysubs2.SSAFile.from_string(ffmpeg("-copyts -i", path, "-map 0:s -f srt -").decode())
    return [(round(cue.start / 1000, 1), round(cue.end / 1000, 1), cue.plaintext) for cue in found]


@pytest.mark.parametrize("names", ["a.mkv b.mkv", "a.mp4 b.mp4", "a.mkv b.mov", "a.mp4 b.mkv", "a.mkv b.webm"])
def test_a_subtitle_over_hidden_speech_goes_and_the_others_stay(films, tmp_path, names):
    source, output = films / names.split()[0], tmp_path / names.split()[1]
    assert any("hidden or cut" in note for note in delivered(source, output).notes)
    assert cues(output) == [LINES[0], LINES[2]] and b"Alice" not in output.read_bytes()


@pytest.mark.parametrize("suffix", [".mkv", ".mp4"])
def test_subtitles_follow_a_cut_unless_it_takes_words_out_of_them(films, tmp_path, suffix):
    delivered(films / f"a{suffix}", output := tmp_path / f"b{suffix}", cut_s=(1.4, 1.8))
    assert cues(output) == [LINES[0], (1.6, 2.6, "Bye")]
    delivered(films / f"a{suffix}", output, cut_s=(2.3, 2.7))
    assert cues(output) == [*LINES[:2], (2, 2.6, "Bye")]


@pytest.mark.parametrize("names", ["a.mkv b.mkv", "a.mp4 b.mp4", "a.mkv b.mov", "a.mp4 b.webm", "a.mkv b.mka"])
def test_a_line_loses_only_the_words_that_were_hidden(films, tmp_path, names):
    source, output = films / names.split()[0], tmp_path / names.split()[1]
    delivered(source, output, "alice")
    assert cues(output) == [LINES[0], (1, 2, "I am ***"), LINES[2]] and b"Alice" not in output.read_bytes()
    delivered(source, output, "alice", cut_s=(1.4, 1.8))
    assert cues(output)[1] == (1, 1.6, "I am")
    delivered(source, output, cut_s=(1.4, 1.8), erased=(Anchor("audio1", 1.4, 1.8),))  # as for a filler
    assert cues(output)[1] == (1, 1.6, "I am Alice")


@pytest.mark.parametrize(
    ("line", "left"),
    [
        (r"{\i1}Alice\NSmith{\i0}, said\NAlice", r"{\i1}***{\i0}, said\N***"),
        ("我是Alice Smith。", "我是***。"),
        ("I am Alice Smyth", None),
        ("I am Alice Smith\n我是爱丽丝", None),
    ],
)
def test_a_line_goes_if_it_may_hold_the_name_in_another_spelling(tmp_path, line, left):
    take = replace(Take.of(noise(3), "audio1"), hidden=(Hidden(Anchor("audio1", 1.4, 1.8), "Alice Smith"),))
    assert Censor.of(take, "audio1", reading.Source(tmp_path, 3)).line(line, 1, 2) == left


def test_a_line_that_only_brushes_a_name_stays(tmp_path):
    take = replace(Take.of(noise(3), "audio1"), hidden=(Hidden(Anchor("audio1", 1.4, 1.8), "Alice"),))
    censor = Censor.of(take, "audio1", reading.Source(tmp_path, 3))
    assert [censor.line("from Paris", start_s, 3) for start_s in (1.7, 1.5)] == ["from Paris", None]


def test_a_repeat_repeats_its_subtitles(films, tmp_path):
    edited(Path(shutil.copy(films / "a.mkv", tmp_path)), output := tmp_path / "b.mka", ("repeat", {}))
    assert cues(output) == [(start + late, end + late, text) for late in (0, 3) for start, end, text in LINES]


@pytest.mark.parametrize(("tool", "target"), [("mute", {"channel": "left"}), ("mute", {"each": "silence"})])
def test_silencing_what_is_no_speech_takes_no_text(tmp_path, tool, target):
    sound = chain(noise(1), noise(1, rms=1e-4), noise(1))
    source = encoded(sound, tmp_path / "a.flac", "-ac 2", ["-metadata", f"lyrics={LRC}"])
    assert edited(source, output := tmp_path / "b.flac", (tool, {"target": target})).status == "verified"
    assert texts(output)["lyrics"] == LRC


def test_a_time_in_a_title_is_no_lyric_and_show_notes_keep_their_order(tmp_path):
    notes = ["-metadata", "title=Verse [3:16]", "-metadata", "comment=Today:\n[00:02] News\n\nThanks"]
    delivered(encoded(noise(3), tmp_path / "a.flac", notes), output := tmp_path / "b.flac", cut_s=(0.5, 1))
    assert texts(output)["title"] == "Verse [3:16]"
    assert mutagen.File(output)["description"] == ["Today:\n[00:01.50] News\n\nThanks"]


def test_tracks_that_are_left_out_are_noted(films, tmp_path):
    assert any("subtitle track" in note for note in delivered(films / "a.mp4", tmp_path / "b.m4a").notes)
    ffmpeg(
        "-i", films / "talk.wav", "-f data -i", films / "a.srt", "-map 0 -map 1 -c:d copy", source := tmp_path / "a.ts"
    )
    assert any("1 data track" in note for note in delivered(source, tmp_path / "b.mka").notes)
    assert not any("data track" in note for note in delivered(song(tmp_path / "a.m4a"), tmp_path / "b.mka").notes)


@pytest.mark.parametrize("suffix", [".mkv", ".mp4"])
def test_the_subtitles_of_joined_films_are_joined(films, tmp_path, suffix):
    loaded = {name: reading.load(films / name) for name in ("plain.mp4", "a.mkv")}
    loaded["again"] = loaded["a.mkv"]
    take = splice.join([Take.of(clip, name) for name, (clip, _) in loaded.items()])
    delivery.deliver(take, output := tmp_path / f"b{suffix}", {name: own for name, (_, own) in loaded.items()})
    assert cues(output) == [(start + late, end + late, text) for late in (3, 6) for start, end, text in LINES]


def test_closed_captions_in_the_picture_do_not_keep_hidden_speech(films, tmp_path):
    stream = ffmpeg("-i", films / "plain.mp4", "-c:v libx264 -g 1 -f h264 -")
    captions = b"\xb5\x00\x31GA94\x03\x43\xff\xfcAl\xfcic\xfce!\xff"
    message, picture = b"\0\0\1\x06\x04" + bytes([len(captions)]) + captions + b"\x80", b"\0\0\1\x65"
    (tmp_path / "a.h264").write_bytes(stream.replace(picture, message + picture))
    ffmpeg("-i", tmp_path / "a.h264", "-i", films / "talk.wav", "-c:v copy", source := tmp_path / "a.mp4")
    delivered(source, output := tmp_path / "b.mp4")
    assert b"GA94" in source.read_bytes() and b"GA94" not in output.read_bytes()


def song(path, lyrics=LRC):
    entries = (f"[CHAPTER]\nTIMEBASE=1/1\nSTART={a}\nEND={b}\ntitle={text}\n" for a, b, text in LINES)
    (listing := path.with_suffix(".txt")).write_text(";FFMETADATA1\n" + "".join(entries))
    encoded(noise(3), path, "-f ffmetadata -i", listing, "-map_metadata 1", ["-metadata", f"lyrics={lyrics}"])
    return path


@pytest.mark.parametrize("names", ["a.mp3 b.mp3", "a.m4a b.m4a", "a.m4a b.flac", "a.mka b.mkv", "a.mp3 b.wav"])
def test_lyrics_and_chapter_titles_over_hidden_speech_go(tmp_path, names):
    delivered(song(tmp_path / names.split()[0]), output := tmp_path / names.split()[1])
    assert b"Alice" not in output.read_bytes()
    assert texts(output)["lyrics"] == "[00:00.00]Hello\n[00:02.00]Bye"
    assert chapters(output) == [(0, "Hello"), (1, "***"), (2, "Bye")]


def test_a_name_that_was_quoted_is_masked_in_every_tag_and_the_rest_stays(tmp_path):
    file = mutagen.File(song(tmp_path / "a.mp3", "Hello ALICE, no malice"))
    file.tags.add(id3.TIT2(encoding=3, text="Alice's talk"))
    file.tags.add(id3.SYLT(encoding=3, format=2, text=[(text, 1000 * start) for start, _, text in LINES]))
    file.save()
    delivered(tmp_path / "a.mp3", output := tmp_path / "b.mp3", "Alice Smith")
    assert (texts(output)["title"], texts(output)["lyrics"]) == ("***'s talk", "Hello ***, no malice")
    assert chapters(output)[1] == (1, "I am ***") and b"Alice" not in output.read_bytes()
    delivered(tmp_path / "a.mp3", output)
    assert "lyrics" not in texts(output)


def test_a_wavs_markers_and_notes_lose_the_name(tmp_path):
    cue = chunk(b"cue ", b"\1\0\0\0" * 2 + bytes(4) + b"data" + bytes(8) + (20_000).to_bytes(4, "little"))
    label = chunk(b"LIST", b"adtl" + chunk(b"labl", b"\1\0\0\0Alice\0"))
    source = extended(save(noise(3), tmp_path / "a.wav"), cue, label)
    delivered(source, output := tmp_path / "b.wav")
    assert chapters(output) == [(1.25, "***")]
    delivered(extended(source, chunk(b"bext", b"With Alice".ljust(602, b"\0"))), output, "Alice")
    assert texts(output)["comment"] == "With *****" and b"Alice" not in output.read_bytes()


@pytest.fixture
def two_tracks(tmp_path):
    return encoded(noise(3), tmp_path / "a.mka", "-map 0 -map 0 -c:a pcm_s16le")


@pytest.mark.parametrize("tool", ["mute", "bleep"])
def test_the_other_tracks_are_silent_where_speech_was_hidden(two_tracks, tmp_path, tool):
    edited(two_tracks, tmp_path / "b.wav", (tool, {"target": {"start_s": 1, "end_s": 2}}))
    other, before = played(tmp_path / "b.track2.wav"), played(two_tracks, 2)
    assert not part(other, 1.02, 1.98).any()
    assert all(np.array_equal(part(other, *span), part(before, *span)) for span in ((0, 1), (2, 3)))


def test_the_other_tracks_of_joined_files_are_joined_too(two_tracks, tmp_path):
    second = encoded(noise(1, seed=5), tmp_path / "second.mka", "-map 0 -map 0 -c:a pcm_s16le")
    edited([two_tracks, second], tmp_path / "b.mka", ("concatenate", {"parts": [{}, {"input": "audio2"}]}))
    assert np.array_equal(part(played(tmp_path / "b.mka", 2), 3.1, 4), part(played(second, 2), 0.1, 1))


def test_a_file_beside_the_output_is_replaced_only_if_it_is_ours(two_tracks, tmp_path):
    (theirs := tmp_path / "b.track2.wav").write_text("another day's work")
    _, ours = delivered(two_tracks, tmp_path / "b.wav").paths
    assert ours == tmp_path / "b.track2-2.wav" and theirs.read_text() == "another day's work"
    assert delivered(two_tracks, tmp_path / "b.wav", replaceable=[ours]).paths[1] == ours
    assert delivered(two_tracks, tmp_path / "b.wav", replaceable=[ours], protected=[ours]).paths[1] != ours


def test_an_interrupted_export_leaves_no_track_behind(two_tracks, tmp_path, monkeypatch):
    calls = iter([lambda: None, lambda: (_ for _ in ()).throw(KeyboardInterrupt)])
    monkeypatch.setattr("tools.media.tags.copy", lambda *_: next(calls)())
    with pytest.raises(KeyboardInterrupt):
        delivered(two_tracks, tmp_path / "b.wav")
    assert list(tmp_path.iterdir()) == [two_tracks]


@pytest.mark.parametrize(("suffix", "start_s"), [(".mov", 1), (".mkv", 1), (".mp4", 1), (".mkv", 0.04)])
def test_frames_that_were_trimmed_without_encoding_stay_gone(tmp_path, suffix, start_s):
    whole = film(tmp_path / "whole.mp4", 3, options=f"{H264} -bf 0")
    ffmpeg(f"-ss {start_s} -i", whole, "-t 1 -c copy", source := tmp_path / "a.mp4")
    clip, own = reading.load(source)
    delivery.deliver(Take.of(clip, "audio1"), output := tmp_path / f"b{suffix}", {"audio1": own})
    stored = ffmpeg(*["-ignore_editlist 1"] * (suffix != ".mkv"), "-i", output, "-map 0:v -c copy -f framecrc -")
    assert list(shown(output)[:25]) == list(shown(source)) and picture_bytes(output) != picture_bytes(source)
    assert sum(not line.startswith(b"#") for line in stored.splitlines()) <= 26
    assert float(probed(output)["format"]["duration"]) == pytest.approx(1, abs=0.15)
