"""The share of an answer's sentences that a pretrained entailment model finds supported by the document."""

from collections import deque
from typing import Any

import numpy as np
import torch

from ...pipeline.row import Row
from ..decoding.citations import Citer
from ..decoding.claims import as_claim
from ..entailment import Entailment
from ..prediction import Prediction
from .intervals import summarise

_WRONG_DOCUMENT_DISTANCE = 20  # adjacent examples often share a subject, so look this far back


class SupportScorecard:
    """Scores how many sentences of each answer are entailed by its document.

    As controls on the entailment model, it also scores the references, and scores each answer against another
    example's document.
    """

    def __init__(self, name: str, device: torch.device) -> None:
        self.name, self.entailment = name, Entailment(name, device)
        self.shares: dict[str, list[list[float]]] = {"answers": [], "references": [], "wrong_documents": []}
        self.earlier: deque[list[str]] = deque(maxlen=_WRONG_DOCUMENT_DISTANCE)

    def add(self, row: Row, prediction: Prediction) -> list[bool]:
        """Return, for each line of the answer, whether the document supports it."""
        lines, document = prediction["answer"].split("\n"), row["sentences"]
        judged = {
            "answers": self.supported(lines, document, row["question"]),
            "references": self.supported(row["answer"], document, row["question"]),
        }
        if wrong := next((other for other in self.earlier if other != document), None):
            judged["wrong_documents"] = self.supported(lines, wrong, row["question"])
        self.earlier.append(document)
        for texts, verdicts in judged.items():
            if verdicts:
                self.shares[texts].append([100 * float(np.mean(verdicts))])
        return judged["answers"]

    def supported(self, sentences: list[str], document: list[str], question: str = "") -> list[bool]:
        """Whether each sentence is entailed by the few document sentences that share most of its words."""
        cite, claims = Citer("", dict(enumerate(document))), []
        for sentence in sentences:
            premise = " ".join(document[index] for index in sorted(cite(sentence)))
            claim = (
                sentence if sentence in document else as_claim(sentence, question, self.entailment.is_word)
            )
            claims.append((premise, claim))
        verdicts = self.entailment(claims)
        return [bool(premise) and verdicts[premise, claim].is_entailed for premise, claim in claims]

    def finish(self) -> dict[str, Any]:
        shares = {
            texts: summarise(by_answer, ["supported"])
            for texts, by_answer in self.shares.items()
            if by_answer
        }
        return {"entailment": {"model": self.name, **shares}}
