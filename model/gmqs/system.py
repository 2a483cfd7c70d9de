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
    notes: dict[str, Any] = {}  # for run.json, beside the settings
    if training.init:
        task = _task_to_fine_tune(training, training.init, variant, changes)
    else:
        settings, notes["backbone_reason"] = _choose_settings(training, variant, changes)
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
        sample = sample_of(training.folders) or data.dev_rows
        budget = training.resumed.get("cpu_examples") or cpu_examples(
            variant, bool(task.settings.backbone), sample
        )
        data, epochs = _within_budget(data, task.settings.epochs, budget)
        notes |= {"cpu_budget": True, "cpu_examples": budget}
    run = training.start([STAGE], task.settings, Settings(), **notes, **task.describe_pretrained())
    if STAGE not in run.finished:
        if rank() == 0 and not run.best:
            task.save_config_and_tokenizer(run.folder / BACKBONE)
        if not task.settings.backbone:
            _say_what_is_cut(data, task.settings)
        training.fit(task, data, STAGE, training.max_minutes, epochs)


def _task_to_fine_tune(training: Training, init: Run, variant: Variant, changes: dict[str, Any]) -> GmqsTask:
    """Load the run that --init names, with its label settings chosen again for the new data."""
    chosen: dict[str, Any] = {}
    if by_labels(training.folders, variant)["decision"]:
        chosen["decision"] = True
    saved = init.settings(lambda stored: Settings(**stored))
    if saved.sentence_labels != "rouge":
        chosen |= _choose_labels(training, variant, saved, changes)
    return load(init, variant, chosen | changes, Phase.FINE_TUNING)


def _choose_settings(training: Training, variant: Variant, changes: dict[str, Any]) -> tuple[Settings, str]:
    """The run's settings, and the reason why it has a backbone or none."""
    examples = sum(shard.rows for folder in training.folders for shard in folder.shards("train"))
    choice = choose_backbone(variant, training.preset, changes, examples, training.device.type == "cpu")
    if training.resumed:
        stored = Settings(**training.resumed["settings"])
        backbone = choice.name if "backbone" in changes else stored.backbone
        check_changes(changes, Phase.BUILDING, training.model, bool(backbone))
        reason = training.resumed.get("backbone_reason", choice.reason)
        return stored.changed(changes | {"backbone": backbone}), reason
    changes = by_labels(training.folders, variant) | changes | {"backbone": choice.name}
    is_linked = has_links(training.folders)
    settings = from_preset(training.model, training.preset, changes, variant.is_abstractive, is_linked)
    if variant.is_abstractive:
        print(choice)
    if training.preset != "paper":
        settings = replace(settings, **_choose_labels(training, variant, settings, changes))
    return settings, choice.reason


def _choose_labels(
    training: Training, variant: Variant, settings: Settings, changes: dict[str, Any]
) -> dict[str, Any]:
    """Choose the sentence labels that suit the training answers, and print why."""
    has_writer = settings.backbone and variant.is_abstractive
    if settings.supporting_facts or (settings.sentence_labels == "rouge" and not has_writer):
        return {}
    chosen, reasons = by_answers(sample_of(training.folders), changes)
    for reason in reasons:
        print(reason)
    return chosen


def _say_what_is_cut(data: TrainingData, settings: Settings) -> None:
    """Print how much of the training documents --max-sentences leaves out."""
    cap = settings.max_sentences
    long_documents = sentences = cut_sentences = cut_facts = 0
    for row in data.rows(["id", "paragraphs", "support"]):
        count = len(row["paragraphs"])
        sentences += count
        if count <= cap:
            continue
        long_documents += 1
        cut_sentences += count - cap
        if settings.whole_documents:  # the supporting facts are kept first
            cut_facts += len(row["support"][cap:])
        else:
            cut_facts += sum(index >= cap for index in row["support"])
    if not long_documents:
        return
    kept = "its labelled sentences and a spread of the others" if settings.whole_documents else "its start"
    facts = f", and {cut_facts:,} supporting facts" if settings.supporting_facts else ""
    print(
        f"{long_documents:,} of {data.count():,} training documents have over {cap:,} sentences "
        f"(--max-sentences), so each trains on {kept}. "
        f"That leaves out {cut_sentences:,} of {sentences:,} sentences{facts}."
    )


def _has_cpu_budget(training: Training, changes: dict[str, Any]) -> bool:
    """Whether to limit the examples to what a CPU has time for. A flag for the run's length lifts that."""
    if training.max_steps or training.max_minutes or "epochs" in changes:
        return False
    if training.resumed:
        return training.resumed.get("cpu_budget", False)
    return training.preset == "small" and training.device.type == "cpu"


def _within_budget(data: TrainingData, epochs: int, budget: int) -> tuple[TrainingData, int]:
    """The data and epochs for a `budget` of examples: as many whole epochs as fit, or one over a sample."""
    if (examples := data.count()) <= budget:
        return data, min(epochs, budget // examples)
    print(f"A CPU has time for {budget:,} of the {examples:,} examples. --epochs 1 trains on them all.")
    return data.only(islice(chain(*data.ids_by_preference()), budget)), 1


def load(run: Run, variant: Variant, changes: dict[str, Any], phase: Phase | None = None) -> GmqsTask:
    """Open a trained run, to answer with it or to fine-tune it."""
    saved = run.settings(lambda stored: Settings(**stored))
    phase = phase or (Phase.GENERATING if variant.is_abstractive else Phase.ANSWERING)
    check_changes(changes, phase, run.model, bool(saved.backbone))
    # The scatter back ends give the same results, so default to the one that is always installed.
    settings = saved.changed({"scatter": "native", "compile": False, **changes})
    task = _build(variant, settings, run.fitted_files(), run.device, Path(run.folder, BACKBONE))
    # Fine-tuning may add the decision model or drop it, so the network has it as saved while it loads.
    network, decision_model = task.network, decision.DecisionModel().to(task.device)
    network.decision = decision_model if saved.decision else None
    load_weights(network, run.folder, STAGE)
    network.decision = decision_model if settings.decision else None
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
    from .backbone.task import BackboneTask  # imported late, so that other runs need no transformers

    return BackboneTask(variant, settings, device, saved)
