"""The selector: its batches, graph reasoning (section 3.3), heads (eq. 1) and choices.

Shapes: b example, n node, c encoded node, s sentence, p paragraph, d width.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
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
from .chain import options
from .chain.ranker import RankerTask
from .features import FEATURES, overlap_features
from .node_features import NodeEncoder
from .settings import RankerSettings, SelectorSettings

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


class Part(NamedTuple):
    """What the selector sees of a row: the paragraphs of a chain, or all."""

    row: Row  # with only their texts, labels and hyperlinks, numbered anew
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

    def encode(self, row: Row) -> Example:
        return self.example(self.labelled_part(row))

    def labelled_part(self, row: Row) -> Part:
        """After a ranker, the selector trains within the supporting paragraphs."""
        return self.part(row, options.supporting_paragraphs(row) if self.is_chained else ())

    def part(self, row: Row, chain: Sequence[int]) -> Part:
        paragraphs = np.array(sorted(chain or range(len(row["plain_titles"]))))
        sentences, entities = (
            np.flatnonzero(np.isin(row[name], paragraphs)) for name in ("paragraphs", "entity_paragraphs")
        )
        firsts = np.cumsum([1, len(row["sentences"]), len(row["plain_titles"]), len(row["entities"])])
        nodes = np.concatenate([[0], firsts[0] + sentences, firsts[1] + paragraphs, firsts[2] + entities])
        numbers = np.full(firsts[-1], -1, np.int32)
        numbers[nodes] = range(len(nodes))

        def renumbered(edges: np.ndarray) -> np.ndarray:
            edges[:, -2:] = numbers[edges[:, -2:]]
            return edges[(edges >= 0).all(axis=1)]

        kept = {
            "sentences": sentences,
            "relevance": sentences,
            "plain_titles": paragraphs,
            "entities": entities,
        }
        own = row | {name: [row[name][at] for at in places] for name, places in kept.items()}
        for name, places in {"paragraphs": sentences, "entity_paragraphs": entities}.items():
            own[name] = paragraphs.searchsorted([row[name][at] for at in places]).tolist()
        own["support"] = np.flatnonzero(np.isin(sentences, row["support"])).tolist()
        stored = [
            renumbered(np.array(ends, int).T)
            for ends in zip(row["edge_sources"], row["edge_targets"], strict=True)
        ]
        own["edge_sources"], own["edge_targets"] = ([edges[:, end] for edges in stored] for end in (0, 1))
        edges = renumbered(typed_edges(row, self.settings.edge_names))
        return Part(own, nodes, edges[edges[:, 1] == edges[:, 2]] if self.settings.edges == "none" else edges)

    def example(self, part: Part) -> Example:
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
    scores: np.ndarray  # per sentence, the probability that it is a supporting fact; 0 outside the chain
    is_yes_no: bool
    hops: Sequence[Sequence[int]] = ()  # the sentences of each paragraph in the chain, if there is one

    def top(self, count: int) -> list[int]:
        """Each hop's best sentence comes before any second best."""
        order = np.argsort(-self.scores, kind="stable").tolist()
        leads = {max(hop, key=self.scores.__getitem__) for hop in self.hops}
        return sorted(order, key=lambda at: at not in leads)[:count]

    def above(self, threshold: float, given: Sequence[int] = ()) -> list[int]:
        """With the `given` sentences, and at least one of each hop."""
        if not self.hops:
            return list(
                dict.fromkeys([*self.top(max(FEWEST_FACTS, int((self.scores > threshold).sum()))), *given])
            )
        facts = {*np.flatnonzero(self.scores > threshold).tolist(), *given}
        return sorted(
            facts.union(max(hop, key=self.scores.__getitem__) for hop in self.hops if facts.isdisjoint(hop))
        )

    def to_read(self, count: int) -> list[int]:
        return self.top(min(count, sum(map(len, self.hops)) or count))


def best_threshold(score: Callable[[float], list[float]]) -> tuple[float, float]:
    """The highest mean of all ranks' scores, and the threshold that gives it."""
    means = [distributed.mean(score(at)) for at in _THRESHOLDS]
    return max(means), _THRESHOLDS[np.argmax(means)]


def identity(row: Row) -> tuple[str, str]:
    """Two folders that a run trains on may use one id."""
    return row["id"], row["question"]


class SelectorTask(Task):
    settings: SelectorSettings
    network: Selector
    batcher: GraphBatcher

    def __init__(
        self,
        settings: SelectorSettings,
        device: torch.device,
        revision: str | None = None,
        ranker: RankerSettings | None = None,
    ) -> None:
        self.settings, self.device = settings, device
        self.encoder, self.ranker = NodeEncoder(settings, device, revision), None
        if ranker and ranker.search != "none":
            self.ranker = RankerTask(ranker, device, settings.encoder, self.encoder.identity["revision"])
        self.batcher = GraphBatcher(settings, self.encoder.cache, self.ranker is not None)
        self.network = Selector(settings, self.encoder.width).to(device)
        self.dev_chains: dict[tuple[str, str], list[int]] = {}  # found once, as the ranker trains first

    def dev_score(self, rows: list[Row]) -> float:
        """Support F1 at the best threshold, which it sets. A wrong question type scores 0."""
        rows = [row for row in rows if row["support"]]
        pairs = [
            (row["support"], selection, selection.is_yes_no == (" ".join(row["answer"]) in YES_NO))
            for row, selection in zip(rows, self.select(rows, is_dev=True), strict=True)
        ]
        score, threshold = best_threshold(
            lambda at: [
                is_typed * support_scores(own.above(at), support)["f1"] for support, own, is_typed in pairs
            ]
        )
        self.network.threshold.fill_(threshold)
        return score

    def select(
        self, rows: Iterable[Row], *, is_dev: bool = False, by_labels: bool = False
    ) -> Iterator[Selection]:
        """`by_labels` takes the supporting paragraphs for the chain, in a row that has any."""
        self.network.eval()
        rows = iter(rows)
        while group := list(islice(rows, _ROWS_AT_ONCE)):
            chains = self._chains(group, self.dev_chains if is_dev else {}, by_labels)
            parts = list(map(self.batcher.part, group, chains))
            self.encoder.fill_cache(part.row for part in parts)
            batch = self.batcher.training_batch(stack([self.batcher.example(part) for part in parts]))
            with inference(self.device):
                logits = self.network.logits(to_device(batch, self.device))
            scores = (
                logits.sentence.float().sigmoid().cpu().split([len(own.row["sentences"]) for own in parts])
            )
            for row, chain, part, own, logit in zip(
                group, chains, parts, scores, logits.question_type.tolist(), strict=True
            ):
                whole = np.zeros(len(row["sentences"]), np.float32)
                whole[part.nodes[1 : 1 + len(own)] - 1] = own
                hops = [np.flatnonzero(np.equal(row["paragraphs"], hop)).tolist() for hop in chain]
                yield Selection(whole, logit > 0, hops)

    def _chains(
        self, rows: list[Row], known: dict[tuple[str, str], list[int]], by_labels: bool
    ) -> list[list[int]]:
        if not self.ranker:
            return [[] for _ in rows]
        chains = [
            options.supporting_paragraphs(row) if by_labels else known.get(identity(row), []) for row in rows
        ]
        found = self.ranker.search([row for row, chain in zip(rows, chains, strict=True) if not chain])
        chains = [chain or next(found) for chain in chains]
        known.update(zip(map(identity, rows), chains, strict=True))
        return chains
