"""An epoch of training batches, streamed from shards in bounded memory and bucketed by length."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import numpy as np
import pyarrow as pa
import torch
from torch.utils.data import DataLoader, IterableDataset, get_worker_info

from ...pipeline.shards import Row, Shard

WINDOW = 16  # shards mixed at a time; sources are often sorted by subject, so one would not do
_LENGTH_JITTER = 0.15  # keeps an example from meeting the same neighbours in every epoch
_MAX_LOADERS = 8


class Batcher(Protocol):
    @property
    def columns(self) -> Sequence[str]: ...

    def lengths(self, rows: pa.Table) -> np.ndarray:
        """In any unit, and roughly. It has to be much cheaper than `featurise`."""

    def featurise(self, row: Row, random: np.random.Generator | None = None) -> Any: ...

    def collate(self, examples: Sequence[Any]) -> Any: ...


class Portion(NamedTuple):
    """One device's part of a batch."""

    batch: Any
    share: float  # of the whole batch's examples
    examples: int  # in the whole batch
    window: int


@dataclass(frozen=True)
class Epoch(IterableDataset):
    """The batches depend on the seed alone. Every device plans the same ones, and builds its own part."""

    shards: list[Shard]
    batcher: Batcher
    batch_size: int
    seed: tuple[int, int]
    left_out: frozenset[str] = frozenset()
    used: Mapping[int, int] = field(default_factory=dict)  # batches of each window, when resuming
    rank: int = 0
    devices: int = 1

    def windows(self) -> list[np.ndarray]:
        order = np.random.default_rng(self.seed).permutation(len(self.shards))
        return np.array_split(order, -(-len(order) // WINDOW))

    def __iter__(self) -> Iterator[Portion]:
        loader = get_worker_info()
        first, stride = (loader.id, loader.num_workers) if loader else (0, 1)
        for window, shards in list(enumerate(self.windows()))[first::stride]:
            yield from self._portions(window, [self.shards[index] for index in shards])

    def _portions(self, window: int, shards: list[Shard]) -> Iterator[Portion]:
        table = pa.concat_tables(shard.read(self.batcher.columns) for shard in shards)
        table = table.filter([key not in self.left_out for key in table["id"].to_pylist()]).combine_chunks()
        if not len(table):
            return
        random = np.random.default_rng((*self.seed, window + 1))
        order = np.argsort(self.batcher.lengths(table) * random.lognormal(0, _LENGTH_JITTER, len(table)))
        for start in random.permutation(range(0, len(order), self.batch_size))[self.used.get(window, 0) :]:
            whole = order[start : start + self.batch_size]
            own = whole[self.rank :: self.devices]
            built = own if len(own) else whole[:1]  # a device with no part still has to take the step
            examples = [
                self.batcher.featurise(row, np.random.default_rng((*self.seed, window + 1, index + 1)))
                for index, row in zip(built, table.take(built).to_pylist(), strict=True)
            ]
            yield Portion(self.batcher.collate(examples), len(own) / len(whole), len(whole), window)


def load(epoch: Epoch, device: torch.device) -> DataLoader:
    """For a GPU, other processes prepare batches ahead in pinned memory. A CPU needs its cores to train."""
    if device.type == "cpu":
        return DataLoader(epoch, batch_size=None)
    # The number of loaders sets the order of the batches, so it must not depend on the machine.
    loaders = min(_MAX_LOADERS, len(epoch.windows()))
    return DataLoader(epoch, batch_size=None, num_workers=loaders, pin_memory=True, prefetch_factor=8)
