"""`evaluate`'s page: the scores, the learning curves, and the best and worst examples."""

from collections.abc import Iterator
from itertools import product
from typing import Any, NamedTuple

from ..model.prediction import Prediction
from ..model.scoring.hotpotqa import MEASURES, PARTS
from ..model.scoring.rouge import ROUGE_TYPES
from .pages import render
from .scores import remarks, scores_by_group, scores_by_system

EXAMPLES_SHOWN = 5  # how many of the best examples are shown, and how many of the worst
_CURVES = {"loss": "training loss", "dev": "dev score"}

Log = list[dict[str, Any]]


class Extremes:
    """Keeps the highest-scoring and the lowest-scoring predictions seen so far."""

    def __init__(self) -> None:
        self.kept: list[tuple[float, Prediction]] = []  # best first

    def add(self, score: float, prediction: Prediction) -> None:
        self.kept.append((score, prediction))
        self.kept.sort(key=lambda pair: -pair[0])
        del self.kept[EXAMPLES_SHOWN:-EXAMPLES_SHOWN]


class Curve(NamedTuple):
    title: str
    points: list[tuple[float, float]]  # step and value, both scaled to run from 0 to 1
    last_step: int
    lowest: float
    highest: float


def evaluation_page(metrics: dict[str, Any], log: Log, extremes: Extremes) -> str:
    is_rouge = "by_type" not in metrics
    table_rows = _rouge_rows if is_rouge else _hotpot_rows
    half = (len(extremes.kept) + 1) // 2
    return render(
        "evaluation",
        metrics=metrics,
        columns=ROUGE_TYPES if is_rouge else MEASURES,
        rows=list(table_rows(metrics)) if metrics["scored"] else [],
        remarks=remarks(metrics),
        curves=list(_curves(log)),
        ranked_by="ROUGE-1" if is_rouge else "joint F1",
        examples={"Best": extremes.kept[:half], "Worst": extremes.kept[half:][::-1]},
    )


def _cells(scores: dict[str, Any], names: tuple[str, ...], prefix: str = "") -> list[tuple[float, ...]]:
    return [(scores[prefix + name], *scores["intervals"][prefix + name]) for name in names]


def _rouge_rows(metrics: dict[str, Any]) -> Iterator[tuple[str, list]]:
    for system, scores in scores_by_system(metrics).items():
        yield system, _cells(scores, ROUGE_TYPES)


def _hotpot_rows(metrics: dict[str, Any]) -> Iterator[tuple[str, list]]:
    for (group, scores), (part, prefix) in product(scores_by_group(metrics).items(), PARTS.items()):
        yield f"{group}: {part}", _cells(scores, MEASURES, prefix)


def _curves(log: Log) -> Iterator[Curve]:
    for stage, name in product(dict.fromkeys(entry["stage"] for entry in log), _CURVES):
        if values := {e["step"]: e[name] for e in log if e["stage"] == stage and name in e}:
            last, low, high = max(values), min(values.values()), max(values.values())
            points = [
                (step / (last or 1), (value - low) / (high - low or 1)) for step, value in values.items()
            ]
            yield Curve(f"{stage}: {_CURVES[name]}", points, last, low, high)
