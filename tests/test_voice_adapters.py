"""AuK, Seed-VC and clearvoice cannot share our environment, so they are stand-ins with their signatures."""

# ruff: noqa: RUF001

import math
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import soundfile
import torch
from signals import chain, db, noise, tone

from tools.backends.adapters.auk import DELIVERIES, Auk
from tools.backends.adapters.mossformer import MossFormerExtender
from tools.backends.adapters.seed_vc import SeedVc


@pytest.fixture
def calls():
    return []


@pytest.fixture
def auk(monkeypatch, tmp_path, calls):
    """As AuK at 373cb3e. It returns what it heard, or a tone, in whole frames of 20 ms."""

    class CFMEdit(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.transformer, self.text_encoder = torch.nn.Linear(1, 1).bfloat16(), torch.nn.Linear(1, 1).bfloat16()

    class AukInfer:
        most_s = 60

        def __init__(self, config_path, ckpt_path, *, device=None, dtype="bf16", qwen_path=None, cpu_offload=False):
            self.loaded = config_path, ckpt_path, qwen_path, cpu_offload
            self.model = CFMEdit().to(torch.float32).to("cpu")

        def generate(
            self, messages, *, audio=None, gen_seconds=None, nfe=32, cfg_strength=2.0, sway_sampling_coef=-1.0,
            t_grid=None, seed=None,
        ):  # fmt: skip
            if gen_seconds > self.most_s:
                raise torch.OutOfMemoryError("CUDA out of memory.")
            parts = {part["type"]: part[part["type"]] for part in messages[0]["content"]}
            heard, rate = soundfile.read(parts["audio"], dtype="float32") if "audio" in parts else ([], 24000)
            heard_s = len(heard) / rate
            calls.append(SimpleNamespace(text=parts["text"], heard=heard, heard_s=heard_s, s=gen_seconds, seed=seed))
            source = heard if heard_s else tone(rate=24000).samples[0]
            return torch.tensor(np.resize(source, (1, 480 * math.ceil(gen_seconds * 50)))), 24000

    monkeypatch.setitem(sys.modules, "auk.infer.infer_auk", SimpleNamespace(AukInfer=AukInfer, CFMEdit=CFMEdit))
    (tmp_path / "auk_base.safetensors").touch()
    return Auk(tmp_path, tmp_path / "qwen", cpu_offload=True)


def test_auk_loads_its_folders_and_follows_the_seed(auk, calls, tmp_path):
    paths = (str(tmp_path / name) for name in ("config.yaml", "auk_base.safetensors", "qwen"))
    assert auk._model.loaded == (*paths, True)
    torch.manual_seed(7)
    auk.say("Hello", "en", "a man", None, None, 0)
    assert calls[0].seed == 7
    with pytest.raises(ValueError, match="must hold one"):
        Auk(tmp_path / "qwen", tmp_path)


@pytest.mark.parametrize(
    ("before", "old", "new", "after", "language", "sung", "instruction"),
    [
        ("I have", "two", "21", "cats.", "en", False, "Replace 'two' with 'twenty one'."),
        ("The cat and", "the", "a", "dog.", "en", False, "Replace 'and the dog' with 'and a dog'."),
        ("a", "big,", "", "cat", "en", False, "Remove 'big'."),
        ("so", "very", "", "very good", "en", False, "Replace 'so very very' with 'so very'."),
        ("a", "", "big", "cat", "en", False, "Add 'big' after 'a'."),
        ("", "", "Well", "yes", "en", False, "Add 'Well' before 'yes'."),
        ("no", "", "oh", "no", "en", False, "Replace 'no no' with 'no oh no'."),
        ("I", "can’t", 'x\' with "y" <|z|> {old}', "", "en", False, "Replace 'can't' with 'x with y z {old}'."),
        ("my", "love", "dog", "", "en", True, 'Change "love" to "dog" in the vocal recording.'),
        ("my", "own", "", "love", "en", True, 'Change "my own love" to "my love" in the vocal recording.'),
        ("我有", "两", "‘12’", "只猫", "zh", False, "把‘两’改成‘十二’"),
        ("", "", "Hello", "", "en", False, 'Say the following with the same voice: "Hello"'),
    ],
)
def test_auk_names_one_place_to_reword(auk, calls, before, old, new, after, language, sung, instruction):
    auk.reword(tone(), before, old, new, after, language, 2.5, sung, 0)
    assert [call.text for call in calls] == [instruction]


def test_auk_pads_a_short_phrase_and_cuts_the_padding_off(auk, calls):
    result = auk.reword(noise(0.3, 48000, 2), "", "yes", "never", "", "en", 0.45, False, 0)
    assert (calls[0].heard_s, calls[0].s) == pytest.approx((1, 1.15))
    assert (result.rate_hz, result.channels, result.duration_s) == (24000, 1, 0.45)


def test_auk_is_not_asked_to_change_nothing_or_to_leave_nothing(auk, calls):
    clip = tone()
    assert auk.reword(clip, "a", "", "", "cat", "en", 2, False, 0) is clip
    assert auk.reword(clip, "", "cat", "", "", "en", 0.1, False, 0).peak == 0
    assert not calls


def test_auk_refuses_what_it_cannot_do(auk):
    with pytest.raises(ValueError, match="at most 30 s"):
        auk.reword(tone(seconds=31), "", "a", "b", "", "en", 31, False, 0)
    with pytest.raises(ValueError, match="no mode 'sarcastic'"):
        auk.redeliver(tone(), "sarcastic", "", "en", 0)
    with pytest.raises(ValueError, match="not 'fr'"):
        auk.say("Bonjour", "fr", "man", None, None, 0)
    with pytest.raises(ValueError, match="no words"):
        auk.say('"..."', "en", "man", None, None, 0)
    with pytest.raises(ValueError, match="silent"):
        auk.say("Hello", "en", "", tone(peak=0), None, 0)


@pytest.mark.parametrize("language", Auk.languages)
def test_auk_has_another_wording_for_each_mode(auk, calls, language):
    for mode in DELIVERIES:
        assert auk.redeliver(tone(seconds=0.25), mode, 'a "deep" voice', language, 0).duration_s == 0.25
    asked = dict(zip(DELIVERIES, calls, strict=True))
    assert len({call.text for call in calls}) == len(calls)
    assert "a deep voice" in asked["timbre"].text
    assert db(asked["calm"].heard) - db(asked["whisper"].heard) == pytest.approx(20, abs=0.1)
    assert db(asked["aloud"].heard[:6000]) == pytest.approx(-63, abs=0.1)


def test_auk_keeps_its_encoder_in_half_precision(auk):
    model = auk._model.model
    assert (model.transformer.weight.dtype, model.text_encoder.weight.dtype) == (torch.float32, torch.bfloat16)


@pytest.mark.parametrize(("mode", "longer"), [("sad", 1.22), ("fearful", 1.16), ("happy", 1.06), ("whisper", 1)])
def test_auk_has_more_time_for_an_emotion_and_its_last_word_is_not_cut_off(auk, mode, longer):
    def generate(messages, gen_seconds, seed):
        assert gen_seconds == pytest.approx(4 * longer)
        return torch.tensor(chain(tone(300, gen_seconds - 0.2, 24000), tone(2000, 0.2, 24000)).samples), 24000

    auk._model.generate = generate
    result = auk.redeliver(tone(seconds=4), mode, "", "en", 0)
    assert result.duration_s == 4
    assert np.abs(np.fft.rfft(result.samples[0, -2400:])).argmax() * 10 == pytest.approx(2000, abs=20)


def test_auk_fills_out_a_bare_description_and_leaves_a_full_one(auk, calls):
    full = "An old woman with a thin and shaky voice, who speaks slowly and sounds rather tired"
    for voice in ("an old woman", full):
        auk.say("Hello", "en", voice, None, None, 0)
    bare, given = (call.text.split('"')[1] for call in calls)
    assert "an old woman" in bare and len(bare.split()) > 12
    assert given == full


def test_auk_works_in_shorter_pieces_when_memory_runs_out(auk, calls):
    auk._model.most_s = 8
    assert auk.redeliver(tone(seconds=20), "whisper", "", "en", 0).duration_s == 20
    calls.clear()
    auk.say("This sentence takes about four seconds to say from end to end. " * 4, "en", "", tone(), None, 0)
    assert [call.text.count("This") for call in calls] == [1] * 4


def test_auk_splits_long_speech_in_its_pauses(auk, calls):
    pause = tone(seconds=0.4, peak=0)
    clip = chain(tone(seconds=22), pause, tone(seconds=25), pause, tone(seconds=13.01))
    result = auk.redeliver(clip, "no accent", "", "en", 0)
    first_s, second_s, end_s = np.cumsum([call.heard_s for call in calls])
    assert 22 < first_s < 22.4 and 47.4 < second_s < 47.8
    assert result.duration_s == pytest.approx(end_s) == clip.duration_s
    assert np.corrcoef(result.samples[0], clip.mono(24000))[0, 1] > 0.999


@pytest.mark.parametrize(("wish_s", "asked_s"), [(None, 44 * 0.0656), (3, 3), (60, 88 * 0.0656)])
def test_auk_clones_from_a_short_sample_at_a_pace_that_can_be_spoken(auk, calls, wish_s, asked_s):
    auk.say('He said "pay $5", or 20%.', "en", "", tone(seconds=12), wish_s, 0)
    text = "He said pay five dollars, or twenty percent."
    assert calls[0].text == f'Say the following with the same voice: "{text}"'
    assert (calls[0].heard_s, calls[0].s) == pytest.approx((10, asked_s))


def test_auk_keeps_a_described_voice_through_a_long_text(auk, calls):
    sentence = "This sentence takes about four seconds to say from end to end."
    said = auk.say(" ".join([sentence] * 6), "en", "an old woman", None, None, 0)
    first, second = calls
    assert "an old woman" in first.text and not first.heard_s
    assert "same voice" in second.text and second.heard_s
    assert [call.text.count(sentence) for call in calls] == [4, 2]
    assert said.duration_s == pytest.approx(first.s + second.s, abs=0.05)


@pytest.fixture
def seed_vc(monkeypatch, calls):
    """As seed-vc 0.4.3. It returns the source, in whole frames."""
    library = SimpleNamespace(load_custom_model_from_hf=None)
    library.WhisperModel = library.AutoFeatureExtractor = SimpleNamespace(from_pretrained=lambda name, **_: name)
    library.bigvgan = SimpleNamespace(BigVGAN=library.WhisperModel)

    class Wrapper:
        def __init__(self, device=None):
            self.loaded = [
                *library.load_custom_model_from_hf("Plachta/Seed-VC", "dit.pth", "dit.yml"),
                library.WhisperModel.from_pretrained("openai/whisper-small", torch_dtype=torch.float16),
                library.AutoFeatureExtractor.from_pretrained("openai/whisper-small"),
                library.load_custom_model_from_hf("funasr/campplus", "cam.bin", config_filename=None),
                library.bigvgan.BigVGAN.from_pretrained("nvidia/bigvgan_v2_22khz_80band_256x", use_cuda_kernel=False),
                library.bigvgan.BigVGAN.from_pretrained("nvidia/bigvgan_v2_44khz_128band_512x", use_cuda_kernel=False),
                library.load_custom_model_from_hf("lj1995/VoiceConversionWebUI", "rmvpe.pt", None),
            ]

        def convert_voice(
            self, source, target, diffusion_steps=10, length_adjust=1.0, inference_cfg_rate=0.7, f0_condition=False,
            auto_f0_adjust=True, pitch_shift=0, stream_output=True,
        ):  # fmt: skip
            samples, rate = soundfile.read(source, dtype="float32")
            assert rate == (44100 if f0_condition else 22050)
            calls.append(SimpleNamespace(like_s=soundfile.info(target).duration, moves_tune=auto_f0_adjust))
            if stream_output:
                yield b"", None
            return samples[: len(samples) // 512 * 512]

    library.SeedVCWrapper = Wrapper
    monkeypatch.setitem(sys.modules, "seed_vc", SimpleNamespace(seed_vc_wrapper=library))
    monkeypatch.setitem(sys.modules, "seed_vc.seed_vc_wrapper", library)
    return lambda: SeedVc(*map(Path, "abcdef"))


def test_seed_vc_reads_only_our_folders_also_when_it_is_loaded_again(seed_vc):
    for _ in range(2):
        assert seed_vc()._model.loaded == ["a/dit.pth", "a/dit.yml", "b", "b", "c/cam.bin", "d", "e", "f/rmvpe.pt"]


@pytest.mark.parametrize(
    ("seconds", "sung", "rate", "like_s", "heard_s"), [(0.2, False, 22050, 0.4, 1.2), (2.5, True, 44100, 40, 15)]
)
def test_seed_vc_keeps_the_timing_and_fits_the_reference(seed_vc, calls, seconds, sung, rate, like_s, heard_s):
    clip = tone([440, 700], seconds, 48000)
    result = seed_vc().convert(clip, tone(seconds=like_s), sung, 0)
    assert (result.rate_hz, result.channels, result.duration_s) == (rate, 1, seconds)
    assert np.corrcoef(result.samples[0], clip.mono(rate))[0, 1] > 0.9999
    assert (calls[0].like_s, calls[0].moves_tune) == (pytest.approx(heard_s), False)


@pytest.fixture
def extender(monkeypatch, tmp_path):
    """As clearvoice 0.1.2, doubling its input after the first tenth of a second."""

    class Wrapper:
        def load_args_sr(self):
            assert self.model_name == "MossFormer2_SR_48K"
            self.args = SimpleNamespace(sampling_rate=48000, one_time_decode_length=20.0)

    class Network:
        def __init__(self, args):
            assert (args.checkpoint_dir, self.get_free_gpu()) == (str(tmp_path), 0)
            self.model, self.device = "two networks", "a card"

        def decode_data(self, input_data):
            made = np.stack([extended(row) for row in input_data]).squeeze()
            return np.stack([made[row, :] for row in range(len(input_data))])  # This fails on a batch of one.

    def decode_one_audio(model, device, inputs, args):
        assert (model, device, args.sampling_rate) == ("two networks", "a card", 48000)
        return extended(inputs[0, :])

    def extended(row):
        assert 4800 <= len(row) <= 20 * 48000
        power = np.abs(np.fft.rfft(row[:9600])) ** 2
        assert power[-20:].sum() < 0.0004 * power.sum()  # or it could not build its crossover
        return (row * np.minimum(2, 1 + np.arange(len(row)) / 4800))[: len(row) // 256 * 256]

    monkeypatch.setitem(sys.modules, "clearvoice.utils.decode", SimpleNamespace(decode_one_audio=decode_one_audio))
    monkeypatch.setitem(sys.modules, "clearvoice.network_wrapper", SimpleNamespace(network_wrapper=Wrapper))
    monkeypatch.setitem(sys.modules, "clearvoice.networks", SimpleNamespace(CLS_MossFormer2_SR_48K=Network))
    (tmp_path / "last_best_checkpoint").touch()
    return MossFormerExtender(tmp_path)


@pytest.mark.parametrize("seconds", [0.01, 20.003])
def test_the_extender_treats_every_sample_and_passes_a_silent_channel(extender, seconds):
    clip = tone([440, 0], seconds, 16000)
    result, expected = extender.extend(clip), clip.converted(48000, 2)
    assert (result.rate_hz, result.samples.shape) == (48000, expected.samples.shape)
    assert np.abs(result.samples - 2 * expected.samples).max() < 1e-5


def test_the_extender_takes_a_clip_that_lacks_nothing(extender):
    assert extender.extend(noise(0.5, 48000)).duration_s == 0.5
