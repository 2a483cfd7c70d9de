"""The graph-enhanced multi-hop inference module (eq. 17).

Shapes: n node, d width.
"""

from torch import Tensor, nn

from ..dropout import Dropout
from ..graph.relations import RELATIONS
from ..graph.rgat import RGAT, Edges
from .settings import Settings


class MultiHop(nn.Module):
    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self.hops = nn.ModuleList(
            RGAT(settings.width, settings.graph_heads, len(RELATIONS), settings.scatter)
            for _ in range(settings.hops)
        )
        self.dropout = Dropout(settings.dropout)
        self.norms = None
        if settings.residual_hops:  # eq. 16 alone blurs a sentence with its neighbours
            self.norms = nn.ModuleList(nn.LayerNorm(settings.width) for _ in self.hops)

    def forward(self, nodes: Tensor, edges: Edges) -> Tensor:
        """From h [n, d] to o [n, d]."""
        for index, hop in enumerate(self.hops):
            gathered = self.dropout(hop(nodes, edges))
            nodes = gathered if self.norms is None else self.norms[index](nodes + gathered)
        return nodes
