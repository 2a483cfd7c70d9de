"""HGN's entry in the table of models: train its stages in turn, or open a run of them."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import chain, tee
from pathlib import Path
from typing import Any

from tqdm import tqdm

from ...errors import UserError
from ...pipeline.datasets import SUPPORT
from ...pipeline.row import Row
from ...pipeline.shards import read_rows
from ..data.splits import TrainingData
from ..pretrained import fingerprint
from ..settings import Phase, refuse_unfit
from ..training import distributed
from ..training.loop import Training
from ..training.optimiser import Task
from ..training.run import Run
from ..training.weights import load_weights
from .answering import ReaderTask
from .predicting import HgnSystem
from .selector import SelectorTask, identity
from .settings import FLAGS, PRESETS, RANKER, READER, SELECTOR, SHORTLIST, HgnSettings, paper

MINUTES = {SHORTLIST: 0.2, RANKER: 2, SELECTOR: 1, READER: 3}  # how the stages share --max-minutes


def _selecting_tasks(selector: SelectorTask) -> dict[str, Task]:
    """By stage, in the order that they train."""
    ranker = selector.ranker
    return ({SHORTLIST: ranker.shortlist, RANKER: ranker} if ranker else {}) | {SELECTOR: selector}


def load(run: Run, variant: None, changes: dict[str, Any], phase: Phase = Phase.ANSWERING) -> HgnSystem:
    refuse_unfit(changes, FLAGS, phase, run.model)
    settings = run.settings(HgnSettings.from_dict)
    settings = settings.changed({"selector_scatter": "native"} | changes)
    selector, reader = _load_selector(run, settings), None
    if READER in run.description["best"]:
        reader = ReaderTask(settings.reader, selector, Path(run.folder, READER), run.description.get("judge"))
        load_weights(reader.network, run.folder, READER)
    return HgnSystem(settings, selector, reader)


def _load_selector(run: Run, settings: HgnSettings) -> SelectorTask:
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
        _load_stage(selector, run.folder, stage)
    return selector


def _load_stage(selector: SelectorTask, folder: str, stage: str) -> None:
    load_weights(_selecting_tasks(selector)[stage].network, folder, stage)
    if selector.ranker and stage == SHORTLIST:
        selector.ranker.adopt_shortlist()


def train(training: Training, variant: None, changes: dict[str, Any]) -> None:
    if training.init:
        _fit(training, load(training.init, variant, changes, Phase.FINE_TUNING))
        return
    refuse_unfit(changes, FLAGS, Phase.BUILDING, training.model)
    given = changes.get("selector")
    stage = changes.get("stage", READER if given else "both")
    if (stage == READER) != (given is not None):
        raise UserError(
            "The reader alone trains on another run's selector: --stage reader goes with --selector RUN."
        )
    older = training.older_settings
    settings = (HgnSettings.from_dict(older) if older else PRESETS[training.preset]()).changed(changes)
    source = None
    if given:
        source = _open_selector_run(given, training, changes)
        saved = source.settings(HgnSettings.from_dict)
        settings = replace(settings, ranker=saved.ranker, selector=saved.selector)
        selector = _load_selector(source, settings)
    else:
        selector = SelectorTask(settings.selector, training.device, ranker=settings.ranker)
    # Made before the long work, so that a mistake in its settings shows at once.
    reader = ReaderTask(settings.reader, selector) if stage != SELECTOR else None
    _fit(training, HgnSystem(settings, selector, reader), source)


def _open_selector_run(folder: str, training: Training, changes: dict[str, Any]) -> Run:
    run = Run(folder, str(training.device))
    if SELECTOR not in run.description["stages"]:
        raise UserError(f"--selector needs an hgn run, and {folder} is {run.model}.")
    if any(name.startswith(("selector_", "ranker_")) for name in changes):
        raise UserError(
            f"The selector in {folder} is trained already. Leave the --selector-… and --ranker-… flags out."
        )
    training.folders[0].require_fitted(run.description["fitted"], folder)
    return run


def _fit(training: Training, system: HgnSystem, source: Run | None = None) -> None:
    """With a `source`, all but the reader is trained already, and is only copied into the run."""
    settings, selector, reader = system.settings, system.selector, system.reader
    declines = bool(reader and reader.settings.verifies)
    data = TrainingData.read(training.folders, settings.selector.dev_examples, SUPPORT, declines)
    tasks = _selecting_tasks(selector)
    stages = [*tasks, READER] if reader else [*tasks]
    about: dict[str, Any] = {"encoder": selector.encoder.identity, "judge": reader and reader.judge_revision}
    about["given_selector"] = source and source.description["best"][SELECTOR]
    run = training.start(stages, settings, paper(), **about)
    if stages[-1] in run.finished:
        return

    def fit(task: Task, data: TrainingData, stage: str) -> None:
        dev_rows = data.dev_rows if stage == SELECTOR else data.dev_rows[: task.settings.dev_examples]
        minutes = training.max_minutes and _minutes(stage, stages, training.max_minutes, run.finished)
        training.fit(task, replace(data, dev_rows=dev_rows), stage, minutes)

    answerable = data.without(data.unanswerable)
    for stage, task in tasks.items():
        if stage == SELECTOR:
            _compute_node_features(selector, answerable)
        if source:
            run.keep(task.network, source.description["best"][stage], stage)
            run.finish(stage, 0)
        elif stage not in run.finished:
            fit(task, answerable, stage)
        _load_stage(selector, str(run.folder), stage)
    if reader:
        settled = _rank_sentences(selector, reader, data)
        if distributed.rank() == 0:
            reader.save_pretrained_layout(run.folder / READER)
        fit(reader, data.without(settled), READER)


def _minutes(stage: str, stages: list[str], limit: float, spent: dict[str, float]) -> float:
    """What a stage leaves unused goes to the later ones, and what it overruns is not taken from them."""
    to_come, whole = (sum(MINUTES[name] for name in part) for part in (stages[stages.index(stage) :], stages))
    return MINUTES[stage] * max((limit - sum(spent.values())) / to_come, limit / whole)


def _compute_node_features(selector: SelectorTask, data: TrainingData) -> None:
    """The processes of a machine share its feature cache, and so share out the shards."""
    local_rank, local_size = distributed.local_place()
    shards = data.shards[local_rank::local_size]
    rows = _shown(
        read_rows(shards, selector.batcher.columns), "Node features", sum(shard.rows for shard in shards)
    )
    selector.encoder.fill_cache(selector.batcher.labelled_part(row).row for row in rows if row["support"])
    distributed.barrier()


def _rank_sentences(selector: SelectorTask, reader: ReaderTask, data: TrainingData) -> list[str]:
    """The reader trains on the selector's choices. Gives the comparisons, which it need not learn."""
    batcher, count, settled, rankings = reader.batcher, reader.settings.sentences, [], {}
    weights = (
        tensor
        for task in _selecting_tasks(selector).values()
        for tensor in task.network.state_dict().values()
    )
    batcher.key = [selector.batcher.key, fingerprint(weights), count]
    shards = data.shards[distributed.rank() :: distributed.world_size()]  # the ranks share out the work
    rows = replace(data, shards=shards).rows(selector.batcher.columns)
    rows, ranked = tee(_shown(rows, "Selecting", sum(shard.rows for shard in shards)))
    for row, selection in zip(rows, selector.select(ranked, by_labels=True), strict=True):
        rankings[identity(row)] = selection.to_read(count)
        if reader.compared(row, selection):
            settled.append(row["id"])
    settled = list(chain.from_iterable(distributed.all_gather(settled)))
    for of_rank in distributed.all_gather(rankings):
        batcher.rankings |= of_rank
    return settled if len(settled) < len(batcher.rankings) else []


def _shown(rows: Iterable[Row], label: str, total: int) -> Iterable[Row]:
    return tqdm(rows, label, total, mininterval=1, disable=distributed.rank() > 0)
