"""HGN's entry in the table of models: train its stages in turn, or open a run of them."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice, tee
from pathlib import Path
from typing import Any

from tqdm import tqdm

from ...errors import UserError
from ...pipeline.datasets import SUPPORT
from ...pipeline.row import Row
from ...pipeline.shards import checksum
from ..data.splits import TrainingData
from ..pretrained import fingerprint
from ..settings import Phase, refuse_inapplicable, spelling
from ..training import distributed
from ..training.loop import Training
from ..training.optimiser import Task
from ..training.run import Run
from ..training.weights import load_weights
from .answering import ReaderTask
from .chain.options import supporting_paragraphs
from .graph import identity
from .judge import JudgeTask
from .predicting import HgnSystem
from .selector import SelectorTask
from .settings import JUDGE, PRESETS, RANKER, READER, SELECTOR, SETTINGS, SHORTLIST, HgnSettings, paper

MINUTES = {SHORTLIST: 0.2, RANKER: 2, SELECTOR: 1, JUDGE: 3, READER: 4}  # how the stages share --max-minutes
_SEARCH_BATCH = 256  # rows


def _selecting_tasks(selector: SelectorTask) -> dict[str, Task]:
    """The tasks of the stages up to the selector, in the order that they train."""
    if selector.ranker is None:
        return {SELECTOR: selector}
    return {SHORTLIST: selector.ranker.shortlist, RANKER: selector.ranker, SELECTOR: selector}


def load(run: Run, variant: None, changes: dict[str, Any], phase: Phase = Phase.ANSWERING) -> HgnSystem:
    refuse_inapplicable(changes, SETTINGS, phase, run.model)
    settings = run.settings(HgnSettings.from_dict)
    settings = settings.changed({"scatter": "native"} | changes)  # the back end that is always installed
    selector, reader = _load_selector(run, settings), None
    if READER in run.description["best"]:
        reader = ReaderTask(settings.reader, selector, Path(run.folder, READER), run.description.get("judge"))
        load_weights(reader.network, run.folder, READER)
        reader.judge_folder = run.folder if settings.reader.tunes_judge else ""
    return HgnSystem(settings, selector, reader)


def _load_selector(run: Run, settings: HgnSettings, untrained: Sequence[str] = ()) -> SelectorTask:
    """Load a run's stages up to the selector. Those in `untrained` keep their initial weights."""
    if SELECTOR not in run.description["best"]:
        raise UserError(f"{run.folder} has no selector yet: training ended before it. Repeat that command.")
    encoder = run.description["encoder"]
    selector = SelectorTask(settings.selector, run.device, encoder["revision"], settings.ranker)
    if selector.encoder.identity["sha256"] != encoder["sha256"]:
        raise UserError(
            f"{settings.selector.encoder} has other weights than {run.folder} was trained with. "
            "Put those back."
        )
    for stage in _selecting_tasks(selector):
        if stage not in untrained:
            _load_stage(selector, run.folder, stage)
    return selector


def _load_stage(selector: SelectorTask, folder: str, stage: str) -> None:
    load_weights(_selecting_tasks(selector)[stage].network, folder, stage)
    if selector.ranker and stage == SHORTLIST:
        selector.ranker.adopt_shortlist()


def train(training: Training, variant: None, changes: dict[str, Any]) -> None:
    if training.init:
        _fit(training, load(training.init, variant, changes, Phase.FINE_TUNING), {})
        return
    refuse_inapplicable(changes, SETTINGS, Phase.BUILDING, training.model)
    selector_run, ranker_run = changes.get("selector"), changes.get("ranker")
    stage = changes.get("stage", READER if selector_run else "both")
    if (stage == READER) != (selector_run is not None):
        raise UserError(
            "The reader alone trains on another run's selector: --stage reader goes with --selector RUN."
        )
    if selector_run and ranker_run is not None:
        raise UserError("--selector RUN brings its own ranker. Leave --ranker out.")
    if training.resumed:
        settings = HgnSettings.from_dict(training.resumed["settings"]).changed(changes)
    else:
        settings = PRESETS[training.preset]().changed(changes)

    kept: dict[str, Any] = {}
    if selector_run:
        source = _open_source(selector_run, SELECTOR, training, changes)
        saved = source.settings(HgnSettings.from_dict)
        settings = replace(settings, ranker=saved.ranker, selector=saved.selector)
        selector = _load_selector(source, settings)
        kept = {name: source.description["best"][name] for name in _selecting_tasks(selector)}
    elif ranker_run:
        source = _open_source(ranker_run, RANKER, training, changes)
        saved = source.settings(HgnSettings.from_dict)
        # The ranker is a fine-tuned copy of the selector's encoder, so that must stay the same.
        new_selector = replace(settings.selector, encoder=saved.selector.encoder)
        settings = replace(settings, ranker=saved.ranker, selector=new_selector)
        selector = _load_selector(source, settings, untrained=[SELECTOR])
        kept = {name: source.description["best"][name] for name in (SHORTLIST, RANKER)}
    else:
        selector = SelectorTask(settings.selector, training.device, ranker=settings.ranker)
    # Made before the long work, so that a mistake in its settings shows at once.
    reader = ReaderTask(settings.reader, selector) if stage != SELECTOR else None
    _fit(training, HgnSystem(settings, selector, reader), kept)


def _open_source(folder: str, stage: str, training: Training, changes: dict[str, Any]) -> Run:
    """Open the run that --selector or --ranker names, and check that `stage` can be taken from it."""
    run = Run(folder, str(training.device))
    if stage not in run.description["stages"]:
        raise UserError(
            f"--{stage} needs an hgn run with a {stage}, and {folder} is a {run.model} run without."
        )
    fixed = ("ranker_", "selector_" if stage == SELECTOR else "selector_encoder")
    if given := [name for name in changes if name.startswith(fixed)]:
        raise UserError(
            f"The {stage} in {folder} is trained already. Leave {spelling(given[0], SETTINGS)} out."
        )
    training.folders[0].require_fitted(run.description["fitted"], folder)
    return run


def _fit(training: Training, system: HgnSystem, kept: dict[str, Any]) -> None:
    """Train each stage in turn. `kept` has the best dev scores of the stages that are only copied."""
    settings, selector, reader = system.settings, system.selector, system.reader
    declines = bool(reader and reader.settings.verifies)
    data = TrainingData.read(training.folders, settings.selector.dev_examples, SUPPORT, declines)
    tasks = _selecting_tasks(selector)
    stages = list(tasks)
    if reader:
        stages += [JUDGE, READER] if settings.reader.tunes_judge else [READER]
    run = training.start(
        stages,
        settings,
        paper(),
        encoder=selector.encoder.identity,
        judge=reader.judge_revision if reader else None,
        given_selector=kept.get(SELECTOR),
        given_ranker=None if SELECTOR in kept else kept.get(RANKER),
    )
    if stages[-1] in run.finished:
        return

    def fit(task: Task, data: TrainingData, stage: str) -> None:
        dev_rows = data.dev_rows if stage == SELECTOR else data.dev_rows[: task.settings.dev_examples]
        minutes = None
        if training.max_minutes:
            minutes = _minutes(stage, stages, training.max_minutes, run.finished)
        # Giving `epochs` makes the loop score every dev row, however long that takes. Thresholds are fitted
        # to those rows, so only a run with a limit may leave some of them out.
        epochs = None if minutes or training.max_steps else task.settings.epochs
        training.fit(task, replace(data, dev_rows=dev_rows), stage, minutes, epochs)

    answerable = data.without(data.unanswerable)
    for stage, task in tasks.items():
        if stage == SELECTOR:
            if selector.ranker:
                _find_rivals(selector, answerable)
            _compute_node_features(selector, answerable)
        if stage in kept:
            run.keep(task.network, kept[stage], stage)
            run.finish(stage, 0)
        elif stage not in run.finished:
            fit(task, answerable, stage)
        _load_stage(selector, str(run.folder), stage)
    if reader:
        settled = _rank_sentences(selector, reader, data)
        if JUDGE in stages:
            if JUDGE not in run.finished:
                fit(_judge_task(reader), data.without(settled), JUDGE)
            reader.judge_folder = str(run.folder)
        if distributed.rank() == 0:
            reader.save_config_and_tokenizer(run.folder / READER)
        fit(reader, data.without(settled), READER)


def _judge_task(reader: ReaderTask) -> JudgeTask:
    """Load the judge for training. That takes its weights in fp32, so the task is dropped afterwards."""
    task = JudgeTask(reader.settings, reader.judge_revision, reader.batcher, reader.selector)
    if reader.judge_folder:  # set when a run is being fine-tuned
        load_weights(task.network, reader.judge_folder, JUDGE)
    return task


def _minutes(stage: str, stages: list[str], limit: float, spent: dict[str, float]) -> float:
    """A stage's share of --max-minutes. Time that earlier stages saved is added, and never taken away."""
    all_shares = sum(MINUTES[name] for name in stages)
    shares_left = sum(MINUTES[name] for name in stages[stages.index(stage) :])
    minutes_left = limit - sum(spent.values())
    return MINUTES[stage] * max(minutes_left / shares_left, limit / all_shares)


def _find_rivals(selector: SelectorTask, data: TrainingData) -> None:
    """Choose the paragraphs that the selector trains on: the supporting ones, and their best rivals."""
    batcher, candidates = selector.batcher, {}
    rows = _own_rows(data, batcher.columns, "Searching")
    while group := list(islice(rows, _SEARCH_BATCH)):
        for row, found in zip(group, selector.search(group, remember=True), strict=True):
            candidates[identity(row)] = found.with_rivals(
                supporting_paragraphs(row), selector.settings.rivals
            )
    for of_rank in distributed.all_gather(candidates):
        batcher.candidates |= of_rank
    batcher.key = [batcher.key, checksum(json.dumps(sorted(batcher.candidates.items())).encode())]


def _compute_node_features(selector: SelectorTask, data: TrainingData) -> None:
    """Fill the feature cache. Each machine has its own, so its processes divide all the shards."""
    local_rank, local_size = distributed.local_rank_and_size()
    share = replace(data, shards=data.shards[local_rank::local_size])
    rows = _rows_with_progress(share, selector.batcher.columns, "Node features")
    selector.encoder.fill_cache(selector.batcher.training_part(row).row for row in rows)
    distributed.barrier()


def _rank_sentences(selector: SelectorTask, reader: ReaderTask, data: TrainingData) -> list[str]:
    """Choose each question's sentences with the selector, for the reader to train on.

    Returns the ids of the comparisons that code settles, which the reader need not learn.
    """
    batcher, count, settled, rankings = reader.batcher, reader.settings.sentences, [], {}
    weights = (
        tensor
        for task in _selecting_tasks(selector).values()
        for tensor in task.network.state_dict().values()
    )
    batcher.key = [selector.batcher.key, fingerprint(weights), count]
    rows, ranked = tee(_own_rows(data, selector.batcher.columns, "Selecting"))
    for row, selection in zip(rows, selector.select(ranked, use_gold_chain=True), strict=True):
        rankings[identity(row)] = selection.to_read(count)
        if reader.compared(row, selection):
            settled.append(row["id"])
    settled = list(chain.from_iterable(distributed.all_gather(settled)))
    for of_rank in distributed.all_gather(rankings):
        batcher.rankings |= of_rank
    # If every question is such a comparison, leaving them out would leave nothing to train on.
    return settled if len(settled) < len(batcher.rankings) else []


def _own_rows(data: TrainingData, columns: Sequence[str], label: str) -> Iterator[Row]:
    """This process's share of the training rows."""
    share = replace(data, shards=data.shards[distributed.rank() :: distributed.world_size()])
    return _rows_with_progress(share, columns, label)


def _rows_with_progress(data: TrainingData, columns: Sequence[str], label: str) -> Iterator[Row]:
    total = sum(shard.rows for shard in data.shards)
    return iter(tqdm(data.rows(columns), label, total, mininterval=1, disable=distributed.rank() > 0))
