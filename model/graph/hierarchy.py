"""HGN's hierarchical graph, from a shard row. Its nodes are the question, sentences, paragraphs and entities.

Shapes: e edge.
"""

import numpy as np

from ...pipeline.shards import EDGE_TYPES, Row
from .relations import EdgeList

COLUMNS = ("sentences", "plain_titles", "entities", "edge_sources", "edge_targets")
EDGE_NAMES = (*EDGE_TYPES, "self-loop")
SELF_LOOP = len(EDGE_TYPES)
_MEMBERSHIPS = [EDGE_TYPES.index(name) for name in ("paragraph-sentence", "sentence-entity")]


def typed_edges(row: Row) -> np.ndarray:
    """[3, e]: type, target and source. Each edge runs both ways, and the self-loops come first."""
    nodes = 1 + len(row["sentences"]) + len(row["plain_titles"]) + len(row["entities"])
    edges = [np.stack([np.full(nodes, SELF_LOOP), np.arange(nodes), np.arange(nodes)])]
    for kind, (one, other) in enumerate(zip(row["edge_sources"], row["edge_targets"], strict=True)):
        edges.append(np.array([[kind] * 2 * len(one), one + other, other + one], int))
    return np.concatenate(edges, axis=1, dtype=np.int32)


def edges_within(row: Row, sentences: int) -> EdgeList:
    """Over the first `sentences` sentences. Paragraphs and entities are numbered on from the last of these.

    The weights make each paragraph and entity the mean of its sentences. One with none keeps only its loop.
    """
    kinds, targets, sources = edges = typed_edges(row)
    first_group = 1 + len(row["sentences"])
    is_member = np.isin(kinds, _MEMBERSHIPS) & (sources <= sentences)
    members = np.bincount(targets, is_member)
    is_read = (np.arange(len(members)) <= sentences) | (members > 0)
    is_kept = (is_read[targets] & is_read[sources]) | ((kinds == SELF_LOOP) & (targets >= first_group))
    weights = (is_member / members.clip(min=1)[targets]).astype(np.float32)
    edges[1:] -= (edges[1:] >= first_group) * (first_group - 1 - sentences)
    return EdgeList(edges[:, is_kept], weights[is_kept])
