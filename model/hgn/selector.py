"""Stage 1, the selector: graph reasoning (section 3.3) and node classification (eq. 1).

Shapes: b example, n node, s sentence, p paragraph, d width.
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..dropout import Dropout
from ..graph.hierarchy import EDGE_NAMES
from ..graph.typed_attention import TypedAttention
from .cues import CUES
from .graph_batch import NODE_KINDS, GraphBatch
from .settings import SelectorSettings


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
        self.feature_dropout, self.dropout = Dropout(settings.feature_dropout), Dropout(settings.dropout)
        self.narrow: nn.Module = nn.Identity() if width == encoder_width else nn.Linear(encoder_width, width)
        self.cues = _Cues(width) if settings.cues else None
        self.hops = nn.ModuleList(
            TypedAttention(width, settings.heads, len(EDGE_NAMES), settings.scatter)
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


class _Cues(nn.Module):
    """Not in the paper. The vectors start with little say, or a small training set is learned by heart."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.kinds = nn.Embedding(len(NODE_KINDS), width)
        self.cues = perceptron(CUES, 2 * width, width)
        self.vector_share = nn.Parameter(torch.full((width,), 0.02))
        nn.init.normal_(self.kinds.weight, std=0.1)

    def forward(self, nodes: Tensor, batch: GraphBatch) -> Tensor:
        return self.vector_share * nodes + self.kinds(batch.kinds) + self.cues(batch.cues)
