"""Align words to audio with a wav2vec2 model that spells in Latin letters."""

import json
import re
from collections.abc import Callable, Sequence
from itertools import groupby, pairwise
from pathlib import Path

import numpy as np

from tools.audio.clip import Clip, Samples
from tools.audio.spans import Span
from tools.backends.adapters.common import SPEECH_RATE_HZ, on_device, onnx_session, prepared
from tools.backends.adapters.converted import WEIGHTS, config_of, converted, runs_in_torch
from tools.backends.adapters.networks import wav2vec2
from tools.backends.capabilities import Labelled
from tools.text.spelling import spoken

HOP_S = 0.02
SPACE = "|"
# A word pays this for each hop between its letters, so that it is not drawn out over a pause or over other words.
DRAWL_COST = 0.1
CLIPS_KEPT = 200  # All of an hour's utterances are aligned before any is read. Their logits take 40 MB at most.
# These rules respell pinyin as an English speaker would hear it.
RESPELLINGS = [("zh", "j"), ("^c(?!h)", "ts"), ("^q", "ch"), ("^x", "sh"), ("v", "u"), ("iu$", "io"), ("ui$", "way")]


Network = Callable[[Samples], Samples]  # It maps samples to logits, shaped (hops, letters).


class Aligner:
    def __init__(self, folder: Path) -> None:
        config, vocabulary = config_of(folder), json.loads((folder / "vocab.json").read_bytes())
        is_plain = config["model_type"] == "wav2vec2" and not (
            config.get("add_adapter") or config.get("adapter_attn_dim")
        )
        self._network = _with_onnx(folder) if is_plain and not runs_in_torch(folder) else _with_torch(folder)
        self._blank: int = config["pad_token_id"]
        vocabulary = vocabulary.get("eng", vocabulary)  # A model of many languages has a vocabulary for each.
        self._letters: dict[str, int] = {key.lower(): n for key, n in vocabulary.items() if len(key) == 1}
        self._known: dict[str, Samples] = {}

    def align(self, clip: Clip, words: list[str], language: str) -> list[tuple[float, float] | None]:
        emission, blank = self._emission(clip).copy(), self._blank
        # Anything that the transcript left out, such as a filler, may pass for a pause at a small price.
        emission[:, blank] = np.maximum(emission[:, blank], emission.max(1) - 3)
        spelled = [self._spelled(word, language) for word in words]
        tokens = [token for word in spelled for token in word]
        repeats = sum(a == b for a, b in pairwise(tokens))
        if not 0 < len(tokens) + repeats <= len(emission):
            return [None] * len(words)
        is_inside = [number > 0 for word in spelled for number in range(len(word))]
        letters = iter(forced(emission, tokens, blank, [DRAWL_COST * each for each in is_inside]))
        placed = [[next(letters) for _ in word] for word in spelled]
        return [(round(own[0].start * HOP_S, 2), round(own[-1].end * HOP_S, 2)) if own else None for own in placed]

    def read(self, clip: Clip) -> list[Labelled]:
        """Transcribe the clip as it sounds, with no language model to substitute a likelier word."""
        names, hop = {n: letter for letter, n in self._letters.items()}, 0
        words: list[list[tuple[str, Span]]] = [[]]
        for token, run in groupby(self._emission(clip).argmax(1).tolist()):
            span = Span(hop, hop := hop + len(list(run)))
            if names.get(token) == SPACE:
                words.append([])
            elif token in names:
                words[-1].append((names[token], span))
        return [
            {
                "label": "".join(letter for letter, _ in own),
                "start_s": own[0][1].start * HOP_S,
                "end_s": own[-1][1].end * HOP_S,
            }
            for own in words
            if own
        ]

    def _emission(self, clip: Clip) -> Samples:
        """Return the logits. They need no softmax, since every path takes one from each hop."""
        if clip.sha256 not in self._known:
            samples = prepared(clip)
            samples = np.pad(samples, (0, max(0, SPEECH_RATE_HZ // 10 - len(samples))))
            self._known[clip.sha256] = self._network((samples - samples.mean()) / np.sqrt(samples.var() + 1e-7))
            if len(self._known) > CLIPS_KEPT:
                del self._known[next(iter(self._known))]
        return self._known[clip.sha256]

    def _spelled(self, word: str, language: str) -> list[int]:
        parts = spoken(word, language).split()
        if language == "zh" and not (word.isascii() and word.isalpha()):
            for pattern, letters in RESPELLINGS:
                parts = [re.sub(pattern, letters, part) for part in parts]
        return [self._letters[letter] for letter in "".join(parts) if letter in self._letters]


def forced(emission: Samples, tokens: list[int], blank: int, waits: Sequence[float] = ()) -> list[Span]:
    """Return the hops of each token on the likeliest path that spells them all, by Viterbi's algorithm.

    `waits` has the cost of each blank hop before each token.
    """
    states, costs = np.full(2 * len(tokens) + 1, blank), np.zeros(2 * len(tokens) + 1)
    states[1::2], costs[: 2 * len(waits) : 2] = tokens, waits
    # A path stays in its state, moves to the next, or skips the blank between two different tokens.
    arrivals, skips = np.full((3, len(states)), -np.inf), np.where(states[2:] != states[:-2], 0, -np.inf)
    arrivals[0, 0] = 0
    moves = np.zeros((len(emission), len(states)), np.int8)
    for hop, logits in enumerate(emission):
        arrivals[1, 1:], arrivals[2, 2:] = arrivals[0, :-1], arrivals[0, :-2] + skips
        moves[hop] = arrivals.argmax(0)
        arrivals[0] = arrivals.max(0) + logits[states] - costs
    state, path = len(states) - 2 + int(arrivals[0, -2:].argmax()), np.zeros(len(emission), int)
    for hop in reversed(range(len(emission))):
        path[hop], state = state, state - int(moves[hop, state])
    edges = np.searchsorted(path, np.arange(1, len(states))).tolist()
    return list(map(Span, edges[::2], edges[1::2]))


def _with_onnx(folder: Path) -> Network:
    session = onnx_session(converted(folder / WEIGHTS, wav2vec2))
    return lambda samples: np.asarray(session.run(None, {"samples": samples[None, None]})[0][0])


def _with_torch(folder: Path) -> Network:
    import torch
    from transformers import Wav2Vec2ForCTC

    model = on_device(Wav2Vec2ForCTC.from_pretrained(folder))

    def logits(samples: Samples) -> Samples:
        with torch.inference_mode():
            return np.asarray(model(torch.tensor(samples[None]).to(model.device, model.dtype)).logits[0].float().cpu())

    return logits
