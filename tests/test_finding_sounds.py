"""A crowded recording lists all that is heard, and a name never lands on another thing."""

from types import SimpleNamespace

import fakes
import harness
import numpy as np
import pytest
from fakes import BandDetector, ToneSpeech, band, knock, placed, separator, summed
from signals import chain, db, failures, noise, rounds, step, tone
from test_judging import Replying

from agent.plan.steps import Plan
from agent.render import Renderer
from tools.audio.passing_sounds import standouts
from tools.backends.adapters.context_mask import ContextMask
from tools.locate.finder import Finder
from tools.locate.names import target_for
from tools.scene import outline
from tools.scene.target import Target

SPEECH = ToneSpeech("a", "b", "c")
TALK = SPEECH.say(*"abcabc", 3.5, *"abcabc", 3).fitted(12 * 16000)  # Nobody speaks from 2.4 to 6 s, nor after 8.4 s.
TUNE = chain(*(tone(hz, 0.5, peak=0.04) for hz in [1100, 1300, 1500, 1700] * 6))
RAIN = band(noise(12, rms=0.04), 1000, 1800)
BANDS = {"speech": (200, 800), "whistle": (2900, 3100), "drill": (4500, 6500)}


def apart(clip, _):
    return (speech := band(clip, 100, 800)), clip.holding(clip.samples - speech.samples)


def hearing(bed="music", detector=None, **more):
    detector = detector or BandDetector(**BANDS, **{bed: (1000, 1800)})
    return fakes.context(event_detector=detector, speech_separator=separator(apart), **SPEECH.adapters, **more)


def seconds(spans):
    return np.array(spans) / 16000


def at(*times_s):
    return pytest.approx(np.array(times_s), abs=0.3)


@pytest.mark.parametrize(("label", "bed", "listed"), [("music", TUNE, "music"), ("rain", RAIN, "background noise")])
def test_speech_over_a_bed_lists_the_sounds_between_and_during_its_sentences(label, bed, listed):
    whistle, drill = placed(tone(3000, 0.8, peak=0.2), 3.5, 12), placed(band(noise(1, rms=0.3), 4500, 6500), 6.6, 12)
    scene = hearing(label).scene(summed(TALK, bed, whistle, drill))
    found = {part.name: part for part in scene.parts.sounds}
    assert {name: part.under for name, part in found.items()} == {
        listed: "speech",
        "whistle": listed,
        "drill": "speech",
    }
    assert (seconds(found["whistle"].spans), seconds(found["drill"].spans)) == (at([3.5, 4.3]), at([6.6, 7.6]))
    assert f"- whistle (during the {listed})" in outline.lines(scene, "", 100)


@pytest.mark.parametrize("talk", [TALK, tone(0, 12)], ids=["under speech", "alone"])
def test_what_is_heard_in_a_part_of_a_bed_is_not_the_bed(talk):
    scene = hearing("rain").scene(summed(talk, RAIN, placed(band(noise(3.5, rms=0.05), 4500, 6500), 8.5, 12)))
    assert target_for(scene, "drill").sound == "drill"
    assert seconds(scene.sound("drill")) == at([8.5, 12])
    assert seconds(scene.sound("rain")) == at([0, 12])
    assert target_for(scene, "whistle") is None


def test_a_sound_grows_from_where_it_was_recognised_over_all_that_is_like_it_and_no_further():
    class HalfDeaf(BandDetector):
        def _flags(self, clip, description):
            return fakes.present(clip, 2900, 3100, 0.1) if "knock" in description else super()._flags(clip, description)

    loud, gap = knock(), tone(0, 0.25)
    weak = loud.holding(loud.samples / 5)
    run = placed(chain(weak, gap, weak, gap, tone(3000, 0.25, peak=0.4), gap, weak, gap, weak), 4, 12)
    other = placed(tone(5000, 0.3, peak=0.05), 6.6, 12)
    scene = fakes.context(event_detector=HalfDeaf(knock=(), rain=(1000, 1800))).scene(summed(RAIN, run, other))
    assert seconds(scene.sound("knock")) == at([4, 6.15])


def test_a_guess_is_doubted_in_a_saved_plan_and_is_no_evidence_for_a_check():
    mix = summed(TUNE, placed(tone(3000, 1, peak=0.12), 3, 12))
    context = hearing(detector=BandDetector(music=(1000, 1800)), sound_separator=ContextMask())
    made = rounds(mix, [step("mute", target={"sound": "kettle"})], context=context)
    again = Renderer({"audio1": mix}).render(Plan.model_validate_json(made.plan.model_dump_json()))
    assert failures(made) == failures(again) == ['found: "kettle" was not recognised, so the sudden sound was taken']
    assert context.scene(mix).sound("kettle") == []


def test_a_sound_with_another_name_is_never_guessed():
    mix = summed(TUNE, placed(tone(3000, 1, peak=0.12), 3, 12))
    (ran,) = rounds(mix, [step("mute", target={"sound": "kettle"})], context=hearing()).runs
    assert ran.error
    assert "whistle" in ran.summary


def test_a_sound_that_is_recognised_only_in_the_mix_is_never_guessed_to_be_another():
    class InTheMix(BandDetector):
        def _flags(self, clip, description):
            return super()._flags(clip, description) & (fakes.present(clip, 1000, 1800).mean() > 0.5)

    mix = summed(TUNE, placed(tone(3000, 1, peak=0.12), 3, 12))
    scene = fakes.context(event_detector=InTheMix(music=(1000, 1800), whistle=(2900, 3100))).scene(mix)
    assert [part.name for part in scene.parts.sounds] == ["music", "sudden sound"]
    assert seconds(scene.heard("whistle", guess=True).spans) == at([3, 4])
    assert scene.heard("kettle", guess=True).spans == []


def test_what_a_separator_leaves_of_a_voice_is_no_sound():
    def chirping(clip, _):
        speech, rest = apart(clip, 0)
        trace = placed(tone(3000, 1, peak=0.02), 1, clip.duration_s)
        return speech - trace, rest + trace

    detector = BandDetector(**BANDS, music=(1000, 1800))
    context = fakes.context(event_detector=detector, speech_separator=separator(chirping), **SPEECH.adapters)
    scene = context.scene(summed(TALK, TUNE))
    assert scene.without_speech.detected("whistle")
    assert scene.sound("whistle") == []


def test_a_detector_that_smears_a_sound_does_not_take_the_speech_beside_it():
    class Smearing(BandDetector):
        def detect(self, clip, description):
            flags = np.convolve(self._flags(clip, description), np.ones(220), "same") > 0
            return {"hop_s": fakes.HOP_S, "scores": flags.astype(float).tolist()}

    mix = summed(TALK, placed(tone(3000, 2, peak=0.2), 3.2, 12))
    scene = fakes.context(event_detector=Smearing(**BANDS), **SPEECH.adapters).scene(mix)
    assert seconds(scene.sound("whistle")) == at([3.2, 5.2])


def test_a_sound_that_fills_most_of_a_recording_is_not_its_bed():
    mix = summed(RAIN.fitted(10 * 16000), placed(tone(3000, 7.6, peak=0.1), 2.4, 10))
    scene = fakes.context(event_detector=BandDetector(**BANDS, rain=(1000, 1800))).scene(mix)
    assert seconds(Finder(scene).find(Target(sound="whistle"))) == at([2.4, 10])


def test_two_sounds_stay_two_where_the_tail_of_one_reaches_the_other():
    whistle = placed(chain(tone(3000, 1.5, peak=0.3), tone(3000, 1, peak=0.02)), 2, 12)
    drill = placed(band(noise(1.5, rms=0.2), 4500, 6500), 4.5, 12)
    one, other = sorted(standouts(summed(RAIN, whistle, drill))[:2])
    assert np.array([one[0], other[1]]) == pytest.approx([2, 6], abs=0.3)
    assert 3.5 <= one[1] <= other[0] <= 4.5


@pytest.mark.parametrize(("bed", "status"), [(RAIN, "unverified"), (tone(0, 12), "verified")], ids=["rain", "alone"])
@pytest.mark.parametrize("outcome", [{"swap": ["whistle", "drill"]}, {"quieter": {"before": "drill"}}])
def test_a_cut_at_the_edge_of_a_sound_is_verified_only_if_silence_shows_that_edge(outcome, bed, status):
    mix = summed(bed, placed(tone(3000, 1, peak=0.2), 2, 12), placed(band(noise(1, rms=0.3), 4500, 6500), 8, 12))
    context = fakes.context(event_detector=BandDetector(**BANDS, rain=(1000, 1800)))
    planner = Replying([outcome])
    assert harness.edit(["As it says"], planner, Renderer({"audio1": mix}, context)).status == status


@pytest.mark.parametrize("close_gap", [None, True])
def test_a_loud_sound_with_no_name_stays_when_the_music_goes(close_gap):
    whistle = placed(tone(3000, 1, peak=0.2), 3, 12)
    context = hearing(detector=BandDetector(music=(1000, 1800)), sound_separator=ContextMask())
    renderer = Renderer({"audio1": summed(TUNE, whistle)}, context)
    outcome = harness.edit(["As it says"], Replying([{"remove": "music", "close_gap": close_gap}]), renderer)
    assert db((outcome.rendering.output.clip - whistle).samples) < db(whistle.samples) - 15
    assert outcome.status == "unverified"


def test_a_loud_chord_is_a_part_of_its_music():
    mix = summed(TUNE, placed(tone(1200, 1, peak=0.2), 3, 12))
    scene = fakes.context(event_detector=BandDetector(music=(1000, 1800))).scene(mix)
    assert target_for(scene, "music") == Target()


def test_what_the_detector_misses_is_asked_of_a_separator_that_takes_a_name():
    def whistle_of(clip, _):
        return (own := band(clip, 2900, 3100)), clip.holding(clip.samples - own.samples)

    mix = summed(TUNE, placed(tone(3000, 1, peak=0.005), 3, 12))
    context = hearing(sound_separator=separator(whistle_of, "generative"))
    assert context.scene(mix).sound("kettle") == []
    made = rounds(mix, [step("mute", target=target_for(context.scene(mix), "kettle").model_dump())], context=context)
    assert seconds(made.runs[0].product.changed) == at([3, 4])
    assert failures(made) == ['found: only the separator heard "kettle"']


def two_voices(monkeypatch, *heights, labels=("one", "other")):
    """Two people speak in turn, and their voices have those heights."""
    turns = [{"label": labels[0], "start_s": 0, "end_s": 2.5}, {"label": labels[1], "start_s": 6, "end_s": 8.4}]
    each = iter(heights)
    monkeypatch.setattr("tools.scene.detections.voice_height", lambda _: next(each))
    monkeypatch.setattr("tools.scene.detections.median_pitch_hz", lambda _: 150)
    return fakes.context(diarizer=SimpleNamespace(turns=lambda clip, speech: turns), **SPEECH.adapters)


@pytest.mark.parametrize(
    ("heights", "muted_s", "is_doubted"),
    [((-0.6, 0.7), 6, False), ((-0.6, -0.3), 6, True), ((0.05, -0.3), 0, True), ((-1.2, -0.7), None, False)],
)
def test_the_woman_among_two_voices_is_plain_or_doubted_or_absent(monkeypatch, heights, muted_s, is_doubted):
    context = two_voices(monkeypatch, *heights)
    target = target_for(context.scene(TALK), "woman")
    (ran,) = rounds(TALK, [step("mute", target=target.model_dump())], context=context).runs
    assert (ran.product and round(ran.product.changed[0].start / 16000)) == muted_s
    assert any(check.name == "found" and check.passed is None for check in ran.checks) == is_doubted


@pytest.mark.parametrize(("passages", "is_doubted"), [((-0.5, 0.4), True), ((0, 0.1), False)])
def test_one_speaker_with_a_deep_and_a_high_passage_is_doubted(monkeypatch, passages, is_doubted):
    context = two_voices(monkeypatch, 0.05, *passages, labels=("one", "one"))
    assert bool(context.scene(TALK).named("woman").doubt) == is_doubted


@pytest.mark.parametrize(("next_hz", "count"), [(3000, 1), (5000, 2)])
def test_sounds_with_no_name_make_a_run_only_if_they_are_alike(next_hz, count):
    mix = summed(TUNE, placed(chain(tone(3000, 0.3, peak=0.2), tone(0, 0.95), tone(next_hz, 0.3, peak=0.2)), 3, 12))
    assert len(fakes.context(event_detector=BandDetector(music=(1000, 1800))).scene(mix).layers) == count


def test_a_sound_within_a_brief_stretch_of_another_is_not_all_of_it():
    mix = summed(tone(200, 3, peak=0.2), placed(tone(3000, 1, peak=0.2), 1, 3))

    class Untagged(BandDetector):
        def tag(self, clip):
            return []

    assert seconds(fakes.context(event_detector=Untagged(**BANDS)).scene(mix).sound("whistle")) == at([1, 2])
