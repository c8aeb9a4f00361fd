"""Any file, and anything that is typed, gives the right result or a clear error."""

import json
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from media import edited, encoded, needs_ffmpeg, played, probed
from signals import db, noise, part, rounds, step, strongest_hz, tone
from test_manifest import FIELD, files, values

from agent.debug import arguments, playback
from agent.plan import plan_file
from agent.plan.steps import Plan
from agent.render import Renderer
from agent.runs import manifest
from tools.errors import InputError
from tools.media import reading, writing
from tools.registry import offered

LOSSLESS = ["pcm_s16le.wav", "pcm_s24le.wav", "pcm_f32le.wav", "pcm_s24be.aiff", "pcm_s16le.w64", "pcm_s16be.caf"]
LOSSLESS += ["flac.flac", "flac.mka", "flac.ogg", "alac.m4a", "pcm_s24le.mov", "wavpack.wv"]
LOSSY = ["libmp3lame.mp3", "aac.m4a", "aac.aac", "aac.mkv", "libvorbis.ogg", "libopus.opus", "libopus.webm"]
CHANNELS = {"mono": 1, "stereo": 2, "5.1": 6, "7.1": 8}
# Each edit comes with what it does to the samples, given the frames in a tenth of a second.
EDITS = {
    "cut": ({"target": {"start_s": 0.2, "end_s": 0.4}}, lambda x, n: np.delete(x, np.s_[2 * n : 4 * n], 1)),
    "reverse": ({}, lambda x, _: x[:, ::-1]),
    "volume": ({"change": "quieter", "factor": 0.5}, lambda x, _: x / 2),
    "pause": ({"length_s": 0.2, "place": {"at_s": 0.2}}, lambda x, n: np.insert(x, [2 * n] * 2 * n, 0, 1)),
}


@needs_ffmpeg
@settings(max_examples=20)
@given(
    st.sampled_from(LOSSLESS + LOSSY),
    st.sampled_from([8000, 16000, 44100, 48000, 96000]),
    st.sampled_from([*CHANNELS]),
    st.sampled_from([*EDITS]),
    st.sampled_from(writing.SUFFIXES),
)
def test_an_edit_of_any_file_is_that_edit_of_what_ffmpeg_reads(tmp_path_factory, kind, rate, layout, tool, suffix):
    if "mp3" in kind + suffix and CHANNELS[layout] > 2:
        layout = "stereo"
    if layout == "7.1" and kind.endswith(("alac.m4a", ".aiff", ".caf", ".mov")):
        layout = "5.1"  # Older versions of ffmpeg give 7.1 the label of another order in Apple's formats.
    folder, hz = tmp_path_factory.mktemp("any"), [300, 500, 700, 30, 900, 1100, 1300, 1500][: CHANNELS[layout]]
    clip = tone(hz, 0.8, rate)
    clip = clip.holding(clip.samples * np.linspace(0.2, 2, clip.frames))
    source = encoded(clip, folder / kind, f"-c:a {kind.partition('.')[0]}", layout=layout)
    before, (args, effect) = played(source), EDITS[tool]
    result = edited(source, output := folder / f"b{suffix}", (tool, args))
    assert (result.status, result.notes) == ("verified", [])

    wanted, after = before.holding(effect(before.samples, before.rate_hz // 10)), played(output)
    assert [strongest_hz(each[None], after.rate_hz) for each in after.samples] == pytest.approx(hz, abs=8)
    if kind in LOSSLESS and probed(output)["streams"][0]["codec_name"].startswith(("pcm", "flac", "alac")):
        assert (after.rate_hz, after.frames) == (rate, wanted.frames)
        assert (np.abs(after.samples - wanted.samples).max(0) > 2**-15).sum() <= 0.02 * rate  # Seams are smoothed.
    else:
        assert after.duration_s == pytest.approx(
            wanted.duration_s, abs=0.01 + 1152 / min(after.rate_hz, before.rate_hz)
        )

        levels = [db(part(each, 0.45, 0.55)) for each in (after, wanted)]
        assert levels[0] == pytest.approx(levels[1], abs=1.5)


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    folder = tmp_path_factory.mktemp("samples")
    tags = "-metadata title=A -metadata lyrics=[00:00.10]la -metadata CHAPTER001=00:00:00.100 -metadata BPM=90"
    kinds = [".wav", ".aiff", ".flac", ".mp3", ".ogg", ".opus", ".m4a", ".mka"]
    return [encoded(noise(0.3, 8000), folder / f"a{suffix}", tags, "-write_bext 1") for suffix in kinds]


@needs_ffmpeg
@settings(max_examples=200)
@given(st.integers(0, 7), st.lists(st.tuples(st.integers(-900, 900), st.binary(min_size=1, max_size=4)), max_size=4))
def test_a_damaged_file_is_read_and_written_or_refused_by_name(samples, number, hits):
    data, path = bytearray(samples[number].read_bytes()), samples[number].with_stem("damaged")
    for at, junk in hits:
        data[at % len(data) : at % len(data) + len(junk)] = junk
    path.write_bytes(data)
    try:
        clip = reading.read(path)
        assert clip.frames and np.isfinite(clip.samples).all()
        output = path.with_name("out" + (path.suffix if path.suffix in writing.SUFFIXES else ".flac"))
        writing.write_like(clip.fitted(2000), output, path)
    except InputError as error:
        assert str(path.parent) in str(error)


@settings(max_examples=100)
@given(st.lists(st.tuples(st.sampled_from(["", " ", "\t", "    "]), st.none() | FIELD, st.integers(1, 40)), max_size=6))
def test_whatever_lines_are_broken_every_whole_record_is_read(tmp_path_factory, lines):
    texts = []
    for number, (indent, junk, length) in enumerate(lines):
        text = json.dumps({"id": f"i{number}", "audio": "a.wav", "instruction": junk or "x"})
        texts.append(indent + (text if junk is None else text[: min(length, len(text) - 1)]))
    (path := tmp_path_factory.getbasetemp() / "broken.jsonl").write_text("\n".join(texts))
    items, faults = manifest.read(path)
    assert [item.id for item in items] == [f"i{number}" for number, line in enumerate(lines) if line[1] is None]
    assert bool(faults) == (len(items) < len(lines))


TIME = st.floats() | st.integers() | st.floats(0, 1) | st.sampled_from(["1", "0:01", "1s", "", None, True, 1e-300])
TIMES = st.dictionaries(st.sampled_from(["start_s", "end_s", "for_s", "first_s", "last_s"]), TIME, max_size=2)


@settings(max_examples=150)
@given(
    st.one_of(
        st.builds(lambda tool, target: (tool, {"target": target}), st.sampled_from(["cut", "mute", "reverse"]), TIMES),
        st.builds(lambda at, every: ("pause", {"length_s": 0.1, "place": {"at_s": at, "every_s": every}}), TIME, TIME),
        st.builds(lambda length: ("fade", {"direction": "in", "length_s": length}), TIME),
    )
)
def test_any_time_gives_audio_or_a_reason(edit):
    rendering = rounds(noise(0.5, 8000), [step(edit[0], **edit[1])], captioning=False)
    assert rendering.runs[0].summary and rendering.output.clip.frames
    assert np.isfinite(rendering.output.clip.samples).all()


ARGUMENTS = st.dictionaries(
    st.sampled_from(["target", "keep", "place", "to", "times", "add", "db", "change", "length_s"]),
    values("louder start_s end_s first_s any_of without nth at at_s end input audio1 audio2 step s1") | TIMES,
    max_size=2,
)
STEPS = st.fixed_dictionaries({"id": st.just("s1"), "tool": st.sampled_from([*offered([])]), "args": ARGUMENTS})


@settings(max_examples=100)
@given(files(STEPS.map(lambda each: json.dumps({"steps": [each]}))))
def test_a_plan_that_is_accepted_runs_and_can_be_read_back(tmp_path_factory, data):
    (path := tmp_path_factory.getbasetemp() / "any.json").write_bytes(data)
    with suppress(InputError):
        plan = plan_file.read(path)
        rendering = Renderer({"audio1": noise(0.1, 8000)}, captioning=False).render(plan)
        assert Plan.model_validate_json(rendering.plan.model_dump_json()).output == rendering.plan.output


PIECES = ["target", ".", "start_s", "=", " ", "1", "9" * 400, "-", "e", ":", "{", "}", "[", '"', "'", "\udce9", "null"]


@settings(max_examples=200)
@given(st.lists(st.sampled_from(PIECES), max_size=8).map("".join))
@example("a" + ".a" * 5000 + "=1")
@example("9" * 400 + "-" + "9" * 401)
@example("0.0001-0.0002")
def test_whatever_is_typed_in_the_debugger_is_parsed_or_refused(tmp_path_factory, text):
    with suppress(InputError):
        json.dumps(arguments.parse(text), ensure_ascii=False).encode()
    with suppress(InputError):
        rendering = Renderer({"audio1": noise(0.1, 1000)}).render(Plan())
        assert playback.pick(rendering, tmp_path_factory.getbasetemp(), text.split())[1].clip.frames
