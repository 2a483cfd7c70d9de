"""Softmax and sum over the rows that share a segment id, natively or by torch-scatter.

Shapes: e row, s segment.
"""

import torch
from torch import Tensor

from ...errors import UserError


class NativeSegments:
    def sum(self, values: Tensor, segments: Tensor, count: int) -> Tensor:
        """Sums the rows [e, ...] of each segment, to [s, ...]. `segments` [e] has ids under `count`."""
        return values.new_zeros(count, *values.shape[1:]).index_add_(0, segments, values)

    def softmax(self, scores: Tensor, segments: Tensor, count: int) -> Tensor:
        """Normalises `scores` [e, head] over the rows of each segment."""
        peaks = scores.new_full((count, scores.size(1)), -torch.inf)
        peaks.scatter_reduce_(0, segments[:, None].expand_as(scores), scores.detach(), "amax")
        exponentials = (scores - peaks.index_select(0, segments)).exp()
        return exponentials / self.sum(exponentials, segments, count).index_select(0, segments)


class TorchScatterSegments:
    def __init__(self) -> None:
        try:
            import torch_scatter
        except ImportError as error:
            raise UserError(
                "torch-scatter is not installed. Run `make torch-scatter`, or use --scatter native."
            ) from error
        self._sum, self._softmax = torch_scatter.scatter_sum, torch_scatter.scatter_softmax

    def sum(self, values: Tensor, segments: Tensor, count: int) -> Tensor:
        return self._sum(values, segments, dim=0, dim_size=count)

    def softmax(self, scores: Tensor, segments: Tensor, count: int) -> Tensor:
        return self._softmax(scores, segments, dim=0, dim_size=count)


def segment_operations(backend: str) -> NativeSegments | TorchScatterSegments:
    return TorchScatterSegments() if backend == "torch-scatter" else NativeSegments()
