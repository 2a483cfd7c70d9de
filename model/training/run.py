"""Reading a run: the folder that training writes, with its settings, weights, fitted files and log.

A run has one network for each of its stages: "gmqs", or HGN's from "shortlist" to "reader".
"""

import json
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from ...errors import UserError
from ...pipeline.migrations.runs import migrate_description
from ...pipeline.shards import read_fitted, read_versioned
from ...pipeline.sources.shared_runs import run_folder
from ..devices import choose_device
from ..settings import UnknownNameError

FORMAT_VERSION = 5
DESCRIPTION, LOG = "run.json", "log.jsonl"
BACKBONE, READER = "backbone", "reader"  # the folders that hold those models' configurations and tokenizers
_REQUIRED_FIELDS = {
    "model": str,
    "preset": str,
    "fitted": str,
    "coreference": str,
    "stages": list,
    "settings": dict,
    "best": dict,
    "finished": dict,
}

_Settings = TypeVar("_Settings")


class Run:
    """A run that has weights, opened for reading."""

    def __init__(self, folder: str, device: str = "auto") -> None:
        self.name, self.folder = folder, run_folder(folder)
        self.device = choose_device(device)  # where its networks are to be loaded
        self.description = read_description(self.folder)
        self.model: str = self.description["model"]
        if not self.description["best"]:
            raise UserError(
                f"{folder} has no weights: training ended before its first dev score. Repeat that command."
            )
        if len(self.description["finished"]) < len(self.description["stages"]):
            print(f"{folder} has not finished training. These are its best weights so far.", file=sys.stderr)

    def settings(self, build: Callable[[dict[str, Any]], _Settings]) -> _Settings:
        """Turn the stored settings into a model's own class with `build`, and explain any failure."""
        try:
            return build(self.description["settings"])
        except UnknownNameError as error:
            raise UserError(
                f"{self.name} was trained with the edge type {error.name!r}, which this hopgraph lacks. Open "
                "it with the code that trained it, or add that type to model/graph/edge_types.py."
            ) from error
        except (TypeError, KeyError, AttributeError, UserError) as error:
            cause = str(error).rstrip(".")
            raise UserError(
                f"The settings in {self.folder}/{DESCRIPTION} are damaged ({cause}). Copy it again."
            ) from error

    def fitted_files(self) -> dict[str, bytes]:
        return read_fitted(self.folder, self.description["fitted"])


def read_description(folder: str) -> dict[str, Any]:
    """Read run.json, migrated to today's format."""
    return migrate_description(read_versioned(folder, DESCRIPTION, FORMAT_VERSION, "train", _REQUIRED_FIELDS))


def read_log(folder: str) -> list[dict[str, Any]]:
    """Read the entries of log.jsonl. A run can answer without its log, so damage only gets a warning."""
    path = Path(folder, LOG)
    if not path.exists():
        return []
    *lines, _unfinished = path.read_bytes().split(b"\n")  # a crash may have cut the last line
    entries = []
    for line in lines:
        with suppress(ValueError, TypeError, AttributeError):
            entry = json.loads(line)
            if {"stage", "step"} <= entry.keys() and all(
                isinstance(value, str if name == "stage" else int | float) for name, value in entry.items()
            ):
                entries.append(entry)
    if damaged := len(lines) - len(entries):
        print(f"{path} has {damaged:,} damaged lines, which are left out.", file=sys.stderr)
    return entries


def flat_settings(settings: dict[str, Any]) -> dict[str, Any]:
    """Flatten stored settings to their keywords, so that HGN's `reader.epochs` becomes `reader_epochs`."""
    flat: dict[str, Any] = {}
    for name, value in settings.items():
        if isinstance(value, dict):
            flat |= {f"{name}_{inner}": setting for inner, setting in value.items()}
        else:
            flat[name] = value
    return flat
