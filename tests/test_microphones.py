"""A microphone for each speaker, and a separate recording under a film."""

import re
import sys
from dataclasses import replace
from itertools import groupby

import fakes
import harness
import numpy as np
import pytest
from harness import ROOT, save
from media import edited as edited_file
from media import encoded, ffmpeg, needs_ffmpeg, played
from scipy.signal import correlate, resample_poly
from signals import db, failures, noise, part, recording, refusal, rounds, step
from test_films import film, picture_bytes
from test_judging import Replying

from agent import Editor
from agent.render import Renderer
from agent.session.exports import Exports
from agent.session.inputs import Inputs
from tools.audio import alignment, bleed
from tools.audio.clip import Clip
from tools.context import Defaults
from tools.media.reading import read

sys.path.insert(0, str(ROOT / "scripts"))
from episode_material import RATE_HZ, episode

SPEECH = recording("talk.flac").samples[0]
EPISODE = episode([[SPEECH], [resample_poly(SPEECH[::-1], 4, 5)]], 30)
OFFSET_S, DRIFT_PPM = 1.7, 300
HOST, GUEST = (Clip(samples[None], RATE_HZ) for samples in EPISODE.recorded(OFFSET_S, DRIFT_PPM))
BOTH = {"tracks": [{"input": "audio1"}, {"input": "audio2"}], "names": ["Ann", "Bo"]}


def lines(speaker, asides=False):
    return [slice(each.start, each.end) for each in EPISODE.lines if (each.speaker, each.is_aside) == (speaker, asides)]


def late_ms(found, wanted):
    return (correlate(found, wanted).argmax() - len(wanted) + 1) * 1000 / RATE_HZ


def gain_db(found, wanted):
    return db(found) - db(wanted)


def told(clips, *outcomes):
    context = replace(fakes.context(voice_detector=fakes.LevelDetector()), defaults=Defaults(keep_timeline=False))
    renderer = Renderer({f"audio{number}": clip for number, clip in enumerate(clips, 1)}, context)
    return harness.edit(["As it says"], Replying(outcomes), renderer)


@pytest.fixture(scope="module")
def mixed():
    return rounds([HOST, GUEST], [step("mix_microphones", keep_tracks=True, **BOTH)])


def test_the_tracks_are_in_step_equally_loud_and_free_of_bleed(mixed):
    assert not failures(mixed)
    tracks, levels_db = [file.clip.samples[0] for file in mixed.extras.files], []
    assert np.allclose(sum(tracks), mixed.output.clip.samples[0], atol=1e-6)
    for speaker, (track, heard) in enumerate(zip(tracks, EPISODE.heard, strict=True)):
        assert all(abs(late_ms(track[line], heard[line])) < 0.2 for line in lines(speaker))
        gains_db = [gain_db(track[line], heard[line]) for line in (*lines(speaker), *lines(speaker, asides=True))]
        assert np.ptp(gains_db) < 0.3
        alone = np.zeros(len(heard), bool)
        for line in lines(1 - speaker):
            alone[line] = True
        for line in (*lines(speaker), *lines(speaker, asides=True)):
            alone[line.start - RATE_HZ // 5 : line.stop + RATE_HZ // 5] = False
        assert gain_db(track[: len(heard)][alone], heard[alone]) < gains_db[0] - 20
        levels_db.append(db(np.hstack([track[line] for line in lines(speaker)])))
    assert np.ptp(levels_db) < 1.5


def test_a_recording_that_began_earlier_keeps_its_start():
    output = rounds([GUEST, HOST], [step("mix_microphones", **BOTH)]).output.clip
    assert output.duration_s == pytest.approx(30, abs=0.02)


def test_the_tracks_are_cut_together_and_their_speakers_have_names():
    mix = {"mix_microphones": ["audio1", "audio2"], "names": ["Ann", "Bo"], "tracks": True}
    result = told([HOST, GUEST], {"tighten_pauses": "all"}, mix)
    assert result.status == "verified", result.doubts
    output, (ann, bo) = result.rendering.output.clip, result.rendering.extras.files
    assert (ann.name, bo.name, output.duration_s < 26) == ("Ann", "Bo", True)
    assert db(ann.clip.samples + bo.clip.samples - output.samples) < db(output.samples) - 40


@pytest.mark.parametrize("edit", [step("mute", target={"name": "bo"}), step("remove", target={"speaker": 2})])
def test_a_speaker_is_edited_alone_even_where_both_talk(mixed, edit):
    patches = [step("mix_microphones", **BOTH)], [edit]
    edited = rounds([HOST, GUEST], *patches, context=fakes.context(voice_detector=fakes.LevelDetector()))
    before, after = mixed.output.clip.samples[0], edited.output.clip.samples[0]
    ann = mixed.extras.files[0].clip.samples[0]
    assert all(db((after - ann)[line]) < db((before - ann)[line]) - 20 for line in (*lines(1), *lines(1, asides=True)))
    assert all(db((after - ann)[line]) < db(ann[line]) - 25 for line in lines(0))


def test_microphones_on_two_channels_are_mixed_to_one():
    result = told([Clip(EPISODE.heard, RATE_HZ)], {"mix_microphones": "all"})
    assert (result.status, result.rendering.output.clip.channels) == ("verified", 1)
    assert "not separate microphones" in refusal(HOST.converted(RATE_HZ, 2), "mix_microphones")
    assert "this has 1" in refusal(HOST, "mix_microphones")
    assert "2 different names" in refusal([HOST, GUEST], "mix_microphones", **BOTH | {"names": ["Ann", "ann"]})


def test_what_could_not_be_lined_up_is_not_verified():
    remote = [Clip(row[None], RATE_HZ) for row in EPISODE.own + noise(30, channels=2, rms=0.0002).samples]
    skipping = GUEST.holding(np.delete(GUEST.samples, slice(16 * RATE_HZ, 16 * RATE_HZ + 3000), 1))
    for clips, reason in ((remote, "shares no sound"), ([HOST, skipping], "in step")):
        result = told(clips, {"mix_microphones": "all"})
        assert (result.status != "verified", reason in " ".join(result.doubts)) == (True, True)


@pytest.mark.parametrize(
    ("module", "name", "wrong", "fault"),
    [
        (alignment, "without_drift", lambda clip, *_: clip, "out of step"),
        (bleed, "only_others", lambda *_: [], "bleed"),
        (bleed, "only_others", lambda spoken, *_: spoken[0], "own speech"),
    ],
)
def test_the_checks_catch_a_wrong_mix(monkeypatch, module, name, wrong, fault):
    monkeypatch.setattr(module, name, wrong)
    assert fault in " ".join(failures(rounds([HOST, GUEST], [step("mix_microphones", **BOTH)])))


@needs_ffmpeg
def test_a_lavalier_goes_under_the_picture_which_is_copied(tmp_path):
    camera = HOST.holding(part(HOST, 8, 20) + noise(12, rms=0.003).samples)
    silent, sound = film(tmp_path / "ticks.mp4", 12), encoded(camera, tmp_path / "camera.wav")
    ffmpeg("-i", silent, "-i", sound, "-map 0:v -map 1:a -c:v copy -c:a pcm_s16le", source := tmp_path / "camera.mov")
    lavalier = save(GUEST.converted(48000, 1), tmp_path / "lavalier.wav")
    for offset_s in (0, -0.25):
        output = tmp_path / f"synced{offset_s}.mov"
        result = edited_file(
            [source, lavalier], output, ("sync_sound", {"add": {"input": "audio2"}, "offset_s": offset_s})
        )
        assert (result.status, picture_bytes(output)) == ("verified", picture_bytes(source)), result.notes
        heard, wanted = played(output).mono(RATE_HZ), EPISODE.heard[1, 8 * RATE_HZ : 20 * RATE_HZ]
        assert late_ms(heard, wanted) == pytest.approx(1000 * offset_s, abs=1)
        assert len(heard) == len(wanted)
    assert "share no sound" in refusal([camera, noise(12, seed=1)], "sync_sound", add={"input": "audio2"})


def test_after_a_lip_sync_offset_words_are_found_where_they_now_are():
    speech = fakes.ToneSpeech("red", "green", "blue")
    patches = [step("sync_sound", offset_s=0.4)], [step("mute", target={"words": "green"})]
    output = rounds(speech.say("red", "green", "blue", 1), *patches, context=fakes.context(**speech.adapters)).output
    assert [(round(start_s, 1), word) for start_s, _, word in speech.heard(output.clip)] == [
        (0.5, "red"),
        (1.3, "blue"),
    ]


@needs_ffmpeg
def test_the_tracks_of_a_film_are_its_microphones(tmp_path):
    first, second = (encoded(Clip(row[None], RATE_HZ), tmp_path / f"{n}.wav") for n, row in enumerate(EPISODE.heard))
    ffmpeg("-i", first, "-i", second, "-map 0 -map 1 -c:a flac", source := tmp_path / "both.mka")
    result = edited_file(source, tmp_path / "mix.mka", ("mix_microphones", {}))
    mix = played(tmp_path / "mix.mka").samples[0]
    levels_db = [db(np.hstack([mix[line] for line in lines(speaker)])) for speaker in (0, 1)]
    assert (result.status, np.ptp(levels_db) < 1.5) == ("verified", True)


def test_subtitles_name_the_speakers_from_their_tracks(mixed, tmp_path):
    heard = fakes.LevelDetector()
    heard.languages_of, heard.second_opinion = lambda clip: {"en": 1.0}, lambda clip, language: []
    heard.transcribe = lambda clip, language: {"text": "So. " * int(clip.duration_s), "language": "en", "sure": True}
    heard.align = lambda clip, words, language: [(n + 0.3, n + 0.7) for n in range(len(words))]
    context = fakes.context(voice_detector=heard, transcriber=heard)
    assert not Exports(mixed, Inputs(), context).subtitles(tmp_path / "talk.vtt")
    voices = re.findall(r"<v (\w+)>", (tmp_path / "talk.vtt").read_text())
    assert [name for name, _ in groupby(voices)][:3] == ["Ann", "Bo", "Ann"]


def test_saved_work_keeps_its_tracks_and_their_names(tmp_path):
    files = [save(clip, tmp_path / f"{number}.wav") for number, clip in enumerate((HOST, GUEST))]
    with Editor(harness.without_backends(tmp_path)) as editor:
        session = editor.open(*files)
        session.apply("mix_microphones", keep_tracks=True, **BOTH)
        session.apply("cut", target={"first_s": 2})
        session.save(tmp_path / "work")
        again = editor.reopen(tmp_path / "work")
        assert "on one microphone" in again.apply("volume", change="louder", db=3, target={"name": "Bo"}).changes[-1]
        again.export(tmp_path / "show.wav")
    assert read(tmp_path / "show.Bo.wav").duration_s == pytest.approx(28, abs=0.02)
