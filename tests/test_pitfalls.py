"""Failures that other editors and their libraries are known for."""

import json
from contextlib import ExitStack

import numpy as np
import pytest
import soundfile
from harness import run_item
from replies import expects, steps
from signals import chain, db, edited, failures, noise, part, rounds, step, strongest_hz, tone, voice

from tools.audio import splice
from tools.audio.clip import Clip
from tools.audio.levels import amplified, limited
from tools.audio.measures import loudness
from tools.audio.spans import Span
from tools.audio.take import Take
from tools.backends.llm.servers import Server, vllm_command
from tools.backends.models import Model
from tools.backends.workers.launch import Binding, launch
from tools.errors import InputError
from tools.media import writing
from tools.media.reading import read

BACKWARDS, REVERSE = expects({"reversed": "all"}), steps({"tool": "reverse"})


def test_04_a_pitch_shift_returns_the_whole_sound():
    clip = tone(440, 3, 22050)
    output = edited(clip, "pitch", change="higher", semitones=7)
    assert output.frames == clip.frames
    for second in range(3):
        assert strongest_hz(part(output, second, second + 1), 22050) == pytest.approx(659, abs=3)
        assert db(part(output, second, second + 1)) == pytest.approx(db(clip.samples), abs=1)


def test_05_the_limiter_leaves_audio_under_the_ceiling_alone():
    quiet = tone(peak=0.25)
    assert np.array_equal(limited(quiet).samples, quiet.samples)
    output = limited(chain(quiet, tone(peak=3)))
    assert np.array_equal(part(output, 0, 1.98), part(quiet, 0, 1.98))
    assert output.peak == pytest.approx(10 ** (-1 / 20), abs=1e-4)


def test_06_double_speed_keeps_the_level_the_pitch_and_distinct_clicks():
    speech = voice()
    output = edited(speech, "speed", change="faster", factor=2)
    assert output.duration_s == 1.5
    assert db(output.samples) == pytest.approx(db(speech.samples), abs=1)
    assert strongest_hz(output.samples) == pytest.approx(strongest_hz(speech.samples), rel=0.03)
    clicks = Clip((np.arange(48000) % 4000 == 2000)[None] * 0.5, 16000)
    fast = rounds(clicks, [step("speed", change="faster", factor=2)]).output.clip
    energy = fast.samples.reshape(12, 2000).astype(float) ** 2
    assert (energy[:, 1000 - 240 : 1000 + 240].sum(1) > 0.9 * energy.sum(1)).all()


def test_07_loudness_is_defined_for_a_short_word_and_for_silence():
    word, zeros = voice(0.28), noise(rms=0)
    rendering = rounds(word, [step("normalise", lufs=-16)])
    assert "dB RMS" in rendering.runs[0].summary
    assert db(rendering.output.clip.samples) == pytest.approx(-16, abs=0.5)
    silent = rounds(zeros, [step("normalise", lufs=-16)])
    assert not silent.output.clip.samples.any()
    assert "loudness: the target is silent" in failures(silent)
    json.dumps([loudness(word), loudness(zeros)], allow_nan=False)


@pytest.mark.parametrize("clip", [tone([300, 700], 1), Clip(np.array([[0.5, 0.25], [-0.5, -0.25]]), 16000)])
def test_08_stereo_is_written_the_right_way_round(clip, tmp_path):
    writing.write_float(clip, tmp_path / "a.wav")
    assert np.array_equal(soundfile.read(tmp_path / "a.wav", dtype="float32")[0].T, clip.samples)
    assert np.array_equal(read(tmp_path / "a.wav").samples, clip.samples)


def test_08_a_refused_write_leaves_no_file(tmp_path):
    writing.write_float(tone(), tmp_path / "a.wav")
    with pytest.raises(InputError, match="6 channels"):
        writing.write_like(noise(channels=6), tmp_path / "b.mp3", tmp_path / "a.wav")
    assert [path.name for path in tmp_path.iterdir()] == ["a.wav"]


def test_09_intermediates_keep_peaks_above_full_scale_and_export_reports_them(tmp_path):
    clip = tone(peak=0.8)
    writing.write_float(amplified(clip, 12), tmp_path / "hot.wav")
    hot = read(tmp_path / "hot.wav")
    assert np.allclose(amplified(hot, -12).samples, clip.samples, atol=1e-6)
    assert writing.write_submission(hot, tmp_path / "out.wav") == np.count_nonzero(np.abs(hot.samples) > 1) > 0


def test_17_a_server_that_ignores_the_schema_is_noticed_and_its_prose_is_sent_back(llm, tmp_path):
    llm.obeys, notices = False, []
    llm.replies += ["Sure! I would reverse it.", f"```json\n{json.dumps(BACKWARDS)}\n```"]
    item = run_item(llm, tmp_path, noise(), "Flip it", notify=notices.append)
    assert "ignores JSON schemas" in notices[0]
    assert llm.requests[0]["response_format"]["type"] == "json_schema"
    assert "guided_json" not in llm.requests[0]
    assert "not JSON" in llm.requests[1]["messages"][-1]["content"]
    assert item.result.status == "verified"


@pytest.mark.parametrize("text", ['{"steps":' + " " * 1000, json.dumps(BACKWARDS)], ids=["spaces", "looks whole"])
def test_18_a_cut_off_reply_is_retried_a_bounded_number_of_times_and_never_runs(llm, tmp_path, text):
    llm.replies += [(text, "length")] * 9
    item = run_item(llm, tmp_path, noise(), "Flip it")
    assert (item.result.status, len(llm.requests), item.of("tool_call")) == ("failed", 3, [])
    assert all(request["max_tokens"] for request in llm.requests)
    assert '"disable_any_whitespace": true' in " ".join(vllm_command(Server(), "any", tmp_path))


def test_19_a_tool_call_that_arrives_as_text_is_logged_raw_and_asked_for_again(llm, tmp_path):
    xml = "<tool_call>\n<function=reverse>\n</function>\n</tool_call>"
    llm.replies += [xml, {"steps": []}, BACKWARDS]
    item = run_item(llm, tmp_path, noise(), "Flip it")
    assert item.of("model_call")[0].reply["text"] == xml
    assert (len(item.of("rejected")), item.result.status) == (2, "verified")


def test_21_a_cut_does_not_pop_and_a_split_leaves_no_dent():
    clip = tone(100, peak=0.5)
    output = edited(clip, "cut", target={"start_s": 0.5025, "end_s": 1.0075})  # from a peak to a trough
    assert np.abs(np.diff(output.samples)).max() < 2 * np.abs(np.diff(clip.samples)).max()
    assert np.array_equal(part(output, 0, 0.499), part(clip, 0, 0.499))
    take = Take.of(clip, "tone")
    rejoined = splice.join([take[Span(0, 8040)], take[Span(8040, clip.frames)]])
    assert np.array_equal(rejoined.clip.samples, clip.samples)
    assert not rejoined.footprint


@pytest.mark.parametrize("floor", [0, 0.0003])
def test_22_removing_silence_keeps_quiet_tails_and_part_of_the_pause(floor):
    word = chain(noise(0.3, rms=0.1), noise(0.15, rms=0.1 * 10 ** (-30 / 20), seed=1))
    clip = chain(word, noise(1, rms=floor), word, noise(1, rms=floor))
    output = edited(clip, "remove_silence")
    assert np.array_equal(part(output, 0, 0.45), word.samples)
    second = np.flatnonzero(output.samples[0] == word.samples[0, 0])[1]
    assert np.array_equal(output.samples[:, second : second + word.frames], word.samples)
    assert 0.1 <= second / 16000 - 0.45 <= 0.3


def test_23_missing_weights_are_named_and_the_other_tools_still_work(llm, tmp_path):
    (tmp_path / "empty").mkdir()
    binding = Binding(adapter="adapters:Gain", models=[Model(id=str(tmp_path / "empty"), files=["weights.bin"])])
    notices = []
    with ExitStack() as stack:
        workers, unavailable = launch({"sound_maker": [binding]}, tmp_path, stack, notices.append)
    assert "weights.bin not found" in unavailable["sound_maker"]
    assert "Traceback" not in notices[0]
    quieter, cannot = {"tool": "volume", "change": "quieter"}, {"tool": "cannot", "reason": "No tool makes sounds."}
    llm.replies += [expects({"quieter": "all"}, {"added": "bark"}), steps(quieter, {"tool": "denoise"})]
    llm.replies += [expects({"quieter": "all"}, {"added": "bark"}), steps(quieter, cannot)]
    item = run_item(llm, tmp_path, noise(), "Quieter, with a bark", workers=workers)
    assert "there is no tool denoise" in item.of("rejected")[0].reason
    assert item.result.status == "unsupported"
    assert db(item.output.samples) < db(noise().samples) - 8
