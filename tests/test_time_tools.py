import numpy as np
import pytest
from signals import chain, db, edited, noise, part, refusal, rounds, step, strongest_hz, tone, voice

STEPS = chain(*(tone(hz, 1) for hz in (310, 420, 530, 640)))


def notes(clip):
    """Which of the four tones sounds in each second; 0 for silence."""
    seconds = (part(clip, n + 0.2, n + 0.8) for n in range(round(clip.duration_s)))
    return [round((strongest_hz(each) - 200) / 110) if db(each) > -50 else 0 for each in seconds]


@pytest.mark.parametrize(
    ("tool", "args", "expected"),
    [
        ("trim", {"keep": {"start_s": 1, "end_s": 3}}, [2, 3]),
        ("trim", {"keep": {"start_s": 2, "end_s": 30}}, [3, 4]),
        ("trim", {"drop": {"first_s": 1}}, [2, 3, 4]),
        ("trim", {"keep": {"any_of": [{"first_s": 1}, {"last_s": 1}]}}, [1, 4]),
        ("trim", {"keep": {"without": {"start_s": 1, "for_s": 2}}}, [1, 4]),
        ("trim", {"keep": {"after": {"first_s": 1}, "before": {"last_s": 1}}}, [2, 3]),
        ("trim", {"keep": {"any_of": [{"first_s": 1}, {"start_s": 1, "end_s": 2}], "nth": [-1]}}, [2]),
        ("cut", {"target": {"portion": "first half"}}, [3, 4]),
        ("pause", {"length_s": 2, "place": {"at_s": 1}}, [1, 0, 0, 2, 3, 4]),
        ("pause", {"place": {"at_s": 4}}, [1, 2, 3, 4, 0]),
        ("pause", {"place": {"at_s": 1, "times": 2, "every_s": 2}}, [1, 0, 2, 3, 0, 4]),
        ("move", {"target": {"last_s": 1}, "to": {"at": "start"}}, [4, 1, 2, 3]),
        ("move", {"target": {"first_s": 1}, "to": {"at_s": 3}}, [2, 3, 1, 4]),
        ("swap", {"one": {"first_s": 1}, "other": {"last_s": 2}}, [3, 4, 2, 1]),
        ("swap", {"one": {"portion": "first half"}, "other": {"portion": "second half"}}, [3, 4, 1, 2]),
        ("repeat", {"times": 3, "target": {"first_s": 1}}, [1, 1, 1, 2, 3, 4]),
        ("repeat", {"target": {"first_s": 1}, "place": {"at": "end"}}, [1, 2, 3, 4, 1]),
        ("repeat", {"target": {"first_s": 1}, "place": {"at_s": 2, "times": 2, "every_s": 1}}, [1, 2, 1, 3, 1, 4]),
        ("repeat", {"until_s": 6}, [1, 2, 3, 4, 1, 2]),
        ("reverse", {}, [4, 3, 2, 1]),
        ("reverse", {"target": {"start_s": 1, "end_s": 3}}, [1, 3, 2, 4]),
        ("speed", {"change": "slower", "factor": 0.5, "target": {"start_s": 1, "end_s": 2}}, [1, 2, 2, 3, 4]),
        ("fit_duration", {"length_s": 8}, [1, 1, 2, 2, 3, 3, 4, 4]),
    ],
)
def test_the_parts_end_up_in_order(tool, args, expected):
    output = edited(STEPS, tool, **args)
    assert notes(output) == expected
    assert output.duration_s == len(expected)


@pytest.mark.parametrize(
    ("tool", "args", "reason"),
    [
        ("cut", {"target": {"start_s": 9}}, "lasts 4.00 s"),
        ("cut", {"target": {}}, "no audio at all"),
        ("cut", {"target": {"first_s": 1, "nth": [2]}}, "found 1: 0.00-1.00 s"),
        ("swap", {"one": {"first_s": 3}, "other": {"last_s": 3}}, "overlap"),
        ("move", {"target": {"first_s": 3}, "to": {"at_s": 1}}, "into itself"),
        ("repeat", {"times": 10**6}, "less than or equal to 1000"),
        ("repeat", {"until_s": 80000}, "the limit is 7200 s"),
        ("speed", {"change": "slower", "percent": 100}, "outside"),
        ("concatenate", {"parts": [{}, {}], "crossfade_s": 5}, "4.00 s at most"),
        ("mix", {"add": [{"input": "audio7"}]}, "there is audio1"),
    ],
)
def test_what_cannot_be_done_is_refused_with_the_reason(tool, args, reason):
    assert reason in refusal(STEPS, tool, **args)


@pytest.mark.parametrize(
    ("args", "factor"),
    [
        ({"change": "faster", "percent": 25}, 1.25),
        ({"change": "slower", "percent": 20}, 0.8),
        ({"change": "slower", "to_percent": 70}, 0.7),
        ({"change": "slower", "factor": 2}, 0.5),
        ({"change": "faster"}, 1.35),
    ],
)
def test_speed_changes_the_length_and_not_the_pitch(args, factor):
    output = edited(tone(), "speed", **args)
    assert output.duration_s == pytest.approx(2 / factor, abs=1e-3)
    assert strongest_hz(output.samples) == pytest.approx(440, abs=2)


def test_a_speed_change_can_leave_what_follows_in_place():
    output = edited(STEPS, "speed", change="faster", factor=2, target={"first_s": 2}, around="keep")
    assert db(part(output, 1.1, 1.9)) < -60
    assert np.array_equal(part(output, 2.01), part(STEPS, 2.01))


def test_a_pause_of_room_tone_sounds_like_the_room():
    clip = chain(noise(1, rms=0.002), voice(1), noise(1, rms=0.002, seed=1))
    output = edited(clip, "pause", place={"at_s": 0.5}, room_tone=True)
    assert db(part(output, 0.6, 1.4)) == pytest.approx(db(part(clip, 0, 1)), abs=1.5)


def test_clips_of_different_formats_are_joined_at_the_best_of_them():
    low, high = tone(310, 1, 8000), tone([420, 500], 2, 48000)
    output = edited([low, high], "concatenate", parts=[{"input": "audio2"}, {"input": "audio1"}])
    assert (output.rate_hz, output.channels, output.duration_s) == (48000, 2, 3)
    assert np.array_equal(part(output, 0, 1.99), part(high, 0, 1.99))
    assert strongest_hz(part(output, 2), 48000) == 310


def test_a_crossfade_overlaps_at_a_steady_level_and_a_gap_is_silent():
    clips, parts = [noise(), noise(seed=1)], [{"input": "audio1"}, {"input": "audio2"}]
    output = edited(clips, "concatenate", parts=parts, crossfade_s=1)
    assert output.duration_s == 3
    assert db(part(output, 1.4, 1.6)) == pytest.approx(db(clips[0].samples), abs=0.5)
    assert not part(edited(clips, "concatenate", parts=parts, gap_s=1), 2.01, 2.99).any()


def test_a_layer_is_added_where_asked_and_nowhere_else():
    base, layer = noise(4), tone(seconds=1)
    output = edited([layer, base], "mix", on="audio2", add=[{"input": "audio1"}], place={"at_s": 2})
    assert np.allclose(part(output, 2.01, 2.99) - part(base, 2.01, 2.99), part(layer, 0.01, 0.99), atol=1e-6)
    assert np.array_equal(part(output, 0, 2), part(base, 0, 2))
    assert np.array_equal(part(output, 3), part(base, 3))


def test_a_loud_layer_that_runs_past_the_end_is_kept_whole_and_unclipped():
    output = edited([tone(peak=0.8), tone(300, peak=0.8)], "mix", add=[{"input": "audio2"}], place={"at_s": 1})
    assert output.duration_s == 3
    assert output.peak < 0.9


def test_a_background_is_looped_evenly_under_the_whole_clip():
    base = tone(seconds=6)
    output = edited([base, noise(1, rms=0.3)], "mix", add=[{"input": "audio2"}], background=True)
    bed = output.holding(output.samples - base.samples)
    levels = [db(part(bed, start, start + 0.1)) - db(base.samples) for start in np.arange(0.1, 5.5, 0.1)]
    assert levels == pytest.approx([-10] * len(levels), abs=1)


def test_an_insert_pushes_the_rest_later():
    output = edited([STEPS, tone(640, 1)], "insert", add=[{"input": "audio2"}], place={"at_s": 1})
    assert notes(output) == [1, 4, 2, 3, 4]


def test_what_was_cut_can_be_put_back_elsewhere():
    cut = step("cut", target={"first_s": 1})
    back = step("insert", add=[{"step": "s1", "part": "removed"}], place={"at": "end"})
    assert notes(rounds(STEPS, [cut], [back]).output.clip) == [2, 3, 4, 1]
