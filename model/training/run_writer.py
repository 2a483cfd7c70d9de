"""Writing a run folder, so that a kill or a full disk at any moment leaves it usable."""

import json
import shutil
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from torch.utils.tensorboard import SummaryWriter

from ...errors import UserError
from ...pipeline.beam.files import replacing
from ...pipeline.migrations.runs import with_defaults
from ...pipeline.shards import FITTED
from .distributed import barrier, rank
from .resuming import differences, explain_differences, repeats_command
from .run import BACKBONE, DESCRIPTION, FORMAT_VERSION, LOG, READER, flat_settings, read_description, read_log
from .weights import is_whole, save_weights, weights_path

EVENTS = "tensorboard"
_ASIDE = ".writing"  # the folder where a file is written before it is moved into place
_READING_STAGES = ("judge", READER)  # HGN's last stages, which share the reader's settings
# Every file that transformers may save for a configuration and a tokenizer.
_CONFIG_FILES = (
    "config.json", "tokenizer.json", "tokenizer_config.json", "special_tokens_map.json",
    "added_tokens.json", "vocab.txt", "vocab.json", "merges.txt", "chat_template.jinja",
    "spiece.model", "tokenizer.model",
)  # fmt: skip


@dataclass
class RunWriter:
    """Writes a run's weights, log and description. Every process has one, but only rank 0's writes."""

    folder: Path
    description: dict[str, Any]  # the contents of run.json, apart from `best` and `finished`
    overwrite: bool
    best: dict[str, dict[str, float]] = field(default_factory=dict)  # each stage's best step and dev score
    finished: dict[str, float] = field(default_factory=dict)  # the minutes that each stage took
    events: SummaryWriter | None = None

    def __post_init__(self) -> None:
        self.earlier: dict[str, Any] = {}  # the description of the run that the folder holds already
        if (self.folder / DESCRIPTION).exists():
            self.earlier = read_description(str(self.folder))
        elif self.folder.exists() and any(path.name != _ASIDE for path in self.folder.iterdir()):
            raise UserError(f"{self.folder} holds files that are not a run. Give --output an empty folder.")
        self._check_differences()  # some can be refused now, before a model is loaded
        barrier()  # every process must read the folder before rank 0 writes to it

    def resumed(self) -> dict[str, Any]:
        """The description of the run that this command goes on with, or {} if it starts a new one."""
        is_resumed = (
            not self.overwrite and self._has_work() and repeats_command(self.description, self.earlier)
        )
        return self.earlier if is_resumed else {}

    def start(
        self, description: dict[str, Any], fitted_files: dict[str, bytes], defaults: dict[str, Any]
    ) -> None:
        """Complete the description. Go on with the earlier run if it has the same one, or else replace it."""
        self.description |= description
        if "settings" in self.earlier:
            self.earlier["settings"] = with_defaults(self.earlier["settings"], defaults)
        was_finished = self.earlier and len(self.earlier["finished"]) == len(self.earlier["stages"])
        resumes = not self._check_differences() and self.earlier and not (was_finished and self.overwrite)
        lost = [stage for stage in self.earlier["best"] if not self._has_weights(stage)] if resumes else []
        if ended := [stage for stage in lost if stage in self.earlier["finished"]]:
            if not self.overwrite:
                path = weights_path(self.folder, ended[0])
                raise UserError(
                    f"{path} is missing or damaged. Put it back, or add --overwrite to train again."
                )
            resumes = False
        for name in _config_folders(self.description) - _config_folders(self.earlier):
            if any((self.folder / name / file).exists() for file in _CONFIG_FILES):
                raise UserError(f"{self.folder / name} holds a model that is not this run's. Move it away.")
        barrier()  # every process must read the folder before rank 0 writes to it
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
            entry
            for entry in read_log(str(self.folder))
            if entry["stage"] != stage or (step > 0 and entry["step"] <= step)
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
        """Save a stage's weights as its best so far."""
        self._replace(weights_path("", stage), lambda path: save_weights(network, path))
        self.best[stage] = best
        self._describe()

    def checkpoint_path(self, stage: str) -> Path:
        return self.folder / f"{stage}.checkpoint"

    def save_checkpoint(self, stage: str, write: Callable[[Path], None]) -> None:
        self._replace(self.checkpoint_path(stage).name, write)
        barrier()  # torchrun kills every process when one exits, so none may exit before the save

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

    def _check_differences(self) -> list[str]:
        """List where this request differs from the earlier run. Refuse it if that run has work to lose."""
        # Until the reader starts to train, its settings may change, for instance to use less memory.
        reader_has_begun = any(
            stage in self.earlier.get("best", {}) or self.checkpoint_path(stage).exists()
            for stage in _READING_STAGES
        )
        ignored = set() if reader_has_begun else {READER}
        names = differences(self.description, self.earlier, ignored)
        if names and self._has_work() and not self.overwrite:
            cause = explain_differences(self.description, self.earlier, ignored)
            raise UserError(
                f"{self.folder} holds a run that {cause} to go on with it, add --overwrite, "
                "or change --output."
            )
        return names

    def _has_work(self) -> bool:
        """Whether the folder holds weights or a checkpoint of an earlier command."""
        return bool(self.earlier) and (bool(self.earlier["best"]) or any(self.folder.glob("*.checkpoint")))

    def _has_weights(self, stage: str) -> bool:
        try:
            with safe_open(path := weights_path(self.folder, stage), "pt"):
                return is_whole(path)
        except (SafetensorError, FileNotFoundError):
            return False

    def _clear(self) -> None:
        """Delete the earlier run, in such an order that run.json never lists a file that is gone."""
        if not self.earlier:
            return
        stages = [Path(stage).name for stage in self.earlier["stages"]]
        for stage in stages:
            self.checkpoint_path(stage).unlink(missing_ok=True)
        self._describe(self.earlier)
        for path in (self.folder / LOG, *(weights_path(self.folder, stage) for stage in stages)):
            path.unlink(missing_ok=True)
        for name in _config_folders(self.earlier):  # or two tokenizers' files would mix
            for file in _CONFIG_FILES:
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
        """Write one file of the run atomically. `write` is given a temporary path."""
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


def _config_folders(description: dict[str, Any]) -> set[str]:
    """The folders where a run keeps a pretrained model's configuration and tokenizer."""
    folders = set()
    if READER in description.get("stages", ()):
        folders.add(READER)
    if description.get("settings", {}).get("backbone"):
        folders.add(BACKBONE)
    return folders
