"""Initial weights that depend on the seed and on a part's name, and not on which other parts there are.

With one stream of random numbers, leaving a part out would change every weight drawn after it. An ablation
would then measure another seed, and not the part.
"""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from ..pipeline.example import stable_hash


@contextmanager
def seeded_by(name: str) -> Iterator[None]:
    """Runs the block with a random seed derived from the current seed and `name`. Blocks may be nested."""
    seed = stable_hash(f"{torch.initial_seed()} {name}", "weights")
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield
