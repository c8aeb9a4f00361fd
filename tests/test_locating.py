"""The locator and the tools that listen, with stand-ins for the models."""

import fakes
import numpy as np
import pytest
from fakes import BandDetector, ToneSpeech, knock, placed, summed
from signals import chain, db, failures, noise, part, rounds, step, strongest_hz, tone

from agent.plan.steps import Plan
from agent.render import Renderer
from tools.music import rhythm
from tools.music.composing import composed

SPEECH = ToneSpeech("so", "we", "left.", "then", "$43,000")
TALK = SPEECH.say("so", "we", "left.", "then", "we", "left.")
KNOCKS = chain(tone(0, 0.5), knock(), knock(), knock(), tone(0, 1.5), knock(), tone(0, 0.5))
SOUNDS = {"event_detector": BandDetector(knock=(2500, 3500), whistle=(5000, 6000))}


def words(clip, speech=SPEECH):
    return " ".join(word for *_, word in speech.heard(clip))


def run(clip, *patches, adapters=None, **options):
    rendering = rounds(clip, *patches, context=fakes.context(**options, **(adapters or SPEECH.adapters | SOUNDS)))
    assert not failures(rendering)
    return rendering.output.clip


@pytest.mark.parametrize(
    ("target", "left"),
    [
        ({"words": "we"}, "so left. then left."),
        ({"words": "we", "nth": [2]}, "so we left. then left."),
        ({"words": "then we"}, "so we left. left."),
        ({"each": "sentence", "nth": [1]}, "then we left."),
        ({"each": "sentence", "words": "then"}, "so we left."),
        ({"each": "word", "nth": [-1]}, "so we left. then we"),
        ({"words": "left", "after": {"words": "then"}}, "so we left. then we"),
    ],
)
def test_words_are_removed_and_the_timeline_kept(target, left):
    output = run(TALK, [step("remove", target=target)])
    assert (words(output), output.frames) == (left, TALK.frames)


def test_cuts_land_in_the_quiet_though_the_aligner_is_tight():
    output = run(TALK, [step("remove", target={"words": "then"})])
    changed = np.flatnonzero(output.samples[0] != TALK.samples[0]) / 16000
    assert changed[0] >= 1.2 and changed[-1] <= 1.7
    assert np.abs(part(output, 1.2, 1.7)).max() < 1e-3


def test_the_one_file_form_closes_the_gap_of_a_word_but_not_of_a_sound():
    assert (
        0.3
        <= TALK.duration_s - run(TALK, [step("remove", target={"words": "so"})], keep_timeline=False).duration_s
        < 0.5
    )
    assert (
        run(KNOCKS, [step("remove", target={"sound": "knock", "nth": [1]})], keep_timeline=False).frames
        == KNOCKS.frames
    )


def test_what_is_removed_is_filled_with_the_room():
    noisy = summed(KNOCKS, noise(KNOCKS.duration_s, rms=0.002))
    output = run(noisy, [step("remove", target={"sound": "knock", "nth": [-1]})])
    assert db(part(output, 2.76, 2.9)) == pytest.approx(db(part(noisy, 1.6, 2.6)), abs=3)


def test_a_bleep_covers_the_word_alone():
    output = run(TALK, [step("bleep", target={"words": "then"})])
    assert words(output) == "so we left. we left."
    assert strongest_hz(part(output, 1.35, 1.55)) == pytest.approx(1000, abs=10)


@pytest.mark.parametrize(
    ("tool", "args", "expected"),
    [
        ("extract", {"target": {"words": "left then"}}, "left. then"),
        ("swap", {"one": {"words": "so"}, "other": {"words": "then"}}, "then we left. so we left."),
        ("move", {"target": {"words": "so"}, "to": {"after": {"words": "then"}}}, "we left. then so we left."),
        ("repeat", {"target": {"words": "so"}, "times": 3}, "so so so we left. then we left."),
    ],
)
def test_words_are_rearranged(tool, args, expected):
    assert words(run(TALK, [step(tool, **args)])) == expected


@pytest.mark.parametrize(("pause_s", "least_s"), [(1, 0.3), (0, 0.05)])
def test_a_sentence_is_said_again_after_a_breath_and_without_what_follows(pause_s, least_s):
    talk = SPEECH.say("so", "left.", pause_s, "then", "we", "left.")
    output = run(talk, [step("repeat", target={"each": "sentence", "nth": [1]})])
    assert words(output) == "so left. so left. then we left."
    (_, end_s, _), (start_s, _, _) = SPEECH.heard(output)[1:3]
    assert least_s < start_s - end_s < 0.6


@pytest.mark.parametrize(("nth", "knocks"), [(1, (1, 2, 3)), (2, (4,)), (3, (3,)), (4, (4,))])
def test_runs_of_knocks_are_counted_and_single_knocks_where_the_runs_are_too_few(nth, knocks):
    output = run(KNOCKS, [step("remove", target={"sound": "knock", "nth": [nth]})])
    gone = [db(part(output, at_s + 0.01, at_s + 0.1)) < -50 for at_s in (0.5, 0.75, 1, 2.75)]
    assert gone == [n in knocks for n in (1, 2, 3, 4)]


def test_a_round_counts_what_was_there_when_it_began_and_the_next_what_is_left():
    first, third = ({"sound": "knock", "nth": [n]} for n in (1, 3))
    knocks = chain(tone(0, 0.5), *[knock()] * 4, tone(0, 0.5))
    together = run(knocks, [step("cut", target=first), step("remove", target=third)])
    in_turn = run(knocks, [step("remove", target=first)], [step("remove", target=third)])
    assert db(part(together, 0.5, 0.6)) > -25 > -50 > db(part(together, 0.8, 0.9))
    assert db(part(in_turn, 1, 1.1)) > -25 > -50 > db(part(in_turn, 1.26, 1.35))


def test_the_scene_is_carried_through_an_edit_that_disguises_it():
    backwards = [step("speed", change="slower", factor=0.5), step("pitch", change="higher", semitones=12)]
    context = fakes.context(**SPEECH.adapters)
    output = rounds(TALK, backwards, [step("mute", target={"words": "then"})], context=context).output.clip
    assert db(part(output, 2.7, 3.1)) < -80 < -35 < db(part(output, 3.5, 3.9))


def test_a_saved_plan_finds_its_words_with_no_model():
    made = rounds(TALK, [step("mute", target={"words": "we"})], context=fakes.context(**SPEECH.adapters))
    again = Renderer({"audio1": TALK}).render(Plan.model_validate_json(made.plan.model_dump_json()))
    assert again.output.clip.sha256 == made.output.clip.sha256


@pytest.mark.parametrize(
    ("clip", "target", "listed"),
    [
        (TALK, {"words": "banana"}, 'says "so we left. then we left."'),
        (TALK, {"language": "French"}, "English at 0.1"),
        (KNOCKS, {"sound": "whistle"}, "knock at 0.5"),
        (KNOCKS, {"sound": "knock", "nth": [7]}, "found 4"),
    ],
)
def test_a_miss_says_what_is_there(clip, target, listed):
    (ran,) = rounds(clip, [step("remove", target=target)], context=fakes.context(**SPEECH.adapters, **SOUNDS)).runs
    assert ran.error
    assert listed in ran.summary


def test_a_check_hears_a_word_that_was_cut_in_the_wrong_place():
    class Early(ToneSpeech):
        def align(self, clip, words, language):
            return [(start, start + 0.05) for start, _ in super().align(clip, words, language)]

    speech = Early("so", "we")
    held = chain(speech.say("so", 0.5), tone(speech.hz["we"], 1.2), tone(0, 0.3))
    rendering = rounds(held, [step("remove", target={"words": "we"})], context=fakes.context(**speech.adapters))
    assert any(failure.startswith('gone: "we" is heard 1') for failure in failures(rendering))


def test_pitfall_13_times_in_a_pause_or_out_of_order_are_not_believed():
    class Wrong(ToneSpeech):
        def align(self, clip, words, language):
            times = super().align(clip, words, language)
            return [(0.0, 0.05), times[1][::-1], *times[2:]] if len(times) == 3 else times

    speech = Wrong("yes", "so", "we", "left")
    clip = speech.say("yes", 10, "so", "we", "left")
    assert words(run(clip, [step("remove", target={"words": "so"})], adapters=speech.adapters), speech) == "yes we left"


def test_pitfall_14_a_number_without_a_time_is_estimated_and_flagged():
    class NoDigits(ToneSpeech):
        def align(self, clip, words, language):
            return [
                None if "$" in word else time
                for word, time in zip(words, super().align(clip, words, language), strict=True)
            ]

    speech = NoDigits("it", "cost", "$43,000", "then")
    clip = speech.say("it", "cost", "$43,000", "then")
    assert (
        words(run(clip, [step("remove", target={"each": "number"})], adapters=speech.adapters), speech)
        == "it cost then"
    )
    renderer = Renderer({"audio1": clip}, fakes.context(**speech.adapters))
    workspace = renderer.render(Plan()).workspace
    assert 'time of "$43,000" is estimated' in renderer.inspect(workspace, "transcribe", "audio1", {})


def test_pitfall_20_a_recogniser_never_gets_more_than_it_hears():
    clip = SPEECH.say(*["so", 0.25] * 62, "then", "so")
    assert clip.duration_s > 40
    assert words(run(clip, [step("extract", target={"words": "then"})])) == "then"


def test_without_a_model_the_step_becomes_a_cannot():
    plan = rounds(KNOCKS, [step("volume", change="louder", target={"sound": "knock"})]).plan
    assert [(each.tool, each.args) for each in plan.steps] == [("cannot", {"reason": "no event detector is available"})]


def test_a_sound_over_speech_is_refused_where_nothing_separates():
    mix = summed(TALK, placed(tone(3000, 1.5), 0.5, TALK.duration_s))
    both = SPEECH.adapters | {"event_detector": BandDetector(knock=(2500, 3500), speech=(200, 800))}
    rendering = rounds(mix, [step("remove", target={"sound": "knock"})], context=fakes.context(**both))
    assert "together with speech" in rendering.plan.steps[0].args["reason"]
    assert rendering.output.clip is mix


def test_tempo_beats_and_key():
    clicks = chain(*[knock(seconds=0.5)] * 12)
    pulse = rhythm.pulse(clicks)
    assert pulse.tempo_bpm == pytest.approx(120, abs=2)
    assert all(min(at_s % 0.5, -at_s % 0.5) < 0.04 for at_s in pulse.beats_s)
    assert len(pulse.beats_s) == 12
    assert rhythm.pulse(tone(0, 5)) is rhythm.pulse(tone(440, 5)) is rhythm.pulse(noise(5)) is None
    chords = [tone(220 * 2 ** (np.array(notes) / 12), 1) for notes in ([0, 3, 7], [5, 8, 12], [7, 11, 14], [0, 3, 7])]
    assert rhythm.key(chain(*chords)) == "A minor"
    assert rhythm.key(composed("piano", 13, 0)).endswith("major")
    assert rhythm.key(noise(4)) is None
