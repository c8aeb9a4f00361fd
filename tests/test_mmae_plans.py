"""The plan language can say what people ask for: plans for a random draw of MMAE's instructions."""

import json
import random
from types import SimpleNamespace

import fakes
import pytest
from fakes import BandDetector, ToneSpeech, band, present, summed
from harness import ROOT
from signals import db, failures, noise, part, rounds, shared, tone

from agent import config
from agent.plan.steps import ADJUST, UNDO, Plan, Proposal
from agent.planner.directives import DIRECTIVES
from tools.registry import offered

STORED = json.loads((ROOT / "scripts/mmae_plans.json").read_text("utf-8"))
EXPRESSED = {line: entry for line, entry in STORED["plans"].items() if "rounds" in entry}


def patches(line):
    return [[Proposal(meets="r1a", **step) for step in steps] for steps in EXPRESSED[line]["rounds"]]


@pytest.fixture(scope="module")
def specs():
    return offered(config.load("gpu")[0].backends) | {name: DIRECTIVES[name] for name in (UNDO, ADJUST)}


@pytest.mark.parametrize("line", EXPRESSED)
def test_a_plan_is_valid_and_points_only_at_what_is_there(specs, line):
    plan, inputs = Plan(), {f"audio{n + 1}" for n in range(EXPRESSED[line]["inputs"])}
    for number, patch in enumerate(patches(line), 1):
        for proposal in patch:
            specs[proposal.tool].arguments.model_validate(proposal.args)
        plan = plan.patched(patch, number)
        for index, step in enumerate(plan.steps):
            assert step.reads <= inputs | {earlier.id for earlier in plan.steps[:index]}
        assert not plan.unheard()
    assert inputs <= {plan.output}.union(*(step.reads for step in plan.steps))


def test_the_count_in_the_docs_is_that_of_the_file():
    assert all(("rounds" in entry) != ("inexpressible" in entry) for entry in STORED["plans"].values())
    assert f"{len(EXPRESSED)} of {len(STORED['plans'])}" in (ROOT / "docs/results.md").read_text("utf-8")


def test_the_draw_is_the_seeded_one_from_the_tuning_half():
    lines = shared("mmae/instructions.jsonl").read_bytes().splitlines()
    drawn = sorted(random.Random(STORED["seed"]).sample(range(0, len(lines), 2), 60))
    assert list(map(int, STORED["plans"])) == drawn
    for index in drawn:
        asked, entry = json.loads(lines[index]), STORED["plans"][str(index)]
        assert entry["complexity"] == asked["complexity"]
        assert "inexpressible" in entry or len(entry["rounds"]) == len(asked["rounds"])
        assert not any(text in json.dumps(entry, ensure_ascii=False) for text in asked["rounds"])
    assert len({entry["complexity"] for entry in STORED["plans"].values()}) == 6


def test_a_swell_ends_at_the_old_level():
    rendering = rounds(clip := noise(), *patches("128"))
    output = rendering.output.clip
    assert not failures(rendering)
    assert db(part(output, 0, 0.2)) - db(clip.samples) < -18 < -2 < db(part(output, 1.85, 1.95)) - db(clip.samples)


def test_a_new_sound_bridges_two_inputs():
    maker = SimpleNamespace(make=lambda duration_s, **_: tone(3000, duration_s))
    context = fakes.context(sound_maker=maker, event_detector=BandDetector(sizzling=(2800, 3200)))
    output = rounds([tone(400, 1), tone(700, 1)], *patches("300"), context=context).output.clip
    found = [fakes.times(present(output, hz - 50, hz + 50, 0.05)) for hz in (400, 3000, 700)]
    assert found == [[pytest.approx(time, abs=0.05)] for time in [(0, 1), (1, 2.8), (3, 4)]]  # it ends softly


def test_everything_but_one_source_is_slowed():
    def apart(clip, _):
        return (voice := band(clip, 100, 1500)), clip.holding(clip.samples - voice.samples)

    speech = ToneSpeech("a", "b")
    talk = speech.say(*"ababab")
    backends = {"speech_separator": fakes.separator(apart), "event_detector": BandDetector(music=(2800, 3200))}
    clip = summed(talk, tone(3000, talk.duration_s, peak=0.1))
    output = rounds(clip, *patches("138"), context=fakes.context(**backends, **speech.adapters)).output.clip
    assert speech.heard(output)[-1][1] == pytest.approx(1.35 * speech.heard(clip)[-1][1], abs=0.1)
    assert fakes.times(present(output, 2800, 3200, 0.03)) == [pytest.approx((0, clip.duration_s), abs=0.1)]
