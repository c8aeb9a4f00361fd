import numpy as np
import pytest
from signals import band_db, chain, db, edited, noise, part, rounds, step, strongest_hz, tone, voice

from tools.context import Context, Defaults
from tools.registry import offered


@pytest.mark.parametrize(("args", "hz"), [({"change": "lower", "octaves": 1}, 220), ({"change": "higher"}, 554.4)])
def test_pitch_moves_and_the_length_stays(args, hz):
    output = edited(tone(), "pitch", **args)
    assert strongest_hz(output.samples) == pytest.approx(hz, rel=0.01)
    assert output.frames == tone().frames


def test_formants_stay_or_move_with_the_pitch():
    def tilt_db(clip):
        return band_db(clip, 900, 1250) - band_db(clip, 550, 850)

    kept, moved = (edited(voice(), "pitch", change="higher", semitones=7, formants=how) for how in ("kept", "moved"))
    assert tilt_db(kept) < 0 < tilt_db(moved)


@pytest.mark.parametrize(
    ("args", "inside", "moved_db", "outside"),
    [
        ({"change": "boost", "band": "bass", "db": 6}, (30, 100), (5, 7), (2000, 8000)),
        ({"change": "reduce", "band": "treble"}, (6000, 8000), (-11, -9), (50, 800)),
        ({"change": "reduce", "band": "mids", "frequency_hz": 900, "db": 12}, (850, 950), (-13, -11), (6000, 8000)),
        ({"change": "remove", "band": "treble", "frequency_hz": 2000}, (4000, 8000), (-200, -30), (50, 1500)),
        ({"change": "remove", "band": "bass", "frequency_hz": 400}, (0, 200), (-200, -25), (800, 8000)),
    ],
)
def test_equalising_moves_one_band_only(args, inside, moved_db, outside):
    clip = noise()
    output = edited(clip, "equalise", **args)
    assert moved_db[0] < band_db(output, *inside) - band_db(clip, *inside) < moved_db[1]
    assert band_db(output, *outside) == pytest.approx(band_db(clip, *outside), abs=0.5)


def test_distortion_adds_harmonics_at_the_same_level():
    output = edited(tone(peak=0.02), "distort")
    assert band_db(output, 1300, 1340) > band_db(output, 420, 460) - 18
    assert db(output.samples) == pytest.approx(db(tone(peak=0.02).samples), abs=0.1)


@pytest.mark.parametrize(
    ("style", "stays", "goes"),
    [
        ("telephone", (500, 2500), [(0, 200), (5000, 8000)]),
        ("radio", (500, 3000), [(0, 150), (6000, 8000)]),
        ("megaphone", (1000, 3000), [(0, 300), (6000, 8000)]),
        ("gramophone", (500, 2500), [(0, 150), (5000, 8000)]),
        ("underwater", (100, 500), [(1500, 8000)]),
        ("muffled", (100, 600), [(1600, 8000)]),
    ],
)
def test_a_look_narrows_the_band_at_the_same_level(style, stays, goes):
    clip = noise()
    output = edited(clip, "sound_like", style=style)
    for band in goes:
        assert band_db(output, *band) - band_db(output, *stays) < band_db(clip, *band) - band_db(clip, *stays) - 15
    assert db(output.samples) == pytest.approx(db(clip.samples), abs=0.5)


def test_the_robot_look_splits_a_partial_in_two():
    output = edited(tone(1000), "sound_like", style="robot")
    assert min(band_db(output, 940, 950), band_db(output, 1050, 1060)) > band_db(output, 995, 1005) + 20


def test_reverb_rings_on_longer_in_a_larger_space():
    burst = chain(noise(0.3), noise(3, rms=0))
    room, church = (edited(burst, "reverb", space=space) for space in ("room", "church"))
    assert db(part(church, 0.4, 0.6)) > db(part(church, 1.2, 1.4)) + 6 > db(part(room, 1.2, 1.4)) + 30
    assert room.frames == burst.frames


def test_a_tail_rings_past_the_end_only_where_the_timeline_is_free():
    free = Context(Defaults(keep_timeline=False))
    output = rounds(noise(1), [step("reverb")], context=free).output.clip
    assert output.duration_s > 2
    assert db(part(output, 1, 1.2)) > db(noise().samples) - 15


def test_an_echo_repeats_the_target_and_spares_what_came_before():
    clip = chain(tone(seconds=1), noise(0.1), noise(2, rms=0))
    output = edited(clip, "echo", delay_s=0.5, target={"start_s": 1, "end_s": 1.1})
    for repeat in (1, 2):
        heard = part(output, 1.01 + 0.5 * repeat, 1.09 + 0.5 * repeat)
        assert np.allclose(heard, 0.45**repeat * part(clip, 1.01, 1.09), atol=1e-6)
    assert np.array_equal(part(output, 0, 1), part(clip, 0, 1))


def test_panning_makes_mono_stereo_and_can_travel():
    left, right = edited(noise(), "pan", to="left").samples
    assert db(left) > db(right) + 60
    sweep = edited(noise(), "pan", to="right", sweep=True)
    early, late = part(sweep, 0, 0.2), part(sweep, 1.8)
    assert db(early[0]) - db(early[1]) > 15 < db(late[1]) - db(late[0])


@pytest.mark.parametrize(
    "args",
    [
        {"tool": "pitch", "change": "higher", "semitones": 3},
        {"tool": "equalise", "change": "boost", "band": "mids", "frequency_hz": 500},
        {"tool": "sound_like", "style": "telephone"},
        {"tool": "echo"},
    ],
)
def test_channels_stay_apart(args):
    output = edited(tone([500, 1500], rate=48000), **args)
    left, right = (strongest_hz(channel[None], 48000) for channel in output.samples)
    assert right / left == pytest.approx(3, rel=0.01)


@pytest.mark.parametrize(
    "clip",
    [noise(1 / 16000), noise(0.004, 48000, 2), noise(1, rms=0), noise(0.5, 8000, 6), noise(0.5, rms=2)],
    ids=["one sample", "4 ms", "silence", "8 kHz surround", "far over full scale"],
)
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_odd_audio_gets_a_sound_result_or_a_refusal_from_every_tool(clip):
    for name, tool in offered([]).items():
        made = {"add": {"sound": "beep"}, "replace_sound": {"target": {"first_s": 1}, "new": "hum"}}
        for arguments in [*tool.examples.values(), *[made.get(name)] * (name in made)]:
            rendering = rounds([clip] * 3, [step(name, **arguments)])
            output = rendering.output.clip
            assert rendering.runs[0].summary if rendering.runs else rendering.plan.steps[0].args["reason"]
            assert output.frames > 0, name
            assert np.isfinite(output.samples).all(), name
