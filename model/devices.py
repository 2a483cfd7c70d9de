"""Chooses the device, the precision and the attention kernels, and moves batches to the device."""

import os
import re
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from pathlib import Path
from typing import Any, Self, TypeVar

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

from ..errors import UserError

Tensors = TypeVar("Tensors", bound=tuple)

NVIDIA_DEVICE = Path("/dev/nvidiactl")  # exists if the driver is loaded, even if torch cannot use the GPU
_CUDA_12_BUILDS = "https://download.pytorch.org/whl/cu126"


def choose_device(name: str = "auto") -> torch.device:
    """The device that --device names. "auto" is a CUDA GPU if this torch can use one, or else the CPU."""
    if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", name):
        raise UserError(f"--device must be auto, cpu, cuda or cuda:N, not {name!r}.")
    if name == "cpu":
        return torch.device(name)
    device = torch.device("cuda" if name == "auto" else name)
    if torch.cuda.is_available() and (device.index or 0) >= (count := torch.cuda.device_count()):
        raise UserError(f"There is no {name}. The GPUs here are numbered from 0 to {count - 1}.")
    obstacle = _gpu_obstacle(device)
    if torch.cuda.is_available() and not obstacle:
        if device.index is not None:  # torch tests for bf16, and pins memory, on its current GPU
            torch.cuda.set_device(device)
        return device
    if name != "auto":
        raise UserError(obstacle or "No CUDA GPU is visible here. Use --device cpu.")
    if obstacle:
        _say_once(f"{obstacle}\nUntil then, the CPU is used.")
    return torch.device("cpu")


def _gpu_obstacle(device: torch.device) -> str:
    """Why this torch cannot use a GPU that is present, with the remedy, or "" if nothing is wrong."""
    if torch.cuda.is_available():
        major, minor = torch.cuda.get_device_capability(device)
        # Compiled kernels serve later GPUs of their generation, and PTX ("compute") serves all later ones.
        built = re.findall(r"(sm|compute)_(\d+)(\d)", " ".join(torch.cuda.get_arch_list()))
        if not built or any(
            (int(first), int(second)) <= (major, minor) and (kind == "compute" or int(first) == major)
            for kind, first, second in built
        ):
            return ""
        cause = f"has no kernels for its compute capability, {major}.{minor}"
    elif not NVIDIA_DEVICE.exists() or os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return ""
    elif torch.version.cuda:
        cause = f"needs a driver for CUDA {torch.version.cuda}"
    else:
        cause = "was built for CPUs only"
    version = torch.__version__.partition("+")[0]
    return (
        f"An NVIDIA GPU is present, but torch {version} {cause}. Install a build that fits it, from "
        "https://pytorch.org/get-started/locally/. This one serves GPUs from the V100 to the H100, with any "
        f"driver for CUDA 12: pip install --force-reinstall torch=={version} --index-url {_CUDA_12_BUILDS}"
    )


@cache
def _say_once(message: str) -> None:
    print(message, file=sys.stderr)


def default_preset(device: torch.device) -> str:
    return "base" if device.type == "cuda" else "small"


def has_bf16(device: torch.device) -> bool:
    """Whether the hardware supports bf16. Emulation does not count, because it is slower than fp32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.cpu._is_avx512_bf16_supported()


def in_bf16(device: torch.device, precision: str) -> bool:
    """Whether to compute in bf16, given a run's `precision` setting."""
    return has_bf16(device) if precision == "auto" else precision == "bf16"


def autocast(device: torch.device, is_bf16: bool) -> AbstractContextManager:
    return torch.autocast(device.type, torch.bfloat16) if is_bf16 else nullcontext()


def attention_backends() -> AbstractContextManager:
    """Allow every attention kernel but cuDNN's, which torch prefers on Hopper and which plans each shape."""
    return sdpa_kernel([SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH])


@contextmanager
def inference() -> Iterator[None]:
    with torch.no_grad(), attention_backends():
        yield


def map_leaves(function: Callable[[Any], Any], tensors: Tensors) -> Tensors:
    """Apply `function` to every leaf of a named tuple, which may be nested."""
    return type(tensors)(
        *(map_leaves(function, leaf) if isinstance(leaf, tuple) else function(leaf) for leaf in tensors)
    )


class Packed:
    """A batch in one buffer for each dtype, so that it reaches a GPU in a few transfers."""

    def __init__(self, batch: tuple) -> None:
        flat = defaultdict(list)

        def add(tensor: torch.Tensor) -> list:
            flat[tensor.dtype].append(tensor.flatten())
            return [tensor.dtype, tensor.shape]

        self.layout = map_leaves(add, batch)
        self.lengths = {dtype: [len(tensor) for tensor in tensors] for dtype, tensors in flat.items()}
        self.buffers = {dtype: torch.cat(tensors) for dtype, tensors in flat.items()}

    def pin_memory(self) -> Self:
        """DataLoader calls this. From pinned memory, the host does not wait for a transfer."""
        self.buffers = {dtype: buffer.pin_memory() for dtype, buffer in self.buffers.items()}
        return self

    def to(self, device: torch.device) -> Any:
        parts = {
            dtype: iter(buffer.to(device, non_blocking=True).split(self.lengths[dtype]))
            for dtype, buffer in self.buffers.items()
        }
        return map_leaves(lambda leaf: next(parts[leaf[0]]).view(leaf[1]), self.layout)


def to_device(batch: Tensors, device: torch.device) -> Tensors:
    return batch if device.type == "cpu" else Packed(batch).to(device)
