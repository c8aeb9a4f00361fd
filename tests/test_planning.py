import jsonschema
import pytest
from agent.planning.narrowing import narrowed, spelled_out
from agent.planning.wording import clauses, named
from signals import noise, rounds, step
from tools.text.retrieval import Index

from agent.planning import amounts, prompts, schemas, splitting
from agent.planning.brief import Brief
from tools.registry import all_tools

DONE = [
    *map(step, ["reverse", "distort", "reverb"]),
    *(step("volume", change="louder"), step("speed", change="faster"), step("pitch", change="lower")),
    *(step("fade", direction="in"), step("sound_like", style="robot")),
]
BRIEF = Brief(("one", "two"), rounds([noise(0.1)] * 3, DONE), all_tools())
EXAMPLES = [(card, *example) for card in BRIEF.cards.values() for example in card.examples.items()]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("mute [8.9s:12.5s]", "8.9 s, 12.5 s"),
        ("from 0:05 to 1:12.5", "5 s, 72.5 s"),
        ("between two and twenty-one seconds", "2 s, 21 s"),
        ("at 1 minute 30 seconds, for 250ms", "90 s, 0.25 s"),
        ("one and a half seconds, then half a second", "1.5 s, 0.5 s"),
        ("-6dB at 1.5 kHz", "6 db, 1500 hz"),
        ("x1.5, or 25 per cent", "1.5 factor, 25 percent"),
        ("three half steps or two whole tones", "3 semitones, 4 semitones"),
        ("up a whole tone, then back by half a semitone", "2 semitones, 0.5 semitones"),
        ("from 1,5 to 2,5 seconds, like a 1950s radio or an 80s phone", "1.5 s, 2.5 s"),
        ("\uff12\uff10\uff05 faster", "20 percent"),
        ("put audio2 after clip 1 and the second one", ""),
        ('replace "5 seconds" in the mp3', ""),
    ],
)
def test_stated_amounts_are_read_with_their_units(text, expected):
    assert ", ".join(str(amount) for amount in amounts.stated(text) if amount.binding) == expected


def test_a_loose_amount_may_be_used_but_need_not_be():
    assert amounts.stated("at the fifth second") == [amounts.Amount(5, "s", binding=False)]
    assert amounts.stated("the second half") == []


def test_an_amount_may_be_restated_but_not_left_out():
    wanted = amounts.stated("25% faster from 2 s for 3 s")
    assert not amounts.unused(wanted, [{"factor": 1.25, "target": {"start_s": 2, "end_s": 5}}])
    assert list(map(str, amounts.unused(wanted, [{"factor": 2, "target": {"start_s": 2}}]))) == ["25 percent", "3 s"]


def test_every_example_is_valid_for_its_tool_and_in_the_whole_schema():
    whole = jsonschema.Draft202012Validator(schemas.patch(BRIEF, ["r2a"]))
    for card, request, arguments in EXAMPLES:
        card.arguments.model_validate({key: value for key, value in arguments.items() if key != "on"})
        whole.validate({"steps": [{"meets": "r2a", "tool": card.name, **arguments}]})
        assert not amounts.unused(amounts.stated(request), arguments), request


def test_a_narrowed_schema_admits_each_example_with_its_keys_in_that_order():
    for card, request, arguments in EXAMPLES:
        schema = narrowed(card, BRIEF, request)
        arguments = {key: value for key, value in spelled_out(card, arguments).items() if key != "on"}
        assert schema, request
        assert jsonschema.Draft202012Validator(schema).is_valid(arguments), request
        assert list(arguments) == [key for key in schema["properties"] if key in arguments], request


def test_a_narrowed_schema_admits_no_number_that_was_not_said_and_requires_those_that_were():
    text = "softer by 4 dB from 1 to 7 s"
    valid = jsonschema.Draft202012Validator(narrowed(BRIEF.cards["volume"], BRIEF, text)).is_valid
    right = {"change": "quieter", "db": 4, "gradual": False, "target": {"start_s": 1, "end_s": 7}}
    assert valid(right)
    for wrong in (right | {"db": 7}, right | {"percent": 4}, {"change": "quieter", "db": 4, "gradual": False}):
        assert not valid(wrong)


@pytest.mark.parametrize(
    ("text", "keys"),
    [
        ("the opening 2 s", [["first_s"]]),
        ("2 s off the end", [["last_s"]]),
        ("seconds 2 to 6", [["start_s", "end_s"]]),
        ("after 0:02", [["start_s"]]),
        ("up to the 2 s mark", [["end_s"]]),
        ("at 2 s, for 3 s", [["start_s", "for_s"]]),
        ("the first 2 s and the last 3 s", [["any_of"]]),
        ("at 2 s", [["start_s"], ["end_s"]]),
    ],
)
def test_a_time_fits_only_the_keys_that_its_wording_allows(text, keys):
    target = narrowed(BRIEF.cards["cut"], BRIEF, text)["properties"]["target"]
    assert [option["required"] for option in target["anyOf"]] == keys


def test_a_narrowed_schema_leaves_no_option_for_a_model_to_invent():
    for name in ("speed", "pitch", "volume", "pan", "echo", "remove_silence"):
        schema = narrowed(BRIEF.cards[name], BRIEF, "do that")
        assert schema["required"] == list(schema["properties"]), name


def test_several_rounds_can_be_undone_at_once_only_if_the_wording_allows():
    third = Brief(("one", "two", "three"), BRIEF.before, BRIEF.tools)
    undo = {text: narrowed(third.cards["undo"], third, text) for text in ("scrap that", "scrap everything")}
    assert ["all" in schema["properties"]["steps"]["items"]["enum"] for schema in undo.values()] == [False, True]


def test_inputs_are_called_by_name_and_times_are_left_alone():
    text = "Put the second audio clip before the first, and Clip 2 at the second second of the first half"
    assert named(text, 2) == "Put audio2 before audio1, and audio2 at the second second of the first half"
    assert named(text, 1) == text


def test_only_an_instruction_with_several_clauses_has_room_for_several_edits():
    assert clauses("Mute it between 2.5 and 3 s.") == 1
    assert clauses("Mute it and flip it") == clauses("Mute it. Flip it.") == 2


def test_a_tool_that_needs_a_time_has_no_narrowed_schema_where_none_is_stated():
    assert [name for name in ("cut", "trim", "mute", "reverse") if narrowed(BRIEF.cards[name], BRIEF, "no dog")] == [
        "reverse"
    ]


def test_the_fixed_part_of_a_prompt_is_the_same_for_every_item():
    other = Brief(("something else",), rounds(noise(0.2)), all_tools())
    assert prompts.for_choosing(BRIEF, BRIEF.choices, True).fixed == prompts.for_choosing(other, ["echo"], True).fixed
    assert prompts.for_choosing(BRIEF).fixed == prompts.for_choosing(other).fixed
    assert prompts.for_clause(BRIEF, "a", [("b", ("echo",))]).fixed == prompts.for_clause(other, "c", []).fixed
    assert prompts.for_patch(BRIEF, []).fixed == prompts.for_patch(other, []).fixed


@pytest.mark.parametrize(
    ("tool", "text", "target"),
    [
        ("volume", "Lift the voice above the banjo", {"each": "speech"}),
        ("remove", "Take the gull out from under the talking", {"sound": "gull"}),
        ("remove", "I want the speech without the banjo", {"sound": "banjo"}),
        ("extract", "I want the speech without the banjo", {"each": "speech"}),
        ("extract", "Give me the speech from the woman", {"speaker": "woman"}),
        ("remove", 'Make "kettle" disappear from the sentence', {"words": "kettle"}),
        ("remove", "First erase the gull", {"sound": "gull"}),
        ("remove", "I got a complaint about the gull. Take it out", {"sound": "gull"}),
        ("volume", "Turn the zither down", {"sound": "zither"}),
        ("remove", 'Drop "kettle" as well as the gull', {"any_of": [{"sound": "gull"}, {"words": "kettle"}]}),
    ],
)
def test_what_a_target_is_heard_against_is_not_offered_as_the_target(tool, text, target):
    assert schemas.only_value(narrowed(BRIEF.cards[tool], BRIEF, text)["properties"]["target"]) == target


@pytest.mark.parametrize(
    ("tool", "text", "key", "value"),
    [
        ("volume", "Gain of -7 dB", "change", "quieter"),
        ("pitch", "Shift it +5 semitones", "change", "higher"),
        ("speed", "Play it at 70%", "to_percent", 70),
        ("speed", "Play it 70% faster", "percent", 70),
        ("swap", "Switch the man and the woman", "other", {"speaker": "woman"}),
    ],
)
def test_what_the_wording_settles_is_not_left_to_the_model(tool, text, key, value):
    schema = narrowed(BRIEF.cards[tool], BRIEF, text)
    assert key in schema["required"]
    assert schemas.only_value(schema["properties"][key]) == value


def test_a_tool_is_not_offered_with_less_than_any_of_its_examples_has():
    assert not narrowed(BRIEF.cards["swap"], BRIEF, 'Lose the word "kettle"')
    assert not narrowed(BRIEF.cards["fit_duration"], Brief(("a",), rounds(noise(0.1)), all_tools()), "Lose the gull")


def test_examples_are_found_by_what_is_asked_and_not_by_the_noun():
    nouns = ["gull", "kettle", "drill", "goat"]
    texts = [f"soften the {noun}" for noun in nouns] + ["add the loud rooster crow", "add a gull", "add a kettle"]
    labels = ["volume"] * 4 + ["add"] * 3
    best = Index(texts, labels).best("soften the rooster")
    assert [labels[index] for index, _ in best] == ["volume"] * 3 + ["add"] * 3


@pytest.mark.parametrize(
    ("text", "cores"),
    [
        ("Make it muffled and 3 dB louder.", ["Make it muffled", "3 dB louder"]),
        ("Play it in reverse, and 1.5x faster", ["Play it in reverse", "1.5x faster"]),
        ("Make the dog muffled and 3 dB louder.", ["Make the dog muffled and 3 dB louder"]),
    ],
)
def test_a_second_edit_without_a_verb_is_split_off_unless_that_loses_its_target(text, cores):
    assert [part.core for part in splitting.parts(text)] == cores
