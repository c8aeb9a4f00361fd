"""The planner's language can say what people ask for: readings of a random draw of MMAE's instructions."""

import json
import random
from types import SimpleNamespace

import fakes
import harness
import pytest
from fakes import BandDetector, ToneSpeech, band, present, summed
from harness import ROOT
from replies import reads
from signals import db, noise, part, shared, tone
from test_planning import FULL, can_write

from agent.config import Guidance
from agent.plan.steps import CANNOT, Plan
from agent.planner import grammar, replies
from agent.planner.conversation import compact
from agent.planner.observation import Observation
from agent.planner.targets import Converter
from agent.render import Renderer, Rendering
from tools.registry import all_tools

STORED = json.loads((ROOT / "scripts/mmae_readings.json").read_text("utf-8"))
ENTRIES = STORED["drawn"] | STORED["added"]
EXPRESSED = {line: entry for line, entry in ENTRIES.items() if "rounds" in entry}


def edited(line, clips, context=None):
    outcomes = EXPRESSED[line]["rounds"][0]
    planner = SimpleNamespace(
        guidance=Guidance(review=False),
        read=lambda observation: replies.reading(reads(*outcomes), Converter(observation)),
        revise=lambda *_, **__: [],
    )
    inputs = {f"audio{number}": clip for number, clip in enumerate(clips, 1)}
    return harness.edit(
        [compact(outcomes)], planner, Renderer(inputs, context or fakes.context())
    ).rendering.output.clip


@pytest.mark.parametrize("line", EXPRESSED)
def test_a_reading_can_be_written_and_its_steps_are_valid_and_heard(line):
    inputs = {f"audio{n + 1}": noise(0.1) for n in range(EXPRESSED[line]["inputs"])}
    before, told = Renderer(inputs).render(Plan()), ()
    for number, outcomes in enumerate(EXPRESSED[line]["rounds"], 1):
        assert can_write(grammar.reading(FULL), reads(*outcomes))
        observation = Observation(told := (*told, compact(outcomes)), before, all_tools())
        patch = replies.reading(reads(*outcomes), Converter(observation)).patch
        for proposal in patch:
            assert proposal.tool != CANNOT
            observation.specs[proposal.tool].arguments.model_validate(proposal.args)
        before = Rendering(before.plan.patched(patch, number), [], before.workspace)
        assert patch and not before.plan.unheard()
    assert set(inputs) <= before.plan.needed()


def test_the_count_in_the_docs_is_that_of_the_file():
    assert all(("rounds" in entry) != ("inexpressible" in entry) for entry in ENTRIES.values())
    assert f"{len(EXPRESSED)} of {len(ENTRIES)}" in (ROOT / "docs/results.md").read_text("utf-8")


def test_the_draw_is_the_seeded_one_from_the_tuning_half():
    lines = shared("mmae/instructions.jsonl").read_bytes().splitlines()
    drawn = sorted(random.Random(STORED["seed"]).sample(range(0, len(lines), 2), 60))
    assert list(map(int, STORED["drawn"])) == drawn
    for index in drawn:
        asked, entry = json.loads(lines[index]), STORED["drawn"][str(index)]
        assert entry["complexity"] == asked["complexity"]
        assert "inexpressible" in entry or len(entry["rounds"]) == len(asked["rounds"])
        assert not any(text in json.dumps(entry, ensure_ascii=False) for text in asked["rounds"])
    assert len({entry["complexity"] for entry in STORED["drawn"].values()}) == 6
    kinds = [json.loads(line)["kinds"] for line in lines]
    assert {kind for line in ENTRIES for kind in kinds[int(line)]} == {kind for own in kinds for kind in own}


def test_a_swell_ends_at_the_old_level():
    output = edited("128", [clip := noise()])
    assert db(part(output, 0, 0.2)) - db(clip.samples) < -18 < -2 < db(part(output, 1.85, 1.95)) - db(clip.samples)


def test_a_new_sound_bridges_two_inputs():
    maker = SimpleNamespace(make=lambda duration_s, **_: tone(3000, duration_s))
    context = fakes.context(sound_maker=maker, event_detector=BandDetector(sizzling=(2800, 3200)))
    output = edited("300", [tone(400, 1), tone(700, 1)], context)
    found = [fakes.times(present(output, hz - 50, hz + 50, 0.05)) for hz in (400, 3000, 700)]
    assert found == [[pytest.approx(time, abs=0.05)] for time in [(0, 1), (1, 2.8), (3, 4)]]  # it ends softly


def test_everything_but_one_source_is_slowed():
    def apart(clip, _):
        return (voice := band(clip, 100, 1500)), clip.holding(clip.samples - voice.samples)

    speech = ToneSpeech("a", "b")
    talk = speech.say(*"ababab")
    backends = {"speech_separator": fakes.separator(apart), "event_detector": BandDetector(music=(2800, 3200))}
    clip = summed(talk, tone(3000, talk.duration_s, peak=0.1))
    output = edited("138", [clip], fakes.context(**backends, **speech.adapters))
    assert speech.heard(output)[-1][1] == pytest.approx(1.35 * speech.heard(clip)[-1][1], abs=0.1)
    assert fakes.times(present(output, 2800, 3200, 0.03)) == [pytest.approx((0, clip.duration_s), abs=0.1)]
