"""What a player plays, at the times that it shows, is what is edited. The user hears of anything else."""

import numpy as np
import pytest
import soundfile
from harness import save, without_backends
from media import CUT, QUIETER, edited, encoded, ffmpeg, needs_ffmpeg, played, probed, told
from signals import chain, db, noise, part, strongest_hz, tone

from agent import Editor, replay
from tools.errors import InputError
from tools.media import reading
from tools.media.reading import read

pytestmark = needs_ffmpeg
PICTURE = "-f lavfi -i color=s=16x16:r=5:d=6"
FILMS = {".mp4": "-c:v mpeg4", ".mkv": "-c:v mpeg4 -c:a flac", ".ts": "", ".flv": "-c:a aac", ".webm": "-c:v libvpx"}


def scale(seconds=6, rate=16000):
    """Each second has its own note: 300 Hz, 400 Hz and so on."""
    return chain(*(tone(300 + 100 * second, 1, rate) for second in range(seconds)))


def notes_hz(clip):
    seconds = (part(clip, second + 0.2, second + 0.8) for second in range(round(clip.duration_s)))
    return [round(strongest_hz(each, clip.rate_hz), -2) if db(each) > -50 else 0 for each in seconds]


@pytest.mark.parametrize("suffix", FILMS)
@pytest.mark.parametrize(
    ("missing", "left", "phrase"),
    [("between(t,1,3)", [300, 0, 0, 600], "drops out at 1.0"), ("lt(t,2)", [0, 0, 500, 600], "its sound begins")],
)
def test_a_films_sound_keeps_its_times_where_some_is_missing(tmp_path, suffix, missing, left, phrase):
    options = f"{PICTURE} -af aselect='not({missing})' -output_ts_offset 40 {FILMS[suffix]}"
    source = encoded(scale(rate=48000), tmp_path / f"a{suffix}", options)
    result = edited(source, tmp_path / "b.wav", ("mute", {"target": {"start_s": 4, "end_s": 5}}))
    assert notes_hz(output := played(tmp_path / "b.wav")) == [*left, 0, 800]
    assert output.duration_s == pytest.approx(6, abs=0.06)
    assert told(result, phrase, "picture is not in the output") and len(result.notes) == 2


@pytest.mark.parametrize("suffix", [".mka", ".m4a", ".ogg", ".ts"])
def test_sound_by_itself_begins_at_once_whatever_its_clock_says(tmp_path, suffix):
    clip, source = reading.load(encoded(scale(2), tmp_path / f"a{suffix}", "-output_ts_offset 9000"))
    assert (notes_hz(clip), source.notes) == ([300, 400], ())


def two_tracks(path, *options):
    microphone = save(scale(), path.with_name("microphone.wav"))
    return encoded(
        tone(2000, 6, 48000, 0.01), path, "-i", microphone, "-map 0 -map 1 -metadata:s:1 title=Mic", *options
    )


def test_a_track_can_be_chosen_and_the_others_are_kept_in_step(tmp_path):
    source = two_tracks(tmp_path / "a.mkv", "-c:a flac")
    result = edited(source, tmp_path / "b.wav", CUT, QUIETER)
    assert told(result, "(1, 2 'Mic'), number 1 was edited", "kept as b.track2.wav")
    assert notes_hz(kept := played(tmp_path / "b.track2.wav")) == [300, 700, 800]
    assert np.array_equal(part(kept, 1.01), part(read(tmp_path / "microphone.wav"), 4.01))

    assert told(edited(source, tmp_path / "b.m4a", CUT, QUIETER, track=2), "kept as track 2 of the output")
    microphone, other = played(tmp_path / "b.m4a"), played(tmp_path / "b.m4a", 2)
    assert (notes_hz(microphone), notes_hz(other)) == ([300, 700, 800], [2000] * 3)
    assert db(microphone.samples) == pytest.approx(db(scale().samples) - 6, abs=0.5)
    assert told(edited(source, tmp_path / "b.wav", QUIETER, track=3), "no audio track 3")
    assert told(edited(tmp_path / "microphone.wav", tmp_path / "b.wav", QUIETER, track=2), "no audio track 2")


@pytest.mark.parametrize(
    ("step", "expected"),
    [
        (("reverse", {}), [800, 700, 600, 500, 400, 300]),
        (("speed", {"change": "slower", "factor": 0.5, "target": {"last_s": 1}}), [300, 400, 500, 600, 700, 800, 800]),
        (("pause", {"length_s": 1, "place": {"at_s": 5}}), [300, 400, 500, 600, 700, 0, 800]),
    ],
)
def test_another_track_follows_any_change_of_time(tmp_path, step, expected):
    edited(two_tracks(tmp_path / "a.mkv", "-c:a flac"), tmp_path / "b.flac", step)
    assert notes_hz(played(tmp_path / "b.track2.flac")) == expected


def test_the_track_is_the_players_unless_chosen_and_stays_chosen_in_a_replay_and_a_saved_session(tmp_path, inside):
    source = two_tracks(tmp_path / "a.mp4", "-disposition:0 0 -disposition:1 default")
    assert notes_hz(read(source))[0] == 300
    (tmp_path / "plan.json").write_text('{"steps": [{"id": "s1", "tool": "reverse"}]}')
    done = inside("--audio", source, "--track", 1, "--plan", "plan.json", "--config", without_backends(tmp_path))
    assert "number 1 was edited" in done.stdout and notes_hz(played(tmp_path / "a.edited.mp4"))[0] == 2000
    assert replay.main([str(tmp_path / "logs/a.edited.mp4.plan"), "--workers", "1"]) == 0
    with Editor(without_backends(tmp_path)) as editor:
        session = editor.reopen(editor.open(source, track=1).save(tmp_path / "saved"))
        assert session.rate_hz == 48000 and "number 1 was edited" in session.notes[0]


@pytest.mark.parametrize("codec", ["pcm_s16le.wav", "pcm_s24le.wav", "pcm_f32le.wav", "pcm_s16be.aiff", "rf64.wav"])
@pytest.mark.parametrize("stated", [0, 3008, 2**31 - 1, 2**32 - 1])
def test_a_header_that_a_recorder_never_finished_loses_nothing(tmp_path, codec, stated):
    options = "-rf64 always" if codec == "rf64.wav" else f"-c:a {codec.partition('.')[0]}"
    whole = read(path := encoded(noise(1, channels=2), tmp_path / codec, options))
    data, order = bytearray(path.read_bytes()), "big" if "aiff" in codec else "little"
    at = data.index(b"SSND" if "aiff" in codec else b"data") + 4
    data[4:8] = min(2**32 - 1, stated and at + stated - 4).to_bytes(4, order)
    data[slice(28, 32) if codec == "rf64.wav" else slice(at, at + 4)] = stated.to_bytes(4, order)
    path.write_bytes(data)
    clip, source = reading.load(path)
    assert clip.sha256 == whole.sha256 and "true length" in source.notes[0]


@pytest.mark.parametrize("tail", [b"TAG" + b"x" * 125, bytes(5000), b"ID3" + b"x" * 5000, b"LIST\x04\0\0\0INFO", b"?"])
def test_what_follows_a_wav_is_not_taken_for_sound(tmp_path, tail):
    whole = read(path := save(noise(), tmp_path / "a.wav"))
    path.write_bytes(path.read_bytes() + tail)
    clip, source = reading.load(path)
    assert (clip.sha256, source.notes) == (whole.sha256, ())


@pytest.mark.parametrize("suffix", [".wav", ".aiff", ".flac", ".mp3", ".ogg", ".opus", ".m4a", ".mka", ".aac"])
def test_a_file_that_is_cut_short_says_so(tmp_path, suffix):
    path = encoded(noise(4), tmp_path / f"a{suffix}", "-movflags +faststart" if suffix == ".m4a" else "")
    assert not reading.load(path)[1].notes
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 4 // 5])
    result = edited(path, tmp_path / "b.wav", QUIETER)
    assert 1.9 < played(tmp_path / "b.wav").duration_s < 3.6
    assert told(result, "cut short") or told(result, "damaged")


@pytest.mark.parametrize("suffix", [".flac", ".ogg", ".opus", ".m4a", ".ts"])
def test_after_damage_the_sound_goes_on_at_its_own_time(tmp_path, suffix):
    clip = scale()
    data = bytearray(
        (path := encoded(clip.holding(clip.samples + noise(6).samples / 4), tmp_path / f"a{suffix}")).read_bytes()
    )
    middle, size = len(data) * 9 // 20, len(data) // 15
    data[middle : middle + size] = np.random.default_rng(0).bytes(size)
    path.write_bytes(data)
    clip, source = reading.load(path)
    assert clip.duration_s == pytest.approx(6, abs=0.1) and notes_hz(clip)[-2:] == [700, 800]
    assert any("drops out" in note for note in source.notes)


@pytest.mark.parametrize("suffix", [".wav", ".aiff", ".flac", ".mp3", ".ogg", ".opus", ".m4a", ".webm", ".aac", ".ts"])
def test_files_that_were_joined_are_read_to_the_end_with_every_channel(tmp_path, suffix):
    parts = (tone(300, 1, 24000), tone([400, 900], 2, 48000))
    data = b"".join(encoded(each, tmp_path / f"a{suffix}").read_bytes() for each in parts)
    (tmp_path / f"a{suffix}").write_bytes(data)
    clip, source = reading.load(tmp_path / f"a{suffix}")
    assert notes_hz(clip) == [300, 400, 400] and notes_hz(clip.holding(clip.samples[1:])) == [300, 900, 900]
    assert clip.rate_hz == 48000 and source.notes


def test_a_length_that_is_only_guessed_is_not_held_against_a_file(tmp_path, monkeypatch):
    path = encoded(chain(noise(1, 44100, rms=0), noise(3, 44100)), tmp_path / "a.mp3", "-q:a 0 -write_xing 0")
    assert float(probed(path)["format"]["duration"]) > 6
    monkeypatch.setattr(reading, "MAX_DURATION_S", 5)
    assert not reading.load(path)[1].notes
    monkeypatch.setattr(reading, "MAX_DURATION_S", 3)
    with pytest.raises(InputError, match="longer than the limit"):
        read(path)


@pytest.mark.parametrize("channels", [1, 2])
@pytest.mark.parametrize(
    "kind",
    [
        *(f"{each}.wav" for each in ("PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE", "ALAW")),
        "PCM_16.flac",
        "PCM_24.flac",
    ],
)
def test_ordinary_files_have_the_samples_and_the_downmix_that_libsndfile_gives(tmp_path, kind, channels):
    clip = read(path := save(noise(1.1, 44100, channels, 0.2), tmp_path / kind, kind.partition(".")[0]))
    expected = np.ascontiguousarray(soundfile.read(path, dtype="float32", always_2d=True)[0].T)
    assert np.array_equal(clip.samples, expected) and np.array_equal(clip.mono(), expected.mean(0))


def test_a_stream_from_a_pipe_is_read_to_its_end(tmp_path):
    source = save(noise(), tmp_path / "source.wav")
    for kind in ("wav", "aiff", "flac", "caf", "au"):
        (path := tmp_path / f"a.{kind}").write_bytes(ffmpeg("-i", source, f"-f {kind} -"))
        assert read(path).sha256 == read(source).sha256, kind
