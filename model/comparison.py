"""A paired comparison with an earlier evaluation. It finds differences that two separate intervals hide."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import UserError
from ..pipeline.shards import Row
from .metrics import Rouge, summarise


def read_scores(folder: str, rows: Iterable[Row]) -> list[list[float]]:
    """The ROUGE of the folder's answers, for those of `rows` that have a reference."""
    rouge = Rouge()
    expected = [(row["id"], "\n".join(row["answer"])) for row in rows]
    predictions = list(_predictions(Path(folder, "predictions.jsonl")))
    if [(key, reference) for key, reference, _ in predictions] != expected:
        raise UserError(
            f"{folder} answers other examples. Evaluate both with the same --data, --split and --limit."
        )
    return [rouge(reference, answer) for _, reference, answer in predictions if reference]


def compare(scores: list[list[float]], others: list[list[float]], folder: str) -> dict[str, Any]:
    return {"folder": folder, **summarise(np.subtract(scores, others))}


def _predictions(path: Path) -> Iterator[tuple[str, str, str]]:
    try:
        with path.open(encoding="utf-8-sig") as file:
            for line in map(json.loads, filter(str.strip, file)):
                yield line["id"], line["reference"], line["answer"]
    except (FileNotFoundError, NotADirectoryError, ValueError, KeyError, TypeError) as error:
        raise UserError(
            f"{path} is missing or damaged. Give --against a folder that evaluate wrote."
        ) from error
