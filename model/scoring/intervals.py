"""Bootstrap intervals of a system's scores, and of its paired differences from an earlier evaluation."""

import json
from collections.abc import Iterable, Iterator, Sequence
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ...errors import UserError
from ...pipeline.row import Row
from ..prediction import Evidence, Prediction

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


def paired_differences(scores: ArrayLike, others: ArrayLike, names: Sequence[str]) -> dict[str, Any]:
    """Pairing finds differences that two separate intervals hide."""
    return summarise(np.subtract(scores, others), names)


def read_predictions(folder: str, rows: Iterable[Row]) -> Iterator[tuple[Row, Prediction]]:
    """Those of an earlier evaluation, which must be of the same `rows`."""
    for row, earlier in zip_longest(rows, _predictions(Path(folder, "predictions.jsonl"))):
        if (
            not row
            or not earlier
            or (earlier["id"], earlier["reference"]) != (row["id"], "\n".join(row["answer"]))
        ):
            raise UserError(
                f"{folder} answers other examples. Evaluate both with the same --data, --split and --limit."
            )
        yield row, earlier


def _predictions(path: Path) -> Iterator[Prediction]:
    try:
        with path.open(encoding="utf-8-sig") as file:
            for line in map(json.loads, filter(str.strip, file)):
                facts: list[Evidence] = [
                    {"title": fact["title"], "paragraph": fact["paragraph"], "sentence": fact["sentence"]}
                    for fact in line.get("evidence", [])
                ]
                yield {
                    "id": line["id"],
                    "reference": line["reference"],
                    "answer": line["answer"],
                    "evidence": facts,
                }
    except (FileNotFoundError, NotADirectoryError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise UserError(
            f"{path} is missing or damaged. Give --against a folder that evaluate wrote."
        ) from error
