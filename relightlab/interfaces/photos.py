"""The interfaces of the photo pipeline's Matting and Upsampler, and the record of a face that they work on."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import torch
from torch import Tensor

from relightlab.interfaces.component import Component
from relightlab.interfaces.layers import Layers

if TYPE_CHECKING:
    from relightlab.data.faces import Face
    from relightlab.imaging.window import Window
    from relightlab.interfaces.methods import Encoder
    from relightlab.model import Model
    from relightlab.physics import Lighting

#: Enlarges any (C, h, w) that covers a face's crop to the pixels that are being made.
Paste = Callable[[Tensor], Tensor]


@dataclass(kw_only=True)
class PhotoComponentSettings:
    """These kinds have no setting in common."""


class PhotoComponent(Component):
    """A step of the photo pipeline. One instance serves every photo and video frame, so it keeps nothing of them."""

    Common = PhotoComponentSettings
    #: The model that relights the photos, whose device a network should use. It is set after `__init__`.
    model: Model | None = None

    @classmethod
    def preference(cls, encoder: Encoder | None) -> int:
        """Where `photo` names no component of a kind, the one with the highest preference above 0 is taken."""
        return 0


class Matting(PhotoComponent):
    """Separates the people in a photo from its background.

    Example:
        >>> import torch
        >>> from relightlab import Matting
        >>> class GreenScreen(Matting):
        ...     name = "green_screen"
        ...
        ...     def estimate(self, image, faces):
        ...         red, green, blue = image
        ...         return (green < 1.5 * torch.maximum(red, blue)).float()[None]
        >>> GreenScreen().estimate(torch.tensor([[[0.1, 0.5]], [[0.9, 0.3]], [[0.1, 0.2]]]), [])
        tensor([[[0., 1.]]])
    """

    kind = "matting"

    def estimate(self, image: Tensor, faces: Sequence[Face]) -> Tensor:
        """The alpha matte (1, h, w) of everyone in linear (3, H, W), from 0 to 1 and at any resolution.

        It may instead return one matte for each of the `faces`, (N, h, w), which helps to tell a group apart.
        """
        raise self._lacks("estimate")

    def refine(self, image: Tensor, matte: Tensor) -> Tensor:
        """Fit the estimate (1, h, w) to the image's edges. A video estimates only some frames, and refines them all."""
        return matte


class LightFit(NamedTuple):
    """The photo's own light, as a mix of a face's OLAT renders. Its images are small, and in the photo's colours."""

    #: The lights, in the photo's axes. Without a `source`, they are scaled to be as strong as one light.
    lighting: Lighting
    #: The crop, (3, h, w).
    image: Tensor
    #: The model's render under `lighting`, (3, h, w).
    rebuilt: Tensor
    #: The model's render under a frontal light of intensity 1, (3, h, w).
    frontal: Tensor
    #: How far each pixel lies to the right of the face's centre and below it, in sides of its box, (2, h, w).
    places: Tensor
    #: Weights (1, h, w) that sum to 1 over the face.
    skin: Tensor

    def mean(self, image: Tensor) -> Tensor:
        """(C, h, w) → (C, 1, 1): the mean over the face."""
        return (image * self.skin).sum((1, 2), keepdim=True)


@dataclass(frozen=True)
class EncodedFace:
    """One face of a photo, encoded once. An Upsampler receives it with every render.

    Example:
        >>> import relightlab
        >>> face = relightlab.Portrait(relightlab.load("pretrained:portrait"), "photo.jpg").crop
        >>> face.layers["albedo"][0].shape == face.image.shape
        True
    """

    #: Where the face lies in the photo.
    face: Face
    #: Where its upright crop lies in the photo.
    window: Window
    #: The crop in the photo's colours, (3, h, w).
    image: Tensor
    #: This person's alpha matte on the crop, (1, h, w).
    matte: Tensor
    #: The factor (3, 1, 1) by which the crop was multiplied for the model.
    gain: Tensor
    #: The photo's light (3,), if the user gave it.
    source: Tensor | None
    #: What `Model.encode` gave, as a batch of one on the model's device.
    layers: Layers
    #: The estimate of the photo's own light.
    fit: LightFit
    #: The Upsampler's `skin_tone`.
    tone: Tensor | float = 1.0
    #: In a video, the factor (3, h, w) by which lips and eyelids have changed the crop since it was encoded.
    motion: Tensor | float = 1.0
    #: What the Upsampler's `prepare` returned for the pixels that are being made.
    prepared: Any = None


class Upsampler(PhotoComponent):
    """Carries the model's render of a face to the photo's full size. A plugin needs only `upsample`.

    Example:
        >>> import torch
        >>> from relightlab import Upsampler
        >>> class Sharpened(Upsampler):
        ...     name = "sharpened"
        ...
        ...     def upsample(self, face, render, pixels, paste):
        ...         return paste(render) * (pixels + 0.01) / (paste(face.image) + 0.01)
        >>> Sharpened().label
        'upsampler sharpened'
    """

    kind = "upsampler"

    def upsample(self, face: EncodedFace, render: Tensor, pixels: Tensor, paste: Paste) -> Tensor:
        """The relit `pixels`, in their shape. It should be linear in `render`, so that lights add up.

        Args:
            face: The encoder's layers, and the crop that they were made from.
            render: The model's image of the crop under the new light, in the photo's colours, (3, h, w).
            pixels: Some of the photo's linear pixels in and round the crop, (3, rows, columns). A large photo
                comes in several bands of rows, and one more call has a thumbnail of the crop.
            paste: Resamples any (C, h, w) that covers the crop to (C, rows, columns), in line with `pixels`.
        """
        raise self._lacks("upsample")

    def prepare(self, face: EncodedFace, pixels: Tensor, paste: Paste) -> Any:
        """Compute whatever no light changes for these `pixels`. `upsample` finds it in `face.prepared`."""

    def skin_tone(self, face: EncodedFace) -> Tensor:
        """The factor (3, 1, 1) on every render that gives it the person's skin tone."""
        return torch.ones(3, 1, 1)

    def white_balance(self, faces: Sequence[EncodedFace], headroom: Tensor) -> Tensor:
        """For `auto_correct`: the factor (3, 1, 1) that corrects the photo's white balance and exposure.

        `headroom` is the most that the photo can be brightened before it burns out.
        """
        return torch.ones(3, 1, 1)

    def turn(
        self, face: EncodedFace, layers: Layers, image: Tensor, matte: Tensor, share: Tensor, strength: float
    ) -> Tensor | None:
        """The relit photo with this head turned, or None to show the model's head alone.

        Args:
            face: The head to turn.
            layers: The model's layers in the new view.
            image: The whole relit photo, (3, H, W), or (4, H, W) with a cut-out's alpha.
            matte: Everyone's alpha matte (1, h, w), over the whole photo.
            share: How far each pixel is this person's, (1, h, w), over the whole photo.
            strength: From 0 to 1, how far `image` has gone from the photo to the new light.
        """
        return None
