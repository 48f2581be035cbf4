"""`check_component` tests any component's contract, from its declarations alone."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import torch

from relightlab.data.augment import Augmenter
from relightlab.data.dataset import Dataset
from relightlab.interfaces.component import Component, declaration_fault
from relightlab.interfaces.methods import LossBase
from relightlab.interfaces.optimizer import Optimizer
from relightlab.interfaces.photos import PhotoComponent
from relightlab.registry import Plugin, Registry
from relightlab.testing.augmentations import check_augmenter
from relightlab.testing.checker import Checker, ContractError
from relightlab.testing.datasets import check_dataset
from relightlab.testing.harness import Harness, Upstream
from relightlab.testing.losses import check_loss
from relightlab.testing.optimizers import check_optimizer
from relightlab.testing.parts import check_part
from relightlab.testing.photos import check_photo_component
from relightlab.utils.rng import seeded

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
    """Test a component against the contract of its kind.

    - Any Config must take each preset's defaults, and be storable in a run folder.
    - Parts and losses must have finite values and gradients: at 32×32 and 37×45, in a batch of one, on black photos,
      in bfloat16 and without optional layers. They read only what they declare and change no input. In use, a sample
      does not depend on its batch. They give the same under one seed, and after saving and loading.
    - A part returns exactly the layers and shapes that it declares. If it has weights, they get a gradient.
    - `forward_train` returns `train_gives`, reads only `train_guidance`, and gives the weights a gradient. `forward`
      works without it, and uses nothing that it kept of a batch outside the saved weights and buffers.
    - A loss gives one value per sample and a gradient, both finite without a mask, under an empty one, and on a perfect
      prediction. A plain Loss heeds the mask and does not prefer noise to perfection. A network of its own trains.
    - A loss with `uses_model` holds none of the model's weights, and leaves its mode alone. The model is made of the
      parts in `before`, with tiny networks in place of a missing encoder or renderer.
    - An optimiser has each weight exactly once, and a few steps lower a loss. Nothing moves at a rate of 0, and the
      next step is the same after saving and loading.
    - An augmentation gives finite values, changes no input, and draws from no global generator. A pair comes out the
      same each time, alone or in a batch.
    - A dataset's listing, split and frames are valid and repeat, and its ground truth fits `gives`. A capture with
      `files` and no `version` reads no other file under the Config's folders. Its batches are finite, and it does not
      mix photos with lit captures. It can be pickled, as worker processes need. Only the first and the last capture
      are read.
    - A face detector, a matting and an upsampler work on a portrait and on a black photo, change no input, and keep
      nothing of a photo. Bounding boxes are in pixels, and an alpha matte is (1, h, w) from 0 to 1. An upsampler
      gives the same for a band of rows as for the whole. It needs no layer but `image`; `before` tries it with
      other parts.

    Args:
        component: The class to test.
        settings: Values that replace its defaults at the `smoke` preset.
        before: The parts that give the layers it needs, each a class, a name, or either with its settings. By
            default, standard layers come from the data's guidance, and others from installed parts that give them.
        data: `data.*` overrides that describe the data to test on. The default is the virtual stage.
        differentiable: False for a loss that serves only as a metric.
        plugins: Files with components that `before` or `data` name.

    Raises:
        ContractError: The component breaks its contract. The message names the fault and its fix.

    Example:
        >>> from relightlab import Loss
        >>> from relightlab.testing import check_component
        >>> class Mean(Loss):
        ...     name = "mean"
        ...     def forward(self, prediction, target, mask):
        ...         return (prediction - target).abs().mean()
        >>> check_component(Mean)
        Traceback (most recent call last):
        relightlab.testing.checker.ContractError: loss mean, ... must return one value per sample, (2,), ...
    """
    if fault := declaration_fault(component):
        raise ContractError(f"{getattr(component, '__name__', component)}: {fault}")
    checker, registry = Checker(component, settings or {}), Registry(plugins)
    with seeded(torch.device("cpu")), torch.enable_grad():
        if issubclass(component, Dataset):
            check_dataset(checker, registry)
        elif issubclass(component, Augmenter):
            check_augmenter(checker, data, registry)
        elif issubclass(component, Optimizer):
            check_optimizer(checker)
        elif issubclass(component, PhotoComponent):
            check_photo_component(checker, before or (), data, registry)
        elif issubclass(component, LossBase):
            check_loss(checker, Harness(checker, before, data, registry), differentiable)
        else:
            check_part(checker, Harness(checker, before, data, registry))
