"""The errors of a de-lit or relit face as it is seen, and of its matte, shape and colour cast."""

from dataclasses import dataclass

import torch
from torch import Tensor

from relightlab import GeneralLoss, Layers, setting
from relightlab.nn import gaussian_blur, masked_mean, resample
from relightlab.physics import luminance
from relightlab_losses.ssim import ssim_maps
from relightlab_portrait.encoder import BLACK, middle_brightness


class SeenError(GeneralLoss):
    """L1 and structural dissimilarity of two pictures as a screen shows them, after one fitted gain per channel.

    A photo does not tell its light's strength and colour from its skin's, so the gains cost little. Both pictures
    are brought near one brightness, so that every skin tone counts alike, and an error of hue counts twice.
    """

    name = "seen_error"
    optional = ("weights",)

    @dataclass
    class Config:
        structure: float = setting(1.0, "The weight of the structural term.", min=0)

    def __init__(self, config: object = None) -> None:
        super().__init__(config)
        target = self.config.target
        self.needs = (self.config.layer, *([target] if target else []))
        self.needs_guidance = () if target else (self.config.layer,)

    def forward(self, layers: Layers, guidance: Layers) -> Tensor:
        config = self.config
        ours, true = layers[config.layer], layers[config.target] if config.target else guidance[config.layer]
        weights = _weights(layers, guidance, true)
        if true.shape != ours.shape:
            true, weights = (resample(each, ours.shape[2:], "area") for each in (true, weights))
        focus = weights.square() / (weights.square().sum((2, 3), keepdim=True) + 1e-6)
        our_mean, true_mean = ((each * focus).sum((2, 3), keepdim=True) + 2e-3 for each in (ours, true))
        gain = true_mean / our_mean
        exposure = 0.25 / (luminance(true_mean)[:, None] + 0.04)
        x, y = (ours * (gain * exposure) + 0.004).sqrt(), (true * exposure + 0.004).sqrt()  # nearly sRGB
        gap = x - y
        _, similarity = ssim_maps(x.mean(1, keepdim=True), y.mean(1, keepdim=True), 9)
        structure = masked_mean(1 - similarity, weights[..., 4:-4, 4:-4]) / 2
        return (
            masked_mean(gap.abs() + (gap - gap.mean(1, keepdim=True)).abs(), weights)
            + config.structure * structure
            + 0.01 * gain.log().abs().mean((1, 2, 3))
        )


def _weights(layers: Layers, guidance: Layers, like: Tensor) -> Tensor:
    """Those that the encoder made with its input, or else the data's mask."""
    return layers.get("weights", guidance.get("mask", torch.ones_like(like[:, :1])))


class GrainError(GeneralLoss):
    """How far the photo's finest detail, through the gate `grain`, is from that of the evenly lit face."""

    name = "grain_error"
    needs = ("grain", "source_image", "true_even", "weights")

    def forward(self, layers: Layers, guidance: Layers) -> Tensor:
        both = torch.cat(
            [
                luminance(each / middle_brightness(each))[:, None]
                for each in (layers["source_image"], layers["true_even"])
            ],
            1,
        )
        log = (both + BLACK).log()
        photo, true = (log - gaussian_blur(log, 0.8)).split(1, dim=1)
        return masked_mean((layers["grain"] * photo - true).abs(), layers["weights"])


class ShapeError(GeneralLoss):
    """The distance between normals, and between reliefs and their slopes once they are equally far away."""

    name = "shape_error"
    needs = ("normals", "relief")
    optional = ("weights",)
    needs_guidance = ("normals", "relief")

    def forward(self, layers: Layers, guidance: Layers) -> Tensor:
        weights = _weights(layers, guidance, layers["normals"]).square()
        normals = ((layers["normals"] - guidance["normals"]).square().sum(1, keepdim=True) + 1e-4).sqrt()
        ours = layers["relief"]
        true, coarse = (resample(each, ours.shape[2:], "area") for each in (guidance["relief"], weights))
        gap = ours - true
        gap = gap - masked_mean(gap, coarse)[:, None, None, None]
        local = gap - gaussian_blur(gap * coarse, 2.5) / (gaussian_blur(coarse, 2.5) + 1e-3)
        return masked_mean(normals, weights) + masked_mean(gap.abs() + 6 * local.abs(), coarse)


class MatteError(GeneralLoss):
    """The cross-entropy of the matte, and a little of the face's mask."""

    name = "matte_error"
    needs = ("matte", "face_mask", "true_matte", "seen")
    needs_guidance = ("face_mask",)

    def forward(self, layers: Layers, guidance: Layers) -> Tensor:
        def entropy(ours: Tensor, true: Tensor) -> Tensor:
            ours = 1e-4 + (1 - 2e-4) * ours
            return -true * ours.log() - (1 - true) * (1 - ours).log()

        seen, size = layers["seen"], layers["face_mask"].shape[2:]
        true_face, coarse = (resample(each, size, "area") for each in (guidance["face_mask"], seen))
        matte, face = entropy(layers["matte"], layers["true_matte"]), entropy(layers["face_mask"], true_face)
        return masked_mean(matte, seen) + 0.3 * masked_mean(face, coarse)
