"""Separate a sound by its description, and by when it is heard, with SAM-Audio."""

import json
import sys
from pathlib import Path
from types import ModuleType, SimpleNamespace

from tools.audio.clip import Clip, Samples
from tools.audio.spans import Span, intersection
from tools.backends.adapters.common import CONTEXT_S, in_windows, on_device
from tools.backends.capabilities import GENERATIVE, Separator, Stems
from tools.backends.worker import Backend


class SamAudio(Backend, Separator):
    modes = (GENERATIVE,)
    packages = ("torch", "sam_audio")
    languages = ("en",)

    def __init__(self, folder: Path, text_encoder: Path | None = None, window_s: float = 20) -> None:
        """`window_s` is the most that the model hears at once, and so bounds its memory.

        Without `text_encoder`, the model downloads the latest T5 itself.
        """
        _do_without_torchcodec()
        from sam_audio import SAMAudio, SAMAudioProcessor

        if window_s < 3 * CONTEXT_S:
            raise ValueError(f"window_s must be at least {3 * CONTEXT_S}")
        # Each of these is another large model, and the caller finds the spans and judges the candidates.
        changes: dict[str, object] = {"visual_ranker": None, "text_ranker": None, "span_predictor": None}
        if text_encoder:
            own = json.loads((folder / "config.json").read_bytes()).get("text_encoder") or {}
            changes["text_encoder"] = own | {"name": str(text_encoder)}
        model = SAMAudio.from_pretrained(str(folder), **changes)
        # With no video, only the width of this large encoder is ever read.
        width = model.vision_encoder.dim
        del model.vision_encoder
        model.vision_encoder = SimpleNamespace(dim=width)
        self._model, self._processor = on_device(model), SAMAudioProcessor.from_pretrained(str(folder))
        self._window_s = window_s

    def separate(self, clip: Clip, what: str, spans: list[tuple[float, float]], candidate: int) -> Stems:
        """Both stems are generated, so they need not add up to the clip."""
        mix = clip.converted(self._processor.audio_sampling_rate, 1)
        anchors = [Span(mix.to_frames(start_s), mix.to_frames(end_s)) for start_s, end_s in spans]

        def draw(heard: Span) -> Samples:
            return self._draw(mix[heard], what, [span.shifted(-heard.start) for span in intersection(anchors, [heard])])

        both = in_windows(mix, self._window_s, 2, draw)
        return {"target": mix.holding(both[:1]), "rest": mix.holding(both[1:])}

    def _draw(self, clip: Clip, what: str, anchors: list[Span]) -> Samples:
        import torch

        # The codec would fill its last frame by reflection, which fails on a very short clip.
        padded = clip.fitted(clip.frames + -clip.frames % self._processor.audio_hop_length)
        positive = [("+", span.start / clip.rate_hz, span.end / clip.rate_hz) for span in anchors]
        batch = self._processor(
            descriptions=[what.strip().lower()],  # as in training
            audios=[torch.tensor(padded.samples)],
            anchors=[positive] if positive else None,
        )
        result = self._model.separate(batch.to(self._model.device()), reranking_candidates=1)
        both: Samples = torch.stack([result.target[0], result.residual[0]]).float().cpu().numpy()
        return both


def _do_without_torchcodec() -> None:
    """Put placeholders where SAM-Audio imports torchcodec, which it calls only for files, and we pass tensors.

    Importing torchcodec needs FFmpeg's shared libraries and a shared libpython, and many machines lack one of them.
    """
    for name, classes in {"decoders": ("AudioDecoder", "VideoDecoder"), "encoders": ("AudioEncoder",)}.items():
        placeholder = ModuleType(f"torchcodec.{name}")
        vars(placeholder).update(dict.fromkeys(classes))
        sys.modules.setdefault(placeholder.__name__, placeholder)
