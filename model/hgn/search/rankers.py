"""The two small pretrained models that rank passages. They download on first use."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
import transformers

from ...devices import has_bf16, inference
from ...pretrained import commit_of, load_config, load_model, load_tokenizer, loading, padded_batches

EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"
CROSS_ENCODER = "cross-encoder/ms-marco-MiniLM-L6-v2"
_TOKENS = 256  # of one input


def load_frozen(kind: Any, name: str, device: torch.device, revision: str | None = None) -> Any:
    """In bf16 where the processor has it."""
    dtype = torch.bfloat16 if has_bf16(device) else torch.float32
    return load_model(kind, load_config(name, revision), name, revision, dtype=dtype).to(device).eval()


class Embedder:
    def __init__(self, device: torch.device, name: str | None = None, revision: str | None = None) -> None:
        name = name or EMBEDDER
        with loading(name):
            self.identity = {"name": name, "revision": revision or commit_of(name)}
            self.tokenizer = load_tokenizer(name, revision)
            self.model = load_frozen(transformers.AutoModel, name, device, revision)

    def embed(self, texts: Sequence[str]) -> np.ndarray:
        """Unit vectors: the mean over each text's tokens."""
        vectors = np.empty((len(texts), self.model.config.hidden_size), np.float32)
        tokens = self.tokenizer(list(texts), truncation=True, max_length=_TOKENS)
        with inference(self.model.device):
            for places, batch in padded_batches(tokens, self.tokenizer, self.model.device):
                states = self.model(**batch).last_hidden_state.float() * batch["attention_mask"][..., None]
                vectors[places] = torch.nn.functional.normalize(states.sum(1)).cpu().numpy()
        return vectors


class CrossEncoder:
    def __init__(self, device: torch.device) -> None:
        with loading(CROSS_ENCODER):
            self.tokenizer = load_tokenizer(CROSS_ENCODER)
            self.model = load_frozen(transformers.AutoModelForSequenceClassification, CROSS_ENCODER, device)

    def score(self, pairs: Sequence[tuple[str, str]]) -> list[float]:
        """How well each text answers its question, as a logit from about -11 to 11."""
        if not pairs:
            return []
        scores = np.empty(len(pairs))
        tokens = self.tokenizer(list(pairs), truncation=True, max_length=_TOKENS)
        with inference(self.model.device):
            for places, batch in padded_batches(tokens, self.tokenizer, self.model.device):
                scores[places] = self.model(**batch).logits[:, 0].float().cpu().numpy()
        return scores.tolist()
