"""An epoch of training batches, streamed from shards in bounded memory and bucketed by length."""

import os
from collections.abc import Iterator, Sequence
from typing import Any, Protocol

import numpy as np
import torch
from torch.utils.data import DataLoader, IterableDataset, get_worker_info

from ..pipeline.shards import Row, Shard

WINDOW = 16  # shards mixed at a time; sources are often sorted by subject, so one would not do
_LENGTH_JITTER = 0.15  # keeps an example from meeting the same neighbours in every epoch
_MAX_LOADERS = 8


class Batcher(Protocol):
    @property
    def columns(self) -> Sequence[str]: ...

    def featurise(self, row: Row, random: np.random.Generator | None = None) -> Any: ...

    def length(self, features: Any) -> int: ...

    def collate(self, examples: Sequence[Any]) -> Any: ...


class Epoch(IterableDataset):
    """Yields each batch with its number of examples. The batches depend on the seed alone."""

    def __init__(
        self,
        shards: list[Shard],
        batcher: Batcher,
        batch_size: int,
        seed: tuple[int, int],
        left_out: frozenset[str] = frozenset(),
    ) -> None:
        self.batcher, self.batch_size, self.seed, self.left_out = batcher, batch_size, seed, left_out
        order = np.random.default_rng(seed).permutation(len(shards))
        parts = np.array_split(order, -(-len(shards) // WINDOW))
        self.windows = [[shards[index] for index in part] for part in parts]

    def __iter__(self) -> Iterator[tuple[Any, int]]:
        loader = get_worker_info()
        first, stride = (loader.id, loader.num_workers) if loader else (0, 1)
        for index in range(first, len(self.windows), stride):
            yield from self._batches(self.windows[index], np.random.default_rng((*self.seed, index + 1)))

    def _batches(self, shards: list[Shard], random: np.random.Generator) -> Iterator[tuple[Any, int]]:
        examples = [
            self.batcher.featurise(row, random)
            for shard in shards
            for row in shard.read(self.batcher.columns).to_pylist()
            if row["id"] not in self.left_out
        ]
        lengths = np.array([self.batcher.length(example) for example in examples])
        order = np.argsort(lengths * random.lognormal(0, _LENGTH_JITTER, len(lengths)))
        for start in random.permutation(range(0, len(order), self.batch_size)):
            chosen = order[start : start + self.batch_size]
            yield self.batcher.collate([examples[index] for index in chosen]), len(chosen)


def load(epoch: Epoch, device: torch.device) -> DataLoader:
    """For a GPU, other processes prepare batches ahead in pinned memory. A CPU needs its cores to train."""
    if device.type == "cpu":
        return DataLoader(epoch, batch_size=None)
    loaders = min(_MAX_LOADERS, len(epoch.windows), max(1, (os.cpu_count() or 1) - 1))
    # Deep enough to cover the pause while a loader reads its next window.
    return DataLoader(epoch, batch_size=None, num_workers=loaders, pin_memory=True, prefetch_factor=32)
