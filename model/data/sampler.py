"""Chooses each step's examples from the seed and the number of examples seen, so that runs can resume."""

from collections.abc import Callable, Iterator
from itertools import count
from typing import NamedTuple

import numpy as np

_LENGTH_JITTER = 0.15  # noise on the lengths, so that the batches differ from epoch to epoch


class GlobalBatch(NamedTuple):
    examples: np.ndarray  # as indexes, for all ranks together
    seen: int  # the number of examples in all earlier steps


def sample(lengths: np.ndarray, batch_size: int, seed: int, seen: int = 0) -> Iterator[GlobalBatch]:
    """Yield batches of examples of similar length, epoch after epoch, starting after `seen` examples."""
    for epoch in count(seen // len(lengths)):
        random, skipped = np.random.default_rng((seed, epoch)), seen % len(lengths)
        order = np.argsort(lengths * random.lognormal(0, _LENGTH_JITTER, len(lengths)), kind="stable")
        for start in random.permutation(range(0, len(order), batch_size)):
            whole = order[start : start + batch_size]
            examples, skipped = whole[skipped:], max(0, skipped - len(whole))
            if len(examples):
                yield GlobalBatch(examples, seen)
                seen += len(examples)


def micro_batches(
    examples: np.ndarray, sizes: np.ndarray, fits: Callable[[np.ndarray], bool]
) -> list[np.ndarray]:
    """Halve a batch by length until `fits` accepts each part. A single example is always accepted."""
    if len(examples) == 1 or fits(sizes[examples]):
        return [examples]
    halves = np.array_split(examples[sizes[examples, 0].argsort(kind="stable")], 2)
    return [part for half in halves for part in micro_batches(half, sizes, fits)]


def sorted_batches(
    examples: np.ndarray, sizes: np.ndarray, batch_size: int, fits: Callable[[np.ndarray], bool]
) -> Iterator[np.ndarray]:
    """Batches for inference, which hold each of `examples` once, sorted by length."""
    order = examples[sizes[examples, 0].argsort(kind="stable")]
    for start in range(0, len(order), batch_size):
        yield from micro_batches(order[start : start + batch_size], sizes, fits)
