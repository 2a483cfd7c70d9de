"""Yes, no or maybe: a logistic regression on the wording of the question and of the document's findings.

A few hundred labels are too few for the network, and enough for this.
Shapes: f feature, 3 decision.
"""

import re
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple
from zlib import crc32

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ...pipeline.annotate.stems import stems
from ...pipeline.datasets import DECISIONS
from ...pipeline.row import Row
from ..data.splits import TrainingData

_COLUMNS = ("id", "question", "sentences", "relevance", "decision")
_SENTENCE_CUES = (
    r"\b(no|not|neither|nor|without)\b[^.;]{0,40}\b(signific|differ|associat|correlat|relat|effect|chang|"
    r"improv|increas|affect|predict|influenc)|non-?significant|insignificant|\bns\b",
    r"\b(no|not|neither|nor|none|failed)\b",
    r"\b(similar|comparable|same|equal|unchanged|equivalent)",
    r"\b(only|poor)",
    r"(?<!not )(?<!no )\bsignificantly\b",
    r"\b(however|but|although|whereas|while)\b",
    r"\b(higher|lower|greater|better|increased|decreased|reduced|improved|more|less)\b",
    r"(?<!not )\b(associated|correlated)\b",
    r"\bp ?([<≤] ?0?\.0|= ?0?\.0[0-4])",
    r"\bp ?([>≥]|= ?0?\.(0[5-9]|[1-9]))",
)
_QUESTION_CUES = (
    r"\b(really|necessary|always|need\w*|all|still|truly|required|enough|adequate\w*|should|justified|"
    r"mandatory|matter|same|reliabl\w*|accurate\w*)\b",
    r"\b(can|could|feasible|safe|useful|possible)\b",
)
_FEATURES = 1 << 15  # to which cues, words and word pairs are hashed
_MOST_EXAMPLES = 20_000
_LEAST_OTHERS = 1_000  # examples taken from shards that lack a decision, where there are so many

# These were chosen by cross-validation on the 500 questions of PQA-L that are not its test set.
_CUE_VALUE, _WORD_VALUE, _QUESTION_VALUE = 6, 2, 0.5
_LATENESS = 2  # findings come last, so a sentence's weight rises with this power of its place
_PENALTY = 15
_BALANCE = 0.6  # how far the rarer decisions are favoured: 0 is best for accuracy, and 1 for their recall


class PredictedDecision(NamedTuple):
    decision: str
    sentence: int  # the one that did most to put it ahead of the next


class DecisionModel(nn.Module):
    """It is fitted before the network trains, and stored with the network's weights."""

    weights: Tensor  # [f, 3]

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("weights", torch.zeros(_FEATURES, len(DECISIONS)))

    def forward(self, row: Row) -> PredictedDecision:
        features, values, nodes = (tensor.to(self.weights.device) for tensor in _features(row))
        terms = self.weights[features] * values[:, None]
        by_node = terms.new_zeros(1 + len(row["sentences"]), len(DECISIONS)).index_add_(0, nodes, terms)
        first, second = by_node.sum(dim=0).topk(2).indices.tolist()
        return PredictedDecision(DECISIONS[first], int((by_node[1:, first] - by_node[1:, second]).argmax()))

    def fit(self, rows: Iterable[Row]) -> int:
        """Gives the number of rows that it learned from. With none, it stays as it was."""
        labelled = [row for row in rows if row["decision"]]
        if not labelled:
            return 0
        labels = torch.tensor([DECISIONS.index(row["decision"]) for row in labelled])
        features, values, _ = zip(*map(_features, labelled), strict=True)
        starts = torch.tensor([0, *map(len, features[:-1])]).cumsum(dim=0)
        bags = {"input": torch.cat(features), "offsets": starts, "per_sample_weights": torch.cat(values)}
        # These are added only in training, so that the weights leave out the balanced part of the prior.
        log_priors = (labels.bincount(minlength=len(DECISIONS)) + 1e-3).log()
        weights = torch.zeros(self.weights.shape, requires_grad=True)
        search = torch.optim.LBFGS([weights], max_iter=60, history_size=10, line_search_fn="strong_wolfe")

        def loss() -> Tensor:
            search.zero_grad()
            logits = F.embedding_bag(weight=weights, mode="sum", **bags) + log_priors  # type: ignore[arg-type]
            total = F.cross_entropy(logits, labels, reduction="sum") + _PENALTY / 2 * weights.square().sum()
            total.backward()
            return total

        search.step(loss)
        self.weights.copy_(weights.detach())
        self.weights[0] += (1 - _BALANCE) * log_priors.to(self.weights.device)
        return len(labelled)


def rows_to_fit(data: TrainingData) -> Iterator[Row]:
    """Shards that lack a decision add no more examples than the rest, or they would drown it."""
    preferred, others = data.ids_by_preference()
    return data.only([*preferred, *others[: max(len(preferred), _LEAST_OTHERS)]][:_MOST_EXAMPLES]).rows(
        _COLUMNS
    )


def _features(row: Row) -> tuple[Tensor, Tensor, Tensor]:
    """Their numbers, their values, and the node that has each. Feature 0 is always on."""
    places = np.arange(1, len(row["sentences"]) + 1) ** float(_LATENESS)
    shares = places * (np.array(row["relevance"]) + 0.1)
    asked = _wording(row["question"], _QUESTION_CUES)
    found = [("asked " + name, _QUESTION_VALUE * value, 0) for name, value in asked]
    for node, (sentence, share) in enumerate(
        zip(row["sentences"], shares / shares.sum(), strict=True), start=1
    ):
        found += [(name, share * value, node) for name, value in _wording(sentence, _SENTENCE_CUES)]
    numbered = [(1 + crc32(name.encode()) % (_FEATURES - 1), value, node) for name, value, node in found]
    numbers, values, nodes = zip((0, 1.0, 0), *numbered, strict=True)
    return torch.tensor(numbers), torch.tensor(values, dtype=torch.float32), torch.tensor(nodes)


def _wording(text: str, cues: tuple[str, ...]) -> list[tuple[str, float]]:
    words = ["#" if word.isdigit() else word for word in stems(text)]
    ngrams = dict.fromkeys([*words, *map(" ".join, pairwise(words))], _WORD_VALUE)
    return [
        *ngrams.items(),
        *((f"cue {number}", _CUE_VALUE) for number, cue in enumerate(cues) if re.search(cue, text.lower())),
    ]
