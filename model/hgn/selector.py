"""The selector: graph reasoning (section 3.3), its heads (eq. 1), and the choice of supporting sentences.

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
from .chain.ranker import ChainResult, RankerTask
from .features import FEATURES
from .graph import NODE_KINDS, GraphBatch, GraphBatcher, Identity, Subgraph, identity
from .node_features import NodeEncoder
from .settings import RankerSettings, SelectorSettings

FEWEST_FACTS = 2  # a multi-hop question needs at least two paragraphs
# Candidate thresholds for supporting facts. Those nearest 0.5 come first, so that they win a tie.
_THRESHOLDS = sorted(np.arange(0.1, 0.9, 0.05), key=lambda value: abs(value - 0.5))
_ROWS_AT_ONCE = 64
_PARAGRAPH_WEIGHT = 0.5  # of the paragraph head's logit, when it is added to the search's log odds


class NodeLogits(NamedTuple):
    paragraph: Tensor  # [p]
    sentence: Tensor  # [s]
    question_type: Tensor  # [b], positive if the answer is yes or no


def perceptron(inputs: int, width: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, width), nn.ReLU(), nn.Linear(width, outputs))


class Selector(nn.Module):
    threshold: Tensor

    def __init__(self, settings: SelectorSettings, encoder_width: int) -> None:
        super().__init__()
        width = settings.width
        # A frozen model's first-token vectors are nearly identical. Standardising brings out the differences.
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
            name: F.binary_cross_entropy_with_logits(logits, batch.labels[indexes])
            for name, logits, indexes in zip(NodeLogits._fields, self.logits(batch), nodes, strict=True)
        }
        return {"loss": torch.stack(list(losses.values())).sum(), **losses}  # eq. 1

    def _first_states(self, batch: GraphBatch) -> Tensor:
        """The initial node states h⁰ [n, d] of section 3.2."""
        vectors = self.narrow(self.feature_dropout(self.standardise(batch.vectors.float()))).float()
        nodes = vectors.new_zeros(len(batch.kinds), vectors.size(1)).index_copy(0, batch.encoded, vectors)
        nodes = nodes.index_add(0, batch.parents, nodes[batch.sentences])  # f_P: the title plus the sentences
        return nodes if self.cues is None else self.cues(nodes, batch)


class _NodeFeatureEmbedding(nn.Module):
    """Adds the node's kind and its overlap features to the encoder's vector. This is not in the paper.

    The vector's weight starts small, because otherwise the selector memorises a small training set.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.kinds = nn.Embedding(len(NODE_KINDS), width)
        self.cues = perceptron(FEATURES, 2 * width, width)
        self.vector_share = nn.Parameter(torch.full((width,), 0.02))
        nn.init.normal_(self.kinds.weight, std=0.1)

    def forward(self, nodes: Tensor, batch: GraphBatch) -> Tensor:
        return self.vector_share * nodes + self.kinds(batch.kinds) + self.cues(batch.features)


class Selection(NamedTuple):
    """The selector's output for one question."""

    scores: np.ndarray  # per sentence, the probability that it is a supporting fact; 0 outside the chain
    is_yes_no: bool
    hops: Sequence[Sequence[int]] = ()  # the sentences of each paragraph in the chain, if there is one
    odds: Mapping[int, float] = {}  # by paragraph considered, the log odds that it belongs in the chain

    def top(self, count: int) -> list[int]:
        """The `count` best sentences. The best sentence of each hop comes before all others."""
        order = np.argsort(-self.scores, kind="stable").tolist()
        best_of_hops = {self._best(hop) for hop in self.hops}
        return sorted(order, key=lambda sentence: sentence not in best_of_hops)[:count]

    def above(self, threshold: float, given: Sequence[int] = ()) -> list[int]:
        """The supporting facts: the sentences above `threshold`, and the `given` ones.

        A hop that has none of these adds its best sentence. Without a chain there are at least two facts.
        """
        if not self.hops:
            count = max(FEWEST_FACTS, int((self.scores > threshold).sum()))
            return list(dict.fromkeys([*self.top(count), *given]))
        facts = {*np.flatnonzero(self.scores > threshold).tolist(), *given}
        return sorted(facts.union(self._best(hop) for hop in self.hops if facts.isdisjoint(hop)))

    def to_read(self, count: int) -> list[int]:
        """The reader's sentences, best first: at most `count`, and none from outside the chain."""
        in_chain = sum(map(len, self.hops))
        return self.top(min(count, in_chain) if in_chain else count)

    def _best(self, sentences: Sequence[int]) -> int:
        return max(sentences, key=self.scores.__getitem__)


def best_threshold(score: Callable[[float], list[float]]) -> tuple[float, float]:
    """The best mean score and its threshold. `score` gives this rank's scores at a threshold."""
    means = [distributed.mean(score(threshold)) for threshold in _THRESHOLDS]
    return max(means), _THRESHOLDS[np.argmax(means)]


class SelectorTask(Task):
    """Trains the selector, and runs the chain search and the selector on rows."""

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
        self.searched: dict[Identity, ChainResult] = {}

    def dev_score(self, rows: list[Row]) -> float:
        """Support F1 at the best threshold, which is stored. A question scores 0 if its type is wrong."""
        rows = [row for row in rows if row["support"]]
        pairs = [
            (row["support"], selection, selection.is_yes_no == (" ".join(row["answer"]) in YES_NO))
            for row, selection in zip(rows, self.select(rows, is_dev=True), strict=True)
        ]
        score, threshold = best_threshold(
            lambda cutoff: [
                support_scores(selection.above(cutoff), support)["f1"] if has_right_type else 0
                for support, selection, has_right_type in pairs
            ]
        )
        self.network.threshold.fill_(threshold)
        return score

    def select(
        self, rows: Iterable[Row], *, is_dev: bool = False, use_gold_chain: bool = False
    ) -> Iterator[Selection]:
        """Search for each row's chain, and score its sentences.

        With `use_gold_chain`, a row's supporting paragraphs, if it has any, replace the searched chain.
        With that or `is_dev`, the search results are cached.
        """
        self.network.eval()
        rows = iter(rows)
        while group := list(islice(rows, _ROWS_AT_ONCE)):
            searches = self.search(group, remember=is_dev or use_gold_chain)
            are_gold = [use_gold_chain and bool(self.ranker and row["support"]) for row in group]
            parts = [
                self.batcher.training_part(row)
                if is_gold
                else self.batcher.part(row, found.with_rivals(found.chain, self.settings.rivals))
                for row, found, is_gold in zip(group, searches, are_gold, strict=True)
            ]
            for row, found, is_gold, part, logits in zip(
                group, searches, are_gold, parts, self._logits(parts), strict=True
            ):
                yield self._selection(row, found, is_gold, part, logits)

    def search(self, rows: list[Row], remember: bool = False) -> list[ChainResult]:
        """Each row's chain. `remember` caches it, which is safe once the ranker has finished training."""
        if not self.ranker:
            return [ChainResult([], {}) for _ in rows]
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
        self, row: Row, found: ChainResult, is_gold: bool, part: Subgraph, logits: NodeLogits
    ) -> Selection:
        scores = np.zeros(len(row["sentences"]), np.float32)
        scores[part.nodes[1 : 1 + len(logits.sentence)] - 1] = logits.sentence.sigmoid()
        chain, odds = found.chain, {paragraph: found.odds[paragraph] for paragraph in found.chain}
        if is_gold:
            chain = found.in_order(options.supporting_paragraphs(row))
        elif chain and self.settings.rivals:
            # The final chain has the paragraphs with positive log odds, but is not cut to fewer than two.
            odds = {
                paragraph: found.odds[paragraph] + _PARAGRAPH_WEIGHT * logit
                for paragraph, logit in zip(part.paragraphs, logits.paragraph.tolist(), strict=True)
            }
            count = max(min(len(chain), FEWEST_FACTS), sum(value > 0 for value in odds.values()))
            chain = found.in_order(sorted(odds, key=odds.__getitem__, reverse=True)[:count])
        hops = [np.flatnonzero(np.equal(row["paragraphs"], hop)).tolist() for hop in chain]
        if chain:
            scores *= np.isin(row["paragraphs"], chain)
        return Selection(scores, logits.question_type.item() > 0, hops, odds)
