"""The table that `ablate` writes, and the GMQS paper's three plots.

In every list of outcomes, the first is the full model's.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ..model.gmqs.settings import Settings
from ..model.scoring.intervals import summarise_seeds
from ..pipeline.row import Row

PLOTS = ("hops.png", "curves.png", "pronouns.png")
_PRONOUNS = {
    *("he", "him", "his", "himself", "she", "her", "hers", "herself", "it", "its", "itself"),
    *("they", "them", "their", "theirs", "themselves"),
}
_PRONOUN_GROUPS = 5


class Ablation(NamedTuple):
    """One variant of the full model."""

    name: str
    changes: dict[str, Any]  # the settings that it changes for training
    answering: dict[str, Any] | None = None  # the settings that it changes for answering

    @property
    def folder(self) -> str:
        return "".join(f"{name}-{value}" for name, value in self.changes.items()).lower() or "full"


class ScoredRun(NamedTuple):
    scores: np.ndarray  # [example, measure]
    curve: dict[int, float]  # dev scores by step
    minutes: float


class Outcome(NamedTuple):
    """A variant with its scored runs."""

    variant: Ablation
    runs: list[ScoredRun]  # one for each seed

    @property
    def scores(self) -> np.ndarray:
        """The scores of all the runs, as [seed, example, measure]."""
        return np.stack([run.scores for run in self.runs])


def tabulate(outcomes: list[Outcome], measures: Sequence[str]) -> str:
    """The full model's scores, and each variant's difference from them, paired by seed and by example."""
    lines = [f"| | {' | '.join(measures)} | Minutes a run |", "|---" * (len(measures) + 2) + "|"]
    for outcome in outcomes:
        is_full = outcome is outcomes[0]
        summary = summarise_seeds(outcome.scores - (0 if is_full else outcomes[0].scores), measures)
        layout = "{:.2f} ({:.2f} to {:.2f})" if is_full else "{:+.2f} ({:+.2f} to {:+.2f})"
        cells = [layout.format(summary[name], *summary["intervals"][name]) for name in measures]
        minutes = fmean(run.minutes for run in outcome.runs)
        lines.append(f"| {outcome.variant.name} | {' | '.join(cells)} | {minutes:.1f} |")
    return "\n".join([*lines, "", describe_intervals(*outcomes[0].scores.shape[:2])])


def describe_intervals(seeds: int, examples: int) -> str:
    if seeds == 1:
        return f"One seed, on {examples:,} examples. The 95% intervals leave out the spread between seeds."
    return f"Means of {seeds} seeds, on {examples:,} examples. The 95% intervals allow for both spreads."


def plot_ablation(
    outcomes: list[Outcome], measure: str, settings: Settings, rows: list[Row], folder: Path
) -> None:
    """Draw each of `PLOTS` that the variants allow. `measure` is the name of the score that is plotted."""
    full = outcomes[0]
    hops_path, curves_path, pronouns_path = (folder / name for name in PLOTS)
    for earlier in (hops_path, pronouns_path):  # these two may not be drawn again
        earlier.unlink(missing_ok=True)

    def varying(name: str) -> dict[Any, Outcome]:
        return {
            outcome.variant.changes[name]: outcome for outcome in outcomes if name in outcome.variant.changes
        }

    modules = {settings.multi_hop: full} | varying("multi_hop")
    if by_hops := varying("hops"):
        by_hops[settings.hops] = full
        if "none" in modules:
            by_hops[0] = modules["none"]
        with _plot(hops_path, "Hops", f"{measure}, with its interval against the full model") as axes:
            differences = {str(hops): by_hops[hops].scores - full.scores for hops in sorted(by_hops)}
            _plot_differences(axes, differences, full.scores[..., 0].mean())
    with _plot(curves_path, "Step", "Dev score, with the first seed") as axes:
        for name, outcome in modules.items():
            curve = outcome.runs[0].curve
            axes.plot(list(curve), list(curve.values()), marker=".", label=name)
        axes.legend()
    for relations, outcome in varying("relations").items():
        if "coreference" in set(settings.relation_names) - set(relations.split(",")):
            with _plot(pronouns_path, "Pronouns in the document", f"{measure} gained by coreference") as axes:
                gains = full.scores - outcome.scores
                _plot_differences(
                    axes, {name: gains[:, mask] for name, mask in pronoun_groups(rows).items()}, 0
                )


def pronoun_groups(rows: list[Row]) -> dict[str, np.ndarray]:
    """Split the rows into groups of about equal size, by their number of third-person pronouns.

    Returns a boolean mask of the rows for each range of counts, such as "3-7".
    """
    counts = np.array(
        [sum(t.lower() in _PRONOUNS for node in row["tokens"][1:] for t in node) for row in rows]
    )
    groups = np.quantile(counts, np.arange(1, _PRONOUN_GROUPS) / _PRONOUN_GROUPS).searchsorted(counts)
    masks = [groups == group for group in np.unique(groups)]
    return {f"{counts[mask].min()}-{counts[mask].max()}": mask for mask in masks}


def _plot_differences(axes: Axes, differences: dict[str, np.ndarray], level: float) -> None:
    """Plot the mean differences in the first measure, with their intervals, around a line at `level`."""
    summaries = [summarise_seeds(scores[..., :1], ["first"]) for scores in differences.values()]
    lows, highs = level + np.array([summary["intervals"]["first"] for summary in summaries]).T
    axes.plot(list(differences), [level + summary["first"] for summary in summaries], marker="o")
    axes.vlines(list(differences), lows, highs)
    axes.axhline(level, color="grey", linewidth=0.5)


@contextmanager
def _plot(path: Path, x_label: str, y_label: str) -> Iterator[Axes]:
    figure = Figure(figsize=(4.4, 3.8), layout="constrained")
    yield figure.add_subplot(xlabel=x_label, ylabel=y_label)
    figure.savefig(path, dpi=100)
