"""A device that computes on the CPU and is as strict as a GPU, to tell without one what a GPU would do.

Its tensors refuse to mix with the host's, as CUDA's do, and it refuses what Apple's GPUs lack. It notes each
operation for which CUDA makes the host wait.
"""

import traceback
import warnings
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import torch
from torch.utils._python_dispatch import TorchDispatchMode, return_and_correct_aliasing

aten = torch.ops.aten

#: Torch tells it from the CPU by its index, and has no kernels of its own for it.
DEVICE = torch.device("cpu", 1)

_INDEXING = (aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_)
_CHECKED_ON_THE_HOST = (aten._linalg_check_errors, aten._linalg_svd, aten._linalg_eigh, aten.linalg_eig)
_ADAPTIVE_POOLS = (aten._adaptive_avg_pool2d, aten.adaptive_max_pool2d)
_NEEDS_VALUES = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}


class OnDevice(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, held):
        layout = {"strides": held.stride(), "storage_offset": held.storage_offset()}
        self = cls._make_wrapper_subclass(cls, held.shape, dtype=held.dtype, device=DEVICE, **layout)
        self.held = held
        return self

    @classmethod
    def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
        return PretendGpu().__torch_dispatch__(func, types, args, kwargs)

    def new_tensor(self, data, **options):
        return torch.tensor(data, **{"dtype": self.dtype, "device": DEVICE} | options)

    def tolist(self):
        return self.cpu().tolist()

    def __format__(self, spec):
        return format(self.cpu(), spec)

    def __reduce_ex__(self, protocol):
        return self.cpu().__reduce_ex__(protocol)


class PretendGpu(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        #: For each wait so far, the line that caused it.
        self.waits = []

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        kwargs, tensors = kwargs or {}, []

        def held(value):
            tensors.append(value)
            return getattr(value, "held", value)

        held_args = _changed(args, held)
        held_kwargs = {name: _changed(value, held) for name, value in kwargs.items()}
        own = {id(value.held): value for value in tensors if isinstance(value, OnDevice)}
        target = kwargs.get("device")
        if not own and target != DEVICE:
            return func(*args, **kwargs)
        if _waits(func, args, kwargs):
            self.waits.append(_caller())
        _refuse_what_a_gpu_would(func, args, kwargs, tensors)
        results = func(*held_args, **held_kwargs | ({"device": "cpu"} if target else {}))
        if target not in (None, DEVICE) or (func is aten.copy_.default and not isinstance(args[0], OnDevice)):
            return results

        def on_device(result):
            if result.dtype == torch.float64:
                raise TypeError(f"Apple GPUs have no float64, which {func} gives.")
            return own[id(result)] if id(result) in own else OnDevice(result)

        if torch.Tag.inplace_view in func.tags:
            return return_and_correct_aliasing(func, args, kwargs, OnDevice(results))
        return _changed(results, on_device)


def _changed(value, change):
    """With `change` applied to each tensor in it. Torch's own tree_map would take most of a test's time."""
    if isinstance(value, list | tuple):
        return type(value)([_changed(item, change) for item in value])
    return change(value) if isinstance(value, torch.Tensor) else value


def _waits(func, args, kwargs):
    if func is aten._to_copy.default:
        crosses = kwargs.get("device", args[0].device) != args[0].device
        return crosses and not kwargs.get("non_blocking")
    if func is aten.copy_.default:
        return args[0].device != args[1].device and not any(args[2:])
    if func.overloadpacket in _INDEXING:
        indices = [index for index in args[1] if index is not None]
        from_host = any(value.device != DEVICE for value in (*indices, *args[2:3]))
        return from_host or any(index.dtype == torch.bool for index in indices)
    needs_values = _NEEDS_VALUES.intersection(func.tags) and kwargs.get("output_size") is None
    return needs_values or func.overloadpacket in _CHECKED_ON_THE_HOST


def _refuse_what_a_gpu_would(func, args, kwargs, tensors):
    if func.overloadpacket in _INDEXING:
        tensors = [args[0], *args[2:3]]
    may_mix = kwargs.get("device") or func is aten.copy_.default
    if kwargs.get("generator") or (
        not may_mix and any(one.dim() and one.device != DEVICE for one in tensors)
    ):
        raise RuntimeError(f"{func} mixes the device's tensors with the host's tensors or generators.")
    if func.overloadpacket in _ADAPTIVE_POOLS:
        for old, new in zip(args[0].shape[-2:], args[1], strict=True):
            if old % new:
                raise RuntimeError(f"Apple GPUs cannot pool {old} pixels to {new}.")


def _caller():
    frames = (frame for frame in reversed(traceback.extract_stack()) if frame.filename != __file__)
    frame = next(frame for frame in frames if not Path(frame.filename).is_relative_to(torch.__path__[0]))
    return f"{frame.filename}:{frame.lineno}"


def _through_the_host(make):
    """Torch fills a tensor from Python's numbers where no dispatch mode sees it."""

    def made(data, *arguments, device=None, **options):
        tensor = make(data, *arguments, **options)
        return tensor if device is None else tensor.to(device)

    return made


@contextmanager
def pretending():
    """Yields the list of waits."""
    makers = {name: _through_the_host(getattr(torch, name)) for name in ("tensor", "as_tensor")}
    with (
        mock.patch.multiple(torch, **makers),
        mock.patch.object(torch.__future__, "_overwrite_module_params_on_conversion", True),
        PretendGpu() as mode,
    ):
        yield mode.waits


@contextmanager
def cuda_waits():
    """The same list from a real CUDA device, which warns of each wait."""
    waits = []

    def note(message, category, filename, lineno, *_):
        if "called a synchronizing" in str(message):
            waits.append(f"{filename}:{lineno}")

    with warnings.catch_warnings(action="always"):
        warnings.showwarning = note
        torch.cuda.set_sync_debug_mode("warn")
        try:
            yield waits
        finally:
            torch.cuda.set_sync_debug_mode("default")
