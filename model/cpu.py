"""Dropout with a quick mask on the CPU, where torch draws a whole random number for every element.

Linear layers on oneDNN, for answering on a CPU.

Torch gives fp32 products to MKL, which runs them at about half oneDNN's speed on AMD's processors.
"""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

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


_LEAST_PRODUCTS = 1 << 23  # in a smaller layer, converting the tensors costs more than it saves


class OneDnnLinear(TorchFunctionMode):
    """A context for inference. It changes no torch setting, and nothing in another thread."""

    def __torch_function__(self, func: Callable, types: Any, args: tuple = (), kwargs: Any = None) -> Any:
        if func is F.linear and _gains(*args[:2]):
            return func(args[0].contiguous().to_mkldnn(), *args[1:]).to_dense()
        return func(*args, **(kwargs or {}))


def _gains(states: torch.Tensor, weight: torch.Tensor) -> bool:
    is_large = states.numel() * len(weight) >= _LEAST_PRODUCTS
    return (
        is_large and states.is_cpu and states.dtype == torch.float32 and torch.backends.mkldnn.is_available()
    )
