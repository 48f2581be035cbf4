"""The interfaces that a method is assembled from: Encoder, Renderer, Refiner and Loss."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import torch
from torch import Tensor, nn

from relightlab.interfaces.component import Component
from relightlab.interfaces.layers import Inputs, Layers, LayerSpec
from relightlab.interfaces.settings.fields import setting

if TYPE_CHECKING:
    from relightlab.data.captures import Frames


@dataclass(kw_only=True)
class PartSettings:
    lr: float | None = setting(None, "Learning rate of this part, if not optimizer.lr.", min=0, max=1e9)
    frozen: bool | list[str] = setting(
        False, "Keep this part's weights as they start; or those of some of its modules, such as [backbone]."
    )
    init_from: Path | None = setting(
        None, "A run folder whose part of the same kind gives the first weights."
    )


class Part(Component, nn.Module):
    """A step of the model. It receives the layers that it `needs` and returns those that it `gives`.

    Write `__init__(self, config)` only to set these declarations from the Config, after `super().__init__(config)`.
    """

    Common = PartSettings
    #: The layers that something before it must give.
    needs: tuple[str, ...] = ()
    #: Layers that it takes when something before it gives them. Read them with `layers.get(NAME)`.
    optional: tuple[str, ...] = ()
    #: Each returned layer's channels or LayerSpec. A layer replaces an earlier one of its name.
    gives: dict[str, Any] = {}
    #: Guidance that it reads. Any makes the method an oracle, which is marked, never ranked, and cannot relight.
    needs_guidance: tuple[str, ...] = ()
    #: Guidance that only `forward_train` reads, such as `image`, the target frame. It also gets the data's `mask`.
    train_guidance: tuple[str, ...] = ()
    #: The layers that `forward_train` returns, if those are not `gives`. Every other layer keeps the value that it
    #: had before. A later `forward_train` may list these under `optional`.
    train_gives: dict[str, Any] = {}

    def build(self, inputs: Inputs) -> None:
        """Create the weights. Called for a new run and for a loaded one, so it reads and downloads nothing."""

    def prepare(self, captures: Sequence[Frames]) -> None:
        """Fill buffers or fetch pretrained weights, once, before a new run. `captures` are the training split's."""

    def forward(self, layers: Layers) -> Layers:
        """Return the layers in `gives`, for any height, width and batch size."""
        raise self._lacks("forward")

    def forward_train(self, layers: Layers, guidance: Layers) -> Layers:
        """Takes the place of `forward` in an optimiser step, and nowhere else. It returns `train_gives`."""
        return self(layers)

    def uses_forward_train(self, guidance: Collection[str]) -> bool:
        """Whether it has one, and this guidance is enough for it."""
        return type(self).forward_train is not Part.forward_train and set(guidance) >= set(
            self.train_guidance
        )

    @property
    def step_gives(self) -> dict[str, Any]:
        return self.train_gives or self.gives


class Encoder(Part):
    """The first part of a model. It runs once per photo, so it may not need a `target_*` layer.

    Example:
        >>> import torch
        >>> from relightlab import Encoder
        >>> class Flat(Encoder):
        ...     name = "flat"
        ...     needs = ("source_image",)
        ...     gives = {"albedo": 3}
        ...     def forward(self, layers):
        ...         return {"albedo": layers["source_image"].sqrt()}
        >>> Flat()({"source_image": torch.rand(2, 3, 8, 8)})["albedo"].shape
        torch.Size([2, 3, 8, 8])
    """

    kind = "encoder"
    #: It does the delighting of a photo at any size. Photos are then made of the model's own pixels.
    takes_light_out: ClassVar[bool] = False


class Renderer(Part):
    """The part that draws the encoder's layers under a new light. It runs once per target light.

    Example:
        >>> import torch
        >>> from relightlab import Renderer
        >>> from relightlab.physics import direction, lambert
        >>> class Clay(Renderer):
        ...     name = "clay"
        ...     needs = ("normals", "target_light")
        ...     gives = {"image": 3}
        ...     def forward(self, layers):
        ...         return {"image": lambert(layers["normals"], layers["target_light"]).expand(-1, 3, -1, -1)}
        >>> facing = torch.tensor([0.0, 0.0, 1.0]).view(1, 3, 1, 1)
        >>> Clay()({"normals": facing, "target_light": direction(60, 0)[None]})["image"].flatten()
        tensor([0.5000, 0.5000, 0.5000])
    """

    kind = "renderer"


class Refiner(Part):
    """A part that corrects what the renderer gave. A model may have several, which run in order.

    Example:
        >>> import torch
        >>> from relightlab import Refiner
        >>> class Ambient(Refiner):
        ...     name = "ambient"
        ...     needs = ("image", "albedo")
        ...     gives = {"image": 3}
        ...     def forward(self, layers):
        ...         return {"image": layers["image"] + 0.1 * layers["albedo"]}
        >>> Ambient()({"image": torch.zeros(1, 3, 8, 8), "albedo": torch.ones(1, 3, 8, 8)})["image"].mean()
        tensor(0.1000)
    """

    kind = "refiner"


@dataclass(kw_only=True)
class LossSettings:
    layer: str = setting("image", "The predicted layer.")
    target: str | None = setting(None, "Another layer or guidance to compare it with, such as source_image.")
    weight: float | list[tuple[float, float]] = setting(
        1.0, "Its factor in the total loss; or [share of the steps, factor] pairs, joined by lines.", min=0
    )
    sources: list[str] | None = setting(None, "Those of train.sources that it is taken on, if not all.")


class LossBase(Component, nn.Module):
    """What plain and general losses share. Derive from `Loss` or `GeneralLoss`."""

    kind = "loss"
    Common = LossSettings
    #: As a metric, it ranks higher values first.
    higher_is_better: ClassVar[bool] = False
    #: Pixels at an image's edge that it hardly sees. In training, the core pads by as many, by reflection.
    blind_edge: ClassVar[int] = 0
    #: As a metric, it is taken on targets from another camera than the input's.
    new_view: ClassVar[bool] = False
    #: The description of the compared layer; set before `build`.
    spec: LayerSpec = LayerSpec(3)

    def build(self, inputs: Inputs) -> None:
        """Create or load any network. Raise `Unavailable` when its weights cannot be had."""

    def prepare(self, captures: Sequence[Frames]) -> None:
        """Learn from the training captures once, before the first step. Checkpoints keep what it sets."""

    def protocol(self, height: int, width: int) -> dict[str, Any]:
        """Whatever, beside its Config, decides the metric's value at this size. It is stored with results."""
        return {}


class Loss(LossBase):
    """Compares one layer with its target. It serves as a training loss and as a metric.

    Example:
        >>> import torch
        >>> from relightlab import Loss
        >>> from relightlab.nn import masked_mean
        >>> class Cubic(Loss):
        ...     name = "cubic"
        ...     def forward(self, prediction, target, mask):
        ...         return masked_mean((prediction - target).abs() ** 3, mask)
        >>> Cubic()(torch.full((2, 3, 8, 8), 0.5), torch.zeros(2, 3, 8, 8), None)
        tensor([0.1250, 0.1250])
    """

    def forward(self, prediction: Tensor, target: Tensor, mask: Tensor | None) -> Tensor:
        """Compare a batch of predictions with their ground truth.

        Args:
            prediction: The predicted layer, (B, C, H, W).
            target: Its ground truth, (B, C, H, W).
            mask: The weights of the pixels, (B, 1, H, W), or None.

        Returns:
            One value per sample, (B,).
        """
        raise self._lacks("forward")


class GeneralLoss(LossBase):
    """A loss that receives the layers and the guidance that it declares, and may train a network of its own.

    Example:
        >>> import torch
        >>> from relightlab import GeneralLoss
        >>> from relightlab.nn import masked_mean
        >>> class SmallResidual(GeneralLoss):
        ...     name = "small_residual"
        ...     needs = ("residual",)
        ...     def forward(self, layers, guidance):
        ...         return masked_mean(layers["residual"].abs(), guidance.get("mask"))
        >>> SmallResidual()({"residual": torch.full((2, 3, 8, 8), -0.25)}, {})
        tensor([0.2500, 0.2500])
    """

    #: The layers that it must receive.
    needs: tuple[str, ...] = ()
    #: Layers that it takes when the model gives them.
    optional: tuple[str, ...] = ()
    #: The guidance that it reads.
    needs_guidance: tuple[str, ...] = ()
    #: It has `self.model`, whose calls then keep the training mode and the gradients. It does not own the model.
    uses_model: ClassVar[bool] = False
    model: Any

    def forward(self, layers: Layers, guidance: Layers) -> Tensor:
        """One value per sample, (B,). `guidance` also holds `mask` where the data has one."""
        raise self._lacks("forward")

    def make_optimizer(self) -> torch.optim.Optimizer | None:
        """An optimiser for the loss's own network. It then takes one step on `own_loss` after each model step."""
        return None

    def own_loss(self, layers: Layers, guidance: Layers) -> Tensor:
        """What the loss's own network minimises: a scalar, from detached layers."""
        raise self._lacks("own_loss")
