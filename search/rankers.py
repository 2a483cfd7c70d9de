"""The two small pretrained models that rank passages. They read a long text whole, in windows."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from tokenizers import Encoding

from ..model.devices import choose_device, inference
from ..model.revisions import REVISIONS
from .bert import Bert, fetch

EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"
CROSS_ENCODER = "cross-encoder/ms-marco-MiniLM-L6-v2"
_EMBEDDED_TOKENS, _RANKED_TOKENS = 254, 444  # in a window
_QUESTION_TOKENS = 64  # that the cross-encoder reads; BM25 and the embedder read all
_OVERLAP = 32  # tokens
_BATCH_TOKENS = {"cpu": 1_024, "cuda": 32_768}  # on a CPU, a small batch stays in cache
_GPU_COPIES = 2  # one reads and tokenises while the other computes


class Embedder:
    def __init__(self, device: str, name: str = EMBEDDER, revision: str | None = None) -> None:
        """`device` is as --device gives it, since a worker's machine may not be the launcher's."""
        self.identity, self.device = {"name": name, "revision": revision or REVISIONS[name]}, device
        self.most_copies = _GPU_COPIES if choose_device(device).type == "cuda" else None
        self._bert: Bert | None = None
        fetch(**self.identity)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_bert": None}

    def load(self, is_worker: bool = False) -> None:
        if is_worker:  # there is one for every core already
            torch.set_num_threads(1)
        self._bert = self._bert or Bert(**self.identity, device=choose_device(self.device))

    def embed(self, texts: Sequence[str]) -> np.ndarray:
        """Unit vectors: the mean over each text's tokens."""
        self.load()
        bert = self._bert
        assert bert
        sums = np.zeros((len(texts), bert.config["hidden_size"]), np.float32)
        windows = (
            (number, bert.tokenizer.post_process(window))
            for number, text in enumerate(texts)
            for window in _windows(bert, text, _EMBEDDED_TOKENS)
        )
        for numbers, batch in _batches(windows, bert.device):
            with inference():
                states = bert.states(batch).float().split([len(window) for window in batch])
                np.add.at(sums, numbers, torch.stack([window.sum(0) for window in states]).cpu().numpy())
        return sums / np.linalg.norm(sums, axis=1, keepdims=True)


class CrossEncoder:
    def __init__(self, device: str) -> None:
        self.bert = Bert(CROSS_ENCODER, REVISIONS[CROSS_ENCODER], choose_device(device))

    def score(self, pairs: Sequence[tuple[str, str]]) -> np.ndarray:
        """How well each text's best window answers its question, as a logit from about -11 to 11."""
        bert, scores = self.bert, np.full(len(pairs), -np.inf)
        windows = (
            (number, bert.tokenizer.post_process(_windows(bert, question, _QUESTION_TOKENS)[0], window))
            for number, (question, text) in enumerate(pairs)
            for window in _windows(bert, text, _RANKED_TOKENS)
        )
        for numbers, batch in _batches(windows, bert.device):
            with inference():
                pooled = bert.linear("pooler.dense", bert.states(batch, first_only=True)).tanh()
                np.maximum.at(scores, numbers, bert.linear("classifier", pooled)[:, 0].float().cpu().numpy())
        return scores


def _windows(bert: Bert, text: str, size: int) -> list[Encoding]:
    tokens = bert.tokenizer.encode(text, add_special_tokens=False)
    tokens.truncate(size, _OVERLAP)
    return [tokens, *tokens.overflowing]


def _batches(
    windows: Iterator[tuple[int, Encoding]], device: torch.device
) -> Iterator[tuple[list[int], list[Encoding]]]:
    numbers, batch, tokens = list[int](), list[Encoding](), 0
    for number, window in windows:
        numbers.append(number)
        batch.append(window)
        if (tokens := tokens + len(window)) >= _BATCH_TOKENS[device.type]:
            yield numbers, batch
            numbers, batch, tokens = [], [], 0
    if batch:
        yield numbers, batch
