"""Losses and metrics bound to the layers that they compare."""

from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import AbstractContextManager, nullcontext
from functools import partial

from torch import Tensor, nn
from torch.nn import functional as F

from relightlab.config.schema import Choice
from relightlab.errors import RelightError, suggest
from relightlab.interfaces.layers import STANDARD, Inputs, Layers, LayerSpec
from relightlab.interfaces.methods import GeneralLoss, LossBase
from relightlab.model import Model


class LossTerm(nn.Module):
    """One entry of `losses` or `eval.metrics`, checked against the model's layers."""

    def __init__(self, key: str, choice: Choice, model: Model, specs: Mapping[str, LayerSpec]) -> None:
        """`specs` are the model's layers in training, for a loss, or in use, for a metric."""
        super().__init__()
        self.key = key
        self.loss: LossBase = choice.create()
        config = self.loss.config
        if isinstance(self.loss, GeneralLoss):
            needs, self.needs_guidance = list(self.loss.needs), set(self.loss.needs_guidance)
            optional = [name for name in self.loss.optional if name in specs]
        else:
            self.target = config.target or config.layer
            self.against_layer = (
                config.target is not None and config.target in specs and config.target != config.layer
            )
            needs, optional = [config.layer], [self.target] * self.against_layer
            self.needs_guidance = set() if self.against_layer else {self.target}
        for name in needs:
            if name not in specs:
                is_known = name in STANDARD or name in model.specs
                fix = f"Set {key}=null, or choose a part that gives it." if is_known else suggest(name, specs)
                raise RelightError(f"`{key}` needs the layer `{name}`, which the model does not give. {fix}")
        self.needs, self.reads = needs, needs + optional
        self._in_loss: Callable[[], AbstractContextManager[None]] = nullcontext
        if getattr(self.loss, "uses_model", False):
            # Not as a submodule, which would be saved and trained with the loss.
            vars(self.loss)["model"] = model
            self._in_loss = model.in_loss
        #: For each guidance that it needs: the layer that it is compared with, or that bears its name, if any.
        self.guidance_specs = {
            name: specs.get(
                name.removeprefix("source_") if isinstance(self.loss, GeneralLoss) else config.layer
            )
            for name in self.needs_guidance
        }
        self.loss.spec = specs.get(config.layer, self.loss.spec)
        self.loss.build(Inputs({name: specs[name] for name in self.reads}, model.size))

    def of_one_lamp(self, summable: Collection[str], olat_guidance: Collection[str]) -> list[str]:
        """List what it reads that has no value under several lights: layers beyond `summable`, and `olat_guidance`."""
        return [name for name in self.reads if name not in summable] + sorted(
            self.needs_guidance.intersection(olat_guidance)
        )

    def arguments(self, layers: Layers, guidance: Layers) -> tuple[Layers, Layers]:
        """Select the layers and guidance that a general loss has declared, and the data's mask."""
        wanted = [name for name in (*self.needs_guidance, "mask") if name in guidance]
        return {name: layers[name] for name in self.reads}, {name: guidance[name] for name in wanted}

    def forward(self, layers: Layers, guidance: Layers) -> Tensor:
        """Return one value per sample, (B,)."""
        if isinstance(self.loss, GeneralLoss):
            with self._in_loss():
                values = self.loss(*self.arguments(layers, guidance))
            return self._checked(values, len(layers["source_image"]))
        return self.compare(*self.plain_arguments(layers, guidance))

    def own_loss(self, layers: Layers, guidance: Layers) -> Tensor:
        assert isinstance(self.loss, GeneralLoss)
        seen, wanted = self.arguments(layers, guidance)
        with self._in_loss():
            return self.loss.own_loss({name: value.detach() for name, value in seen.items()}, wanted)

    def compare(self, prediction: Tensor, target: Tensor, mask: Tensor | None) -> Tensor:
        """Return a plain loss's values for its `plain_arguments`."""
        return self._checked(self.loss(prediction, target, mask), len(prediction))

    def _checked(self, values: Tensor, count: int) -> Tensor:
        if not isinstance(values, Tensor) or values.shape != (count,):
            shape = tuple(getattr(values, "shape", ()))
            raise RelightError(
                f"loss {self.loss.name} must return one value per sample, (B,), but returned {shape}. "
                "relightlab.nn.masked_mean(values, mask) gives that."
            )
        return values.float()

    def plain_arguments(self, layers: Layers, guidance: Layers) -> tuple[Tensor, Tensor, Tensor | None]:
        prediction = layers[self.loss.config.layer]
        target = (layers if self.against_layer else guidance)[self.target]
        if prediction.dim() == target.dim() == 4 and target.shape[1] == 1:  # grey guides coloured shading
            target = target.expand(-1, prediction.shape[1], -1, -1)
        if prediction.shape != target.shape:
            raise RelightError(
                f"`{self.key}` compares `{self.loss.config.layer}`, {tuple(prediction.shape)}, with `{self.target}`, "
                f"{tuple(target.shape)}. Choose layers of one shape."
            )
        if self.loss.spec.space != "image":
            return prediction, target, None
        mask = guidance.get("mask")
        if not self.against_layer and (narrower := guidance.get(f"{self.target}_mask")) is not None:
            mask = narrower if mask is None else mask * narrower
        if self.training and self.loss.blind_edge:
            mirror = partial(F.pad, pad=(self.loss.blind_edge,) * 4, mode="reflect")
            return mirror(prediction), mirror(target), None if mask is None else mirror(mask)
        return prediction, target, mask


def wanted_guidance(
    model: Model, terms: Iterable[LossTerm], masks: Iterable[str | None]
) -> dict[str, LayerSpec | None]:
    """The guidance that a model and its losses or metrics read, with the spec that they imply, for `Dataset.expect`."""
    wanted = {
        name: model.specs.get(name.removeprefix("source_"))
        for name in model.needs_guidance | model.train_guidance
    }
    for term in terms:
        wanted |= {name: wanted.get(name) or spec for name, spec in term.guidance_specs.items()}
    return wanted | {name: LayerSpec(1, role="mask", light_invariant=True) for name in masks if name}
