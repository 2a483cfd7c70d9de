"""Two shortcuts that only a CPU takes. docs/performance.md has what each of them saves."""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

_LEVELS = 1 << 16
_LEAST_PRODUCTS = 1 << 23  # in a smaller layer, converting the tensors costs more than it saves


class Dropout(nn.Module):
    """On a CPU, torch's own draws a whole random number for every element."""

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


class OneDnnLinear(TorchFunctionMode):
    """A context for fp32 inference. Torch would use MKL, which is slower on AMD's processors."""

    def __torch_function__(self, func: Callable, types: Any, args: tuple = (), kwargs: Any = None) -> Any:
        is_large = func is F.linear and args[0].numel() * len(args[1]) >= _LEAST_PRODUCTS
        if is_large and args[0].dtype == torch.float32 and torch.backends.mkldnn.is_available():
            return func(args[0].contiguous().to_mkldnn(), *args[1:]).to_dense()
        return func(*args, **(kwargs or {}))
