"""The run folder: settings, safetensors weights, the fitted files and the log. It stands on its own.

A run has one network for each of its stages: "gmqs", or HGN's from "shortlist" to "reader".
"""

import json
import shlex
import shutil
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import torch
from safetensors import SafetensorError, safe_open
from torch.utils.tensorboard import SummaryWriter

from ...errors import UserError
from ...pipeline.beam.files import replacing
from ...pipeline.migrations.runs import migrate_description, with_defaults
from ...pipeline.shards import FITTED, read_fitted, read_versioned
from ...pipeline.sources.shared_runs import run_folder
from ..devices import choose_device
from ..settings import UnknownNameError, flag
from .distributed import barrier, rank
from .weights import is_whole, save_weights, weights_path

FORMAT_VERSION = 5
DESCRIPTION, LOG = "run.json", "log.jsonl"
BACKBONE, READER = "backbone", "reader"  # the folders of their configurations and tokenizers
EVENTS = "tensorboard"
_AS_TYPED = ("flags", "directory", "data")  # they may differ on resuming; the shards' checksum may not
_FLAGS = ("model", "preset", "init", "seed", "max_steps", "max_minutes")  # that a description has, as typed
_READING = ("judge", READER)  # HGN's last stages, which share their settings and need most memory
_ASIDE = ".writing"  # the folder where a file is written before it is moved into place
_FIELDS = {"model": str, "preset": str, "fitted": str, "coreference": str, "stages": list}
_FIELDS |= dict.fromkeys(("settings", "best", "finished"), dict)
# All that transformers saves of a configuration and a tokenizer.
_LAYOUT_FILES = ["config.json", "tokenizer.json", "tokenizer_config.json", "special_tokens_map.json"]
_LAYOUT_FILES += ["added_tokens.json", "vocab.txt", "vocab.json", "merges.txt", "chat_template.jinja"]
_LAYOUT_FILES += ["spiece.model", "tokenizer.model"]

_Settings = TypeVar("_Settings")


class Run:
    """A run that has weights, opened for reading."""

    def __init__(self, folder: str, device: str = "auto") -> None:
        self.name, self.folder = folder, run_folder(folder)
        self.device = choose_device(device)  # where its networks are to be loaded
        self.description = about = _read_description(self.folder)
        self.model: str = about["model"]
        if not about["best"]:
            raise UserError(
                f"{folder} has no weights: training ended before its first dev score. Repeat that command."
            )
        if len(about["finished"]) < len(about["stages"]):
            print(f"{folder} has not finished training. These are its best weights so far.", file=sys.stderr)

    def settings(self, build: Callable[[dict[str, Any]], _Settings]) -> _Settings:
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


def _read_description(folder: str) -> dict[str, Any]:
    return migrate_description(read_versioned(folder, DESCRIPTION, FORMAT_VERSION, "train", _FIELDS))


def read_log(folder: str) -> list[dict[str, Any]]:
    """A run answers without its log, and a crash may have cut the last line."""
    path = Path(folder, LOG)
    lines, entries = path.read_bytes().split(b"\n")[:-1] if path.exists() else [], []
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


@dataclass
class RunWriter:
    """A kill or a full disk at any moment leaves the run usable. Every rank has one, and rank 0's writes."""

    folder: Path
    description: dict[str, Any]
    overwrite: bool
    best: dict[str, dict[str, float]] = field(default_factory=dict)  # by stage
    finished: dict[str, float] = field(default_factory=dict)  # the minutes that each stage took
    events: SummaryWriter | None = None

    def __post_init__(self) -> None:
        self.earlier: dict[str, Any] = {}
        if (self.folder / DESCRIPTION).exists():
            self.earlier = _read_description(str(self.folder))
        elif self.folder.exists() and any(path.name != _ASIDE for path in self.folder.iterdir()):
            raise UserError(f"{self.folder} holds files that are not a run. Give --output an empty folder.")
        self._differences()  # refuse now what can be refused before a model is loaded
        barrier()  # all have looked before rank 0 writes

    def start(
        self, description: dict[str, Any], fitted_files: dict[str, bytes], defaults: dict[str, Any]
    ) -> None:
        """Go on with the earlier run if it was the same request. Otherwise replace it."""
        self.description |= description
        if "settings" in self.earlier:
            self.earlier["settings"] = with_defaults(self.earlier["settings"], defaults)
        was_finished = self.earlier and len(self.earlier["finished"]) == len(self.earlier["stages"])
        resumes = not self._differences() and self.earlier and not (was_finished and self.overwrite)
        lost = [stage for stage in self.earlier["best"] if not self._has_weights(stage)] if resumes else []
        if ended := [stage for stage in lost if stage in self.earlier["finished"]]:
            if not self.overwrite:
                path = weights_path(self.folder, ended[0])
                raise UserError(
                    f"{path} is missing or damaged. Put it back, or add --overwrite to train again."
                )
            resumes = False
        for name in _layouts(self.description) - _layouts(self.earlier):
            if any((self.folder / name / file).exists() for file in _LAYOUT_FILES):
                raise UserError(f"{self.folder / name} holds a model that is not this run's. Move it away.")
        barrier()  # all have looked before rank 0 writes
        if resumes:
            self.best, self.finished = self.earlier["best"], self.earlier["finished"]
            for stage in lost:
                del self.best[stage]
                print(f"{weights_path(self.folder, stage)} is missing or damaged. Later weights replace it.")
            if was_finished:
                print(f"{self.folder} holds this run, finished. --overwrite trains it again.")
        if rank() == 0:
            if not resumes:
                self._clear()
            self._describe()
            for name, data in fitted_files.items():
                self._replace(Path(FITTED, name), lambda path: path.write_bytes(data))  # noqa: B023
        barrier()

    def rewind_log(self, stage: str, step: int) -> None:
        """Forget what an interrupted stage logged after its checkpoint, here and for TensorBoard."""
        if rank() > 0:
            return
        entries = [
            e for e in read_log(str(self.folder)) if e["stage"] != stage or (step and e["step"] <= step)
        ]
        self._replace(LOG, lambda path: path.write_text("".join(f"{json.dumps(e)}\n" for e in entries)))
        self.close()
        for old in (self.folder / EVENTS).glob("events.out.tfevents.*"):
            old.unlink()
        self.events = SummaryWriter(self.folder / EVENTS)
        for entry in entries:
            self._plot(entry)

    def log(self, entry: dict[str, Any]) -> None:
        if rank() == 0:
            with (self.folder / LOG).open("a") as log:
                print(json.dumps(entry), file=log)
            self._plot(entry)

    def keep(self, network: torch.nn.Module, best: dict[str, float], stage: str) -> None:
        self._replace(weights_path("", stage), lambda path: save_weights(network, path))
        self.best[stage] = best
        self._describe()

    def checkpoint_path(self, stage: str) -> Path:
        return self.folder / f"{stage}.checkpoint"

    def save_checkpoint(self, stage: str, write: Callable[[Path], None]) -> None:
        self._replace(self.checkpoint_path(stage).name, write)
        barrier()  # torchrun kills the rest when one process leaves

    def finish(self, stage: str, minutes: float) -> None:
        self.finished[stage] = minutes
        self._describe()
        if rank() == 0:
            self.checkpoint_path(stage).unlink(missing_ok=True)
        if self.events is not None and len(self.finished) == len(self.description["stages"]):
            request = {name: self.description[name] for name in ("model", "preset", "seed")}
            scores = {f"{name}/best_dev": best["dev"] for name, best in self.best.items()}
            self.events.add_hparams(
                request | flat_settings(self.description["settings"]), scores, run_name="."
            )
        barrier()

    def close(self) -> None:
        if self.events is not None:
            self.events.close()

    def _differences(self) -> list[str]:
        """From the earlier run, in what is known so far. They are refused if that run has work to lose."""
        asked, earlier = self._binding(json.loads(json.dumps(self.description))), self._binding(self.earlier)
        names = [name for name in asked if name not in _AS_TYPED and asked[name] != earlier.get(name)]
        has_work = self.earlier and (self.earlier["best"] or any(self.folder.glob("*.checkpoint")))
        if names and has_work and not self.overwrite:
            raise UserError(_refusal(self.folder, names, asked, earlier))
        return names

    def _binding(self, description: dict[str, Any]) -> dict[str, Any]:
        """Less the settings that no work so far depends on, so that a run can go on with less memory."""
        if "settings" not in description or not self.earlier:
            return description
        free = {"batch_tokens"}
        if not any(
            stage in self.earlier["best"] or self.checkpoint_path(stage).exists() for stage in _READING
        ):
            free.add(READER)
        binding = _without(description, {"backbone_reason"})
        return binding | {"settings": _without(description["settings"], free)}

    def _has_weights(self, stage: str) -> bool:
        try:
            with safe_open(path := weights_path(self.folder, stage), "pt"):
                return is_whole(path)
        except (SafetensorError, FileNotFoundError):
            return False

    def _clear(self) -> None:
        """Ordered so that the description never promises a file that is gone, or that is another run's."""
        if not self.earlier:
            return
        stages = [Path(stage).name for stage in self.earlier["stages"]]
        for stage in stages:
            self.checkpoint_path(stage).unlink(missing_ok=True)
        self._describe(self.earlier)
        for path in (self.folder / LOG, *(weights_path(self.folder, stage) for stage in stages)):
            path.unlink(missing_ok=True)
        for name in _layouts(self.earlier):  # or two tokenizers' files would mix
            for file in _LAYOUT_FILES:
                (self.folder / name / file).unlink(missing_ok=True)
            with suppress(OSError):
                (self.folder / name).rmdir()

    def _plot(self, entry: dict[str, Any]) -> None:
        assert self.events is not None
        for name in entry.keys() - {"stage", "step"}:
            self.events.add_scalar(f"{entry['stage']}/{name}", entry[name], entry["step"])

    def _describe(self, description: dict[str, Any] | None = None) -> None:
        state = {"best": self.best, "finished": self.finished}
        content = json.dumps(
            {"format_version": FORMAT_VERSION, **(description or self.description), **state}, indent=1
        )
        self._replace(DESCRIPTION, lambda path: path.write_text(content))

    def _replace(self, name: str | Path, write: Callable[[Path], object]) -> None:
        if rank() > 0:
            return
        path = self.folder / name
        try:
            with replacing(path, self.folder / _ASIDE) as temporary:
                write(temporary)
        except (OSError, SafetensorError) as error:
            raise UserError(
                f"{path} could not be written ({error}). What was saved before is whole. "
                "Make room, and repeat the command."
            ) from error
        finally:
            shutil.rmtree(self.folder / _ASIDE, ignore_errors=True)  # with what a kill left there


def _refusal(folder: Path, names: list[str], asked: dict[str, Any], earlier: dict[str, Any]) -> str:
    """`names` are where the two descriptions differ."""
    flags = {name: earlier.get(name) for name in names if name in _FLAGS}
    if "settings" in names:
        before, now = flat_settings(earlier["settings"]), flat_settings(asked["settings"])
        flags |= {name: value for name, value in before.items() if now.get(name) != value}
    if flags:
        cause = f"was trained {_as_flags(flags)}. Repeat that"
    elif "shards" in names:
        cause = f"was trained on other shards, in {', '.join(earlier['data'])}. Give --data those"
    else:
        cause = (
            f"differs in its {', '.join(names)}. Repeat its command, {_as_flags(earlier.get('flags', {}))},"
        )
    return f"{folder} holds a run that {cause} to go on with it, add --overwrite, or change --output."


def _as_flags(values: dict[str, Any]) -> str:
    """Such as "with --seed 0 --no-decay, and without --max-steps"."""
    words = []
    for name, value in values.items():
        if isinstance(value, bool):
            words.append(flag(name if value else f"no_{name}"))
        elif value is not None:
            words += [flag(name), *(value if isinstance(value, list) else [str(value) or "none"])]
    absent = " or ".join(flag(name) for name, value in values.items() if value is None)
    return ", and ".join([f"with {shlex.join(words)}"] * bool(words) + [f"without {absent}"] * bool(absent))


def _layouts(description: dict[str, Any]) -> set[str]:
    """The folders where a run keeps a pretrained model's configuration and tokenizer."""
    has_backbone = description.get("settings", {}).get("backbone")
    return {READER}.intersection(description.get("stages", ())) | ({BACKBONE} if has_backbone else set())


def flat_settings(settings: dict[str, Any]) -> dict[str, Any]:
    """Named as the flags are. HGN keeps each stage's settings together."""
    flat: dict[str, Any] = {}
    for name, value in settings.items():
        is_stage = isinstance(value, dict)
        flat |= (
            {f"{name}_{inner}": setting for inner, setting in value.items()} if is_stage else {name: value}
        )
    return flat


def _without(settings: Any, names: set[str]) -> Any:
    if not isinstance(settings, dict):
        return settings
    return {name: _without(value, names) for name, value in settings.items() if name not in names}
