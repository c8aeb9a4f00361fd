"""The planner's prompts and schemas, against the grammar engine that vLLM uses."""

import json
from dataclasses import replace
from functools import cache

import pytest
from replies import expects
from signals import noise, rounds, step

from agent.config import Guidance
from agent.planner import prompts, replies, schemas
from agent.planner.conversation import compact
from agent.planner.observation import Observation
from tools.backends import capabilities
from tools.backends.client import Worker
from tools.inspections import inspections
from tools.registry import all_tools

WORKERS = {name: Worker(adapter="", port=0) for name in vars(capabilities).values() if isinstance(name, str)}
DONE = rounds([noise(0.1)] * 3, [step("reverse"), step("volume", change="louder")])
OBSERVATION = Observation(("one", "two"), DONE, all_tools(), inspections=inspections(WORKERS))
SCHEMAS = {
    "rubric": schemas.rubric(OBSERVATION, True),
    "plan": schemas.patch(OBSERVATION, True, True),
    "review": schemas.review(OBSERVATION, True),
    "questions": schemas.questions(["r2a", "rest"]),
}


@cache
def grammar(name):
    import xgrammar

    compiler = xgrammar.GrammarCompiler(xgrammar.TokenizerInfo([]))
    return compiler.compile_json_schema(json.dumps(SCHEMAS[name]), any_whitespace=False, separators=(",", ":"))


def can_write(name, reply):
    import xgrammar

    matcher = xgrammar.GrammarMatcher(grammar(name), terminate_without_stop_token=True)
    return matcher.accept_string(reply if isinstance(reply, str) else compact(reply)) and matcher.is_terminated()


@pytest.mark.parametrize(("name", "parse"), [("rubric", replies.rubric), ("plan", replies.patch)])
def test_every_example_in_a_prompt_can_be_written_and_is_understood(name, parse):
    for example in prompts.examples(name):
        assert can_write(name, example["reply"]), example["reply"]
        assert parse(json.loads(example["reply"]), OBSERVATION)


def test_every_example_in_the_full_manual_can_be_written():
    manual = prompts.for_plan(OBSERVATION, None).fixed[0]["content"].splitlines()
    shown = [(line.partition("(")[0], json.loads(line.rpartition('" = ')[2])) for line in manual if '" = {' in line]
    assert len(shown) > 10
    for tool, arguments in shown:
        assert can_write("plan", {"steps": [{"tool": tool, **arguments}]}), (tool, arguments)


@pytest.mark.parametrize(
    "target",
    [
        {"after": "gong", "before": "siren"},
        {"before": "siren", "after": "gong"},
        {"sound": "gong", "input": "audio2"},
        {"input": "audio2", "sound": "gong"},
        {"words": 'the "best" one'},
    ],
)
def test_two_keys_of_a_target_can_be_written_in_either_order_and_a_string_may_hold_a_quote(target):
    assert can_write("plan", {"steps": [{"tool": "remove", "target": target}]})
    assert can_write("rubric", expects({"removed": target}) | {"meaning": 'Lose "it".'})


def test_the_other_replies_can_be_written():
    question = {"about": "r2a", "question": 'Is "no" said?', "right": "Yes", "wrong": ["No"], "measure": "said"}
    assert can_write("questions", {"questions": [question | {"words": "no"}]})
    assert can_write("review", {"reason": 'It says "no".', "right": False})
    assert can_write("review", {"inspect": [{"tool": "search", "topic": "rain"}]})
    assert can_write("plan", {"reason": "I misread it."} | expects({"reversed": "all"}))


def test_what_is_no_step_cannot_be_written():
    for wrong in ({"tool": "paint"}, {"tool": "volume"}, {"tool": "undo", "steps": ["s9"]}):
        assert not can_write("plan", {"steps": [wrong]})


def test_every_example_of_a_tool_is_valid_for_it():
    for spec in OBSERVATION.specs.values():
        for arguments in spec.examples.values():
            spec.arguments.model_validate({key: value for key, value in arguments.items() if key != "on"})


@pytest.mark.parametrize("guidance", [Guidance(), Guidance(full_manual=False)])
def test_the_fixed_part_of_a_prompt_is_the_same_for_every_item(guidance):
    one = replace(OBSERVATION, guidance=guidance)
    other = replace(one, instructions=("something else",), before=rounds(noise(0.2)))
    assert prompts.for_rubric(one).fixed == prompts.for_rubric(other).fixed
    assert prompts.for_plan(one, None).fixed == prompts.for_plan(other, None).fixed
