import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from signals import noise, rounds, step

from agent.plan.steps import Plan
from agent.render import Renderer
from tools.audio.spans import complement, intersection

FORMATS = st.sampled_from([(16000, 1), (22050, 1), (48000, 2)])
MOMENTS = st.integers(0, 1150).map(lambda ms: ms / 1000)
TARGETS = st.one_of(
    st.builds(lambda start, ms: {"start_s": start, "for_s": ms / 1000}, MOMENTS, st.integers(1, 700)),
    st.sampled_from([{"first_s": 0.3}, {"last_s": 0.25}, {"portion": "middle third"}]),
)
PLACES = st.one_of(st.fixed_dictionaries({"at_s": MOMENTS}), st.sampled_from([{"at": "start"}, {"at": "end"}]))
OTHER = [{"input": "audio2"}]


def steps(tool, **args):
    drawn = {key: value if isinstance(value, st.SearchStrategy) else st.just(value) for key, value in args.items()}
    return st.fixed_dictionaries(drawn).map(lambda values: step(tool, **values))


REARRANGING = st.one_of(
    steps("trim", keep=TARGETS),
    steps("cut", target=TARGETS),
    steps("pause", length_s=0.1, place=PLACES),
    steps("move", target=TARGETS, to=PLACES),
    steps("swap", one=TARGETS, other=TARGETS),
    steps("repeat", target=TARGETS, times=st.integers(2, 3)),
    steps("reverse", target=TARGETS),
    steps("insert", add=OTHER, place=PLACES),
    steps("concatenate", parts=st.permutations([{}, *OTHER])),
)
SPEED = steps("speed", change="slower", factor=st.sampled_from([0.5, 0.8]), target=TARGETS)
ANY = st.one_of(
    REARRANGING,
    SPEED,
    steps("speed", change="faster", target=TARGETS, around=st.sampled_from(["shift", "keep"])),
    steps("volume", change=st.sampled_from(["louder", "quieter"]), db=st.integers(1, 40), target=TARGETS),
    steps("fade", direction=st.sampled_from(["in", "out", "both"]), target=TARGETS),
    steps("pitch", change="higher", target=TARGETS),
    steps("equalise", change="boost", band=st.sampled_from(["bass", "treble"]), target=TARGETS),
    steps("reverb", space="room", target=TARGETS),
    steps("echo", delay_s=0.05, target=TARGETS),
    steps("sound_like", style=st.sampled_from(["telephone", "gramophone", "robot"]), target=TARGETS),
    *(steps(tool, target=TARGETS) for tool in ("mute", "compress", "distort", "normalise", "remove_silence")),
    steps("pan", to="left", target=TARGETS),
    steps("mix", add=OTHER, place=PLACES, background=st.booleans()),
    steps("concatenate", parts=[{}, *OTHER], crossfade_s=0.1),
)


def plans(strategy):
    return st.lists(st.lists(strategy, min_size=1, max_size=3), min_size=1, max_size=2)


def inputs(rate, channels):
    return {"audio1": noise(1.2, rate, channels, 0.1), "audio2": noise(0.4, rate, channels, 0.1, seed=1)}


@settings(max_examples=120)
@given(FORMATS, plans(ANY))
def test_samples_outside_the_footprint_are_bit_identical_to_the_originals(form, patches):
    sources = inputs(*form)
    rendering = rounds(list(sources.values()), *patches)
    take = rendering.output
    outside = complement(take.footprint, take.clip.frames)
    assert not intersection(outside, complement((piece.span for piece in take.pieces), take.clip.frames))
    for piece in take.pieces:
        for span in intersection(outside, [piece.span]):
            start = round(piece.source_s(span.start) * form[0])
            original = sources[piece.origin.source].samples[:, start : start + span.frames]
            assert np.array_equal(take.clip[span].samples, original)
    assert take.clip.peak <= 1
    assert all(check.passed for run in rendering.runs for check in run.checks if check.name == "rest untouched")


@settings(max_examples=100)
@given(FORMATS, plans(REARRANGING))
def test_the_time_map_alone_rebuilds_the_audio(form, patches):
    sources = inputs(*form)
    take = rounds(list(sources.values()), *patches).output
    rebuilt = np.zeros_like(take.clip.samples)
    for piece in take.pieces:
        if source := sources.get(piece.origin.source):
            used = source.samples[:, round(piece.origin.start_s * form[0]) : round(piece.origin.end_s * form[0])]
            rebuilt[:, piece.span.start : piece.span.end] = used[:, ::-1] if piece.backwards else used
    assert not complement((piece.span for piece in take.pieces), take.clip.frames)
    seams = [edge for piece in take.pieces for edge in piece.span]
    wrong = np.flatnonzero((rebuilt != take.clip.samples).any(0))
    assert np.abs(wrong[:, None] - seams).min(1).max(initial=0) <= 0.01 * form[0]


@settings(max_examples=15)
@given(FORMATS, plans(SPEED))
def test_the_time_map_follows_a_sound_through_stretching(form, patches):
    clip = noise(1.2, *form, rms=1e-4)
    time_s = np.arange(clip.frames) / clip.rate_hz
    clip = clip.holding(clip.samples + 0.5 * np.sin(2 * np.pi * 900 * time_s) * np.exp(-(((time_s - 0.6) / 0.02) ** 2)))
    take = rounds(clip, *patches).output
    energy = take.clip.samples[0].astype(float) ** 2
    centre = round(energy @ np.arange(len(energy)) / energy.sum())
    (piece,) = [piece for piece in take.pieces if piece.span.start <= centre < piece.span.end]
    assert piece.source_s(centre) == pytest.approx(0.6, abs=0.02)


@given(FORMATS, plans(ANY))
def test_a_saved_plan_renders_the_same_samples(form, patches):
    sources = inputs(*form)
    rendering = rounds(list(sources.values()), *patches)
    saved = Plan.model_validate_json(rendering.plan.model_dump_json())
    assert Renderer(sources).render(saved).output.clip.sha256 == rendering.output.clip.sha256


@given(
    FORMATS,
    st.sampled_from([0.05, 0.5]),  # the second has peaks above full scale
    st.one_of(
        steps("volume", change="louder", db=0, target=TARGETS),
        steps("volume", change="quieter", factor=1, target=TARGETS),
        steps("speed", change="faster", factor=1, target=TARGETS),
        steps("pitch", change="higher", semitones=0, target=TARGETS),
        steps("equalise", change="boost", band="bass", db=0, target=TARGETS),
        steps("repeat", times=1, target=TARGETS),
        steps("trim", keep={"any_of": [{"end_s": 0.5}, {"start_s": 0.5}]}),
        steps("move", target={"first_s": 0.5}, to={"at_s": 0.5}),
        steps("fit_duration", length_s=1.2),
    ),
)
def test_a_neutral_setting_returns_the_input(form, rms, neutral):
    clip = noise(1.2, *form, rms=rms)
    rendering = rounds(clip, [neutral])
    assert not rendering.runs[0].error
    assert np.array_equal(rendering.output.clip.samples, clip.samples)
