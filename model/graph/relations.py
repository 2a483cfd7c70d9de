"""The three relations between a question and its sentences, from a shard row (eq. 10 to 12, and 14).

Node 0 is the question. Shapes: r relation, n node, e edge.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...pipeline.shards import NO_TOPIC, Row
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
