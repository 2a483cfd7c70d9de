"""GMQS's entry in the table of models: train a run, or open one."""

from pathlib import Path
from typing import Any

import torch

from ...errors import UserError
from ...pipeline.datasets import ANSWER, DECISION, SUPPORT
from ...pipeline.shards import VOCABULARY, Vocabulary
from ..data.splits import TrainingData
from ..settings import Phase
from ..training.distributed import rank
from ..training.loop import Training
from ..training.run import BACKBONE, Run
from ..training.weights import load_weights
from . import decision
from .predicting import GmqsTask
from .settings import Settings, Variant, check_changes, from_preset
from .task import WordTask

STAGE = "gmqs"  # as a run's files and its log name it
FEWEST_TO_WRITE = 10_000  # training examples, for a generator that starts from nothing
# Runs of format 2 had none of these.
_NEWER_SWITCHES = ("gated_hops", "edge_strengths", "supporting_facts", "decision", "checked_search")


def train(training: Training, variant: Variant, changes: dict[str, Any]) -> None:
    unasked = _unasked(training, variant)
    if training.init:
        added = {"decision": True} if unasked["decision"] else {}
        task = load(training.init, variant, added | changes, Phase.FINE_TUNING)
    else:
        settings = from_preset(training.model, training.preset, unasked | changes)
        task = _build(variant, settings, training.folders[0].fitted_files(), training.device)
    label = SUPPORT if task.settings.supporting_facts else ANSWER
    if label == SUPPORT and (
        variant.has_generator or any(label not in own.labels for own in training.folders)
    ):
        raise UserError("--supporting-facts needs --model gmqs-ext, and shards with support labels.")
    data = TrainingData.read(training.folders, task.settings.dev_examples, label)
    if task.network.decision is not None:
        if learned := task.network.decision.fit(data.rows(decision.COLUMNS)):
            print(f"Fitted the decision (yes, no or maybe) to {learned:,} examples.")
        elif not task.network.decision.weights.any():
            raise UserError("No training example has a decision of yes, no or maybe. Add --no-decision.")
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


def _unasked(training: Training, variant: Variant) -> dict[str, Any]:
    """Settings that follow from the shards. A run that goes on keeps off those that are newer than it."""
    has_facts = all(folder.scorer != "rouge" for folder in training.folders)
    settings = {
        "supporting_facts": has_facts and not variant.has_generator,
        "decision": any(DECISION in folder.labels for folder in training.folders),
    }
    if not training.run.overwrite and (saved := training.run.earlier.get("settings")):
        settings |= {name: False for name in _NEWER_SWITCHES if name not in saved}
    return settings


def load(run: Run, variant: Variant, changes: dict[str, Any], phase: Phase | None = None) -> GmqsTask:
    """Scatter back ends agree, so the one that is always installed is used."""
    saved = run.settings(lambda stored: Settings(**stored))
    phase = phase or (Phase.GENERATING if variant.is_abstractive else Phase.ANSWERING)
    check_changes(changes, phase, run.model, bool(saved.backbone))
    settings = saved.changed({"scatter": "native", "compile": False, **changes})
    task = _build(variant, settings, run.fitted_files(), run.device, Path(run.folder, BACKBONE))
    # Fine-tuning may add the decision, or drop it.
    network, fresh = task.network, decision.DecisionModel().to(task.device)
    network.decision = fresh if saved.decision else None
    load_weights(network, run.folder, STAGE)
    network.decision = fresh if settings.decision else None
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
