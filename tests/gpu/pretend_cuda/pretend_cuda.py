"""A pretend GPU on a CPU-only torch. Tensors say cuda:0, so CUDA's autocast applies, and hold CPU values."""

import ctypes
import os

ctypes.CDLL(os.path.join(os.path.dirname(__file__), "guard.so"))  # a do-nothing device guard for CUDA
# ruff: noqa: E402  (the guard must be loaded before torch)
import torch
from torch.utils._python_dispatch import TorchDispatchMode, return_and_correct_aliasing
from torch.utils._pytree import tree_flatten, tree_map_only

aten, CUDA, CPU = torch.ops.aten, torch.device("cuda", 0), torch.device("cpu")


class Cuda(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, x):
        t = torch.Tensor._make_wrapper_subclass(
            cls, x.shape, x.stride(), x.storage_offset(), dtype=x.dtype, device=CUDA
        )
        t.x = x
        return t

    def __init__(self, x):
        pass

    def __repr__(self):
        return f"Cuda({self.x})"

    def tolist(self):
        return self.x.tolist()

    def data_ptr(self):
        return self.x.data_ptr()

    def untyped_storage(self):
        return self.x.untyped_storage()

    def __deepcopy__(self, memo):
        t = self.detach().clone()
        return torch.nn.Parameter(t, self.requires_grad) if getattr(self, "_is_param", False) else t

    @classmethod
    def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
        return run(func, args, kwargs or {})


INDEXING = {aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_}


def run(func, args, kwargs):
    tensors = [t for t in tree_flatten((args, kwargs))[0] if isinstance(t, torch.Tensor)]
    on, asked = [t for t in tensors if isinstance(t, Cuda)], kwargs.get("device")
    to_cuda = torch.device(asked).type == "cuda" if asked is not None else bool(on)
    if not on and not to_cuda:
        return func(*args, **kwargs)
    if func is aten._has_compatible_shallow_copy_type.default:
        return False
    if on and func is not aten.copy_.default:
        allowed = (
            {id(t) for t in args[1]} if func.overloadpacket in INDEXING and isinstance(args[0], Cuda) else ()
        )
        if any(not isinstance(t, Cuda) and t.dim() and id(t) not in allowed for t in tensors):
            raise RuntimeError(f"{func}: expected all tensors on one device, found cuda:0 and cpu")
    a, k = tree_map_only(Cuda, lambda t: t.x, (args, kwargs))
    if asked is not None:
        k["device"] = CPU
    if func in (aten._softmax.default, aten._log_softmax.default) and a[2]:  # CUDA's half_to_float
        a = (a[0].float(), a[1], False)
    out = func(*a, **k)
    if func is aten.copy_.default:
        return args[0]
    if not to_cuda:
        return out
    out = tree_map_only(torch.Tensor, Cuda, out)
    if func._schema.is_mutable and not func._schema.returns:
        return None
    return return_and_correct_aliasing(func, args, kwargs, out) if on else out


class Mode(TorchDispatchMode):
    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        return run(func, args, kwargs or {})


def through_cpu(function, outputs_moved):
    """For recurrent layers, whose kernels are CUDA's own, and whose lengths stay on the CPU."""

    def moved(*args):
        assert args[0].is_cuda
        outputs = function(*tree_map_only(torch.Tensor, lambda t: t.cpu(), args))
        return *(t.to(CUDA) for t in outputs[:outputs_moved]), *outputs[outputs_moved:]

    return moved


def swapping(convert):
    """Moving a module swaps its parameters for pretend ones. Loading weights must not: LSTMs refuse that."""

    def converted(*args, **kwargs):
        was_swapping = torch.__future__.get_swap_module_params_on_conversion()
        torch.__future__.set_swap_module_params_on_conversion(True)
        try:
            return convert(*args, **kwargs)
        finally:
            torch.__future__.set_swap_module_params_on_conversion(was_swapping)

    return converted


def install(bf16=True):
    c = torch.cuda
    c._lazy_init, c.is_available, c.current_device = (lambda: None), (lambda: True), (lambda: 0)
    c.is_bf16_supported = lambda including_emulation=True: bf16 or including_emulation
    c.device_count = lambda: 1
    c.get_device_capability = lambda device: (9, 0)
    c.get_arch_list = lambda: ["sm_90"]
    c.is_current_stream_capturing = lambda: False
    torch.Tensor.pin_memory = lambda t: t.clone()
    a = torch.accelerator
    a.is_available, a.current_device_index, a.set_device_index = (lambda: True), (lambda: 0), (lambda i: None)
    c.get_rng_state = lambda *a, **k: torch.get_rng_state()
    c.set_rng_state = lambda s, *a, **k: torch.set_rng_state(s)
    for name, outputs_moved in {"_pack_padded_sequence": 1, "_pad_packed_sequence": 1, "lstm": 3}.items():
        setattr(torch._VF, name, through_cpu(getattr(torch._VF, name), outputs_moved))
    torch._C._set_only_lift_cpu_tensors(True)
    torch.nn.Module._apply = swapping(torch.nn.Module._apply)
    torch.autograd.set_multithreading_enabled(False)
    Mode().__enter__()
