"""Multi-hop inference (eq. 17), by each module of the paper's Table V. Each maps node states to new ones.

Shapes: b example, n sentence, m a document's sentences, d width.
"""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from ..data.ragged import Ragged
from ..graph.edges import EDGE_FEATURES, HIERARCHY
from ..graph.rgat import RGAT
from ..graph.rgcn import RGCN
from ..graph.typed_attention import TypedAttention, TypedEdges
from ..seeding import seeded_by
from .batch import Batch
from .encoder import AttentionUnit
from .settings import Settings


class MultiHop(nn.Module):
    def __init__(self, settings: Settings, hops: Iterable[nn.Module]) -> None:
        super().__init__()
        self.hops = nn.ModuleList(hops)
        self.dropout = nn.Dropout(settings.dropout)
        self.norms = None
        if settings.residual_hops:  # eq. 16 alone blurs a sentence with its neighbours
            self.norms = nn.ModuleList(nn.LayerNorm(settings.width) for _ in self.hops)
        self.gates = None
        if settings.residual_hops and settings.gated_hops and self.hops:  # untrained messages are noise
            self.gates = nn.Parameter(torch.zeros(len(self.hops), settings.width))

    def forward(self, nodes: Tensor, batch: Batch) -> Tensor:
        """From h [b + n, d] to o [b + n, d]."""
        for index, hop in enumerate(self.hops):
            nodes = self.join(index, nodes, hop(nodes, batch.edges))
        return nodes

    def join(self, hop: int, nodes: Tensor, gathered: Tensor) -> Tensor:
        gathered = self.dropout(gathered if self.gates is None else self.gates[hop] * gathered)
        return gathered if self.norms is None else self.norms[hop](nodes + gathered)


def hop_module(settings: Settings) -> MultiHop:
    width, relations, hops = settings.width, settings.relation_names, range(settings.hops)
    match settings.multi_hop:
        case "rgat":
            features = EDGE_FEATURES * settings.edge_strengths
            rgat = partial(RGAT, width, settings.graph_heads, scatter=settings.scatter, features=features)
            return MultiHop(settings, (_by_relation(rgat, relations, hop) for hop in hops))
        case "rgcn":
            rgcn = partial(RGCN, width, scatter=settings.scatter)
            return MultiHop(settings, (_by_relation(rgcn, relations, hop) for hop in hops))
        case "mhpgm":
            return FullyConnected(settings)
        case "msg":
            return Msg(settings, (MsgHop(width, is_first=not hop) for hop in hops))
        case "hgn":
            return Hierarchical(settings)
    return MultiHop(settings, ())


def _by_relation(build: Callable[[int], nn.Module], relations: list[str], hop: int) -> nn.Module:
    """A layer in which each relation starts with the same weights, whichever others are beside it."""
    layer, alone = build(len(relations)), []
    for name in relations:
        with seeded_by(f"{name} {hop}"):
            alone.append(build(1).state_dict())
    layer.load_state_dict({key: torch.cat([weights[key] for weights in alone]) for key in alone[0]})
    return layer


class FullyConnected(MultiHop):
    """w/ MHPGM: self-attention among the question and all its sentences."""

    def __init__(self, settings: Settings) -> None:
        units = (AttentionUnit(settings) for _ in range(settings.hops))
        super().__init__(replace(settings, residual_hops=False), units)  # a unit has its own residual

    def forward(self, nodes: Tensor, batch: Batch) -> Tensor:
        alone = batch.questions.mask[:, :1]
        layout = Ragged(alone, torch.arange(alone.size(0), device=alone.device), alone[:, 0]).beside(
            batch.outlines
        )
        for unit in self.hops:
            assert isinstance(unit, AttentionUnit)
            nodes = unit(nodes, layout, unit.remember(nodes, layout))
        return nodes


class Hierarchical(MultiHop):
    """w/ HGN: typed-edge attention, with paragraphs and entities that start as their sentences' mean."""

    def __init__(self, settings: Settings) -> None:
        shape = settings.width, settings.graph_heads, len(HIERARCHY) + 1, settings.scatter
        super().__init__(settings, (TypedAttention(*shape) for _ in range(settings.hops)))

    def forward(self, nodes: Tensor, batch: Batch) -> Tensor:
        count, (types, targets, sources, weights, _) = nodes.size(0), batch.edges
        nodes = torch.cat([nodes, nodes.new_zeros(batch.groups.size(0), nodes.size(1))])
        nodes = nodes.index_add(0, targets, nodes.index_select(0, sources) * weights[:, None])
        for index, hop in enumerate(self.hops):
            nodes = self.join(index, nodes, hop(nodes, TypedEdges(types, targets, sources)))
        return nodes[:count]


class Msg(MultiHop):
    """w/ MSG: sentences are weighed by their relevance to the question, and then to each other."""

    def forward(self, nodes: Tensor, batch: Batch) -> Tensor:
        questions, sentences = nodes.split([batch.questions.mask.size(0), batch.outlines.cells.size(0)])
        first = None
        with torch.autocast(nodes.device.type, enabled=False):  # LSTMs have no quick bf16 path
            for index, hop in enumerate(self.hops):
                weighted, first = hop(questions, batch.outlines.pad(sentences), first, batch.outlines.mask)
                sentences = self.join(index, sentences, batch.outlines.pack(weighted))
        return torch.cat([questions, sentences])


class MsgHop(nn.Module):
    """First: h = BiLSTM(sentences), a = softmax(h_jᵀ W q), z_j = a_j h_j.

    Later: g = BiLSTM(z), P = row softmax of tanh(g_iᵀ U h_j) off the diagonal,
    a = softmax(½ h_jᵀ W q + ½ max_i P_ij), z_j = a_j g_j.
    """

    def __init__(self, width: int, is_first: bool) -> None:
        super().__init__()
        self.lstm = nn.LSTM(width, width // 2, batch_first=True, bidirectional=True)
        self.relevance = nn.Linear(width, width, bias=False)  # W
        self.mutual = None if is_first else nn.Linear(width, width, bias=False)  # U

    def forward(self, question: Tensor, z: Tensor, h: Tensor | None, mask: Tensor) -> tuple[Tensor, Tensor]:
        """From q [b, d] and z [b, m, d] to the next z, and h."""
        packed = pack_padded_sequence(z, mask.sum(dim=1).cpu(), batch_first=True, enforce_sorted=False)
        g = pad_packed_sequence(self.lstm(packed)[0], batch_first=True)[0]
        h = g if h is None else h
        scores = (h @ self.relevance(question)[..., None]).squeeze(2)
        if self.mutual is not None:
            others = mask[:, None] & mask[..., None] & ~torch.eye(mask.size(1), device=mask.device).bool()
            # Not -inf: a lone sentence has no other, and its row would be NaN.
            P = (g @ self.mutual(h).mT).tanh().masked_fill(~others, -1e4).softmax(dim=2) * others
            scores = (scores + P.amax(dim=1)) / 2
        return scores.masked_fill(~mask, -torch.inf).softmax(dim=1)[..., None] * g, h
