"""The GPU listeners, each built from a tiny saved model of its real class. Nothing here says how well they hear."""

from itertools import pairwise

import numpy as np
import pytest
from signals import chain, noise, tone

from tools.backends.adapters import pe_frame
from tools.backends.adapters.common import prepared
from tools.backends.adapters.nemotron import Nemotron
from tools.backends.adapters.pe_frame import PeFrame
from tools.backends.adapters.qwen_asr import QwenAsr
from tools.backends.adapters.yamnet import mel_bank

torch = pytest.importorskip("torch")
hf = pytest.importorskip("transformers")

LAYERS = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
AUDIO = "<|audio_start|><|audio_pad|><|audio_end|>"
CHAT = (
    "{% for turn in messages %}<|im_start|>{{ turn.role + '\n' }}{% for part in turn.content %}"
    "{{ part.text if part.type == 'text' else '" + AUDIO + "' }}{% endfor %}<|im_end|>{% endfor %}"
)
WORD_SLOTS = AUDIO + "{% for part in messages[0].content[1:] %}{{ part.text }}<timestamp><timestamp>{% endfor %}"
REPLY = ["\n", "language", " Chinese", "<asr_text>", "你好", "<|im_end|>"]


@pytest.fixture(autouse=True, scope="module")
def as_in_a_worker():
    with torch.random.fork_rng([]), torch.no_grad():
        torch.manual_seed(0)
        yield


@pytest.fixture(params=[(48000, 2), (8000, 1)], ids=["48k-stereo", "8k-mono"])
def clip(request):
    return noise(2, *request.param)


def saved(folder, *parts):
    for part in parts:
        part.save_pretrained(folder)
    return folder


def byte_tokenizer(**special):
    from tokenizers.pre_tokenizers import ByteLevel

    vocab = {letter: n for n, letter in enumerate(sorted(ByteLevel.alphabet()))}
    return hf.Qwen2Tokenizer(vocab=vocab, merges=[], **special)


def calls_of(model):
    """The keyword arguments of each later forward pass."""
    calls = []
    model.register_forward_pre_hook(lambda _, args, kwargs: calls.append(kwargs), with_kwargs=True)
    return calls


def qwen(folder, reply=REPLY, rivals=()):
    """The recogniser follows each token of `reply` with the next. The aligner puts everything at 0.4 s."""
    names = {"audio_token": "<|audio_pad|>", "audio_bos_token": "<|audio_start|>", "audio_eos_token": "<|audio_end|>"}
    tokenizer = byte_tokenizer(eos_token="<|im_end|>", extra_special_tokens=names)
    tokenizer.add_tokens(["<timestamp>", *reply[1:], *rivals])
    config = hf.Qwen3ASRConfig(
        audio_config={"d_model": 16, "encoder_layers": 1, "encoder_attention_heads": 2, "encoder_ffn_dim": 16}
        | {"output_dim": 16, "downsample_hidden_size": 2},
        text_config=LAYERS | {"num_key_value_heads": 2, "head_dim": 8, "vocab_size": len(tokenizer)},
        audio_token_id=tokenizer.audio_token_id,
        timestamp_token_id=tokenizer.convert_tokens_to_ids("<timestamp>"),
        eos_token_id=tokenizer.eos_token_id,
        pad_token_id=tokenizer.pad_token_id,
        tie_word_embeddings=False,
        token_classification_bias=True,
        num_labels=32,
    )
    recogniser, aligner = hf.Qwen3ASRForConditionalGeneration(config), hf.Qwen3ASRForTokenClassification(config)
    for axis, (token, following) in enumerate(pairwise(tokenizer.encode("".join(reply)))):
        recogniser.get_input_embeddings().weight[token] = torch.eye(16)[axis]
        recogniser.lm_head.weight[following, axis] = 10
    for rival in tokenizer.convert_tokens_to_ids(list(rivals)):  # It is almost as likely as the language in the reply.
        recogniser.lm_head.weight[rival, 1] = 9.875
    aligner.score.bias[5] = 10
    extractor = hf.Qwen3ASRFeatureExtractor()
    return QwenAsr(
        saved(folder / "asr", recogniser.bfloat16(), hf.Qwen3ASRProcessor(extractor, tokenizer, CHAT)),
        saved(folder / "aligner", aligner.bfloat16(), hf.Qwen3ASRProcessor(extractor, tokenizer, WORD_SLOTS)),
    )


def test_qwen_reads_the_language_and_the_text_from_its_reply(tmp_path, clip):
    adapter = qwen(tmp_path)
    calls = calls_of(adapter._model.model.audio_tower)
    assert adapter.languages_of(clip) == {"zh": 1.0}
    assert adapter.transcribe(clip, None) == {"text": "你好", "language": "zh", "sure": True}
    assert adapter.second_opinion(clip, "zh") == []
    assert [call["input_features_mask"].sum() for call in calls] == [200, 200]


def test_qwen_says_how_sure_it_is_of_the_language(tmp_path):
    chances = qwen(tmp_path, rivals=[" Japanese"]).languages_of(noise(0.2))
    assert chances == pytest.approx({"zh": 0.62, "ja": 0.38}, abs=0.05)


def test_qwen_is_told_only_a_language_that_it_knows(tmp_path):
    adapter = qwen(tmp_path)
    calls = calls_of(adapter._model)
    assert adapter.transcribe(noise(0.1), "en") == {"text": "你好", "language": "en", "sure": True}
    assert adapter._processor.decode(calls[0]["input_ids"][0]).endswith("assistant\nlanguage English<asr_text>")
    assert adapter.transcribe(noise(0.1), "sw") == {"text": "你好", "language": "zh", "sure": True}


def test_qwen_names_no_language_where_nobody_speaks(tmp_path):
    adapter = qwen(tmp_path, ["\n", "language", " None", "<asr_text>", "<|im_end|>"])
    assert adapter.languages_of(tone()) == {}
    assert adapter.transcribe(tone(), None) == {"text": "", "language": "", "sure": False}


def test_qwen_is_not_sure_of_a_reply_that_never_ends(tmp_path):
    adapter = qwen(tmp_path, [*REPLY[:-1], "你好"])
    assert adapter.languages_of(noise(0.2)) == {"zh": 1.0}
    assert not adapter.transcribe(noise(0.2), "zh")["sure"]


def test_qwen_gives_each_word_one_time(tmp_path, clip):
    adapter = qwen(tmp_path)
    assert adapter.align(clip, ["Hello,", "world."], "en") == [None] * 2
    assert adapter.align(clip, ["…"], "en") == [None]
    assert adapter.align(clip, [], "en") == []

    def one_step_for_each_slot(model, args, kwargs, output):
        slots = (kwargs["input_ids"] == model.config.timestamp_token_id).cumsum(1)
        output.logits = torch.nn.functional.one_hot(slots, 32)

    adapter._aligner.register_forward_hook(one_step_for_each_slot, with_kwargs=True)
    words = ["你", "好。", "-", "it's", "T恤", "well-known"]
    expected = [(0.08, 0.16), (0.24, 0.32), None, (0.4, 0.48), (0.56, 0.8), (0.88, 0.96)]
    assert adapter.align(clip, words, "zh") == expected
    assert adapter.align(clip, ["dzień", "dobry"], "pl") == [None] * 2


@pytest.mark.parametrize(
    ("steps", "expected_s"),
    [
        ([0, 5, 5, 5, 8, 12], [(0, 0.4), (0.4, 0.64), (0.64, 0.96)]),  # Its sound lies in the gap.
        ([0, 8, 8, 8, 8, 12], [(0, 0.384), (0.384, 0.64), (0.64, 0.96)]),  # The word before has taken it.
        ([0, 4, 4, 4, 4, 12], [(0, 0.32), (0.32, 0.576), (0.576, 0.96)]),  # The word after has taken it.
        ([0, 5, 5, 12, 12, 12], [(0, 0.4), (0.4, 0.624), (0.624, 0.96)]),  # Only silence follows the last.
    ],
)
def test_qwen_gives_a_word_of_no_length_its_share_of_the_sound(tmp_path, steps, expected_s):
    def as_in_steps(model, args, kwargs, output):
        slots = (kwargs["input_ids"] == model.config.timestamp_token_id).cumsum(1)
        output.logits = torch.nn.functional.one_hot(torch.tensor([0, *steps])[slots], 32)

    adapter = qwen(tmp_path)
    adapter._aligner.register_forward_hook(as_in_steps, with_kwargs=True)
    times = adapter.align(chain(tone(seconds=0.96), tone(seconds=1, peak=0)), ["walk", "to", "work"], "en")
    assert np.allclose(times, expected_s, atol=0.01)


def nemotron(folder, speakers):
    """These speakers talk throughout."""
    head = {"hidden_size": 8, "audio_hidden_size": 16}
    config = hf.Nemotron3DiarizationConfig(audio_config=LAYERS, head_config=head)
    model = hf.Nemotron3DiarizationForAudioFrameClassification(config)
    model.classifier.out_proj.bias[:] = -10
    model.classifier.out_proj.bias[speakers] = 10
    processor = hf.Nemotron3DiarizationProcessor(hf.NemotronAsrStreamingFeatureExtractor(feature_size=128))
    return Nemotron(saved(folder, model, processor))


def test_nemotron_gives_overlapping_turns_in_seconds(tmp_path, clip):
    expected = [{"label": label, "start_s": 0, "end_s": 2} for label in "02"]
    assert nemotron(tmp_path, [0, 2]).turns(clip, [(0, 1)]) == expected


@pytest.mark.parametrize("seconds", [0.13, 31])
def test_nemotron_covers_a_clip_of_any_length(tmp_path, seconds):
    assert nemotron(tmp_path, [0]).turns(noise(seconds), []) == [{"label": "0", "start_s": 0, "end_s": seconds}]


def test_nemotron_may_hear_nobody(tmp_path):
    assert nemotron(tmp_path, []).turns(tone(peak=0), [(0, 2)]) == []


def pe_folder(folder, chance=None):
    """With a `chance`, the model gives that to everything."""
    tokenizer = byte_tokenizer()
    tokens = dict.fromkeys(("pad", "bos", "eos", "cls", "sep"), tokenizer.pad_token_id)
    text = LAYERS | {"vocab_size": len(tokenizer)} | {f"{name}_token_id": n for name, n in tokens.items()}
    codec = {"encoder_hidden_size": 1, "codebook_dim": 4}
    config = hf.PeAudioConfig(text_config=text, audio_config=LAYERS | {"head_dim": 8, "dac_config": codec})
    model = hf.PeAudioFrameLevelModel(config)
    model.text_model.final_norm.weight.normal_()
    model.text_audio_logit_scale[:] = 0 if chance else 50
    model.text_audio_logit_bias[:] = torch.tensor(chance or 0.3).logit()
    return saved(folder, model, hf.PeAudioProcessor(hf.PeAudioFeatureExtractor(), tokenizer))


def test_pe_frame_scores_a_half_at_its_threshold(tmp_path, clip):
    folder = pe_folder(tmp_path, chance=0.3)
    assert PeFrame(folder).detect(clip, "a dog") == {"hop_s": 0.04, "scores": [0.5] * 50}
    assert PeFrame(folder, threshold=0.7).detect(clip, "a dog")["scores"] == [0.16] * 50
    assert PeFrame(folder).tag(clip) == []


@pytest.mark.parametrize(("seconds", "windows"), [(0.01, [1]), (1, [25]), (2.01, [17, 17, 17])])
def test_pe_frame_covers_a_clip_with_even_windows(tmp_path, monkeypatch, seconds, windows):
    monkeypatch.setattr(pe_frame, "WINDOW_S", 1)
    adapter = PeFrame(pe_folder(tmp_path))
    calls = calls_of(adapter._model.audio_encoder)
    assert len(adapter.detect(noise(seconds), "rain")["scores"]) == sum(windows)
    assert [call["input_values"].shape[-1] / 1920 for call in calls] == windows


def test_pe_frame_tags_the_three_plainest_sounds_where_they_are(tmp_path, monkeypatch, clip):
    monkeypatch.setattr(pe_frame, "WINDOW_S", 1.2)
    adapter = PeFrame(pe_folder(tmp_path, chance=0.01))

    def loudness(input_values, padding_mask):
        return (input_values.reshape(1, -1, 1920).std(2, keepdim=True) > 0.03).float()

    logits = dict(zip(["hum", "speech", "rain", "bell"], range(5, 9), strict=True))
    meanings = torch.tensor([[logits.get(label, 0.0)] for label in pe_frame.COMMON])
    adapter._model.get_audio_embeds, adapter._model.text_audio_logit_scale[:] = loudness, 1
    adapter._model.text_audio_head.register_forward_hook(lambda *_: meanings)
    quiet = noise(0.4, clip.rate_hz, len(clip.samples), rms=0)
    tags = adapter.tag(chain(quiet, clip, quiet))
    assert tags == [{"label": label, "start_s": 0.4, "end_s": 2.4} for label in ("speech", "rain", "bell")]


def test_pe_frame_encodes_a_clip_once_and_scores_as_the_whole_model_does(tmp_path, monkeypatch):
    monkeypatch.setattr(pe_frame, "KEPT_FRAMES", 50)
    adapter, (one, two, three) = PeFrame(pe_folder(tmp_path), threshold=0.5), (noise(1, seed=n) for n in range(3))
    texts = ["rain", "a dog barking"]
    inputs = adapter._processor(text=texts, audio=[prepared(one, 48000)], padding=True, return_tensors="pt")
    expected = adapter._model(**inputs).logits_audio_text[0].sigmoid().numpy()
    calls = calls_of(adapter._model.audio_encoder)
    assert np.allclose(adapter._scores(one, texts), expected, atol=1e-5) and expected.std() > 0.01
    for clip, encoded in [(one, 1), (two, 2), (one, 2), (three, 3), (one, 3), (two, 4)]:
        adapter.detect(clip, "thunder")
        assert len(calls) == encoded


@pytest.mark.parametrize("text_norm", [False, True])
def test_pe_frame_reads_the_text_before_its_last_norm_unless_told(tmp_path, text_norm):
    adapter, seen = PeFrame(pe_folder(tmp_path), text_norm=text_norm), []
    adapter._model.text_model.layers[-1].register_forward_hook(lambda _, args, output: seen.append(output[:, 0]))
    adapter._model.text_audio_head.register_forward_pre_hook(lambda _, args: seen.append(args[0]))
    scores = adapter.detect(noise(0.2), "rain")["scores"]
    assert torch.equal(*seen) != text_norm
    assert np.isfinite(scores).all()


def test_yamnets_mel_bank_is_the_usual_one():
    from transformers.audio_utils import mel_filter_bank

    assert np.allclose(mel_bank(), mel_filter_bank(257, 64, 125, 7500, 16000), atol=1e-4)
