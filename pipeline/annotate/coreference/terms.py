"""Clusters of repeated terms, such as a drug or a name, merged with the chains that coreferee found.

A term is a run of nouns. coreferee alone misses most repeats: it joins two nouns only if they are at most two
sentences apart, and the second is a name or follows "the".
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
    is_noun: bool  # false for a noun inside a date or a quantity


Term = tuple[str, ...]  # lower-cased lemmas


def join_terms(chains: Clusters, words: list[Word], nodes: Nodes) -> Clusters:
    """Makes a cluster for each term, and merges coreferee's chains into those clusters.

    A chain goes into the cluster of the first term that it mentions, so it never merges two terms' clusters.
    A chain that mentions no term remains a cluster of its own.
    """
    clusters = _repeated_terms(words)
    for acronym, long_form in sorted(defined_acronyms(nodes)):
        # An acronym and its long form make one cluster.
        pattern = re.compile(rf"\b(?:(?i:{re.escape(long_form)})|{acronym})s?\b")
        found = [Mention(node, *m.span()) for node, text in enumerate(nodes) for m in pattern.finditer(text)]
        same = [term for term, mentions in clusters.items() if mentions[0] in found]
        for term in same:
            found += clusters.pop(term)
        clusters.setdefault((acronym.lower(),), []).extend(found)
    # coreferee's mention is the last word of a term. Where two terms end there, the longer wins.
    term_ending_at = {(m.node, m.end): term for term in sorted(clusters, key=len) for m in clusters[term]}
    other_chains = []
    for chain in chains:
        terms = [term_ending_at.get((mention.node, mention.end)) for mention in chain]
        if first := next(filter(None, terms), None):
            clusters[first] += [mention for mention, term in zip(chain, terms, strict=True) if term != first]
        else:
            other_chains.append(chain)
    return [*clusters.values(), *other_chains]


def _repeated_terms(words: list[Word]) -> dict[Term, list[Mention]]:
    """The mentions of each term. Every maximal run of nouns defines a term.

    A term is also found inside a longer run, but a one-word term only at that run's start. So "the diclofenac
    group" mentions diclofenac, and is not joined to "the placebo group" by "group". In the question a
    one-word term is found anywhere, since title case makes most of it look like one long name.
    """
    runs = list(_noun_runs(list(_join_hyphenated(words))))
    terms, mentions = {_term(run) for run in runs}, defaultdict(list)
    for run in runs:
        inner = (
            run[start:end]
            for start in range(len(run))
            for end in range(start + 2, min(len(run), start + _LONGEST_TERM) + 1)
        )
        is_question = run[0].place.node == 0
        singles = run if is_question else run[:1]
        for part in (*([word] for word in singles), *inner):
            if (term := _term(part)) in terms:
                mentions[term].append(part[0].place._replace(end=part[-1].place.end))
    return dict(mentions)


def _join_hyphenated(words: list[Word]) -> Iterator[Word]:
    """Rejoins hyphenated words. spaCy splits "long-term" in three, which would give a term "term effects"."""
    first = 0
    for end, (word, after) in enumerate(zip_longest(words, words[1:]), start=1):
        touches = after and after.place.node == word.place.node and after.place.start == word.place.end
        if not (touches and (word.text in _HYPHENS or after.text in _HYPHENS)):
            before = "".join(part.text for part in words[first : end - 1])
            place = word.place._replace(start=words[first].place.start)
            yield Word(place, before + word.text, before + word.lemma, word.is_noun) if before else word
            first = end


def _noun_runs(words: list[Word]) -> Iterator[list[Word]]:
    """Yields each maximal run of nouns within a node.

    The tagger is unreliable on rare words, so a word that it mostly tags as a noun in this document always
    counts as one.
    """
    noun_votes: dict[str, int] = defaultdict(int)
    for word in words:
        noun_votes[word.text.lower()] += 1 if word.is_noun else -1

    def key(word: Word) -> tuple[int, bool]:
        is_symbol = len(word.text) < (2 if word.text.isupper() else 3) or not word.text[0].isalnum()
        return word.place.node, not is_symbol and (word.is_noun or noun_votes[word.text.lower()] > 0)

    for (_, is_noun), run in groupby(words, key):
        if is_noun:
            yield list(run)


def _term(words: Iterable[Word]) -> Term:
    return tuple(word.lemma.lower() for word in words)
