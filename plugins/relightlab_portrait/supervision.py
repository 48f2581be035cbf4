"""The losses of the `deshader` beside those on its albedo and shape."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from relightlab import GeneralLoss, Layers, setting
from relightlab.nn import constant, masked_mean, resample
from relightlab.physics import harmonic_basis, luminance
from relightlab_portrait.encoder import BLACK, middle_brightness
from relightlab_portrait.studio import shadowed


class SurfaceError(GeneralLoss):
    """The errors of the masks of face, skin and eyes, of the skin's gloss, and of the normals' predicted error."""

    name = "surface_error"
    needs = ("regions", "uncertainty", "normals", "finish", "true_finish", "weights")
    needs_guidance = ("face_mask", "skin", "eyes", "normals")

    def forward(self, layers: Layers, guidance: Layers) -> Tensor:
        error = (layers["normals"].detach() - guidance["normals"]).square().sum(1, keepdim=True).sqrt()
        known = torch.cat(
            [*(guidance[name] for name in self.needs_guidance[:3]), error, layers["weights"]], dim=1
        )
        true, error, weights = resample(known, layers["regions"].shape[2:], "area").split([3, 1, 1], dim=1)
        ours = 1e-4 + (1 - 2e-4) * layers["regions"]
        entropy = (-true * ours.log() - (1 - true) * (1 - ours).log()) * constant((1, 1, 4), ours)[
            :, None, None
        ]
        return (
            masked_mean(entropy, weights + 0.05)
            + 3 * masked_mean((layers["uncertainty"] - error).square(), weights)
            + 0.2 * (layers["finish"] - layers["true_finish"]).square().mean(1)
        )


class RealPhotoError(GeneralLoss):
    """What a real photo tells without labels.

    Its mirror image in another object's shadow must give the same albedo and normals. And the photo must be its
    albedo times the shading of its normals under some distant light, which least squares finds.
    """

    name = "real_photo_error"
    needs_guidance = ("photo", "photo_face")
    uses_model = True

    @dataclass
    class Config:
        photos: int = setting(2, "How many of each batch's real photos it takes.", min=1, max=4096)
        reconstruction: float = setting(0.5, "The weight of the photo's reconstruction.", min=0)

    def forward(self, layers: Layers, guidance: Layers) -> Tensor:
        photo, face = (guidance[name][: self.config.photos] for name in self.needs_guidance)
        encoder = self.model.parts["encoder"]
        was_training = encoder.training
        encoder.eval()  # so few photos would spoil the batch statistics
        with torch.no_grad():
            clear = encoder.decompose(photo.flip(3))
        found = encoder.decompose(shadowed(photo))
        encoder.train(was_training)

        albedo, mirrored = _log(found["albedo"]), _log(clear["albedo"].flip(3))
        normals = clear["normals"].flip(3) * constant((-1, 1, 1), photo)[:, None, None]
        gap = albedo - mirrored
        gap = gap - (gap * face).sum((2, 3), keepdim=True) / (face.sum((2, 3), keepdim=True) + 1)
        error = masked_mean(gap.abs() + (found["normals"] - normals).abs(), face)
        shading = luminance(_log(photo) - albedo)[:, None]
        unexplained = _unexplained(
            *(F.avg_pool2d(each, 2) for each in (shading.exp(), found["normals"], face))
        )
        return (error + self.config.reconstruction * unexplained).mean().expand(len(guidance["photo"]))


def _log(images: Tensor) -> Tensor:
    return (images / middle_brightness(images.detach()) + 3 * BLACK).log()


def _unexplained(shading: Tensor, normals: Tensor, face: Tensor) -> Tensor:
    """(B,): the share of the shading that spherical harmonics of the normals miss. A cast shadow counts little."""
    with torch.autocast(shading.device.type, enabled=False):
        basis, values = harmonic_basis(normals.float().flatten(2).mT), shading.float().flatten(2).mT
        weighted = (basis.detach() * face.flatten(2).mT).mT
        ridge = (1 + 1e-4 * face.sum((2, 3))[..., None]) * torch.eye(9, device=shading.device)
        light = torch.linalg.solve_ex(weighted @ basis.detach() + ridge, weighted @ values.detach())[0]
        missed = (basis @ light - values).abs().view_as(face) / (masked_mean(shading, face) + 1e-3).view(
            -1, 1, 1, 1
        )
        return 0.2 * masked_mean((missed / 0.2).log1p(), face)
