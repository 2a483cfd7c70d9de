"""`make fit-search`: fit the chain search's weights on training questions, and write weights.json."""

import argparse
import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path

import torch
from torch import Tensor
from tqdm import tqdm

from ..model.devices import choose_device
from ..model.hgn.comparing.rules import RULES
from ..model.hgn.search.answering import SURE, candidate_answers, compared, probability, search_features
from ..model.hgn.search.chain import ChainSearch, Route
from ..model.hgn.search.system import SearchSystem
from ..model.hgn.search.weights import PATH, WEIGHTS, Features
from ..model.scoring.hotpotqa import answer_scores
from .training_pools import Pool, Question, comparison_pool, is_right, training_pools

_PENALTY = 1e-3  # on the squares of the weights
_UNANSWERABLE_EVERY, _READ_EVERY = 5, 2  # questions
_KEPT = 0.95  # by a threshold: of the right answers, or of the searches that have an answer
_MAY_COMPARE = re.compile(
    r"\b(?:or|both|same|between|out of)\b|^(?:Are|Were|Do|Did) "
)  # the rest need no search

Labelled = list[tuple[Features, bool]]
Asked = list[tuple[ChainSearch, Question]]


def main() -> None:
    parser = argparse.ArgumentParser(prog="make fit-search", description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="holds the training sets and squad2/")
    parser.add_argument(
        "--only", choices=("ranking", "confidence", "comparisons"), help="default: one after the other"
    )
    arguments = parser.parse_args()
    system = SearchSystem({}, None, choose_device())
    asked = [own for pool in training_pools(arguments.data) for own in _asked(pool, system)]
    if arguments.only in (None, "ranking"):
        WEIGHTS.update({name: fit_ranking(own) for name, own in _rankings(asked).items()})
        _save()
    if arguments.only in (None, "confidence"):
        _fit_confidence(asked[::_READ_EVERY], system)
        _save()
    if arguments.only in (None, "comparisons"):
        _fit_comparisons(asked + _asked(comparison_pool(arguments.data), system), system)
        _save()


def _asked(pool: Pool, system: SearchSystem) -> Asked:
    pool = pool.thinned(_UNANSWERABLE_EVERY)
    search = ChainSearch(system.index_of(pool.rows()), system.embedder, system.cross_encoder)
    return [(search, question) for question in pool.questions]


def _save() -> None:
    PATH.write_text(json.dumps(WEIGHTS, indent=1, sort_keys=True) + "\n")


def _rankings(asked: Asked) -> dict[str, list[Labelled]]:
    """Those that the search makes with its present weights, where some evidence could be taken."""
    rankings = defaultdict(list)
    for search, question in tqdm([own for own in asked if own[1].answers], "Searching"):

        def observe(name: str, routes: list[Route], taken: list[Route], own: Question = question) -> None:
            wanted = own.evidence - {route.passage.source for route in taken}
            ranking = [(dict(route.features), route.passage.source in wanted) for route in routes]
            if any(is_evidence for _, is_evidence in ranking):
                rankings[name].append(ranking)

        search.search(question.text, observe)
    return rankings


def _fit_confidence(asked: Asked, system: SearchSystem) -> None:
    searches, readings = Labelled(), list[list[Labelled]]()
    for search, question in tqdm(asked, "Reading"):
        found = search.search(question.text)
        searches.append((search_features(found), bool(question.answers)))
        rounds = candidate_answers(found, system.reader)
        readings.append(
            [[(own.features, is_right(own.text, question.answers)) for own in each] for each in rounds]
        )
    WEIGHTS["found"] = fit_probability(searches)
    WEIGHTS["answer"] = fit_probability([answer for rounds in readings for each in rounds for answer in each])
    answerable = [probability("found", features) for features, has_answer in searches if has_answer]
    best = [_best(rounds) for rounds in readings]
    WEIGHTS["thresholds"] = {
        "found": threshold_keeping(answerable),
        "answer": (threshold := threshold_keeping(confidence for confidence, right in best if right)),
    }
    given = [right for confidence, right in best if confidence >= threshold]
    print(f"Of {len(asked)} questions, {len(answerable)} have an answer.")
    print(f"At {threshold}, {len(given)} answers are given, and {sum(given)} of them are right.")


def _fit_comparisons(asked: Asked, system: SearchSystem) -> None:
    """A rule's confidence is the share of its answers that are right, after one right and one wrong."""
    outcomes = {rule: [True, False] for rule in RULES}
    for search, question in tqdm([own for own in asked if _MAY_COMPARE.search(own[1].text)], "Comparing"):
        if settled := compared(search.search(question.text), system.reader):
            scores = [answer_scores(settled.answer, own)["f1"] for own in question.answers]
            outcomes[settled.rule].append(max(scores, default=0) >= 50)  # the reference may be a fuller name
    WEIGHTS["comparisons"] = {rule: round(sum(own) / len(own), 2) for rule, own in outcomes.items()}
    print(", ".join(f"{rule}: {sum(own) - 1} of {len(own) - 2}" for rule, own in outcomes.items()))


def _best(rounds: list[Labelled]) -> tuple[float, bool]:
    """As `best_answer` chooses."""
    best = (0.0, False)
    for answers in rounds:
        if best[0] < SURE:
            best = max([best, *((probability("answer", own), right) for own, right in answers)])
    return best


def threshold_keeping(confidences: Iterable[float]) -> float:
    ordered = sorted(confidences)
    return round(ordered[int((1 - _KEPT) * len(ordered))], 2)


def fit_probability(examples: Labelled) -> dict[str, float]:
    """Logistic regression."""
    names = sorted({name for features, _ in examples for name in features})
    inputs = torch.tensor([[float(own.get(name, 0)) for name in names] for own, _ in examples]).double()
    labels = torch.tensor([label for _, label in examples]).double()
    cross_entropy = torch.nn.functional.binary_cross_entropy_with_logits
    return _minimised(lambda weights: cross_entropy(inputs @ weights, labels), names)


def fit_ranking(rankings: list[Labelled]) -> dict[str, float]:
    """Softmax regression. Any route to evidence is right."""
    names = sorted({name for ranking in rankings for features, _ in ranking for name in features})

    def padded(rows: list[list], value: float) -> Tensor:
        return torch.nn.utils.rnn.pad_sequence([torch.tensor(own).double() for own in rows], True, value)

    inputs = padded(
        [[[float(own.get(name, 0)) for name in names] for own, _ in rows] for rows in rankings], 0
    )
    labels = padded([[label for _, label in rows] for rows in rankings], -1)

    def loss(weights: Tensor) -> Tensor:
        scores = inputs @ weights
        every, right = (scores.masked_fill(labels < least, -torch.inf).logsumexp(1) for least in (0, 1))
        return (every - right).mean()

    return _minimised(loss, names)


def _minimised(loss: Callable[[Tensor], Tensor], names: list[str]) -> dict[str, float]:
    weights = torch.zeros(len(names), dtype=torch.float64, requires_grad=True)
    optimiser = torch.optim.LBFGS([weights], max_iter=300, line_search_fn="strong_wolfe")

    def closure() -> Tensor:
        optimiser.zero_grad()
        (total := loss(weights) + _PENALTY * weights.square().sum()).backward()
        return total

    optimiser.step(closure)
    return {name: round(own, 3) for name, own in zip(names, weights.tolist(), strict=True)}
