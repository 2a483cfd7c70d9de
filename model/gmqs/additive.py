"""The additive scores ωᵀ tanh(key + query) of eq. 22, 24 and 26, for every query and key.

Written plainly this stores a [b, t, s, d] tensor: 3 GB at the paper's sizes. There are two implementations
here, `Fused` and `Blockwise`. Neither stores that tensor, and both compute it again in the backward pass.
Shapes: b example, t query, s key, a packed queries, w packed keys, d width.
"""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from ..data.ragged import Layout, Ragged

# Elements in a block. On a CPU a block should fit in the cache. On a GPU, large blocks mean few kernels.
_CPU_BLOCK, _GPU_BLOCK = 1 << 19, 1 << 27


def additive_scores(queries: Tensor, keys: Tensor, omega: Tensor, steps: Layout, sources: Layout) -> Tensor:
    """Scores [b, t, s] from queries [b, t, d], keys [b, s, d] and ω [d].

    `steps` and `sources` are the layouts of the queries and the keys. Scores at padding are undefined.
    """
    if torch.compiler.is_compiling():
        assert isinstance(steps, Ragged)
        assert isinstance(sources, Ragged)
        # Without `checkpoint`, the compiler may choose to store the gathered keys for the backward pass.
        return checkpoint(Fused.apply, queries, keys, omega, steps.cells, sources.cells, use_reentrant=False)
    lengths = torch.stack([steps.lengths(), sources.lengths()], dim=1)
    dtype = omega.dtype if queries.is_cpu else queries.dtype  # a CPU's blocks are in cache, and stay fp32
    with torch.autocast("cpu", enabled=False):
        return Blockwise.apply(queries.to(dtype), keys.to(dtype), omega.to(dtype), lengths).type_as(omega)


class Fused(torch.autograd.Function):
    """The implementation for torch.compile, which fuses each sum and the tanh inside it into one kernel.

    Padded queries are skipped in the sums over keys, and padded keys in the sum over queries. Each sum
    writes key + query in a different way, because the compiler may store a tanh that two sums share.
    """

    @staticmethod
    def forward(
        ctx: Any, queries: Tensor, keys: Tensor, omega: Tensor, steps: Tensor, sources: Tensor
    ) -> Tensor:
        ctx.save_for_backward(queries, keys, omega, steps, sources)
        query, key = _pairs(queries, steps, keys)
        return _padded(((query + key).tanh() * omega).sum(dim=2), steps, queries)

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        queries, keys, omega, steps, sources = ctx.saved_tensors

        def gradient(side: Tensor, cells: Tensor, other: Tensor, upstream: Tensor) -> Tensor:
            items, rows = _pairs(side, cells, other)
            slopes = 1 - (-items - rows).tanh().square()
            sums = (upstream.flatten(0, 1)[cells, :, None] * slopes).sum(dim=1) * omega
            return _padded(sums.type_as(side), cells, side)

        query, key = _pairs(queries, steps, keys)
        omega_grad = (upstream.flatten(0, 1)[steps, :, None] * (key + query).tanh()).sum(dim=1).sum(dim=0)
        key_grad = gradient(keys, sources, queries, upstream.mT)
        return gradient(queries, steps, keys, upstream), key_grad, omega_grad, None, None


def _pairs(side: Tensor, cells: Tensor, other: Tensor) -> tuple[Tensor, Tensor]:
    """The items of `side` at `cells`, [a, 1, d], in at least fp32, and their rows of `other`, [a, s, d]."""
    exact = torch.promote_types(side.dtype, torch.float32)
    return side.flatten(0, 1)[cells, None].to(exact), other[cells // side.size(1)]


def _padded(packed: Tensor, cells: Tensor, like: Tensor) -> Tensor:
    padded = packed.new_zeros(like.size(0) * like.size(1), packed.size(1)).index_copy(0, cells, packed)
    return padded.unflatten(0, like.shape[:2])


class Blockwise(torch.autograd.Function):
    """The eager implementation, which computes one block of scores at a time.

    `lengths` [b, 2] holds each example's number of queries and number of keys.
    """

    @staticmethod
    def forward(ctx: Any, queries: Tensor, keys: Tensor, omega: Tensor, lengths: Tensor) -> Tensor:
        ctx.save_for_backward(queries, keys, omega, lengths)
        scores = queries.new_zeros(*queries.shape[:2], keys.size(1))
        for b, t, s, tanh in _blocks(queries, keys, lengths):
            scores[b, t, s] = tanh @ omega
        return scores

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        queries, keys, omega, lengths = ctx.saved_tensors
        exact = torch.promote_types(omega.dtype, torch.float32)  # bf16 is too coarse to add blocks up in
        query_grad, key_grad, omega_grad = (x.new_zeros(x.shape, dtype=exact) for x in (queries, keys, omega))
        for b, t, s, tanh in _blocks(queries, keys, lengths):
            block = upstream[b, t, s]
            omega_grad += block.flatten() @ tanh.flatten(0, 2)
            slopes = torch.ops.aten.tanh_backward.grad_input(block[..., None], tanh, grad_input=tanh)
            query_grad[b, t] = slopes.sum(dim=2)
            key_grad[b, s] += slopes.sum(dim=1)
        query_grad, key_grad = (query_grad * omega).type_as(queries), (key_grad * omega).type_as(keys)
        return query_grad, key_grad, omega_grad.type_as(omega), None


def _blocks(queries: Tensor, keys: Tensor, lengths: Tensor) -> Iterator[tuple[slice, slice, slice, Tensor]]:
    """Yields each block's slices of the examples, the queries and the keys, and its tanh(query + key)."""
    (examples, steps, width), sources = queries.shape, keys.size(1)
    budget = _CPU_BLOCK if queries.is_cpu else _GPU_BLOCK
    by_sigmoid = _has_slow_tanh(queries)
    if by_sigmoid:
        queries, keys = 2 * queries, 2 * keys
    together = max(1, budget // (steps * sources * width))
    for first in range(0, examples, together):
        b = slice(first, first + together)
        # Padding is skipped on the CPU only: on a GPU, reading the lengths would stall the host.
        used_steps, used_sources = lengths[b].amax(dim=0).tolist() if queries.is_cpu else (steps, sources)
        s, stride = slice(used_sources), max(1, budget // (together * used_sources * width))
        for start in range(0, used_steps, stride):
            t = slice(start, min(start + stride, used_steps))
            sums = queries[b, t, None] + keys[b, None, s]
            yield b, t, s, sums.sigmoid_().mul_(2).sub_(1) if by_sigmoid else sums.tanh_()


def _has_slow_tanh(tensor: Tensor) -> bool:
    """Whether to compute tanh(x) as 2σ(2x) - 1, which is several times as fast on a CPU.

    That form needs fp32, which the blocks on a CPU always have.
    """
    return tensor.is_cpu
