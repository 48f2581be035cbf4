"""Tensors that never change, made once for each device. A GPU would wait for every new copy from the host."""

from collections.abc import Callable, Hashable
from functools import lru_cache
from typing import Any, TypeVar

import torch
from torch import Tensor

_Made = TypeVar("_Made")


def constant(values: tuple[Any, ...], like: Tensor) -> Tensor:
    """Return a constant tensor that is made only once for each device, so that a GPU need not wait for a copy.

    Args:
        values: Nested tuples of numbers.
        like: Any tensor on the wanted device.

    Returns:
        A float32 tensor. It is shared, so never change it in place.

    Example:
        >>> import torch
        >>> from relightlab.nn import constant
        >>> constant((0.25, 0.5, 0.25), like=torch.zeros(1))
        tensor([0.2500, 0.5000, 0.2500])
    """
    return made_once(_as_tensor, values, like=like)


def made_once(make: Callable[..., _Made], *arguments: Hashable, like: Tensor) -> _Made:
    """Like `constant`, for whatever `make(*arguments, device)` returns."""
    if torch.compiler.is_compiling() or type(like) is not Tensor:  # a tracer's stand-ins must not be kept
        return make(*arguments, like.device)
    return _remembered(make, *arguments, like.device)


@lru_cache(maxsize=256)
def _remembered(make: Callable[..., Any], *arguments: Hashable) -> Any:
    with torch.inference_mode(False):  # or no later gradient could pass it
        return make(*arguments)


def _as_tensor(values: tuple[Any, ...], device: torch.device) -> Tensor:
    return torch.tensor(values, dtype=torch.float32, device=device)
