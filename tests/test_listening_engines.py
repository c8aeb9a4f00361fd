"""The engines that need no torch, against torch's own results on tiny random models, and long recordings."""

import hashlib
import pickle
import zipfile
from dataclasses import replace
from types import SimpleNamespace

import fakes
import numpy as np
import pytest
from signals import chain, tone

from tools.audio.progress import logged
from tools.audio.spans import Span
from tools.backends.adapters import networks
from tools.backends.adapters.common import onnx_session
from tools.backends.adapters.converted import converted
from tools.backends.adapters.ctc import forced
from tools.backends.adapters.mels import mel_power
from tools.backends.adapters.torch_files import checkpoint
from tools.backends.bundled import Bundled
from tools.errors import BackendError
from tools.scene import progress
from tools.scene.scene import Scene

RANDOM = np.random.default_rng(0)


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("AGENT_CACHE_DIR", str(tmp_path / "cache"))


@pytest.fixture
def torch():
    library = pytest.importorskip("torch")
    library.manual_seed(0)
    with library.no_grad():
        yield library


def ran(weights, network, **inputs):
    return onnx_session(converted(weights, network)).run(None, inputs)[0]


@pytest.mark.parametrize("large", [False, True])
def test_both_kinds_of_wav2vec2_agree_with_the_original(torch, tmp_path, large):
    transformers = pytest.importorskip("transformers")
    sizes = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 64}
    kind = {"do_stable_layer_norm": large, "conv_bias": large, "feat_extract_norm": "layer" if large else "group"}
    config = transformers.Wav2Vec2Config(conv_dim=[32] * 7, initializer_range=0.1, **sizes, **kind)
    (model := transformers.Wav2Vec2ForCTC(config).eval()).save_pretrained(tmp_path)
    samples = torch.randn(1, 8123)
    wanted = model(samples).logits.numpy()
    made = ran(tmp_path / "model.safetensors", networks.wav2vec2, samples=samples.numpy()[None])
    assert np.std(made - wanted) < 0.1 * wanted.std(1).mean()


def test_the_voice_encoder_agrees_with_the_original_on_windows_of_two_lengths(torch, tmp_path):
    lstm, linear = torch.nn.LSTM(40, 256, 3), torch.nn.Linear(256, 256)
    state = torch.nn.ModuleDict({"lstm": lstm, "linear": linear}).state_dict()
    torch.save({"model_state": state}, tmp_path / "voices.pt", _use_new_zipfile_serialization=False)
    mels, lengths = torch.randn(9, 2, 40), np.array([9, 4], np.int32)
    wanted = [linear(lstm(mels[:length, n])[1][0][-1]).relu().numpy() for n, length in enumerate(lengths)]
    made = ran(tmp_path / "voices.pt", networks.voice_encoder, mels=mels.numpy(), lengths=lengths)
    assert np.allclose(made, wanted, atol=1e-5)


def test_a_checkpoint_may_hold_nothing_but_arrays(tmp_path):
    (tmp_path / "odd.pt").write_bytes(pickle.dumps(range(3)))
    with pytest.raises(pickle.UnpicklingError, match="may not hold"):
        checkpoint(tmp_path / "odd.pt")


def test_mel_power_agrees_with_librosa():
    librosa, samples = pytest.importorskip("librosa"), RANDOM.normal(size=4000).astype(np.float32)
    power = np.abs(librosa.stft(samples, n_fft=400, hop_length=160, pad_mode="reflect")) ** 2
    assert np.allclose(mel_power(samples, 80).T, librosa.filters.mel(sr=16000, n_fft=400, n_mels=80) @ power, rtol=1e-3)


@pytest.mark.parametrize(
    ("heard", "tokens", "hops"),
    [
        ([0, 1, 1, 0, 2, 0], [1, 2], [(1, 3), (4, 5)]),
        ([1, 2, 2], [1, 2], [(0, 1), (1, 3)]),
        ([1, 1, 1], [1, 1], [(0, 1), (2, 3)]),  # A doubled letter needs a blank, even if none is heard.
        ([0, 0, 0, 2], [2], [(3, 4)]),
    ],
)
def test_letters_are_forced_onto_the_hops_where_they_are_heard(heard, tokens, hops):
    assert forced(np.eye(3)[heard], tokens, 0) == [Span(*each) for each in hops]


def test_weights_are_converted_once_and_again_when_they_change(tmp_path):
    weights, seen = tmp_path / "weights", []

    def doubled(path, destination):
        seen.append(path.read_bytes())
        destination.write_bytes(2 * seen[-1])

    for data in (b"a", b"bc"):
        weights.write_bytes(data)
        assert [converted(weights, doubled).read_bytes() for _ in range(2)] == [2 * data] * 2
    assert seen == [b"a", b"bc"]


@pytest.fixture
def index(tmp_path, monkeypatch):
    """A package index in a folder, whose only wheel holds the weights `right`."""
    (folder := tmp_path / "index").mkdir()
    with zipfile.ZipFile(folder / "tiny_net-1.0-py3-none-any.whl", "w") as wheel:
        wheel.writestr("tiny_net/weights", b"right")
        wheel.writestr("tiny_net-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny-net\nVersion: 1.0\n")
        wheel.writestr("tiny_net-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\n")
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(folder))
    return folder


def test_bundled_weights_are_downloaded_once_and_must_be_the_makers(index):
    right, other = (
        Bundled("tiny-net==1.0", "tiny_net/weights", hashlib.sha256(each).hexdigest()) for each in (b"right", b"other")
    )
    assert right.path().read_bytes() == b"right"
    with pytest.raises(BackendError, match="not the file that its makers published"):
        other.path()
    next(index.iterdir()).unlink()
    assert right.path().read_bytes() == b"right"
    with pytest.raises(BackendError, match=r"tiny-net==1\.0 could not be downloaded"):
        other.path()


@pytest.fixture
def long_talk():
    speech = fakes.ToneSpeech("one", "two", "three")
    return speech, chain(speech.say(290, "one", 9.4, "two"), tone(0, 320), speech.say("three", 5))


def test_a_long_recording_is_heard_in_blocks_with_the_same_result(long_talk, monkeypatch):
    speech, clip = long_talk
    backends = fakes.context(**speech.adapters, event_detector=fakes.BandDetector(speech=(200, 800))).backends
    whole, in_blocks = (Scene(clip, replace(backends, calls=[])) for _ in range(2))
    with monkeypatch.context() as patched:
        patched.setattr(progress, "WHOLE_S", clip.duration_s)
        assert whole.words and whole.tags
    assert [word.text for word in in_blocks.words] == ["one", "two", "three"]
    assert in_blocks.words == whole.words
    assert np.allclose([tag.span for tag in in_blocks.tags], [tag.span for tag in whole.tags], atol=320)
    longest_s = [max(call[2]["clip"].duration_s for call in each.backends.calls) for each in (whole, in_blocks)]
    assert longest_s == [clip.duration_s, pytest.approx(clip.duration_s - 300)]
    # Each window is transcribed once, while the recogniser still has it from telling its language.
    methods = [method for role, method, _ in in_blocks.backends.calls if role == "transcriber"]
    assert methods == ["languages_of", "transcribe"] * 3 + ["align"] * 3


def test_the_listening_says_how_far_it_has_got(long_talk):
    speech, clip = long_talk
    seen, transcribe = [], speech.transcribe
    watching = SimpleNamespace(**{name: getattr(speech, name) for name in ("languages_of", "align", "second_opinion")})
    watching.transcribe = lambda **arguments: seen.append(str(log)) or transcribe(**arguments)
    with logged("talk") as log:
        assert len(Scene(clip, fakes.context(voice_detector=speech, transcriber=watching).backends).transcript) == 3
    assert [text.partition(" (")[0] for text in seen] == [f"transcribing, {share}%" for share in (0, 33, 67)]
