import av
import mutagen
import numpy as np
import pytest
import soundfile
from harness import save
from mutagen import id3
from mutagen.flac import Picture
from signals import band_db, chain, db, noise, shared, strongest_hz, tone

from tools.errors import InputError
from tools.media import encoding, file_info, writing
from tools.media.reading import read


@pytest.mark.parametrize(("rate", "channels"), [(8000, 1), (48000, 2), (96000, 6)])
@pytest.mark.parametrize(
    ("suffix", "subtype"),
    [
        *((".wav", subtype) for subtype in ("PCM_U8", "PCM_16", "PCM_24", "FLOAT", "ULAW")),
        (".flac", "PCM_16"),
        (".flac", "PCM_24"),
        (".aiff", "PCM_16"),
    ],
)
def test_a_lossless_file_comes_back_sample_for_sample(tmp_path, suffix, subtype, rate, channels):
    source, copy = save(noise(0.1, rate, channels, 0.25), tmp_path / f"a{suffix}", subtype), tmp_path / f"b{suffix}"
    writing.write_like(read(source), copy, source)
    assert (soundfile.info(copy).subtype, soundfile.info(copy).samplerate) == (subtype, rate)
    assert np.array_equal(soundfile.read(copy)[0], soundfile.read(source)[0])


def encode(clip, path, codec, bit_rate):
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, clip.rate_hz, layout="stereo")
        stream.codec_context.bit_rate = bit_rate
        container.mux(list(encoding.packets(stream, clip)))
    return path


@pytest.mark.parametrize(
    ("suffix", "codec", "bit_rate"),
    [
        (".mp3", "libmp3lame", 96000),
        (".mp3", "libmp3lame", 320000),
        (".m4a", "aac", 160000),
        (".opus", "libopus", 96000),
    ],
)
def test_a_lossy_file_keeps_its_rate_channels_bit_rate_timing_and_tags(tmp_path, suffix, codec, bit_rate):
    clip = tone([300, 700], 3, 48000)
    clip = clip.holding(clip.samples + noise(3, 48000, 2, 0.01).samples)
    source, copy = encode(clip, tmp_path / f"a{suffix}", codec, bit_rate), tmp_path / f"b{suffix}"
    tagged = mutagen.File(source, easy=True)
    tagged.update({"title": "Tïtle", "artist": "歌手"})
    tagged.save()
    writing.write_like(read(source), copy, source)
    output = read(copy)
    assert (output.rate_hz, output.channels) == (48000, 2)
    assert output.duration_s == pytest.approx(3, abs=0.05)
    assert db(output.samples[:, :140000] - clip.samples[:, :140000]) < db(clip.samples) - 15
    assert mutagen.File(copy).info.bitrate == pytest.approx(mutagen.File(source).info.bitrate, rel=0.2)
    assert (mutagen.File(copy, easy=True)["title"], mutagen.File(copy, easy=True)["artist"]) == (["Tïtle"], ["歌手"])


@pytest.mark.parametrize("level", [0.1, 0.7])
def test_vorbis_keeps_its_quality(tmp_path, level):
    soundfile.write(tmp_path / "a.ogg", noise(rate=44100).samples.T, 44100, compression_level=level)
    writing.write_like(read(tmp_path / "a.ogg"), tmp_path / "b.ogg", tmp_path / "a.ogg")
    assert mutagen.File(tmp_path / "b.ogg").info.bitrate == mutagen.File(tmp_path / "a.ogg").info.bitrate


def test_cover_art_and_uncommon_tags_survive(tmp_path):
    mp3 = mutagen.File(encode(noise(1, 44100, 2), tmp_path / "a.mp3", "libmp3lame", 128000))
    mp3.tags.add(id3.APIC(mime="image/png", data=b"cover"))
    mp3.save()
    flac, picture = mutagen.File(save(noise(), tmp_path / "a.flac")), Picture()
    flac["mood"], picture.data = "calm", b"cover"
    flac.add_picture(picture)
    flac.save()
    for suffix in (".mp3", ".flac"):
        writing.write_like(noise(), tmp_path / f"b{suffix}", tmp_path / f"a{suffix}")
    assert mutagen.File(tmp_path / "b.mp3")["APIC:"].data == b"cover"
    assert mutagen.File(tmp_path / "b.flac").pictures[0].data == b"cover"
    assert mutagen.File(tmp_path / "b.flac")["mood"] == ["calm"]


@pytest.mark.parametrize("suffix", writing.SUFFIXES)
def test_a_title_crosses_to_any_format(tmp_path, suffix):
    with soundfile.SoundFile(tmp_path / "a.wav", "w", 16000, 1) as file:
        file.title = "Take 3"
        file.write(tone().samples.T)
    writing.write_like(tone(), tmp_path / f"b{suffix}", tmp_path / "a.wav")
    assert file_info.read(tmp_path / f"b{suffix}").texts["title"] == "Take 3"
    output = read(tmp_path / f"b{suffix}")
    assert strongest_hz(output.samples, output.rate_hz) == pytest.approx(440, abs=1)


def test_submission_audio_is_16_khz_mono_pcm_at_the_level_it_had(tmp_path):
    writing.write_submission(tone([440, 440], 1, 48000, peak=0.01), tmp_path / "a.wav")
    info, data = soundfile.info(tmp_path / "a.wav"), (tmp_path / "a.wav").read_bytes()
    assert (info.format, info.subtype, info.samplerate, info.channels, info.frames) == (
        "WAV",
        "PCM_16",
        16000,
        1,
        16000,
    )
    assert int.from_bytes(data[4:8], "little") == len(data) - 8
    assert read(tmp_path / "a.wav").peak == pytest.approx(0.01, rel=0.02)


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda path: path.write_bytes(b""), "cannot be read as audio"),
        (lambda path: path.write_text("<html>Not found</html>"), "cannot be read as audio"),
        (lambda path: save(noise(0), path), "holds no audio"),
        (lambda path: save(chain(noise(), noise(rms=np.nan)), path, "FLOAT"), "not numbers"),
        (lambda path: save(noise(channels=33), path), "the limit is 32"),
        (lambda path: None, "no such file"),
    ],
)
def test_a_bad_file_is_refused_with_the_cause(tmp_path, make, reason):
    make(tmp_path / "a.wav")
    with pytest.raises(InputError, match=reason):
        read(tmp_path / "a.wav")


def test_real_files_of_every_format_are_read_and_written_alike(tmp_path):
    for path in shared("audio/formats").iterdir():
        clip = read(path)
        excerpt = clip.fitted(min(clip.frames, clip.rate_hz))
        writing.write_like(excerpt, tmp_path / path.name, path)
        copy = read(tmp_path / path.name)
        assert (copy.rate_hz, copy.channels) == (clip.rate_hz, clip.channels), path.name
        assert band_db(copy, 100, 3000) == pytest.approx(band_db(excerpt, 100, 3000), abs=2), path.name
