"""Coreference clusters (Coref of GMQS eq. 12) and named entities, which come from the same parse."""

import importlib.util
from collections.abc import Iterable
from typing import NamedTuple, Protocol

from ....errors import UserError
from ...row import StoredMention

SPACY_MODEL = "en_core_web_md"


class Mention(NamedTuple):
    node: int
    start: int  # character offsets in the node's text
    end: int


Clusters = list[list[Mention]]
Nodes = list[str]  # the question, then the sentences


class Resolved(NamedTuple):
    clusters: Clusters
    names: list[Mention]  # named entities


class Resolver(Protocol):
    def __call__(self, examples: list[Nodes], with_terms: bool = True) -> list[Resolved]:
        """Finds each example's coreference clusters and named entities.

        With `with_terms=False`, `rules` and `neural` give coreferee's chains alone, and do not add repeated
        terms. Shards before format 4 were made that way.
        """


def require_models(mode: str) -> None:
    if mode != "lexical" and importlib.util.find_spec(SPACY_MODEL) is None:
        raise UserError(
            f"spaCy's model {SPACY_MODEL} is not installed. Run `hopgraph download spacy-model`, "
            "or choose --coreference lexical."
        )
    if mode == "neural" and importlib.util.find_spec("coreferee_model_en") is None:
        raise UserError(
            "--coreference neural needs coreferee's English weights. Run `python -m coreferee install en`, "
            "or choose --coreference rules."
        )


def load_resolver(mode: str) -> Resolver:
    require_models(mode)
    # Imported here so that `lexical` does not have to load spaCy, which is slow.
    if mode == "lexical":
        from .lexical import capitalised_phrases, resolve

        return lambda examples, with_terms=True: [
            Resolved(resolve(nodes), capitalised_phrases(nodes)) for nodes in examples
        ]
    from .parsed import ParsedResolver

    return ParsedResolver(neural=mode == "neural")


def across_nodes(clusters: Iterable[Iterable[Mention]]) -> Clusters:
    """Keeps the clusters that span more than one node, and so make an edge. Sorts them in reading order."""
    ordered = (sorted(set(cluster)) for cluster in clusters)
    return sorted(cluster for cluster in ordered if cluster and cluster[0].node != cluster[-1].node)


def stored_clusters(clusters: Clusters) -> list[list[StoredMention]]:
    return [
        [{"node": node, "start": start, "end": end} for node, start, end in cluster] for cluster in clusters
    ]
