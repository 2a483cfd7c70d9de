"""Reading a run folder: settings, safetensors weights, the fitted files and the log. It stands on its own.

A run has one network for each of its stages: "gmqs", or HGN's "selector" and "reader".
"""

import json
import sys
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_model

from ..errors import UserError
from ..pipeline.shards import read_versioned

FORMAT_VERSION = 1
DESCRIPTION, LOG = "run.json", "log.jsonl"
BACKBONE = "backbone"  # the folder of its configuration and tokenizer; a stage's own has the stage's name


def weights_path(folder: str | Path, stage: str) -> Path:
    return Path(folder, f"{stage}.safetensors")


def read_run(folder: str) -> dict[str, Any]:
    description = read_versioned(folder, DESCRIPTION, FORMAT_VERSION, "train")
    if not description["best"]:
        raise UserError(
            f"{folder} has no weights: training ended before its first dev score. Repeat that command."
        )
    if len(description["finished"]) < len(description["stages"]):
        print(f"{folder} has not finished training. These are its best weights so far.", file=sys.stderr)
    return description


def read_log(folder: str) -> list[dict[str, Any]]:
    """A run answers without its log, and a crash may have cut the last line."""
    path = Path(folder, LOG)
    lines = path.read_text().split("\n")[:-1] if path.exists() else []
    return [json.loads(line) for line in lines]


def load_weights(network: torch.nn.Module, folder: str, stage: str) -> None:
    path = weights_path(folder, stage)
    try:
        load_model(network, path)
    except (SafetensorError, FileNotFoundError, RuntimeError) as error:
        cause = str(error).splitlines()[0]
        raise UserError(f"{path} cannot be loaded ({cause}). Copy the run again.") from error
