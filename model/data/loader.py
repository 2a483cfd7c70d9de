"""Encodes shards as cached arrays, and builds from them the batches of one rank (training process)."""

import signal
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset
from tqdm import tqdm

from ...errors import UserError
from ...pipeline.row import Row
from ...pipeline.shards import Shard
from ..devices import Packed
from .arrays import Arrays, Columns, Example, cached_arrays
from .sampler import GlobalBatch, micro_batches, sample
from .splits import kept_rows

GPU_WORKERS = 3  # processes that prepare batches for each GPU. A CPU needs its cores to train.
_SHARDS_PER_WORKER = 4  # with fewer, starting a worker costs more time than it saves
_PLANNED_STEPS = 4_000  # steps whose batches `Batcher.plan` is shown


class Batcher(ABC):
    """Turns rows into a model's batches. It is kept apart from the network, so that workers can copy it."""

    columns: Sequence[str]  # the shard columns that `encode` reads
    key: Any  # the cache key: everything besides the row that `encode` depends on, as a JSON value

    @abstractmethod
    def encode(self, row: Row) -> Example:
        """Encode a row as named arrays.

        The array "size" has the shape [1, measure], and holds the measures that `fits` is given. The first
        is the example's length, by which batches are bucketed.
        """

    @abstractmethod
    def training_batch(self, examples: Columns, random: np.random.Generator) -> tuple:
        """Collate examples into a named tuple of tensors, which may be nested."""

    def fits(self, sizes: np.ndarray) -> bool:
        """Whether examples of these sizes may go through the network at once."""
        return True

    def plan(self, sizes: np.ndarray, batches: Iterable[np.ndarray]) -> None:  # noqa: B027
        """An optional hook before training. It gets every example's size, and the first micro-batches."""


def encode_shards(shards: list[Shard], left_out: frozenset[str], batcher: Batcher, cores: int) -> Arrays:
    """Encode the rows whose ids are not `left_out`, or open their arrays if they are cached."""

    def examples() -> Generator[Example, None, None]:
        # Only Linux forks its workers. Elsewhere, each worker would run the user's script again.
        workers = min(cores, len(shards) // _SHARDS_PER_WORKER) if sys.platform == "linux" else 0
        encode = partial(_encode_shard, left_out, batcher)
        with closing(_parallel_map(encode, shards, workers if workers > 1 else 0)) as encoded:
            yield from chain.from_iterable(
                tqdm(encoded, "Making arrays", len(shards), unit=" shards", delay=1)
            )

    key = [[shard.sha256 for shard in shards], sorted(left_out), type(batcher).__name__, batcher.key]
    with closing(examples()) as encoded:
        return cached_arrays(key, encoded)


def _encode_shard(left_out: frozenset[str], batcher: Batcher, shard: Shard) -> list[Example]:
    return list(map(batcher.encode, kept_rows(shard, list({"id", *batcher.columns}), left_out)))


class LocalBatch(NamedTuple):
    """One rank's part of a step."""

    parts: list[tuple[Any, float]]  # micro-batches, each with its share of the step's examples
    examples: int  # the number in the whole step, over all ranks


@dataclass(frozen=True, kw_only=True)
class Loader:
    """Every rank samples the same global batches, and builds its own part of each."""

    arrays: Arrays
    batcher: Batcher
    batch_size: int
    seed: int
    rank: int = 0
    world_size: int = 1

    def __post_init__(self) -> None:
        first = islice(self._sample(0), _PLANNED_STEPS)
        parts = (part for batch in first for part in self._split(batch.examples[:: self.world_size]))
        self.batcher.plan(self.arrays.sizes, parts)

    def batches(self, device: torch.device, seen: int = 0) -> Generator[LocalBatch, None, None]:
        """Yield batches endlessly, starting after `seen` examples. Workers do not affect their order."""
        workers = loader_workers(device)
        build = partial(self._build, is_packed=bool(workers))
        with closing(_parallel_map(build, self._sample(seen), workers, pin=device.type == "cuda")) as built:
            for parts, examples in built:
                yield LocalBatch(
                    [(part.to(device) if workers else part, share) for part, share in parts], examples
                )

    def _sample(self, seen: int) -> Iterator[GlobalBatch]:
        return sample(self.arrays.sizes[:, 0], self.batch_size, self.seed, seen)

    def _split(self, examples: np.ndarray) -> list[np.ndarray]:
        return micro_batches(examples, self.arrays.sizes, self.batcher.fits)

    def _build(self, whole: GlobalBatch, is_packed: bool) -> LocalBatch:
        local, parts = whole.examples[self.rank :: self.world_size], []
        random = np.random.default_rng((self.seed, whole.seen, self.rank, 1))
        # A rank with no example of its own still has to take the step. It runs one, with weight 0.
        for examples in self._split(local if len(local) else whole.examples[:1]):
            batch = self.batcher.training_batch(self.arrays.take(examples), random)
            share = len(examples) / len(whole.examples) if len(local) else 0
            parts.append((Packed(batch) if is_packed else batch, share))
        return LocalBatch(parts, len(whole.examples))


def loader_workers(device: torch.device) -> int:
    return 0 if device.type == "cpu" else GPU_WORKERS


@dataclass(frozen=True)
class _FunctionDataset(Dataset):
    """Lets a DataLoader call `function` on whatever its sampler yields."""

    function: Callable[[Any], Any]

    def __getitem__(self, item: Any) -> Any:
        try:
            return self.function(item)
        except UserError as error:  # if it were raised, DataLoader would add a traceback to its message
            return error


def _identity(result: Any) -> Any:
    return result


def _parallel_map(function: Callable, items: Iterable, workers: int, pin: bool = False) -> Generator:
    """Like `map`, but in `workers` processes if that is not 0. The results keep their order."""
    if not workers:
        yield from map(function, items)
        return
    options: dict[str, Any] = {"num_workers": workers, "pin_memory": pin, "prefetch_factor": 4}
    # Without its own generator, DataLoader would draw a number from the global random state.
    options |= {"sampler": items, "collate_fn": _identity, "generator": torch.Generator()}
    # torchrun and job schedulers signal every process. Workers inherit this signal mask, so they stay alive
    # until the main process has saved a checkpoint.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, (signal.SIGINT, signal.SIGTERM))
    try:
        results: Any = iter(DataLoader(_FunctionDataset(function), batch_size=None, **options))
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    try:
        for result in results:
            if isinstance(result, UserError):
                raise result
            yield result
    finally:
        results._shutdown_workers()  # at exit Python would send SIGTERM, which the workers block
