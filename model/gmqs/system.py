"""GMQS's entry in the table of models: train a run, or open one."""

from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import Any

import torch

from ...errors import UserError
from ...pipeline.datasets import ANSWER, DECISION, SUPPORT
from ...pipeline.row import Row
from ...pipeline.shards import VOCABULARY, Vocabulary, read_rows
from ..data.splits import TrainingData
from ..settings import Phase
from ..training.distributed import rank
from ..training.loop import Training
from ..training.run import BACKBONE, Run
from ..training.weights import load_weights
from . import decision
from .defaults import choose_backbone, cpu_examples
from .labels import ends_with_findings, share_by_paragraph
from .predicting import GmqsTask
from .settings import Settings, Variant, check_changes, from_preset
from .task import WordTask

STAGE = "gmqs"  # as a run's files and its log name it
_SAMPLE = 500  # training examples, by which the data is judged
_BY_PARAGRAPH = 0.3  # of them. The test is strict: WikiHow has 0.6, and abstracts have 0.03.


def train(training: Training, variant: Variant, changes: dict[str, Any]) -> None:
    by_labels, about = _by_labels(training, variant), dict[str, Any]()
    if training.init:
        added: dict[str, Any] = {"decision": True} if by_labels["decision"] else {}
        saved = training.init.settings(lambda stored: Settings(**stored))
        if saved.sentence_labels != "rouge":  # the new answers need not be like the old
            added |= _by_answers(training, variant, saved, changes)
        task = load(training.init, variant, added | changes, Phase.FINE_TUNING)
    else:
        settings, about = _settings(training, variant, changes, by_labels)
        task = _build(variant, settings, training.folders[0].fitted_files(), training.device)
    label = SUPPORT if task.settings.supporting_facts else ANSWER
    if label == SUPPORT and (
        variant.has_generator or any(label not in folder.labels for folder in training.folders)
    ):
        raise UserError("--supporting-facts needs --model gmqs-ext, and shards with support labels.")
    data = TrainingData.read(training.folders, task.settings.dev_examples, label)
    if task.network.decision is not None:
        if learned := task.network.decision.fit(*decision.rows_to_fit(data)):
            print(f"Fitted the decision (yes, no or maybe) to {learned:,} examples.")
        elif not task.network.decision.weights.any():
            raise UserError("No training example has a decision of yes, no or maybe. Add --no-decision.")
    epochs = None
    if _has_cpu_budget(training, changes):
        examples = cpu_examples(variant, bool(task.settings.backbone), _sample(training) or data.dev_rows)
        if training.older_settings:
            examples = training.run.earlier.get("cpu_examples", examples)
        (data, epochs), about["cpu_budget"] = _within_budget(data, task.settings.epochs, examples), True
    run = training.start([STAGE], task.settings, Settings(), **about, **task.describe_pretrained())
    if STAGE not in run.finished:
        if rank() == 0 and not run.best:
            task.save_pretrained_layout(run.folder / BACKBONE)
        training.fit(task, data, STAGE, training.max_minutes, epochs)


def _by_labels(training: Training, variant: Variant) -> dict[str, Any]:
    """Settings that follow from the shards."""
    has_facts = all(folder.scorer != "rouge" for folder in training.folders)
    return {
        "supporting_facts": has_facts and not variant.has_generator,
        "decision": any(DECISION in folder.labels for folder in training.folders),
    }


def _settings(
    training: Training, variant: Variant, changes: dict[str, Any], by_labels: dict[str, Any]
) -> tuple[Settings, dict[str, Any]]:
    """And what the run's description is to say of them."""
    examples = sum(shard.rows for folder in training.folders for shard in folder.shards("train"))
    choice = choose_backbone(variant, training.preset, changes, examples, training.device.type == "cpu")
    if older := training.older_settings:
        given = {"backbone": choice.name} if "backbone" in changes else {}
        check_changes(changes, Phase.BUILDING, training.model, bool((older | given).get("backbone")))
        return Settings(**older).changed(changes | given), {}
    changes = by_labels | changes | {"backbone": choice.name}
    settings = from_preset(training.model, training.preset, changes, variant.is_abstractive)
    if variant.is_abstractive:
        print(choice)
    if training.preset != "paper":
        settings = replace(settings, **_by_answers(training, variant, settings, changes))
    return settings, {"backbone_reason": choice.reason}


def _by_answers(
    training: Training, variant: Variant, settings: Settings, changes: dict[str, Any]
) -> dict[str, Any]:
    """--by-paragraph and --sentence-labels, where they were not given, follow from the training answers."""
    has_writer = settings.backbone and variant.is_abstractive
    if settings.supporting_facts or (settings.sentence_labels == "rouge" and not has_writer):
        return {}
    sample = _sample(training)
    chosen = {name: changes.get(name) for name in ("by_paragraph", "sentence_labels")}
    if chosen["by_paragraph"] is None:
        share = share_by_paragraph(sample)
        chosen["by_paragraph"] = share >= _BY_PARAGRAPH
        source = "each paragraph in turn" if chosen["by_paragraph"] else "the whole document"
        print(f"Answers come from {source}, because {share:.0%} of training answers follow their paragraphs.")
    if chosen["sentence_labels"] is None:
        chosen["sentence_labels"] = "contrast"
        if not chosen["by_paragraph"] and ends_with_findings(sample):
            chosen["sentence_labels"] = "findings"
            print("Sentence labels: findings, because training answers tend to come from the last paragraph.")
    return chosen


def _sample(training: Training) -> list[Row]:
    """Evenly spaced training rows that have an answer."""
    shards = [shard for folder in training.folders for shard in folder.shards("train")]
    rows = read_rows(shards, ["question", "titles", "sentences", "paragraphs", "answer"], limit=_SAMPLE)
    return [row for row in rows if row["answer"]]


def _has_cpu_budget(training: Training, changes: dict[str, Any]) -> bool:
    """Any flag that says how long to train lifts it."""
    is_lifted = training.max_steps or training.max_minutes or "epochs" in changes
    began_without = training.older_settings and not training.run.earlier.get("cpu_budget")
    return training.preset == "small" and training.device.type == "cpu" and not (is_lifted or began_without)


def _within_budget(data: TrainingData, epochs: int, budget: int) -> tuple[TrainingData, int]:
    """As many whole epochs as fit in a `budget` of examples, or one over a sample."""
    if (examples := data.count()) <= budget:
        return data, min(epochs, budget // examples)
    print(f"A CPU has time for {budget:,} of the {examples:,} examples. --epochs 1 trains on them all.")
    return data.only(islice(chain(*data.ids_by_preference()), budget)), 1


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
