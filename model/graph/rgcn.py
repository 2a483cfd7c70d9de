"""Relational graph convolution.

Shapes: n node, e edge, r relation, d width.
"""

import torch.nn.functional as F
from torch import Tensor, nn

from .rgat import Edges
from .segments import segment_operations


class RGCN(nn.Module):
    """One hop: h_i' = ReLU(Σ_r Σ_j Â_ij W_r h_j)    (eq. 13)"""

    def __init__(self, width: int, relations: int, scatter: str = "native") -> None:
        super().__init__()
        self.relations = relations
        self.segments = segment_operations(scatter)
        self.projection = nn.Linear(width, relations * width, bias=False)  # every W_r

    def forward(self, nodes: Tensor, edges: Edges) -> Tensor:
        """[n, d] to [n, d]."""
        projected = self.projection(nodes).view(-1, nodes.size(1))  # [n × r, d]
        messages = projected.index_select(0, edges.sources * self.relations + edges.relations)
        return F.relu(self.segments.sum(messages * edges.weights[:, None], edges.targets, nodes.size(0)))

    def edge_weights(self, nodes: Tensor, edges: Edges) -> Tensor:
        return edges.weights
