"""The graph-enhanced multi-hop inference module (eq. 17).

Shapes: b example, n sentence, d width.
"""

from collections.abc import Iterable

from torch import Tensor, nn

from ..dropout import Dropout
from .batch import Batch
from .settings import Settings


class MultiHop(nn.Module):
    def __init__(self, settings: Settings, hops: Iterable[nn.Module]) -> None:
        super().__init__()
        self.hops = nn.ModuleList(hops)
        self.dropout = Dropout(settings.dropout)
        self.norms = None
        if settings.residual_hops:  # eq. 16 alone blurs a sentence with its neighbours
            self.norms = nn.ModuleList(nn.LayerNorm(settings.width) for _ in self.hops)

    def forward(self, nodes: Tensor, batch: Batch) -> Tensor:
        """From h [b + n, d] to o [b + n, d]."""
        for index, hop in enumerate(self.hops):
            nodes = self.join(index, nodes, hop(nodes, batch.edges))
        return nodes

    def join(self, hop: int, nodes: Tensor, gathered: Tensor) -> Tensor:
        gathered = self.dropout(gathered)
        return gathered if self.norms is None else self.norms[hop](nodes + gathered)
