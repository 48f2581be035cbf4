"""Muon, AdamW and SGD."""

from typing import Any

import torch
from torch import nn

from relightlab import Optimizer, hookimpl
from relightlab_optimizers import muon


class AdamW(Optimizer):
    """Adam with decoupled weight decay."""

    name = "adamw"

    def create(self, groups: list[dict[str, Any]], model: nn.Module) -> torch.optim.Optimizer:
        return torch.optim.AdamW(groups, betas=self.config.betas, fused=True)


class Sgd(Optimizer):
    """Stochastic gradient descent with momentum."""

    name = "sgd"

    def create(self, groups: list[dict[str, Any]], model: nn.Module) -> torch.optim.Optimizer:
        return torch.optim.SGD(groups, momentum=self.config.betas[0])


class Muon(Optimizer):
    """Muon for kernels and matrices, and AdamW for the other weights."""

    name = "muon"

    def create(self, groups: list[dict[str, Any]], model: nn.Module) -> list[torch.optim.Optimizer]:
        optimizers: list[torch.optim.Optimizer] = []
        if kernels := [group for group in groups if group["params"][0].dim() > 1]:
            convolutions = (module for module in model.modules() if isinstance(module, nn.Conv1d | nn.Conv2d))
            counts = {convolution.weight: convolution.groups for convolution in convolutions}
            optimizers.append(muon.Muon(kernels, self.config.betas[0], counts, self.dtype))
        if vectors := [group for group in groups if group["params"][0].dim() <= 1]:
            optimizers.append(AdamW(self.config).create(vectors, model))
        return optimizers


@hookimpl
def relightlab_components() -> list[type]:
    return [Muon, AdamW, Sgd]
