"""Rows of unequal length, kept packed so that linear layers never compute on padding.

A compiled step needs fixed shapes, so a layout can be extended with filler. A filler item sits in a masked
cell. A filler row has one unmasked cell, so that no softmax is empty. Filler is computed like anything else,
but no real item's result depends on it.
Shapes: r row, l the longest row, p all items packed end to end, d width.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor


class Ragged(NamedTuple):
    """A layout that converts between packed items [p, ...] and padded rows [r, l, ...]."""

    mask: Tensor  # [r, l], true where there is an item
    cells: Tensor  # [p], each item's index in the flattened [r, l]
    is_real: Tensor  # [p], false for filler

    @classmethod
    def from_lengths(cls, lengths: np.ndarray, size: tuple[int, int, int] | None = None) -> "Ragged":
        """The layout of rows with these lengths. `size` is an optional (r, l, p) to reach with filler."""
        rows, longest, items = size or (len(lengths), lengths.max(), lengths.sum())
        mask = np.zeros((rows, longest), bool)
        mask[: len(lengths)] = np.arange(longest) < lengths[:, None]
        cells = np.flatnonzero(mask)
        is_real = np.arange(items) < len(cells)
        if items > len(cells):
            cells = np.concatenate([cells, np.flatnonzero(~mask)[: items - len(cells)]])
        mask[len(lengths) :, :1] = True
        return cls(*map(torch.from_numpy, (mask, cells, is_real)))

    def concat_columns(self, other: "Ragged") -> "Ragged":
        """Concatenate two layouts along l. When packed, all of this one's items come before `other`'s."""
        left, right = self.mask.size(1), other.mask.size(1)
        cells = torch.cat([self.cells + self.rows() * right, other.cells + (other.rows() + 1) * left])
        return Ragged(
            torch.cat([self.mask, other.mask], dim=1), cells, torch.cat([self.is_real, other.is_real])
        )

    def concat_rows(self, other: "Ragged") -> "Ragged":
        """Concatenate two layouts along r. Both must have the same l."""
        cells = torch.cat([self.cells, other.cells + self.mask.numel()])
        return Ragged(torch.cat([self.mask, other.mask]), cells, torch.cat([self.is_real, other.is_real]))

    def rows(self) -> Tensor:
        return self.cells // self.mask.size(1)

    def positions(self) -> Tensor:
        return self.cells % self.mask.size(1)

    def lengths(self) -> Tensor:
        return self.mask.sum(dim=1)

    def pad(self, packed: Tensor) -> Tensor:
        """[p, ...] to [r, l, ...]. Masked cells hold zeros, or filler."""
        padded = packed.new_zeros(self.mask.numel(), *packed.shape[1:]).index_copy_(0, self.cells, packed)
        return padded.view(*self.mask.shape, *packed.shape[1:])

    def pack(self, padded: Tensor) -> Tensor:
        return padded.flatten(0, 1).index_select(0, self.cells)

    def sum(self, packed: Tensor) -> Tensor:
        """Sum each row's items: [p, d] to [r, d]."""
        sums = packed.new_zeros(self.mask.size(0), packed.size(1))
        return sums.index_add_(0, self.rows(), packed * self.is_real[:, None])

    def mean(self, packed: Tensor) -> Tensor:
        return self.sum(packed) / self.lengths()[:, None]


class Dense(NamedTuple):
    """A layout in which every cell is an item, so that padding and packing are only views."""

    mask: Tensor  # [r, l]

    def lengths(self) -> Tensor:
        return self.mask.sum(dim=1)

    def pad(self, packed: Tensor) -> Tensor:
        return packed.view(*self.mask.shape, *packed.shape[1:])

    def pack(self, padded: Tensor) -> Tensor:
        return padded.flatten(0, 1)


Layout = Ragged | Dense
