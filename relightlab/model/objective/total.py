"""The weighted sum of an experiment's losses, and the training of any network that a loss owns."""

from collections.abc import Collection
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from relightlab.config.schema import Choice
from relightlab.errors import RelightError, suggest
from relightlab.interfaces.layers import Layers
from relightlab.interfaces.methods import GeneralLoss, LossBase
from relightlab.model import Model
from relightlab.model.objective.terms import LossTerm


class Objective(nn.Module):
    """The losses of one stage. A loss whose weight is 0 is left out altogether."""

    def __init__(self, losses: dict[str, Choice], model: Model, sources: Collection[str] = ("",)) -> None:
        super().__init__()
        specs = model.train_specs(model.train_guidance) if losses else {}
        self.terms = {
            name: LossTerm(f"losses.{name}", choice, model, specs)
            for name, choice in losses.items()
            if _checked_weight(name, choice.config.weight)
        }
        self.children_ = nn.ModuleList(self.terms.values())
        #: For each source, the losses that are taken on it.
        self.on: dict[str, list[str]] = {source: [] for source in sources}
        #: Those of them that are 0 for a pair whose target is a sum of frames.
        self.of_one_lamp: dict[str, list[str]] = {}
        self.optimizers: dict[str, torch.optim.Optimizer] = {}
        for name, term in self.terms.items():
            if name == "total":
                raise RelightError(
                    "`losses.total` is the name of the sum in the log. Give that loss another name."
                )
            for source in dict.fromkeys(term.loss.config.sources or sources):
                if source not in sources:
                    known = (
                        suggest(source, sources) if all(sources) else "Set train.sources, or leave it out."
                    )
                    raise RelightError(
                        f"`losses.{name}.sources` names `{source}`, which is no source. {known}"
                    )
                self.on[source].append(name)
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

    def factors(self, done: float) -> dict[str, float]:
        """Return each loss's factor in the total, once this share of the steps is `done`."""
        factors = {}
        for name, term in self.terms.items():
            weight = term.loss.config.weight
            if isinstance(weight, list):
                weight = float(np.interp(done, *np.transpose(weight)))
            factors[name] = -weight if term.loss.higher_is_better else weight
        return factors

    def forward(self, layers: Layers, guidance: Layers, source: str = "") -> dict[str, Tensor]:
        """Return each of the source's losses, as a mean over the batch."""
        values = {name: self.terms[name](layers, guidance) for name in self.on[source]}
        for name in self.of_one_lamp.get(source, ()):
            values[name] = values[name] * guidance["one_lamp"]
        return {name: value.mean() for name, value in values.items()}

    def own_losses(self, layers: Layers, guidance: Layers, source: str = "") -> dict[str, Tensor]:
        """Return the loss that each of `optimizers` minimises."""
        names = (name for name in self.on[source] if name in self.optimizers)
        return {name: self.terms[name].own_loss(layers, guidance) for name in names}

    def checkpoint(self) -> dict[str, Any]:
        """Return the state that trains, counts or was prepared. Fixed weights, such as LPIPS's, are loaded anew."""
        states = {}
        for name, term in self.terms.items():
            optimizer = self.optimizers.get(name)
            fixed = {key for key, weight in term.named_parameters() if not weight.requires_grad}
            may_follow_model = getattr(term.loss, "uses_model", False)  # as a mean teacher does
            if optimizer is not None or may_follow_model or type(term.loss).prepare is not LossBase.prepare:
                fixed = set()
            weights = {key: value for key, value in term.state_dict().items() if key not in fixed}
            states[name] = weights, None if optimizer is None else optimizer.state_dict()
        return states

    def restore(self, state: dict[str, Any]) -> None:
        for name, (weights, optimizer) in state.items():
            self.terms[name].load_state_dict(weights, strict=False)
            if optimizer is not None:
                self.optimizers[name].load_state_dict(optimizer)


def _checked_weight(name: str, weight: float | list[tuple[float, float]]) -> float:
    """Check a weight or its schedule, and return its highest value."""
    if not isinstance(weight, list):
        return weight
    shares = [share for share, _ in weight]
    if not shares or shares != sorted(shares) or shares[-1] > 1:
        raise RelightError(
            f"`losses.{name}.weight` must list [share of the steps, weight] with shares that rise from 0 to at "
            "most 1, such as [[0, 0], [0.3, 0.5]]."
        )
    return max(value for _, value in weight)
