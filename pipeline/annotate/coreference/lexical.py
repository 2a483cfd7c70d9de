"""Coreference without a parser: repeated terms, acronyms and pronouns."""

import re
from collections import defaultdict
from functools import lru_cache

from ..sentences import CAPITALISED
from ..tokens import is_content
from . import Clusters, Mention, Nodes, across_nodes

_WORD = re.compile(r"\w+(?:-\w+)*|[^\w\s]")
_DETERMINERS = frozenset({"a", "an", "the", "these", "those", "each", "your", "his", "its", "their", "our"})
_PRONOUNS = {  # the kind of antecedent that each needs
    **dict.fromkeys(("it", "its"), "singular"),
    **dict.fromkeys(("they", "them", "their"), "plural"),
    **dict.fromkeys(("he", "him", "his", "she", "her"), "name"),
}
_DEFINED_ACRONYM = re.compile(r"\( ?([A-Z][A-Za-z]*[A-Z])s? ?\)")
_LONGEST_PHRASE = 3  # words from a determiner to its noun
_MAX_PRONOUN_DISTANCE = 1  # sentences back


def resolve(nodes: Nodes) -> Clusters:
    """Clusters the mentions of each noun or name, with the pronouns and acronyms that refer to it."""
    words = [list(_WORD.finditer(text)) for text in nodes]
    keys = [[_key(word[0]) for word in node_words] for node_words in words]
    nouns, names = _find_terms(words, keys)
    terms = nouns | names

    clusters: dict[str, list[Mention]] = defaultdict(list)
    antecedents: dict[str, tuple[int, str]] = {}  # the latest (node, term) of each kind
    for node, (node_words, node_keys) in enumerate(zip(words, keys, strict=True)):
        for word, key in zip(node_words, node_keys, strict=True):
            if key in terms:
                clusters[key].append(Mention(node, *word.span()))
                kinds = ["singular" if key == word[0].lower() else "plural"]
                if key in names:
                    kinds.append("name")
                for kind in kinds:
                    # A sentence's first candidate is usually its subject, so it is not displaced.
                    if kind not in antecedents or antecedents[kind][0] < node:
                        antecedents[kind] = node, key
            elif not key and (needed := _PRONOUNS.get(word[0].lower())) in antecedents:
                antecedent_node, term = antecedents[needed]
                if node - antecedent_node <= _MAX_PRONOUN_DISTANCE:
                    clusters[term].append(Mention(node, *word.span()))
                    antecedents[needed] = node, term

    for acronym, long_form in defined_acronyms(nodes):
        pattern = re.compile(re.escape(long_form), re.IGNORECASE)
        for node, text in enumerate(nodes):
            clusters[_key(acronym)] += [Mention(node, *match.span()) for match in pattern.finditer(text)]
    return across_nodes(clusters.values())


def capitalised_phrases(nodes: Nodes) -> list[Mention]:
    """Capitalised phrases, as a substitute for named entities. A sentence's first word alone is not one."""
    return [
        Mention(node, *match.span())
        for node, text in enumerate(nodes)
        for match in CAPITALISED.finditer(text)
        if " " in match[0] or (match.start() > 1 and _key(match[0]))
    ]


@lru_cache(maxsize=1 << 17)
def _key(word: str) -> str:
    """A content word in lower case and without a plural s, or "" for any other word."""
    lower = word.lower()
    if len(lower) < 2 or not is_content(lower):
        return ""
    is_plural = len(word) > 3 and word.endswith("s") and not word.endswith(("ss", "us", "is"))
    return lower[:-1] if is_plural else lower


def _find_terms(words: list[list[re.Match[str]]], keys: list[list[str]]) -> tuple[set[str], set[str]]:
    """Guesses which keys are nouns and which are names, without a tagger.

    A noun is an acronym, or the last content word of a phrase that starts with a determiner. A name is the
    last word of a capitalised phrase in the middle of a sentence.
    """
    nouns, names = set(), set()
    for node, (node_words, node_keys) in enumerate(zip(words, keys, strict=True)):
        for index, (word, key) in enumerate(zip(node_words, node_keys, strict=True)):
            text = word[0]
            if not key:
                if text.lower() in _DETERMINERS:
                    phrase = [*node_keys[index + 1 : index + 1 + _LONGEST_PHRASE], ""]
                    length = phrase.index("")  # up to the first word that is not a content word
                    if length:
                        nouns.add(phrase[length - 1])
            elif not text.islower():
                if text[1:] != text[1:].lower():  # an acronym
                    nouns.add(key)
                # A question is often in title case, so its capitals say nothing.
                elif node > 0 and index > 0:
                    next_is_capitalised = index + 1 < len(node_words) and node_words[index + 1][0].istitle()
                    if not next_is_capitalised:
                        names.add(key)
    return nouns, names


def defined_acronyms(nodes: Nodes) -> set[tuple[str, str]]:
    """Pairs such as ("PCD", "programmed cell death"), from "programmed cell death (PCD)"."""
    defined = set()
    for text in nodes:
        for match in _DEFINED_ACRONYM.finditer(text):
            letters = match[1].lower()
            before = text[: match.start()].split()[-len(letters) - 2 :]
            for start in reversed(range(len(before))):
                long_form = " ".join(before[start:])
                remaining = iter(long_form.lower())  # `in` consumes it, so the letters must come in order
                if long_form.lower()[0] == letters[0] and all(letter in remaining for letter in letters):
                    defined.add((match[1], long_form))
                    break
    return {(acronym, long_form) for acronym, long_form in defined if _key(acronym)}
