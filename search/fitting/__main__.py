"""`make fit-search`: fit the search's linear models in order, each on the output of those before it."""

import argparse
import json
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from statistics import mean
from typing import NamedTuple

from tqdm import tqdm

from ...model.questions import asks_for_fact, asks_for_verdict
from ...model.scoring.hotpotqa import answer_scores
from ..answering import Answer, find_comparison, quote_answer, short_answers
from ..chain import ChainSearch, Route, SearchResult
from ..choosing import passage_features
from ..index.lookup import Index
from ..system import SearchSystem
from ..weights import PATH, WEIGHTS, probability
from .cache import CachedSearchSystem
from .questions import LONG_ANSWERS, Question, calibration, fitting_pools
from .regression import fit_probability, fit_ranking

_DECLINED = 0.06  # the threshold is set to decline this share of the answerable questions
# The features of each ranking. Each one lowers the loss on held-out collections.
_RANKED_BY = {
    "first": "relevance title_asked",
    "shortlist": "similarity follow_up_similarity new_words follow_up_words needs_bridge bridge_behind "
    "named edge_asked edge_mentions",
    "later": "relevance follow_up_relevance follow_up_similarity bm25 new_words title_asked "
    "shares_name edge_asked edge_mentions origin_linked origin_relevance",
}


class Asked(NamedTuple):
    pool: str
    search: ChainSearch
    question: Question


Searched = Sequence[tuple[Asked, SearchResult]]


def main() -> None:
    parser = argparse.ArgumentParser(prog="make fit-search", description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="holds the training sets and collections/")
    data = parser.parse_args().data
    system = CachedSearchSystem(Path("build/fit-search/outputs-int8.sqlite"))
    asked = []
    for pool in fitting_pools(data):
        search = system.over(Index.of(pool.documents, system.embedder))
        asked += [Asked(pool.name, search, question) for question in pool.questions]
    fit_rankings(asked)
    results = ((one, one.search.search(one.question.text)) for one in tqdm(asked, "Searching again"))
    searched = [(one, found) for one, found in results if not found.query.absent]
    fit_passages(searched)
    quotes = fit_quotes(searched, system)
    fit_verdicts(searched)
    fit_short_answers(searched, quotes, system)
    PATH.write_text(json.dumps(WEIGHTS, indent=1, sort_keys=True) + "\n")


def fit_rankings(asked: Sequence[Asked]) -> None:
    """Fit the ranking weights, on the rankings made with the current weights that include evidence."""
    rankings = defaultdict(list)
    for _, search, question in tqdm([one for one in asked if one.question.answers], "Searching"):

        def observe(name: str, routes: list[Route], taken: list[Route], asked: Question = question) -> None:
            names = _RANKED_BY[name].split()
            ranking = [
                (
                    {feature: route.features.get(feature, 0) for feature in names},
                    asked.is_evidence(route.passage),
                )
                for route in routes
            ]
            # A ranking counts if the question has further hops, or if no evidence has been taken yet.
            is_missed = name != "shortlist" and not any(asked.is_evidence(route.passage) for route in taken)
            if any(is_evidence for _, is_evidence in ranking) and (is_missed or asked.has_hops):
                rankings[name].append(ranking)

        search.search(question.text, observe=observe)
    WEIGHTS.update({name: fit_ranking(examples) for name, examples in rankings.items()})


def fit_passages(searched: Searched) -> None:
    WEIGHTS["passage"] = fit_probability(
        [
            (passage_features(found, route), asked.question.is_evidence(route.passage))
            for asked, found in searched
            if asked.question.answers
            for route in found.taken
        ]
    )


def fit_quotes(searched: Searched, system: SearchSystem) -> list[Answer]:
    """Fit a quote's confidence and the threshold, and return the quotes with the new confidence.

    It also prints the calibration on each collection when that collection is held out.
    """
    quotes = [quote_answer(system, found, find_comparison(found)) for _, found in searched]
    rows = [
        (asked, quote.features, asked.question.is_answered_by(quote.text))
        for (asked, found), quote in zip(searched, quotes, strict=True)
        if not asks_for_verdict(asked.question.text) or asked.question.is_long  # a quote cannot contain "yes"
    ]
    for pool in (*LONG_ANSWERS, "qasper", None):  # the last fit holds nothing out, and is the one kept
        WEIGHTS["quote"] = fit_probability(
            [(features, right) for asked, features, right in rows if asked.pool != pool]
        )
        held_out = [
            (probability("quote", features), right) for asked, features, right in rows if asked.pool == pool
        ]
        print(f"{pool}, left out of the fit: {calibration(held_out)}" if pool else "")
    confidences = sorted(
        probability("quote", features) for asked, features, _ in rows if asked.question.answers
    )
    WEIGHTS["thresholds"] = {"answer": round(confidences[int(_DECLINED * len(confidences))], 2)}
    return [quote_answer(system, found, find_comparison(found)) for _, found in searched]


def fit_verdicts(searched: Searched) -> None:
    """Set a verdict's confidence to the accuracy of settled comparisons, with add-one smoothing."""
    outcomes = [
        max(answer_scores(comparison.answer, answer)["f1"] for answer in asked.question.answers) >= 50
        for asked, found in searched
        if asked.question.answers and (comparison := find_comparison(found)) and comparison.is_settled
    ]
    WEIGHTS["verdict"] = {"confidence": round(mean([True, False, *outcomes]), 2)}
    print(f"Settled verdicts: {Counter(outcomes)[True]} of {len(outcomes)} are right.")


def fit_short_answers(searched: Searched, quotes: Sequence[Answer], system: SearchSystem) -> None:
    WEIGHTS["short"] = fit_probability(
        [
            (short.features, question.is_short_answer(short.text))
            for ((_, _, question), found), quote in zip(tqdm(searched, "Reading"), quotes, strict=True)
            if asks_for_fact(question.text) and not asks_for_verdict(question.text)
            if (quote.confidence or 0) >= WEIGHTS["thresholds"]["answer"]
            for short in short_answers(system, found, quote)
        ]
    )


if __name__ == "__main__":
    main()
