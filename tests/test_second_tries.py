"""A slip of a small planner that a tighter grammar can rule out."""

from replies import reads
from test_people import SCENE, told
from test_planning import can_write


def schema_of(request):
    return request["response_format"]["json_schema"]["schema"]


def test_a_forgotten_outcome_is_asked_for_by_a_grammar_that_needs_one_more(llm):
    louder, quieter = {"louder": "whistle", "by": ["3", 3, "dB"]}, {"quieter": "buzz", "by": ["8", 8, "dB"]}
    meaning = {"meaning": "The whistle is louder by 3 dB, and the buzz quieter by 8 dB."}
    llm.replies += [reads(louder) | meaning, reads(louder, quieter) | meaning]
    outcome = told(llm, "Whistle up 3, buzz down 8", SCENE)
    first, second = llm.requests
    assert (outcome.status, len(outcome.rendering.plan.steps), first["messages"]) == ("verified", 2, second["messages"])
    one = {"louder": "all"}
    assert [can_write(schema_of(each), reads(one)) for each in llm.requests] == [True, False]
    assert can_write(schema_of(second), reads(one, one))


def test_a_part_that_is_described_in_the_planners_own_words_must_be_quoted(llm):
    own, quoted = (reads({"remove": {"said": said, "is": ["whistle"]}}) for said in ("the whistle", "a referee blows"))
    llm.replies += [own, quoted, {"fits": ["whistle"]}]
    assert told(llm, "Lose what a referee blows", SCENE).status == "verified"
    assert [can_write(schema_of(llm.requests[1]), each) for each in (own, quoted)] == [False, True]
    assert not can_write(schema_of(llm.requests[1]), reads({"remove": {"said": "a referee blows", "is": ["buzz"]}}))


def test_parts_that_the_request_calls_by_their_names_need_no_second_opinion(llm):
    llm.replies += [reads({"remove": {"said": "the buzz and the whistle", "is": ["buzz", "whistle"]}})]
    assert (told(llm, "Lose the buzz and the whistle", SCENE).status, len(llm.requests)) == ("verified", 1)


def test_an_outcome_that_is_not_the_one_in_the_planners_sentence_is_asked_for_again_or_doubted(llm):
    wrong, right = (reads({kind: "all"}) | {"meaning": "Make all quieter."} for kind in ("reverse", "quieter"))
    llm.replies += [wrong, right, wrong, wrong]
    assert [told(llm, "Soften it", SCENE).status for _ in range(2)] == ["verified", "unverified"]
    assert [can_write(schema_of(llm.requests[1]), each) for each in (wrong, right)] == [False, True]


def test_a_spoken_word_that_has_no_outcome_is_asked_for_and_the_padding_is_not_kept(llm):
    meaning, reverse = {"meaning": "Reverse all, and remove the word red."}, {"reverse": "all"}
    llm.replies += [reads(reverse) | meaning, *[reads(reverse, {"louder": "all"}) | meaning] * 2]
    outcome = told(llm, "Backwards, and without red", SCENE)
    assert (outcome.status, [step.tool for step in outcome.rendering.plan.steps]) == ("unverified", ["reverse"])


def test_how_a_dropped_outcome_describes_its_part_costs_no_second_try(llm):
    buzz = {"keep_only": {"said": "the low drone", "is": ["buzz"]}}
    llm.replies += [reads({"remove": {"said": "the whistle", "is": ["whistle"]}}, buzz)]
    assert (told(llm, "Lose the whistle", SCENE).status, len(llm.requests)) == ("verified", 1)


def test_a_second_opinion_that_names_fewer_of_the_parts_is_followed_with_a_doubt(llm):
    llm.replies += [reads({"remove": {"said": "the shrill one", "is": ["buzz", "whistle"]}}), {"fits": ["whistle"]}]
    outcome = told(llm, "Lose the shrill one", SCENE)
    (step,) = outcome.rendering.plan.steps
    assert (outcome.status, step.args["target"]["name"]) == ("unverified", "whistle")


def test_outcomes_that_a_sentence_of_one_clause_does_not_have_are_left_out(llm):
    paddings = [{"remove": "all"}, {"louder": "all"}, {"remove": "pauses"}]
    for padding, status in zip(paddings, ["verified", "unverified", "unverified"], strict=True):
        llm.replies += [reads({"remove": "buzz"}, padding) | {"meaning": "Remove the buzz."}]
        outcome = told(llm, "Lose the buzz", SCENE)
        assert (outcome.status, [step.tool for step in outcome.rendering.plan.steps]) == (status, ["remove"])


def test_a_condition_that_the_planners_sentence_leaves_open_is_doubted(llm):
    meanings = ["Remove the buzz if it comes first.", "Remove the buzz as if it had never been."]
    llm.replies += [reads({"remove": "buzz"}) | {"meaning": each} for each in meanings]
    assert [told(llm, "Lose the buzz", SCENE).status for _ in meanings] == ["unverified", "verified"]


def test_a_second_opinion_that_nothing_fits_is_followed_for_a_name_and_not_for_a_riddle(llm):
    for said, status in (("the kettle", "failed"), ("what every referee blows during matches", "unverified")):
        llm.replies += [reads({"remove": {"said": said, "is": ["whistle"]}}), {"fits": []}]
        assert told(llm, f"Lose {said}", SCENE).status == status
