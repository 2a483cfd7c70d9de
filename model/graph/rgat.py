"""Relational graph attention.

Shapes: n node, e edge, r relation, k head, d width.
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .segments import segment_operations

LEAKY_SLOPE = 0.2  # as in the original GAT
_SCORE_SCALE = 10  # so that a few hundred of Adam's steps can move a bias far enough to matter


class Edges(NamedTuple):
    relations: Tensor  # [e]
    targets: Tensor  # [e], i in the equations
    sources: Tensor  # [e], j
    weights: Tensor  # [e], Â of eq. 14
    features: Tensor | None = None  # [e], which of its relation's embeddings each has


class RGAT(nn.Module):
    """One hop.

    α_ij = softmax over j in N_i^r of LeakyReLU(Â_ij ω_rᵀ [W_r h_i ‖ W_r h_j])    (eq. 15)
    h_i' = ReLU(Σ_r 1/K Σ_k Σ_j α_ij Â_ij W_rk h_j)                                (eq. 16)

    With `features`, an edge's own embedding is added to its message, and its own bias to its scores.
    """

    def __init__(
        self, width: int, heads: int, relations: int = 1, scatter: str = "native", features: int = 0
    ) -> None:
        super().__init__()
        self.heads, self.relations, self.features = heads, relations, features
        self.segments = segment_operations(scatter)
        self.projection = nn.Linear(width, relations * heads * width, bias=False)  # every W_rk
        self.attention = nn.Parameter(torch.randn(relations, heads, 2, width) * width**-0.5)  # every ω_rk
        # Averaging over heads shrinks the signal, and so does Â. Without this gain three hops erase it.
        nn.init.normal_(self.projection.weight, std=(2 * heads / width) ** 0.5)
        if features:
            self.feature_messages = nn.Parameter(torch.randn(relations * features, width))
            self.feature_scores = nn.Parameter(torch.zeros(relations * features, heads))

    def forward(self, nodes: Tensor, edges: Edges | Tensor, edge_type: Tensor | None = None) -> Tensor:
        """[n, d] to [n, d]. Nodes are projected first and gathered after, so no edge needs a matrix.

        `edges` may be a plain edge index [2, e] of sources and targets, with relations in `edge_type` [e].
        """
        if isinstance(edges, Tensor):
            edges = self._normalised(edges, edge_type, len(nodes))
        projected, shares = self._attend(nodes, edges)
        # A weighted sum of each edge's k source rows, fused so that the [e, k, d] of them is never built.
        sources = edges.sources * self.relations + edges.relations
        rows = sources[:, None] * self.heads + torch.arange(self.heads, device=nodes.device)
        table = projected.flatten(0, 2).type_as(shares)
        messages = F.embedding_bag(rows, table, per_sample_weights=shares, mode="sum")
        gathered = self.segments.sum(messages, edges.targets, nodes.size(0))
        if self.features:  # a node's attention to each feature is summed first, so no edge needs a vector
            kinds = self.feature_messages.size(0)
            cells = edges.targets * kinds + self._kinds(edges)
            attention = self.segments.sum(shares.sum(dim=1, keepdim=True), cells, nodes.size(0) * kinds)
            gathered = gathered + attention.view(-1, kinds) @ self.feature_messages
        return F.relu(gathered)

    def edge_weights(self, nodes: Tensor, edges: Edges) -> Tensor:
        """α Â [e], averaged over the heads."""
        return self._attend(nodes, edges)[1].sum(dim=1)

    def _normalised(self, edge_index: Tensor, edge_type: Tensor | None, count: int) -> Edges:
        """Eq. 14: each relation gains self-loops, and an edge weighs less the more edges its ends have."""
        if edge_index.dim() != 2 or len(edge_index) != 2:
            raise ValueError(f"An edge index has the shape [2, edges], not {list(edge_index.shape)}.")
        if edge_type is None and self.relations > 1:
            raise ValueError(f"This layer has {self.relations} relations, so it needs each edge's type.")
        types = torch.zeros_like(edge_index[0]) if edge_type is None else edge_type
        for name, values, end in (("node", edge_index, count), ("type", types, self.relations)):
            if ((values < 0) | (values >= end)).any():
                raise ValueError(f"An edge's {name} must be from 0 to {end - 1}.")
        every = torch.arange(self.relations * count, device=edge_index.device)
        loops = torch.stack([every // count, every % count, every % count])
        given = torch.cat([types[None], edge_index])
        relations, sources, targets = torch.cat([loops, given], dim=1).unique(dim=1)
        scale = torch.bincount(relations * count + targets).view(self.relations, count).rsqrt()
        return Edges(relations, targets, sources, scale[relations, targets] * scale[relations, sources])

    def _kinds(self, edges: Edges) -> Tensor:
        assert edges.features is not None
        return edges.relations * self.features + edges.features

    def _attend(self, nodes: Tensor, edges: Edges) -> tuple[Tensor, Tensor]:
        """W h as [n, r, k, d], and α Â / K as [e, k]."""
        count, width = nodes.shape
        projected = self.projection(nodes).view(count, self.relations, self.heads, width)
        # Rows of `projected`, once it is flattened to [n × r, k, d].
        targets = edges.targets * self.relations + edges.relations
        sources = edges.sources * self.relations + edges.relations
        weights = edges.weights[:, None]

        halves = torch.einsum("nrkd,rkhd->hnrk", projected, self.attention).flatten(1, 2).type_as(weights)
        scores = halves[0].index_select(0, targets) + halves[1].index_select(0, sources)  # [e, k]
        scores = F.leaky_relu(weights * scores, LEAKY_SLOPE)
        if self.features:
            scores = scores + _SCORE_SCALE * self.feature_scores.index_select(0, self._kinds(edges))
        alpha = self.segments.softmax(scores, targets, count * self.relations)
        return projected, alpha * weights / self.heads
