"""Graph attention with weights for each type of edge (HGN, section 3.3).

Shapes: n node, e edge, t edge type, k head, d width.
"""

from typing import NamedTuple

import torch.nn.functional as F
from torch import Tensor, nn

from .rgat import LEAKY_SLOPE
from .segments import segment_operations


class TypedEdges(NamedTuple):
    types: Tensor  # [e]
    targets: Tensor  # [e], i in the equations
    sources: Tensor  # [e], j


class TypedAttention(nn.Module):
    """One hop of typed-edge attention. Each head has its own α and its own slice of W h.

    α_ij = softmax over j in N_i of LeakyReLU(W_e_ij [h_i ; h_j])
    h_i' = ELU(Σ_j α_ij W h_j)
    """

    def __init__(self, width: int, heads: int, types: int, scatter: str = "native") -> None:
        super().__init__()
        self.heads, self.types = heads, types
        self.segments = segment_operations(scatter)
        self.projection = nn.Linear(width, width, bias=False)  # W
        self.attention = nn.Linear(width, 2 * types * heads, bias=False)  # every W_e, in its two halves

    def forward(self, nodes: Tensor, edges: TypedEdges) -> Tensor:
        """[n, d] to [n, d]."""
        values = self.projection(nodes).view(len(nodes), self.heads, -1).index_select(0, edges.sources)
        messages = self._alpha(nodes, edges)[..., None] * values
        return F.elu(self.segments.sum(messages, edges.targets, len(nodes)).flatten(1))

    def edge_weights(self, nodes: Tensor, edges: TypedEdges) -> Tensor:
        """The weight α [e] of each edge's message, averaged over the heads."""
        return self._alpha(nodes, edges).mean(dim=1)

    def _alpha(self, nodes: Tensor, edges: TypedEdges) -> Tensor:
        halves = self.attention(nodes).view(-1, 2, self.heads).type_as(nodes)  # [n × t, 2, k]
        scores = halves[:, 0].index_select(0, edges.targets * self.types + edges.types)
        scores = scores + halves[:, 1].index_select(0, edges.sources * self.types + edges.types)
        return self.segments.softmax(F.leaky_relu(scores, LEAKY_SLOPE), edges.targets, len(nodes))  # [e, k]
