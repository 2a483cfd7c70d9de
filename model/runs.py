"""The run folder: settings, safetensors weights, the fitted files and the log. It stands on its own.

A run has one network for each of its stages: "gmqs", or HGN's "selector" and "reader".
"""

import json
import shutil
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_model, save_model
from torch.utils.tensorboard import SummaryWriter

from ..errors import UserError
from ..pipeline.shards import FITTED, read_versioned

FORMAT_VERSION = 1
DESCRIPTION, LOG, EVENTS = "run.json", "log.jsonl", "tensorboard"


def weights_path(folder: str | Path, stage: str) -> Path:
    return Path(folder, f"{stage}.safetensors")


@dataclass
class RunWriter:
    folder: Path
    description: dict[str, Any]
    best: dict[str, dict[str, float]] = field(default_factory=dict)  # by stage
    events: SummaryWriter | None = None

    def check_free(self, *, overwrite: bool) -> None:
        if (self.folder / DESCRIPTION).exists():
            if self._stages_on_disk() and not overwrite:
                raise UserError(f"{self.folder} already holds a run. Add --overwrite, or change --output.")
        elif self.folder.exists() and any(self.folder.iterdir()):
            raise UserError(f"{self.folder} holds files that are not a run. Give --output an empty folder.")

    def start(self, fitted_files: dict[str, bytes]) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        replaced = self._stages_on_disk() if (self.folder / DESCRIPTION).exists() else []
        self._describe()
        for stage in replaced:
            weights_path(self.folder, Path(stage).name).unlink(missing_ok=True)
        (self.folder / LOG).write_text("")
        for old in (self.folder / EVENTS).glob("events.out.tfevents.*"):
            old.unlink()
        self.events = SummaryWriter(self.folder / EVENTS)
        (self.folder / FITTED).mkdir(exist_ok=True)
        for name, data in fitted_files.items():
            (self.folder / FITTED / name).write_bytes(data)

    def log(self, entry: dict[str, Any]) -> None:
        with (self.folder / LOG).open("a") as log:
            print(json.dumps(entry), file=log)
        for name in entry.keys() - {"stage", "step"}:
            assert self.events is not None
            self.events.add_scalar(f"{entry['stage']}/{name}", entry[name], entry["step"])

    def close(self) -> None:
        if self.events is not None:
            self.events.close()

    def keep(self, network: torch.nn.Module, best: dict[str, float], stage: str) -> None:
        """Written aside and renamed, so that an interruption leaves the last checkpoint whole."""
        temporary = self.folder / f"{stage}.tmp"
        save_model(network, str(temporary))
        shutil.copymode(self.folder / LOG, temporary)  # safetensors lets only the owner read its files
        temporary.replace(weights_path(self.folder, stage))
        self.best[stage] = best
        self._describe()

    def _stages_on_disk(self) -> list[str]:
        return list(read_versioned(str(self.folder), DESCRIPTION, FORMAT_VERSION, "train")["best"])

    def _describe(self) -> None:
        temporary = self.folder / f"{DESCRIPTION}.tmp"
        content = {"format_version": FORMAT_VERSION, **self.description, "best": self.best}
        temporary.write_text(json.dumps(content, indent=1))
        temporary.replace(self.folder / DESCRIPTION)


def read_run(folder: str) -> dict[str, Any]:
    description = read_versioned(folder, DESCRIPTION, FORMAT_VERSION, "train")
    if not description["best"]:
        raise UserError(
            f"{folder} has no weights: training ended before its first dev score. Train it again."
        )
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
