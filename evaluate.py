"""`hopgraph evaluate`: a system's predictions and scores, beside the baselines on the same examples."""

import json
import sys
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import tee
from pathlib import Path
from typing import Any

from tqdm import tqdm

from hopgraph.errors import UserError
from hopgraph.model.baselines import BASELINES
from hopgraph.model.metrics import ROUGE_TYPES, Rouge, summarise
from hopgraph.model.prediction import Prediction
from hopgraph.model.settings import ANSWER_SETTINGS, flag
from hopgraph.pipeline.shards import Row, ShardFolder, read_rows

Predictor = Callable[[Iterable[Row]], Iterator[Prediction]]


def evaluate(
    *,
    data: str,
    output: str,
    run: str | None = None,
    baseline: str | None = None,
    split: str = "test",
    limit: int | None = None,
    **changes: Any,
) -> dict[str, Any]:
    """Write predictions.jsonl and metrics.json, and give the metrics. Takes the command's flags."""
    folder = ShardFolder(data)
    shards = folder.shards(split)
    available = sum(shard.rows for shard in shards)
    if not available:
        raise UserError(f"{data} has no {split} examples. `hopgraph inspect {data}` shows what it has.")
    if run is not None and baseline is None:
        predict, about = _from_run(run, folder, changes)
    elif baseline is not None and run is None:
        predict, about = _from_baseline(baseline, changes)
    else:
        raise UserError("Give either a run or a baseline.")

    rouge = Rouge()
    scores: dict[str, list[list[float]]] = {name: [] for name in (about["system"], *BASELINES)}
    directory = Path(output)
    directory.mkdir(parents=True, exist_ok=True)
    unfinished = directory / "predictions.jsonl.tmp"
    rows, asked = tee(read_rows(shards, limit=limit))
    examples = min(available, limit or available)
    with unfinished.open("w", encoding="utf-8") as file:
        for row, prediction in tqdm(
            zip(rows, predict(asked), strict=True), "Evaluating", examples, mininterval=1
        ):
            reference = "\n".join(row["answer"])
            print(json.dumps(prediction | {"reference": reference}), file=file)
            answers = {name: answer(row) for name, answer in BASELINES.items()} | {
                about["system"]: prediction
            }
            for name, answered in answers.items():
                scores[name].append(rouge(reference, answered["answer"]))

    summaries = {name: summarise(table) for name, table in scores.items()}
    metrics = {**summaries[about["system"]], **about, "data": data, "split": split, "examples": examples}
    metrics["baselines"] = {name: summaries[name] for name in BASELINES}
    unfinished.replace(directory / "predictions.jsonl")
    (directory / "metrics.json").write_text(json.dumps(metrics, indent=1) + "\n")
    return metrics


def _from_run(run: str, folder: ShardFolder, changes: dict[str, Any]) -> tuple[Predictor, dict[str, Any]]:
    # Imported here, so that a baseline needs no torch.
    from hopgraph.model.devices import best_device
    from hopgraph.model.runs import load_run

    system, description = load_run(run, best_device(), **changes)
    folder.require_fitted(description["fitted"], run)
    settings = {name: getattr(system.settings, name) for name in ANSWER_SETTINGS}
    return system.predict, {"system": description["model"], "run": run, "settings": settings}


def _from_baseline(name: str, changes: dict[str, Any]) -> tuple[Predictor, dict[str, Any]]:
    if changes:
        raise UserError(f"{flag(next(iter(changes)))} applies to a run, not to a baseline. Leave it out.")
    return partial(map, BASELINES[name]), {"system": name}


def format_scores(metrics: dict[str, Any]) -> str:
    lines = [
        f"ROUGE F1 with 95% intervals, on {metrics['examples']:,} {metrics['split']} examples",
        f"{'':20}" + "".join(f"{name:>20}" for name in ROUGE_TYPES),
    ]
    for system, scores in ({metrics["system"]: metrics} | metrics["baselines"]).items():
        cells = (
            "{:.1f} ({:.1f}-{:.1f})".format(scores[name], *scores["intervals"][name]) for name in ROUGE_TYPES
        )
        lines.append(f"{system:20}" + "".join(f"{cell:>20}" for cell in cells))
    return "\n".join(lines)


if __name__ == "__main__":
    from hopgraph.cli import main

    main(["evaluate", *sys.argv[1:]])
