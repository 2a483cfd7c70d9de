"""Multi-hop inference (eq. 17): the modules of the paper's Table V. Each maps node states to new ones.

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
    """A stack of hops, with optional residual connections and gates."""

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
            nodes = self.update(index, nodes, hop(nodes, batch.edges))
        return nodes

    def update(self, hop: int, nodes: Tensor, messages: Tensor) -> Tensor:
        """The node states after a hop: its `messages`, through the gate and the residual if those are on."""
        if self.gates is not None:
            messages = self.gates[hop] * messages
        messages = self.dropout(messages)
        return messages if self.norms is None else self.norms[hop](nodes + messages)


def hop_module(settings: Settings) -> MultiHop:
    width, relations, hops = settings.width, settings.relation_names, range(settings.hops)
    match settings.multi_hop:
        case "rgat":
            features = EDGE_FEATURES if settings.edge_strengths else 0
            rgat = partial(RGAT, width, settings.graph_heads, scatter=settings.scatter, features=features)
            return MultiHop(settings, (_by_relation(rgat, relations, hop) for hop in hops))
        case "rgcn":
            rgcn = partial(RGCN, width, scatter=settings.scatter)
            return MultiHop(settings, (_by_relation(rgcn, relations, hop) for hop in hops))
        case "mhpgm":
            return FullyConnected(settings)
        case "msg":
            return Msg(settings, (MsgHop(width, is_first=hop == 0) for hop in hops))
        case "hgn":
            return Hierarchical(settings)
    return MultiHop(settings, ())


def _by_relation(build: Callable[[int], nn.Module], relations: list[str], hop: int) -> nn.Module:
    """Builds a layer whose initial weights for a relation do not depend on which other relations it has.

    An ablation that leaves one relation out then starts from the same weights for the rest.
    """
    layer, alone = build(len(relations)), []
    for name in relations:
        with seeded_by(f"{name} {hop}"):
            alone.append(build(1).state_dict())
    layer.load_state_dict({key: torch.cat([weights[key] for weights in alone]) for key in alone[0]})
    return layer


class FullyConnected(MultiHop):
    """Table V's "w/ MHPGM": self-attention among the question and all the document's sentences."""

    def __init__(self, settings: Settings) -> None:
        units = (AttentionUnit(settings) for _ in range(settings.hops))
        super().__init__(replace(settings, residual_hops=False), units)  # a unit has its own residual

    def forward(self, nodes: Tensor, batch: Batch) -> Tensor:
        mask = batch.questions.mask[:, :1]  # one question node in each row
        questions = Ragged(mask, torch.arange(mask.size(0), device=mask.device), mask[:, 0])
        layout = questions.concat_columns(batch.sentences_by_document)
        for unit in self.hops:
            assert isinstance(unit, AttentionUnit)
            nodes = unit(nodes, layout, unit.keys_and_values(nodes, layout))
        return nodes


class Hierarchical(MultiHop):
    """Table V's "w/ HGN": typed-edge attention. A paragraph or entity node starts as its sentences' mean."""

    def __init__(self, settings: Settings) -> None:
        shape = settings.width, settings.graph_heads, len(HIERARCHY) + 1, settings.scatter
        super().__init__(settings, (TypedAttention(*shape) for _ in range(settings.hops)))

    def forward(self, nodes: Tensor, batch: Batch) -> Tensor:
        count = nodes.size(0)
        types, targets, sources, weights, _ = batch.edges
        nodes = torch.cat([nodes, nodes.new_zeros(batch.groups.size(0), nodes.size(1))])
        nodes = nodes.index_add(0, targets, nodes.index_select(0, sources) * weights[:, None])
        for index, hop in enumerate(self.hops):
            nodes = self.update(index, nodes, hop(nodes, TypedEdges(types, targets, sources)))
        return nodes[:count]


class Msg(MultiHop):
    """Table V's "w/ MSG": sentences are weighted by their relevance to the question, then to each other."""

    def forward(self, nodes: Tensor, batch: Batch) -> Tensor:
        layout = batch.sentences_by_document
        questions, sentences = nodes.split([batch.questions.mask.size(0), layout.cells.size(0)])
        first_states = None  # h, from the first hop's LSTM
        with torch.autocast(nodes.device.type, enabled=False):  # LSTMs have no quick bf16 path
            for index, hop in enumerate(self.hops):
                weighted, first_states = hop(questions, layout.pad(sentences), first_states, layout.mask)
                sentences = self.update(index, sentences, layout.pack(weighted))
        return torch.cat([questions, sentences])


class MsgHop(nn.Module):
    """One hop of MSG.

    The first hop: h = BiLSTM(sentences), a = softmax(h_jᵀ W q), z_j = a_j h_j.
    Later hops: g = BiLSTM(z), P = row softmax of tanh(g_iᵀ U h_j) off the diagonal,
    a = softmax(½ h_jᵀ W q + ½ max_i P_ij), z_j = a_j g_j.
    """

    def __init__(self, width: int, is_first: bool) -> None:
        super().__init__()
        self.lstm = nn.LSTM(width, width // 2, batch_first=True, bidirectional=True)
        self.relevance = nn.Linear(width, width, bias=False)  # W
        self.mutual = None if is_first else nn.Linear(width, width, bias=False)  # U

    def forward(self, question: Tensor, z: Tensor, h: Tensor | None, mask: Tensor) -> tuple[Tensor, Tensor]:
        """Takes q [b, d], z [b, m, d] and h, which is None in the first hop. Returns the next z, and h."""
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
