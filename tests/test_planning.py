"""The planner's prompts and schemas, against the grammar engine that vLLM uses."""

import json
from dataclasses import replace
from functools import cache

import fakes
import pytest
import xgrammar
from replies import reads
from signals import noise, rounds, step
from test_judging import LISTENERS, SCENE

from agent.config import Guidance
from agent.outcomes.kind import all_kinds
from agent.planner import examples, grammar, prompts, replies
from agent.planner.conversation import Preventable, compact
from agent.planner.observation import Observation
from agent.planner.targets import Converter
from tools.backends import capabilities
from tools.backends.client import Worker
from tools.edit import Edit
from tools.errors import ToolError
from tools.inspections import inspections
from tools.registry import Tool, all_tools
from tools.scene.target import Target

WORKERS = {name: Worker(adapter="", port=0) for name in vars(capabilities).values() if isinstance(name, str)}
DONE = rounds([noise(0.1)] * 3, [step("reverse"), step("volume", change="louder"), step("reverse")])
FULL = Observation(("one", "two"), DONE, all_tools(), inspections=inspections(WORKERS))
BRIEF = Guidance(full_manual=False)


def asked(instruction, clip=SCENE):
    context = fakes.context(**LISTENERS)
    return Observation((instruction,), rounds(clip, context=context), all_tools(), context, BRIEF)


@cache
def compiled(schema):
    compiler = xgrammar.GrammarCompiler(xgrammar.TokenizerInfo([]))
    return compiler.compile_json_schema(schema, any_whitespace=False, separators=(",", ":"))


def can_write(schema, reply):
    matcher = xgrammar.GrammarMatcher(compiled(json.dumps(schema)), terminate_without_stop_token=True)
    return matcher.accept_string(reply if isinstance(reply, str) else compact(reply)) and matcher.is_terminated()


def test_every_example_can_be_written_and_quotes_its_own_request():
    shown = [(each.request, json.loads(each.reply)) for each in examples.fixed("reading")]
    shown += [(request, reads(written)) for kind in all_kinds().values() for request, _, written in kind.examples]
    schema = grammar.reading(FULL)
    schema["$defs"]["Target"]["anyOf"].append(grammar.obj({"said": grammar.TEXT, "is": grammar.array(grammar.TEXT)}))
    for request, reply in shown:
        assert can_write(schema, reply), reply
        if "keep_unchanged" not in compact(reply):
            observation = replace(FULL, instructions=("one", request), guidance=BRIEF)
            reading = replies.reading(reply, Converter(observation))
            assert reading.patch or reading.answer or reading.refusal
            assert not any("None" in each.text or "{" in each.text for each in reading.outcomes)
            for proposal in reading.patch:
                FULL.specs[proposal.tool].arguments.model_validate(proposal.args)


def test_every_tool_is_on_a_route_and_its_example_can_be_written_as_a_step():
    assert not examples.unrouted(FULL)
    for spec in all_tools().values():
        own = {"steps": [examples.step(spec, next(iter(spec.examples.values())))]}
        assert can_write(grammar.revision(FULL, False, False), own), own


def test_a_tool_that_is_added_reaches_a_small_planner():
    def invert(edit: Edit, target: Target | None = None): ...

    shown = {"Flip the polarity": {}, "Invert the first 2 s": {"target": {"first_s": 2}}}
    tool = Tool("invert", "Invert the polarity.", invert, shown, invert, (), False)
    observation = replace(asked("Invert the first 2 s of it"), tools={**all_tools(), "invert": tool})
    prompt = prompts.for_reading(observation)
    assert "invert(target?) Invert the polarity." in prompt.fixed[0]["content"]
    example = prompt.variable[-2]["content"]
    assert can_write(grammar.reading(observation), example)
    (proposal,) = replies.reading(json.loads(example), Converter(observation)).patch
    assert (proposal.tool, proposal.args, proposal.chosen_by) == ("invert", {"target": {"first_s": 2}}, "planner")


@pytest.mark.parametrize(
    "outcome",
    [
        {"paint": "all"},
        {"remove": "siren"},
        {"remove": {"said": "it", "is": ["siren"]}},
        {"remove": {"sound": "buzz", "words": "red"}},
        {"remove": {"first": ["2 s", 2, "s"], "last": ["2 s", 2, "s"]}},
        {"remove": {"first": ["3 s", 3, "s"]}},
        {"louder": "all", "by": 3},
        {"louder": "all", "by": ["25%", 25, "semitones"]},
        {"louder": "left channel"},
        {"undo": "s1"},
        {"reverse": "audio1"},
        {"insert_clip": "all", "at": "end"},
    ],
)
def test_nonsense_cannot_be_written(outcome):
    schema = grammar.reading(asked("Raise the buzz by 25% for 2 s"))
    assert can_write(schema, reads({"louder": {"said": "the buzz", "is": ["buzz"]}, "by": ["25%", 25, "%"]}))
    assert not can_write(schema, reads(outcome))


@pytest.mark.parametrize(
    "outcome",
    [
        {"remove": {"sound": "buzz", "words": "red"}},
        {"remove": {"first_s": 2}},
        {"remove": {"first": ["3 s", 3, "s"]}},
        {"louder": "all", "by": 3},
        {"louder": "all", "by": ["", 3, "dB"]},
        {"faster": "all", "to": ["25%", 25, "%"]},
        {"swap": [[], None]},
    ],
)
def test_nonsense_from_a_server_with_no_grammar_is_refused(outcome):
    with pytest.raises((ToolError, ValueError)):
        replies.reading(reads(outcome), Converter(asked("Raise the buzz by 25% for 2 s")))


@pytest.mark.parametrize(
    ("outcome", "arguments"),
    [
        ({"faster": "all", "by": ["25%", 0.25, "x"]}, {"factor": 1.25}),
        ({"faster": "all", "by": ["by half", 0.5, "x"]}, {"factor": 1.5}),
        ({"slower": "all", "by": ["twice", 2, "x"]}, {"factor": 0.5}),
        ({"slower": "all", "to": ["0,8x", 0.8, "x"]}, {"factor": 0.8}),
        ({"faster": "all", "to": ["120", 120, "BPM"], "was": ["96", 96, "BPM"]}, {"factor": 1.25}),
        ({"louder": "all", "by": ["-6 dB", 6, "dB"]}, {"change": "quieter", "db": 6}),
        ({"quieter": "all", "by": ["六分贝", 6, "dB"]}, {"change": "quieter", "db": 6}),
        ({"quieter": "all", "to": ["50%", 50, "%"]}, {"change": "quieter", "db": 6.02}),
        ({"quieter": "all", "by": ["a touch", "a little"]}, {"strength": "slight"}),
        ({"pitch_up": "all", "by": ["a perfect fifth", 5, "semitones"]}, {"semitones": 7}),
        ({"pitch_up": "all", "by": ["three half steps", 3, "tones"]}, {"semitones": 3}),
        ({"pitch_down": "all", "by": ["two octaves", 2, "octaves"]}, {"change": "lower", "semitones": 24}),
        (
            {"mute": {"from": ["1:05", 1.05, "min"], "to": ["00:01:07,500", 7.5, "s"]}},
            {"target": {"start_s": 65, "end_s": 67.5}},
        ),
        ({"keep_only": {"first": ["500 ms", 0.5, "ms"]}}, {"keep": {"first_s": 0.5}}),
        ({"keep_only": {"first": ["2 and a half seconds", 2.5, "s"]}}, {"keep": {"first_s": 2.5}}),
        ({"mute": {"between": ["3s", "6s"]}}, {"target": {"start_s": 3, "end_s": 6}}),
        ({"mute": {"between": ["2", "3 minutes"]}}, {"target": {"start_s": 120, "end_s": 180}}),
        ({"mute": {"from": ["second 2", 2, "s"], "to": ["second 2", 8, "s"]}}, {"target": {"start_s": 2, "end_s": 8}}),
        ({"add_sound": "beep", "at": ["1.5 s", 1.5, "s"], "during": "speech"}, {"during": None}),
        ({"repeat": {"last": ["two bars", 2, "bars"]}}, {"target": {"bars": [-2, -1]}}),
    ],
)
def test_code_checks_a_quoted_amount_and_does_the_arithmetic(outcome, arguments):
    observation = asked(compact(outcome))
    (proposal,) = replies.reading(reads(outcome), Converter(observation)).patch
    assert {key: proposal.args.get(key) for key in arguments} == arguments


def test_a_small_planner_begins_its_meaning_with_a_verb_that_can_be_used():
    observation = asked("Boost it")
    schema = grammar.reading(observation, openings=examples.openings(observation))
    meanings = ["Make all louder, by 六 dB.", "Boost the volume.", "Undo s1.", "Join audio1, then audio2."]
    assert [can_write(schema, reads({"louder": "all"}) | {"meaning": each}) for each in meanings] == [1, 0, 0, 0]
    assert {"Undo ", "Join "} <= set(examples.openings(replace(FULL, guidance=BRIEF)))


@pytest.mark.parametrize(
    ("wrong", "right"),
    [
        ({"remove": "all"}, {"remove": "pauses"}),
        ({"louder": {"from": ["it", 1, "s"]}}, {"louder": "all"}),
        ({"move": "all", "to": "end"}, {"move": {"sound": "buzz"}, "to": "end"}),
        ({"bleep": {"words": "red", "before": "buzz", "during": "buzz"}}, {"bleep": {"words": "red"}}),
        ({"bleep": {"words": "red", "before": "speech"}}, {"bleep": {"words": "red"}}),
    ],
)
def test_nonsense_that_was_written_once_cannot_be_written_again(wrong, right):
    observation = asked("Edit it")
    with pytest.raises(Preventable) as refusal:
        replies.reading(reads(wrong), Converter(observation))
    schema = refusal.value.tighten(grammar.reading(observation))
    assert can_write(schema, reads(right)) and not can_write(schema, reads(wrong))


def test_a_small_planner_that_undoes_only_some_steps_of_a_request_is_doubted():
    brief = replace(FULL, guidance=Guidance(full_manual=False, review=False))
    readings = [replies.reading(reads({"undo": steps}), Converter(brief)) for steps in ("s2", "all")]
    assert [bool(each.doubts) for each in readings] == [True, False]
    assert not replies.reading(reads({"undo": "s2"}), Converter(FULL)).doubts


def test_the_other_replies_can_be_written():
    question = {"about": "r2a", "question": 'Is "no" said?', "right": "Yes", "wrong": ["No"], "measure": "said"}
    assert can_write(grammar.questions(["r2a", "rest"]), {"questions": [question | {"words": "no"}]})
    assert can_write(grammar.review(FULL, True), {"reason": 'It says "no".', "right": False})
    assert can_write(grammar.review(FULL, True), {"inspect": [{"tool": "search", "topic": "rain"}]})
    assert can_write(grammar.revision(FULL, False, True), {"reason": "I misread it."} | reads({"reverse": "all"}))
    assert can_write(grammar.second_opinion(["dog"]), {"fits": []})


@pytest.mark.parametrize("guidance", [Guidance(), BRIEF])
def test_the_fixed_part_of_a_prompt_is_the_same_for_every_item(guidance):
    one = replace(FULL, guidance=guidance)
    other = replace(one, instructions=("something else",), before=rounds(noise(0.2)))
    assert prompts.for_reading(one).fixed == prompts.for_reading(other).fixed
