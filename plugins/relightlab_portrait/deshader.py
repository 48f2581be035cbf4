"""Predicts a photo's own shading and divides it out, so that the albedo is made of the photo's pixels."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import torch
from torch import Tensor
from torch.nn import functional as F

import relightlab
from relightlab import Encoder, Frames, Inputs, Layers, LayerSpec, RelightError, setting
from relightlab.nn import constant, gaussian_blur, resample
from relightlab.physics import integrate_normals, luminance, unit
from relightlab_papers import NESTMEYER_2020
from relightlab_portrait import studio
from relightlab_portrait.encoder import (
    BLACK,
    Delighter,
    at_half_size,
    enlarged_like,
    middle_brightness,
    middle_mean,
    network_input,
    slopes_of,
)
from relightlab_portrait.finishing import at_full_size
from relightlab_portrait.layers import MASK, PICTURE, halved
from relightlab_portrait.network import FaceUNet
from relightlab_portrait.shading import blur

#: Rows of the head that start as the `delighter`'s: the first here, the first there, and their number.
_INHERITED = ((0, 0, 28), (32, 32, 1), (33, 39, 2))
_DELIGHTER_SIZE = 128
#: The second view's margin, as a share of the side, and a clear difference between two predicted errors, in radians.
_MARGIN, _CLEAR = 0.14, 0.008
_FINISHING = {
    "matte": MASK,
    "face_mask": MASK,
    "gloss": LayerSpec(1),
    "roughness": LayerSpec(1, "vector"),
    "confidence": LayerSpec(1, "vector"),
    "cornea": LayerSpec(3, signed=True),
    "unexplained": LayerSpec(1, signed=True),
    "own_light": LayerSpec(3, "vector", signed=True),
    "grain": LayerSpec(1),
    "cast": LayerSpec(3, "vector", signed=True),
}


class Deshader(Encoder):
    """albedo = photo / shading − highlights, where a U-Net predicts the shading, the highlights and the shape.

    The network works at the training size, and a larger photo keeps all its finer detail but for a shadow's edge. A
    frozen `delighter` gives the U-Net's first weights, the alpha matte and the white balance, and helps in hard light.
    """

    name = "deshader"
    builds_on = NESTMEYER_2020
    takes_light_out = True
    needs = ("source_image",)
    gives = {"albedo": 3, "normals": 3, "relief": 1} | _FINISHING
    train_guidance = studio.NEEDS
    train_gives = gives | {
        "relief": halved(1, signed=True),
        "regions": halved(3),
        "uncertainty": halved(1),
        "bump": halved(1, signed=True),
        "finish": LayerSpec(2, "vector", signed=True),
        "source_image": 3,
        "true_albedo": PICTURE,
        "true_finish": LayerSpec(2, "vector", signed=True),
        "weights": MASK,
    }

    @dataclass
    class Config:
        delighter: Path = setting(Path("pretrained:delighter"), "The run whose `delighter` it starts from.")

    def build(self, inputs: Inputs) -> None:
        self.size, self.delighter = inputs.size, Delighter()
        self.delighter.build(Inputs({}, _DELIGHTER_SIZE))
        self.delighter.requires_grad_(False)
        self.network = FaceUNet(8, 8, 10, 2, self.delighter.config.widths)

    def prepare(self, captures: Sequence[Frames]) -> None:
        encoder = relightlab.load(self.config.delighter).parts.get("encoder")
        if not isinstance(encoder, Delighter) or encoder.config.widths != self.delighter.config.widths:
            raise RelightError(
                f"model.encoder.delighter: {self.config.delighter} has no `delighter` of the usual widths. Name a "
                "run of pretrained_delighter.yaml."
            )
        self.delighter.load_state_dict(encoder.state_dict())
        own = self.network.state_dict()
        for name, value in encoder.network.state_dict().items():
            if name.startswith("head."):
                own[name].zero_()
                for ours, theirs, count in _INHERITED:
                    own[name][ours : ours + count] = value[theirs : theirs + count]
            elif not name.startswith("whole."):
                own[name].copy_(value)

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        self.delighter.eval()
        return self

    def forward_train(self, layers: Layers, guidance: Layers) -> Layers:
        with torch.no_grad(), torch.autocast(layers["source_image"].device.type, enabled=False):
            made = studio.photograph(guidance)
        # No loss reads the layers that only a finished image needs.
        image, vector = made["source_image"], made["source_image"][..., 0, 0]
        unused = {
            name: 0 * (vector if spec.space == "vector" else image)[:, : spec.channels]
            for name, spec in _FINISHING.items()
        }
        return unused | made | self.decompose(image)

    def forward(self, layers: Layers) -> Layers:
        photo = layers["source_image"]  # (B, 3, H, W)
        size = [2 * max(4, round(self.size * side / min(photo.shape[2:]) / 2)) for side in photo.shape[2:]]
        small = F.interpolate(photo, size, mode="bilinear", antialias=True)
        return at_full_size(self._averaged(small), self.delighter({"source_image": small}), small, photo)

    def _averaged(self, photo: Tensor) -> Layers:
        """Test-time augmentation, by the mirror image and by a view from farther away.

        A drawn bounding box is often too tight, so the shape is mostly that of the view with the lower `uncertainty`.
        """
        rows, columns = (2 * round(_MARGIN * side / 2) for side in photo.shape[2:])
        padded = F.pad(photo, (columns, columns, rows, rows), mode="replicate")
        views = torch.cat([photo, F.interpolate(padded, photo.shape[2:], mode="bilinear", antialias=True)])
        near, far = {}, {}
        for name, value in self.decompose(torch.cat([views, views.flip(3)])).items():
            plain, mirrored = value.unflatten(0, (2, 2, -1)).unbind()
            if name == "normals":
                mirrored = mirrored * constant((-1, 1, 1), photo)[:, None, None]
            near[name], far[name] = (
                (plain + (mirrored.flip(4) if value.dim() == 4 else mirrored)) / 2
            ).unbind()

        def unpadded(images: Tensor, step: int) -> Tensor:
            whole = resample(images, [side // step for side in padded.shape[2:]], "bicubic")
            return F.pad(whole, [-margin // step for margin in (columns, columns, rows, rows)])

        shape = {
            "normals": unpadded(far["normals"], 1),
            "relief": unpadded(far["relief"], 2) * (1 + 2 * _MARGIN),
            "uncertainty": unpadded(far["uncertainty"], 2),
        }
        gain = studio.weighted_mean(near["uncertainty"] - shape["uncertainty"], near["regions"][:, :1])
        return near | {
            name: near[name].lerp(value, torch.sigmoid(gain / _CLEAR)) for name, value in shape.items()
        }

    def decompose(self, photo: Tensor) -> Layers:
        """One pass of the network. `regions` are the face, its skin and its eyes. Smooth layers have half the size."""
        level = middle_brightness(photo)
        log = (photo / level + BLACK).log()
        grey = luminance(log)[:, None]
        colour, soft = log - grey, gaussian_blur(grey, 1.0)
        fine, broad = grey - soft, blur(at_half_size(grey), 0.03)
        sharp, smooth, finish = self.network(network_input(photo, grey, soft, fine, colour))
        guess, fine_gate, middle_gate, shine, normals, fill = sharp.split([1, 1, 1, 1, 3, 1], dim=1)
        broad_gate, height, regions, tint, greying, bump, uncertainty = smooth.split(
            [1, 1, 3, 2, 1, 1, 1], dim=1
        )

        # The logarithm of the shading: a guess, plus the shares of the photo's own bands that are light.
        maps = torch.cat(
            [(0.5 - broad_gate) * broad, broad, tint, torch.sigmoid(2 * greying - 3), bump], dim=1
        )
        low, broad, warmth, green, greying, depth = enlarged_like(maps, photo).split(1, dim=1)
        shading = low + (0.3 - middle_gate) * (soft - broad) + (0.2 - fine_gate) * fine - guess
        usual = middle_mean(colour * photo) / (middle_mean(photo) + 1e-5)  # the colour of the lit skin
        has_colour = (20 * colour.abs().mean((1, 2, 3), keepdim=True)).tanh()  # a grey photo stays grey
        tint = 0.3 * has_colour * torch.cat([warmth, green, -warmth], dim=1)
        shading = torch.addcmul(shading + tint, greying, colour - usual).clamp(-6, 6)
        # Where the photo is black there is nothing to divide, and the network may fill in the skin's colour.
        albedo = (
            torch.addcmul(photo / level + 1e-4, torch.sigmoid(2 * fill), BLACK * usual.exp())
            * (-shading).exp()
        )
        albedo = albedo - 0.9 * torch.sigmoid(shine - 3) * albedo.amin(1, keepdim=True).detach()

        # Where the network finds creases, the albedo's dark lines are valleys.
        lines = (luminance(albedo.detach())[:, None] + BLACK).log()
        lines = (lines - gaussian_blur(lines, 1.5)).clamp(-0.2, 0.2)
        normals = unit(normals + constant((0, 0, 1), normals)[:, None, None] + 3 * depth * slopes_of(lines))
        # The normals know the surface's detail, and only a guess knows the steps between surfaces.
        integral = integrate_normals(at_half_size(normals))
        return {
            "albedo": level * albedo,
            "normals": normals,
            "relief": 0.15 * gaussian_blur(height, 0.8) + integral - blur(integral, 0.06),
            "regions": torch.sigmoid(3 * regions),
            "uncertainty": 0.3 * F.softplus(uncertainty),
            "bump": 3 * bump,
            "finish": finish,
        }
