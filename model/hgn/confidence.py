"""The chance that an answer is right: a logistic regression, fitted to the held-out training questions.

Shapes: q question, f feature.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from scipy.optimize import minimize
from scipy.special import expit, log_expit
from torch import Tensor, nn


class ConfidenceFeatures(NamedTuple):
    """The features of the regression. Do not reorder them: stored weights follow this order."""

    is_span: float = 0  # the answer is a span that the reader found
    reader: float = 0  # the reader's log odds of this answer and similar ones
    judge: float = 0  # the judge's log odds of the same
    is_settled: float = 0  # the answer comes from a settled comparison
    is_guess: float = 0  # the answer is any other yes, no or choice
    chain_doubt: float = 0  # see `chain_doubt`


# The mean of the prior on the weights. A small held-out set may have no wrong answer of some kind.
_PRIOR = ConfidenceFeatures(reader=0.5, is_settled=3)


def chain_doubt(odds: Iterable[float]) -> float:
    """The rough probability that some paragraph is wrongly in or out of the chain, from their log odds."""
    return min(1.0, float(sum(expit(-abs(value)) for value in odds)))


class Confidence(nn.Module):
    weights: Tensor  # [f]; all 0 until they are fitted, as in runs before format 5

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("weights", torch.zeros(len(ConfidenceFeatures._fields)))

    def of(self, features: ConfidenceFeatures) -> float | None:
        """The probability that the answer is right, or None if the weights were never fitted."""
        weights = self.weights.tolist()
        if not any(weights):
            return None
        return float(expit(sum(weight * value for weight, value in zip(weights, features, strict=True))))

    def fit(self, examples: Sequence[tuple[ConfidenceFeatures, bool]]) -> None:
        """Fit to pairs of features and "was it right?", with a unit Gaussian prior centred on `_PRIOR`."""
        features = np.array([features for features, _ in examples], float)  # [q, f]
        is_right = np.array([is_right for _, is_right in examples])
        # Platt's smoothed targets. Without them, 18 right answers out of 18 would give a confidence of 0.996.
        targets = np.where(is_right, 1 - 1 / (is_right.sum() + 2), 1 / ((~is_right).sum() + 2))

        def loss(weights: np.ndarray) -> float:
            odds = features @ weights
            log_likelihood = targets * log_expit(odds) + (1 - targets) * log_expit(-odds)
            return np.square(weights - _PRIOR).sum() / 2 - log_likelihood.sum()

        self.weights.copy_(torch.from_numpy(minimize(loss, _PRIOR).x))
