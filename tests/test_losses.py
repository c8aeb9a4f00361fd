"""What sounds with a target stays, no loss or leak is verified, and right edits pass the checks."""

import fakes
import harness
import pytest
from fakes import BandDetector, ToneSpeech, band, placed, separator, summed
from signals import chain, db, failures, noise, part, rounds, step, tone
from test_judging import Replying

from agent.judging.assessment import without_rubric
from agent.render import Renderer
from tools.audio.spans import Span
from tools.backends.adapters.context_mask import ContextMask
from tools.scene.target import Target
from tools.sources import rehearing, separation
from tools.sources.backdrop import backdrops
from tools.sources.leaks import Separation, rest_kept

SPEECH = ToneSpeech("a", "b", "c")
NOTES_HZ, BELL_HZ = (1400, 2200), (2900, 3100)
HEARS = BandDetector(music=NOTES_HZ, bell=BELL_HZ, speech=(200, 800))
SPEECH_TARGET = Target(each="speech")


def notes(seconds, peak=0.03):
    """Each note is followed by a rest, so the music is not continuous."""
    bar = chain(*(each for hz in (1500, 1700, 1900, 2100) for each in (tone(hz, 0.41, peak=peak), tone(0, 0.09))))
    return chain(*[bar] * (1 + int(seconds / 2))).fitted(round(seconds * 16000))


def voice_apart(clip, _):
    return (speech := band(clip, 100, 800)), clip - speech


def listening(detector=HEARS, stems=voice_apart, **more):
    return fakes.context(event_detector=detector, speech_separator=separator(stems), **SPEECH.adapters, **more)


def status(rendering):
    return without_rubric(rendering).status


@pytest.mark.parametrize("at_s", [4, 1.2], ids=["between the sentences", "during a sentence"])
def test_the_notes_under_a_removed_sound_stay(at_s):
    talk = summed(*(placed(SPEECH.say(*"abcabc"), start_s, 9) for start_s in (0.7, 6)))
    rest = summed(talk, notes(9))
    mix, context = summed(rest, placed(tone(3000, 1), at_s, 9)), listening(sound_separator=ContextMask())
    target = {"sound": "bell", "start_s": at_s - 0.1, "end_s": at_s + 1.1}
    output = rounds(mix, [step("remove", target=target)], context=context).output.clip
    assert db(part(output - rest, at_s, at_s + 1)) < db(notes(9).samples) - 8


@pytest.mark.parametrize("as_voice", [False, True], ids=["taken for the bed", "taken for the voice"])
@pytest.mark.parametrize(
    ("tool", "sound", "staying"),
    [
        ("remove", "music", {"talk", "bell"}),
        ("extract", "music", {"music"}),
        ("remove", "speech", {"music", "bell"}),
        ("extract", "speech", {"talk"}),
    ],
)
def test_a_sound_between_the_sentences_is_neither_the_music_nor_the_speech(tool, sound, staying, as_voice):
    def apart(clip, _):
        return (voice := band(clip, 100, 800) + band(clip, 2700, 3300).scaled(as_voice)), clip - voice

    talk = summed(*(placed(SPEECH.say(*"abcabc"), start_s, 9) for start_s in (0.7, 6)))
    sources = {"talk": talk, "music": notes(9), "bell": placed(tone(3000, 1), 4, 9)}
    context = listening(stems=apart, sound_separator=ContextMask())
    made = rounds(summed(*sources.values()), [step(tool, target={"sound": sound})], context=context)
    error = made.output.clip - summed(*(sources[name] for name in staying))
    assert db(part(error, 4.1, 4.9)) < db(notes(9).samples) - 6


def test_music_that_took_another_sound_with_it_is_not_vouched_for():
    talk = summed(*(placed(SPEECH.say(*"abcabc"), start_s, 9) for start_s in (0.7, 6)))

    def passes(mix):
        return Separation(listening(), mix, talk, [mix.whole], Target(sound="music"), "speech", True).check().passed

    assert passes(summed(talk, notes(9)))
    assert passes(summed(talk, notes(9), placed(tone(3000, 1), 4, 9))) is None


@pytest.mark.parametrize(("hole_s", "passed"), [(0, True), (0.4, None), (2, False)])
def test_a_brief_dip_of_the_bed_is_a_doubt_and_a_long_one_a_failure(hole_s, passed):
    bed = band(noise(9, rms=0.03), *NOTES_HZ)
    scene = listening().scene(summed(bed, placed(SPEECH.say(*"abcabcabc"), 2, 9)))
    after = chain(bed[Span(0, 48000)], tone(0, hole_s), bed[Span(48000 + round(hole_s * 16000), bed.frames)])
    assert rest_kept(backdrops(scene, [scene.clip.whole], None), after, separated=True).passed is passed


def test_a_sound_that_only_the_voice_detector_takes_for_a_word_is_no_speech():
    class Outweighed(BandDetector):
        def tag(self, clip):
            return [tag for tag in super().tag(clip) if tag["label"] != "horn" or clip.duration_s < 1]

    mix = summed(placed(SPEECH.say(*"abcabc"), 0.5, 8), placed(tone(750, 0.4), 6, 8))
    scene = listening(Outweighed(speech=(200, 520), horn=(720, 780))).scene(mix)
    assert scene.speech[-1].end < 4 * 16000


def test_filler_in_the_place_of_faint_music_is_not_verified():
    talk = placed(SPEECH.say("a", 0.6, "b", 0.6, "c"), 1, 5)
    remove = [step("remove", target={"words": "b"})]
    assert status(rounds(summed(talk, noise(5, rms=0.0005)), remove, context=listening())) == "verified"
    rendering = rounds(summed(talk, notes(5, 0.006)), remove, context=listening(Faint(music=NOTES_HZ)))
    assert status(rendering) == "unverified"
    assert [each.split(":")[0] for each in failures(rendering)] == ["rest kept"]


class Faint(BandDetector):
    """Like a real detector, it hears a clip at a standard level."""

    def _flags(self, clip, description):
        return super()._flags(clip.scaled(0.3 / max(clip.peak, 1e-9)), description)


@pytest.mark.parametrize("edit", [step("remove"), step("volume", change="quieter", db=20)], ids=["remove", "volume"])
def test_a_saved_plan_whose_vocals_fall_by_only_8_db_is_not_verified(edit):
    class DeafToFaintSinging:
        def speech(self, clip):
            return {"hop_s": fakes.HOP_S, "scores": fakes.present(clip, 200, 800, 0.08).astype(float).tolist()}

    def leaking(clip, _):
        return (vocals := band(clip, 100, 800).scaled(0.6)), clip - vocals

    song = summed(placed(SPEECH.say(*"abcabc", 1, *"abc"), 1, 7), tone(1800, 7, peak=0.1))
    stems, music = separator(leaking, "vocals"), BandDetector(music=NOTES_HZ)
    context = fakes.context(voice_detector=DeafToFaintSinging(), event_detector=music, stem_separator=stems)
    plan = [edit.model_copy(update={"args": edit.args | {"target": {"sound": "vocals"}}})]
    assert status(rounds(song, plan, context=context)) == "unverified"


@pytest.mark.parametrize(("under_db", "passed"), [(0, True), (-6, None)])
def test_music_that_dips_under_the_removed_words_is_not_vouched_for(under_db, passed):
    talk, music = placed(SPEECH.say(*"abcabcabc"), 1, 6), tone(1800, 6, peak=0.1)
    output = music + placed(music[Span(32000, 41600)].scaled(10 ** (under_db / 20) - 1), 2, 6)
    heard = Separation(listening(), talk + music, output, [music.whole], SPEECH_TARGET, "music", removed=True)
    assert heard.check().passed is passed


@pytest.fixture
def short_blocks(monkeypatch):
    monkeypatch.setattr(rehearing, "BLOCK_S", 8)
    monkeypatch.setattr(rehearing, "AROUND_S", 1)


@pytest.mark.parametrize("leaks", [False, True])
def test_a_separation_is_heard_in_blocks_to_its_end(short_blocks, leaks):
    talk = placed(chain(*[SPEECH.say(*"abcabc", 0.8)] * 6), 0, 30)
    music, context = tone(1800, 30, peak=0.1), listening()
    output = talk + placed(music[Span(0, 48000)], 27, 30).scaled(leaks)
    check = Separation(context, talk + music, output, [talk.whole], SPEECH_TARGET, "music", removed=False).check()
    assert bool(check.passed) is not leaks
    assert max(arguments["clip"].duration_s for *_, arguments in context.backends.calls) <= 8


def test_one_wrong_block_among_many_right_ones_fails(short_blocks):
    talk = chain(*[SPEECH.say(*"abca", 0.4)] * 8)
    context, claims = fakes.context(**SPEECH.adapters), []
    with pytest.MonkeyPatch.context() as patched:
        patched.setattr("agent.step._judged", lambda claim, *clips: claims.append(claim) or [claim(clips[0])] * 2)
        rendering = rounds(talk, [step("remove", target={"words": "b"})], context=context)
    assert not failures(rendering)
    end = talk.to_frames(talk.duration_s - 5)
    wrong = chain(rendering.output.clip[Span(0, end)], tone(0, 5))
    assert "others remain" in [check.name for claim in claims if (check := claim(wrong)).passed is False]


def test_laughter_that_is_kept_is_no_stray_speech():
    talk, laugh = placed(SPEECH.say(*"abcabcabc"), 0, 5), placed(tone(700, 2), 1, 5)
    hears = BandDetector(laughter=(670, 730), speech=(200, 520))
    context = listening(hears, lambda clip, _: (own := band(clip, 100, 560), clip - own))
    rendering = rounds(talk + laugh, [step("extract", target={"sound": "laughter"})], context=context)
    assert db((rendering.output.clip - laugh).samples) < db(laugh.samples) - 15
    assert not [check for check in rendering.runs[0].checks if check.passed is False]


def test_speech_that_leaks_into_a_kept_sound_is_stray():
    talk, bell = placed(SPEECH.say(*"abcabcabc"), 0, 5), placed(tone(3000, 2), 1, 5)
    context = listening(stems=lambda clip, _: (own := band(clip, 100, 800).scaled(0.6), clip - own))
    rendering = rounds(talk + bell, [step("extract", target={"sound": "bell"})], context=context)
    assert any("other speech is still heard" in each for each in failures(rendering))


def test_a_word_with_too_long_a_span_can_be_removed_by_its_true_time():
    talk, context = SPEECH.say("a", "b", 1.1, "c"), fakes.context(**SPEECH.adapters)
    scene = context.scene(talk)
    first, word, last = scene.words
    scene.words = [first, word._replace(span=Span(word.span.start, word.span.start + talk.to_frames(1.28))), last]
    assert not failures(rounds(talk, [step("remove", target={"words": "b", "end_s": 0.85})], context=context))


def test_speech_may_be_kept_together_with_a_sound_that_overlaps_it():
    talk = placed(SPEECH.say(*"abcabc"), 0.3, 6)
    kept = talk + placed(tone(3000, 1), 1, 6)
    mix = kept + placed(tone(5000, 1), 4.5, 6)
    hears = BandDetector(bell=BELL_HZ, speech=(200, 800), whistle=(4900, 5100))
    planner = Replying([{"keep_only": ["speech", "bell"]}])
    outcome = harness.edit(["As it says"], planner, Renderer({"audio1": mix}, listening(hears)))
    assert db((outcome.rendering.output.clip - kept).samples) < db(kept.samples) - 20
    assert outcome.status == "unverified", outcome.doubts


def test_a_long_recording_is_separated_in_windows_that_join_without_a_seam(monkeypatch):
    monkeypatch.setattr(separation, "SEPARATED_WHOLE_S", 4)
    monkeypatch.setattr(separation, "WINDOW_S", 3)
    talk, music, context = placed(chain(*[SPEECH.say(*"abcabc")] * 3), 0, 9), tone(1800, 9, peak=0.1), listening()
    assert db((separation.noise(context, talk + music, [talk.whole]) - music).samples) < db(music.samples) - 40
    assert [round(arguments["clip"].duration_s, 1) for *_, arguments in context.backends.calls] == [3.5, 4, 3.5]
