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


def test_parts_that_the_request_calls_by_their_names_need_no_second_opinion(llm):
    llm.replies += [reads({"remove": {"said": "the buzz and the whistle", "is": ["buzz", "whistle"]}})]
    assert (told(llm, "Lose the buzz and the whistle", SCENE).status, len(llm.requests)) == ("verified", 1)
