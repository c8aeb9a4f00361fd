"""Every kind of outcome holds for its usual route, and fails for a result that is unchanged, silent or misplaced."""

from dataclasses import replace

import fakes
import pytest
from fakes import BandDetector, ToneSpeech, summed
from replies import reads
from signals import chain, noise, tone, voice
from test_jobs import SONG
from test_microphones import EPISODE

from agent.judging.attempts import judge
from agent.outcomes.comparison import Comparison
from agent.outcomes.kind import all_kinds
from agent.plan.steps import Plan, Proposal
from agent.planner import replies
from agent.planner.observation import Observation
from agent.planner.targets import Converter
from agent.render import Renderer
from tools.audio.clip import Clip
from tools.registry import all_tools

SPEECH = ToneSpeech("red", "green", "blue")
LISTENERS = {"event_detector": BandDetector(whistle=(2800, 3200), buzz=(4800, 5200)), **SPEECH.adapters}
GAP, TALK = tone(0, 1), SPEECH.say("red", "green", "blue")
SCENE = chain(GAP, tone(3000, 1), GAP, TALK, GAP, tone(5000, 1), GAP)
PAUSED = chain(TALK, tone(0, 2), TALK)
HUMMED = summed(PAUSED, tone(50, PAUSED.duration_s, peak=0.02))
VOICE, NOISE = voice(2), noise(2)
STEREO = Clip(NOISE.samples.repeat(2, 0) * [[1], [0.3]], NOISE.rate_hz)


def s(seconds):
    return ["", seconds, "s"]


FIRST, LAST, RED, BLUE = {"first": s(1)}, {"last": s(1)}, {"words": "red"}, {"words": "blue"}
ELSEWHERE = {"tool": "volume", "change": "quieter", "target": LAST}
# For each kind: the audio, the outcome, and what to change in it so that the edit lands in the wrong place.
CASES = {
    "remove": (SCENE, {"remove": "whistle"}, {"remove": "buzz"}),
    "mute": (NOISE, {"mute": FIRST}, {"mute": LAST}),
    "bleep": (SCENE, {"bleep": RED}, {"bleep": BLUE}),
    "replace_sound": (SCENE, {"replace_sound": "whistle", "new": "beep"}, {"replace_sound": "buzz"}),
    "keep_only": (SCENE, {"keep_only": "buzz"}, {"keep_only": "whistle"}),
    "louder": (SCENE, {"louder": "buzz", "by": ["", 4, "dB"]}, {"louder": "whistle"}),
    "quieter": (NOISE, {"quieter": FIRST}, {"quieter": LAST}),
    "fade_in": (NOISE, {"fade_in": "all", "over": s(1)}, {"fade_in": LAST}),
    "fade_out": (NOISE, {"fade_out": "all", "over": s(1)}, {"fade_out": FIRST}),
    "normalise": (NOISE, {"normalise": FIRST, "to": ["", -30, "LUFS"]}, {"normalise": LAST}),
    "faster": (VOICE, {"faster": FIRST, "by": ["", 25, "%"]}, {"faster": LAST}),
    "slower": (VOICE, {"slower": FIRST}, {"slower": LAST}),
    "stretch": (VOICE, {"stretch": FIRST, "longer_by": ["", 50, "%"]}, {"stretch": LAST}),
    "pitch_up": (VOICE, {"pitch_up": FIRST, "from_key": "D", "to_key": "F"}, {"pitch_up": LAST}),
    "pitch_down": (VOICE, {"pitch_down": FIRST}, {"pitch_down": LAST}),
    "reverse": (NOISE, {"reverse": FIRST}, {"reverse": LAST}),
    "repeat": (SCENE, {"repeat": "buzz", "times": ["", 3, "times"]}, {"repeat": "whistle"}),
    "move": (SCENE, {"move": "buzz", "to": "start"}, {"to": {"after": "whistle"}}),
    "swap": (SCENE, {"swap": ["whistle", "buzz"]}, {"swap": ["whistle", "speech"]}),
    "join": ([VOICE, NOISE], {"join": ["audio2", "audio1"]}, {"join": ["audio1", "audio2"]}),
    "add_sound": (VOICE, {"add_sound": "beep", "at": s(1)}, {"at": "start"}),
    "add_pause": (NOISE, {"add_pause": s(1), "length": s(0.5)}, {"add_pause": "end"}),
    "overlay": ([VOICE, tone(3000, 0.5)], {"overlay": "audio2", "at": s(1)}, {"at": "start"}),
    "insert_clip": ([VOICE, tone(3000, 0.5)], {"insert_clip": "audio2", "at": s(1)}, {"at": "end"}),
    "theme_music": ([chain(*[TALK] * 14), voice(8)], {"theme_music": "audio2", "where": "intro"}, {"where": "outro"}),
    "music_bed": ([chain(*[TALK] * 4), noise(2)], {"music_bed": "audio2"}, {"under": ["", 10, "dB"]}),
    "mix_microphones": (Clip(EPISODE.heard, 16000), {"mix_microphones": "all"}, {"tool": "channels", "to": "mono"}),
    "sync_sound": (NOISE, {"sync_sound": "all", "move": "later", "by": s(0.2)}, {"move": "earlier"}),
    "practice": (SONG.fitted(32000), {"practice": FIRST, "times": ["", 2, "times"]}, {"practice": LAST}),
    "mix_stems": ([VOICE, NOISE], {"mix_stems": "all", "left": "audio1"}, {"left": "audio2"}),
    "channels": (STEREO, {"channels": "left on both"}, {"channels": "right on both"}),
    "add_effect": (NOISE, {"add_effect": FIRST, "kind": "telephone"}, {"add_effect": LAST}),
    "equalise": (NOISE, {"equalise": FIRST, "band": "treble", "change": "reduce"}, {"equalise": LAST}),
    "pan": (STEREO, {"pan": "all", "to": "right"}, {"to": "left"}),
    "clean": (HUMMED, {"clean": "hum"}, ELSEWHERE),
    "tighten_pauses": (PAUSED, {"tighten_pauses": "all"}, {"tool": "cut", "target": FIRST}),
    "level_voices": (chain(TALK, GAP, TALK.holding(TALK.samples / 4)), {"level_voices": "all"}, ELSEWHERE),
    "polish": (HUMMED, {"polish": "podcast"}, ELSEWHERE),
    "undo": (NOISE, {"undo": "s2"}, {"undo": "s1"}),
    "less": (NOISE, {"less": "s2"}, {"less": "s1"}),
    "more": (NOISE, {"more": "s2"}, {"more": "s1"}),
}
# The routes of these need a generative model or a damaged recording, so only their wrong results are tried.
UNROUTED = {
    **{name: {name: RED} for name in ("denoise", "dereverb", "repair", "stress")},
    **{name: {name: RED, "to": "green"} for name in ("emotion", "accent", "translate", "restyle", "change_voice")},
    **{name: {name: RED, "to": "green"} for name in ("change_instrument", "change_lyrics")},
    "replace_words": {"replace_words": RED, "new": "green"},
    "say": {"say": "red red", "at": "start"},
    "insert_words": {"insert_words": "red", "at": {"after": BLUE}},
    "add_instrument": {"add_instrument": "drums"},
    "other": {"other": RED, "how": "stranger"},
}
NO_EDITS = {"cannot", "keep_unchanged"}
EARLIER = [
    Proposal(meets="", tool="volume", args={"change": "quieter", "db": 6, "target": {key: 1}})
    for key in ("first_s", "last_s")
]


class Trial:
    def __init__(self, clips, outcome):
        clips = clips if isinstance(clips, list) else [clips]
        speaks = clips[0].duration_s > 2
        context = fakes.context(**LISTENERS) if speaks else fakes.context()
        self.renderer = Renderer({f"audio{number}": clip for number, clip in enumerate(clips, 1)}, context)
        earlier = EARLIER if {"undo", "less", "more"} & set(outcome) else []
        before = self.renderer.render(Plan().patched(earlier, 1))
        self.observation = Observation(("",) * (2 if earlier else 1), before, all_tools(), context)
        self.reading = self.read(outcome)

    def read(self, outcome):
        return replies.reading(reads(outcome), Converter(self.observation))

    def rendered(self, patch):
        return self.renderer.render(self.observation.before.plan.patched(patch, self.observation.round))

    def judged(self, rendering):
        seen = self.observation
        compared = Comparison(self.reading.outcomes, seen.round, seen.before, rendering, seen.context)
        return judge(self.reading.patch, self.reading, compared, seen.parts(compared.tracks))


def delivering(rendering, take):
    """The same plan and the same passed checks, with other audio."""
    tracks = rendering.workspace.tracks | {rendering.plan.output: take}
    return replace(rendering, workspace=replace(rendering.workspace, tracks=tracks))


def silenced(take):
    return replace(take, clip=take.clip.silence(take.clip.frames), unlimited=None)


def test_every_kind_is_tried():
    assert {*CASES, *UNROUTED, *NO_EDITS} == {name for name, kind in all_kinds().items() if not kind.for_files}


@pytest.mark.parametrize("name", [*CASES, *UNROUTED])
def test_a_wrong_result_fails(name):
    clips, outcome, slip = CASES.get(name) or (SCENE, UNROUTED[name], {"tool": "mute", "target": BLUE})
    trial = Trial(clips, outcome)
    before = trial.observation.before
    right = trial.rendered(trial.reading.patch) if name in CASES else before
    if name in CASES:
        attempt = trial.judged(right)
        assert (attempt.faults(), attempt.verdicts[0].standing) == ([], "met")
        assert {step.tool for step in trial.reading.patch} <= {*all_kinds()[name].tools, "undo", "adjust"}
    misplaced = trial.read({"other": "all", "how": "a slip", "steps": [slip]} if "tool" in slip else outcome | slip)
    wrong = {
        "unchanged": delivering(right, before.output),
        "silent": delivering(right, silenced(right.output)),
        "misplaced": trial.rendered(misplaced.patch),
    }
    assert not any(run.error for run in wrong["misplaced"].runs)
    for how, rendering in wrong.items():
        measured = trial.judged(rendering).measured
        # Silence does meet an outcome that only says where something is, and then fails what must stay.
        checks = measured.values() if how == "silent" else [measured[trial.reading.outcomes[0].id]]
        assert any(check.passed is False for check in checks), how


def test_a_step_that_only_names_the_sound_does_not_show_that_it_is_heard():
    trial = Trial(SCENE, {"add_sound": "whistle", "at": "start"})
    rendering = trial.rendered(trial.read({"add_sound": "beep", "at": "start"}).patch)
    runs = [replace(run, summary='added "whistle"') for run in rendering.runs]
    assert "the new sound is something else" in trial.judged(replace(rendering, runs=runs)).faults()[0]


@pytest.mark.parametrize(
    ("outcome", "step"),
    [
        ({"quieter": FIRST}, {"tool": "mute", "target": FIRST}),
        ({"mute": FIRST}, {"tool": "cut", "target": FIRST}),
        ({"remove": FIRST}, {"tool": "mute", "target": FIRST}),
        ({"louder": "all", "by": ["", 6, "dB"]}, {"tool": "volume", "change": "louder", "db": 3}),
        ({"faster": "all", "by": ["", 25, "%"]}, {"tool": "cut", "target": {"last": s(0.4)}}),
        ({"stretch": "all", "to": s(3)}, {"tool": "pause", "length_s": 1}),
        ({"fade_out": "all", "over": s(0.5)}, {"tool": "fade", "direction": "out", "length_s": 1.8}),
        ({"add_effect": "all", "kind": "telephone"}, {"tool": "reverse"}),
    ],
)
def test_a_near_miss_does_not_hold(outcome, step):
    trial = Trial(NOISE, outcome)
    attempt = trial.judged(trial.rendered(trial.read(outcome | {"steps": [step]}).patch))
    assert attempt.verdicts[0].standing != "met"


def test_one_channel_is_measured_apart_from_the_other():
    trial = Trial(STEREO, {"louder": "right channel", "by": ["", 6, "dB"]})
    assert not trial.judged(trial.rendered(trial.reading.patch)).shortfalls
    for other in ("left channel", "all"):
        assert trial.judged(trial.rendered(trial.read({"louder": other, "by": ["", 6, "dB"]}).patch)).faults()
