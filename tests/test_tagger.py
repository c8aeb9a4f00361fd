from types import SimpleNamespace

import numpy as np
import pytest
from signals import chain, tone

from tools.backends.adapters import class_detector
from tools.backends.adapters.tagger import Tagger


@pytest.fixture
def tagger(tmp_path, monkeypatch):
    """A tiny random AST, whose last layer is set to hear a dog and rain at once in anything, and never a cat."""
    import torch
    from transformers import ASTConfig, ASTFeatureExtractor, ASTForAudioClassification

    names = ["Bark", "Meow", "Rain", "Silence"]
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 8}
    model = ASTForAudioClassification(ASTConfig(id2label=dict(enumerate(names)), **sizes))
    model.classifier.dense.bias.data = torch.tensor([4.0, -9, 4, 9])
    model.save_pretrained(tmp_path)
    ASTFeatureExtractor().save_pretrained(tmp_path)

    def meanings(texts):
        return np.array([[word in text for word in ("dog", "cat", "rain")] for text in texts], float)

    monkeypatch.setattr(class_detector, "Meanings", lambda _: SimpleNamespace(of=meanings))
    return Tagger(tmp_path, tmp_path)


def test_a_tagger_scores_each_class_alone_and_only_where_something_sounds(tagger):
    clip = chain(tone(0, 1), tone(600, 1), tone(0, 1))
    curve = tagger.detect(clip, "the dog")
    heard_s = np.flatnonzero(np.array(curve["scores"]) >= 0.5) * curve["hop_s"]
    assert (heard_s[0], heard_s[-1]) == pytest.approx((1, 2), abs=0.06)
    assert max(tagger.detect(clip, "cat")["scores"]) < 0.5
    assert tagger.likeness(clip, "rain") > 0.9
    assert {each["label"] for each in tagger.tag(clip)} == {"dog bark", "rain"}


@pytest.mark.parametrize(("seconds", "cells"), [(0.02, 1), (24, 12)])
def test_a_tagger_hears_all_of_a_sound_of_any_length(tagger, seconds, cells):
    tags = [each for each in tagger.tag(tone(600, seconds, 44100)) if each["label"] == "rain"]
    assert (len(tags), tags[-1]["end_s"]) == (cells, pytest.approx(seconds, abs=0.02))
