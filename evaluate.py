"""`hopgraph evaluate`: answer one split of the shards, and score the answers."""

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

if TYPE_CHECKING:  # imported where they are used, so that evaluating a baseline needs no torch
    from hopgraph.model.scoring.entailment import SupportScorecard
    from hopgraph.model.scoring.other_systems import OutsidePredictions
    from hopgraph.model.scoring.reader import ReaderScorecard
    from hopgraph.model.training.run import Run

Predict = Callable[[Iterable[Row]], Iterator[Prediction]]

_OUTPUT_FILES = (
    *("metrics.json", "predictions.jsonl", "report.html", "decisions.json"),
    *("hotpot_predictions.json", "2wiki_predictions.json", "musique_predictions.jsonl"),
)
# The options of `train` that a run records outside its settings. --against compares these too.
_RUN_OPTIONS = ("preset", "data", "init", "seed", "max_steps", "max_minutes")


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
    """Write predictions.jsonl, metrics.json and report.html to `output`, and return the metrics.

    The arguments are the command's flags. `changes` overrides a run's settings, as in `top_k=5`.
    """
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
    if predictions and Path(predictions).resolve() in (
        Path(output, name).resolve() for name in _OUTPUT_FILES
    ):
        raise UserError("--output would replace the file in --predictions. Give it another folder.")
    if against and Path(against).resolve() == Path(output).resolve():
        raise UserError("--output would replace the evaluation in --against. Give it another folder.")
    if not is_evaluation(Path(output)):
        refuse_foreign_files(Path(output), _OUTPUT_FILES)
    refuse_losing_fields(Path(output, "predictions.jsonl"))
    opened = None if run is None else _open_run(os.fspath(run), device)
    outside = None if predictions is None else _read_outside(os.fspath(predictions), shards, limit)
    gives_facts = baseline in FACT_BASELINES or bool(outside and outside.has_evidence)
    scorecard = _scorecard(folder, opened, gives_facts)
    comparison = (
        Comparison(os.fspath(against), read_rows(shards, limit=limit), scorecard) if against else None
    )
    if opened:
        predict, details, log = _from_run(opened, folder, changes)
    else:
        predict, name = _from_outside(outside, scorecard) if outside else _from_baseline(str(baseline))
        details, log = {"system": name, "settings": {"system": name}}, []

    support, decisions = _support_scorecard(entailment, scorecard, device), DecisionScorecard()
    reader = _reader_scorecard(folder, device) if reader_test else None
    directory, extremes = Path(output), Extremes()
    rows, rows_to_predict = tee(read_rows(shards, limit=limit))
    examples = min(available, limit or available)
    details |= {"data": data, "split": split, "examples": examples}
    if split_method := folder.manifest.get("split_method"):
        details["split_method"] = split_method
    with locked(str(directory)), replacing(directory / "predictions.jsonl") as unfinished:
        with unfinished.open("w", encoding="utf-8") as file:
            for row, prediction in tqdm(
                zip(rows, predict(rows_to_predict), strict=True), "Evaluating", examples, mininterval=1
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
            details |= comparison.finish(details["settings"])
        is_whole_split = examples == available and "past_limit" not in folder.manifest["breakdown"]["skipped"]
        if isinstance(scorecard, HotpotScorecard) and is_whole_split:
            details["rejected"] = scorecard.add_rejected(folder.rejected_questions(split))

        # The reader's test is slow. It runs before anything is written, so an interruption leaves no files.
        model_scores = (support.finish() if support else {}) | (reader.finish() if reader else {})
        metrics = scorecard.finish(directory) | decisions.finish(directory) | details | model_scores
        (directory / "metrics.json").write_text(json.dumps(metrics, indent=1) + "\n")
        (directory / "report.html").write_text(evaluation_page(metrics, log, extremes), encoding="utf-8")
    return metrics


def _open_run(run: str, device: str) -> "Run":
    from hopgraph.model.training.run import Run

    return Run(run, device)


def _read_outside(path: str, shards: list[Shard], limit: int | None) -> "OutsidePredictions":
    from hopgraph.model.scoring.other_systems import OutsidePredictions

    outside = OutsidePredictions(path)
    outside.require([row["id"] for row in read_rows(shards, ["id"], limit)])
    return outside


def _scorecard(folder: ShardFolder, run: "Run | None", gives_facts: bool) -> HotpotScorecard | RougeScorecard:
    """Choose how to score the answers. A public data set with an official scorer always gets that scorer.

    Other data gets HotpotQA's scores if it has supporting-fact labels and the system predicts supporting
    facts. Otherwise it gets ROUGE.
    """
    if folder.scorer in SCORECARDS:
        return SCORECARDS[folder.scorer]()
    if run and run.model in SYSTEMS:
        settings = run.description["settings"]
        gives_facts = SYSTEMS[run.model].label == SUPPORT or settings.get("supporting_facts")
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
    """Return the run's predict function, its details for metrics.json, and its training log."""
    from hopgraph.model.training.run import flat_settings, read_log

    folder.require_fitted(run.description["fitted"], run.name)
    predictor = load_predictor(run, changes)
    name = run.model if predictor.gives_answers else f"{run.model}'s selector alone"
    settings = {"system": name} | {key: run.description.get(key) for key in _RUN_OPTIONS}
    settings |= flat_settings(run.description["settings"])
    settings |= {f"{key} when answering": value for key, value in changes.items()}
    details = {"system": name, "run": run.name, "changes": changes, "settings": settings}
    return predictor.predict, details, read_log(run.folder)


def _from_baseline(name: str) -> tuple[Predict, str]:
    known = BASELINES | FACT_BASELINES
    if name not in known:
        raise UserError(f"The baseline must be one of {', '.join(known)}, not {name!r}.")
    return partial(map, known[name]), name


def _from_outside(outside: "OutsidePredictions", scorecard: object) -> tuple[Predict, str]:
    is_prose = isinstance(scorecard, RougeScorecard)
    by_title = not isinstance(scorecard, CustomScorecard | MusiqueScorecard)
    predict_row = partial(outside.prediction, is_prose=is_prose, by_title=by_title)
    return partial(map, predict_row), outside.path


if __name__ == "__main__":
    from hopgraph.cli import main

    main(["evaluate", *sys.argv[1:]])
