"""What GMQS's graph is worth: gmqs-ext with it and without it, paired by seed.

    python -m hopgraph.benchmarks.graph_trial --data SHARDS --max-steps 200

Finished runs and their scores are kept, so the same command goes on after an interruption.
"""

import argparse
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from ..ablate import rouge_scores, run_ablation
from ..model.gmqs.settings import Settings
from ..model.prediction import Prediction
from ..model.scoring.multihop import support_f1
from ..pipeline.row import Row
from ..pipeline.shards import ShardFolder, read_rows
from ..report.ablation import Ablation

Changes = dict[str, Any]
_NO_GRAPH = {"multi_hop": "none"}
# Each comparison has the changes that both of its runs share, and those of the one with the graph.
FOR_ROUGE: dict[str, tuple[Changes, Changes]] = {
    "The preset": ({}, {}),
    "No cues": ({"cues": False}, {}),
    "No forecast": ({"forecast": False}, {}),
    "No cues and no forecast": ({"cues": False, "forecast": False}, {}),
}
FOR_FACTS: dict[str, tuple[Changes, Changes]] = {
    "The preset": ({}, {}),
    "No title edges": ({}, {"relations": Settings.relations}),
    "No gate and no edge strengths": ({}, {"gated_hops": False, "edge_strengths": False}),
}


def trial(data: list[str], output: str, max_steps: int, seeds: int, limit: int | None) -> Iterator[str]:
    """The table's lines. The runs learn from all of `data`, and are scored on each one's reported split."""
    folders = list(map(ShardFolder, data))
    tests = [list(read_rows(folder.shards(folder.reported_split), limit=limit)) for folder in folders]
    length: Changes = {"max_steps": max_steps, "epochs": max_steps, "patience": max_steps, "dev_examples": 64}
    comparisons, score = (
        (FOR_ROUGE, rouge_scores) if folders[0].scorer == "rouge" else (FOR_FACTS, _support_f1)
    )

    def scores(changes: Changes) -> np.ndarray:
        """[folder, seed]."""
        flags = {"model": "gmqs-ext", "preset": "small", "data": data, "sentence_labels": "rouge"} | length
        ablations = [Ablation("", changes | {"seed": seed}) for seed in range(seeds)]
        rows, starts = list(chain(*tests)), np.cumsum([len(rows) for rows in tests[:-1]], dtype=int)
        outcomes = [run_ablation(one, Path(output, one.folder), flags, rows, score) for one in ablations]
        return np.array([[part.mean() for part in np.split(one.scores[:, 0], starts)] for one in outcomes]).T

    yield "| | Data | No graph | Graph | Paired gain | Spread | Gain / spread |\n" + "|---" * 7 + "|"
    for name, (shared, graph) in comparisons.items():
        for path, off, on in zip(data, scores(shared | _NO_GRAPH), scores(shared | graph), strict=True):
            yield f"| {name} | {Path(path).name} | {compared(off, on)} |"


def _support_f1(row: Row, prediction: Prediction) -> list[float]:
    return [support_f1(row, prediction)]


def compared(off: np.ndarray, on: np.ndarray) -> str:
    """The spread is the larger of the two standard deviations between seeds."""
    gain, spread = (on - off).mean(), max(off.std(ddof=1), on.std(ddof=1))
    ratio = f"{gain / spread:.1f}" if spread else ""
    return f"{off.mean():.2f} | {on.mean():.2f} | {gain:+.2f} | {spread:.2f} | {ratio}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True, nargs="+", metavar="SHARDS")
    parser.add_argument("--output", default="build/graph_trial", help="for the runs")
    parser.add_argument("--max-steps", required=True, type=int, help="of each training")
    parser.add_argument("--seeds", type=int, default=3, choices=range(2, 11), metavar="N")
    parser.add_argument("--limit", type=int, help="examples scored of each folder (default: all)")
    print("", *trial(**vars(parser.parse_args())), sep="\n")
