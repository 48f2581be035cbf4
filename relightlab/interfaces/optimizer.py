"""The Optimizer interface."""

from dataclasses import dataclass
from typing import Any, Literal

import torch
from torch import nn

from relightlab.interfaces.component import Component
from relightlab.interfaces.settings.fields import setting


@dataclass(kw_only=True)
class OptimizerSettings:
    lr: float = setting(1e-2, "The peak learning rate.", min=0, max=1e9)
    betas: tuple[float, float] = setting(
        (0.9, 0.99), "Momentum, and AdamW's second decay.", min=0, max=0.99999
    )
    weight_decay: float = setting(0.01, "On kernels and matrices only.", min=0, max=1e9)
    schedule: Literal["linear", "cosine", "constant"] = setting("linear", "How the rate falls to 0.")
    warmup: float = setting(0.03, "The share of the steps over which the rate first rises.", min=0, max=1)
    block_rows: int | None = setting(
        None, "Muon cuts a wide layer into equal blocks of at least so many rows, which is quicker.", min=1
    )


class Optimizer(Component):
    """Makes the torch optimisers of a model. The core scales their learning rates by the schedule.

    Example:
        >>> import torch
        >>> from relightlab import Optimizer
        >>> class Sgd(Optimizer):
        ...     name = "sgd"
        ...     def create(self, groups, model):
        ...         return torch.optim.SGD(groups, momentum=self.config.betas[0])
        >>> model = torch.nn.Linear(2, 2)
        >>> Sgd().create([{"params": model.parameters(), "lr": 0.1}], model).defaults["momentum"]
        0.9
    """

    kind = "optimizer"
    Common = OptimizerSettings
    #: The precision in which the networks train; set before `create`.
    dtype: torch.dtype = torch.float32

    def create(
        self, groups: list[dict[str, Any]], model: nn.Module
    ) -> torch.optim.Optimizer | list[torch.optim.Optimizer]:
        """`groups` hold every trainable weight, with their `lr` and `weight_decay`: vectors apart from kernels."""
        raise self._lacks("create")
