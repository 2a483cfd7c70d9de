"""A pretrained NLI model: whether a premise entails or contradicts a hypothesis."""

from collections.abc import Iterable
from typing import NamedTuple

import torch
import transformers

from ..errors import UserError
from .devices import inference
from .pretrained import load_config, load_model, load_tokenizer, loading, padded_batches

_MAX_TOKENS = 512  # of a premise and a hypothesis together


Claim = tuple[str, str]  # a premise and a hypothesis


class Verdict(NamedTuple):
    """The probabilities of entailment and of contradiction. What is left of 1 is that of neutral."""

    entailed: float
    contradicted: float

    @property
    def is_entailed(self) -> bool:
        """Whether entailment is the likeliest of the three labels."""
        return self.entailed > max(self.contradicted, 1 - self.entailed - self.contradicted)


class Entailment:
    def __init__(self, name: str, device: torch.device) -> None:
        with loading(name):
            config = load_config(name)
            labels = {label.lower()[:6]: number for number, label in config.id2label.items()}
            if "entail" not in labels:
                raise UserError(f"{name} has no `entailment` label. Give a model that is trained on NLI.")
            self.entailed, self.contradicted = labels["entail"], labels.get("contra")
            self.tokenizer = load_tokenizer(name)
            kind = transformers.AutoModelForSequenceClassification
            self.model = load_model(kind, config, name).to(device).eval()

    def is_word(self, word: str) -> bool:
        """Whether `word` is a single token. This serves as a rough dictionary of English."""
        return len(self.tokenizer.tokenize(f" {word}")) == 1

    def __call__(self, claims: Iterable[Claim]) -> dict[Claim, Verdict]:
        distinct, verdicts = list(dict.fromkeys(claims)), {}
        if not distinct:
            return {}
        tokens = self.tokenizer(
            distinct, truncation=True, max_length=min(_MAX_TOKENS, self.tokenizer.model_max_length)
        )
        with inference():
            for indexes, batch in padded_batches(tokens, self.tokenizer, self.model.device):
                probabilities = self.model(**batch).logits.float().softmax(dim=1).tolist()
                for index, by_label in zip(indexes, probabilities, strict=True):
                    contradicted = 0 if self.contradicted is None else by_label[self.contradicted]
                    verdicts[distinct[index]] = Verdict(by_label[self.entailed], contradicted)
        return verdicts
