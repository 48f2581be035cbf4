"""The pretrained model, which copies a light for any run."""

from __future__ import annotations

from functools import cache
from typing import TYPE_CHECKING

import torch

from relightlab.utils.pretrained import DEFAULT_RUN, locate

if TYPE_CHECKING:
    from relightlab.model import Model


def default_model(device: torch.device, loaded: Model | None = None) -> Model:
    """The pretrained model on a device. It is loaded once, and not at all if the model that is `loaded` is that one.

    Example:
        >>> import torch
        >>> from relightlab.photos import default_model
        >>> default_model(torch.device("cpu")) is default_model(torch.device("cpu"))
        True
    """
    return loaded if loaded is not None and loaded.path == _folder() else _load(device)


@cache
def _folder() -> object:
    return locate(DEFAULT_RUN)


@cache
def _load(device: torch.device) -> Model:
    # It is slow to import, and every command imports the plugins, which import this file.
    from relightlab.api import load

    return load(DEFAULT_RUN).to(device)
