"""Files that nobody cleaned, and plans that ask for too much."""

import av
import numpy as np
import pytest
import soundfile
from harness import save
from signals import noise, refusal, rounds, step, strongest_hz, tone
from test_files import encode

from tools.audio.clip import Clip
from tools.errors import InputError
from tools.media import writing
from tools.media.reading import read
from tools.registry import offered

HALF, OTHER = {"portion": "second half"}, [{"input": "audio2"}]
ARGUMENTS = {
    "add": {"sound": "beep"},
    "concatenate": {"parts": [{}, *OTHER], "smooth": True},
    "fit_duration": {"length_s": 0.3},
    "insert": {"add": OTHER, "place": {"at": "middle"}},
    "mix": {"add": OTHER, "background": True},
    "move": {"target": HALF, "to": {"at": "start"}},
    "replace_sound": {"target": HALF, "new": "beep"},
    "swap": {"one": {"portion": "first half"}, "other": HALF},
    "trim": {"keep": HALF},
}
ODD = {
    "silent": noise(0.2, rms=0),
    "one sample": Clip(np.array([[0.5], [-0.2]]), 44100),
    "seven samples": noise(7 / 8000, 8000),
    "constant": Clip(np.full((1, 3200), 0.4), 16000),
    "eight channels": noise(0.03, 16000, 8),
}


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("name", offered([]))
def test_odd_audio_gets_a_result_or_a_reason_from_every_tool(name):
    tool = offered([])[name]
    arguments = ARGUMENTS.get(name) or {**next(iter(tool.examples.values())), "target": {}}
    arguments = {key: value for key, value in arguments.items() if key in tool.arguments.model_fields}
    tool.arguments.model_validate(arguments)
    for kind, clip in ODD.items():
        rendering = rounds([clip, clip], [step(name, **arguments)], captioning=False)
        output = rendering.output.clip
        assert output.frames and np.isfinite(output.samples).all(), kind
        assert not rendering.runs or rendering.runs[0].summary, kind


@pytest.mark.parametrize("suffix", writing.SUFFIXES)
def test_one_sample_can_be_written_in_every_format(tmp_path, suffix):
    source = save(ODD["one sample"], tmp_path / "a.wav")
    writing.write_like(read(source), tmp_path / f"b{suffix}", source)
    assert (tmp_path / f"b{suffix}").stat().st_size


@pytest.mark.parametrize(
    ("tool", "arguments", "reason"),
    [
        ("repeat", {"times": 10**6}, "1000"),
        ("repeat", {"until_s": 86400}, "the limit is 7200 s"),
        ("repeat", {"until_s": 7000, "target": {"first_s": 0.01}}, "1000 copies"),
        ("speed", {"change": "slower", "factor": 0.001}, "outside 0.1x to 10x"),
        ("fit_duration", {"length_s": 86400}, "outside 0.1x to 10x"),
        ("pause", {"length_s": 365 * 86400}, "3600"),
        ("pause", {"length_s": 3600, "place": {"times": 3, "every_s": 1}}, "the limit is 7200 s"),
        ("pause", {"length_s": 0.001, "place": {"every_s": 0.01}}, "the limit is 10,000"),
        ("concatenate", {"parts": [{}] * 32, "gap_s": 600}, "the limit is 7200 s"),
        ("mix", {"add": [{}], "place": {"times": 200, "every_s": 3600}}, "the limit is 7200 s"),
        ("add", {"sound": "beep", "place": {"times": 200, "every_s": 3600}}, "the limit is 7200 s"),
    ],
)
def test_a_plan_that_asks_for_too_much_is_refused(tool, arguments, reason):
    assert reason in refusal(noise(120, 1000), tool, **arguments)


def test_repeats_cannot_be_stacked_into_a_million():
    first, second = rounds(noise(0.004, 8000), [step("repeat", times=1000)] * 2).runs
    assert not first.error and "20,000 copies" in second.summary


def test_an_output_is_limited_in_samples_as_well_as_in_time(monkeypatch):
    for module in ("tools.edit", "tools.edits.combining"):
        monkeypatch.setattr(f"{module}.MAX_SAMPLES", 10**9, raising=False)
    wide, long = noise(0.01, 192000, 8), noise(1000, 1000)
    assert "samples; the limit is" in refusal(wide, "pause", length_s=1000)
    assert "samples; the limit is" in refusal([long, wide], "concatenate", parts=[{}, *OTHER])
    assert "samples; the limit is" in refusal([wide, long], "insert", add=OTHER, place={"at": "end"})
    assert "limit of samples" in refusal([wide, long], "mix", add=OTHER, background=True)


def claiming(path, rate, channels, seconds):
    """A FLAC file whose header promises that much audio."""
    data = bytearray(save(noise(0.01, rate, channels), path).read_bytes())
    data[21:26] = ((data[21] >> 4 << 36) + rate * seconds).to_bytes(5, "big")
    path.write_bytes(data)
    return path


def test_an_input_past_a_limit_is_refused_by_its_header(tmp_path):
    with pytest.raises(InputError, match="limit of 24 hours"):
        read(claiming(tmp_path / "a.flac", 8000, 1, 24 * 3600 + 1))
    with pytest.raises(InputError, match="limit of 720 minutes for 8 channels at 384000 Hz"):
        read(claiming(tmp_path / "a.flac", 384000, 8, 12 * 3600 + 1))
    with pytest.raises(InputError, match="sample rate of 10000000 Hz"):
        read(save(noise(1e-4, 10**7), tmp_path / "a.wav"))


@pytest.mark.parametrize(("value", "reason"), [(np.nan, "not numbers"), (-np.inf, "not numbers"), (1e30, "damaged")])
def test_one_wild_sample_is_noticed(tmp_path, value, reason):
    samples = noise(5, channels=2).samples.copy()
    samples[1, 70000] = value
    with pytest.raises(InputError, match=reason):
        read(save(Clip(samples, 16000), tmp_path / "a.wav", "FLOAT"))


@pytest.mark.parametrize("suffix", [".wav", ".flac", ".mp3", ".ogg", ".opus", ".m4a"])
def test_a_truncated_file_gives_what_is_left_or_a_reason(tmp_path, suffix):
    source = save(tone([440, 440], 4, 48000), tmp_path / "source.wav")
    writing.write_like(read(source), path := tmp_path / f"a{suffix}", source)
    whole, data = read(path), path.read_bytes()
    for size in (1, 11, 43, 100, len(data) // 10):
        path.write_bytes(data[:size])
        try:
            assert read(path).frames < whole.frames / 2
        except InputError as error:
            assert str(path) in str(error)
    path.write_bytes(data[: len(data) * 4 // 5])
    if suffix == ".m4a":  # its index comes last
        with pytest.raises(InputError, match="cannot be read as audio"):
            read(path)
    else:
        left = read(path)
        assert 1 < left.duration_s < 4
        assert np.allclose(left.samples[:, :40000], whole.samples[:, :40000], atol=1e-3)


def test_mp3_files_that_were_joined_byte_for_byte_are_read_to_the_end(tmp_path):
    parts = [
        encode(tone([hz, hz], 1, rate), tmp_path / "a.mp3", "libmp3lame", 128000).read_bytes()
        for hz, rate in ((440, 44100), (880, 32000))
    ]
    (tmp_path / "a.mp3").write_bytes(b"".join(parts))
    clip = read(tmp_path / "a.mp3")
    assert clip.duration_s == pytest.approx(2, abs=0.15)
    assert strongest_hz(clip.samples[:, :20000], clip.rate_hz) == pytest.approx(440, abs=3)
    assert strongest_hz(clip.samples[:, -20000:], clip.rate_hz) == pytest.approx(880, abs=3)


def film(path, sound):
    with av.open(str(path), "w") as container:
        video = container.add_stream("mpeg4", 10, width=32, height=32)
        if sound:
            audio = container.add_stream("aac", sound.rate_hz, layout="stereo")
            frame = av.AudioFrame.from_ndarray(np.array(sound.samples), "fltp", "stereo")
            frame.sample_rate, frame.pts = sound.rate_hz, 0
            container.mux([*audio.encode(frame), *audio.encode(None)])
        for _ in range(10):
            container.mux(video.encode(av.VideoFrame.from_ndarray(np.zeros((32, 32, 3), np.uint8), "rgb24")))
        container.mux(video.encode(None))
    return path


def test_the_sound_of_a_film_is_read(tmp_path, monkeypatch):
    clip = read(film(tmp_path / "a.mp4", tone([300, 700], 1, 48000)))
    assert (clip.rate_hz, clip.duration_s) == (48000, pytest.approx(1, abs=0.05))
    assert [strongest_hz(channel[None], 48000) for channel in clip.samples] == pytest.approx([300, 700], abs=2)
    monkeypatch.setattr("tools.audio.scratch.LARGE_SAMPLES", 5000)
    assert read(tmp_path / "a.mp4").sha256 == clip.sha256
    with pytest.raises(InputError, match="no audio stream"):
        read(film(tmp_path / "b.mp4", None))


@pytest.mark.parametrize("channels", [1, 2, 6])
def test_intermediate_audio_is_exact(tmp_path, channels):
    clip = noise(5, 16000, channels, rms=1)
    writing.write_float(clip, tmp_path / "a.wav")
    assert np.array_equal(soundfile.read(tmp_path / "a.wav", always_2d=True)[0].T, clip.samples)
    assert read(tmp_path / "a.wav").sha256 == clip.sha256
    assert int.from_bytes((data := (tmp_path / "a.wav").read_bytes())[4:8], "little") == len(data) - 8
