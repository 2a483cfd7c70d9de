"""`ablate`'s table, and the paper's three plots. The first outcome is always the full model's."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ..model.gmqs.settings import Settings
from ..model.scoring.intervals import summarise
from ..pipeline.row import Row

MEASURES = {"rouge1": "ROUGE-1", "rouge2": "ROUGE-2", "rougeLsum": "ROUGE-Lsum"}
_PRONOUNS = {
    *("he", "him", "his", "himself", "she", "her", "hers", "herself", "it", "its", "itself"),
    *("they", "them", "their", "theirs", "themselves"),
}
_PRONOUN_GROUPS = 5


class Ablation(NamedTuple):
    name: str
    changes: dict[str, Any]  # to the flags of training
    answering: dict[str, Any] | None = None  # and to those of answering

    @property
    def folder(self) -> str:
        return "".join(f"{name}-{value}" for name, value in self.changes.items()).lower() or "full"


class Outcome(NamedTuple):
    variant: Ablation
    scores: np.ndarray  # [example, measure]
    curve: dict[int, float]  # dev scores by step
    minutes: float


def tabulate(outcomes: list[Outcome]) -> str:
    """The full model's scores, and each variant's difference from them, with paired intervals."""
    lines = [f"| | {' | '.join(MEASURES.values())} | Minutes |", "|---" * (len(MEASURES) + 2) + "|"]
    for outcome in outcomes:
        is_full = outcome is outcomes[0]
        summary = summarise(outcome.scores - (0 if is_full else outcomes[0].scores), list(MEASURES))
        layout = "{:.2f} ({:.2f} to {:.2f})" if is_full else "{:+.2f} ({:+.2f} to {:+.2f})"
        cells = [layout.format(summary[name], *summary["intervals"][name]) for name in MEASURES]
        lines.append(f"| {outcome.variant.name} | {' | '.join(cells)} | {outcome.minutes:.1f} |")
    return "\n".join(lines)


def plot_ablation(outcomes: list[Outcome], settings: Settings, rows: list[Row], folder: Path) -> None:
    full = outcomes[0]

    def varying(name: str) -> dict[Any, Outcome]:
        return {
            outcome.variant.changes[name]: outcome for outcome in outcomes if name in outcome.variant.changes
        }

    modules = {settings.multi_hop: full} | varying("multi_hop")
    with _plot(folder / "hops.png", "Hops", "ROUGE-1, with its interval against the full model") as axes:
        by_hops = sorted(({0: modules["none"], settings.hops: full} | varying("hops")).items())
        _differences(
            axes,
            {str(hops): outcome.scores - full.scores for hops, outcome in by_hops},
            full.scores[:, 0].mean(),
        )
    with _plot(folder / "curves.png", "Step", "Dev score") as axes:
        for name, outcome in modules.items():
            axes.plot(list(outcome.curve), list(outcome.curve.values()), marker=".", label=name)
        axes.legend()
    for relations, outcome in varying("relations").items():
        if "coreference" in set(settings.relation_names) - set(relations.split(",")):
            with _plot(
                folder / "pronouns.png", "Pronouns in the document", "ROUGE-1 gained by coreference"
            ) as axes:
                gains = full.scores - outcome.scores
                _differences(axes, {name: gains[among] for name, among in pronoun_groups(rows).items()}, 0)


def pronoun_groups(rows: list[Row]) -> dict[str, np.ndarray]:
    """Groups of about equal size, by the number of third-person pronouns. Each is a mask of the rows."""
    counts = np.array(
        [sum(t.lower() in _PRONOUNS for node in row["tokens"][1:] for t in node) for row in rows]
    )
    groups = np.quantile(counts, np.arange(1, _PRONOUN_GROUPS) / _PRONOUN_GROUPS).searchsorted(counts)
    masks = [groups == group for group in np.unique(groups)]
    return {f"{counts[mask].min()}-{counts[mask].max()}": mask for mask in masks}


def _differences(axes: Axes, differences: dict[str, np.ndarray], level: float) -> None:
    """ROUGE-1 differences with their intervals, about a line at `level`."""
    summaries = [summarise(scores, list(MEASURES)) for scores in differences.values()]
    lows, highs = level + np.array([summary["intervals"]["rouge1"] for summary in summaries]).T
    axes.plot(list(differences), [level + summary["rouge1"] for summary in summaries], marker="o")
    axes.vlines(list(differences), lows, highs)
    axes.axhline(level, color="grey", linewidth=0.5)


@contextmanager
def _plot(path: Path, across: str, up: str) -> Iterator[Axes]:
    figure = Figure(figsize=(4.4, 3.8), layout="constrained")
    yield figure.add_subplot(xlabel=across, ylabel=up)
    figure.savefig(path, dpi=100)
