"""The run folder: settings, safetensors weights, the fitted files and the log. It stands on its own."""

import json
import shutil
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_model, save_model

from ..errors import UserError
from ..pipeline.shards import FITTED, VOCABULARY, Vocabulary, read_fitted, read_versioned
from .gmqs.system import GmqsSystem
from .settings import Settings

FORMAT_VERSION = 1
DESCRIPTION, WEIGHTS, LOG = "run.json", "weights.safetensors", "log.jsonl"


@dataclass(frozen=True)
class RunWriter:
    folder: Path
    description: dict[str, Any]

    def check_free(self, *, overwrite: bool) -> None:
        if (self.folder / DESCRIPTION).exists():
            read_versioned(str(self.folder), DESCRIPTION, FORMAT_VERSION, "train")
            if (self.folder / WEIGHTS).exists() and not overwrite:
                raise UserError(f"{self.folder} already holds a run. Add --overwrite, or change --output.")
        elif self.folder.exists() and any(self.folder.iterdir()):
            raise UserError(f"{self.folder} holds files that are not a run. Give --output an empty folder.")

    def start(self, fitted_files: dict[str, bytes]) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        (self.folder / WEIGHTS).unlink(missing_ok=True)
        self._describe(best=None)
        (self.folder / LOG).write_text("")
        (self.folder / FITTED).mkdir(exist_ok=True)
        for name, data in fitted_files.items():
            (self.folder / FITTED / name).write_bytes(data)

    def log(self, entry: dict[str, float]) -> None:
        with (self.folder / LOG).open("a") as log:
            print(json.dumps(entry), file=log)

    def keep(self, network: torch.nn.Module, best: dict[str, float]) -> None:
        """Written aside and renamed, so that an interruption leaves the last checkpoint whole."""
        temporary = self.folder / f"{WEIGHTS}.tmp"
        save_model(network, str(temporary))
        shutil.copymode(
            self.folder / LOG, temporary
        )  # safetensors makes files that only their owner can read
        temporary.replace(self.folder / WEIGHTS)
        self._describe(best)

    def _describe(self, best: dict[str, float] | None) -> None:
        temporary = self.folder / f"{DESCRIPTION}.tmp"
        temporary.write_text(
            json.dumps({"format_version": FORMAT_VERSION, **self.description, "best": best}, indent=1)
        )
        temporary.replace(self.folder / DESCRIPTION)


def load_run(folder: str, device: torch.device, **changes: Any) -> tuple[GmqsSystem, dict[str, Any]]:
    """A trained system and its run.json. Both scatter back ends agree, so native is used unless asked."""
    description = read_versioned(folder, DESCRIPTION, FORMAT_VERSION, "train")
    if description["best"] is None:
        raise UserError(
            f"{folder} has no weights: training ended before its first dev score. Train it again."
        )
    settings = replace(Settings(**description["settings"]), **{"scatter": "native", **changes})
    vocabulary = Vocabulary.from_json(read_fitted(folder, description["fitted"])[VOCABULARY])
    system = GmqsSystem(description["model"], settings, vocabulary, device)
    try:
        load_model(system.network, Path(folder, WEIGHTS), device=str(device))
    except (SafetensorError, FileNotFoundError, RuntimeError) as error:
        cause = str(error).splitlines()[0]
        raise UserError(f"{folder}/{WEIGHTS} cannot be loaded ({cause}). Copy the run again.") from error
    return system, description
