"""Where the work runs, in what precision and with which kernels, and how a batch gets there."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, Self, TypeVar

import torch
import torch.nn.functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.overrides import TorchFunctionMode

Tensors = TypeVar("Tensors", bound=tuple)

# In a narrower network, or a smaller product, converting the tensors costs more than oneDNN saves.
_LEAST_WIDTH, _LEAST_PRODUCTS = 512, 1 << 23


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
def inference(device: torch.device, width: int = 0) -> Iterator[None]:
    """`width` is the network's, for one that may gain by oneDNN."""
    gains = device.type == "cpu" and width >= _LEAST_WIDTH and not torch.is_autocast_enabled("cpu")
    with torch.no_grad(), attention_backends(), _OneDnnLinear() if gains else nullcontext():
        yield


class _OneDnnLinear(TorchFunctionMode):
    """Torch gives fp32 products to MKL, which is slower than oneDNN on AMD's processors."""

    def __torch_function__(self, func: Callable, types: Any, args: tuple = (), kwargs: Any = None) -> Any:
        is_large = func is F.linear and args[0].numel() * len(args[1]) >= _LEAST_PRODUCTS
        if is_large and torch.backends.mkldnn.is_available():
            return func(args[0].contiguous().to_mkldnn(), *args[1:]).to_dense()
        return func(*args, **(kwargs or {}))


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
