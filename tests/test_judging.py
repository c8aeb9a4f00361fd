"""How an attempt is judged where it does more than was asked, overlaps something, or finds nothing."""

import fakes
import harness
import pytest
from fakes import BandDetector, ToneSpeech, placed, summed
from replies import expects, steps, with_steps
from signals import chain, noise, tone, voice

from agent.config import Guidance
from agent.outcomes.located import Resolver
from agent.planner import replies
from agent.planner.targets import Converter
from agent.render import Renderer
from tools.result import Check

SPEECH = ToneSpeech("red", "green", "blue")
LISTENERS = {"event_detector": BandDetector(whistle=(2800, 3200), buzz=(4800, 5200)), **SPEECH.adapters}
GAP, TALK = tone(0, 1), SPEECH.say("red", "green", "blue")
SCENE = chain(GAP, tone(3000, 1), GAP, TALK, GAP, tone(5000, 1), GAP)
VOICE = voice(4)


class Replying:
    guidance = Guidance(review=False)

    def __init__(self, lines, *attempts):
        self.lines, self.attempts, self.faults = lines, list(attempts), []

    def read(self, observation):
        reply = with_steps(expects(*self.lines), steps(*self.attempts[0])) if self.attempts else expects(*self.lines)
        return replies.reading(reply, Converter(observation))

    def revise(self, observation, last, may_correct):
        self.faults.append(" ".join(last.faults()))
        self.attempts = self.attempts[1:]
        ids = [outcome.id for outcome in last.reading.outcomes]
        return replies.patch(steps(*self.attempts[0]), observation, ids) if self.attempts else []


def edited(clips, planner, **listeners):
    clips = clips if isinstance(clips, list) else [clips]
    inputs = {f"audio{number}": clip for number, clip in enumerate(clips, 1)}
    return harness.edit(["As it says"], planner, Renderer(inputs, fakes.context(**listeners)))


def call(tool, target=None, **arguments):
    return {"tool": tool, "target": target, **arguments}


def louder(target=None, **amount):
    return call("volume", target, change="louder", **amount)


FIRST, LAST, RED = {"first_s": 1}, {"last_s": 1}, {"words": "red"}


@pytest.mark.parametrize(
    ("clips", "lines", "plan", "fault"),
    [
        (VOICE, [{"reversed": "all"}], [call("reverse"), louder(db=4)], "the sound is 4.0 dB louder"),
        (VOICE, [{"reversed": "all"}, {"louder": "all"}], [call("reverse")], "should be louder"),
        ([VOICE, noise(2)], [{"reversed": "audio1"}], [call("reverse", on="audio1")], "audio2 is not in the result"),
    ],
    ids=["a step with no outcome", "an outcome with no step", "a dropped input"],
)
def test_the_steps_and_the_outcomes_must_agree(clips, lines, plan, fault):
    planner = Replying(lines, plan)
    assert (edited(clips, planner).status, fault in planner.faults[0]) == ("incomplete", True)


class Rejecting(Replying):
    guidance = Guidance()

    def review(self, observation, attempt):
        return Check(name="review", passed=False, evidence="That is no kettle.")


@pytest.mark.parametrize(
    ("is_guess", "planner", "tools"),
    [(True, Rejecting, ["volume"]), (False, Rejecting, ["remove", "volume"]), (True, Replying, ["remove", "volume"])],
)
def test_a_guess_that_the_planner_rejects_and_gives_up_is_left_out(monkeypatch, is_guess, planner, tools):
    def guessed(self, track, target, plain=Resolver._located):
        return plain(self, track, target)._replace(doubt="it is a guess" if target.sound == "whistle" else None)

    if is_guess:
        monkeypatch.setattr(Resolver, "_located", guessed)
    outcome = edited(SCENE, planner([{"removed": {"sound": "whistle"}}, {"quieter": {"sound": "buzz"}}]), **LISTENERS)
    assert [step.tool for step in outcome.rendering.plan.steps] == tools
    assert outcome.status == ("incomplete" if planner is Rejecting else "unverified")
    assert ("That is no kettle." in " ".join(outcome.doubts)) == (planner is Rejecting)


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


def test_a_reading_that_only_keeps_parts_isolates_them_together():
    for kind in ("keep_unchanged", "keep_only"):
        outcome = edited(SCENE, Replying([{kind: "buzz"}, {kind: "whistle"}]), **LISTENERS)
        assert (outcome.status, SPEECH.heard(outcome.rendering.output.clip)) == ("verified", [])


@pytest.mark.parametrize(("landmark", "status"), [("greene", "verified"), ("purple", "failed")])
def test_a_place_may_name_a_word_that_was_transcribed_with_another_spelling(landmark, status):
    planner = Replying([{"insert_clip": "audio2", "at": {"after": {"words": landmark}}}])
    assert edited([TALK, tone(3000, 1)], planner, **LISTENERS).status == status


def test_a_sound_that_is_absent_gets_no_other_removed():
    planner = Replying([{"removed": "siren"}], [call("remove", "whistle")], [call("remove", "siren")])
    outcome = edited(SCENE, planner, **LISTENERS)
    assert (outcome.status, outcome.rendering.output.clip.sha256) == ("failed", SCENE.sha256)
    assert all(name in outcome.doubts[0] for name in ("siren", "whistle", "buzz"))


def test_a_part_that_is_absent_does_not_hold_up_the_others():
    outcome = edited(SCENE, Replying([{"removed": ["siren", "buzz"]}]), **LISTENERS)
    assert (outcome.status, outcome.holds) == ("incomplete", ["The buzz should be gone"])
    assert not fakes.present(outcome.rendering.output.clip, 4800, 5200).any()


def test_what_is_left_of_a_part_that_is_nearly_gone_is_stated():
    outcome = edited(noise(10), Replying([{"muted": {"first_s": 8}}], [call("mute", {"first_s": 7.5})]))
    assert "should be silent, but 0.5 s of it is still heard" in outcome.doubts[0]


@pytest.mark.parametrize(
    ("target", "left"),
    [
        ({"except": "buzz"}, "buzz"),
        ({"starting_with": "speech"}, "whistle"),
        ({"between": ["whistle", "buzz"]}, "whistle buzz"),
        ({"before": "buzz"}, "buzz"),
        ({"last": ["", 1, "words"]}, "whistle red green buzz"),
        ({"middle": ["", 50, "%"]}, "whistle buzz"),
    ],
)
def test_the_forms_that_people_use_need_no_arithmetic(target, left):
    outcome = edited(SCENE, Replying([{"removed": target}]), **LISTENERS)
    clip = outcome.rendering.output.clip
    whistle, buzz = (fakes.present(clip, hz - 200, hz + 200).sum() > 20 for hz in (3000, 5000))
    heard = [*["whistle"] * int(whistle), *(word[-1] for word in SPEECH.heard(clip)), *["buzz"] * int(buzz)]
    assert (outcome.status, " ".join(heard)) == ("verified", left)
