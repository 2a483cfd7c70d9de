"""The Transformer decoder layer (eq. 19 to 21).

Shapes: a packed answer steps, d width.
"""

import torch
from torch import Tensor, nn

from ..ragged import Even, Layout
from .attention import AttentionUnit, Memory, feed_forward
from .settings import Settings


class DecoderLayer(nn.Module):
    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self.reads_answer = AttentionUnit(settings)
        self.reads_source = AttentionUnit(settings)
        self.feed_forward = feed_forward(settings)

    def forward(self, states: Tensor, steps: Layout, source: Memory) -> Tensor:
        """All steps of the answers at once: [a, d] to [a, d]."""
        written = self.reads_answer.remember(states, steps)
        states = self.reads_answer(states, steps, written, causal=True)  # eq. 19
        return self.feed_forward(self.reads_source(states, steps, source))  # eq. 20 and 21

    def step(self, states: Tensor, beams: Even, source: Memory, past: Memory | None) -> tuple[Tensor, Memory]:
        """One more step of every beam, given the keys and values of its earlier steps.

        An example's beams are one row of queries to its source, so the source is never copied for them.
        """
        alone = Even(beams.mask.view(-1, 1))
        keys, values, _ = self.reads_answer.remember(states, alone)
        if past is not None:
            keys, values = torch.cat([past.keys, keys], dim=2), torch.cat([past.values, values], dim=2)
        written = Memory(keys, values, None)
        states = self.reads_answer(states, alone, written)
        return self.feed_forward(self.reads_source(states, beams, source)), written
