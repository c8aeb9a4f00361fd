"""Timelines for Premiere and Final Cut. Each is read by its format's rules, without OpenTimelineIO, and played."""

from fractions import Fraction
from typing import NamedTuple
from urllib.parse import unquote
from xml.etree import ElementTree

import numpy as np
import pytest
from harness import save, without_backends
from media import ffmpeg, needs_ffmpeg
from signals import db, noise
from test_films import film

from agent import Editor
from tools.media.reading import read

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


class Item(NamedTuple):
    kind: str
    file: str
    start_s: Fraction
    length_s: Fraction
    from_s: Fraction  # counted from the start of the file
    gain: float


def premiere(path):
    """Return the clips of each first channel, and the markers."""
    sequence = ElementTree.parse(path).find(".//sequence")
    is_ntsc = sequence.findtext("rate/ntsc") == "TRUE"
    fps = int(sequence.findtext("rate/timebase")) * (Fraction(1000, 1001) if is_ntsc else Fraction(1))
    files = {each.get("id"): unquote(each.findtext("pathurl")) for each in sequence.iter("file") if len(each)}
    items = []
    for kind in ("video", "audio"):
        for clip in sequence.findall(f"media/{kind}/track/clipitem"):
            start, end, first, last = (int(clip.findtext(key)) / fps for key in ("start", "end", "in", "out"))
            assert end - start == last - first
            gain = float(clip.findtext("filter/effect/parameter/value", 1)) * (clip.findtext("enabled") != "FALSE")
            if clip.findtext("sourcetrack/trackindex", "1") == "1":
                items.append(Item(kind, files[clip.find("file").get("id")], start, end - start, first, gain))
    return items, [(int(each.findtext("in")) / fps, each.findtext("name")) for each in sequence.findall("marker")]


def final_cut(path):
    """An element's offset is in the time of its parent, which begins at the parent's start."""
    root, items, markers = ElementTree.parse(path), [], []
    assets = {each.get("id"): each for each in root.iter("asset")}

    def time(element, name):
        assert (Fraction(element.get(name, "0s")[:-1]) / frame_s).denominator == 1
        return Fraction(element.get(name, "0s")[:-1])

    def walk(element, parent_zero_s, clip):
        start_s = parent_zero_s + time(element, "offset")
        zero_s = start_s - time(element, "start")
        if element.tag == "clip":
            volume = element.find("adjust-volume")
            gain = 1 if volume is None else 10 ** (float(volume.get("amount")[:-2]) / 20)
            clip = start_s, time(element, "duration"), gain * (element.get("enabled") != "0")
        if element.tag in ("video", "audio"):
            asset = assets[element.get("ref")]
            from_s = clip[0] - zero_s - time(asset, "start")
            items.append(Item(element.tag, unquote(asset.get("src")), *clip[:2], from_s, clip[2]))
        markers.extend((zero_s + time(each, "start"), each.get("value")) for each in element.findall("marker"))
        for child in element:
            walk(child, zero_s, clip)

    frame_s = Fraction(root.find("resources/format").get("frameDuration")[:-1])
    for element in root.find("event/project/sequence/spine"):
        walk(element, 0, None)
    return sorted(items, key=lambda each: each.kind != "video"), markers


READERS = pytest.mark.parametrize(("suffix", "reader"), [(".xml", premiere), (".fcpxml", final_cut)])


@pytest.fixture
def editor(tmp_path):
    with Editor(without_backends(tmp_path)) as opened:
        yield opened


@READERS
def test_the_timeline_plays_like_the_edit(editor, tmp_path, suffix, reader):
    talk, bed = (
        save(noise(8, channels=2), tmp_path / "Tom & Jo's <1>.wav"),
        save(noise(3, channels=2, seed=1), tmp_path / "b.wav"),
    )
    session = editor.open(talk, bed)
    session.apply("cut", target={"start_s": 1, "end_s": 2})
    session.apply("volume", change="quieter", db=6, target={"start_s": 2, "end_s": 3})
    session.apply("mute", target={"start_s": 4, "end_s": 5})
    session.apply("repeat", times=2, target={"last_s": 1})
    session.apply("mix", add=[{"input": "audio2"}], db=-12, place={"at_s": 1.6})
    session.apply("chapters", times_s=[0, 3], titles=["Hello", "<Next> & last"])
    path = tmp_path / f"edit{suffix}"
    assert session.write("cut list", path) == []
    items, markers = reader(path)
    played = np.zeros(len(session.samples))
    for item in items:
        start, frames, first = (int(each * 16000) for each in item[2:5])
        played[start : start + frames] += item.gain * read(tmp_path / item.file).samples[0, first : first + frames]
    assert db(played - session.samples[:, 0]) < db(played) - 20
    assert [round(item.gain, 2) for item in items] == [1, 1, 0.5, 1, 0, 1, 1, 0.25]
    assert markers == [(0, "Hello"), (3, "<Next> & last")]


@READERS
@needs_ffmpeg
def test_picture_and_sound_keep_their_frames_at_an_ntsc_rate_with_a_timecode(editor, tmp_path, suffix, reader):
    fps = Fraction(30000, 1001)
    ffmpeg(
        "-i", film(tmp_path / "a.mp4", fps=fps), "-c:v copy -c:a pcm_s16le -timecode 01:00:00;00", tmp_path / "a.mov"
    )
    session = editor.open(tmp_path / "a.mov")
    session.apply("cut", target={"any_of": [{"first_s": float(31 / fps)}, {"start_s": 2.002, "end_s": 4.004}]})
    session.apply("bleep", target={"start_s": 1.4, "end_s": 1.6})
    items = reader(session.export_cut_list(tmp_path / f"edit{suffix}"))[0]
    frames = [(item.kind, *(each * fps for each in item[2:5]), item.gain) for item in items]
    assert frames == [
        *(("video", 0, 29, 31, 1), ("video", 29, 60, 120, 1)),
        *(("audio", 0, 29, 31, 1), ("audio", 29, 12, 120, 1), ("audio", 41, 7, 132, 0), ("audio", 48, 41, 139, 1)),
    ]


@READERS
def test_what_a_timeline_lacks_is_said(editor, tmp_path, suffix, reader):
    session = editor.open(save(noise(4), tmp_path / "a.wav"))
    session.apply("speed", change="faster", factor=2, target={"last_s": 2})
    session.apply("equalise", change="reduce", band="treble", target={"first_s": 1})
    notes = session.write("cut list", path := tmp_path / f"edit{suffix}")
    assert ["effects" in notes[0], "normal speed" in notes[1]] == [True, True]
    items, markers = reader(path)
    assert ([item[2:] for item in items], markers) == ([(0, 2, 0, 1), (2, 1, 2, 1)], [(2, "speed 2")])


def test_a_mute_among_effects_and_the_end_of_a_fade_silence_nothing_else(editor, tmp_path):
    session = editor.open(save(noise(6), tmp_path / "a.wav"))
    session.apply("fade", direction="out", length_s=1)
    assert "fades" in session.write("cut list", tmp_path / "a.xml")[0]
    session.apply("equalise", change="reduce", band="treble")
    session.apply("mute", target={"any_of": [{"start_s": 1, "end_s": 2}, {"start_s": 3, "end_s": 4}]})
    items = premiere(session.export_cut_list(tmp_path / "a.xml"))[0]
    assert [(item.start_s, item.length_s) for item in items if not item.gain and item.start_s < 5.9] == [(1, 1), (3, 1)]
