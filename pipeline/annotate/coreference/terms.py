"""Repeated terms, such as a drug or a name, joined with the chains that coreferee found.

coreferee joins two nouns only if they are at most two sentences apart, and the second is a name or has "the".
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import groupby, zip_longest
from typing import NamedTuple

from . import Clusters, Mention, Nodes
from .lexical import defined_acronyms

_LONGEST_TERM = 6  # words
_HYPHENS = ("-", "–")


class Word(NamedTuple):
    place: Mention
    text: str
    lemma: str
    is_noun: bool  # and no part of a date or a quantity


Term = tuple[str, ...]


def join_terms(chains: Clusters, words: list[Word], nodes: Nodes) -> Clusters:
    """A chain joins the term of its first mention that has one. It never makes two terms one."""
    clusters = _repeated_terms(words)
    for acronym, long_form in sorted(defined_acronyms(nodes)):
        spelled = re.compile(rf"\b(?:(?i:{re.escape(long_form)})|{acronym})s?\b")
        found = [Mention(node, *m.span()) for node, text in enumerate(nodes) for m in spelled.finditer(text)]
        same = [term for term, mentions in clusters.items() if mentions[0] in found]
        for term in same:
            found += clusters.pop(term)
        clusters.setdefault((acronym.lower(),), []).extend(found)
    # coreferee's mention is the last word of a term. Where two terms end there, the longer wins.
    ending = {(m.node, m.end): term for term in sorted(clusters, key=len) for m in clusters[term]}
    alone = []
    for chain in chains:
        terms = [ending.get((mention.node, mention.end)) for mention in chain]
        if first := next(filter(None, terms), None):
            clusters[first] += [mention for mention, term in zip(chain, terms, strict=True) if term != first]
        else:
            alone.append(chain)
    return [*clusters.values(), *alone]


def _repeated_terms(words: list[Word]) -> dict[Term, list[Mention]]:
    """A term is a whole run of nouns. It also counts inside a longer run: one word only at the start.

    So "the diclofenac group" mentions diclofenac, and not the same group as "the placebo group". Any word of
    the question counts, since title case makes most of them look like one long name.
    """
    runs = list(_noun_runs(list(_with_hyphens(words))))
    terms, mentions = {_term(run) for run in runs}, defaultdict(list)
    for run in runs:
        inner = (
            run[start:end]
            for start in range(len(run))
            for end in range(start + 2, min(len(run), start + _LONGEST_TERM) + 1)
        )
        singles = run[:1] if run[0].place.node else run
        for part in (*([word] for word in singles), *inner):
            if (term := _term(part)) in terms:
                mentions[term].append(part[0].place._replace(end=part[-1].place.end))
    return dict(mentions)


def _with_hyphens(words: list[Word]) -> Iterator[Word]:
    """spaCy splits "long-term" in three, which would make a term of "term effects"."""
    first = 0
    for end, (word, after) in enumerate(zip_longest(words, words[1:]), start=1):
        touches = after and after.place[:2] == (word.place.node, word.place.end)
        if not (touches and (word.text in _HYPHENS or after.text in _HYPHENS)):
            before = "".join(part.text for part in words[first : end - 1])
            place = word.place._replace(start=words[first].place.start)
            yield Word(place, before + word.text, before + word.lemma, word.is_noun) if before else word
            first = end


def _noun_runs(words: list[Word]) -> Iterator[list[Word]]:
    """A tagger is unsure of rare words, so one that is mostly a noun in this document always counts."""
    lead: dict[str, int] = defaultdict(int)
    for word in words:
        lead[word.text.lower()] += 1 if word.is_noun else -1

    def key(word: Word) -> tuple[int, bool]:
        is_symbol = len(word.text) < (2 if word.text.isupper() else 3) or not word.text[0].isalnum()
        return word.place.node, not is_symbol and (word.is_noun or lead[word.text.lower()] > 0)

    for (_, is_noun), run in groupby(words, key):
        if is_noun:
            yield list(run)


def _term(words: Iterable[Word]) -> Term:
    return tuple(word.lemma.lower() for word in words)
