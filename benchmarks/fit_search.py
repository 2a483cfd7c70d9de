"""Fit the weights of the chain search on training questions. It takes about 40 minutes on two cores."""

from collections import defaultdict
from collections.abc import Sequence

import torch
from tqdm import tqdm

from hopgraph.model.hgn.search.chain import ChainSearch, Route
from hopgraph.model.hgn.search.weights import Features

from .training_pools import Question

_PENALTY = 1e-3  # on the squares of the weights

Ranking = list[tuple[Features, bool]]  # each route, and whether it reaches evidence


def rankings_of(search: ChainSearch, questions: Sequence[Question], into: dict[str, list[Ranking]]) -> None:
    """Those that the search makes with its present weights, where some evidence could be taken."""
    for question in tqdm([own for own in questions if own.answers], "Searching"):

        def observe(name: str, routes: list[Route], taken: list[Route], own: Question = question) -> None:
            wanted = own.evidence - {route.passage.source for route in taken}
            if any(is_right := [route.passage.source in wanted for route in routes]):
                into[name].append(list(zip((dict(route.features) for route in routes), is_right, strict=True)))

        search.search(question.text, observe)


def fit_ranking(rankings: list[Ranking]) -> dict[str, float]:
    """Softmax regression. Any route to evidence is right."""
    names = sorted({name for ranking in rankings for features, _ in ranking for name in features})

    def padded(rows: list[list], value: float) -> torch.Tensor:
        return torch.nn.utils.rnn.pad_sequence([torch.tensor(own).double() for own in rows], True, value)

    inputs = padded([[[float(own.get(name, 0)) for name in names] for own, _ in rows] for rows in rankings], 0)
    labels = padded([[is_right for _, is_right in rows] for rows in rankings], -1)

    def loss(weights: torch.Tensor) -> torch.Tensor:
        scores = inputs @ weights
        every, right = (scores.masked_fill(labels < least, -torch.inf).logsumexp(1) for least in (0, 1))
        return (every - right).mean()

    return _minimised(loss, names)


def _minimised(loss, names: list[str]) -> dict[str, float]:
    weights = torch.zeros(len(names), dtype=torch.float64, requires_grad=True)
    optimiser = torch.optim.LBFGS([weights], max_iter=300, line_search_fn="strong_wolfe")

    def closure() -> torch.Tensor:
        optimiser.zero_grad()
        (total := loss(weights) + _PENALTY * weights.square().sum()).backward()
        return total

    optimiser.step(closure)
    return {name: round(own, 3) for name, own in zip(names, weights.tolist(), strict=True)}
