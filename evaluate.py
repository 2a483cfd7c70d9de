"""`hopgraph evaluate`: a system's predictions, and their scores."""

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
from hopgraph.model.gmqs import settings as gmqs_settings
from hopgraph.model.hgn import settings as hgn_settings
from hopgraph.model.hotpot_metrics import HotpotScorecard, format_hotpot
from hopgraph.model.metrics import RougeScorecard, format_rouge
from hopgraph.model.prediction import Prediction
from hopgraph.model.settings import flag, refuse_others
from hopgraph.pipeline.shards import Row, ShardFolder, read_rows

Predictor = Callable[[Iterable[Row]], Iterator[Prediction]]


def evaluate(
    *,
    data: str,
    output: str,
    run: str | None = None,
    baseline: str | None = None,
    split: str | None = None,
    limit: int | None = None,
    **changes: Any,
) -> dict[str, Any]:
    """Write predictions.jsonl and metrics.json, and give the metrics. Takes the command's flags."""
    folder = ShardFolder(data)
    split = split or ("dev" if folder.is_hotpotqa else "test")  # HotpotQA's test labels are not public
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

    scorecard = HotpotScorecard() if folder.is_hotpotqa else RougeScorecard()
    directory = Path(output)
    directory.mkdir(parents=True, exist_ok=True)
    unfinished = directory / "predictions.jsonl.tmp"
    rows, asked = tee(read_rows(shards, limit=limit))
    examples = min(available, limit or available)
    with unfinished.open("w", encoding="utf-8") as file:
        for row, prediction in tqdm(
            zip(rows, predict(asked), strict=True), "Evaluating", examples, mininterval=1
        ):
            print(json.dumps(prediction | {"reference": "\n".join(row["answer"])}), file=file)
            scorecard.add(row, prediction)

    metrics = {**scorecard.finish(directory), **about, "data": data, "split": split, "examples": examples}
    unfinished.replace(directory / "predictions.jsonl")
    (directory / "metrics.json").write_text(json.dumps(metrics, indent=1) + "\n")
    return metrics


def _from_run(run: str, folder: ShardFolder, changes: dict[str, Any]) -> tuple[Predictor, dict[str, Any]]:
    # Imported here, so that a baseline needs no torch.
    from hopgraph.model.devices import best_device
    from hopgraph.model.runs import read_run

    description = read_run(run)
    model = description["model"]
    folder.require_fitted(description["fitted"], run)
    about = {"system": model, "run": run, "changes": changes}
    if model == "hgn":
        from hopgraph.model.hgn.system import READER, load_hgn

        refuse_others(changes, hgn_settings.ANSWER_SETTINGS, model)
        if READER not in description["best"]:
            about["system"] = "hgn's selector alone"
        return load_hgn(run, description, best_device(), changes).predict, about
    from hopgraph.model.gmqs.system import load_gmqs

    refuse_others(changes, gmqs_settings.ANSWER_SETTINGS, model)
    return load_gmqs(run, description, best_device(), changes).predict, about


def _from_baseline(name: str, changes: dict[str, Any]) -> tuple[Predictor, dict[str, Any]]:
    if changes:
        raise UserError(f"{flag(next(iter(changes)))} applies to a run, not to a baseline. Leave it out.")
    return partial(map, BASELINES[name]), {"system": name}


def format_scores(metrics: dict[str, Any]) -> str:
    return format_rouge(metrics) if "rouge1" in metrics else format_hotpot(metrics)


if __name__ == "__main__":
    from hopgraph.cli import main

    main(["evaluate", *sys.argv[1:]])
