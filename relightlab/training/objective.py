"""The weighted sum of an experiment's losses, and the training of any network that a loss owns."""

from typing import Any

import torch
from torch import Tensor, nn

from relightlab.comparisons import Comparison
from relightlab.config.schema import Choice
from relightlab.errors import RelightError
from relightlab.interfaces import GeneralLoss, LossBase
from relightlab.layers import Layers
from relightlab.model import Model


class Objective(nn.Module):
    """A loss whose weight is 0 is left out altogether."""

    def __init__(self, losses: dict[str, Choice], model: Model, size: int) -> None:
        super().__init__()
        used = {name: choice for name, choice in losses.items() if choice.config.weight}
        self.terms = {
            name: Comparison(f"losses.{name}", choice, model, size) for name, choice in used.items()
        }
        self.children_ = nn.ModuleList(self.terms.values())
        self.optimizers: dict[str, torch.optim.Optimizer] = {}
        for name, term in self.terms.items():
            if name == "total":
                raise RelightError(
                    "`losses.total` is the name of the sum in the log. Give that loss another name."
                )
            if isinstance(term.loss, GeneralLoss) and (optimizer := term.loss.make_optimizer()) is not None:
                self.optimizers[name] = optimizer

    @property
    def needs_guidance(self) -> set[str]:
        return {name for term in self.terms.values() for name in term.needs_guidance}

    def forward(self, layers: Layers, guidance: Layers) -> dict[str, Tensor]:
        """Each loss's mean over the batch, and their weighted sum as `total`."""
        values = {name: term(layers, guidance).mean() for name, term in self.terms.items()}
        signs = {name: -1 if term.loss.higher_is_better else 1 for name, term in self.terms.items()}
        weighted = [
            signs[name] * self.terms[name].loss.config.weight * value for name, value in values.items()
        ]
        return values | {"total": torch.stack(weighted).sum()}

    def own_losses(self, layers: Layers, guidance: Layers) -> dict[str, Tensor]:
        """What each of `optimizers` minimises."""
        values = {}
        for name in self.optimizers:
            loss = self.terms[name].loss
            assert isinstance(loss, GeneralLoss)
            seen, wanted = self.terms[name].arguments(layers, guidance)
            values[name] = loss.own_loss({key: value.detach() for key, value in seen.items()}, wanted)
        return values

    def checkpoint(self) -> dict[str, Any]:
        """The networks that train or were prepared. Fixed ones, such as LPIPS's, are loaded anew."""
        return {
            name: (term.state_dict(), self.optimizers[name].state_dict() if name in self.optimizers else None)
            for name, term in self.terms.items()
            if name in self.optimizers or type(term.loss).prepare is not LossBase.prepare
        }

    def restore(self, state: dict[str, Any]) -> None:
        for name, (weights, optimizer) in state.items():
            self.terms[name].load_state_dict(weights)
            if optimizer is not None:
                self.optimizers[name].load_state_dict(optimizer)
