"""The global random number generators, for a model that draws from them."""

import pickle
import random
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch


def seed_all(key: object) -> None:
    """Seed torch, numpy and Python from a number below 2³², or from a tuple of text and numbers."""
    seed = key if isinstance(key, int) else zlib.crc32(repr(key).encode())
    torch.manual_seed(seed)
    np.random.seed(seed)
    random.seed(seed)


@contextmanager
def seeded(device: torch.device, key: object = 0) -> Iterator[None]:
    """The block draws the same numbers every time, and the caller's generators are left as they were."""
    numpy_state, python_state = np.random.get_state(), random.getstate()
    devices = [] if device.type == "cpu" else [device]
    with torch.random.fork_rng(devices, device_type=device.type):
        seed_all(key)
        try:
            yield
        finally:
            np.random.set_state(numpy_state)
            random.setstate(python_state)


def rng_state(device: torch.device) -> tuple[Any, ...]:
    """Return a value that is equal before and after code that draws no random number."""
    states = [torch.get_rng_state()]
    if device.type != "cpu":
        states.append(torch.get_device_module(device).get_rng_state(device))
    return (
        [state.numpy().tobytes() for state in states],
        pickle.dumps(np.random.get_state()),
        random.getstate(),
    )
