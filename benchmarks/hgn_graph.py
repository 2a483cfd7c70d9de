"""Ablates the HGN selector's edges and rival paragraphs, over several seeds.

Every variant reuses the trained paragraph search of one run.
"""

import argparse
from pathlib import Path

from ..ablate import SUPPORT_MEASURES, fact_scores, run_ablation
from ..model.training.run import Run
from ..pipeline.shards import ShardFolder, read_rows
from ..report.ablation import Ablation, Outcome, tabulate

WORK = Path("build/hgn_graph")
VARIANTS = [
    Ablation("The default selector", {}),
    Ablation("No edges", {"selector_edges": "none"}),
    Ablation("No rivals", {"selector_rivals": 0}),
]


def compare_selectors(run: str, shards: str, seeds: int) -> str:
    """Train each variant on the run's data, and score its supporting facts on the dev split of `shards`."""
    rows = [row for row in read_rows(ShardFolder(shards).shards("dev")) if row["support"]]
    description = Run(run).description
    flags = {
        "model": "hgn",
        "data": description["data"],
        "preset": description["preset"],
        "ranker": run,
        "stage": "selector",
    }
    outcomes = []
    for variant in VARIANTS:
        folders = {seed: WORK / f"seed-{seed}" / variant.folder for seed in range(seeds)}
        runs = [
            run_ablation(variant, folder, flags | {"seed": seed}, rows, fact_scores)
            for seed, folder in folders.items()
        ]
        outcomes.append(Outcome(variant, runs))
    return tabulate(outcomes, SUPPORT_MEASURES)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m hopgraph.benchmarks.hgn_graph", description=__doc__)
    parser.add_argument("--run", default="runs/hotpotqa/hgn")
    parser.add_argument("--shards", default="data/shards/hotpotqa")
    parser.add_argument("--seeds", type=int, default=3)
    print(f"\n{compare_selectors(**vars(parser.parse_args()))}")


if __name__ == "__main__":
    main()
