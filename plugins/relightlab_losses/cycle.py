"""A loss for photos that have neither a known light nor a target."""

from dataclasses import dataclass

import torch
from torch import Tensor

from relightlab import GeneralLoss, Layers, setting
from relightlab.nn import constant, masked_mean
from relightlab.physics import fibonacci_sphere

_BLACK = 0.01  # added before the square root, whose slope at 0 is infinite
_RIDGE = 1e-4


class Cycle(GeneralLoss):
    """Relights the result back to the photo's own light, and compares it with the photo.

    loss = |√photo − √(Σₖ wₖ · model(result, ℓₖ))|. The photo's lighting is unknown, so it is the mix w of a few
    directional lights ℓ that fits best. As in back-translation, the first pass gets no gradient, or else the model
    would learn to leave photos as they are, which closes any cycle.
    """

    name = "cycle"
    needs = ("source_image", "target_light", "image")
    uses_model = True

    @dataclass
    class Config:
        lamps: int = setting(
            4, "Directional lights within 60° of the camera that make up a photo's lighting.", min=1, max=256
        )

    def forward(self, layers: Layers, guidance: Layers) -> Tensor:
        photo, mask, count = layers["source_image"], guidance.get("mask"), self.config.lamps
        lamps = fibonacci_sphere(count, torch.linspace(1, 0.5, count))
        lamps = constant(tuple(lamps.flatten().tolist()), photo).view(count, 3)
        encoded = self.model.encode(layers["image"].detach(), layers["target_light"])
        frames = self.model.one_light_frames(encoded, lamps)
        weights = best_mix(frames.detach(), photo, mask)
        back = (weights * frames).sum(1).clamp(min=0)
        return masked_mean(((back + _BLACK).sqrt() - (photo + _BLACK).sqrt()).abs(), mask)


def best_mix(frames: Tensor, photo: Tensor, mask: Tensor | None) -> Tensor:
    """(B, K, 3, 1, 1): in each colour, the least-squares weights of frames (B, K, 3, H, W) for a photo (B, 3, H, W)."""
    counted = frames if mask is None else frames * mask[:, None]
    gram = (counted[:, :, None] * frames[:, None]).mean((4, 5)).movedim(3, 1)  # (B, 3, K, K)
    moments = (counted * photo[:, None]).mean((3, 4)).mT  # (B, 3, K)
    ridge = _RIDGE * torch.eye(frames.shape[1], device=frames.device)
    # The ridge makes it solvable, and `solve` would wait for the device to check that.
    return torch.linalg.solve_ex(gram + ridge, moments[..., None]).result[..., 0].mT[..., None, None]
