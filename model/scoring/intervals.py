"""95% intervals of a system's scores."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

RESAMPLES = 1_000


def summarise(scores: ArrayLike, names: Sequence[str]) -> dict[str, Any]:
    """From [example, name] to means and 95% percentile intervals, resampling the examples."""
    table, random = np.array(scores), np.random.default_rng(0)
    resampled = [table[random.integers(len(table), size=len(table))].mean(axis=0) for _ in range(RESAMPLES)]
    intervals = np.percentile(resampled, [2.5, 97.5], axis=0).T
    return {
        **dict(zip(names, table.mean(axis=0).round(2).tolist(), strict=True)),
        "intervals": dict(zip(names, intervals.round(2).tolist(), strict=True)),
    }


def summarise_seeds(scores: np.ndarray, names: Sequence[str]) -> dict[str, Any]:
    """As `summarise`, from [seed, example, name]. An interval allows for other seeds and other examples.

    Resampling three seeds would understate their spread, so each of the two errors is Student's.
    """
    from scipy.special import stdtrit  # here, so that `evaluate` needs no scipy

    def error(means: np.ndarray) -> np.ndarray:
        if (count := len(means)) == 1:
            return np.zeros(len(names))
        return stdtrit(count - 1, 0.975) * means.std(axis=0, ddof=1) / count**0.5

    means, half = scores.mean(axis=(0, 1)), np.hypot(error(scores.mean(axis=1)), error(scores.mean(axis=0)))
    intervals = np.column_stack([means - half, means + half])
    return {
        **dict(zip(names, means.round(2).tolist(), strict=True)),
        "intervals": dict(zip(names, intervals.round(2).tolist(), strict=True)),
    }
