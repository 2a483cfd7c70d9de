"""`make fit-search`: fit each of the search's models on what those before it choose."""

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
from ..answering import Answer, compared, quoted, short_answers
from ..chain import ChainSearch, Route, SearchResult
from ..choosing import passage_features
from ..index.lookup import Index
from ..system import SearchSystem
from ..weights import PATH, WEIGHTS, probability
from .memory import CachedSearchSystem
from .questions import LONG_ANSWERS, Question, calibration, fitting_pools
from .regression import fit_probability, fit_ranking

_DECLINED = 0.06  # of the questions that have an answer
# Each of these lowers its ranking's loss on collections that are left out of the fit.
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
    data, system = parser.parse_args().data, CachedSearchSystem(Path("build/fit-search/outputs-int8.sqlite"))
    asked = [
        Asked(pool.name, search, question)
        for pool in fitting_pools(data)
        for search in [system.over(Index.of(pool.documents, system.embedder))]
        for question in pool.questions
    ]
    fit_rankings(asked)
    results = ((one, one.search.search(one.question.text)) for one in tqdm(asked, "Searching again"))
    searched = [(one, found) for one, found in results if not found.query.absent]
    fit_passages(searched)
    quotes = fit_quotes(searched, system)
    fit_verdicts(searched)
    fit_short_answers(searched, quotes, system)
    PATH.write_text(json.dumps(WEIGHTS, indent=1, sort_keys=True) + "\n")


def fit_rankings(asked: Sequence[Asked]) -> None:
    """On those that the search makes with its present weights, where some evidence could be taken."""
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
            # Later passages are ranked for further hops, and for when the first is the wrong one.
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
    """It prints how well the confidence holds on each collection when it is fitted to the others."""
    quotes = [quoted(system, found, compared(found)) for _, found in searched]
    rows = [
        (asked, quote.features, asked.question.is_answered_by(quote.text))
        for (asked, found), quote in zip(searched, quotes, strict=True)
        if not asks_for_verdict(asked.question.text) or asked.question.is_long  # no quote holds a yes
    ]
    for pool in (*LONG_ANSWERS, "qasper", None):
        WEIGHTS["quote"] = fit_probability(
            [(features, right) for asked, features, right in rows if asked.pool != pool]
        )
        held_out = [
            (probability("quote", features), right) for asked, features, right in rows if asked.pool == pool
        ]
        print(*[f"{pool}, left out of the fit: {calibration(held_out)}"] * bool(pool))
    confidences = sorted(
        probability("quote", features) for asked, features, _ in rows if asked.question.answers
    )
    WEIGHTS["thresholds"] = {"answer": round(confidences[int(_DECLINED * len(confidences))], 2)}
    return [quoted(system, found, compared(found)) for _, found in searched]


def fit_verdicts(searched: Searched) -> None:
    """The share of the settled ones that are right, after one right and one wrong."""
    outcomes = [
        max(answer_scores(comparison.answer, answer)["f1"] for answer in asked.question.answers) >= 50
        for asked, found in searched
        if asked.question.answers and (comparison := compared(found)) and comparison.is_settled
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
