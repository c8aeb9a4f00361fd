"""A repair changes what the evidence points to: the target, the amount, the backend, the seed or the plan."""

from types import SimpleNamespace

import fakes
import harness
import pytest
from fakes import BandDetector, ToneSpeech, band, placed, present, summed
from replies import expects, steps
from signals import db, part, strongest_hz, tone
from test_heard import CLIP, GONE, MUTE_WHISTLE, UNMEASURED, heard_rubric, level_rubric, listener, sounds_in  # noqa: F401 (a fixture)

from agent.config import Guidance
from agent.planner.conversation import Conversation
from agent.planner.planner import LanguagePlanner
from agent.render import Renderer
from tools.backends.llm.chat import Chat, Endpoint

SPEECH = ToneSpeech("red", "green", "blue")
DETECTOR = BandDetector(whistle=(2800, 3200))
FIRST_TRY = {"scale": 1, "redraws": 0, "other_backend": False}


def repaired(llm, clip, instruction, guidance=None, **backends):
    """The outcome, and each attempt's patch."""
    events = []
    renderer = Renderer({"audio1": clip}, fakes.context(events, **backends))
    conversation = Conversation(
        Chat(Endpoint(llm.url, "scripted"), "planner"), renderer.meter, events.append, 0, 200, 0
    )
    outcome = harness.edit([instruction], LanguagePlanner(conversation, guidance or Guidance()), renderer)
    return outcome, [event.patch for event in events if event.event == "attempted"]


def changes(patches, index=0):
    """What repairs set on one step, attempt by attempt."""
    own = [dict(patch[index]) for patch in patches]
    return [{key: step[key] for key, first in FIRST_TRY.items() if step[key] != first} for step in own]


def last_told(llm):
    return llm.requests[-1]["messages"][-1]["content"]


def maker(*hz):
    """Three draws give each of those tones in turn, and any more the last."""
    asked = []

    def make(description, duration_s, candidate):
        asked.append(candidate)
        return tone(hz[min((len(asked) - 1) // 3, len(hz) - 1)], 0.5)

    return SimpleNamespace(make=make, asked=asked)


def test_the_target_when_the_word_is_still_heard(llm):
    llm.plans(
        {"tool": "remove", "target": {"words": "red", "end_s": 0.28}}, {"tool": "remove", "target": {"words": "red"}}
    )
    outcome, patches = repaired(llm, SPEECH.say("red", "green", "blue"), "Drop the first colour", **SPEECH.adapters)
    assert '"red" is heard 1 times' in last_told(llm)
    assert (outcome.status, changes(patches)) == ("verified", [{}, {}])
    assert [word for *_, word in SPEECH.heard(outcome.rendering.output.clip)] == ["green", "blue"]


def test_the_amount_when_the_listener_misses_a_slight_change(llm, listener):  # noqa: F811
    llm.plans({"tool": "volume", "change": "quieter", "strength": "slight"})
    llm.replies.insert(1, {"questions": [level_rubric("Quieter")]})
    outcome, patches = repaired(
        llm, CLIP, "Down a bit", captioner=Chat(Endpoint(listener.url, "scripted"), "captioner")
    )
    assert (outcome.status, changes(patches), len(llm.requests)) == ("verified", [{}, {"scale": 1.6}], 2)
    assert db(outcome.rendering.output.clip.samples) - db(CLIP.samples) == pytest.approx(-7.9, abs=0.1)


def test_the_amount_when_too_little_is_measured_is_not_raised_under_a_limiter(llm):
    llm.plans(*[{"tool": "volume", "change": "louder"}] * 2)
    outcome, patches = repaired(llm, tone(peak=0.85), "Turn it up")
    assert (outcome.status, changes(patches)) == ("incomplete", [{}])
    assert outcome.rendering.plan.steps[0].scale == 1


def test_an_amount_that_was_stated_is_left_to_the_planner(llm):
    llm.plans(*[{"tool": "volume", "change": "louder", "db": 12}] * 2)
    outcome, patches = repaired(llm, tone(peak=0.5), "Up 12 dB")
    assert "should be louder by 12 dB, but it is" in last_told(llm)
    assert (outcome.status, changes(patches)) == ("incomplete", [{}])


def test_the_seed_of_the_one_step_whose_sound_is_not_what_was_asked_for(llm):
    llm.replies += [expects({"reversed": "all"}, {"added": "whistle"})]
    llm.replies += [steps({"tool": "reverse"}, {"tool": "add", "sound": "whistle", "place": {"at_s": 1}})]
    generator = maker(1000, 1000, 3000)  # The step itself draws twice.
    outcome, patches = repaired(llm, tone(400), "Flip in a whistle", sound_maker=generator, event_detector=DETECTOR)
    assert (changes(patches), changes(patches, 1)) == ([{}, {}], [{}, {"redraws": 1}])
    assert (outcome.status, len(llm.requests), len(set(generator.asked))) == ("verified", 1, 9)
    again = Renderer({"audio1": tone(400)}, fakes.context(sound_maker=(other := maker(3000)), event_detector=DETECTOR))
    assert again.render(outcome.rendering.plan).output.clip.sha256 == outcome.rendering.output.clip.sha256
    assert other.asked == generator.asked[6:]  # the saved plan holds the repair
    assert sounds_in(outcome.rendering.output.clip) == ["hum", "whistle"]


def test_when_other_seeds_do_no_better_it_is_the_planners_turn(llm):
    llm.plans(*[{"tool": "add", "sound": "whistle"}] * 2)
    outcome, patches = repaired(llm, tone(400), "A whistle", sound_maker=maker(1000), event_detector=DETECTOR)
    assert 'not recognised as "whistle"' in last_told(llm)
    assert (outcome.status, changes(patches)) == ("incomplete", [{}, {"redraws": 1}])


def test_the_seed_when_only_the_listener_can_tell(llm, listener):  # noqa: F811
    llm.plans({"tool": "add", "sound": "whistle"})
    llm.replies.insert(1, {"questions": [heard_rubric("r1a", "whistle", "Audible")]})
    captioner, lenient = Chat(Endpoint(listener.url, "scripted"), "captioner"), BandDetector(whistle=(800, 3200))
    backends = {"captioner": captioner, "sound_maker": maker(1000, 3000), "event_detector": lenient}
    outcome, patches = repaired(llm, tone(400), "A whistle", **backends)
    assert (outcome.status, changes(patches), len(llm.requests)) == ("verified", [{}, {"redraws": 1}], 2)


def test_the_backend_when_one_separator_takes_the_speech_too(llm):
    def apart(clip, _):
        return (whistle := band(clip, 2500, 3500)), clip.holding(clip.samples - whistle.samples)

    talk = SPEECH.say(*["red", "green", "blue"] * 3)
    clip = summed(talk, placed(tone(3000, 2, peak=0.1), 0.8, talk.duration_s))
    whistling = placed(tone(0, 2).holding(tone(0, 2).samples + 1), 0.8, talk.duration_s).samples
    deaf = fakes.separator(lambda clip, _: [clip.holding(clip.samples * each) for each in (1 - whistling, whistling)])
    backends = {"speech_separator": deaf, "sound_separator": fakes.separator(apart), "event_detector": DETECTOR}
    llm.plans({"tool": "remove", "target": {"sound": "whistle"}})
    outcome, patches = repaired(llm, clip, "No whistle", **backends, **SPEECH.adapters)
    assert (outcome.status, changes(patches), len(llm.requests)) == ("unverified", [{}, {"other_backend": True}], 1)
    output = outcome.rendering.output.clip
    assert (len(SPEECH.heard(output)), present(output, 2800, 3200).sum() < 5) == (9, True)


def test_the_plan_when_the_wrong_tool_did_its_job(llm, listener):  # noqa: F811
    llm.plans({"tool": "reverse"}, MUTE_WHISTLE, expect=UNMEASURED)
    llm.replies.insert(1, {"questions": [GONE]})
    outcome, patches = repaired(llm, CLIP, "No piping", captioner=Chat(Endpoint(listener.url, "scripted"), "captioner"))
    assert (outcome.status, [patch[0].tool for patch in patches]) == ("verified", ["reverse", "volume"])
    assert sounds_in(outcome.rendering.output.clip) == ["hum"]
    assert strongest_hz(part(outcome.rendering.output.clip, 0, 1)) == pytest.approx(400, abs=2)
