"""The multi-head attention unit (eq. 3 and 4).

Shapes: r row, l length, p packed words, h head, d width.
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..dropout import Dropout
from ..ragged import Layout
from .settings import Settings


class Memory(NamedTuple):
    """A sequence made ready to be attended to."""

    keys: Tensor  # [r, h, l, d / h]
    values: Tensor
    mask: Tensor | None  # [r, 1, 1, l]


def feed_forward(settings: Settings) -> nn.Sequential:
    inner, outer = (
        nn.Linear(settings.width, settings.feed_forward),
        nn.Linear(settings.feed_forward, settings.width),
    )
    return nn.Sequential(inner, nn.ReLU(inplace=True), outer)


class AttentionUnit(nn.Module):
    """MHAtt = LayerNorm(FFN(softmax(QKᵀ / √d) V) + x), where x is the sequence that asks the queries.

    The heads need no output projection of their own: the FFN starts with one.
    """

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self.heads = settings.heads
        self.query = nn.Linear(settings.width, settings.width)
        self.key = nn.Linear(settings.width, settings.width, bias=False)  # softmax would cancel a bias
        self.value = nn.Linear(settings.width, settings.width)
        self.feed_forward = feed_forward(settings)
        self.dropout = Dropout(settings.dropout)
        self.norm = nn.LayerNorm(settings.width)

    def remember(self, words: Tensor, layout: Layout) -> Memory:
        keys, values = (self._by_head(projection(words), layout) for projection in (self.key, self.value))
        return Memory(keys, values, layout.mask[:, None, None])

    def forward(self, words: Tensor, layout: Layout, memory: Memory, causal: bool = False) -> Tensor:
        """[p, d] to [p, d]. Each row of `layout` attends to the same row of `memory`."""
        queries = self._by_head(self.query(words), layout)
        mask = None if causal else memory.mask  # padding comes last, so causality hides it too
        # On a CPU, fused attention's backward pass is several times as slow in bf16 as in fp32.
        with torch.autocast("cpu", enabled=False):
            attended = F.scaled_dot_product_attention(
                queries, memory.keys, memory.values, mask, is_causal=causal
            )
        attended = layout.pack(attended.transpose(1, 2)).flatten(1)  # eq. 3
        return self.norm(words + self.dropout(self.feed_forward(attended)))  # eq. 4

    def _by_head(self, words: Tensor, layout: Layout) -> Tensor:
        if words.is_cpu and words.dtype == torch.bfloat16:
            words = words.float()
        return layout.pad(words).unflatten(2, (self.heads, -1)).transpose(1, 2)
