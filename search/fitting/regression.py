"""Two linear models over named features."""

from collections.abc import Callable

import torch
from torch import Tensor

from ..weights import Features

_PENALTY = 1e-3  # the weight of the L2 penalty

Labelled = list[tuple[Features, bool]]


def fit_probability(examples: Labelled) -> dict[str, float]:
    """Logistic regression."""
    names = sorted({name for features, _ in examples for name in features})
    inputs, labels = _matrix(examples, names), torch.tensor([float(label) for _, label in examples]).double()
    cross_entropy = torch.nn.functional.binary_cross_entropy_with_logits
    return _minimised(lambda fitted: cross_entropy(inputs @ fitted, labels), names)


def fit_ranking(rankings: list[Labelled]) -> dict[str, float]:
    """Softmax regression that maximises the total probability of each ranking's right candidates."""
    names = sorted({name for ranking in rankings for features, _ in ranking for name in features})
    pad = torch.nn.utils.rnn.pad_sequence
    inputs = pad([_matrix(ranking, names) for ranking in rankings], True)
    labels = pad([torch.tensor([float(label) for _, label in ranking]) for ranking in rankings], True, -1)

    def loss(weights: Tensor) -> Tensor:
        scores = inputs @ weights
        every = scores.masked_fill(labels < 0, -torch.inf).logsumexp(1)  # padding has the label -1
        right = scores.masked_fill(labels < 1, -torch.inf).logsumexp(1)
        return (every - right).mean()

    return _minimised(loss, names)


def _matrix(examples: Labelled, names: list[str]) -> Tensor:
    return torch.tensor(
        [[float(features.get(name, 0)) for name in names] for features, _ in examples]
    ).double()


def _minimised(loss: Callable[[Tensor], Tensor], names: list[str]) -> dict[str, float]:
    weights = torch.zeros(len(names), dtype=torch.float64, requires_grad=True)
    optimiser = torch.optim.LBFGS([weights], max_iter=300, line_search_fn="strong_wolfe")

    def closure() -> Tensor:
        optimiser.zero_grad()
        total = loss(weights) + _PENALTY * weights.square().sum()
        total.backward()
        return total

    optimiser.step(closure)
    return {name: round(weight, 3) for name, weight in zip(names, weights.tolist(), strict=True)}
