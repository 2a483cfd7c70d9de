"""A network's weights as a safetensors file, with its checksum inside so that the two are replaced together.

safetensors' own `save_model` and `load_model` find tied weights by their storage. So they refuse an LSTM on a
GPU, whose weights are parts of one cuDNN buffer. Here weights are tied if they are the same parameter.
"""

import copy
import hashlib
import re
from pathlib import Path

from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import nn

from ...errors import UserError
from ...pipeline.migrations.runs import migrate_weights

BLANK_CHECKSUM = {"sha256": "0" * 64}  # metadata to save a file with, before `seal`
_FIELD = re.compile(rb'"sha256":"(.{64})"', re.DOTALL)


def weights_path(folder: str | Path, stage: str) -> Path:
    return Path(folder, f"{stage}.safetensors")


def save_weights(network: nn.Module, path: Path) -> None:
    """Save the weights with their checksum. A tied weight is saved once, under its first name in order."""
    state = network.state_dict(keep_vars=True)
    names = {weight: name for name, weight in sorted(state.items(), reverse=True)}
    copies = {name: weight.detach().to("cpu", copy=True).contiguous() for weight, name in names.items()}
    save_file(copies, path, dict(BLANK_CHECKSUM))
    seal(path)


def load_weights(network: nn.Module, folder: str, stage: str) -> None:
    path = weights_path(folder, stage)
    try:
        if path.exists() and not is_whole(path):
            raise RuntimeError("it is damaged: its checksum has changed")
        saved = migrate_weights(load_file(path), network.state_dict())
        _untie_as_saved(network, set(saved))
        state = network.state_dict(keep_vars=True)
        by_weight = {state[name]: values for name, values in saved.items() if name in state}
        tied = {name: by_weight[weight] for name, weight in state.items() if weight in by_weight}
        network.load_state_dict(tied | saved)
    except (SafetensorError, FileNotFoundError, RuntimeError) as error:
        cause = str(error).splitlines()[0]
        raise UserError(f"{path} cannot be loaded ({cause}). Copy the run again.") from error


def _untie_as_saved(network: nn.Module, saved: set[str]) -> None:
    """Untie weights that the file stores apart. flan-t5's configuration wrongly ties its output layer."""
    seen = set()
    for name, weight in list(network.named_parameters(remove_duplicate=False)):
        if name in saved and weight in seen:
            owner, _, attribute = name.rpartition(".")
            setattr(network.get_submodule(owner), attribute, copy.deepcopy(weight))
        elif name in saved:
            seen.add(weight)


def seal(path: Path) -> None:
    """Write a file's checksum into the blank field of its own header."""
    field, digest = _checksums(path)
    assert field
    with path.open("r+b") as file:
        file.seek(field.start(1))
        file.write(digest)


def is_whole(path: Path) -> bool:
    """Whether the file exists and matches its checksum. Files of format 1 have none, and pass."""
    try:
        field, digest = _checksums(path)
    except FileNotFoundError:
        return False
    return field is None or field[1] == digest


def _checksums(path: Path) -> tuple[re.Match | None, bytes]:
    """The checksum's field in the header, and the checksum of everything else."""
    with path.open("rb") as file:
        length = file.read(8)
        header = length + file.read(min(int.from_bytes(length, "little"), path.stat().st_size))
        if not (field := _FIELD.search(header)):
            return None, b""
        rest = hashlib.file_digest(
            file, lambda: hashlib.sha256(header[: field.start()] + header[field.end() :])
        )
    return field, rest.hexdigest().encode()
