"""`make hgn-table TABLE=…`: the HGN paper's Tables 2 and 3, and its ablation of edge types, as Markdown."""

import argparse
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from transformers import AutoConfig

from ..errors import UserError
from ..evaluate import evaluate
from ..train import train

ENCODERS = {"BERT-base": "google-bert/bert-base-uncased", "RoBERTa-base": "FacebookAI/roberta-base"}
STRATEGIES: dict[str, dict[str, Any]] = {
    "Head only": {"reader_strategy": "head"},
    "Last layer": {"reader_strategy": "unfreeze", "reader_layers": 1},
    "Last 2 layers": {"reader_strategy": "unfreeze", "reader_layers": 2},
    "Adapters of 16": {"reader_strategy": "adapters", "reader_adapter_width": 16},
    "Adapters of 32": {"reader_strategy": "adapters", "reader_adapter_width": 32},
}
WORK = Path("build/hgn_table")

Rows = Iterator[tuple[str, dict[str, Any]]]  # a name, and its metrics


@dataclass(frozen=True)
class Table:
    shards: str
    selector: str
    max_steps: int | None
    limit: int | None
    encoder: str | None
    run: Path

    def top_n(self) -> Rows:
        smaller = {}
        if self.encoder:  # the paper's selector is as wide as its encoder
            smaller = {
                "selector_encoder": self.encoder,
                "selector_width": AutoConfig.from_pretrained(self.encoder).hidden_size,
            }
        self._train(preset="paper", stage="selector", **smaller)
        for count in (3, 4):
            yield f"Top {count}", self._score(top_n=count)

    def edges(self) -> Rows:
        for edges in ("typed", "untyped", "none"):
            self._train(preset="small", stage="selector", ranker_search="none", selector_edges=edges)
            yield f"Edges: {edges}", self._score()

    def reader(self) -> Rows:
        # A short run has one checkpoint to choose from, and no time to overfit.
        short = {"reader_dev_examples": 1, "reader_dropout": 0.0} if self.max_steps else {}
        for strategy, changes in STRATEGIES.items():
            for name, encoder in ({self.encoder: self.encoder} if self.encoder else ENCODERS).items():
                self._train(
                    preset="paper", selector=self.selector, reader_encoder=encoder, **changes, **short
                )
                yield f"{strategy}, {name}", self._score()

    def _train(self, **flags: Any) -> None:
        train(
            model="hgn",
            data=[self.shards],
            output=str(self.run),
            max_steps=self.max_steps,
            overwrite=True,
            **flags,
        )

    def _score(self, **flags: Any) -> dict[str, Any]:
        return evaluate(
            run=str(self.run), data=self.shards, output=str(WORK / "dev"), limit=self.limit, **flags
        )


def markdown(rows: Rows, prefix: str) -> Iterator[str]:
    yield "| | EM | Precision | Recall | F1 (95% interval) |\n|---|---|---|---|---|"
    for name, scores in rows:
        cells = " | ".join(f"{scores[prefix + measure]:.1f}" for measure in ("em", "prec", "recall", "f1"))
        yield "| {} | {} ({:.1f}-{:.1f}) |".format(name, cells, *scores["intervals"][prefix + "f1"])


def main() -> None:
    parser = argparse.ArgumentParser(prog="make hgn-table", description=__doc__)
    parser.add_argument("table", choices=("top_n", "reader", "edges"))
    parser.add_argument("--shards", default="data/shards/hotpotqa")
    parser.add_argument(
        "--selector", default="runs/hotpotqa/hgn", help="the run whose selector the readers share"
    )
    parser.add_argument("--max-steps", type=int, help="for each training")
    parser.add_argument("--limit", type=int, help="dev questions scored")
    parser.add_argument("--encoder", help="in place of the paper's RoBERTa and BERT")
    arguments = vars(parser.parse_args())
    name = arguments.pop("table")
    WORK.mkdir(parents=True, exist_ok=True)
    path = WORK / f"{name}.md"
    try:
        with path.open("w") as file:
            for line in markdown(
                getattr(Table(**arguments, run=WORK / name), name)(), "" if name == "reader" else "sp_"
            ):
                print(line, file=file, flush=True)
    except UserError as error:
        parser.exit(1, f"{error}\n")
    print(f"\n{path.read_text()}\nWritten to {path}.")


if __name__ == "__main__":
    main()
