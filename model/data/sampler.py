"""Which examples each step takes. That follows from the seed and the number of examples seen so far."""

from collections.abc import Callable, Iterator
from itertools import count
from typing import NamedTuple

import numpy as np

_LENGTH_JITTER = 0.15  # keeps an example from meeting the same neighbours in every epoch


class GlobalBatch(NamedTuple):
    examples: np.ndarray  # as indexes, for all ranks together
    seen: int  # examples in the run before it


def sample(lengths: np.ndarray, batch_size: int, seed: int, seen: int = 0) -> Iterator[GlobalBatch]:
    """Batches of similar lengths, epoch after epoch, from the place after `seen` examples."""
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
    """`examples`, halved by length until `fits` accepts each part's `sizes`. One example always passes."""
    if len(examples) == 1 or fits(sizes[examples]):
        return [examples]
    halves = np.array_split(examples[sizes[examples, 0].argsort(kind="stable")], 2)
    return [part for half in halves for part in micro_batches(half, sizes, fits)]


def sorted_batches(
    examples: np.ndarray, sizes: np.ndarray, batch_size: int, fits: Callable[[np.ndarray], bool]
) -> Iterator[np.ndarray]:
    """For answering: each of `examples` once, with others of similar length."""
    order = examples[sizes[examples, 0].argsort(kind="stable")]
    for start in range(0, len(order), batch_size):
        yield from micro_batches(order[start : start + batch_size], sizes, fits)
