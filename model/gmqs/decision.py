"""Yes, no or maybe: a logistic regression on the wording of the question and of the document's findings.

A few hundred labels are too few to train the network, but enough for a regression.
Shapes: e example, f feature, 3 decision.
"""

import re
from collections.abc import Callable, Iterable
from itertools import pairwise
from zlib import crc32

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ...pipeline.annotate.stems import stems
from ...pipeline.datasets import DECISIONS
from ...pipeline.row import Row
from ..data.splits import TrainingData
from ..prediction import Prediction

_COLUMNS = ("id", "question", "sentences", "relevance", "decision")
# Regexes for wording that hints at the decision, such as a negated finding or a p-value. Each is a feature.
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
_FEATURES = 1 << 15  # hash buckets for the cues, words and word pairs
_MAX_EXAMPLES = 20_000
_MIN_OTHERS = 1_000  # examples taken from shards that lack one of the decisions, if there are that many

# These were chosen by cross-validation on the 500 questions of PQA-L that are not its test set.
_CUE_VALUE, _WORD_VALUE, _QUESTION_VALUE = 6, 2, 0.5
_POSITION_POWER = 2  # findings come last, so a sentence's weight rises with this power of its position
_PENALTY = 15

_FOLDS = 5
_CALIBRATION_PENALTY = 0.5  # it keeps a few examples from making the model certain
_SURE = 0.6  # a lower probability is little better than a guess: on PubMedQA, always yes is 55% right


class DecisionModel(nn.Module):
    """Predicts a row's decision. It is fitted before the network trains, and saved with its weights."""

    weights: Tensor  # [f, 3]
    is_calibrated: Tensor  # false in a run of an earlier release, which therefore gives no probability

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("weights", torch.zeros(_FEATURES, len(DECISIONS)))
        self.register_buffer("is_calibrated", torch.tensor(False))

    def forward(self, row: Row) -> Prediction:
        features, values = (tensor.to(self.weights.device) for tensor in _features(row))
        probabilities = (self.weights[features] * values[:, None]).sum(dim=0).softmax(dim=0).tolist()
        decided: Prediction = {"decision": DECISIONS[probabilities.index(max(probabilities))]}
        if self.is_calibrated:
            probability = round(max(probabilities), 4)
            decided |= {"decision_probability": probability, "unsure": probability < _SURE}
        return decided

    def fit(self, preferred: Iterable[Row], others: Iterable[Row] = ()) -> int:
        """Fits the rows that have a decision, and returns their number. With none, nothing changes.

        The probabilities are calibrated by cross-validation on the `preferred` rows, or on the `others` if
        no preferred row has a decision.
        """
        trusted = [row for row in preferred if row["decision"]]
        rows = trusted + [row for row in others if row["decision"]]
        if not rows:
            return 0
        features = list(map(_features, rows))
        labels = torch.tensor([DECISIONS.index(row["decision"]) for row in rows])
        held_out = torch.zeros(len(trusted or rows), len(DECISIONS))  # logits, from fits without their row
        folds = min(_FOLDS, len(held_out)) if len(rows) > 1 else 0
        for fold in range(folds):
            scored = range(fold, len(held_out), _FOLDS)
            seen = [index for index in range(len(rows)) if index not in scored]
            weights = _regression([features[index] for index in seen], labels[seen])
            held_out[list(scored)] = _scorer([features[index] for index in scored])(weights)
        scale, biases = _calibration(held_out, labels[: len(held_out)])
        self.weights.copy_(scale * _regression(features, labels))
        self.weights[0] += biases.to(self.weights.device)
        self.is_calibrated.fill_(True)
        return len(rows)


def rows_to_fit(data: TrainingData) -> tuple[Iterable[Row], Iterable[Row]]:
    """The rows for `DecisionModel.fit`: those of shards that hold every decision, and a sample of the rest.

    The sample is limited because the rest are skewed towards one decision, and would swamp the first group.
    """
    preferred, others = data.ids_by_preference()
    preferred = preferred[:_MAX_EXAMPLES]
    others = others[: min(max(len(preferred), _MIN_OTHERS), _MAX_EXAMPLES - len(preferred))]
    return data.only(preferred).rows(_COLUMNS), data.only(others).rows(_COLUMNS)


def _regression(features: list[tuple[Tensor, Tensor]], labels: Tensor) -> Tensor:
    """Fits the weights [f, 3]. They leave out the decisions' priors, which calibration puts back."""
    logits, log_priors = _scorer(features), _log_priors(labels)
    return _minimise(lambda weights: logits(weights) + log_priors, labels, _FEATURES, _PENALTY)


def _calibration(logits: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    """Fits one scale and three biases to `logits` [e, 3]. This is temperature scaling, with new priors."""
    log_priors = _log_priors(labels)

    def scale_and_biases(fitted: Tensor) -> tuple[Tensor, Tensor]:
        return fitted[0, 0].exp(), fitted[1] + log_priors

    def calibrated(fitted: Tensor) -> Tensor:
        scale, biases = scale_and_biases(fitted)
        return scale * logits + biases

    return scale_and_biases(_minimise(calibrated, labels, 2, _CALIBRATION_PENALTY))


def _minimise(logits: Callable[[Tensor], Tensor], labels: Tensor, rows: int, penalty: float) -> Tensor:
    """Finds the weights [rows, 3] that minimise the cross-entropy of `logits(weights)` plus an L2 penalty."""
    weights = torch.zeros(rows, len(DECISIONS), requires_grad=True)
    search = torch.optim.LBFGS([weights], max_iter=60, history_size=10, line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        search.zero_grad()
        total = (
            F.cross_entropy(logits(weights), labels, reduction="sum") + penalty / 2 * weights.square().sum()
        )
        total.backward()
        return total

    search.step(loss)
    return weights.detach()


def _scorer(features: list[tuple[Tensor, Tensor]]) -> Callable[[Tensor], Tensor]:
    """Returns a function from weights [f, 3] to the logits [e, 3] of the examples with these features."""
    indexes, values = map(torch.cat, zip(*features, strict=True))
    starts = torch.tensor([0, *(len(row_indexes) for row_indexes, _ in features[:-1])]).cumsum(dim=0)
    return lambda weights: F.embedding_bag(indexes, weights, starts, mode="sum", per_sample_weights=values)


def _log_priors(labels: Tensor) -> Tensor:
    return (labels.bincount(minlength=len(DECISIONS)) + 1e-3).log()


def _features(row: Row) -> tuple[Tensor, Tensor]:
    """A row's sparse features, as their indexes and their values. Feature 0 is the bias, and is always 1."""
    position_weights = np.arange(1, len(row["sentences"]) + 1) ** float(_POSITION_POWER)
    shares = position_weights * (np.array(row["relevance"]) + 0.1)
    in_question = _text_features(row["question"], _QUESTION_CUES)
    named = [("asked " + name, _QUESTION_VALUE * value) for name, value in in_question]
    for sentence, share in zip(row["sentences"], shares / shares.sum(), strict=True):
        named += [(name, share * value) for name, value in _text_features(sentence, _SENTENCE_CUES)]
    hashed = [(1 + crc32(name.encode()) % (_FEATURES - 1), value) for name, value in named]
    indexes, values = zip((0, 1.0), *hashed, strict=True)
    return torch.tensor(indexes), torch.tensor(values, dtype=torch.float32)


def _text_features(text: str, cues: tuple[str, ...]) -> list[tuple[str, float]]:
    """The name and value of each word, word pair and cue in `text`."""
    words = ["#" if word.isdigit() else word for word in stems(text)]
    ngrams = dict.fromkeys([*words, *map(" ".join, pairwise(words))], _WORD_VALUE)
    return [
        *ngrams.items(),
        *((f"cue {number}", _CUE_VALUE) for number, cue in enumerate(cues) if re.search(cue, text.lower())),
    ]
