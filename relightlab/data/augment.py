"""The Augmenter interface, and the shipped augmenters that the keys under `data.augment` stand for."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal

import torch
from torch import Tensor

from relightlab.data.dataset import Augmentation
from relightlab.data.rng import BatchRng
from relightlab.data.specs import Specs, move_pixels
from relightlab.errors import RelightError
from relightlab.interfaces.component import Component
from relightlab.interfaces.layers import Layers
from relightlab.interfaces.settings.fields import setting

#: In the order in which they run.
Shipped = Literal["flip", "warp", "texture", "intensity", "backdrop", "camera"]


@dataclass(kw_only=True)
class AugmenterSettings:
    before: Shipped | None = setting(None, "The shipped one that it runs before; by default it follows all.")


class Augmenter(Component):
    """A data augmentation: a random change to a batch of training pairs.

    It keeps no state and draws random numbers from its `rng` alone, so that a resumed run sees the same batches.

    Example:
        >>> import torch
        >>> from relightlab import Augmenter
        >>> from relightlab.data import BatchRng
        >>> class Noise(Augmenter):
        ...     name = "noise"
        ...
        ...     def forward(self, layers, specs, rng):
        ...         image = layers["source_image"]
        ...         return {"source_image": image + 0.1 * rng.normal(*image.shape[1:])}
        >>> layers = {"source_image": torch.zeros(2, 3, 64, 64)}
        >>> changed = Noise().forward(layers, {}, BatchRng(0, 0, range(2)))
        >>> round(float(changed["source_image"].std()), 2)
        0.1
    """

    kind = "augmentation"
    Common = AugmenterSettings
    #: Guidance that it reads, whether or not a loss does.
    needs_guidance: tuple[str, ...] = ()

    def check(self, sample: Layers, specs: Specs) -> None:
        """Raise a RelightError for guidance that cannot follow the change.

        It is called once before training, with one pair that has no batch axis.
        """

    def forward(self, layers: Layers, specs: Specs, rng: BatchRng) -> Layers:
        """Change a batch's frames, lights and guidance.

        A change of geometry or of light must reach every layer that it concerns; `relightlab.data.move_pixels` moves
        landmarks and intrinsics.

        Args:
            layers: The target `image`, (B, 3, H, W), its `target_light`, (B, 3), and the guidance that the run reads.
                Names that start with `source_` describe the input, whose lights are `source_directions` and
                `source_weights`, both (B, K, 3). Under `target_mix`, `target_lamps` and `target_colours` decide the
                target's light.
            specs: The `LayerSpec` of each layer.
            rng: `rng.uniform(*shape)` and `rng.normal(*shape)` give (B, *shape), from one generator for each pair.

        Returns:
            The layers that it changes, each in the shape that it had.
        """
        raise self._lacks("forward")


def shipped_augmentations(options: Augmentation) -> dict[str, dict[str, Any]]:
    """Return the settings of the shipped augmentations that these options turn on, by name.

    Flips and the intensity are always among them: they draw their numbers even where they change nothing.
    """
    warp = {"shift": options.shift, "zoom": options.zoom, "warp": options.warp}
    optional: dict[str, dict[str, Any]] = {
        "warp": warp,
        "texture": {"contrast": options.texture},
        "backdrop": {"chance": options.backdrop},
        "camera": {"chance": options.camera},
    }
    always: dict[str, dict[str, Any]] = {
        "flip": {"horizontal": options.flip_horizontal, "vertical": options.flip_vertical},
        "intensity": {"range": options.intensity},
    }
    return always | {name: settings for name, settings in optional.items() if any(settings.values())}


def augment(layers: Layers, specs: Specs, augmenters: Iterable[Augmenter], rng: BatchRng) -> Layers:
    """Apply each augmenter to the batch in turn, and check what it returns."""
    for augmenter in augmenters:
        for name in sorted(set(augmenter.needs_guidance) - layers.keys()):
            wanted = "a mask" if name in ("mask", "source_mask") else f"the guidance `{name}`"
            raise RelightError(
                f"The {augmenter.label} needs {wanted} for every capture. Add that, or turn it off under data.augment."
            )
        try:
            changed = augmenter.forward(dict(layers), specs, rng)
        except KeyError as error:
            if not any(isinstance(name, str) and name not in layers for name in error.args):
                raise
            raise RelightError(
                f"The {augmenter.label} reads {error}. Add it to its `needs_guidance`."
            ) from error
        if not isinstance(changed, dict):
            raise RelightError(f"The {augmenter.label} must return a dict of the layers that it changes.")
        for name, value in changed.items():
            if name not in layers or getattr(value, "shape", None) != layers[name].shape:
                raise RelightError(
                    f"The {augmenter.label} returned `{name}`, which it was not given in that shape. Return only "
                    "changed layers, each in its own shape."
                )
        layers = layers | changed
    return layers


def per_pair(numbers: Tensor, batch: Tensor) -> Tensor:
    """Reshape one number for each pair so that it broadcasts over a batch.

    Args:
        numbers: (B,).
        batch: A tensor (B, ...).

    Returns:
        A view of `numbers`, (B, 1, ..., 1), with as many dimensions as `batch`.

    Example:
        >>> import torch
        >>> from relightlab.data import per_pair
        >>> per_pair(torch.tensor([0.5, 2.0]), torch.ones(2, 3, 8, 8)).shape
        torch.Size([2, 1, 1, 1])
    """
    return numbers.view(-1, *[1] * (batch.dim() - 1))


def crop(sample: Layers, specs: Specs, size: tuple[int, int], where: Tensor | None = None) -> Layers:
    """Crop a sample's images (C, H, W) to `size`. `where` is (2,), from 0 to 1, or None for the centre."""
    spare = torch.tensor(sample["image"].shape[1:]) - torch.tensor(size)
    corner = spare // 2 if where is None else (where * (spare + 1)).long()
    if not spare.any():
        return sample
    top, left = corner.tolist()
    cut = {
        name: value[:, top : top + size[0], left : left + size[1]]
        for name, value in sample.items()
        if specs[name].space == "image"
    }
    return move_pixels(sample, specs, torch.ones(2), -corner.flip(0).float()) | cut
