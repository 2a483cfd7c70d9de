"""The two small pretrained models that rank passages. They download on first use."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
import transformers

from ...devices import has_bf16, inference
from ...pretrained import commit_of, load_config, load_model, load_tokenizer, loading

EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"
CROSS_ENCODER = "cross-encoder/ms-marco-MiniLM-L6-v2"
_TOKENS = 256  # of one input
_BATCH_TOKENS = {"cpu": 1_024, "cuda": 65_536}  # on a CPU, small batches have less padding and stay in cache


def load_frozen(kind: Any, name: str, device: torch.device, revision: str | None = None) -> Any:
    """In bf16 where the processor has it."""
    dtype = torch.bfloat16 if has_bf16(device) else torch.float32
    return load_model(kind, load_config(name, revision), name, revision, dtype=dtype).to(device).eval()


def batches(tokens: Any, tokenizer: Any, device: torch.device) -> Iterator[tuple[list[int], Any]]:
    """Inputs of like length, padded, with their places in `tokens`."""
    order = sorted(range(len(tokens["input_ids"])), key=lambda at: -len(tokens["input_ids"][at]))
    while order:
        size = max(1, _BATCH_TOKENS[device.type] // len(tokens["input_ids"][order[0]]))
        places, order = order[:size], order[size:]
        own = {name: [tokens[name][at] for at in places] for name in tokenizer.model_input_names}
        yield places, tokenizer.pad(own, return_tensors="pt").to(device)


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
            for places, batch in batches(tokens, self.tokenizer, self.model.device):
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
            for places, batch in batches(tokens, self.tokenizer, self.model.device):
                scores[places] = self.model(**batch).logits[:, 0].float().cpu().numpy()
        return scores.tolist()
