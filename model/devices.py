"""Where the work runs, in what precision and with which kernels, and how a batch gets there."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, Self, TypeVar

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

from .cpu import OneDnnLinear

Tensors = TypeVar("Tensors", bound=tuple)


def best_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def default_preset() -> str:
    return "base" if best_device().type == "cuda" else "small"


def has_bf16(device: torch.device) -> bool:
    """Emulated bf16 does not count: it is slower than fp32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.cpu._is_avx512_bf16_supported()


def autocast(device: torch.device, in_bf16: bool) -> AbstractContextManager:
    return torch.autocast(device.type, torch.bfloat16) if in_bf16 else nullcontext()


def attention_backends() -> AbstractContextManager:
    """All but cuDNN's. On Hopper torch would prefer it, and it builds a plan for every new shape."""
    return sdpa_kernel([SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH])


@contextmanager
def inference(device: torch.device) -> Iterator[None]:
    in_fp32_on_cpu = device.type == "cpu" and not torch.is_autocast_enabled("cpu")
    with torch.no_grad(), attention_backends(), OneDnnLinear() if in_fp32_on_cpu else nullcontext():
        yield


def map_leaves(function: Callable[[Any], Any], tensors: Tensors) -> Tensors:
    """Through a named tuple, and the named tuples in it."""
    return type(tensors)(
        *(map_leaves(function, own) if isinstance(own, tuple) else function(own) for own in tensors)
    )


class Packed:
    """A batch in one buffer for each dtype, so that it reaches a GPU in a few transfers."""

    def __init__(self, batch: tuple) -> None:
        flat = defaultdict(list)

        def add(tensor: torch.Tensor) -> list:
            flat[tensor.dtype].append(tensor.flatten())
            return [tensor.dtype, tensor.shape]

        self.layout = map_leaves(add, batch)
        self.lengths = {dtype: [len(tensor) for tensor in own] for dtype, own in flat.items()}
        self.buffers = {dtype: torch.cat(own) for dtype, own in flat.items()}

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
