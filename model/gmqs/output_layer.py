"""The output layer (eq. 29) and its log-softmax at the targets, as one operation.

Apart, they make four [a, v] tensors, of 400 MB each at the paper's sizes. Together they make one.
Shapes: a packed answer steps, v vocabulary, d width.
"""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

_BLOCK = 1 << 19  # logits at a time, so that they stay in a CPU's cache


def log_probabilities(layer: nn.Linear, states: Tensor, targets: Tensor) -> Tensor:
    """log softmax(layer(states))[targets], from [a, d] and [a] to [a]."""
    if torch.compiler.is_compiling() or not states.is_cpu:
        return -F.cross_entropy(layer(states), targets, reduction="none")
    return _Fused.apply(states, layer.weight.type_as(states), layer.bias.type_as(states), targets)


class _Fused(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, states: Tensor, weight: Tensor, bias: Tensor, targets: Tensor) -> Tensor:
        table, rows, chosen = F.linear(states, weight, bias), max(1, _BLOCK // len(bias)), []
        exact = torch.promote_types(table.dtype, torch.float32)  # bf16 is too coarse for a softmax
        for block, cells in zip(table.split(rows), targets[:, None].split(rows), strict=True):
            logs = block.log_softmax(dim=1, dtype=exact)
            chosen.append(logs.gather(1, cells))
            # The table turns into the errors: probabilities, less 1 at the targets.
            block.copy_(logs.softmax(dim=1).scatter_(1, cells, chosen[-1].expm1()))
        ctx.save_for_backward(states, weight, table)
        return torch.cat(chosen)[:, 0]

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        # Each step's factor goes on the small side of every product, so `errors` is only read.
        states, weight, errors = ctx.saved_tensors
        factors = -upstream[:, None].type_as(states)
        return errors @ weight * factors, errors.T @ (states * factors), (factors.T @ errors)[0], None
