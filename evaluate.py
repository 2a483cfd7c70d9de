"""`hopgraph evaluate`: a system's predictions, and their scores."""

import json
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import tee
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tqdm import tqdm

from hopgraph.errors import UserError
from hopgraph.model.prediction import Prediction
from hopgraph.model.scoring.against import Comparison
from hopgraph.model.scoring.baselines import BASELINES, FACT_BASELINES
from hopgraph.model.scoring.decisions import DecisionScorecard
from hopgraph.model.scoring.multihop import SCORECARDS, CustomScorecard, HotpotScorecard, MusiqueScorecard
from hopgraph.model.scoring.rouge import RougeScorecard
from hopgraph.model.settings import flag
from hopgraph.model.systems import SYSTEMS, load_predictor
from hopgraph.pipeline.beam.files import locked, replacing
from hopgraph.pipeline.datasets import DECISION, SUPPORT
from hopgraph.pipeline.paths import Folder, as_text
from hopgraph.pipeline.row import Row
from hopgraph.pipeline.shards import Shard, ShardFolder, read_rows
from hopgraph.report.evaluation import Extremes, Log, evaluation_page
from hopgraph.report.outputs import is_evaluation, refuse_foreign_files, refuse_losing_fields

if TYPE_CHECKING:  # these are imported where they are used, so that a baseline needs no torch
    from hopgraph.model.scoring.entailment import SupportScorecard
    from hopgraph.model.scoring.outside import OutsidePredictions
    from hopgraph.model.scoring.reader import ReaderScorecard
    from hopgraph.model.training.run import Run

Predict = Callable[[Iterable[Row]], Iterator[Prediction]]

_WRITTEN = (
    *("metrics.json", "predictions.jsonl", "report.html", "decisions.json"),
    *("hotpot_predictions.json", "2wiki_predictions.json", "musique_predictions.jsonl"),
)
_REQUEST = ("preset", "data", "init", "seed", "max_steps", "max_minutes")  # of a run, beside its settings


def evaluate(
    *,
    data: Folder,
    output: Folder,
    run: Folder | None = None,
    baseline: str | None = None,
    predictions: Folder | None = None,
    split: str | None = None,
    limit: int | None = None,
    against: Folder | None = None,
    entailment: Folder | None = None,
    reader_test: bool = False,
    device: str = "auto",
    **changes: Any,
) -> dict[str, Any]:
    """Write predictions.jsonl, metrics.json and report.html, and give the metrics. Takes the flags."""
    folder, changes = ShardFolder(data), as_text(changes)
    data, entailment = folder.path, None if entailment is None else os.fspath(entailment)
    split = split or folder.reported_split
    shards = folder.shards(split)
    available = sum(shard.rows for shard in shards)
    if not available:
        raise UserError(f"{data} has no {split} examples. `hopgraph inspect {data}` shows what it has.")
    if [run, baseline, predictions].count(None) != 2:
        raise UserError("Give one of a run, a baseline and a file of predictions.")
    if changes and run is None:
        raise UserError(f"{flag(next(iter(changes)))} applies to a run, and there is none. Leave it out.")
    if predictions and Path(predictions).resolve() in (Path(output, name).resolve() for name in _WRITTEN):
        raise UserError("--output would replace the file in --predictions. Give it another folder.")
    if against and Path(against).resolve() == Path(output).resolve():
        raise UserError("--output would replace the evaluation in --against. Give it another folder.")
    if not is_evaluation(Path(output)):
        refuse_foreign_files(Path(output), _WRITTEN)
    refuse_losing_fields(Path(output, "predictions.jsonl"))
    opened = None if run is None else _open(os.fspath(run), device)
    outside = None if predictions is None else _read_outside(os.fspath(predictions), shards, limit)
    scorecard = _scorecard(
        folder, opened, baseline in FACT_BASELINES or bool(outside and outside.has_evidence)
    )
    comparison = (
        Comparison(os.fspath(against), read_rows(shards, limit=limit), scorecard) if against else None
    )
    if opened:
        predict, about, log = _from_run(opened, folder, changes)
    else:
        predict, name = _from_outside(outside, scorecard) if outside else _from_baseline(str(baseline))
        about, log = {"system": name, "settings": {"system": name}}, []

    support, decisions = _support_scorecard(entailment, scorecard, device), DecisionScorecard()
    reader = _reader_scorecard(folder, device) if reader_test else None
    directory, extremes = Path(output), Extremes()
    rows, asked = tee(read_rows(shards, limit=limit))
    examples = min(available, limit or available)
    about |= {"data": data, "split": split, "examples": examples}
    if split_method := folder.manifest.get("split_method"):
        about["split_method"] = split_method
    with locked(str(directory)), replacing(directory / "predictions.jsonl") as unfinished:
        with unfinished.open("w", encoding="utf-8") as file:
            for row, prediction in tqdm(
                zip(rows, predict(asked), strict=True), "Evaluating", examples, mininterval=1
            ):
                prediction["reference"] = "\n".join(row["answer"])
                if support:
                    prediction["supported"] = support.add(row, prediction)
                print(json.dumps(prediction), file=file)
                decisions.add(row, prediction)
                if comparison:
                    comparison.add(row, prediction)
                if reader:
                    reader.add(row, prediction)
                if (score := scorecard.add(row, prediction)) is not None:
                    extremes.add(score, prediction)
        if comparison:
            about |= comparison.finish(about["settings"])
        is_whole = examples == available and "past_limit" not in folder.manifest["breakdown"]["skipped"]
        if isinstance(scorecard, HotpotScorecard) and is_whole:
            about["rejected"] = scorecard.add_rejected(folder.rejected_questions(split))

        # The reader is slow, so it comes before the scorecards that write files: an interruption leaves none.
        by_models = (support.finish() if support else {}) | (reader.finish() if reader else {})
        metrics = scorecard.finish(directory) | decisions.finish(directory) | about | by_models
        (directory / "metrics.json").write_text(json.dumps(metrics, indent=1) + "\n")
        (directory / "report.html").write_text(evaluation_page(metrics, log, extremes), encoding="utf-8")
    return metrics


def _open(run: str, device: str) -> "Run":
    from hopgraph.model.training.run import Run

    return Run(run, device)


def _read_outside(path: str, shards: list[Shard], limit: int | None) -> "OutsidePredictions":
    from hopgraph.model.scoring.outside import OutsidePredictions

    outside = OutsidePredictions(path)
    outside.require([row["id"] for row in read_rows(shards, ["id"], limit)])
    return outside


def _scorecard(folder: ShardFolder, run: "Run | None", gives_facts: bool) -> HotpotScorecard | RougeScorecard:
    """A user's records with support get HotpotQA's scores, from a system that gives facts."""
    if folder.scorer in SCORECARDS:
        return SCORECARDS[folder.scorer]()
    if run and run.model in SYSTEMS:
        gives_facts = SYSTEMS[run.model].label == SUPPORT or run.description["settings"].get(
            "supporting_facts"
        )
    return CustomScorecard() if gives_facts and SUPPORT in folder.labels else RougeScorecard()


def _support_scorecard(model: str | None, scorecard: object, device: str) -> "SupportScorecard | None":
    if model is None:
        return None
    if not isinstance(scorecard, RougeScorecard):
        raise UserError("--entailment judges sentences, and these answers are short spans. Leave it out.")
    from hopgraph.model.devices import choose_device
    from hopgraph.model.scoring.entailment import SupportScorecard

    return SupportScorecard(model, choose_device(device))


def _reader_scorecard(folder: ShardFolder, device: str) -> "ReaderScorecard":
    if DECISION not in folder.labels:
        raise UserError(
            f"--reader-test needs decisions of yes or no, and {folder.path} has none. Leave it out."
        )
    from hopgraph.model.devices import choose_device
    from hopgraph.model.scoring.reader import ReaderScorecard

    return ReaderScorecard(choose_device(device))


def _from_run(
    run: "Run", folder: ShardFolder, changes: dict[str, Any]
) -> tuple[Predict, dict[str, Any], Log]:
    from hopgraph.model.training.run import flat_settings, read_log

    folder.require_fitted(run.description["fitted"], run.name)
    predictor = load_predictor(run, changes)
    name = run.model if predictor.gives_answers else f"{run.model}'s selector alone"
    settings = {"system": name} | {key: run.description.get(key) for key in _REQUEST}
    settings |= flat_settings(run.description["settings"])
    settings |= {f"{key} when answering": value for key, value in changes.items()}
    about = {"system": name, "run": run.name, "changes": changes, "settings": settings}
    return predictor.predict, about, read_log(run.folder)


def _from_baseline(name: str) -> tuple[Predict, str]:
    if name not in (known := BASELINES | FACT_BASELINES):
        raise UserError(f"The baseline must be one of {', '.join(known)}, not {name!r}.")
    return partial(map, known[name]), name


def _from_outside(outside: "OutsidePredictions", scorecard: object) -> tuple[Predict, str]:
    is_prose = isinstance(scorecard, RougeScorecard)
    by_title = not isinstance(scorecard, CustomScorecard | MusiqueScorecard)
    return partial(map, partial(outside.prediction, is_prose=is_prose, by_title=by_title)), outside.path


if __name__ == "__main__":
    from hopgraph.cli import main

    main(["evaluate", *sys.argv[1:]])
