"""Generate instrumental music, covers and added parts with ACE-Step 1.5."""

import math
import re
from pathlib import Path
from typing import Any, ClassVar

from tools.audio.clip import Clip, Samples
from tools.audio.measures import sounding
from tools.audio.spans import Span
from tools.backends.adapters.common import in_windows
from tools.backends.capabilities import GENERATIVE, MusicEditor, SoundMaker
from tools.backends.worker import Backend

SHORTEST_S, LONGEST_S = 10, 600
# These are the parts that the model was trained on, with the words for each. The first match wins, so "bass drum" means
# drums.
TRACKS = {
    "percussion": r"percussion|shaker|tambourine|conga|bongo|clap|打击",
    "drums": r"drum|\bkick|snare|cymbal|hi-?hat|鼓",
    "woodwinds": r"woodwind|flute|clarinet|oboe|bassoon|sax|笛|萨克斯",
    "bass": r"\bbass|贝斯",
    "guitar": r"guitar|吉他",
    "keyboard": r"keyboard|piano|\borgan\b|rhodes|钢琴|键盘",
    "strings": r"string|violin|viola|cello|弦乐|提琴",
    "brass": r"brass|trumpet|trombone|horn|tuba|铜管|小号",
    "synth": r"synth|\bpads?\b|合成器",
    "backing_vocals": r"vocal|choir|voice|和声|人声",
}


class AceStep(Backend, SoundMaker):
    packages = ("torch", "transformers", "diffusers")

    def __init__(self, folder: Path, steps: int = 8) -> None:
        """Eight steps suit a turbo checkpoint; the others do better with 30 to 60."""
        self._pipeline, self._steps = _pipeline(folder), steps

    def make(self, description: str, duration_s: float, candidate: int) -> Clip:
        import torch

        audio = self._pipeline(
            prompt=description,
            lyrics="[Instrumental]",
            vocal_language="unknown",
            # The model is told the length in whole seconds.
            audio_duration=min(max(math.ceil(duration_s), SHORTEST_S), LONGEST_S),
            num_inference_steps=self._steps,
            generator=torch.Generator().manual_seed(torch.initial_seed()),
            output_type="np",
        ).audios
        music = Clip(audio[0], self._pipeline.sample_rate)
        frames = min(music.to_frames(duration_s), music.frames)
        # A piece may open with a silence that would fill a short excerpt.
        start = min(next((span.start for span in sounding(music)), 0), music.frames - frames)
        return music[Span(start, start + frames)]


class AceStepCover(Backend, MusicEditor):
    """Make covers with any checkpoint. They are instrumental, since the model sings only lyrics that it is given."""

    packages = AceStep.packages
    modes: ClassVar[tuple[str, ...]] = (GENERATIVE, "cover")

    def __init__(self, folder: Path, codec: Path | None = None, steps: int = 50) -> None:
        """`codec` holds the audio tokenizer and detokenizer that a cover needs, if `folder` does not."""
        from diffusers import AceStepAudioTokenDetokenizer, AceStepAudioTokenizer

        kinds = {"audio_tokenizer": AceStepAudioTokenizer, "audio_token_detokenizer": AceStepAudioTokenDetokenizer}
        codec = codec or folder
        if missing := [name for name in kinds if not (codec / name).is_dir()]:
            raise FileNotFoundError(f"{' and '.join(missing)} not found in {codec}")
        parts = {name: kind.from_pretrained(codec / name, dtype=_placement()[1]) for name, kind in kinds.items()}
        self._pipeline, self._steps = _pipeline(folder, **parts), steps

    def rework(
        self, clip: Clip, mode: str, description: str, like: Clip | None, tempo_bpm: float | None, key: str | None,
        candidate: int,
    ) -> Clip:  # fmt: skip
        import torch

        if mode == GENERATIVE or mode not in self.modes:
            raise ValueError(f"this ACE-Step checkpoint has no mode {mode!r}")
        music = clip.converted(self._pipeline.sample_rate, 2)
        track = next((name for name, words in TRACKS.items() if re.search(words, description.lower())), None)
        task = {"task_type": "cover"} if mode == "cover" else {"task_type": "lego", "track_name": track}

        def draw(span: Span) -> Samples:
            # Use whole seconds: at some other lengths the pipeline rounds its noise to one frame more than its source.
            seconds = max(math.ceil(span.frames / music.rate_hz), SHORTEST_S)
            audio: Samples = self._pipeline(
                prompt=description,
                lyrics="" if task.get("track_name") == "backing_vocals" else "[Instrumental]",
                vocal_language="unknown",
                audio_duration=seconds,
                src_audio=torch.tensor(music[span].fitted(music.to_frames(seconds)).samples),
                reference_audio=torch.tensor(like.converted(music.rate_hz, 2).samples) if like else None,
                bpm=round(tempo_bpm) if tempo_bpm else None,
                keyscale=key,
                num_inference_steps=self._steps,
                generator=torch.Generator().manual_seed(torch.initial_seed()),
                output_type="np",
                **task,
            ).audios[0]
            return audio

        return music.holding(in_windows(music, LONGEST_S, 2, draw))


class AceStepBase(AceStepCover):
    """Add parts with a base checkpoint. Other checkpoints would accept the request, but were not trained for it."""

    modes = (*AceStepCover.modes, "part")

    def __init__(self, folder: Path, codec: Path | None = None, steps: int = 50) -> None:
        super().__init__(folder, codec, steps)
        if self._pipeline.is_turbo:
            raise ValueError(f"{folder} is a turbo checkpoint, which cannot add a part: bind AceStepCover instead")


def _placement() -> tuple[str, Any]:
    import torch

    return ("cuda", torch.bfloat16) if torch.cuda.is_available() else ("cpu", torch.float32)


def _pipeline(folder: Path, **parts: Any) -> Any:
    from diffusers import AceStepPipeline

    device, dtype = _placement()
    pipeline = AceStepPipeline.from_pretrained(folder, dtype=dtype, **parts).to(device)
    pipeline.vae.enable_tiling()  # Without tiling, the memory for decoding grows with the length.
    return pipeline
