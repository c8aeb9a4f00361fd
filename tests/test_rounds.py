import numpy as np
import pytest
from signals import db, failures, noise, part, rounds, step

from tools.errors import ToolError

CLIP = noise(8)


def muted_seconds(rendering):
    clip = rendering.output.clip
    return [n for n in range(round(clip.duration_s)) if db(part(clip, n + 0.1, n + 0.9)) < -80]


def mute(start_s, end_s):
    return step("mute", target={"start_s": start_s, "end_s": end_s})


def test_undo_is_exact_and_drops_the_step():
    rendering = rounds(CLIP, [step("speed", change="faster"), step("reverb")], [step("undo", steps=["s1", "s2"])])
    assert np.array_equal(rendering.output.clip.samples, CLIP.samples)
    assert rendering.plan.steps == ()


def test_undoing_one_step_keeps_the_other_and_its_id():
    rendering = rounds(CLIP, [step("distort"), step("reverse")], [step("undo", steps=["s1"]), step("echo")])
    assert [(each.id, each.round, each.tool) for each in rendering.plan.steps] == [
        ("s2", 1, "reverse"),
        ("s4", 2, "echo"),
    ]


def test_adjusting_changes_a_number_instead_of_adding_a_step():
    rendering = rounds(CLIP, [step("volume", change="quieter", db=20)], [step("adjust", step="s1", effect="less")])
    assert len(rendering.plan.steps) == 1
    assert db(rendering.output.clip.samples) - db(CLIP.samples) == pytest.approx(-11, abs=0.1)


def test_a_step_can_be_replaced_in_place():
    again = step("mute", replaces="s1", target={"start_s": 0, "end_s": 1})
    rendering = rounds(CLIP, [mute(4, 5), step("reverse")], [again])
    assert [each.id for each in rendering.plan.steps] == ["s1", "s2"]
    assert muted_seconds(rendering) == [7]


def test_times_in_one_round_mean_the_audio_as_the_round_began():
    assert muted_seconds(rounds(CLIP, [step("cut", target={"first_s": 2}), mute(4, 5)])) == [2]


def test_times_in_a_later_round_mean_the_result_so_far():
    assert muted_seconds(rounds(CLIP, [step("cut", target={"first_s": 2})], [mute(4, 5)])) == [4]


def test_a_time_keeps_its_content_when_an_earlier_step_is_undone():
    rendering = rounds(CLIP, [step("cut", target={"first_s": 2})], [mute(4, 5)], [step("undo", steps=["s1"])])
    assert muted_seconds(rendering) == [6]


def test_one_repeat_is_told_from_another_and_a_lost_anchor_is_an_error():
    patches = [[step("repeat", target={"first_s": 1})], [mute(1, 2)]]
    assert muted_seconds(rounds(CLIP, *patches)) == [1]
    assert "no longer there" in failures(rounds(CLIP, *patches, [step("undo", steps=["s1"])]))[0]


def test_a_pause_inside_a_stretch_of_time_belongs_to_it():
    rendering = rounds(CLIP, [step("pause", place={"at_s": 3}), step("trim", keep={"start_s": 2, "end_s": 4})])
    assert (rendering.output.clip.duration_s, muted_seconds(rendering)) == (3, [1])


def test_a_later_step_can_point_at_what_an_earlier_one_changed():
    first = step("distort", target={"start_s": 1, "end_s": 3})
    rendering = rounds(CLIP, [first, step("reverse")], [step("mute", target={"step": "s1"})])
    assert muted_seconds(rendering) == [5, 6]
    after = rounds(CLIP, [first], [step("mute", target={"after": {"step": "s1"}})])
    assert muted_seconds(after) == [3, 4, 5, 6, 7]


def test_the_original_stays_within_reach():
    back = step("concatenate", parts=[{}, {"part": "original", "first_s": 1}])
    assert muted_seconds(rounds(CLIP, [mute(0, 8)], [back])) == list(range(8))


def test_a_join_starts_a_new_clock_and_can_be_undone():
    join = step("concatenate", parts=[{"input": "audio2"}, {"input": "audio1"}])
    assert muted_seconds(rounds([CLIP, noise(2)], [join, mute(9, 10)])) == [9]
    undone = rounds([CLIP, noise(2)], [join, mute(9, 10)], [step("undo", steps=["s1"])])
    assert (undone.output.clip.duration_s, muted_seconds(undone)) == (8, [7])


def test_an_edit_of_an_input_that_was_mixed_in_is_heard_in_the_mix():
    layer = noise(2, seed=1)
    mixed = step("mix", add=[{"input": "audio2"}])
    output = rounds([CLIP, layer], [mixed], [step("volume", on="audio2", change="quieter", db=20)]).output.clip
    assert output.duration_s == 8
    assert db(part(output, 0, 2) - part(CLIP, 0, 2)) - db(layer.samples) == pytest.approx(-20, abs=0.1)


def test_undoing_a_step_that_is_not_there_names_those_that_are():
    with pytest.raises(ToolError, match="there is s1"):
        rounds(CLIP, [step("reverse")], [step("undo", steps=["s7"])])


def test_a_cut_that_is_undone_and_made_again_is_counted_from_the_restored_audio():
    cut = step("cut", target={"end_s": 3})
    output = rounds(CLIP, [step("cut", target={"end_s": 2})], [step("undo", steps=["s1"]), cut]).output.clip
    assert np.array_equal(part(output, 0.01), part(CLIP, 3.01))


@pytest.mark.parametrize(
    ("first", "second"), [(step("repeat"), 15), (step("reverse"), 7), (step("cut", target={"last_s": 2}), 5)]
)
def test_the_last_second_is_that_of_the_audio_as_the_step_receives_it(first, second):
    assert muted_seconds(rounds(CLIP, [first, step("mute", target={"last_s": 1})])) == [second]


def test_a_point_at_the_edge_of_a_cut_is_still_there():
    rendering = rounds(CLIP, [step("cut", target={"start_s": 2, "end_s": 4}), step("pause", place={"at_s": 2})])
    assert muted_seconds(rendering) == [2]


def test_a_mix_onto_an_input_that_was_joined_keeps_the_join():
    join = step("concatenate", parts=[{"input": "audio1"}, {"input": "audio2"}])
    rendering = rounds([CLIP, noise(3), noise(1)], [join, step("mix", on="audio1", add=[{"input": "audio3"}])])
    assert (rendering.output.clip.duration_s, rendering.plan.unheard()) == (11, [])


def test_undoing_an_edit_of_another_input_delivers_what_was_there_before():
    rendering = rounds([CLIP, noise(3)], [mute(0, 1)], [step("reverse", on="audio2")], [step("undo", steps=["s2"])])
    assert (rendering.output.clip.duration_s, muted_seconds(rendering)) == (8, [0])
