"""`evaluate --against`: how an evaluation differs from an earlier one of the same examples."""

import json
from collections.abc import Iterable, Iterator, Sequence
from itertools import zip_longest
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from ...errors import UserError
from ...pipeline.row import Row
from ..prediction import Evidence, Prediction
from .intervals import summarise

EXAMPLES_SHOWN = 3  # how many of the largest gains are listed, and how many of the largest losses


class Scorecard(Protocol):
    @property
    def names(self) -> Sequence[str]: ...

    def score(self, row: Row, prediction: Prediction) -> list[float] | None: ...


class Comparison:
    """Paired differences between this evaluation's scores and those of the evaluation in `folder`.

    Pairing by example finds differences that two separate intervals would hide.
    """

    def __init__(self, folder: str, rows: Iterable[Row], scorecard: Scorecard) -> None:
        """Score the earlier predictions now, so that a mismatch with `rows` is refused before any work."""
        self.folder, self.scorecard = folder, scorecard
        self.earlier: list[tuple[list[float] | None, str]] = []  # each example's scores and answer
        for row, earlier in zip_longest(rows, _read_predictions(Path(folder, "predictions.jsonl"))):
            if (
                not row
                or not earlier
                or (earlier["id"], earlier["reference"]) != (row["id"], "\n".join(row["answer"]))
            ):
                raise UserError(
                    f"{folder} answers other examples. "
                    "Evaluate both with the same --data, --split and --limit."
                )
            self.earlier.append((scorecard.score(row, earlier), earlier["answer"]))
        self.settings = _read_settings(Path(folder, "metrics.json"))
        self.differences: list[np.ndarray] = []
        self.changed: list[dict[str, Any]] = []
        self._remaining = iter(self.earlier)

    def add(self, row: Row, prediction: Prediction) -> None:
        """Compare one new prediction with the earlier one. Call this in the order of the rows."""
        before, earlier_answer = next(self._remaining)
        after = self.scorecard.score(row, prediction)
        if before is None or after is None:
            return
        self.differences.append(np.subtract(after, before))
        names = list(self.scorecard.names)
        ranked_by = [names.index(name) for name in ("rouge1", "f1", "sp_f1") if name in names]
        if change := round(float(self.differences[-1][ranked_by].mean()), 2):
            texts = {"question": row["question"], "before": earlier_answer, "after": prediction["answer"]}
            self.changed.append({"id": row["id"], "change": change, **texts})

    def finish(self, settings: dict[str, Any]) -> dict[str, Any]:
        """Return the `against` entry of metrics.json. `settings` are those of the new evaluation."""
        if not self.differences:
            return {}
        best_first = sorted(self.changed, key=lambda example: -example["change"])
        differing = None if self.settings is None else _differing_settings(self.settings, settings)
        return {
            "against": {
                "folder": self.folder,
                **summarise(self.differences, self.scorecard.names),
                "settings": differing,
                "changed": len(self.changed),
                "gained_most": [example for example in best_first[:EXAMPLES_SHOWN] if example["change"] > 0],
                "lost_most": [
                    example for example in best_first[::-1][:EXAMPLES_SHOWN] if example["change"] < 0
                ],
            }
        }


def _differing_settings(before: dict[str, Any], after: dict[str, Any]) -> dict[str, list[Any]]:
    """Each setting that differs, with both values. Between a run and a baseline, only `system` is listed."""
    are_runs = "seed" in before and "seed" in after
    names = list(before | after) if are_runs or before.get("system") == after["system"] else ["system"]
    return {
        name: [before.get(name), after.get(name)] for name in names if before.get(name) != after.get(name)
    }


def _read_settings(path: Path) -> dict[str, Any] | None:
    try:
        return dict(json.loads(path.read_bytes())["settings"])
    except (OSError, ValueError, KeyError, TypeError):
        return None


def _read_predictions(path: Path) -> Iterator[Prediction]:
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
