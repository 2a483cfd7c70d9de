"""The share of an answer's sentences that a pretrained entailment model finds supported by the document."""

from collections import deque
from typing import Any

import numpy as np
import torch
import transformers

from ...errors import UserError
from ...pipeline.shards import Row
from ..decoding.citations import Citer
from ..devices import inference
from ..prediction import Prediction
from ..pretrained import load_config, load_model, load_tokenizer, loading
from .rouge import summarise

_TOKENS = 256  # of a premise and a sentence together
_APART = 20  # examples back to the wrong document, as neighbours often share a subject


class SupportScorecard:
    """It also scores the references, and the answers against wrong documents, as a check on the model."""

    def __init__(self, name: str, device: torch.device) -> None:
        self.name, self.device = name, device
        with loading(name):
            config = load_config(name)
            labels = [at for at, label in config.id2label.items() if label.lower().startswith("entail")]
            if not labels:
                raise UserError(
                    f"{name} has no `entailment` label. Give --entailment a model trained on NLI."
                )
            self.tokenizer, self.entailment = load_tokenizer(name), labels[0]
            kind = transformers.AutoModelForSequenceClassification
            self.model = load_model(kind, config, name).to(self.device).eval()
        self.shares: dict[str, list[list[float]]] = {"answers": [], "references": [], "wrong_documents": []}
        self.earlier: deque[list[str]] = deque(maxlen=_APART)

    def add(self, row: Row, prediction: Prediction) -> list[bool]:
        """Gives, for each line of the answer, whether it is supported."""
        lines, document = prediction["answer"].split("\n"), row["sentences"]
        judged = {
            "answers": self.supported(lines, document),
            "references": self.supported(row["answer"], document),
        }
        if wrong := next((other for other in self.earlier if other != document), None):
            judged["wrong_documents"] = self.supported(lines, wrong)
        self.earlier.append(document)
        for texts, verdicts in judged.items():
            if verdicts:
                self.shares[texts].append([100 * float(np.mean(verdicts))])
        return judged["answers"]

    def supported(self, sentences: list[str], document: list[str]) -> list[bool]:
        """A sentence's premise is the few of the document's that have most of its words."""
        cite = Citer("", dict(enumerate(document)))
        premises = [" ".join(document[at] for at in cite(sentence)) for sentence in sentences]
        return [
            bool(premise) and self._entails(premise, own)
            for premise, own in zip(premises, sentences, strict=True)
        ]

    def _entails(self, premise: str, sentence: str) -> bool:
        pair = self.tokenizer(premise, sentence, truncation=True, max_length=_TOKENS, return_tensors="pt")
        with inference(self.device, self.model.config.hidden_size):
            return int(self.model(**pair.to(self.device)).logits.argmax()) == self.entailment

    def finish(self) -> dict[str, Any]:
        shares = {texts: summarise(own, ["supported"]) for texts, own in self.shares.items() if own}
        return {"entailment": {"model": self.name, **shares}}
