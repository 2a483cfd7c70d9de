"""ROUGE F1 by rouge-score, with stemming, and bootstrap intervals. Scores run from 0 to 100."""

from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np
from rouge_score.rouge_scorer import RougeScorer

from ..stems import stems

ROUGE_TYPES = ("rouge1", "rouge2", "rougeL", "rougeLsum")
RESAMPLES = 1_000


class Rouge:
    def __init__(self, types: Sequence[str] = ROUGE_TYPES) -> None:
        self.types = types
        self.scorer = RougeScorer(types, tokenizer=SimpleNamespace(tokenize=stems))

    def __call__(self, reference: str, answer: str) -> list[float]:
        """Both texts have one sentence a line, which is what rougeLsum goes by."""
        scores = self.scorer.score(reference, answer)
        return [100 * scores[name].fmeasure for name in self.types]


def summarise(scores: Sequence[Sequence[float]]) -> dict[str, Any]:
    """From [example, ROUGE type] to means and 95% percentile intervals, resampling the examples."""
    table, random = np.array(scores), np.random.default_rng(0)
    resampled = [table[random.integers(len(table), size=len(table))].mean(axis=0) for _ in range(RESAMPLES)]
    intervals = np.percentile(resampled, [2.5, 97.5], axis=0).T
    return {
        **dict(zip(ROUGE_TYPES, table.mean(axis=0).round(2).tolist(), strict=True)),
        "intervals": dict(zip(ROUGE_TYPES, intervals.round(2).tolist(), strict=True)),
    }
