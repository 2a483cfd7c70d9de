"""A shard row's graph as a list of edges: GMQS's relations, or HGN's hierarchy.

Shapes: r relation, n node, e edge.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...pipeline import shards
from ...pipeline.row import Row
from .edge_types import EDGE_TYPES

HIERARCHY = shards.EDGE_TYPES  # the HGN paper's seven edge types
SELF_LOOP = "self-loop"  # in `typed_edges`, this type is numbered after all the others
# A topic or a cluster is a clique, so in a longer document each sentence keeps only its nearest neighbours.
_CLIQUES_UP_TO, _NEIGHBOURS_EACH_WAY = 256, 64
_STRENGTH_BUCKETS = np.array([0.01, 0.05, 0.1, 0.2, 0.3, 0.45, 0.7])  # their boundaries
_DIRECTIONS = 5  # a self-loop, from the question, to the question, forwards and backwards
EDGE_FEATURES = _DIRECTIONS * (len(_STRENGTH_BUCKETS) + 1)
_MEMBERSHIPS = [HIERARCHY.index(name) for name in ("paragraph-sentence", "sentence-entity")]


class EdgeList(NamedTuple):
    ends: np.ndarray  # [e, 3]: type, target, source
    weights: np.ndarray  # [e]


def edge_columns(names: Sequence[str]) -> list[str]:
    return [column for name in names for column in EDGE_TYPES[name].columns]


def adjacency(row: Row, sentences: int, names: Sequence[str]) -> np.ndarray:
    """The adjacency matrices A [r, n, n] of the question and the first `sentences` sentences.

    They are symmetric, and have self-loops.
    """
    linked = np.tile(np.eye(sentences + 1, dtype=bool), (len(names), 1, 1))
    for matrix, name in zip(linked, names, strict=True):
        ones, others = _pairs(row, sentences, name).T
        matrix[ones, others] = matrix[others, ones] = True
        if sentences > _CLIQUES_UP_TO:
            matrix &= _nearest(matrix)
    return linked


def _nearest(linked: np.ndarray) -> np.ndarray:
    """A mask of the edges to keep: the question's, and those between mutual nearest neighbours.

    Nearness is by position in the document, counted among the sentences that a sentence is joined to.
    """
    ranks = linked.cumsum(axis=1, dtype=np.int32)
    is_near = np.abs(ranks - ranks.diagonal()[:, None]) <= _NEIGHBOURS_EACH_WAY
    is_near[0] = is_near[:, 0] = True
    return is_near & is_near.T


def normalised_edges(linked: np.ndarray) -> EdgeList:
    """Â = D^-1/2 A D^-1/2 (eq. 14), as a list of edges."""
    ends = np.argwhere(linked).astype(np.int32)
    relation, target, source = ends.T
    scale = linked.sum(axis=2, dtype=np.float32) ** -0.5
    return EdgeList(ends, scale[relation, target] * scale[relation, source])


def edge_features(row: Row, sentences: int, names: Sequence[str], edges: EdgeList) -> np.ndarray:
    """Each edge's feature id [e], from its strength and direction (--edge-strengths). Not in the paper."""
    relation, target, source = edges.ends.T
    strengths = edges.weights.copy()
    for number, name in enumerate(names):
        if measure := EDGE_TYPES[name].strengths:
            of_relation = relation == number
            strengths[of_relation] = measure(row, sentences)[target[of_relation], source[of_relation]]
    directions = np.select([source == target, source == 0, target == 0, source < target], range(4), 4)
    return (_DIRECTIONS * _STRENGTH_BUCKETS.searchsorted(strengths) + directions).astype(np.int8)


def typed_edges(row: Row, names: Sequence[str] = HIERARCHY) -> np.ndarray:
    """The edges [e, 3] among the question, sentences, paragraphs and entities, as type, target and source.

    Each edge is listed in both directions, and the self-loops come first.
    """
    nodes = np.arange(1 + len(row["sentences"]) + len(row["plain_titles"]) + len(row["entities"]))
    edges = [np.column_stack([np.full_like(nodes, len(names)), nodes, nodes])]
    for number, name in enumerate(names):
        pairs = _pairs(row, len(row["sentences"]), name)
        edges.append(np.column_stack([np.full(2 * len(pairs), number), np.vstack([pairs, pairs[:, ::-1]])]))
    return np.concatenate(edges, dtype=np.int32)


def hierarchy_within(row: Row, read: np.ndarray) -> EdgeList:
    """HGN's hierarchy, cut down to the sentences whose indexes are in `read`, with its nodes renumbered.

    A sum over a paragraph's or an entity's edges, with these weights, is the mean of its sentences. If none
    of its sentences is read, it keeps only its self-loop.
    """
    edges, first_group = typed_edges(row), 1 + len(row["sentences"])
    types, targets, sources = edges.T
    nodes = np.arange(targets.max() + 1)
    is_text = np.isin(nodes, np.append(0, read + 1))
    is_member = np.isin(types, _MEMBERSHIPS) & is_text[sources]
    members = np.bincount(targets, is_member)
    is_read = is_text | (members > 0)
    is_kept = (is_read[targets] & is_read[sources]) | ((targets == sources) & (targets >= first_group))
    weights = (is_member / members.clip(min=1)[targets]).astype(np.float32)
    edges[:, 1:] = nodes[is_text | (nodes >= first_group)].searchsorted(edges[:, 1:])
    return EdgeList(edges[is_kept], weights[is_kept])


def _pairs(row: Row, sentences: int, name: str) -> np.ndarray:
    return np.array(EDGE_TYPES[name].build(row, sentences), int).reshape(-1, 2)
