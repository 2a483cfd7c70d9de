"""The additive scores ωᵀ tanh(key + query) of eq. 22, 24 and 26, for every query and key.

Written plainly this holds a [b, t, s, d] tensor: 3 GB at the paper's sizes. Here it is computed a block at
a time, and again in the backward pass. As a custom operator, `torch.compile` does not unroll its loop.
tanh(x) is computed as 2σ(2x) - 1, which is several times as quick on some CPUs.

Shapes: b example, t query, s key, d width.
"""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

# Elements in a block. A CPU wants it to stay in cache, and a GPU wants few kernels.
_CPU_BLOCK, _GPU_BLOCK = 1 << 19, 1 << 27


def _blocks(queries: Tensor, keys: Tensor, lengths: Tensor) -> Iterator[tuple[slice, slice, slice, Tensor]]:
    """The examples, queries and keys of each block, and its σ(2x)."""
    (examples, steps, width), sources = queries.shape, keys.size(1)
    queries, keys = 2 * queries, 2 * keys
    budget = _CPU_BLOCK if queries.is_cpu else _GPU_BLOCK
    together = max(1, budget // (steps * sources * width))
    for first in range(0, examples, together):
        b = slice(first, first + together)
        # Padding is skipped on the CPU only: on a GPU, reading the lengths would stall the host.
        used_steps, used_sources = lengths[b].amax(dim=0).tolist() if queries.is_cpu else (steps, sources)
        s, stride = slice(used_sources), max(1, budget // (together * used_sources * width))
        for start in range(0, used_steps, stride):
            t = slice(start, min(start + stride, used_steps))
            yield b, t, s, (queries[b, t, None] + keys[b, None, s]).sigmoid_()


@torch.library.custom_op("hopgraph::additive_scores", mutates_args=())
def additive_scores(queries: Tensor, keys: Tensor, omega: Tensor, lengths: Tensor) -> Tensor:
    """[b, t, d], [b, s, d] and [d] to [b, t, s]. Scores past `lengths` [b, 2] mean nothing: mask them."""
    scores = queries.new_zeros(*queries.shape[:2], keys.size(1))
    for b, t, s, sigmoid in _blocks(queries, keys, lengths):
        scores[b, t, s] = sigmoid.sub_(0.5) @ (2 * omega)
    return scores


@torch.library.custom_op("hopgraph::additive_gradients", mutates_args=())
def _gradients(
    upstream: Tensor, queries: Tensor, keys: Tensor, omega: Tensor, lengths: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    exact = torch.promote_types(omega.dtype, torch.float32)  # bf16 is too coarse to add blocks up in
    by_query, by_key, by_omega = (x.new_zeros(x.shape, dtype=exact) for x in (queries, keys, omega))
    for b, t, s, sigmoid in _blocks(queries, keys, lengths):
        block, tanh = upstream[b, t, s], sigmoid.sub_(0.5).mul_(2)
        by_omega += block.flatten() @ tanh.flatten(0, 2)
        slopes = torch.ops.aten.tanh_backward.grad_input(block[..., None], tanh, grad_input=tanh)
        by_query[b, t] = slopes.sum(dim=2)
        by_key[b, s] += slopes.sum(dim=1)
    return (by_query * omega).type_as(queries), (by_key * omega).type_as(keys), by_omega.type_as(omega)


@additive_scores.register_fake
def _(queries: Tensor, keys: Tensor, omega: Tensor, lengths: Tensor) -> Tensor:
    return queries.new_empty(*queries.shape[:2], keys.size(1))


@_gradients.register_fake
def _(upstream: Tensor, queries: Tensor, keys: Tensor, omega: Tensor, lengths: Tensor) -> tuple[Tensor, ...]:
    return tuple(x.new_empty(x.shape) for x in (queries, keys, omega))


def _save_inputs(ctx: Any, inputs: tuple[Tensor, ...], output: Tensor) -> None:
    ctx.save_for_backward(*inputs)


def _backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
    return *_gradients(upstream, *ctx.saved_tensors), None


additive_scores.register_autograd(_backward, setup_context=_save_inputs)
