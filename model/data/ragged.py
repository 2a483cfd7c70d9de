"""Rows of unequal length, kept packed so that linear layers never compute on padding.

Shapes: r row, l the longest row, p all items packed end to end, d width.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor


class Ragged(NamedTuple):
    mask: Tensor  # [r, l], true where there is an item
    cells: Tensor  # [p], each item's place in the flattened [r, l]

    @classmethod
    def from_lengths(cls, lengths: np.ndarray) -> "Ragged":
        mask = np.arange(lengths.max()) < lengths[:, None]
        return cls(torch.from_numpy(mask), torch.from_numpy(np.flatnonzero(mask)))

    def beside(self, other: "Ragged") -> "Ragged":
        """Each row followed by the other's. Packed, all of these items come before all of the other's."""
        left, right = self.mask.size(1), other.mask.size(1)
        cells = [self.cells + self.rows() * right, other.cells + (other.rows() + 1) * left]
        return Ragged(torch.cat([self.mask, other.mask], dim=1), torch.cat(cells))

    def rows(self) -> Tensor:
        return self.cells // self.mask.size(1)

    def positions(self) -> Tensor:
        return self.cells % self.mask.size(1)

    def lengths(self) -> Tensor:
        return self.mask.sum(dim=1)

    def pad(self, packed: Tensor) -> Tensor:
        """[p, ...] to [r, l, ...], with zeros between."""
        padded = packed.new_zeros(self.mask.numel(), *packed.shape[1:]).index_copy_(0, self.cells, packed)
        return padded.view(*self.mask.shape, *packed.shape[1:])

    def pack(self, padded: Tensor) -> Tensor:
        return padded.flatten(0, 1).index_select(0, self.cells)

    def mean(self, packed: Tensor) -> Tensor:
        """[p, d] to [r, d]."""
        sums = packed.new_zeros(self.mask.size(0), packed.size(1)).index_add_(0, self.rows(), packed)
        return sums / self.lengths()[:, None]


class Even(NamedTuple):
    """Rows of one length, for which padding and packing are only views."""

    mask: Tensor  # [r, l], all true

    def lengths(self) -> Tensor:
        return self.mask.sum(dim=1)

    def pad(self, packed: Tensor) -> Tensor:
        return packed.view(*self.mask.shape, *packed.shape[1:])

    def pack(self, padded: Tensor) -> Tensor:
        return padded.flatten(0, 1)


Layout = Ragged | Even
