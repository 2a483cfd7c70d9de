"""Chooses which of the passages found to quote: one for each hop or part of the question."""

from math import log

from .chain import Route, SearchResult
from .weights import Features, probability

# The least probability at which the second passage, and any later one, is quoted.
# Both are low, because one passage too many costs less than one too few.
_LIKELY_SECOND, _LIKELY_LATER = 0.25, 0.35


def passage_features(found: SearchResult, route: Route) -> Features:
    """The features that predict whether a passage holds part of the answer, given those ranked above it."""
    rank = found.taken.index(route)
    if rank == 0:
        return {"first": 1, "first_relevance": route.relevance}
    return {"later": 1, "rank": log(rank), "score": route.score / 10, "adds_words": _adds_words(route)}


def needed_routes(found: SearchResult) -> list[Route]:
    """The best passage, any other that may hold part of the answer, and those that led to them."""
    first, *others = found.taken
    has_words_left = not found.query.weights.keys() <= set(first.passage.terms)

    def is_needed(route: Route) -> bool:
        if route.is_looked_up:
            return True
        if not route.link and any(lookup.sections for lookup in found.query.lookups):
            return False  # the version's own notes were found, so other matches are about other versions
        # A passage that adds none of the question's words is only an alternative to an earlier one, unless
        # an earlier one refers to it by name, as with a director's own page or an option's own entry.
        is_subject = route.link and (route.features["named"] or found.query.index.is_lead(route.passage.id))
        is_another_part = _adds_words(route) or (has_words_left and bool(is_subject))
        threshold = _LIKELY_SECOND if route is others[0] else _LIKELY_LATER
        return is_another_part and probability("passage", passage_features(found, route)) >= threshold

    return list(dict.fromkeys(hop for route in (first, *filter(is_needed, others)) for hop in route.chain))


def _adds_words(route: Route) -> bool:
    """Whether a passage has words of the question that the passages before it lack."""
    return route.features["new_words"] > 0
