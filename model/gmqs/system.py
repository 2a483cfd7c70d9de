"""A GMQS system, new or from a run, with its own encoder or on a backbone."""

from pathlib import Path
from typing import Any

import torch

from ...pipeline.shards import VOCABULARY, Vocabulary, read_fitted
from ..training.run import BACKBONE, load_weights
from .predicting import STAGE, AnsweringSystem
from .settings import ANSWER_SETTINGS, EXTRACT_SETTINGS, TUNING_SETTINGS, Settings, refuse_unfit
from .task import GmqsSystem


def build_gmqs(
    model: str, settings: Settings, fitted: dict[str, bytes], device: torch.device, run: str | None = None
) -> AnsweringSystem:
    if not settings.backbone:
        return GmqsSystem(model, settings, Vocabulary.from_json(fitted[VOCABULARY]), device)
    from .backbone.task import BackboneSystem

    return BackboneSystem(model, settings, device, saved=Path(run, BACKBONE) if run else None)


def load_gmqs(
    folder: str,
    description: dict[str, Any],
    device: torch.device,
    changes: dict[str, Any],
    tuning: bool = False,
) -> AnsweringSystem:
    """Unless `tuning`, only an answer's settings may change. Scatter back ends agree, so native is used."""
    model, settings = description["model"], Settings(**description["settings"])
    allowed = TUNING_SETTINGS if tuning else ANSWER_SETTINGS if "-abs" in model else EXTRACT_SETTINGS
    refuse_unfit(changes, allowed, f"a trained {model} run", bool(settings.backbone))
    settings = settings.changed({"scatter": "native", "compile": False, **changes})
    system = build_gmqs(model, settings, read_fitted(folder, description["fitted"]), device, folder)
    load_weights(system.network, folder, STAGE)
    return system
