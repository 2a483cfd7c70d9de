"""Where the work runs, and in what precision."""

from typing import Any, TypeVar

import torch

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


def to_device(tensors: Tensors, device: torch.device) -> Tensors:
    """Move a named tuple of tensors and of such tuples. From pinned memory the host does not wait."""
    moved: list[Any] = [
        to_device(item, device) if isinstance(item, tuple) else item.to(device, non_blocking=True)
        for item in tensors
    ]
    return type(tensors)(*moved)
