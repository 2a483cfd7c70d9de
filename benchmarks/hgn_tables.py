"""`make hgn-table TABLE=…`: run an HGN experiment, and write its results as a Markdown table.

`top_n` and `reader` are the experiments of the paper's Tables 2 and 3. `edges` ablates the edge types.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from transformers import AutoConfig

from ..ablate import run_ablation
from ..errors import UserError
from ..model.scoring.hotpotqa import NAMES
from ..model.scoring.intervals import summarise
from ..model.scoring.multihop import HotpotScorecard
from ..pipeline.shards import ShardFolder, read_rows
from ..report.ablation import Ablation

ENCODERS = {"BERT-base": "google-bert/bert-base-uncased", "RoBERTa-base": "FacebookAI/roberta-base"}
STRATEGIES: dict[str, dict[str, Any]] = {
    "Head only": {"reader_strategy": "head"},
    "Last layer": {"reader_strategy": "unfreeze", "reader_layers": 1},
    "Last 2 layers": {"reader_strategy": "unfreeze", "reader_layers": 2},
    "Adapters of 16": {"reader_strategy": "adapters", "reader_adapter_width": 16},
    "Adapters of 32": {"reader_strategy": "adapters", "reader_adapter_width": 32},
}
WORK = Path("build/hgn_table")

Variants = Iterator[tuple[str, Ablation]]  # the name of each variant's run folder, and the variant


def top_n(arguments: argparse.Namespace) -> Variants:
    changes: dict[str, Any] = {"preset": "paper", "stage": "selector"}
    if encoder := arguments.encoder:  # the paper's selector is as wide as its encoder
        changes |= {
            "selector_encoder": encoder,
            "selector_width": AutoConfig.from_pretrained(encoder).hidden_size,
        }
    for count in (3, 4):
        yield "top_n", Ablation(f"Top {count}", changes, {"top_n": count})


def edges(arguments: argparse.Namespace) -> Variants:
    changes = {"preset": "small", "stage": "selector", "ranker_search": "none"}
    for kind in ("typed", "untyped", "none"):
        yield f"edges/{kind}", Ablation(f"Edges: {kind}", changes | {"selector_edges": kind})


def reader(arguments: argparse.Namespace) -> Variants:
    shared = {"preset": "paper", "selector": arguments.selector}
    if arguments.max_steps:  # a short run has one checkpoint to choose from, and no time to overfit
        shared |= {"reader_dev_examples": 1, "reader_dropout": 0.0}
    encoders = {Path(arguments.encoder).name: arguments.encoder} if arguments.encoder else ENCODERS
    for strategy, changes in STRATEGIES.items():
        for name, encoder in encoders.items():
            variant = Ablation(f"{strategy}, {name}", shared | changes | {"reader_encoder": encoder})
            yield f"reader/{strategy}-{name}".lower().replace(" ", "-"), variant


TABLES = {table.__name__: table for table in (top_n, reader, edges)}


def tabulate(arguments: argparse.Namespace) -> Iterator[str]:
    """Yield the table's lines. The `reader` table scores answers, and the others score supporting facts."""
    rows = [
        row
        for row in read_rows(ShardFolder(arguments.shards).shards("dev"), limit=arguments.limit)
        if row["facts"]
    ]
    flags = {"model": "hgn", "data": [arguments.shards], "max_steps": arguments.max_steps}
    trained: set[str] = set()  # folders trained by this command; an earlier command's runs are replaced
    prefix = "" if arguments.table == "reader" else "sp_"
    yield "| | EM | Precision | Recall | F1 (95% interval) |\n|---|---|---|---|---|"
    for folder, variant in TABLES[arguments.table](arguments):
        is_first = folder not in trained
        trained.add(folder)
        outcome = run_ablation(
            variant, WORK / folder, flags | {"overwrite": is_first}, rows, HotpotScorecard().score
        )
        scores = summarise(outcome.scores, NAMES)
        cells = " | ".join(f"{scores[prefix + measure]:.1f}" for measure in ("em", "prec", "recall", "f1"))
        yield "| {} | {} ({:.1f}-{:.1f}) |".format(variant.name, cells, *scores["intervals"][prefix + "f1"])


def main() -> None:
    parser = argparse.ArgumentParser(prog="make hgn-table", description=__doc__)
    parser.add_argument("table", choices=TABLES)
    parser.add_argument("--shards", default="data/shards/hotpotqa")
    parser.add_argument(
        "--selector", default="runs/hotpotqa/hgn", help="the run whose selector the readers share"
    )
    parser.add_argument("--max-steps", type=int, help="for each training")
    parser.add_argument("--limit", type=int, help="dev questions scored")
    parser.add_argument("--encoder", help="in place of the paper's RoBERTa and BERT")
    arguments = parser.parse_args()
    try:
        table = "\n".join(tabulate(arguments))
    except UserError as error:
        parser.exit(1, f"{error}\n")
    path = WORK / f"{arguments.table}.md"
    path.write_text(f"{table}\n")
    print(f"\n{table}\n\nWritten to {path}.")


if __name__ == "__main__":
    main()
