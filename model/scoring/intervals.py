"""95% intervals of a system's scores."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

RESAMPLES = 1_000


def summarise(scores: ArrayLike, names: Sequence[str]) -> dict[str, Any]:
    """The mean of each column of `scores` [example, name], with a 95% bootstrap interval over examples."""
    table, random = np.array(scores), np.random.default_rng(0)
    resampled = [table[random.integers(len(table), size=len(table))].mean(axis=0) for _ in range(RESAMPLES)]
    intervals = np.percentile(resampled, [2.5, 97.5], axis=0).T
    return {
        **dict(zip(names, table.mean(axis=0).round(2).tolist(), strict=True)),
        "intervals": dict(zip(names, intervals.round(2).tolist(), strict=True)),
    }


def summarise_seeds(scores: np.ndarray, names: Sequence[str]) -> dict[str, Any]:
    """Like `summarise`, for `scores` [seed, example, name]. The intervals cover both seeds and examples.

    A bootstrap over three seeds would understate their spread. So a Student's t margin is computed over the
    seeds and another over the examples, and the two are added in quadrature.
    """
    from scipy.special import stdtrit  # imported here, so that `evaluate` needs no scipy

    def margin_of(means: np.ndarray) -> np.ndarray:
        if (count := len(means)) == 1:
            return np.zeros(len(names))
        return stdtrit(count - 1, 0.975) * means.std(axis=0, ddof=1) / count**0.5

    means = scores.mean(axis=(0, 1))
    margin = np.hypot(margin_of(scores.mean(axis=1)), margin_of(scores.mean(axis=0)))
    intervals = np.column_stack([means - margin, means + margin])
    return {
        **dict(zip(names, means.round(2).tolist(), strict=True)),
        "intervals": dict(zip(names, intervals.round(2).tolist(), strict=True)),
    }
