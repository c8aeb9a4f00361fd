"""Films, whose every frame shows its own number and whose sound ticks, read back with the ffmpeg command."""

import subprocess
import warnings

import numpy as np
import pytest
from harness import without_backends
from media import encoded, ffmpeg, needs_ffmpeg, played, probed
from signals import db, noise

from agent import AgentError, Editor
from tools.audio import splice
from tools.audio.clip import Clip
from tools.audio.spans import Span
from tools.audio.take import Take
from tools.media import delivery, reading

pytestmark = [needs_ffmpeg, pytest.mark.filterwarnings("ignore::UserWarning")]
RATE, BITS, SIDE = 16000, 16, 8
H264 = "-c:v libx264 -preset ultrafast -bf 2 -g 50 -pix_fmt yuv420p"
VP9 = "-c:v libvpx-vp9 -cpu-used 8 -deadline realtime -pix_fmt yuv420p"


def film(path, seconds=6, fps=25, options=H264, sound=""):
    """The sound ticks at half past each second."""
    bits = np.arange(round(seconds * fps))[:, None] >> np.arange(BITS) & 1
    frames = np.kron(bits.reshape(-1, 2, BITS // 2) * 255, np.ones((SIDE, SIDE))).astype(np.uint8)
    time_s = np.arange(seconds * RATE) / RATE
    ticks = 0.5 * np.sin(2 * np.pi * 1000 * time_s) * (abs(time_s % 1 - 0.51) < 0.01)
    wav = encoded(Clip(ticks[None], RATE), path.with_name("sound.wav"))
    shape = f"-f rawvideo -pix_fmt gray -s {BITS // 2 * SIDE}x{2 * SIDE} -r {fps} -i -"
    ffmpeg(shape, sound, "-i", wav, options, path, data=frames.tobytes())
    return path


def shown(path):
    """Return the number that each frame shows."""
    data = ffmpeg(
        "-i", path, f"-map 0:v:0 -vsync passthrough -vf scale={BITS // 2}:2:flags=area,format=gray -f rawvideo -"
    )
    return (np.frombuffer(data, np.uint8).reshape(-1, BITS) > 128) @ (1 << np.arange(BITS))


def frames_at_ticks(path):
    """Return the number on the screen as each tick begins, by the file's own timestamps."""

    def stamps_s(kind):
        command = f"ffprobe -v error -select_streams {kind}:0 -show_entries frame=pts_time -of default=nw=1:nk=1"
        return np.array(subprocess.run([*command.split(), path], capture_output=True).stdout.split(), float)

    sound = played(path)
    loud = np.flatnonzero(abs(sound.samples[0]) > 0.2)
    ticks_s = stamps_s("a")[0] + loud[np.diff(loud, prepend=-sound.rate_hz) > sound.rate_hz / 5] / sound.rate_hz
    return shown(path)[np.searchsorted(stamps_s("v"), ticks_s) - 1]


def picture_bytes(path):
    return ffmpeg("-i", path, "-map 0:v:0 -c copy -f data -")


@pytest.fixture
def editor(tmp_path):
    with Editor(without_backends(tmp_path)) as opened:
        yield opened


@pytest.mark.parametrize(
    ("name", "output"), [("a.mp4", "b.mp4"), ("a.mp4", "b.mkv"), ("a.mkv", "b.mov"), ("a.webm", "b.webm")]
)
def test_the_picture_is_copied_where_no_time_changed(editor, tmp_path, name, output):
    source = film(tmp_path / name, options=VP9 if name == "a.webm" else H264)
    session = editor.open(source)
    session.apply("volume", change="quieter", db=3, target={"first_s": 3})
    with warnings.catch_warnings(action="error"):
        output = session.export(tmp_path / output)
    assert picture_bytes(output) == picture_bytes(source)
    before, after = (played(each).converted(RATE, 1).samples[:, : 3 * RATE] for each in (source, output))
    assert db(after) - db(before) == pytest.approx(-3, abs=0.5)
    assert list(frames_at_ticks(output)) == [12, 37, 62, 87, 112, 137]


@pytest.mark.parametrize("suffix", [".mp4", ".mov", ".mkv", ".webm"])
def test_the_picture_follows_a_cut(editor, tmp_path, suffix):
    session = editor.open(film(tmp_path / "a.mp4"))
    session.apply("cut", target={"start_s": 1, "end_s": 3})
    output = session.export(tmp_path / f"b{suffix}")
    assert list(shown(output)) == [*range(25), *range(75, len(shown(output)) + 50)]
    assert list(frames_at_ticks(output)) == [12, 87, 112, 137] and len(shown(output)) in (100, 101)


@pytest.mark.parametrize("name", ["a.mkv", "a.ts"])
def test_the_picture_follows_a_move_a_change_of_speed_and_a_reversal(editor, tmp_path, name):
    session = editor.open(film(tmp_path / name, options=f"{H264} -c:a aac"))
    session.apply("move", target={"start_s": 4, "end_s": 6}, to={"at": "start"})
    session.apply("speed", change="faster", factor=2, target={"start_s": 2, "end_s": 4})
    session.apply("reverse", target={"start_s": 3, "end_s": 4})
    numbers = shown(session.export(tmp_path / "b.mp4"))[:125]
    expected = np.array([*range(100, 150), *range(1, 50, 2), *range(74, 49, -1), *range(75, 100)])
    late = 12 - frames_at_ticks(tmp_path / "b.mp4")[0] + 100  # The ticks stay on the frames that they were on.
    assert abs(late) <= 1
    assert np.percentile(abs(numbers - expected), 95) <= 2


def test_many_cuts_leave_the_end_of_a_film_in_sync(tmp_path):
    fps = 30000 / 1001
    clip, source = reading.load(film(tmp_path / "a.mp4", 60, fps))
    # Each cut takes out 0.4 of a frame more than a whole number, so rounding each by itself would drift by 24 frames.
    kept = [Span(second * RATE, (second + 1) * RATE - round(5.4 * RATE / fps)) for second in range(60)]
    delivery.deliver(splice.kept(Take.of(clip, "audio1"), kept), tmp_path / "b.mp4", {"audio1": source})
    assert abs(frames_at_ticks(tmp_path / "b.mp4") + 0.5 - (np.arange(60) + 0.5) * fps).max() <= 1


def test_sound_that_begins_late_stays_with_its_picture(editor, tmp_path):
    source = film(tmp_path / "a.mkv", sound="-itsoffset 0.4", options=f"{H264} -c:a flac")
    session = editor.open(source)
    assert list(frames_at_ticks(session.export(tmp_path / "b.mp4"))[:2]) == [22, 47]
    session.apply("cut", target={"first_s": 1})
    assert list(frames_at_ticks(session.export(tmp_path / "c.mp4"))[:2]) == [47, 72]


def test_the_picture_stands_still_under_sound_that_is_put_in(editor, tmp_path):
    session = editor.open(film(tmp_path / "a.mp4"), encoded(noise(2), tmp_path / "intro.wav"))
    session.apply("concatenate", parts=[{"input": "audio2"}, {"input": "audio1"}])
    with pytest.warns(UserWarning, match="stands still for 2.00 s"):
        assert list(shown(session.export(tmp_path / "b.mp4")))[:200] == [0] * 50 + list(range(150))


def test_films_of_other_sizes_and_rates_are_joined(editor, tmp_path):
    second = film(tmp_path / "b.webm", 2, 50, f"{VP9} -vf scale=128:32")
    session = editor.open(film(tmp_path / "a.mov", 2, options=f"{H264} -c:a pcm_s16le"), second)
    session.apply("concatenate", parts=[{"input": "audio1"}, {"input": "audio2"}])
    numbers = shown(session.export(tmp_path / "c.mp4"))
    assert abs(numbers[:100] - [*range(50), *range(1, 100, 2)]).max() <= 1


def test_a_film_that_was_shot_upright_stays_upright(editor, tmp_path):
    ffmpeg("-i", film(tmp_path / "a.mp4", 2), "-c copy -metadata:s:v rotate=90", source := tmp_path / "turned.mp4")

    def last_frame(path):
        return np.frombuffer(ffmpeg("-i", path, "-pix_fmt gray -f rawvideo -")[-BITS * SIDE**2 :], np.uint8) > 128

    session = editor.open(source)
    assert np.array_equal(last_frame(session.export(tmp_path / "same.mp4")), last_frame(source))
    session.apply("cut", target={"first_s": 1})
    assert np.array_equal(last_frame(session.export(tmp_path / "cut.mp4")), last_frame(source))


def test_a_picture_that_the_format_cannot_hold_is_encoded_with_a_note(editor, tmp_path):
    session = editor.open(film(tmp_path / "a.mp4", 2))
    with pytest.warns(UserWarning, match="h264 cannot be copied"):
        assert list(shown(session.export(tmp_path / "b.webm")))[:50] == list(range(50))


def test_other_tracks_subtitles_and_the_title_are_kept(editor, tmp_path):
    (tmp_path / "a.srt").write_text("1\n00:00:01,000 --> 00:00:02,000\nHello\n")
    inputs = "-i", film(tmp_path / "a.mp4"), "-i", tmp_path / "a.srt"
    ffmpeg(*inputs, "-map 0:v -map 0:a -map 0:a -map 1 -c copy -metadata title=Holiday", tmp_path / "a.mkv")
    session = editor.open(tmp_path / "a.mkv")
    found = probed(session.export(tmp_path / "b.mkv"))
    assert sorted(each["codec_type"] for each in found["streams"]) == ["audio", "audio", "subtitle", "video"]
    assert found["format"]["tags"]["title"] == "Holiday"
    session.apply("cut", target={"first_s": 2})
    assert played(session.export(tmp_path / "c.mkv"), 2).duration_s == pytest.approx(4, abs=0.2)


def test_sound_alone_goes_into_a_video_format_and_a_joined_film_is_refused(editor, tmp_path):
    output = editor.open(encoded(noise(1), tmp_path / "a.wav")).export(tmp_path / "b.mkv")
    assert [each["codec_name"] for each in probed(output)["streams"]] == ["flac"]
    (tmp_path / "twice.mkv").write_bytes(2 * film(tmp_path / "a.mkv", 1).read_bytes())
    with pytest.raises(AgentError, match="joined from several recordings"):
        editor.open(tmp_path / "twice.mkv").export(tmp_path / "c.mkv")
    assert not (tmp_path / "c.mkv").exists()
