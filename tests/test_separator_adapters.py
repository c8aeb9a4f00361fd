"""Demucs runs as a tiny random model. clearvoice and sam_audio cannot share our environment, so they are stand-ins."""

import json
import random
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from signals import noise, tone

from tools.backends.adapters.demucs import Demucs
from tools.backends.adapters.mossformer import MossFormer
from tools.backends.adapters.sam_audio import SamAudio

FOUR = ["drums", "bass", "other", "vocals"]


def demucs_folder(folder, sources, weights):
    """In the layout of the hub: a listing, and for each model a file that also says how to build it."""
    from demucs.htdemucs import HTDemucs
    from safetensors.torch import save_file

    options = {"sources": sources, "channels": 8, "depth": 2, "nfft": 512, "t_layers": 1, "t_heads": 1, "segment": 0.1}
    about = {"klass": "demucs.htdemucs.HTDemucs", "args": "[]", "kwargs": json.dumps(options)}
    names = [f"model{number}" for number in range(len(weights))]
    torch.manual_seed(0)
    for name in names:
        save_file(HTDemucs(**options).state_dict(), folder / f"{name}.safetensors", about)
    (folder / "bag.yaml").write_text(json.dumps({"models": names, "weights": weights}))
    return folder


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    pytest.importorskip("demucs")
    four = demucs_folder(tmp_path_factory.mktemp("four"), FOUR, [[1, 1, 0, 0], [0, 0, 1, 1]])
    return four, demucs_folder(tmp_path_factory.mktemp("six"), [*FOUR, "guitar", "piano"], [[1] * 6])


@pytest.fixture(scope="module")
def demucs(folders):
    return Demucs(*folders)


def stem(separator, clip, what):
    return separator.separate(clip, what, [], 0)["target"].samples


@pytest.mark.parametrize(("rate", "channels", "kept"), [(8000, 1, 1), (44100, 2, 2), (96000, 6, 1)])
def test_demucs_takes_any_layout(demucs, rate, channels, kept):
    for clip in demucs.separate(noise(0.1, rate, channels), "piano", [], 0).values():
        assert (clip.rate_hz, clip.channels, clip.frames) == (44100, kept, 4410)
        assert 0 < clip.peak < 10


def test_demucs_gives_the_same_stem_under_any_seed(demucs):
    results = []
    for seed in (1, 2):
        random.seed(seed)
        torch.manual_seed(seed)
        results.append(stem(demucs, noise(0.05), "vocals"))
    assert np.array_equal(*results)


def test_demucs_rest_is_the_other_stems_with_the_offset_once(demucs):
    clip = noise(0.05, 44100, 2)
    clip = clip.holding(clip.samples - clip.samples.mean() + 0.25)
    others = sum(stem(demucs, clip, what) for what in FOUR[:3])
    assert np.allclose(demucs.separate(clip, "vocals", [], 0)["rest"].samples, others + 0.25, atol=1e-5)


def test_demucs_leaves_a_stem_above_full_scale(demucs):
    clip = noise(0.05, 44100, 2)
    quiet = stem(demucs, clip, "guitar")
    gain = 1.5 / np.abs(quiet).max()
    assert np.allclose(stem(demucs, clip.holding(clip.samples * gain), "guitar"), quiet * gain, atol=1e-3)


def test_demucs_takes_each_stem_from_the_first_model_that_has_it(demucs, folders):
    clip, four, six = noise(0.05), Demucs(folders[0]), Demucs(folders[1])
    assert np.array_equal(stem(demucs, clip, "bass"), stem(four, clip, "bass"))
    assert np.array_equal(stem(demucs, clip, "guitar"), stem(six, clip, "guitar"))
    with pytest.raises(ValueError, match="guitar"):
        stem(four, clip, "guitar")


def test_demucs_survives_silence_and_opposite_phase(demucs):
    clip = noise(0.05, 44100)
    assert np.abs(stem(demucs, clip.silence(10), "piano")).max() < 1e-6
    assert 1e-4 < np.abs(stem(demucs, clip.holding(clip.samples * [[1], [-1]]), "piano")).max() < 10


def test_demucs_names_a_folder_without_a_listing(folders, tmp_path):
    with pytest.raises(ValueError, match=r"one \.yaml file"):
        Demucs(tmp_path)


@pytest.fixture
def clearvoice(monkeypatch):
    """As clearvoice 0.1.2, with a mask of one half."""
    seen = SimpleNamespace(frames=[])

    class Wrapper:
        def load_args_se(self):
            self.args = SimpleNamespace(
                network=self.model_name,
                checkpoint_dir=f"checkpoints/{self.model_name}",
                sampling_rate=48000,
                one_time_decode_length=20.0,
                win_len=1920,
            )

    class Network:
        def __init__(self, args):
            seen.network, seen.folder, seen.gpu = args.network, Path(args.checkpoint_dir), self.get_free_gpu()

        def get_free_gpu(self):
            return 3

        def decode_data(self, input_data):
            _, frames = input_data.shape
            assert frames >= 1920
            seen.frames.append(frames)
            return input_data * 0.5 * (np.arange(frames) < frames - (frames - 1920) % 384)

    monkeypatch.setitem(sys.modules, "clearvoice", SimpleNamespace())
    monkeypatch.setitem(sys.modules, "clearvoice.network_wrapper", SimpleNamespace(network_wrapper=Wrapper))
    monkeypatch.setitem(sys.modules, "clearvoice.networks", SimpleNamespace(CLS_MossFormer2_SE_48K=Network))
    return seen


@pytest.fixture
def mossformer(clearvoice, tmp_path):
    (tmp_path / "last_best_checkpoint").write_text("last_best_checkpoint.pt\n")
    return MossFormer(tmp_path)


def test_mossformer_loads_its_folder_on_the_first_visible_gpu(mossformer, clearvoice, tmp_path):
    assert (clearvoice.network, clearvoice.folder, clearvoice.gpu) == ("MossFormer2_SE_48K", tmp_path, 0)


def test_mossformer_refuses_a_folder_without_weights(clearvoice, tmp_path):
    with pytest.raises(FileNotFoundError, match="last_best_checkpoint"):
        MossFormer(tmp_path)


@pytest.mark.parametrize(("seconds", "windows"), [(0.01, 1), (20, 1), (41.003, 3)])
def test_mossformer_stems_add_up_across_windows_and_to_the_last_sample(mossformer, clearvoice, seconds, windows):
    clip = tone([440, 700], seconds, 16000, peak=3)
    stems, mix = mossformer.separate(clip, "speech", [], 0), clip.converted(48000, 2)
    for each in stems.values():
        assert (each.rate_hz, each.samples.shape) == (48000, mix.samples.shape)
        assert np.abs(each.samples - mix.samples / 2).max() < 1e-5
    assert len(clearvoice.frames) == 2 * windows
    assert max(clearvoice.frames) < 20.1 * 48000


@pytest.fixture
def sam(monkeypatch):
    """As sam-audio at 68b48d4. The target is three quarters of the input, and the residual the last quarter."""
    seen = SimpleNamespace(batches=[], most_s=60)

    class Processor:
        audio_hop_length, audio_sampling_rate = 1920, 48000

        @classmethod
        def from_pretrained(cls, model_name_or_path):
            return cls()

        def __call__(self, descriptions, audios, anchors=None, masked_videos=None):
            assert len(descriptions) == len(audios) == len(anchors or audios)
            batch = SimpleNamespace(descriptions=descriptions, anchors=anchors, to=lambda device: batch)
            batch.audios = torch.stack([audio.mean(0, keepdim=True) for audio in audios])
            return batch

    class Model(torch.nn.Module):
        @classmethod
        def from_pretrained(cls, pretrained_model_name_or_path, **model_kwargs):
            seen.folder, seen.options = pretrained_model_name_or_path, model_kwargs
            from torchcodec.decoders import AudioDecoder, VideoDecoder  # noqa: F401
            from torchcodec.encoders import AudioEncoder  # noqa: F401

            model = cls()
            model.vision_encoder = torch.nn.Linear(1, 1)
            model.vision_encoder.dim = 1024
            return model

        def device(self):
            return torch.device("cpu")

        def separate(self, batch, noise=None, ode_opt=None, reranking_candidates=1, predict_spans=False):
            assert (reranking_candidates, predict_spans, self.training) == (1, False, False)
            assert self.vision_encoder.dim == 1024
            if batch.audios.shape[-1] > seen.most_s * 48000:
                raise torch.OutOfMemoryError("CUDA out of memory.")
            seen.batches.append(batch)
            waves = torch.nn.functional.pad(batch.audios, (0, -batch.audios.shape[-1] % 1920), "reflect")[:, 0]
            return SimpleNamespace(target=list(0.75 * waves), residual=list(0.25 * waves), noise=noise)

    monkeypatch.setitem(sys.modules, "sam_audio", SimpleNamespace(SAMAudio=Model, SAMAudioProcessor=Processor))
    monkeypatch.setitem(sys.modules, "torchcodec", None)  # It cannot be imported, as without a shared libpython.
    yield seen
    for name in ("torchcodec.decoders", "torchcodec.encoders"):
        sys.modules.pop(name, None)


def test_sam_audio_takes_our_text_encoder_and_drops_its_vision_encoder(sam, tmp_path):
    (tmp_path / "config.json").write_text('{"text_encoder": {"name": "t5-base", "dim": 768}}')
    assert not list(SamAudio(tmp_path, Path("/t5"))._model.parameters())
    assert sam.options["text_encoder"] == {"name": "/t5", "dim": 768}


def test_sam_audio_tries_shorter_windows_when_memory_runs_out_but_not_for_ever(sam, tmp_path):
    clip, sam.most_s = tone(440, 15, 48000), 6
    assert np.abs(SamAudio(tmp_path).separate(clip, "bell", [], 0)["target"].samples - 0.75 * clip.samples).max() < 1e-5
    sam.most_s = 1
    with pytest.raises(torch.OutOfMemoryError):
        SamAudio(tmp_path).separate(clip, "bell", [], 0)


def test_sam_audio_loads_no_ranker_or_span_predictor(sam, tmp_path):
    SamAudio(tmp_path)
    assert sam.folder == str(tmp_path)
    assert sam.options == {"visual_ranker": None, "text_ranker": None, "span_predictor": None}


@pytest.mark.parametrize(("spans", "anchors"), [([], None), ([(0.5, 1), (1.5, 9)], [[("+", 0.5, 1), ("+", 1.5, 2)]])])
def test_sam_audio_gets_the_prompt_and_the_anchors(sam, tmp_path, spans, anchors):
    SamAudio(tmp_path).separate(noise(2), "Dog barking", spans, 0)
    assert [(batch.descriptions, batch.anchors) for batch in sam.batches] == [(["dog barking"], anchors)]


def test_sam_audio_anchors_count_from_the_start_of_each_window(sam, tmp_path):
    SamAudio(tmp_path, window_s=6).separate(noise(12), "bell", [(2, 6)], 0)
    assert [batch.anchors for batch in sam.batches] == [[[("+", 2, 5)]], [[("+", 0, 3)]], None]


@pytest.mark.parametrize("seconds", [0.005, 1.01, 45.01])
def test_sam_audio_stems_are_unscaled_and_as_long_as_the_clip(sam, tmp_path, seconds):
    clip = tone([440, 700], seconds, 22050, peak=3)
    stems, mix = SamAudio(tmp_path).separate(clip, "bell", [], 0), clip.converted(48000, 1)
    for name, share in (("target", 0.75), ("rest", 0.25)):
        assert (stems[name].rate_hz, stems[name].samples.shape) == (48000, mix.samples.shape)
        assert np.abs(stems[name].samples - share * mix.samples).max() < 1e-5
    assert max(batch.audios.shape[-1] for batch in sam.batches) <= 20 * 48000


def test_sam_audio_refuses_a_window_that_is_all_context(sam, tmp_path):
    with pytest.raises(ValueError, match="window_s"):
        SamAudio(tmp_path, window_s=2)
