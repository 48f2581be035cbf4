"""`check_component` tests any component's contract, from its declarations alone."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import torch

from relightlab.data.dataset import Dataset
from relightlab.interfaces.component import Component, declaration_fault
from relightlab.interfaces.methods import LossBase
from relightlab.interfaces.optimizer import Optimizer
from relightlab.registry import Plugin, Registry
from relightlab.rng import seeded
from relightlab.testing.checker import Checker, ContractError
from relightlab.testing.datasets import check_dataset
from relightlab.testing.harness import Harness, Upstream
from relightlab.testing.losses import check_loss
from relightlab.testing.optimizers import check_optimizer
from relightlab.testing.parts import check_part

__all__ = ["ContractError", "check_component"]


def check_component(
    component: type[Component],
    settings: Mapping[str, Any] | None = None,
    *,
    before: Sequence[Upstream] | None = None,
    data: Sequence[str] = (),
    differentiable: bool = True,
    plugins: Iterable[Plugin] = (),
) -> None:
    """Raise a ContractError, which names the fault and its fix, unless the component keeps its contract.

    `settings` are laid over its defaults at the `smoke` preset. Standard layers come from the guidance of the
    virtual stage, or of the data that the `data.*` overrides in `data` describe. Other layers come from the
    parts in `before`, each a class, a name, or either with its settings; by default, from installed parts that
    give them. A loss that serves only as a metric need not be `differentiable`.
    """
    if fault := declaration_fault(component):
        raise ContractError(f"{getattr(component, '__name__', component)}: {fault}")
    checker = Checker(component, settings or {})
    with seeded(torch.device("cpu")), torch.enable_grad():
        if issubclass(component, Dataset):
            check_dataset(checker)
        elif issubclass(component, Optimizer):
            check_optimizer(checker)
        elif issubclass(component, LossBase):
            check_loss(checker, Harness(checker, before, data, Registry(plugins)), differentiable)
        else:
            check_part(checker, Harness(checker, before, data, Registry(plugins)))
