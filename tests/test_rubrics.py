"""Each kind of line holds for a right edit, and fails for the mistakes that it is there for."""

import fakes
import harness
import pytest
from fakes import BandDetector, ToneSpeech, placed, summed
from replies import expects, steps
from signals import chain, noise, tone, voice

from agent.config import Guidance
from agent.planner import replies
from agent.render import Renderer

SPEECH = ToneSpeech("red", "green", "blue")
LISTENERS = {"event_detector": BandDetector(whistle=(2800, 3200), buzz=(4800, 5200)), **SPEECH.adapters}
GAP, TALK = tone(0, 1), SPEECH.say("red", "green", "blue")
SCENE = chain(GAP, tone(3000, 1), GAP, TALK, GAP, tone(5000, 1), GAP)
VOICE = voice(4)


class Replying:
    guidance = Guidance(review=False)

    def __init__(self, lines, *attempts):
        self.lines, self.attempts, self.faults = lines, list(attempts), []

    def expect(self, observation):
        return replies.rubric(expects(*self.lines), observation)

    def plan(self, observation, rubric):
        return replies.patch(steps(*self.attempts[0]), observation)

    def revise(self, observation, last, may_correct):
        self.faults.append(" ".join(last.faults()))
        self.attempts = self.attempts[1:] or self.attempts
        return self.plan(observation, None)


def edited(clips, planner, **listeners):
    clips = clips if isinstance(clips, list) else [clips]
    inputs = {f"audio{number}": clip for number, clip in enumerate(clips, 1)}
    return harness.edit(["As the rubric says"], planner, Renderer(inputs, fakes.context(**listeners)))


def call(tool, target=None, **arguments):
    return {"tool": tool, "target": target, **arguments}


def louder(target=None, **amount):
    return call("volume", target, change="louder", **amount)


FIRST, LAST, RED = {"first_s": 1}, {"last_s": 1}, {"words": "red"}
# The audio, a line, a right step, and wrong ones.
CASES = {
    "gone": (
        SCENE,
        {"removed": "whistle"},
        call("remove", "whistle"),
        [call("remove", "buzz"), call("remove", ["whistle", "speech"]), call("volume", "whistle", change="quieter")],
    ),
    "a word gone": (SCENE, {"removed": RED}, call("remove", RED), [call("remove", "speech")]),
    "time gone": (VOICE, {"removed": FIRST}, call("cut", FIRST), [call("mute", FIRST), call("cut", {"first_s": 2})]),
    "silent": (VOICE, {"muted": FIRST}, call("mute", FIRST), [call("cut", FIRST), call("mute", LAST)]),
    "alone": (
        SCENE,
        {"isolated": "buzz"},
        call("extract", "buzz"),
        [call("remove", "whistle"), call("remove", "buzz"), call("extract", "whistle")],
    ),
    "louder": (
        SCENE,
        {"louder": "buzz", "db": 6},
        louder("buzz", db=6),
        [louder("buzz", db=3), louder(db=6), louder("whistle", db=6), call("volume", "buzz", change="quieter", db=6)],
    ),
    "faster": (
        VOICE,
        {"faster": "all", "percent": 25},
        call("speed", change="faster", factor=1.25),
        [call("speed", change="faster", factor=1.5), call("cut", {"last_s": 0.8})],
    ),
    "stretched": (
        VOICE,
        {"stretched": "all", "length_s": 5},
        call("fit_duration", length_s=5),
        [call("fit_duration", length_s=6), call("pause", length_s=1, place={"at": "end"})],
    ),
    "higher": (
        VOICE,
        {"higher": "all", "from_key": "D", "to_key": "F"},
        call("pitch", change="higher", interval="minor third"),
        [call("pitch", change="higher", semitones=4), call("pitch", change="lower", semitones=3)],
    ),
    "reversed": (VOICE, {"reversed": "all"}, call("reverse"), [call("reverse", FIRST)]),
    "fades": (
        noise(4),
        {"faded out": "all", "length_s": 1},
        call("fade", direction="out", length_s=1),
        [call("fade", direction="in", length_s=1), call("fade", direction="out", length_s=3)],
    ),
    "repeated": (
        SCENE,
        {"repeated": "buzz", "times": 2},
        call("repeat", "buzz", times=2),
        [call("repeat", "buzz", times=3), call("repeat", times=2)],
    ),
    "moved": (
        SCENE,
        {"moved": "buzz", "place": {"at": "start"}},
        call("move", "buzz", to={"at": "start"}),
        [call("move", "buzz", to={"after": "whistle"}), call("move", "speech", to={"at": "start"})],
    ),
    "swapped": (
        SCENE,
        {"swapped": ["whistle", "buzz"]},
        call("swap", one="whistle", other="buzz"),
        [call("swap", one="whistle", other="speech")],
    ),
    "order": (
        [VOICE, noise(2)],
        {"in this order": ["audio2", "audio1"]},
        call("concatenate", parts=["audio2", "audio1"]),
        [call("concatenate", parts=["audio1", "audio2"]), call("mix", add=["audio2"], on="audio1")],
    ),
    "added": (
        [VOICE, tone(3000, 0.5)],
        {"added": "audio2", "place": {"at_s": 2}},
        call("mix", add=["audio2"], place={"at_s": 2}, on="audio1"),
        [call("mix", add=["audio2"], place={"at_s": 1}, on="audio1"), call("reverse", on="audio1")],
    ),
    "bleeped": (SCENE, {"bleeped": RED}, call("bleep", RED), [call("remove", RED)]),
}


@pytest.mark.parametrize("name", CASES)
def test_a_line_holds_for_the_right_edit_alone(name):
    clips, line, right, wrong = CASES[name]
    listeners = LISTENERS if clips is SCENE else {}
    outcome = edited(clips, Replying([line], [right]), **listeners)
    assert (outcome.status, outcome.doubts) == ("verified", [])
    for step in wrong:
        planner = Replying([line], [step])
        assert edited(clips, planner, **listeners).status != "verified", step
        assert "should" in planner.faults[0], step


@pytest.mark.parametrize(
    ("clips", "lines", "plan", "fault"),
    [
        (VOICE, [{"reversed": "all"}], [call("reverse"), louder(db=4)], "the sound is 4.0 dB louder"),
        (VOICE, [{"reversed": "all"}, {"louder": "all"}], [call("reverse")], "should be louder"),
        ([VOICE, noise(2)], [{"reversed": "audio1"}], [call("reverse", on="audio1")], "audio2 is not in the result"),
    ],
    ids=["a clause that no line covers", "a line with no step", "a dropped input"],
)
def test_the_plan_and_the_rubric_must_agree(clips, lines, plan, fault):
    planner = Replying(lines, plan)
    assert (edited(clips, planner).status, fault in planner.faults[0]) == ("unverified", True)


def test_speech_that_vanished_with_the_sound_over_it_is_noticed_and_another_tool_wins():
    def apart(clip, _):
        return (whistle := fakes.band(clip, 2500, 3500)), clip.holding(clip.samples - whistle.samples)

    talk = SPEECH.say(*["red", "green", "blue"] * 3)
    clip = summed(talk, placed(tone(3000, 2, peak=0.1), 0.8, talk.duration_s))
    planner = Replying(
        [{"removed": "whistle"}], [call("mute", {"start_s": 0.8, "end_s": 2.8})], [call("remove", "whistle")]
    )
    outcome = edited(clip, planner, sound_separator=fakes.separator(apart), **LISTENERS)
    assert "the speech that sounds with the whistle is gone" in planner.faults[0]
    assert [step.tool for step in outcome.rendering.plan.steps] == ["remove"]
    assert (outcome.status, len(SPEECH.heard(outcome.rendering.output.clip))) == ("unverified", 9)


@pytest.mark.parametrize(("kind", "tool"), [("removed", "remove"), ("isolated", "extract")])
def test_speech_is_separated_from_a_sound_under_it_and_left_for_a_listener_to_judge(kind, tool):
    def apart(clip, _):
        return (speech := fakes.band(clip, 100, 1500)), clip.holding(clip.samples - speech.samples)

    talk = chain(GAP, SPEECH.say(*["red", "green", "blue"] * 3), tone(5000, 0.5), GAP)
    whistled = summed(talk, placed(tone(3000, 1.2), 2, talk.duration_s))
    clean, overlapped = (
        edited(
            clip,
            Replying([{kind: "speech"}], [call(tool, "speech")]),
            speech_separator=fakes.separator(apart),
            **LISTENERS,
        )
        for clip in (talk, whistled)
    )
    assert (clean.status, overlapped.status) == ("verified", "unverified")
    assert "it sounds together with whistle" in " ".join(overlapped.doubts)
    assert fakes.present(overlapped.rendering.output.clip, 2900, 3100).any() == (kind == "removed")


def test_a_rubric_with_a_time_that_does_not_exist_does_not_displace_the_first_plan():
    beyond = {"start_s": 9, "end_s": 11}
    planner = Replying([{"muted": beyond}], [call("mute", LAST)], [call("mute", beyond)])
    outcome = edited(VOICE, planner)
    assert (outcome.status, [step.args for step in outcome.rendering.plan.steps]) == ("unverified", [{"target": LAST}])


def test_a_rubric_that_only_keeps_a_part_isolates_it():
    assert (
        edited(SCENE, Replying([{"kept as is": "buzz"}], [call("extract", "buzz")]), **LISTENERS).status == "verified"
    )


@pytest.mark.parametrize(("landmark", "status"), [("greene", "verified"), ("purple", "failed")])
def test_a_place_may_name_a_word_that_was_transcribed_with_another_spelling(landmark, status):
    place = {"after": landmark}
    planner = Replying(
        [{"added": "audio2", "place": place}], [call("insert", add=["audio2"], place=place, on="audio1")]
    )
    assert edited([TALK, tone(3000, 1)], planner, **LISTENERS).status == status


def test_a_sound_that_is_absent_gets_no_other_removed():
    planner = Replying([{"removed": "siren"}], [call("remove", "whistle")], [call("remove", "siren")])
    outcome = edited(SCENE, planner, **LISTENERS)
    assert (outcome.status, outcome.rendering.output.clip.sha256) == ("failed", SCENE.sha256)
    assert all(name in outcome.doubts[0] for name in ("siren", "whistle", "buzz"))


def test_a_plan_that_edited_only_some_of_the_rubrics_time_is_another_reading():
    planner = Replying([{"muted": {"first_s": 2}}], [call("mute", {"first_s": 1.5})], [call("mute", {"first_s": 2})])
    outcome = edited(SCENE, planner, **LISTENERS)
    assert not outcome.rendering.output.clip.samples[:, : SCENE.to_frames(1.9)].any()
    assert (outcome.status, "read in two ways" in outcome.doubts[0]) == ("unverified", True)


BEEP = call("add", sound="beep")


@pytest.mark.parametrize(
    ("line", "first", "second"),
    [
        ({"added": "beep", "place": {"at": "end"}}, BEEP, BEEP | {"place": {"at": "end"}}),
        ({"removed": ["whistle", "buzz"]}, call("remove", "whistle"), call("remove", ["whistle", "buzz"])),
        ({"removed": "buzz"}, call("remove", "siren"), call("remove", "buzz")),
    ],
)
def test_a_plan_that_was_aimed_elsewhere_leaves_the_rubrics_reading_unconfirmed(line, first, second):
    outcome = edited(SCENE, Replying([line], [first], [second]), **LISTENERS)
    assert (outcome.status, "read in two ways" in outcome.doubts[0]) == ("unverified", True)
    assert edited(SCENE, Replying([line], [second]), **LISTENERS).status == "verified"


def test_a_plan_that_was_aimed_right_is_verified_once_another_tool_does_it():
    first, second = [call("mute", [FIRST, LAST])], [call("cut", LAST), call("cut", FIRST)]
    assert edited(noise(4), Replying([{"removed": [FIRST, LAST]}], first, second)).status == "verified"


def test_a_slower_result_does_not_verify_a_line_that_says_faster():
    halved = [call("speed", change="slower", factor=0.5)]
    outcome = edited(VOICE, Replying([{"faster": "all", "factor": 0.5}], halved))
    assert (outcome.status, "that is slower" in outcome.doubts[0]) == ("unverified", True)
    assert edited(VOICE, Replying([{"slower": "all", "factor": 0.5}], halved)).status == "verified"


def test_what_is_left_of_a_part_that_is_nearly_gone_is_stated():
    outcome = edited(noise(10), Replying([{"muted": {"first_s": 8}}], [call("mute", {"first_s": 7.5})]))
    assert "should be silent, but 0.5 s of it is still heard" in outcome.doubts[0]


def test_when_the_plan_and_the_rubric_read_a_request_differently_the_rubric_is_followed_but_not_verified():
    planner = Replying([{"removed": "buzz"}], [call("remove", "whistle")], [call("remove", "buzz")])
    outcome = edited(SCENE, planner, **LISTENERS)
    assert [fakes.present(outcome.rendering.output.clip, hz - 200, hz + 200).sum() > 20 for hz in (3000, 5000)] == [
        1,
        0,
    ]
    assert (outcome.status, "read in two ways" in outcome.doubts[0]) == ("unverified", True)
