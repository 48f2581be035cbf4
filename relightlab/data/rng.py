"""The random numbers of a training batch."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor


def step_seeds(seed: int, step: int, places: range, stream: int = 0) -> list[int]:
    """Return one seed for each of these places in a step's batch."""
    return np.random.SeedSequence([seed, step, stream]).generate_state(places.stop)[places.start :].tolist()


class BatchRng:
    """The random numbers of one training batch, from a generator for each pair.

    A pair is therefore the same on any device, however the batch is divided into micro-batches or among ranks.

    Args:
        seed: The run's seed.
        step: The training step.
        places: The B positions that these pairs have in the step's whole batch.
        device: Where the numbers are put. They are always drawn on the CPU.

    Example:
        >>> from relightlab.data import BatchRng
        >>> whole, half = BatchRng(0, 1, range(4)), BatchRng(0, 1, range(2, 4))
        >>> whole.uniform(3)[2:].equal(half.uniform(3))
        True
    """

    def __init__(self, seed: int, step: int, places: range, device: torch.device | None = None) -> None:
        self.generators = [torch.Generator().manual_seed(own) for own in step_seeds(seed, step, places)]
        self.device = device

    def uniform(self, *shape: int) -> Tensor:
        """Draw (B, *shape) numbers uniformly from 0 to 1."""
        return self._draw(torch.rand, shape)

    def normal(self, *shape: int) -> Tensor:
        """Draw (B, *shape) numbers from the standard normal distribution."""
        return self._draw(torch.randn, shape)

    def _draw(self, draw: Callable[..., Tensor], shape: tuple[int, ...]) -> Tensor:
        return torch.stack([draw(shape, generator=own) for own in self.generators]).to(self.device)
