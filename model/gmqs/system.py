"""GMQS's entry in the table of models: train a run, or open one."""

from pathlib import Path
from typing import Any

import torch

from ...pipeline.shards import VOCABULARY, Vocabulary
from ..data.splits import TrainingData
from ..devices import best_device
from ..settings import Phase
from ..training.distributed import rank
from ..training.loop import Training
from ..training.run import BACKBONE, Run, load_weights
from .predicting import GmqsTask
from .settings import Settings, Variant, check_changes, from_preset
from .task import WordTask

STAGE = "gmqs"  # as a run's files and its log name it
FEWEST_TO_WRITE = 10_000  # training examples, for a generator that starts from nothing


def train(training: Training, variant: Variant, changes: dict[str, Any]) -> None:
    if training.init:
        task = load(training.init, variant, changes, Phase.FINE_TUNING)
    else:
        settings = from_preset(training.model, training.preset, changes)
        task = _build(variant, settings, training.folders[0].fitted_files(), training.device)
    data = TrainingData.read(training.folders, task.settings.dev_examples)
    examples = sum(shard.rows for shard in data.shards) - len(data.left_out)
    if (
        variant.is_abstractive
        and not (task.settings.backbone or training.init)
        and examples < FEWEST_TO_WRITE
    ):
        print(
            f"{examples:,} examples are too few to learn to write from, so expect spliced phrases. Add "
            "--backbone google-t5/t5-small, or train --model gmqs-ext."
        )
    run = training.start([STAGE], task.settings, Settings(), **task.describe_pretrained())
    if STAGE not in run.finished:
        if rank() == 0 and not run.best:
            task.save_pretrained_layout(run.folder / BACKBONE)
        training.fit(task, data, STAGE, training.max_minutes)


def load(run: Run, variant: Variant, changes: dict[str, Any], phase: Phase | None = None) -> GmqsTask:
    """Scatter back ends agree, so the one that is always installed is used."""
    settings = run.settings(lambda saved: Settings(**saved))
    phase = phase or (Phase.GENERATING if variant.is_abstractive else Phase.ANSWERING)
    check_changes(changes, phase, run.model, bool(settings.backbone))
    settings = settings.changed({"scatter": "native", "compile": False, **changes})
    task = _build(variant, settings, run.fitted_files(), best_device(), Path(run.folder, BACKBONE))
    load_weights(task.network, run.folder, STAGE)
    return task


def _build(
    variant: Variant,
    settings: Settings,
    fitted: dict[str, bytes],
    device: torch.device,
    saved: Path | None = None,
) -> GmqsTask:
    if not settings.backbone:
        return WordTask(variant, settings, Vocabulary.from_json(fitted[VOCABULARY]), device)
    from .backbone.task import BackboneTask  # here, so that other runs need no transformers

    return BackboneTask(variant, settings, device, saved)
