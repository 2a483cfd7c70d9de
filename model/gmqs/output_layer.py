"""The output layer (eq. 29) and its log-softmax at the targets, as one operation.

Apart, they make four [a, v] tensors, of 400 MB each at the paper's sizes. Together they make one.
Shapes: a packed answer steps, v vocabulary, d width.
"""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn


def log_probabilities(layer: nn.Linear, states: Tensor, targets: Tensor) -> Tensor:
    """log softmax(layer(states))[targets], from [a, d] and [a] to [a]."""
    if torch.compiler.is_compiling() or states.dtype != layer.weight.dtype:  # bf16 is too coarse for this
        return -F.cross_entropy(layer(states), targets, reduction="none")
    return _Fused.apply(states, layer.weight, layer.bias, targets)


class _Fused(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, states: Tensor, weight: Tensor, bias: Tensor, targets: Tensor) -> Tensor:
        table, cells = F.linear(states, weight, bias), targets[:, None]
        chosen = torch.log_softmax(table, dim=1, out=table).gather(1, cells)
        errors = table.exp_().scatter_(1, cells, chosen.expm1())  # probabilities, less 1 at the targets
        ctx.save_for_backward(states, weight, errors)
        return chosen[:, 0]

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        # Each step's factor goes on the small side of every product, so `errors` is only read.
        states, weight, errors = ctx.saved_tensors
        factors = -upstream[:, None]
        return errors @ weight * factors, errors.T @ (states * factors), -upstream @ errors, None
