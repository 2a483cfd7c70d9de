"""The three relations between a question and its sentences, from a shard row (eq. 10 to 12, and 14).

Node 0 is the question. Shapes: r relation, n node, e edge.

HGN's hierarchical graph, from a shard row. Its nodes are the question, sentences, paragraphs and entities.

Shapes: e edge.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...pipeline.shards import EDGE_TYPES, NO_TOPIC, Row
from . import RELATIONS

COLUMNS = ("neighbours", "topics", "clusters")


class EdgeList(NamedTuple):
    ends: np.ndarray  # [3, e]: relation, target, source
    weights: np.ndarray  # [e]: Â


def adjacency(row: Row, sentences: int, names: Sequence[str] = RELATIONS) -> np.ndarray:
    """A, as [r, n, n], over the first `sentences` sentences: symmetric, with self-loops."""
    nodes = sentences + 1
    linked = np.zeros((len(RELATIONS), nodes, nodes), bool)
    semantic, topical, coreference = linked

    semantic[0] = True  # eq. 10
    for sentence, neighbours in enumerate(row["neighbours"][:sentences]):
        for neighbour in neighbours:
            if neighbour < sentences:
                semantic[sentence + 1, neighbour + 1] = True
                break
    semantic |= semantic.T

    topics = np.array(row["topics"][:nodes])
    topical |= (topics[:, None] == topics) & (topics != NO_TOPIC)  # eq. 11

    clusters = row["clusters"]
    members = np.zeros((len(clusters), nodes), np.float32)
    cells = [
        at * nodes + m["node"] for at, cluster in enumerate(clusters) for m in cluster if m["node"] < nodes
    ]
    members.put(cells, 1)
    coreference |= members.T @ members > 0  # eq. 12

    return linked[[RELATIONS.index(name) for name in names]] | np.eye(nodes, dtype=bool)


def normalised_edges(linked: np.ndarray) -> EdgeList:
    """Â = D^-1/2 A D^-1/2 (eq. 14), as a list of edges."""
    relation, target, source = ends = np.stack(linked.nonzero()).astype(np.int32)
    scale = linked.sum(axis=2, dtype=np.float32) ** -0.5
    return EdgeList(ends, scale[relation, target] * scale[relation, source])


HIERARCHY_COLUMNS = ("sentences", "plain_titles", "entities", "edge_sources", "edge_targets")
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
