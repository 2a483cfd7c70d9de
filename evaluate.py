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
from hopgraph.locking import locked
from hopgraph.model.prediction import Prediction
from hopgraph.model.scoring.baselines import BASELINES
from hopgraph.model.scoring.hotpotqa import HotpotScorecard, format_hotpot
from hopgraph.model.scoring.rouge import RougeScorecard, compare, format_rouge, read_scores
from hopgraph.model.settings import flag
from hopgraph.model.systems import load_predictor
from hopgraph.pipeline.datasets import SUPPORT
from hopgraph.pipeline.shards import Row, ShardFolder, read_rows
from hopgraph.report.evaluation import Extremes, Log, evaluation_page

Predict = Callable[[Iterable[Row]], Iterator[Prediction]]


def evaluate(
    *,
    data: str,
    output: str,
    run: str | None = None,
    baseline: str | None = None,
    split: str | None = None,
    limit: int | None = None,
    against: str | None = None,
    **changes: Any,
) -> dict[str, Any]:
    """Write predictions.jsonl, metrics.json and report.html, and give the metrics. Takes the flags."""
    folder = ShardFolder(data)
    split = split or folder.reported_split
    shards = folder.shards(split)
    available = sum(shard.rows for shard in shards)
    if not available:
        raise UserError(f"{data} has no {split} examples. `hopgraph inspect {data}` shows what it has.")
    if against and SUPPORT in folder.labels:
        raise UserError("--against compares ROUGE, and supporting facts are not scored by it. Leave it out.")
    others = read_scores(against, read_rows(shards, ["id", "answer"], limit)) if against else []
    if run is not None and baseline is None:
        predict, about, log = _from_run(run, folder, changes)
    elif baseline is not None and run is None:
        (predict, about), log = _from_baseline(baseline, changes), []
    else:
        raise UserError("Give either a run or a baseline.")

    scorecard = HotpotScorecard() if SUPPORT in folder.labels else RougeScorecard()
    directory, extremes = Path(output), Extremes()
    unfinished = directory / "predictions.jsonl.tmp"
    rows, asked = tee(read_rows(shards, limit=limit))
    examples = min(available, limit or available)
    about |= {"data": data, "split": split, "examples": examples}
    with locked(str(directory)):
        with unfinished.open("w", encoding="utf-8") as file:
            for row, prediction in tqdm(
                zip(rows, predict(asked), strict=True), "Evaluating", examples, mininterval=1
            ):
                prediction["reference"] = "\n".join(row["answer"])
                print(json.dumps(prediction), file=file)
                if (score := scorecard.add(row, prediction)) is not None:
                    extremes.add(score, prediction)
        is_whole = examples == available and "past_limit" not in folder.manifest["breakdown"]["skipped"]
        if isinstance(scorecard, HotpotScorecard) and is_whole:
            about["rejected"] = scorecard.add_rejected(folder.rejected_questions(split))

        metrics = scorecard.finish(directory) | about
        if against and others and isinstance(scorecard, RougeScorecard):
            metrics["against"] = compare(scorecard.scores, others, against)
        unfinished.replace(directory / "predictions.jsonl")
        (directory / "metrics.json").write_text(json.dumps(metrics, indent=1) + "\n")
        (directory / "report.html").write_text(evaluation_page(metrics, log, extremes), encoding="utf-8")
    return metrics


def _from_run(run: str, folder: ShardFolder, changes: dict[str, Any]) -> tuple[Predict, dict[str, Any], Log]:
    # Imported here, so that a baseline needs no torch.
    from hopgraph.model.training.run import Run, read_log

    opened = Run(run)
    folder.require_fitted(opened.description["fitted"], run)
    predictor = load_predictor(opened, changes)
    name = opened.model if predictor.gives_answers else f"{opened.model}'s selector alone"
    return predictor.predict, {"system": name, "run": run, "changes": changes}, read_log(run)


def _from_baseline(name: str, changes: dict[str, Any]) -> tuple[Predict, dict[str, Any]]:
    if changes:
        raise UserError(f"{flag(next(iter(changes)))} applies to a run, not to a baseline. Leave it out.")
    return partial(map, BASELINES[name]), {"system": name}


def format_scores(metrics: dict[str, Any]) -> str:
    if not metrics["scored"]:
        return f"The {metrics['split']} examples have no labels, so they were answered but not scored."
    return format_rouge(metrics) if "rouge1" in metrics else format_hotpot(metrics)


if __name__ == "__main__":
    from hopgraph.cli import main

    main(["evaluate", *sys.argv[1:]])
