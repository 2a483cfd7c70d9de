"""Train the selector, then the reader on its choices. Both go through the one training loop."""

from dataclasses import asdict, replace
from itertools import tee
from typing import Any

from tqdm import tqdm

from ...errors import UserError
from ...pipeline.shards import read_rows
from ..loop import Training
from ..runs import load_weights, read_run
from ..training_data import TrainingData
from . import node_features
from .reading import ReaderSystem
from .selecting import SelectorSystem
from .settings import PRESETS, HgnSettings
from .system import READER, SELECTOR, HgnSystem, load_selector

SELECTOR_MINUTES = 0.25  # its most, as a share of --max-minutes, when the reader follows


def train_hgn(training: Training, preset: str, changes: dict[str, Any]) -> None:
    changes = dict(changes)
    source = changes.pop("selector", None)
    stage = changes.pop("stage", READER if source else "both")
    if (stage == READER) != (source is not None):
        raise UserError(
            "The reader alone trains on another run's selector: --stage reader goes with --selector RUN."
        )
    settings = PRESETS[preset]().changed(changes)
    if source:
        description = _read_selector_run(source, training, changes)
        settings = replace(settings, selector=HgnSettings.from_dict(description["settings"]).selector)
        selector = load_selector(source, description, settings.selector, training.device)
    else:
        selector = SelectorSystem(settings.selector, training.device)
    # Made before the long work, so that a mistake in its settings shows at once.
    reader = ReaderSystem(settings.reader, selector) if stage != SELECTOR else None
    fit_hgn(
        training, HgnSystem(settings, selector, reader), description["best"][SELECTOR] if source else None
    )


def fit_hgn(training: Training, system: HgnSystem, selector_best: dict[str, float] | None = None) -> None:
    """With `selector_best`, the selector is trained already, and is only copied into the run."""
    settings, selector, reader = system.settings, system.selector, system.reader
    data = TrainingData.read(training.folders, settings.selector.dev_examples)
    run = training.start({"settings": asdict(settings), "encoder": selector.encoder.identity})

    minutes = training.max_minutes
    if selector_best:
        run.keep(selector.network, selector_best, SELECTOR)
    else:
        rows = read_rows(data.shards, node_features.COLUMNS)
        selector.encoder.fill_cache(
            tqdm(rows, "Node features", sum(s.rows for s in data.shards), mininterval=1)
        )
        used = training.fit(
            selector, data, SELECTOR, minutes and minutes * (SELECTOR_MINUTES if reader else 1)
        )
        minutes = minutes and max(minutes - used, minutes * (1 - SELECTOR_MINUTES))
        load_weights(selector.network, str(run.folder), SELECTOR)
    if reader:
        rows, ranked = tee(
            tqdm(data.rows(selector.batcher.columns), "Selecting", data.examples, mininterval=1)
        )
        for row, selection in zip(rows, selector.select(ranked), strict=True):
            reader.batcher.rankings[row["id"]] = selection.top(settings.reader.sentences)
        reader.save_layout(run.folder / READER)
        training.fit(
            reader, replace(data, dev_rows=data.dev_rows[: settings.reader.dev_examples]), READER, minutes
        )


def _read_selector_run(source: str, training: Training, changes: dict[str, Any]) -> dict[str, Any]:
    description = read_run(source)
    if description["model"] != "hgn":
        raise UserError(f"--selector needs an hgn run, and {source} is {description['model']}.")
    if any(name.startswith("selector_") for name in changes):
        raise UserError(f"The selector in {source} is trained already. Leave the --selector-… flags out.")
    training.folders[0].require_fitted(description["fitted"], source)
    return description
