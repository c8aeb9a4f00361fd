"""The file that is written has the quality, the levels and the descriptions that the edit and its input call for."""

import json
import re
import subprocess
from dataclasses import replace

import mutagen
import numpy as np
import pytest
from harness import save
from media import edited, encoded, ffmpeg, needs_ffmpeg, played, probed
from mutagen import apev2, id3
from signals import noise, tone
from test_films import H264, film
from test_tags import chunk, extended, texts

from tools.audio import loudness, measures, splice
from tools.audio.spans import Span
from tools.audio.stretch import stretched
from tools.audio.take import Take
from tools.media import cut_list, delivery, musical_key, reading, writing
from tools.media.timecode import Timecode

pytestmark = needs_ffmpeg


def after_a_second(take):
    return take[Span(take.clip.rate_hz, take.clip.frames)]


def written(source, output, edit=lambda take: take):
    clip, own = reading.load(source)
    take = edit(Take.of(clip, "audio1"))
    if output.suffix in cut_list.SUFFIXES:
        cut_list.write(take, output, {"audio1": own}, {"audio1": source}, {"audio1": clip}, ())
    else:
        assert not delivery.deliver(take, output, {"audio1": own}).faults
    return output


def to_standard(name):
    promise = loudness.STANDARDS[name]
    return lambda take: replace(take.holding(loudness.brought_to(take.clip, promise).samples), promise=promise)


def metered(path):
    """Return the loudness and the true peak, by FFmpeg's meter."""
    command = ["ffmpeg", "-i", path, "-vn", "-af", "ebur128=peak=true", "-f", "null", "-"]
    summary = subprocess.run(command, capture_output=True, text=True).stderr.rpartition("Summary")[2]
    return [float(re.search(rf"{name}: +(\S+)", summary)[1]) for name in ("I", "Peak")]


def bursts(rate_hz=44100):
    clip = noise(3, rate_hz)
    return clip.holding(clip.samples * (0.03 + (np.arange(clip.frames) % (rate_hz // 3) < rate_hz // 60)))


@pytest.mark.parametrize("names", ["a.m4a b.m4a", "a.mp3 b.mp3", "a.opus b.opus", "a.ogg b.ogg", "a.m4a b.mp4"])
def test_a_low_bit_rate_keeps_the_loudness_and_the_ceiling(tmp_path, names):
    source = encoded(bursts(), tmp_path / names.split()[0], "-b:a 32k")
    lufs, peak_db = metered(written(source, tmp_path / names.split()[1], to_standard("podcast")))
    assert peak_db <= -1 and lufs == pytest.approx(-16, abs=0.6)


@pytest.mark.parametrize("rate_hz", [8000, 22050, 48000])
@pytest.mark.parametrize("suffix", [".mp3", ".m4a", ".opus"])
def test_the_sound_of_a_lossy_file_is_not_late(tmp_path, suffix, rate_hz):
    source = save(clip := tone(217, 1, rate_hz), tmp_path / "a.wav", "PCM_16")
    heard = reading.read(written(source, tmp_path / f"b{suffix}")).converted(rate_hz, 1)
    assert heard.frames == clip.frames and measures.likeness(clip, heard) > 0.99


@pytest.mark.parametrize("frames", [48, 100_000, 100 * 1152 + 47])
@pytest.mark.parametrize(("rate_hz", "channels"), [(16000, 1), (48000, 2)])
def test_an_mp3_ends_with_its_last_sample(tmp_path, rate_hz, channels, frames):
    clip = tone(217, 8, rate_hz).fitted(frames).converted(rate_hz, channels)
    heard = played(written(save(clip, tmp_path / "a.wav", "PCM_16"), tmp_path / "b.mp3"))
    assert heard.frames == frames and np.allclose(heard.samples[0, -500:], clip.samples[0, -500:], atol=0.03)


def test_an_audiobook_is_an_mp3_that_the_shops_take(tmp_path):
    source = encoded(noise(2, 22050), tmp_path / "a.mp3", "-q:a 7")
    info = mutagen.File(written(source, tmp_path / "b.mp3", to_standard("audiobook"))).info
    assert (round(info.bitrate, -3), info.sample_rate, info.bitrate_mode) == (
        192_000,
        44100,
        mutagen.mp3.BitrateMode.CBR,
    )


@pytest.mark.parametrize(
    ("names", "options", "key", "least"),
    [
        ("a.mp3 b.mp3 c.mp3", ("-b:a 32k", "-b:a 256k"), "bit_rate", 256_000),
        ("a.mp3 b.flac c.mp3", ("-b:a 32k", ""), "bit_rate", 256_000),
        ("a.wav b.flac c.wav", ("-c:a pcm_mulaw", "-sample_fmt s32"), "bits_per_sample", 24),
        ("a.wav b.mp3 c.wav", ("-c:a pcm_u8", ""), "bits_per_sample", 16),
    ],
)
def test_joined_files_are_written_at_the_quality_of_the_best(tmp_path, names, options, key, least):
    speech, music, output = (tmp_path / name for name in names.split())
    encoded(noise(1, 8000), speech, options[0]), encoded(noise(1, 44100, 2), music, options[1])
    loaded = {path.stem: reading.load(path) for path in (speech, music)}
    take = splice.join([Take.of(clip.converted(44100, 2), name) for name, (clip, _) in loaded.items()])
    delivery.deliver(take, output, {name: source for name, (_, source) in loaded.items()})
    assert int(probed(output)["streams"][0][key]) >= least


@pytest.mark.parametrize(("tool", "arguments"), [("insert", {"place": {"at_s": 0.5}}), ("mix", {})])
def test_music_in_telephone_speech_keeps_its_treble(tmp_path, tool, arguments):
    sources = [encoded(noise(1, 8000), tmp_path / "a.wav"), encoded(noise(1, 44100, 2), tmp_path / "b.wav")]
    result = edited(sources, output := tmp_path / "c.wav", (tool, {"add": [{"input": "audio2"}], **arguments}))
    heard = played(output)
    power = np.abs(np.fft.rfft(heard.samples[0])) ** 2
    assert result.status == "verified" and heard.channels == 2 and power[len(power) // 2 :].sum() > 0.1 * power.sum()


@pytest.mark.parametrize(("rms", "bit_rate"), [(0.1, 64_000), (0, 32_000)])
def test_a_lasting_new_sound_raises_a_low_bit_rate_and_a_pause_does_not(tmp_path, rms, bit_rate):
    source, new = encoded(noise(1, 44100), tmp_path / "a.mp3", "-b:a 32k"), Take.of(noise(4, 44100, rms=rms), "s1#0")
    assert mutagen.File(
        written(source, tmp_path / "b.mp3", lambda take: splice.join([take, new]))
    ).info.bitrate == pytest.approx(bit_rate, rel=0.05)


@pytest.mark.parametrize("names", ["a.m4b .m4b", "a.oga .oga", "a.mka .mka", "a.aac .m4a", "a.wma .m4a", "a.au .wav"])
def test_a_file_comes_back_at_about_its_own_size(tmp_path, names):
    source = encoded(noise(4, 44100), tmp_path / names.split()[0], *["-c:a libvorbis"] * ("oga" in names))
    assert writing.suffix_for(source) == names.split()[1]
    assert written(source, tmp_path / f"b{names.split()[1]}").stat().st_size < 1.5 * source.stat().st_size


@pytest.mark.parametrize("frames", [44100, 54441, 3000])
def test_the_padding_of_an_m4a_is_not_sound(tmp_path, frames):
    clip = tone(440, 2, 44100).fitted(frames)
    source = encoded(clip, tmp_path / "a.m4a")
    assert reading.read(source).frames == reading.read(written(source, tmp_path / "b.m4b")).frames == frames
    file = mutagen.File(encoded(clip, tmp_path / "itunes.m4a", "-use_editlist 0"))
    file["----:com.apple.iTunes:iTunSMPB"] = b" 00000000 00000400 00000000 %016X" % frames
    file.save()
    assert reading.read(tmp_path / "itunes.m4a").frames == frames


@pytest.mark.parametrize(
    ("text", "fps", "frames"),
    [("10:00:00:00", 29.97, 1_080_000), ("10:00:00;00", 29.97, 1_078_920), ("00:01:00;04", 59.94, 3600)],
)
def test_timecode_counts_frames_and_every_label_comes_back(text, fps, frames):
    start = Timecode.parsed(text, fps)
    assert (start.frames, str(start)) == (frames, text)
    assert all(Timecode.parsed(str(start + n), fps) == start + n for n in range(0, 40_000, 7))


@pytest.mark.parametrize(("mark", "mode"), [(":", "NON-DROP"), (";", "DROP")])
def test_a_cameras_timecode_stays_in_the_film_and_its_cut_list(tmp_path, mark, mode):
    source = film(tmp_path / "a.mov", 2, 30000 / 1001, f"{H264} -r 30000/1001 -timecode 10:00:00{mark}00")
    edl = written(source, tmp_path / "a.edl", after_a_second).read_text()
    assert f"FCM: {mode} FRAME" in edl and f" 10:00:01{mark}00 10:00:02{mark}00 00:00:00{mark}00" in edl
    for name in ("b.mov", "b.mp4", "b.mkv"):
        assert f"10:00:00{mark}00" in json.dumps(probed(written(source, tmp_path / name)))
        assert f"10:00:01{mark}00" in json.dumps(probed(written(source, tmp_path / name, after_a_second)))


def test_a_cut_list_counts_from_a_broadcast_stamp_and_names_no_folder(tmp_path):
    bext = chunk(b"bext", bytes(338) + (36_000 * 16000).to_bytes(8, "little") + bytes(256))
    (tmp_path / "card").mkdir()
    source = extended(save(noise(2), tmp_path / "card/a b.wav"), bext)
    edl, otio = (written(source, tmp_path / name, after_a_second).read_text() for name in ("a.edl", "a.otio"))
    assert " 10:00:01:00 10:00:02:00 " in edl and str(36_001 * 16000) in otio
    assert '"card/a%20b.wav"' in otio and tmp_path.name not in edl + otio


def first_frame(path):
    command = [
        "ffprobe",
        "-v",
        "error",
        "-select_streams",
        "v:0",
        "-read_intervals",
        "%+#5",
        "-show_frames",
        "-of",
        "json",
    ]
    return json.loads(subprocess.run([*command, path], capture_output=True).stdout)["frames"][0]


def test_hdr10_data_stays_when_the_picture_is_cut(tmp_path):
    display = "G(13250,34500)B(7500,3000)R(34000,16000)WP(15635,16450)L(10000000,50)"
    options = f"-c:v libx265 -pix_fmt yuv420p10le -x265-params log-level=none:master-display={display}:max-cll=1000,400"
    source = film(tmp_path / "a.mkv", 2, options=f"{options} -vf scale=64:64 -color_trc smpte2084")
    before, after = map(first_frame, (source, written(source, tmp_path / "b.mp4", after_a_second)))
    assert after["color_transfer"] == "smpte2084"
    wanted = [each for each in before["side_data_list"] if len(each) > 1]
    assert len(wanted) == 2 and all(each in after["side_data_list"] for each in wanted)


@pytest.mark.parametrize(("codec", "order"), [(H264, "tff"), (H264, "bff"), ("-c:v prores_ks", "tff")])
def test_an_interlaced_picture_stays_interlaced(tmp_path, codec, order):
    source = film(tmp_path / "a.mov", 2, options=f"{codec} -vf scale=64:64,setfield={order} -flags +ildct+ilme")
    for output in (written(source, tmp_path / "b.mkv"), written(source, tmp_path / "c.mov", after_a_second)):
        frame = first_frame(output)
        assert (frame["interlaced_frame"], frame["top_field_first"]) == (1, order == "tff")
        assert probed(output)["streams"][0]["field_order"] != "progressive"


def test_a_film_keeps_its_cover_its_tags_and_its_fonts(tmp_path):
    ffmpeg("-f lavfi -i color=s=16x16 -frames:v 1", cover := tmp_path / "cover.png")
    file = mutagen.File(source := film(tmp_path / "a.mp4", 2))
    file.update({"covr": [mutagen.mp4.MP4Cover(cover.read_bytes(), 14)], "----:org.example:mine": [b"kept"]})
    file.save()
    (font := tmp_path / "serif.ttf").write_bytes(b"a font")
    with_cover = written(source, tmp_path / "b.mkv")
    ffmpeg(
        "-i",
        with_cover,
        "-map 0:V -map 0:a -c copy -attach",
        font,
        "-metadata:s:t mimetype=font/ttf",
        tmp_path / "c.mkv",
    )
    for edit in (lambda take: take, after_a_second):
        tags = mutagen.File(written(source, tmp_path / "b.mp4", edit))
        assert (tags["covr"], tags["----:org.example:mine"]) == ([cover.read_bytes()], [b"kept"])
        assert written(with_cover, tmp_path / "d.mkv", edit).read_bytes().count(cover.read_bytes()) == 1
        assert b"a font" in written(tmp_path / "c.mkv", tmp_path / "d.mkv", edit).read_bytes()
        assert probed(tmp_path / "d.mkv")["streams"][-1]["tags"]["filename"] == "serif.ttf"


def test_a_phones_own_tags_stay(tmp_path):
    options = f"{H264} -movflags use_metadata_tags -metadata com.apple.quicktime.model=Phone"
    output = written(film(tmp_path / "a.mov", 1, options=options), tmp_path / "b.mov")
    assert texts(output)["com.apple.quicktime.model"] == "Phone"


def frame(name, data):
    return name + len(data).to_bytes(4) + bytes(2) + data


@pytest.mark.parametrize(("version", "date"), [(3, b"TYER"), (3, b"TDRC"), (4, b"TDRC")])
def test_an_mp3s_tags_come_back_as_they_were_written(tmp_path, version, date):
    frames = [frame(date, b"\x0015.03.2021"), frame(b"TSOP", b"\0Lee, Ann"), frame(b"XYZW", b"\1\2 unknown")]
    body = b"".join([*frames, frame(b"TPE1", b"\0Ann\0Bo")])
    sound = encoded(noise(1), tmp_path / "a.mp3", "-id3v2_version 0").read_bytes()
    (source := tmp_path / "a.mp3").write_bytes(b"ID3" + bytes([version, 0, 0]) + len(body).to_bytes(4) + body + sound)
    ape = apev2.APEv2()
    ape.update({"Mood": "calm", "MP3GAIN_UNDO": "+003"})
    ape.save(source)
    data = written(source, tmp_path / "b.mp3").read_bytes()
    assert data[3] == version and all(each[:4] in data and each[10:] in data for each in frames)
    assert list(apev2.APEv2(tmp_path / "b.mp3")) == ["Mood"]
    for name in ("c.m4a", "d.ogg", "e.mp3", "f.flac"):
        source = written(source, tmp_path / name)
    found = mutagen.File(source)
    assert (found["artist"], found["artistsort"], found["date"]) == (["Ann", "Bo"], ["Lee, Ann"], ["15.03.2021"])
    assert found["mood"] == ["calm"]


def test_every_picture_crosses_to_another_format(tmp_path):
    file = mutagen.File(source := encoded(noise(1), tmp_path / "a.mp3"))
    for role in (3, 4):
        file.tags.add(id3.APIC(mime="image/png", type=role, desc=str(role), data=b"picture %d" % role))
    file.save()
    for name in ("b.ogg", "c.ogg", "d.flac"):
        source = written(source, tmp_path / name)
    assert [(each.type, each.data) for each in mutagen.File(source).pictures] == [(3, b"picture 3"), (4, b"picture 4")]


@pytest.mark.parametrize(("semitones", "key"), [(0, "Am"), (2, "Bm"), (-1, "G#m"), (12, "Am")])
def test_the_key_follows_the_pitch(tmp_path, semitones, key):
    chord = tone([220, 261.6, 329.6], 2).converted(16000, 1)
    source = encoded(chord, tmp_path / "a.mp3", "-metadata TKEY=Am")

    def shifted(take):
        return take.holding(stretched(take.clip, take.clip.frames, semitones, False).samples / 2)

    assert mutagen.File(written(source, tmp_path / "b.mp3", shifted))["TKEY"] == key
    assert mutagen.File(written(source, tmp_path / "b.flac", shifted))["initialkey"] == [key]


def test_a_key_keeps_its_notation():
    keys = ["8A", "1d", "Bb major", "F# min", "mixolydian"]
    assert [musical_key.transposed(key, 2) for key in keys] == ["10A", "3d", "C major", "G# min", None]
