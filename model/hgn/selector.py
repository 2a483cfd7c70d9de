"""The selector: its graph reasoning (section 3.3), heads (eq. 1) and choices.

Shapes: b example, n node, s sentence, p paragraph, d width.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ...pipeline.row import Row
from ...pipeline.shards import YES_NO
from ..data.arrays import stack
from ..devices import inference, to_device
from ..graph.typed_attention import TypedAttention
from ..scoring.hotpotqa import support_scores
from ..training import distributed
from ..training.optimiser import Task
from .chain import options
from .chain.ranker import Found, RankerTask
from .features import FEATURES
from .graph import NODE_KINDS, GraphBatch, GraphBatcher, Identity, Subgraph, identity
from .node_features import NodeEncoder
from .settings import RankerSettings, SelectorSettings

FEWEST_FACTS = 2  # every question needs two articles
# Nearest to a half first, since the first wins a tie.
_THRESHOLDS = sorted(np.arange(0.1, 0.9, 0.05), key=lambda value: abs(value - 0.5))
_ROWS_AT_ONCE = 64
_PARAGRAPH_SAY = 0.5  # the weight of the paragraph head's logit, beside the search's log odds


class NodeLogits(NamedTuple):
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
        self.feature_dropout = nn.Dropout(settings.feature_dropout)
        self.dropout = nn.Dropout(settings.dropout)
        self.narrow: nn.Module = nn.Identity() if width == encoder_width else nn.Linear(encoder_width, width)
        self.cues = _NodeFeatureEmbedding(width) if settings.cues else None
        self.hops = nn.ModuleList(
            TypedAttention(width, settings.heads, len(settings.edge_names) + 1, settings.scatter)
            for _ in range(settings.hops)
        )
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in self.hops) if settings.residual_hops else None
        self.paragraph, self.sentence, self.question_type = (perceptron(width, width, 1) for _ in range(3))
        self.register_buffer("threshold", torch.tensor(0.5))  # chosen with the checkpoint, and saved with it

    def logits(self, batch: GraphBatch) -> NodeLogits:
        nodes = first = self._first_states(batch)
        for index, hop in enumerate(self.hops):
            gathered = self.dropout(hop(nodes, batch.edges))
            nodes = gathered if self.norms is None else self.norms[index](nodes + gathered)
        return NodeLogits(
            self.paragraph(nodes[batch.paragraphs])[:, 0],
            self.sentence(nodes[batch.sentences])[:, 0],
            self.question_type(first[batch.questions])[:, 0],  # from h_Q⁰
        )

    def forward(self, batch: GraphBatch) -> dict[str, Tensor]:
        nodes = (batch.paragraphs, batch.sentences, batch.questions)
        losses = {
            name: F.binary_cross_entropy_with_logits(logits, batch.labels[places])
            for name, logits, places in zip(NodeLogits._fields, self.logits(batch), nodes, strict=True)
        }
        return {"loss": torch.stack(list(losses.values())).sum(), **losses}  # eq. 1

    def _first_states(self, batch: GraphBatch) -> Tensor:
        """h⁰ [n, d], of section 3.2."""
        vectors = self.narrow(self.feature_dropout(self.standardise(batch.vectors.float()))).float()
        nodes = vectors.new_zeros(len(batch.kinds), vectors.size(1)).index_copy(0, batch.encoded, vectors)
        nodes = nodes.index_add(0, batch.owners, nodes[batch.sentences])  # f_P
        return nodes if self.cues is None else self.cues(nodes, batch)


class _NodeFeatureEmbedding(nn.Module):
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
    odds: Mapping[int, float] = {}  # of each paragraph that was weighed, that it belongs in the chain

    def top(self, count: int) -> list[int]:
        """Each hop's best sentence comes before any second best."""
        order = np.argsort(-self.scores, kind="stable").tolist()
        leads = {max(hop, key=self.scores.__getitem__) for hop in self.hops}
        return sorted(order, key=lambda sentence: sentence not in leads)[:count]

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
    means = [distributed.mean(score(threshold)) for threshold in _THRESHOLDS]
    return max(means), _THRESHOLDS[np.argmax(means)]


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
        self.searched: dict[Identity, Found] = {}

    def dev_score(self, rows: list[Row]) -> float:
        """Support F1 at the best threshold, which it sets. A wrong question type scores 0."""
        rows = [row for row in rows if row["support"]]
        pairs = [
            (row["support"], selection, selection.is_yes_no == (" ".join(row["answer"]) in YES_NO))
            for row, selection in zip(rows, self.select(rows, is_dev=True), strict=True)
        ]
        score, threshold = best_threshold(
            lambda cutoff: [
                is_typed * support_scores(selection.above(cutoff), support)["f1"]
                for support, selection, is_typed in pairs
            ]
        )
        self.network.threshold.fill_(threshold)
        return score

    def select(
        self, rows: Iterable[Row], *, is_dev: bool = False, by_labels: bool = False
    ) -> Iterator[Selection]:
        """`by_labels` takes the supporting paragraphs for the chain, in a training row that has any."""
        self.network.eval()
        rows = iter(rows)
        while group := list(islice(rows, _ROWS_AT_ONCE)):
            searches = self.search(group, remember=is_dev or by_labels)
            are_given = [by_labels and bool(self.ranker and row["support"]) for row in group]
            parts = [
                self.batcher.training_part(row)
                if is_given
                else self.batcher.part(row, found.with_rivals(found.chain, self.settings.rivals))
                for row, found, is_given in zip(group, searches, are_given, strict=True)
            ]
            for row, found, is_given, part, logits in zip(
                group, searches, are_given, parts, self._logits(parts), strict=True
            ):
                yield self._selection(row, found, is_given, part, logits)

    def search(self, rows: list[Row], remember: bool = False) -> list[Found]:
        """The ranker trains first, so in training a row is searched only once."""
        if not self.ranker:
            return [Found([], {}) for _ in rows]
        if not remember:
            return list(self.ranker.search(rows))
        unknown = [row for row in rows if identity(row) not in self.searched]
        self.searched.update(zip(map(identity, unknown), self.ranker.search(unknown), strict=True))
        return [self.searched[identity(row)] for row in rows]

    def _logits(self, parts: list[Subgraph]) -> Iterator[NodeLogits]:
        self.encoder.fill_cache(part.row for part in parts)
        batch = self.batcher.training_batch(stack([self.batcher.example(part) for part in parts]))
        with inference():
            logits = self.network.logits(to_device(batch, self.device))
        paragraphs, sentences, types = (of_kind.float().cpu() for of_kind in logits)
        return map(
            NodeLogits,
            paragraphs.split([len(part.row["plain_titles"]) for part in parts]),
            sentences.split([len(part.row["sentences"]) for part in parts]),
            types,
        )

    def _selection(
        self, row: Row, found: Found, is_given: bool, part: Subgraph, logits: NodeLogits
    ) -> Selection:
        scores = np.zeros(len(row["sentences"]), np.float32)
        scores[part.nodes[1 : 1 + len(logits.sentence)] - 1] = logits.sentence.sigmoid()
        chain, odds = found.chain, {paragraph: found.odds[paragraph] for paragraph in found.chain}
        if is_given:
            chain = found.in_order(options.supporting_paragraphs(row))
        elif chain and self.settings.rivals:
            votes = zip(part.paragraphs, logits.paragraph.tolist(), strict=True)
            odds = {paragraph: found.odds[paragraph] + _PARAGRAPH_SAY * vote for paragraph, vote in votes}
            count = max(min(len(chain), FEWEST_FACTS), sum(value > 0 for value in odds.values()))
            chain = found.in_order(sorted(odds, key=odds.__getitem__, reverse=True)[:count])
        hops = [np.flatnonzero(np.equal(row["paragraphs"], hop)).tolist() for hop in chain]
        if chain:
            scores *= np.isin(row["paragraphs"], chain)
        return Selection(scores, logits.question_type.item() > 0, hops, odds)
