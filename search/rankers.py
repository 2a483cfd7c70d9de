"""The two small pretrained models that rank passages. They read a long text whole, in windows."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import islice
from typing import Any

import ctranslate2
import numpy as np
from safetensors import safe_open
from tokenizers import Encoding, Tokenizer

from ..model.revisions import REVISIONS
from .quantized import fetch, load_tokenizer, placement, quantized

EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"
CROSS_ENCODER = "cross-encoder/ms-marco-MiniLM-L6-v2"
_WIDTH = 384  # the size of the embedder's vectors
_EMBEDDED_TOKENS, _RANKED_TOKENS = 254, 444  # each model's window, without special tokens and the question
_QUESTION_TOKENS = 64  # the cross-encoder reads this much of a question; BM25 and the embedder read it all
_OVERLAP = 32  # tokens shared by consecutive windows
_SORTED_TOGETHER = 1_024  # windows are sorted by length in groups of this many
_BATCH_TOKENS = {"cpu": 1_024, "cuda": 32_768}  # on a CPU, a small batch stays in cache
_GPU_COPIES = 2  # embedders on one GPU: one reads and tokenises while the other computes

_Window = tuple[int, Encoding]  # (the index of its text, its tokens)


class Embedder:
    def __init__(self, device: str, name: str = EMBEDDER, revision: str | None = None) -> None:
        """`device` stays a value of --device, which each worker resolves on its own machine."""
        self.identity, self.device = {"name": name, "revision": revision or REVISIONS[name]}, device
        # How many embedders should run at once on this machine. None means one for each worker.
        self.most_copies = _GPU_COPIES if placement(device)["device"] == "cuda" else None
        self.threads = 0  # 0 lets CTranslate2 choose
        quantized(**self.identity)  # download and convert the model once, before any worker needs it

    def __getstate__(self) -> dict[str, Any]:
        """Leave the loaded model out when the embedder is pickled for the workers."""
        return {name: value for name, value in vars(self).items() if name not in ("tokenizer", "_encoder")}

    @cached_property
    def tokenizer(self) -> Tokenizer:
        return load_tokenizer(quantized(**self.identity))

    @cached_property
    def _encoder(self) -> ctranslate2.Encoder:
        """The model, loaded on first use so that an idle worker takes no GPU memory."""
        folder = str(quantized(**self.identity))
        return ctranslate2.Encoder(folder, intra_threads=self.threads, **placement(self.device))

    def embed(self, texts: Sequence[str]) -> np.ndarray:
        """A unit vector for each text, mean-pooled over its tokens."""
        sums = np.zeros((len(texts), _WIDTH), np.float32)
        windows = (
            (number, self.tokenizer.post_process(window))
            for number, text in enumerate(texts)
            for window in _windows(self.tokenizer, text, _EMBEDDED_TOKENS)
        )
        for batch, output in _encoded(self._encoder, windows):
            for (number, window), states in zip(batch, _array(output.last_hidden_state), strict=True):
                sums[number] += states[: len(window)].sum(0)
        return sums / np.linalg.norm(sums, axis=1, keepdims=True)


class CrossEncoder:
    def __init__(self, device: str) -> None:
        model = CROSS_ENCODER, REVISIONS[CROSS_ENCODER]
        folder = quantized(*model)
        self.tokenizer = load_tokenizer(folder)
        self._encoder = ctranslate2.Encoder(str(folder), **placement(device))
        # CTranslate2 runs only the encoder, so the classification head is applied here.
        with safe_open(fetch(*model, "model.safetensors"), "numpy") as weights:
            (self._head,), (self._bias,) = map(weights.get_tensor, ("classifier.weight", "classifier.bias"))

    def score(self, pairs: Sequence[tuple[str, str]]) -> np.ndarray:
        """How well each text's best window answers its question, as a logit from about -11 to 11."""
        tokenizer, scores = self.tokenizer, np.full(len(pairs), -np.inf)
        windows = (
            (number, tokenizer.post_process(_windows(tokenizer, question, _QUESTION_TOKENS)[0], window))
            for number, (question, text) in enumerate(pairs)
            for window in _windows(tokenizer, text, _RANKED_TOKENS)
        )
        for batch, output in _encoded(self._encoder, windows):
            logits = _array(output.pooler_output) @ self._head + self._bias
            np.maximum.at(scores, [number for number, _ in batch], logits)
        return scores


def _windows(tokenizer: Tokenizer, text: str, size: int) -> list[Encoding]:
    tokens = tokenizer.encode(text, add_special_tokens=False)
    tokens.truncate(size, _OVERLAP)
    return [tokens, *tokens.overflowing]


def _encoded(encoder: ctranslate2.Encoder, windows: Iterator[_Window]) -> Iterator[tuple[list[_Window], Any]]:
    """Run the encoder on batches of windows of similar length, and yield each batch with its output."""
    while left := sorted(islice(windows, _SORTED_TOGETHER), key=lambda window: -len(window[1])):
        while left:
            size = max(1, _BATCH_TOKENS[encoder.device] // len(left[0][1]))
            batch, left = left[:size], left[size:]
            ids, types = [window.ids for _, window in batch], [window.type_ids for _, window in batch]
            yield batch, encoder.forward_batch(ids, token_type_ids=types)


def _array(values: ctranslate2.StorageView) -> np.ndarray:
    return np.array(values.to(ctranslate2.DataType.float32).to_device(ctranslate2.Device.cpu))
