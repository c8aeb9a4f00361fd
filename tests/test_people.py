"""What a person gets: no damage, a second opinion on what they described, rival readings, and measured answers."""

import fakes
import numpy as np
from replies import reads
from signals import db, noise
from test_judging import LISTENERS, SCENE

from agent import loop
from agent.config import Guidance
from agent.outcomes.kind import all_kinds
from agent.plan.steps import Plan
from agent.planner.conversation import Conversation
from agent.planner.planner import LanguagePlanner
from agent.render import Renderer, finished
from tools.backends.llm.chat import Chat, Endpoint

CLIP = noise(2)
SOFTER = {"quieter": "all", "by": ["6 dB", 6, "dB"]}


def told(llm, instruction, clip=CLIP, events=None, **options):
    events = [] if events is None else events
    renderer = Renderer({"audio1": clip}, fakes.context(events, **(LISTENERS if clip is SCENE else {})))
    chat = Chat(Endpoint(llm.url, "scripted"), "planner")
    conversation = Conversation(chat, renderer.meter, events.append, 0, 200, 2)
    planner = LanguagePlanner(conversation, Guidance(full_manual=False, review=False))
    return finished(loop.one_round(renderer.render(Plan()), [instruction], planner, renderer, **options))


def heard(result):
    return [hz for hz in (3000, 5000) if fakes.present(result.rendering.output.clip, hz - 200, hz + 200).sum() > 20]


def test_a_part_that_went_wrong_is_left_out_for_a_person_and_can_still_be_had(llm, monkeypatch):
    monkeypatch.setattr(all_kinds()["reverse"], "route", lambda own, _: own.call("echo"))
    llm.replies += [reads({"reverse": "all"}, SOFTER)] * 2
    result = told(llm, "Flip it, 6 dB down", for_person=True)
    assert np.allclose(result.rendering.output.clip.samples, CLIP.samples * 10 ** (-6 / 20), atol=1e-5)
    assert (result.status, result.holds) == ("incomplete", ["The whole audio should be quieter by 6 dB"])
    assert result.doubts[0].startswith("Left out: The whole audio should run backwards, but")
    for whole in (result.whole_attempt, told(llm, "Flip it, 6 dB down")):
        assert (whole.status, [step.tool for step in whole.rendering.plan.steps]) == ("incomplete", ["echo", "volume"])


def test_the_part_that_harmed_something_else_is_found(llm, monkeypatch):
    monkeypatch.setattr(
        all_kinds()["mute"], "route", lambda own, _: own.model_copy(update={"target": wide}).call("mute")
    )
    wide = all_kinds()["mute"].model_validate({"target": {"first_s": 1.5}}).target
    llm.replies += [reads(SOFTER, {"mute": {"first": ["1 s", 1, "s"]}})]
    result = told(llm, "6 dB down, mute the first 1 s", for_person=True)
    assert [step.tool for step in result.rendering.plan.steps] == ["volume"]


def test_when_everything_went_wrong_a_person_keeps_their_audio(llm, monkeypatch):
    monkeypatch.setattr(all_kinds()["reverse"], "route", lambda own, _: own.call("echo"))
    llm.replies += [reads({"reverse": "all"})]
    result = told(llm, "Flip it", for_person=True)
    assert (result.status, result.rendering.output.clip.sha256) == ("incomplete", CLIP.sha256)


def test_a_stated_figure_is_not_taken_for_a_vague_amount(llm):
    llm.replies += [reads({"slower": "all", "to": ["80", "a lot"]}), reads({"slower": "all", "to": ["80", 80, "%"]})]
    result = told(llm, "Play it at 80 % of the speed")
    assert (result.status, round(result.rendering.output.clip.duration_s, 1)) == ("verified", 2.5)


def test_an_amount_that_falls_short_is_still_delivered(llm):
    hot = CLIP.holding(CLIP.samples * 0.7 / CLIP.peak)
    llm.replies += [reads({"louder": "all", "by": ["20 dB", 20, "dB"]})]
    result = told(llm, "Up 20 dB", hot, for_person=True)
    assert (result.status, result.whole_attempt) == ("incomplete", None)
    assert db(result.rendering.output.clip.samples) > db(hot.samples) + 2


def test_a_listed_part_is_not_taken_for_one_that_is_absent(llm):
    llm.replies += [reads({"remove": {"said": "the siren", "is": ["whistle"]}}), {"fits": []}]
    result = told(llm, "Lose the siren", SCENE)
    assert "Lose" not in llm.requests[1]["messages"][-1]["content"]
    assert (result.status, result.rendering.output.clip.sha256) == ("failed", SCENE.sha256)
    assert all(name in result.doubts[0] for name in ("siren", "whistle", "buzz"))


def test_opinions_that_differ_are_a_doubt_and_a_person_may_choose_the_rival(llm):
    llm.replies += [reads({"remove": {"said": "the shrill one", "is": ["whistle"]}}), {"fits": ["buzz"]}]
    result = told(llm, "Lose the shrill one", SCENE)
    assert (result.status, heard(result)) == ("unverified", [5000])
    assert result.doubts == ['"the shrill one" may be the whistle, or the buzz.']
    chosen = told(llm, "Lose the shrill one", SCENE, reading=result.rivals[0])
    assert (chosen.status, heard(chosen), len(llm.requests)) == ("verified", [3000], 2)


def test_opinions_that_agree_verify_and_a_part_called_by_its_name_needs_none(llm):
    llm.replies += [reads({"remove": {"said": "the shrill one", "is": ["whistle"]}}), {"fits": ["whistle"]}]
    llm.replies += [reads({"remove": {"said": "the buzzing", "is": ["buzz"]}})]
    assert [told(llm, f"Lose {it}", SCENE).status for it in ("the shrill one", "the buzzing")] == ["verified"] * 2
    assert len(llm.requests) == 3


def test_a_question_is_answered_from_measurements_and_an_invented_figure_is_refused(llm):
    measures = [{"when": {"sound": "whistle"}}, {"how_long": [{"sound": "buzz"}, {"sound": "siren"}]}]
    llm.replies += [{"meaning": "Asks.", "answer": "At 7.25 s."}, {"meaning": "Asks.", "measure": measures}]
    result = told(llm, "When is the whistle, and how long are the buzz and the siren?", SCENE)
    whistle, buzz, siren = result.readings[0].answer.splitlines()
    times = [float(word) for word in whistle.replace("-", " ").split() if word[0].isdigit()]
    assert np.allclose(times, [1, 2], atol=0.1)
    assert (result.status, "is heard" in siren) == ("answered", True)
    assert abs(float(buzz.split()[-2]) - 1) < 0.15
    assert "7.25 was not measured" in llm.requests[1]["messages"][-1]["content"]


def test_an_amount_that_the_planner_understood_and_then_forgot_is_asked_for_and_else_doubted(llm):
    forgetful = reads({"reverse": "all"}) | {"meaning": "Reverse all, and make it quieter by 6 dB."}
    llm.replies += [forgetful, forgetful | reads({"reverse": "all"}, SOFTER), forgetful, forgetful]
    assert len(told(llm, "Flip it, 6 dB down").holds) == 2
    result = told(llm, "Flip it, 6 dB down")
    assert (result.status, "6 dB" in result.doubts[0]) == ("unverified", True)


def test_an_amount_whose_quotation_holds_none_is_dropped(llm):
    llm.replies += [reads({"quieter": "all", "by": ["please", 1, "dB"]})]
    assert db(told(llm, "Softer please").rendering.output.clip.samples) < db(CLIP.samples) - 8


def test_to_remove_one_part_and_keep_another_leaves_the_third(llm):
    llm.replies += [reads({"remove": {"sound": "whistle"}}, {"keep_only": "speech"})]
    result = told(llm, "Lose the whistle and keep the talk", SCENE)
    assert (result.status, heard(result)) == ("verified", [5000])


def test_words_that_were_taken_for_their_speaker_are_edited_alone_with_a_doubt(llm):
    llm.replies += [reads({"remove": {"said": "green", "is": ["speaker"]}})]
    result = told(llm, "Lose 'green'", SCENE)
    assert (result.status, result.readings[0].meaning) == ("unverified", '"green" should be gone.')
    assert [each.outcomes[0].target.words for each in result.rivals] == [None]


def test_an_outcome_that_is_the_opposite_of_the_planners_own_sentence_follows_the_sentence_in_doubt(llm):
    llm.replies += [reads({"louder": "all"}) | {"meaning": "Make all quieter."}]
    result = told(llm, "Lower it")
    assert (result.status, db(result.rendering.output.clip.samples) < db(CLIP.samples) - 8) == ("unverified", True)
