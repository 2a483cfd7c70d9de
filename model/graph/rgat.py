"""Relational graph attention.

Shapes: n node, e edge, r relation, k head, d width, o output width.
"""

from typing import Any, NamedTuple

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
    features: Tensor | None = (
        None  # [e], each edge's feature id, which picks one of its relation's embeddings
    )


class RGAT(nn.Module):
    """One hop of relational graph attention.

    α_ij = softmax over j in N_i^r of LeakyReLU(Â_ij ω_rᵀ [W_r h_i ‖ W_r h_j])    (eq. 15)
    h_i' = ReLU(Σ_r 1/K Σ_k Σ_j α_ij Â_ij W_rk h_j)                                (eq. 16)

    `features` is the number of edge feature ids, which are not in the paper. If there are any, the embedding
    of an edge's feature is added to its message, and the feature's bias to its attention scores.
    """

    def __init__(
        self,
        width: int,
        heads: int,
        relations: int = 1,
        scatter: str = "native",
        features: int = 0,
        *,
        out_width: int | None = None,
    ) -> None:
        super().__init__()
        self.heads, self.relations, self.features = heads, relations, features
        self.out_width = out_width = out_width or width
        self.segments = segment_operations(scatter)
        self.projection = nn.Linear(width, relations * heads * out_width, bias=False)  # every W_rk
        self.attention = nn.Parameter(torch.empty(relations, heads, 2, out_width))  # every ω_rk
        if features:
            self.feature_messages = nn.Parameter(torch.empty(relations * features, out_width))
            self.feature_scores = nn.Parameter(torch.empty(relations * features, heads))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        # Averaging over heads shrinks the signal, and so does Â. Without this gain three hops erase it.
        nn.init.normal_(self.projection.weight, std=(2 * self.heads / self.projection.in_features) ** 0.5)
        nn.init.normal_(self.attention, std=self.out_width**-0.5)
        if self.features:
            nn.init.normal_(self.feature_messages)
            nn.init.zeros_(self.feature_scores)

    def forward(
        self,
        x: Tensor,
        edge_index: Tensor | Edges,
        edge_type: Tensor | None = None,
        return_attention_weights: bool = False,
    ) -> Tensor | tuple[Tensor, tuple[Tensor, Tensor]]:
        """[n, d] to [n, o]. `edge_index` [2, e] has sources and targets, and `edge_type` [e] their relations.

        With `return_attention_weights`, it also returns an edge index [2, e'] and those edges' α [e', k].
        They are the given edges in order, without self-loops, and then a loop on each node for each relation.
        """
        if isinstance(edge_index, Edges):  # a batch's edges already have their self-loops and weights
            edges, positions = edge_index, slice(None)
        else:
            edges, positions = self._normalised(edge_index, edge_type, x)
        projected, alpha = self._attend(x, edges)
        states = self._gather(projected, alpha * edges.weights[:, None] / self.heads, edges)
        if not return_attention_weights:
            return states
        return states, (torch.stack([edges.sources, edges.targets])[:, positions], alpha[positions])

    def edge_weights(self, nodes: Tensor, edges: Edges) -> Tensor:
        """The weight α Â [e] of each edge's message, averaged over the heads."""
        return self._attend(nodes, edges)[1].mean(dim=1) * edges.weights

    def _normalised(self, edge_index: Tensor, edge_type: Tensor | None, x: Tensor) -> tuple[Edges, Any]:
        """Checks a plain edge index, adds self-loops to each relation, and weights the edges by eq. 14.

        Duplicates are merged, so this also returns where each listed edge and each loop is in the result.
        """
        if edge_index.dim() != 2 or len(edge_index) != 2:
            raise ValueError(f"An edge index has the shape [2, edges], not {list(edge_index.shape)}.")
        if edge_type is None and self.relations > 1:
            raise ValueError(f"This layer has {self.relations} relations, so it needs each edge's type.")
        count, types = len(x), torch.zeros_like(edge_index[0]) if edge_type is None else edge_type
        for name, values, end in (("node", edge_index, count), ("type", types, self.relations)):
            if ((values < 0) | (values >= end)).any():
                raise ValueError(f"An edge's {name} must be from 0 to {end - 1}.")
        every = torch.arange(self.relations * count, device=edge_index.device)
        loops = torch.stack([every // count, every % count, every % count])
        given = torch.cat([types[None], edge_index])[:, edge_index[0] != edge_index[1]]
        distinct, positions = torch.cat([given, loops], dim=1).unique(dim=1, return_inverse=True)
        relations, sources, targets = distinct
        degrees = torch.bincount(relations * count + targets).view(self.relations, count)
        scale = degrees.to(_at_least_fp32(x)).rsqrt()
        weights = scale[relations, targets] * scale[relations, sources]
        return Edges(relations, targets, sources, weights), positions

    def _feature_rows(self, edges: Edges) -> Tensor:
        """Each edge's row [e] in `feature_messages` and `feature_scores`."""
        assert edges.features is not None
        return edges.relations * self.features + edges.features

    def _attend(self, nodes: Tensor, edges: Edges) -> tuple[Tensor, Tensor]:
        """Eq. 15: W h as [n, r, k, o], and α as [e, k]. Nodes are projected once, and not for each edge."""
        count = nodes.size(0)
        projected = self.projection(nodes).view(count, self.relations, self.heads, self.out_width)
        # Rows of `projected`, once it is flattened to [n × r, k, o].
        targets = edges.targets * self.relations + edges.relations
        sources = edges.sources * self.relations + edges.relations

        # ωᵀ [W h_i ‖ W h_j] is a target's half plus a source's half, so each is computed once for a node.
        halves = torch.einsum("nrkd,rkhd->hnrk", projected, self.attention).flatten(1, 2)
        halves = halves.to(_at_least_fp32(halves))
        scores = halves[0].index_select(0, targets) + halves[1].index_select(0, sources)  # [e, k]
        scores = F.leaky_relu(edges.weights[:, None] * scores, LEAKY_SLOPE)
        if self.features:
            scores = scores + _SCORE_SCALE * self.feature_scores.index_select(0, self._feature_rows(edges))
        return projected, self.segments.softmax(scores, targets, count * self.relations)

    def _gather(self, projected: Tensor, shares: Tensor, edges: Edges) -> Tensor:
        """Eq. 16, from W h [n, r, k, o] and α Â / K [e, k]."""
        count = projected.size(0)
        # embedding_bag sums each edge's k weighted source rows without building an [e, k, o] tensor.
        sources = edges.sources * self.relations + edges.relations
        rows = sources[:, None] * self.heads + torch.arange(self.heads, device=projected.device)
        table = projected.flatten(0, 2).type_as(shares)
        messages = F.embedding_bag(rows, table, per_sample_weights=shares, mode="sum")
        gathered = self.segments.sum(messages, edges.targets, count)
        if self.features:  # a node's attention to each feature is summed first, so no edge needs a vector
            features = self.feature_messages.size(0)
            cells = edges.targets * features + self._feature_rows(edges)
            attention = self.segments.sum(shares.sum(dim=1, keepdim=True), cells, count * features)
            gathered = gathered + attention.view(-1, features) @ self.feature_messages
        return F.relu(gathered).type_as(self.attention)


def _at_least_fp32(tensor: Tensor) -> torch.dtype:
    """The tensor's dtype, or fp32 if that is finer. A softmax or a long sum loses too much in 16 bits."""
    return torch.promote_types(tensor.dtype, torch.float32)
