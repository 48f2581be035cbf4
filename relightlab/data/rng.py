"""The random numbers of a training batch."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor


def step_seeds(seed: int, step: int, places: range, stream: int = 0) -> list[int]:
    """One seed for each of these places in a step's batch."""
    return np.random.SeedSequence([seed, step, stream]).generate_state(places.stop)[places.start :].tolist()


class BatchRng:
    """Each pair has a generator of its own, so it is the same pair however the batch is divided, and on any device."""

    def __init__(self, seed: int, step: int, places: range, device: torch.device | None = None) -> None:
        self.generators = [torch.Generator().manual_seed(own) for own in step_seeds(seed, step, places)]
        self.device = device

    def uniform(self, *shape: int) -> Tensor:
        """(B, *shape) in 0..1."""
        return self._draw(torch.rand, shape)

    def normal(self, *shape: int) -> Tensor:
        return self._draw(torch.randn, shape)

    def _draw(self, draw: Callable[..., Tensor], shape: tuple[int, ...]) -> Tensor:
        return torch.stack([draw(shape, generator=own) for own in self.generators]).to(self.device)
