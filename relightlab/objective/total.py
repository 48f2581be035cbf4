"""The weighted sum of an experiment's losses, and the training of any network that a loss owns."""

from typing import Any

import torch
from torch import Tensor, nn

from relightlab.config.schema import Choice
from relightlab.errors import RelightError
from relightlab.interfaces.layers import Layers
from relightlab.interfaces.methods import GeneralLoss, LossBase
from relightlab.model import Model
from relightlab.objective.terms import LossTerm


class Objective(nn.Module):
    """A loss whose weight is 0 is left out altogether."""

    def __init__(self, losses: dict[str, Choice], model: Model, size: int) -> None:
        super().__init__()
        used = {name: choice for name, choice in losses.items() if choice.config.weight}
        self.terms = {name: LossTerm(f"losses.{name}", choice, model, size) for name, choice in used.items()}
        self.children_ = nn.ModuleList(self.terms.values())
        self.optimizers: dict[str, torch.optim.Optimizer] = {}
        for name, term in self.terms.items():
            if name == "total":
                raise RelightError(
                    "`losses.total` is the name of the sum in the log. Give that loss another name."
                )
            if isinstance(term.loss, GeneralLoss) and (optimizer := term.loss.make_optimizer()) is not None:
                self.optimizers[name] = optimizer
            else:
                for module in (module for module in term.modules() if not module.training):
                    module.requires_grad_(False)  # eval() marks a pretrained network

    @property
    def weights(self) -> list[Tensor]:
        """The losses' trainable weights that no optimiser of their own holds. They learn with the model."""
        terms = [term for name, term in self.terms.items() if name not in self.optimizers]
        return [weight for term in terms for weight in term.parameters() if weight.requires_grad]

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
        """All that trains, counts or was prepared. Fixed weights, such as LPIPS's, are loaded anew."""
        states = {}
        for name, term in self.terms.items():
            optimizer = self.optimizers.get(name)
            fixed = {key for key, weight in term.named_parameters() if not weight.requires_grad}
            if optimizer is not None or type(term.loss).prepare is not LossBase.prepare:
                fixed = set()
            weights = {key: value for key, value in term.state_dict().items() if key not in fixed}
            states[name] = weights, None if optimizer is None else optimizer.state_dict()
        return states

    def restore(self, state: dict[str, Any]) -> None:
        for name, (weights, optimizer) in state.items():
            self.terms[name].load_state_dict(weights, strict=False)
            if optimizer is not None:
                self.optimizers[name].load_state_dict(optimizer)
