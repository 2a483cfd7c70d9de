"""The selector's input: the graph of a row, or of some of its paragraphs, as batches of nodes and edges.

Shapes: b example, n node, c encoded node, s sentence, p paragraph, e edge, d width.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ...pipeline.row import Row
from ...pipeline.shards import YES_NO
from ..data.arrays import Columns, Example
from ..data.loader import Batcher
from ..graph.edges import edge_columns, typed_edges
from ..graph.typed_attention import TypedEdges
from . import node_features
from .chain import options
from .features import FEATURES, overlap_features
from .settings import SelectorSettings

QUESTION, SENTENCE, PARAGRAPH, ENTITY = NODE_KINDS = range(4)


Identity = tuple[str, str]


def identity(row: Row) -> Identity:
    """Two folders that a run trains on may use one id."""
    return row["id"], row["question"]


class GraphBatch(NamedTuple):
    vectors: Tensor  # [c, d]
    encoded: Tensor  # [c], as indexes of nodes
    features: Tensor  # [n, feature]
    kinds: Tensor  # [n]
    labels: Tensor  # [n]: a yes-or-no question, a supporting sentence, or a paragraph with one
    questions: Tensor  # [b], as indexes of nodes
    sentences: Tensor  # [s], likewise
    paragraphs: Tensor  # [p], likewise
    owners: Tensor  # [s], the node of each sentence's paragraph
    edges: TypedEdges


class Subgraph(NamedTuple):
    """What the selector sees of a row: the paragraphs of a chain and its rivals, or all."""

    row: Row  # with only their texts, labels and hyperlinks, numbered anew
    paragraphs: list[int]  # their numbers in the whole row
    nodes: np.ndarray  # each one's number in the whole row
    edges: np.ndarray  # [e, 3]: type, target, source


class GraphBatcher(Batcher):
    def __init__(
        self, settings: SelectorSettings, cache: node_features.FeatureCache, is_chained: bool
    ) -> None:
        self.settings, self.cache, self.is_chained = settings, cache, is_chained
        edges = edge_columns([*settings.edge_names, "hyperlink"])
        self.columns = list({*node_features.COLUMNS, *edges, *options.COLUMNS, "answer"})
        self.key = [cache.path.name, settings.cues, settings.entity_features, settings.edges, is_chained]
        self.key += settings.edge_names
        # By training question: its supporting paragraphs, and the search's best rivals to them.
        self.candidates: dict[Identity, list[int]] = {}

    def encode(self, row: Row) -> Example:
        return self.example(self.training_part(row))

    def training_part(self, row: Row) -> Subgraph:
        return self.part(row, self.candidates[identity(row)] if self.is_chained else ())

    def part(self, row: Row, chosen: Sequence[int]) -> Subgraph:
        paragraphs = np.array(sorted(chosen or range(len(row["plain_titles"]))))
        sentences = np.flatnonzero(np.isin(row["paragraphs"], paragraphs))
        entities = np.flatnonzero(np.isin(row["entity_paragraphs"], paragraphs))
        firsts = np.cumsum([1, len(row["sentences"]), len(row["plain_titles"]), len(row["entities"])])
        nodes = np.concatenate([[0], firsts[0] + sentences, firsts[1] + paragraphs, firsts[2] + entities])
        numbers = np.full(firsts[-1], -1, np.int32)
        numbers[nodes] = range(len(nodes))

        def renumbered(edges: np.ndarray) -> np.ndarray:
            edges[:, -2:] = numbers[edges[:, -2:]]
            return edges[(edges >= 0).all(axis=1)]

        stored = [
            renumbered(np.array(ends, int).T)
            for ends in zip(row["edge_sources"], row["edge_targets"], strict=True)
        ]
        smaller = row | {
            "sentences": [row["sentences"][index] for index in sentences],
            "relevance": [row["relevance"][index] for index in sentences],
            "paragraphs": paragraphs.searchsorted([row["paragraphs"][index] for index in sentences]).tolist(),
            "support": np.flatnonzero(np.isin(sentences, row["support"])).tolist(),
            "plain_titles": [row["plain_titles"][index] for index in paragraphs],
            "entities": [row["entities"][index] for index in entities],
            "entity_paragraphs": paragraphs.searchsorted(
                [row["entity_paragraphs"][index] for index in entities]
            ).tolist(),
            "edge_sources": [edges[:, 0].tolist() for edges in stored],
            "edge_targets": [edges[:, 1].tolist() for edges in stored],
        }
        edges = renumbered(typed_edges(row, self.settings.edge_names))
        if self.settings.edges == "none":
            edges = edges[edges[:, 1] == edges[:, 2]]
        return Subgraph(smaller, paragraphs.tolist(), nodes, edges)

    def example(self, part: Subgraph) -> Example:
        row, edges = part.row, part.edges.copy()
        counts = [1, len(row["sentences"]), len(row["plain_titles"]), len(row["entities"])]
        kinds = np.repeat(NODE_KINDS, counts)
        vectors = self.cache.read(node_features.node_texts(row, self.settings))  # of the first c nodes
        features = np.zeros((len(kinds), FEATURES if self.settings.cues else 0), np.float32)
        if self.settings.cues:
            scores = vectors[1 : 1 + counts[SENTENCE], -1].astype(np.float32)
            # A run with no ranker keeps the features of links even without edges, as in format 1.
            has_links = self.settings.edges != "none" or not self.is_chained
            features[kinds != ENTITY] = overlap_features(row, scores, has_links)
        owners = 1 + counts[SENTENCE] + np.array(row["paragraphs"])
        support, labels = np.array(row["support"], int), np.zeros(len(kinds), np.float32)
        labels[1 + support] = labels[owners[support]] = 1
        labels[0] = " ".join(row["answer"]) in YES_NO
        if self.settings.edges == "untyped":
            edges[:, 0] = 0
        nodes = {"vectors": vectors[:, :-1], "features": features, "kinds": kinds, "labels": labels}
        # Graphs are never padded, so all have one length, and any can share a batch.
        return nodes | {"owners": owners, "edges": edges, "size": np.ones((1, 1), int)}

    def training_batch(self, examples: Columns, random: np.random.Generator | None = None) -> GraphBatch:
        vectors, kinds, owners, edges = (examples[name] for name in ("vectors", "kinds", "owners", "edges"))
        starts, ends = kinds.starts(), edges.values.T.astype(np.int64, order="C")
        ends[1:] += edges.spread(starts)
        arrays = {name: examples[name].values for name in ("vectors", "features", "kinds", "labels")} | {
            "encoded": vectors.spread(starts - vectors.starts()) + np.arange(len(vectors.values)),
            "questions": starts,
            "sentences": np.flatnonzero(kinds.values == SENTENCE),
            "paragraphs": np.flatnonzero(kinds.values == PARAGRAPH),
            "owners": owners.values + owners.spread(starts),
        }
        tensors = {name: torch.from_numpy(array) for name, array in arrays.items()}
        return GraphBatch(**tensors, edges=TypedEdges(*torch.from_numpy(ends)))
