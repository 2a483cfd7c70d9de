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


class Signs(NamedTuple):
    """What speaks for an answer. Stored weights go by the order of these."""

    is_span: float = 0
    reader: float = 0  # log odds of these words, or words like them
    judge: float = 0  # the same, by the judge
    is_settled: float = 0  # by a comparison
    is_guess: float = 0  # any other yes, no or choice
    chain_doubt: float = 0


# What holds until the questions show otherwise. A small set may have no wrong answer of some kind.
_PRIOR = Signs(reader=0.5, is_settled=3)


def chain_doubt(odds: Iterable[float]) -> float:
    """From the paragraphs' log odds, to about the chance that one is wrongly in or out of the chain."""
    return min(1.0, float(sum(expit(-abs(value)) for value in odds)))


class Confidence(nn.Module):
    weights: Tensor  # [f]; all 0 until they are fitted, as in runs before format 5

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("weights", torch.zeros(len(Signs._fields)))

    def of(self, signs: Signs) -> float | None:
        if not any(weights := self.weights.tolist()):
            return None
        return float(expit(sum(weight * sign for weight, sign in zip(weights, signs, strict=True))))

    def fit(self, examples: Sequence[tuple[Signs, bool]]) -> None:
        """The likeliest weights, given a unit Gaussian around the prior."""
        signs = np.array([signs for signs, _ in examples], float)  # [q, f]
        sides = np.array([1 if is_right else -1 for _, is_right in examples])

        def loss(weights: np.ndarray) -> float:
            return np.square(weights - _PRIOR).sum() / 2 - log_expit(sides * (signs @ weights)).sum()

        self.weights.copy_(torch.from_numpy(minimize(loss, _PRIOR).x))
