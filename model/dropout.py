"""Dropout with a quick mask on the CPU, where torch draws a whole random number for every element."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

_LEVELS = 1 << 16


class Dropout(nn.Module):
    def __init__(self, rate: float) -> None:
        super().__init__()
        self.rate = rate

    def forward(self, values: Tensor) -> Tensor:
        if not (self.training and self.rate and values.is_cpu) or torch.compiler.is_compiling():
            return F.dropout(values, self.rate, self.training)
        # One 64-bit draw serves four elements.
        draws = torch.empty(-(-values.numel() // 4), dtype=torch.int64).random_(-(2**63), None)
        levels = draws.view(torch.int16)[: values.numel()].view(values.shape)
        is_kept = levels >= int(self.rate * _LEVELS) - _LEVELS // 2
        return values * is_kept.to(values.dtype).mul_(1 / (1 - self.rate))
