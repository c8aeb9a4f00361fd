"""Generate speech in any voice, and change its words or delivery, with AuK."""

# ruff: noqa: RUF001

import re
from importlib import import_module
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np

from tools.audio.clip import Clip
from tools.audio.levels import window
from tools.audio.measures import HOP_S, envelope_db
from tools.audio.spans import Span
from tools.audio.stretch import stretched
from tools.backends.adapters.common import prepared, voice_sample, written
from tools.backends.capabilities import CLONES, GENERATIVE, Speaker, SpeechEditor
from tools.backends.worker import Backend
from tools.backends.workers.gpu_memory import with_shorter_windows
from tools.storage import temporary_folder
from tools.text.spelling import STOPS, joined, spelled_out, tokens

RATE_HZ = 24000
SHORTEST_S, LONGEST_S = 1, 30
SAMPLE_S = 10  # At most this much of a voice is used to clone it.
BYTE_S = {"en": 0.0656, "zh": 0.0803}  # the makers' figures for seconds of speech per UTF-8 byte
LEVEL_DB = -24
WHISPER_DB, ALOUD_DB = -44, -63  # The makers turn the input down to these before they ask for a whisper, or undo one.
BARE_WORDS = 12  # The makers expand a description of a voice, and one with fewer words than this is filled out here.
QUOTES = re.compile(r"""["`<>|\u00ab\u00bb\u2018-\u201f\u300c-\u300f\uff02\uff07]|(?<![^\W\d])'|'(?![a-zA-Z])""")

# The model knows its tasks by these wordings, in English and in Chinese. Some have only the Chinese.
CLONE = 'Say the following with the same voice: "{text}"'
DESCRIBED = {
    "en": 'Based on the following description: "{voice}", generate speech content "{text}".',
    "zh": '请基于下面的描述: "{voice}",生成语音内容"{text}".',
}
# These add nothing that a description could contradict, such as a pace, a pitch or a mood.
FILLED_OUT = {
    "en": "The speaker's voice is this: {voice}. It sounds natural and human, and stays the same from start to end",
    "zh": "这位说话人的声音是：{voice}。听起来自然真实，音色从头到尾保持一致",
}
REWORDINGS = {
    "replace": {"en": "Replace '{old}' with '{new}'.", "zh": "把‘{old}’改成‘{new}’"},
    "remove": {"en": "Remove '{old}'.", "zh": "删掉‘{old}’"},
    "after": {"en": "Add '{new}' after '{old}'.", "zh": "在‘{old}’后面加上‘{new}’"},
    "before": {"en": "Add '{new}' before '{old}'.", "zh": "在‘{old}’前面加上‘{new}’"},
    "lyrics": {"en": 'Change "{old}" to "{new}" in the vocal recording.', "zh": "把这段歌词中的“{old}”改成“{new}”。"},
}
EMOTIONS = {
    "happy": ("happy", "开心"),
    "angry": ("angry", "愤怒"),
    "sad": ("sad", "悲伤"),
    "fearful": ("fearful", "恐惧"),
    "surprised": ("surprised", "惊讶"),
    "disgusted": ("disgusted", "厌恶"),
    "calm": ("calm", "平静"),
    "lively": ("excited", "兴奋"),
}
LENGTHENING = dict.fromkeys(EMOTIONS, 1.06) | {"sad": 1.22, "fearful": 1.16}  # the time that the makers allow
DELIVERIES = {
    "timbre": {
        "en": 'Keep the spoken content unchanged and change the timbre to: "{voice}".',
        "zh": "请将这段音频的音色修改为符合以下描述的声音：“{voice}”。",
    },
    "whisper": {"zh": "用小声耳语的方式把这段话说出来。"},
    "aloud": {"zh": "把这段耳语转换成正常说话的声音。"},
    "no accent": {"zh": "请去掉这段语音里的方言口音，保持说话人音色一致。"},
    "clipping": {
        "en": "This audio is clipped. Please declip it and restore the speech to a natural-looking waveform.",
        "zh": "这段语音存在破音削波问题，请把削波恢复成正常的人声波形。",
    },
    "gaps": {
        "en": "Please repair the packet-dropout artifacts in this speech and output a continuous, natural voice.",
        "zh": "请修复这段语音中的丢包脱落问题，输出连续自然的人声。",
    },
    "bandwidth": {
        "en": "This audio suffers from limited bandwidth. Please restore it to a wideband, clear-sounding speech.",
        "zh": "这段音频存在带宽受限的问题，请将其恢复成宽带清晰的人声。",
    },
} | {mode: {"en": f"Change the emotion to {en}.", "zh": f"将情感转变为{zh}。"} for mode, (en, zh) in EMOTIONS.items()}


class Auk(Backend, Speaker, SpeechEditor):
    packages = ("torch", "transformers", "auk")
    languages = ("en", "zh")
    modes = (CLONES, GENERATIVE, "words", "lyrics", *DELIVERIES)

    def __init__(self, folder: Path, encoder: Path, cpu_offload: bool = False, aloud_db: float = ALOUD_DB) -> None:
        """`cpu_offload` puts the encoder and the generator on the GPU in turn, which is smaller but much slower."""
        library = import_module("auk.infer.infer_auk")
        if len(weights := list(folder.glob("auk_*.safetensors"))) != 1:
            raise ValueError(f"{folder} must hold one auk_*.safetensors file")
        with patch.object(library.CFMEdit, "to", _sparing_the_encoder(library.CFMEdit.to)):
            self._model = library.AukInfer(
                str(folder / "config.yaml"), str(weights[0]), qwen_path=str(encoder), cpu_offload=cpu_offload
            )
        self._levels_db = {"whisper": WHISPER_DB, "aloud": aloud_db}

    def say(
        self, text: str, language: str, voice: str, like: Clip | None, duration_s: float | None, candidate: int
    ) -> Clip:
        self._require(language)
        if not tokens(text := _plain(text, language)):
            raise ValueError("there are no words to say")
        natural_s = len(text.encode()) * BYTE_S[language]
        # The model fills exactly the time that it is given, and drops or repeats words to do so.
        byte_s = BYTE_S[language] * float(np.clip((duration_s or natural_s) / natural_s, 0.5, 2))

        def in_passages(longest_s: float) -> Clip:
            said: list[Clip] = []
            for passage in _passages(text, int(longest_s / byte_s)):
                imitated = like or next(iter(said), None)  # Otherwise each passage would get a different voice.
                template = CLONE if imitated else DESCRIBED[language]
                instruction = template.format(text=passage, voice=_described(voice, language))
                sample = imitated and voice_sample(imitated, RATE_HZ, SHORTEST_S, min(SAMPLE_S, longest_s))
                said.append(self._generate(instruction, sample, max(SHORTEST_S, len(passage.encode()) * byte_s)))
            return _chained(said)

        return with_shorter_windows(LONGEST_S - SAMPLE_S, in_passages)

    def reword(
        self, clip: Clip, before: str, old: str, new: str, after: str, language: str, duration_s: float, sung: bool,
        candidate: int,
    ) -> Clip:  # fmt: skip
        self._require(language)
        if (longer_s := max(clip.duration_s, duration_s)) > LONGEST_S:
            raise ValueError(f"AuK rewords at most {LONGEST_S} s at a time, and this phrase lasts {longer_s:.1f} s")
        first, gone, added, last = (tokens(_plain(text, language)) for text in (before, old, new, after))
        if gone == added:
            return clip
        if not (first or added or last):
            return clip.silence(clip.to_frames(duration_s))
        if not (first or gone or last):
            return self.say(new, language, "", clip, duration_s, candidate)
        task, found, wanted = _rewording(first, gone, added, last, sung)
        instruction = REWORDINGS[task][language].format(old=_phrase(found), new=_phrase(wanted))
        return self._edit(instruction, _heard(clip, LEVEL_DB), duration_s)

    def redeliver(self, clip: Clip, mode: str, description: str, language: str, candidate: int) -> Clip:
        """Return the speech in another delivery, at the same length as `clip`."""
        self._require(language)
        if not (wordings := DELIVERIES.get(mode)):
            raise ValueError(f"AuK has no mode {mode!r}; it has {', '.join(DELIVERIES)}")
        instruction = wordings.get(language, wordings["zh"]).format(voice=_described(description, language))
        heard, longer = _heard(clip, self._levels_db.get(mode, LEVEL_DB)), LENGTHENING.get(mode, 1)

        def redelivered(piece: Clip) -> Clip:
            # The model would rush or drop words if it had less time, so the speech is shortened afterwards.
            return stretched(self._edit(instruction, piece, piece.duration_s * longer), piece.frames)

        return with_shorter_windows(
            LONGEST_S / longer, lambda most_s: _chained([*map(redelivered, _pieces(heard, most_s))])
        )

    def _require(self, language: str) -> None:
        if language not in self.languages:
            raise ValueError(f"AuK speaks {' and '.join(self.languages)}, not {language!r}")

    def _edit(self, instruction: str, clip: Clip, duration_s: float) -> Clip:
        padded = clip.fitted(max(clip.frames, clip.to_frames(SHORTEST_S)))
        result = self._generate(instruction, padded, duration_s + padded.duration_s - clip.duration_s)
        return result.fitted(result.to_frames(duration_s))

    def _generate(self, instruction: str, clip: Clip | None, duration_s: float) -> Clip:
        import torch

        with temporary_folder() as folder:
            content = [{"type": "text", "text": instruction}]
            if clip:
                content.append({"type": "audio", "audio": written(clip, folder / "heard.wav")})
            messages = [{"role": "user", "content": content}]
            audio, rate_hz = self._model.generate(messages, gen_seconds=duration_s, seed=torch.initial_seed())
        return Clip(audio.numpy(), rate_hz)


def _sparing_the_encoder(to: Any) -> Any:
    """Wrap the model's `to`, so that its loader casts only the generator to float32, as AuK's later versions do.

    The version that is pinned also casts the text encoder, which then takes 7.5 GiB more.
    """
    import torch

    def sparing(model: Any, target: Any) -> Any:
        if target is not torch.float32:
            return to(model, target)
        model.transformer.to(target)
        return model

    return sparing


def _described(voice: str, language: str) -> str:
    voice = _plain(voice, language)
    return FILLED_OUT[language].format(voice=voice.rstrip(STOPS)) if len(tokens(voice)) < BARE_WORDS else voice


def _plain(text: str, language: str) -> str:
    """Spell out numbers and remove marks that would close a template's quotes, keeping apostrophes within words."""
    text = spelled_out(text, language, gap=" " if language != "zh" else "")
    text = QUOTES.sub(" ", re.sub(r"(?<=[a-zA-Z])\u2019(?=[a-zA-Z])", "'", text))
    return re.sub(r" (?=[,.!?;:](?: |$))", "", joined(text.split()))


def _phrase(words: list[str]) -> str:
    return joined(words).rstrip(f"{STOPS},;:")


def _rewording(
    before: list[str], old: list[str], new: list[str], after: list[str], sung: bool
) -> tuple[str, list[str], list[str]]:
    """Return the task, the words to find and the new words, adding neighbours until only one place matches."""
    said = [_phrase([word]).casefold() for word in before + old + after]

    def once(words: list[str]) -> bool:
        sought = [_phrase([word]).casefold() for word in words]
        return bool(words) and sum(said[at : at + len(words)] == sought for at in range(len(said))) == 1

    for reach in range(len(said) + 1):
        lead, tail = before[max(0, len(before) - reach) :], after[:reach]
        if not old and not sung and (once(lead) or once(tail)):
            return ("after", lead, new) if once(lead) else ("before", tail, new)
        found, wanted = lead + old + tail, lead + new + tail
        if once(found) and (wanted or not sung):
            break
    return "lyrics" if sung else "replace" if wanted else "remove", found, wanted


def _passages(text: str, most_bytes: int) -> list[str]:
    """Split text into passages of `most_bytes` at most, after a sentence if possible, else between words."""
    if len(text.encode()) <= most_bytes:
        return [text]
    words, passages = tokens(text), []
    while words:
        sizes = np.cumsum([len(word.encode()) + word.isascii() for word in words])
        count = max(1, int(np.sum(sizes <= most_bytes)))
        if count < len(words):
            count = max((at + 1 for at in range(count) if words[at][-1] in STOPS), default=count)
        passages.append(joined(words[:count]))
        words = words[count:]
    return passages


def _heard(clip: Clip, level_db: float) -> Clip:
    return Clip(prepared(clip, RATE_HZ, level_db)[None], RATE_HZ)


def _pieces(clip: Clip, longest_s: float) -> list[Clip]:
    """Split a long clip at its quietest fifths of a second, so that cuts fall in pauses and not inside consonants."""
    pieces, reach = [], 20 * HOP_S
    while clip.duration_s > longest_s:
        start, end = clip.to_frames(longest_s / 2), clip.to_frames(min(longest_s, clip.duration_s - SHORTEST_S))
        levels = np.convolve(envelope_db(clip[Span(start, end)]), np.ones(round(reach / HOP_S)), "valid")
        cut = start + clip.to_frames(int(levels.argmin()) * HOP_S + reach / 2)
        pieces.append(clip[Span(0, cut)])
        clip = clip[Span(cut, clip.frames)]
    return [*pieces, clip]


def _chained(clips: list[Clip]) -> Clip:
    fade, last = clips[0].to_frames(0.005), len(clips) - 1
    faded = [
        clip.samples * window(clip.frames, fade if at > 0 else 0, fade if at < last else 0)
        for at, clip in enumerate(clips)
    ]
    return clips[0].holding(np.hstack(faded))
