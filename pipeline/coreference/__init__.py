"""Coreference clusters over the question and the document: Coref of eq. 12."""

from collections.abc import Callable, Iterable
from typing import NamedTuple


class Mention(NamedTuple):
    node: int
    start: int  # characters into the node's text
    end: int


Clusters = list[list[Mention]]
Nodes = list[str]  # the question, then the sentences
Resolver = Callable[[list[Nodes]], list[Clusters]]


def load_resolver(mode: str) -> Resolver:
    # Imported here so that `lexical` never pays for spaCy.
    if mode == "lexical":
        from .lexical import resolve

        return lambda examples: [resolve(nodes) for nodes in examples]
    from .parsed import ParsedResolver

    return ParsedResolver(neural=mode == "neural")


def across_nodes(clusters: Iterable[Iterable[Mention]]) -> Clusters:
    """The clusters that make an edge, in reading order."""
    ordered = (sorted(set(cluster)) for cluster in clusters)
    return sorted(cluster for cluster in ordered if cluster and cluster[0].node != cluster[-1].node)
