"""The additive scores ωᵀ tanh(key + query) of eq. 22, 24 and 26, for every query and key.

Written plainly this stores a [b, t, s, d] tensor: 3 GB at the paper's sizes. Neither form here stores it.
Both compute it again in the backward pass.
Shapes: b example, t query, s key, a packed queries, w packed keys, d width.
"""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from ..data.ragged import Layout, Ragged

# Elements in a block. A CPU wants it to stay in cache, and a GPU wants few kernels.
_CPU_BLOCK, _GPU_BLOCK = 1 << 19, 1 << 27


def additive_scores(queries: Tensor, keys: Tensor, omega: Tensor, steps: Layout, sources: Layout) -> Tensor:
    """[b, t, d], [b, s, d] and [d] to [b, t, s]. Scores in the layouts' masked cells mean nothing."""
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
    """For the compiler, which makes one kernel of each sum, with the tanh inside it.

    Padded queries are skipped in the sums over keys, and padded keys in the sum over queries. Each sum
    spells key + query in its own way, because the compiler may store a tanh that two sums share.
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
        by_omega = (upstream.flatten(0, 1)[steps, :, None] * (key + query).tanh()).sum(dim=1).sum(dim=0)
        by_key = gradient(keys, sources, queries, upstream.mT)
        return gradient(queries, steps, keys, upstream), by_key, by_omega, None, None


def _pairs(side: Tensor, cells: Tensor, other: Tensor) -> tuple[Tensor, Tensor]:
    """Each of `side`'s items, [a, 1, d], and its example's row of `other`, [a, s, d]. In fp32, or finer."""
    exact = torch.promote_types(side.dtype, torch.float32)
    return side.flatten(0, 1)[cells, None].to(exact), other[cells // side.size(1)]


def _padded(packed: Tensor, cells: Tensor, like: Tensor) -> Tensor:
    padded = packed.new_zeros(like.size(0) * like.size(1), packed.size(1)).index_copy(0, cells, packed)
    return padded.unflatten(0, like.shape[:2])


class Blockwise(torch.autograd.Function):
    """Without the compiler: a block at a time. `lengths` [b, 2] are each example's queries and keys."""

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
        by_query, by_key, by_omega = (x.new_zeros(x.shape, dtype=exact) for x in (queries, keys, omega))
        for b, t, s, tanh in _blocks(queries, keys, lengths):
            block = upstream[b, t, s]
            by_omega += block.flatten() @ tanh.flatten(0, 2)
            slopes = torch.ops.aten.tanh_backward.grad_input(block[..., None], tanh, grad_input=tanh)
            by_query[b, t] = slopes.sum(dim=2)
            by_key[b, s] += slopes.sum(dim=1)
        by_query, by_key = (by_query * omega).type_as(queries), (by_key * omega).type_as(keys)
        return by_query, by_key, by_omega.type_as(omega), None


def _blocks(queries: Tensor, keys: Tensor, lengths: Tensor) -> Iterator[tuple[slice, slice, slice, Tensor]]:
    """The examples, queries and keys of each block, and its tanh."""
    (examples, steps, width), sources = queries.shape, keys.size(1)
    budget = _CPU_BLOCK if queries.is_cpu else _GPU_BLOCK
    if by_sigmoid := _has_slow_tanh(queries):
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
    """On a CPU, 2σ(2x) - 1 is several times as quick. It needs fp32, which a CPU's blocks have."""
    return tensor.is_cpu
