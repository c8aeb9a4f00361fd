"""Test each capability on a short clip with a known answer. Each test returns what it measured, or raises."""

from collections.abc import Callable
from functools import cache

import numpy as np

from agent.planner.conversation import obeys_schemas
from agent.resources import shipped
from tools.audio import measures, stems
from tools.audio.clip import Clip
from tools.audio.levels import level_db, matched
from tools.audio.spans import Span, hull
from tools.audio.voicing import median_pitch_hz, pitch_hz
from tools.backends import capabilities as can
from tools.backends import stock
from tools.backends.client import Backends
from tools.backends.llm.chat import Chat, Endpoint, Prompt, said
from tools.backends.workers.launch import load
from tools.captions import SYSTEM, Captioner, audio_part
from tools.checks.speech import SAME_VOICE
from tools.context import Context
from tools.errors import BackendError
from tools.media import reading
from tools.music import rhythm
from tools.music.composing import composed
from tools.text import phrases
from tools.text.spelling import tokens

# In examples/talk.flac a woman says the first sentence, and from CHANGE_S on a man says the second.
SAID = ("The yellow train leaves the station at seven.", "Please bring your ticket and a warm jacket.")
CHANGE_S = 4
SAID_IN_MANDARIN = "黄色的火车七点离开车站。"


@cache
def _talk() -> Clip:
    return reading.read(shipped("examples") / "talk.flac")


@cache
def _music() -> Clip:
    music = composed("piano", _talk().duration_s, 0)
    assert music
    return matched(music.converted(_talk().rate_hz, 1).fitted(_talk().frames), _talk())


def _woman() -> Clip:
    return _talk()[Span(0, _talk().to_frames(CHANGE_S - 0.5))]


def _man() -> Clip:
    return _talk()[Span(_talk().to_frames(CHANGE_S - 0.2), _talk().frames)]


def _expect(passed: object, evidence: str) -> str:
    if not passed:
        raise BackendError(f"it ran, but its answer is wrong: {evidence}")
    return evidence


def _halves(curve: can.Curve) -> tuple[float, float]:
    first, second = (float(np.mean(half >= 0.5)) for half in np.array_split(np.array(curve["scores"]), 2))
    return first, second


def _talk_then_music() -> Clip:
    return _talk().holding(np.hstack([_talk().samples, _music().samples]))


def _voice_detector(backends: Backends, name: str) -> str:
    talk, music = _halves(backends.voice_detector.speech(clip=_talk_then_music()))
    return _expect(talk > 0.4 and music < 0.1, f"speech in {talk:.0%} of a talk and {music:.0%} of a tune")


def _transcriber(backends: Backends, name: str) -> str:
    heard = backends.transcriber.transcribe(clip=_talk(), language=None)
    words = tokens(" ".join(SAID))
    time = backends.transcriber.align(clip=_talk(), words=words, language="en")[len(tokens(SAID[0]))]
    right = phrases.likeness(words, tokens(heard["text"])) > 0.85 and heard["language"] == "en"
    evidence = f'heard "{heard["text"]}", with the second sentence from {time[0] if time else "nowhere"} s'
    return _expect(right and time and abs(time[0] - CHANGE_S) < 0.4, evidence)


def _diarizer(backends: Backends, name: str) -> str:
    turns = backends.diarizer.turns(clip=_talk(), speech=[(0.3, CHANGE_S - 0.7), (CHANGE_S, _talk().duration_s - 0.4)])
    early, late = ({turn["label"] for turn in turns if turn["start_s"] < at_s < turn["end_s"]} for at_s in (1.5, 5))
    return _expect(early and late and not early & late, f"{len({turn['label'] for turn in turns})} of 2 speakers")


def _event_detector(backends: Backends, name: str) -> str:
    talk, music = _halves(backends.call(name, "detect", clip=_talk_then_music(), description="piano music"))
    return _expect(music > 0.6 and talk < 0.25, f"music in {music:.0%} of a tune and {talk:.0%} of a talk")


def _separates(
    backends: Backends, name: str, what: str, wanted: Clip, other: Clip, spans: list[tuple[float, float]]
) -> str:
    mix = wanted.holding(wanted.samples + other.samples)
    parts = backends.separator(name).separate(clip=mix, what=what, spans=spans, candidate=0)
    stem = stems.fitted(mix, parts["target"], parts["rest"])[0]
    gain_db = min(level_db(other), level_db(wanted)) - level_db(mix.holding(stem.samples - wanted.samples))
    return _expect(gain_db > 2, f"{what} came out {gain_db:.0f} dB closer than a guess")


def _speech_separator(backends: Backends, name: str) -> str:
    noise = matched(_talk().holding(np.random.default_rng(0).standard_normal(_talk().samples.shape)), _talk())
    return _separates(backends, name, "speech", _talk(), noise.holding(noise.samples / 2), [])


def _stem_separator(backends: Backends, name: str) -> str:
    time_s = np.arange(_music().frames) / _music().rate_hz
    hits = np.random.default_rng(0).standard_normal(len(time_s)) * np.exp(-(time_s % 0.4) / 0.02)
    return _separates(backends, name, "drums", matched(_music().holding(hits[None]), _music()), _music(), [])


def _sound_separator(backends: Backends, name: str) -> str:
    time_s = np.arange(_talk().frames) / _talk().rate_hz
    beep = matched(_talk().holding((np.sin(2 * np.pi * 1500 * time_s) * (abs(time_s - 1.5) < 0.5))[None]), _talk())
    return _separates(backends, name, "beep", beep, _talk(), [(1, 2)])


def _voice_extractor(backends: Backends, name: str) -> str:
    wanted = _woman()
    other = matched(_man().fitted(wanted.frames), wanted)
    mix = wanted.holding(wanted.samples + other.samples)
    voice = backends.voice_extractor.extract(clip=mix, like=wanted).converted(mix.rate_hz, 1).fitted(mix.frames)
    gain_db = level_db(other) - level_db(mix.holding(voice.samples - wanted.samples))
    return _expect(gain_db > 2, f"one of two voices came out {gain_db:.0f} dB closer than their mix")


def _maker(backends: Backends, name: str) -> str:
    """Test a generator by spectral flatness, which tells noise from music with no other model."""
    description = "soft piano music" if name == can.MUSIC_MAKER else "heavy rain"
    made = backends.maker(name).make(description=description, duration_s=4, candidate=0)
    hz, power = measures.spectrum(made)
    band = power[(hz > 200) & (hz < 4000)] + 1e-20
    flatness = float(np.exp(np.log(band).mean()) / band.mean())
    right = (flatness < 0.2) == (name == can.MUSIC_MAKER) and level_db(made) > -60 and 3 < made.duration_s <= 4.01
    return _expect(
        right, f"{made.duration_s:.1f} s of {description} at {level_db(made):.0f} dB, flatness {flatness:.2f}"
    )


def _text_matcher(backends: Backends, name: str) -> str:
    near, far = backends.text_matcher.similarities(text="puppy yapping", others=["dog bark", "church organ"])
    return _expect(near > far + 0.15, f"a puppy is like a dog by {near:.2f} and like an organ by {far:.2f}")


def _speaks_s(clip: Clip) -> float:
    return hull(spans).frames / clip.rate_hz if (spans := measures.sounding(clip)) else 0


def _nearer(clip: Clip, one: Clip, other: Clip) -> bool:
    """Return whether the clip's pitch is nearer to that of `one` than to that of `other`."""
    hz, one_hz, other_hz = (median_pitch_hz(each) or 0 for each in (clip, one, other))
    return bool(hz and abs(np.log(hz / one_hz)) < abs(np.log(hz / other_hz)))


def _speaker(backends: Backends, name: str) -> str:
    """Test speech synthesis by its length and the pitch of each voice, since only a recogniser could tell the words."""
    worker = backends.workers[name]
    language = "en" if not worker.languages or "en" in worker.languages else worker.languages[0]
    like = _man() if can.CLONES in worker.modes else None
    text = SAID_IN_MANDARIN if language == "zh" else SAID[0]
    woman, man = (
        backends.call(name, "say", text=text, language=language, voice=voice, like=own, duration_s=None, candidate=0)
        for voice, own in (("woman", None), ("man", like))
    )
    high_hz, low_hz = (median_pitch_hz(each) or 0 for each in (woman, man))
    right = all(1.5 < _speaks_s(each) < 6 for each in (woman, man)) and high_hz > 1.2 * low_hz > 0
    return _expect(right, f"a sentence in {_speaks_s(woman):.1f} s, a woman at {high_hz:.0f} Hz, a man at {low_hz:.0f}")


def _speech_editor(backends: Backends, name: str) -> str:
    modes, old, found = backends.workers[name].modes, _woman(), []
    if "words" in modes:
        new = backends.speech_editor.reword(
            old,
            before="The",
            old="yellow",
            new="very long and rather slow",
            after=SAID[0][11:],
            language="en",
            duration_s=old.duration_s + 1.5,
            sung=False,
            candidate=0,
        )
        longer_s, hz = _speaks_s(new) - _speaks_s(old), median_pitch_hz(new) or 0
        right = 0.6 < longer_s < 3 and _nearer(new, old, _man())
        found.append(_expect(right, f"four more words take {longer_s:.1f} s, in a woman's voice at {hz:.0f} Hz"))
    if "whisper" in modes:
        new = backends.speech_editor.redeliver(clip=old, mode="whisper", description="", language="en", candidate=0)
        voiced = float(np.isfinite(pitch_hz(new)).sum() / np.isfinite(pitch_hz(old)).sum())
        found.append(_expect(voiced < 0.5 and _speaks_s(new) > 1.5, f"a whisper keeps {voiced:.0%} of the voicing"))
        if "aloud" in modes:
            back = backends.speech_editor.redeliver(clip=new, mode="aloud", description="", language="en", candidate=0)
            voiced = float(np.isfinite(pitch_hz(matched(back, old))).sum() / np.isfinite(pitch_hz(old)).sum())
            found.append(_expect(voiced > 0.6, f"said aloud again, it has {voiced:.0%} of the voicing"))
    return "; ".join(found) or loads(backends, name)


def _voice_converter(backends: Backends, name: str) -> str:
    new = backends.voice_converter.convert(clip=_woman(), like=_man(), sung=False, candidate=0)
    right = _nearer(new, _man(), _woman()) and abs(_speaks_s(new) - _speaks_s(_woman())) < 0.7
    evidence = f"a woman given a man's voice speaks for {_speaks_s(new):.1f} s at {median_pitch_hz(new) or 0:.0f} Hz"
    return _expect(right, evidence)


def _voice_matcher(backends: Backends, name: str) -> str:
    """Test a voice matcher on two overlapping parts of a sentence, since half of it is too short to tell a voice by."""
    third = _woman().frames // 3
    first, second = _woman()[Span(0, 2 * third)], _woman()[Span(third, 3 * third)]
    same, other = (backends.voice_matcher.same_voice(clip=first, other=each) for each in (second, _man()))
    return _expect(same >= SAME_VOICE > other, f"a woman is like herself by {same:.2f} and like a man by {other:.2f}")


def _music_editor(backends: Backends, name: str) -> str:
    """Test that a cover has the notes of the piece, but a different waveform."""
    old = _music()
    new = backends.music_editor.rework(
        old, "cover", "solo acoustic guitar", like=None, tempo_bpm=None, key=rhythm.key(old), candidate=0
    )
    evidence = f"a cover of {old.duration_s:.1f} s lasts {new.duration_s:.1f} s, at {level_db(new):.0f} dB"
    _expect(abs(new.duration_s - old.duration_s) < 0.5 and level_db(new) > -60, evidence)
    notes = float(np.corrcoef(rhythm.chroma(old), rhythm.chroma(new))[0, 1])
    waves = measures.likeness(old, new.converted(old.rate_hz, 1).fitted(old.frames))
    return _expect(notes > 0.6 and waves < 0.9, f"a cover is alike by {notes:.2f} in notes and {waves:.2f} in waveform")


def _bandwidth_extender(backends: Backends, name: str) -> str:
    old = _woman().converted(48000, 1)
    new = backends.bandwidth_extender.extend(clip=_woman()).converted(48000, 1).fitted(old.frames)
    highs_db, waves = measures.band_db(new, 9000, 16000) - level_db(new), measures.likeness(old, new)
    evidence = f"speech that ended at 8 kHz has highs at {highs_db:.0f} dB, and is like itself by {waves:.2f}"
    return _expect(-60 < highs_db < -6 and waves > 0.7, evidence)


def _sound_finder(backends: Backends, name: str) -> str:
    """Test with the sound whose package is the smallest."""
    found: stock.Credited = backends.call(name, "find", name="telephone ringing")
    evidence = f"a telephone rings for {found['clip'].duration_s:.1f} s, from {found['source']}"
    return _expect(measures.sounding(found["clip"]) and found["licence"], evidence)


def _note_player(backends: Backends, name: str) -> str:
    hz = median_pitch_hz(backends.call(name, "play", program=0, notes=[(0, 1, 60, 0.8)])["clip"]) or 0
    return _expect(abs(hz - 261.6) < 5, f"a piano's middle C lies at {hz:.0f} Hz")


def loads(backends: Backends, name: str) -> str:
    load(name, backends.workers[name])
    return "it loads; there is no known answer for this capability"


def planner(endpoint: Endpoint) -> str:
    if (reply_format := endpoint.dialect.reply_format) != "json_schema":
        return f"it answers, and takes no schema of ours, so replies are asked for as {reply_format}"
    obeys = obeys_schemas(Chat(endpoint, "planner"))
    return _expect(obeys, f"it {'keeps to' if obeys else 'ignores'} a JSON schema")


def captioner(endpoint: Endpoint) -> str:
    """Test with speech at the very end of a whole window, which catches a server that drops late audio."""
    listener = Captioner(Context(backends=Backends(captioner=Chat(endpoint, "captioner"))))
    first = _talk()[Span(0, _talk().to_frames(CHANGE_S))]
    late = first.holding(np.pad(first.samples, ((0, 0), (first.to_frames(25), 0))))
    answer = listener.ask(late, "a test", "What is said? Give the words.")
    heard = _expect("train" in answer.lower() and "No audio LLM" not in answer, f"at 25 s it heard {answer[:120]}")
    return f"{heard}; {_keeps_labels(Chat(endpoint, 'captioner'))}"


def _keeps_labels(chat: Chat) -> str:
    """Test that each of two clips stays with its label, which a server may move apart.

    The clips come in both orders, so that a model that only guesses is found out.
    """
    for first, second in (("output", "input"), ("input", "output")):
        clips = {"input": _man(), "output": _woman()}
        parts = [
            part
            for name in (first, second)
            for part in ({"type": "text", "text": f"<audio {name}>: "}, audio_part(clips[name]))
        ]
        question = {"type": "text", "text": "What is said in <audio output>? Give its words only."}
        prompt = Prompt([said("system", SYSTEM)], [{"role": "user", "content": [*parts, question]}])
        answer = chat.ask(prompt, None, seed=0, max_tokens=60, emit=lambda _: None).text.lower()
        evidence = f"it took the wrong one of two labelled clips ({answer[:80]}). vLLM may need --interleave-mm-strings"
        _expect("train" in answer and "ticket" not in answer, evidence)
    return "it tells two labelled clips apart"


BACKENDS: dict[str, Callable[[Backends, str], str]] = {
    can.VOICE_DETECTOR: _voice_detector,
    can.TRANSCRIBER: _transcriber,
    can.DIARIZER: _diarizer,
    can.EVENT_DETECTOR: _event_detector,
    can.SECOND_DETECTOR: _event_detector,
    can.SPEECH_SEPARATOR: _speech_separator,
    can.STEM_SEPARATOR: _stem_separator,
    can.SOUND_SEPARATOR: _sound_separator,
    can.VOICE_EXTRACTOR: _voice_extractor,
    can.SOUND_MAKER: _maker,
    can.MUSIC_MAKER: _maker,
    can.TEXT_MATCHER: _text_matcher,
    can.SPEAKER: _speaker,
    stock.SECOND_SPEAKER: _speaker,
    stock.SOUND_FINDER: _sound_finder,
    stock.NOTE_PLAYER: _note_player,
    can.SPEECH_EDITOR: _speech_editor,
    can.VOICE_CONVERTER: _voice_converter,
    can.VOICE_MATCHER: _voice_matcher,
    can.MUSIC_EDITOR: _music_editor,
    can.BANDWIDTH_EXTENDER: _bandwidth_extender,
}
