"""Stage 1, the selector: its batches, graph reasoning (section 3.3), heads (eq. 1) and choices.

Shapes: b example, n node, c encoded node, s sentence, p paragraph, d width.
"""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ...pipeline.shards import YES_NO, Row
from ..data.arrays import Columns, Example, stack
from ..data.loader import Batcher
from ..devices import inference, to_device
from ..graph.edges import edge_columns, typed_edges
from ..graph.typed_attention import TypedAttention, TypedEdges
from ..scoring.hotpotqa import support_scores
from ..training import distributed
from ..training.optimiser import Task
from . import node_features
from .features import FEATURES, overlap_features
from .node_features import NodeEncoder
from .settings import SelectorSettings

FEWEST_FACTS = 2  # every question needs two articles
_THRESHOLDS = np.arange(0.1, 0.9, 0.05)
_ROWS_AT_ONCE = 64
QUESTION, SENTENCE, PARAGRAPH, ENTITY = NODE_KINDS = range(4)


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


class GraphBatcher(Batcher):
    def __init__(self, settings: SelectorSettings, cache: node_features.FeatureCache) -> None:
        self.settings, self.cache = settings, cache
        edges = edge_columns([*settings.edge_names, "hyperlink"])
        self.columns = list({*node_features.COLUMNS, *edges, "relevance", "support", "answer"})
        self.key = [cache.path.name, settings.cues, settings.entity_features, settings.edges]
        self.key += settings.edge_names

    def encode(self, row: Row) -> Example:
        counts = [1, len(row["sentences"]), len(row["plain_titles"]), len(row["entities"])]
        kinds = np.repeat(NODE_KINDS, counts)
        vectors = self.cache.read(node_features.node_texts(row, self.settings))  # of the first c nodes
        features = np.zeros((len(kinds), FEATURES if self.settings.cues else 0), np.float32)
        if self.settings.cues:
            scores = vectors[1 : 1 + counts[SENTENCE], -1].astype(np.float32)
            features[kinds != ENTITY] = overlap_features(row, scores)
        owners = 1 + counts[SENTENCE] + np.array(row["paragraphs"])
        support, labels = np.array(row["support"], int), np.zeros(len(kinds), np.float32)
        labels[1 + support] = labels[owners[support]] = 1
        labels[0] = " ".join(row["answer"]) in YES_NO
        edges = self.typed_edges(row)
        if self.settings.edges == "untyped":
            edges[:, 0] = 0
        nodes = {"vectors": vectors[:, :-1], "features": features, "kinds": kinds, "labels": labels}
        # Graphs are never padded, so all have one length, and any can share a batch.
        return nodes | {"owners": owners, "edges": edges, "size": np.ones((1, 1), int)}

    def typed_edges(self, row: Row) -> np.ndarray:
        edges = typed_edges(row, self.settings.edge_names)
        return edges[edges[:, 1] == edges[:, 2]] if self.settings.edges == "none" else edges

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


class Logits(NamedTuple):
    paragraph: Tensor  # [p]
    sentence: Tensor  # [s]
    question_type: Tensor  # [b], that the answer is yes or no


def perceptron(inputs: int, width: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, width), nn.ReLU(), nn.Linear(width, outputs))


class Selector(nn.Module):
    threshold: Tensor

    def __init__(self, settings: SelectorSettings, encoder_width: int) -> None:
        super().__init__()
        width = settings.width
        # A frozen model's first-token vectors are nearly all the same vector. This leaves their differences.
        self.standardise = nn.BatchNorm1d(encoder_width, affine=False)
        self.feature_dropout, self.dropout = (
            nn.Dropout(settings.feature_dropout),
            nn.Dropout(settings.dropout),
        )
        self.narrow: nn.Module = nn.Identity() if width == encoder_width else nn.Linear(encoder_width, width)
        self.cues = _FeatureEmbedding(width) if settings.cues else None
        self.hops = nn.ModuleList(
            TypedAttention(width, settings.heads, len(settings.edge_names) + 1, settings.scatter)
            for _ in range(settings.hops)
        )
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in self.hops) if settings.residual_hops else None
        self.paragraph, self.sentence, self.question_type = (perceptron(width, width, 1) for _ in range(3))
        self.register_buffer("threshold", torch.tensor(0.5))  # chosen with the checkpoint, and saved with it

    def logits(self, batch: GraphBatch) -> Logits:
        nodes = first = self._first_states(batch)
        for index, hop in enumerate(self.hops):
            gathered = self.dropout(hop(nodes, batch.edges))
            nodes = gathered if self.norms is None else self.norms[index](nodes + gathered)
        return Logits(
            self.paragraph(nodes[batch.paragraphs])[:, 0],
            self.sentence(nodes[batch.sentences])[:, 0],
            self.question_type(first[batch.questions])[:, 0],  # from h_Q⁰
        )

    def forward(self, batch: GraphBatch) -> dict[str, Tensor]:
        nodes = (batch.paragraphs, batch.sentences, batch.questions)
        losses = {
            name: F.binary_cross_entropy_with_logits(logits, batch.labels[own])
            for name, logits, own in zip(Logits._fields, self.logits(batch), nodes, strict=True)
        }
        return {"loss": torch.stack(list(losses.values())).sum(), **losses}  # eq. 1

    def _first_states(self, batch: GraphBatch) -> Tensor:
        """h⁰ [n, d], of section 3.2."""
        vectors = self.narrow(self.feature_dropout(self.standardise(batch.vectors.float()))).float()
        nodes = vectors.new_zeros(len(batch.kinds), vectors.size(1)).index_copy(0, batch.encoded, vectors)
        nodes = nodes.index_add(0, batch.owners, nodes[batch.sentences])  # f_P
        return nodes if self.cues is None else self.cues(nodes, batch)


class _FeatureEmbedding(nn.Module):
    """Not in the paper. The vectors start with little say, or a small training set is learned by heart."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.kinds = nn.Embedding(len(NODE_KINDS), width)
        self.cues = perceptron(FEATURES, 2 * width, width)
        self.vector_share = nn.Parameter(torch.full((width,), 0.02))
        nn.init.normal_(self.kinds.weight, std=0.1)

    def forward(self, nodes: Tensor, batch: GraphBatch) -> Tensor:
        return self.vector_share * nodes + self.kinds(batch.kinds) + self.cues(batch.features)


class Selection(NamedTuple):
    scores: np.ndarray  # per sentence, the probability that it is a supporting fact
    is_yes_no: bool

    def top(self, count: int) -> list[int]:
        return np.argsort(-self.scores, kind="stable")[:count].tolist()

    def above(self, threshold: float) -> list[int]:
        return self.top(max(FEWEST_FACTS, int((self.scores > threshold).sum())))


class SelectorTask(Task):
    settings: SelectorSettings
    network: Selector
    batcher: GraphBatcher

    def __init__(self, settings: SelectorSettings, device: torch.device, revision: str | None = None) -> None:
        self.settings, self.device = settings, device
        self.encoder = NodeEncoder(settings, device, revision)
        self.batcher = GraphBatcher(settings, self.encoder.cache)
        self.network = Selector(settings, self.encoder.width).to(device)

    def dev_score(self, rows: list[Row]) -> float:
        """Support F1 at the best threshold, which it sets. A wrong question type scores 0."""
        pairs = [
            (row["support"], selection, selection.is_yes_no == (" ".join(row["answer"]) in YES_NO))
            for row, selection in zip(rows, self.select(rows), strict=True)
        ]
        scores = [
            distributed.mean(
                [is_typed * support_scores(own.above(at), support)["f1"] for support, own, is_typed in pairs]
            )
            for at in _THRESHOLDS
        ]
        self.network.threshold.fill_(_THRESHOLDS[np.argmax(scores)])
        return max(scores)

    def select(self, rows: Iterable[Row]) -> Iterator[Selection]:
        self.network.eval()
        rows = iter(rows)
        while group := list(islice(rows, _ROWS_AT_ONCE)):
            self.encoder.fill_cache(group)
            batch = self.batcher.training_batch(stack([self.batcher.encode(row) for row in group]))
            with inference(self.device):
                logits = self.network.logits(to_device(batch, self.device))
            scores = logits.sentence.float().sigmoid().cpu().split([len(row["sentences"]) for row in group])
            for own, logit in zip(scores, logits.question_type.tolist(), strict=True):
                yield Selection(own.numpy(), logit > 0)
