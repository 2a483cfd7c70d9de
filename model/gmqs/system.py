"""GMQS's entry in the table of models: train a run, or open one."""

from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import Any

import torch

from ...errors import UserError
from ...pipeline.datasets import ANSWER, SUPPORT
from ...pipeline.shards import VOCABULARY, Vocabulary
from ..data.splits import TrainingData
from ..settings import Phase
from ..training.distributed import rank
from ..training.loop import Training
from ..training.run import BACKBONE, Run
from ..training.weights import load_weights
from . import decision
from .defaults import by_answers, by_labels, choose_backbone, cpu_examples, has_links, sample_of
from .predicting import GmqsTask
from .settings import Settings, Variant, check_changes, from_preset
from .task import WordTask

STAGE = "gmqs"  # as a run's files and its log name it


def train(training: Training, variant: Variant, changes: dict[str, Any]) -> None:
    labels, about = by_labels(training.folders, variant), dict[str, Any]()
    if training.init:
        added: dict[str, Any] = {"decision": True} if labels["decision"] else {}
        saved = training.init.settings(lambda stored: Settings(**stored))
        if saved.sentence_labels != "rouge":  # the new answers need not be like the old
            added |= _by_answers(training, variant, saved, changes)
        task = load(training.init, variant, added | changes, Phase.FINE_TUNING)
    else:
        settings, about = _settings(training, variant, changes, labels)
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
        examples = cpu_examples(
            variant, bool(task.settings.backbone), sample_of(training.folders) or data.dev_rows
        )
        if training.older_settings:
            examples = training.run.earlier.get("cpu_examples", examples)
        (data, epochs), about["cpu_budget"] = _within_budget(data, task.settings.epochs, examples), True
    run = training.start([STAGE], task.settings, Settings(), **about, **task.describe_pretrained())
    if STAGE not in run.finished:
        if rank() == 0 and not run.best:
            task.save_pretrained_layout(run.folder / BACKBONE)
        if not task.settings.backbone:
            _say_what_is_cut(data, task.settings)
        training.fit(task, data, STAGE, training.max_minutes, epochs)


def _settings(
    training: Training, variant: Variant, changes: dict[str, Any], labels: dict[str, Any]
) -> tuple[Settings, dict[str, Any]]:
    """And what the run's description is to say of them."""
    examples = sum(shard.rows for folder in training.folders for shard in folder.shards("train"))
    choice = choose_backbone(variant, training.preset, changes, examples, training.device.type == "cpu")
    if older := training.older_settings:
        given = {"backbone": choice.name} if "backbone" in changes else {}
        check_changes(changes, Phase.BUILDING, training.model, bool((older | given).get("backbone")))
        return Settings(**older).changed(changes | given), {}
    changes = labels | changes | {"backbone": choice.name}
    is_linked = has_links(training.folders)
    settings = from_preset(training.model, training.preset, changes, variant.is_abstractive, is_linked)
    if variant.is_abstractive:
        print(choice)
    if training.preset != "paper":
        settings = replace(settings, **_by_answers(training, variant, settings, changes))
    return settings, {"backbone_reason": choice.reason}


def _by_answers(
    training: Training, variant: Variant, settings: Settings, changes: dict[str, Any]
) -> dict[str, Any]:
    has_writer = settings.backbone and variant.is_abstractive
    if settings.supporting_facts or (settings.sentence_labels == "rouge" and not has_writer):
        return {}
    chosen, reasons = by_answers(sample_of(training.folders), changes)
    print("".join(f"{reason}\n" for reason in reasons), end="")
    return chosen


def _say_what_is_cut(data: TrainingData, settings: Settings) -> None:
    cap, documents, sentences, cut, facts = settings.max_sentences, 0, 0, 0, 0
    for row in data.rows(["id", "paragraphs", "support"]):
        count, support = len(row["paragraphs"]), row["support"] if settings.supporting_facts else []
        documents, sentences, cut = documents + (count > cap), sentences + count, cut + max(0, count - cap)
        facts += len(support[cap:]) if settings.whole_documents else sum(index >= cap for index in support)
    if documents:
        kept = (
            "its labelled sentences and a spread of the others" if settings.whole_documents else "its start"
        )
        print(
            f"{documents:,} of {data.count():,} training documents have over {cap:,} sentences "
            f"(--max-sentences), so each trains on {kept}. That leaves out {cut:,} of {sentences:,} sentences"
            + (f", and {facts:,} supporting facts." if settings.supporting_facts else ".")
        )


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
