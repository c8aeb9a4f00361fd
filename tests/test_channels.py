"""Each channel stays on its loudspeaker, and an export sounds like the result."""

import numpy as np
import pytest
from harness import save
from media import QUIETER, edited, encoded, needs_ffmpeg, played, probed, told
from signals import chain, db, noise, strongest_hz, tone, voice

from tools.audio.clip import Clip
from tools.media.reading import read

HZ = {"FL": 300, "FR": 400, "FC": 500, "LFE": 60, "BL": 700, "BR": 800, "BC": 900, "SL": 1000, "SR": 1100}
LAYOUTS = {
    "2.1": "FL FR LFE",
    "3.0": "FL FR FC",
    "4.0": "FL FR FC BC",
    "quad": "FL FR BL BR",
    "5.0": "FL FR FC BL BR",
    "5.1": "FL FR FC LFE BL BR",
    "5.1(side)": "FL FR FC LFE SL SR",
    "6.1": "FL FR FC LFE BC SL SR",
    "6.1(back)": "FL FR FC LFE BL BR BC",
    "7.1": "FL FR FC LFE BL BR SL SR",
}


def heard_hz(path):
    """Each loudspeaker that sounds, with its tone. Older versions of ffprobe have no name for 6.1 in AAC."""
    clip, names = played(path), LAYOUTS[probed(path)["streams"][0].get("channel_layout", "6.1")].split()
    channels = zip(names, clip.samples, strict=True)
    return {name: round(strongest_hz(each[None], clip.rate_hz), -1) for name, each in channels if db(each) > -45}


def surrounds_alike(heard):
    """One pair of surround speakers may be called side or back."""
    return heard if "BL" in heard else {name.replace("S", "B"): hz for name, hz in heard.items()}


@needs_ffmpeg
@pytest.mark.parametrize(
    ("layout", "suffixes"),
    [
        ("5.1", ".ogg .wav .opus .flac .ogg .m4a .aiff"),
        ("7.1", ".opus .flac .ogg .wav .m4a .opus"),
        ("6.1", ".wav .ogg .flac .opus .m4a .wav"),
        ("5.1(side)", ".ac3 .wav .ogg"),
        ("5.0", ".flac .opus .ogg .m4a"),
        ("quad", ".ogg .m4a .wav .opus"),
        ("4.0", ".wav .flac .aiff .m4a .ogg"),
        ("3.0", ".ogg .wav .opus"),
        ("2.1", ".flac .wav .opus"),
    ],
)
def test_each_channel_stays_on_its_loudspeaker_from_format_to_format(tmp_path, layout, suffixes):
    wanted, (first, *others) = {name: HZ[name] for name in LAYOUTS[layout].split()}, suffixes.split()
    source = encoded(tone([*wanted.values()], 0.5, 48000, 0.5), tmp_path / f"0{first}", layout=layout)
    for number, suffix in enumerate(others, 1):
        result = edited(source, output := tmp_path / f"{number}{suffix}", ("volume", {"change": "quieter", "db": 1}))
        assert surrounds_alike(heard_hz(output)) == surrounds_alike(wanted), suffix
        assert result.status == "verified"
        assert told(result, "silent channel") == (read(output).channels > read(source).channels)
        source = output


@pytest.mark.parametrize("gains", [(1, -1), (-1, 1), (1, -0.6), (1, -1, 0, 0, 0, 0)])
def test_an_inverted_channel_does_not_cancel_the_sound_for_a_listener_or_in_the_export(tmp_path, gains):
    clip = Clip(np.array(gains)[:, None] * voice(2).samples, 16000)
    loudest_db = db(voice(2).samples) - (14 if len(gains) > 2 else 0)
    assert db(clip.mono()) == pytest.approx(loudest_db, abs=0.1)
    assert edited(save(clip, tmp_path / "a.wav"), None, QUIETER).status == "verified"
    assert db(read(tmp_path / "run/audio/edit.wav").samples) == pytest.approx(loudest_db - 6, abs=0.1)
    edited(tmp_path / "a.wav", tmp_path / "b.wav", QUIETER)
    assert np.allclose(read(tmp_path / "b.wav").samples, clip.samples * 10 ** (-6 / 20), atol=1e-4)


SPEECH = voice(2).samples
UNLIKE = {
    "inverted only for a while": chain(*(Clip(np.vstack([SPEECH, sign * SPEECH]), 16000) for sign in (1, 1, -1))),
    "too high for 16 kHz": tone(12000, 1, 48000),
    "too quiet for 16 bits": tone(peak=1e-5),
    "far over full scale": tone(peak=8),
}


@pytest.mark.parametrize("kind", UNLIKE)
def test_an_export_that_is_silent_or_heavily_clipped_is_not_verified(tmp_path, kind):
    result = edited(save(UNLIKE[kind], tmp_path / "a.wav", "FLOAT"), None, ("reverse", {}))
    assert result.status == "incomplete" and told(result, "heavily clipped" if "over" in kind else "export is silent")


@pytest.mark.parametrize(("suffix", "status"), [(".flac", "incomplete"), (".mp3", "incomplete"), (".wav", "verified")])
def test_one_file_is_judged_by_its_own_format(tmp_path, suffix, status):
    source = save(chain(noise(5), tone(peak=3)), tmp_path / "a.wav", "FLOAT")
    assert edited(source, tmp_path / f"b{suffix}", ("reverse", {})).status == status
