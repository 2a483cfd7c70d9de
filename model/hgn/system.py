"""HGN's entry in the table of models: train its stages in turn, or open a run of them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import islice, tee
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from ...errors import UserError
from ...pipeline.datasets import SUPPORT
from ...pipeline.shards import Row, read_rows
from ..data.splits import TrainingData
from ..devices import best_device
from ..graph.edges import SELF_LOOP
from ..prediction import Prediction, extracted
from ..pretrained import fingerprint
from ..settings import Phase, refuse_unfit
from ..trace import Trace, recording
from ..training import distributed
from ..training.loop import Training
from ..training.optimiser import Task
from ..training.run import Run, load_weights
from .answering import Answer, ReaderTask
from .selector import Selection, SelectorTask, identity
from .settings import FLAGS, PRESETS, RANKER, READER, SELECTOR, SHORTLIST, HgnSettings, paper

MINUTES = {SHORTLIST: 0.2, RANKER: 2, SELECTOR: 1, READER: 3}  # how the stages share --max-minutes
_NODES = ("sentences", "plain_titles", "entities")
_SORTED_TOGETHER = 256  # rows


@dataclass(frozen=True)
class HgnSystem:
    settings: HgnSettings
    selector: SelectorTask
    reader: ReaderTask | None  # a run of the selector alone gives supporting facts and no answer

    @property
    def gives_answers(self) -> bool:
        return self.reader is not None

    def predict(self, rows: Iterable[Row]) -> Iterator[Prediction]:
        rows = iter(rows)
        while group := list(islice(rows, _SORTED_TOGETHER)):
            yield from map(self._prediction, group, self._answers(group, list(self.selector.select(group))))

    def trace(self, row: Row) -> tuple[Prediction, Trace]:
        with recording(self.selector.network.hops) as weights:
            (selection,) = self.selector.select([row])
        (answer,) = self._answers([row], [selection])
        part = self.selector.batcher.part(row, _chain(row, selection))
        names = [*self.settings.selector.edge_names, SELF_LOOP]
        # A node outside the chain is joined to nothing.
        outside = np.setdiff1d(range(1 + sum(len(row[name]) for name in _NODES)), part.nodes)
        targets, sources = (np.append(part.nodes[ends], outside) for ends in part.edges.T[1:])
        trace = Trace(
            scores=answer.selection.scores,
            relations=np.array(names)[np.append(part.edges[:, 0], np.full_like(outside, -1))],
            sources=sources,
            targets=targets,
            weights=[np.append(own, np.ones(len(outside))) for own in weights],
        )
        return self._prediction(row, answer), trace

    def unread(self, row: Row) -> str:
        tokens = self.selector.encoder.tokenizer(
            [row["question"]] * len(row["sentences"]), row["sentences"], verbose=False
        )
        limit = self.selector.encoder.max_tokens
        cut = [len(ids) - limit for ids in tokens["input_ids"] if len(ids) > limit]
        reads = f"this run reads {limit} tokens of a sentence and the question together"
        return f"At least {sum(cut):,} tokens were not read: {reads}." if cut else ""

    def _answers(self, rows: list[Row], selections: list[Selection]) -> list[Answer]:
        return (
            self.reader.answer(rows, selections) if self.reader else [Answer("", own) for own in selections]
        )

    def _prediction(self, row: Row, answer: Answer) -> Prediction:
        selection, top_n = answer.selection, self.settings.top_n
        last = self.reader if self.reader and self.reader.settings.verifies else self.selector
        facts = answer.facts(last.network.threshold.item())
        if top_n:
            facts = list(dict.fromkeys([*answer.sources, *selection.top(top_n)]))[:top_n]
        prediction = extracted(row, {at: float(selection.scores[at]) for at in facts}) | {
            "answer": answer.text
        }
        if chain := _chain(row, selection):
            prediction["chain"] = [{"title": row["titles"][own], "paragraph": own} for own in chain]
        return prediction | ({"reason": answer.reason} if answer.reason else {})


def _chain(row: Row, selection: Selection) -> list[int]:
    return [row["paragraphs"][hop[0]] for hop in selection.hops]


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
    selector = SelectorTask(settings.selector, best_device(), encoder["revision"], settings.ranker)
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
    settings, source = _starting_settings(training).changed(changes), None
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


def _goes_on_in_format_1(training: Training) -> bool:
    earlier = training.run.earlier
    return (
        earlier.get("format_version") == 1
        and earlier["model"] == training.model
        and not training.run.overwrite
    )


def _starting_settings(training: Training) -> HgnSettings:
    """The presets have changed since format 1, but the command that began such a run goes on with it."""
    if _goes_on_in_format_1(training):
        return HgnSettings.from_dict(training.run.earlier["settings"])
    return PRESETS[training.preset]()


def _open_selector_run(folder: str, training: Training, changes: dict[str, Any]) -> Run:
    run = Run(folder)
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
    about = {
        "encoder": selector.encoder.identity,
        "given_selector": source and source.description["best"][SELECTOR],
    }
    about |= {"judge": reader and reader.judge_revision} | (
        {"format_version": 1} if _goes_on_in_format_1(training) else {}
    )
    run = training.start(stages, settings, paper(), **about)
    if stages[-1] in run.finished:
        return

    def fit(task: Task, data: TrainingData, stage: str) -> None:
        """The minutes that a stage leaves unused go to the later ones."""
        shares = [MINUTES[own] for own in stages[stages.index(stage) :]]
        minutes = training.max_minutes
        if minutes:
            left = max(
                minutes - sum(run.finished.values()),
                minutes * sum(shares) / sum(map(MINUTES.__getitem__, stages)),
            )
            minutes = left * shares[0] / sum(shares)
        if stage != SELECTOR:
            data = replace(data, dev_rows=data.dev_rows[: task.settings.dev_examples])
        training.fit(task, data, stage, minutes)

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


def _compute_node_features(selector: SelectorTask, data: TrainingData) -> None:
    """The processes of a machine share its feature cache, and so share out the shards."""
    local_rank, local_size = distributed.local_place()
    shards = data.shards[local_rank::local_size]
    rows = _shown(
        read_rows(shards, selector.batcher.columns), "Node features", sum(own.rows for own in shards)
    )
    selector.encoder.fill_cache(selector.batcher.labelled_part(row).row for row in rows if row["support"])
    distributed.barrier()


def _rank_sentences(selector: SelectorTask, reader: ReaderTask, data: TrainingData) -> list[str]:
    """The reader trains on the selector's choices. Gives the comparisons, which it need not learn."""
    batcher, count, settled = reader.batcher, reader.settings.sentences, []
    weights = (
        own for task in _selecting_tasks(selector).values() for own in task.network.state_dict().values()
    )
    batcher.key = [selector.batcher.key, fingerprint(weights), count]
    total = sum(shard.rows for shard in data.shards) - len(data.left_out)
    rows, ranked = tee(_shown(data.rows(selector.batcher.columns), "Selecting", total))
    for row, selection in zip(rows, selector.select(ranked, by_labels=True), strict=True):
        batcher.rankings[identity(row)] = selection.to_read(count)
        if reader.compared(row, selection):
            settled.append(row["id"])
    return settled if len(settled) < len(batcher.rankings) else []


def _shown(rows: Iterable[Row], label: str, total: int) -> Iterable[Row]:
    return tqdm(rows, label, total, mininterval=1, disable=distributed.rank() > 0)
