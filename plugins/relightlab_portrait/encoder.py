"""Takes a photo's light out, and finds the person's matte and shape."""

from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor
from torch.nn import functional as F

from relightlab import Encoder, Inputs, Layers, LayerSpec, setting
from relightlab.nn import constant, gaussian_blur, pad_to_multiple, resample
from relightlab.physics import integrate_normals, luminance, pixel_grid, unit
from relightlab_papers import NESTMEYER_2020
from relightlab_portrait import snapshots
from relightlab_portrait.layers import MASK, PICTURE, halved
from relightlab_portrait.network import FaceUNet
from relightlab_portrait.shading import blur

BLACK = 0.02  # of the face's mean brightness; added before a logarithm, so that noise is not taken for detail
_PORES = 0.6  # the depth of fine dark detail, in pixels for each unit of its logarithm


class Delighter(Encoder):
    """The face under even light, from the photo's own detail wherever the network trusts it.

    log albedo = guess + Σ gateᵢ · bandᵢ, over a fine, a middle and a broad band of the photo's logarithm. A
    highlight is then subtracted as white. A gate of 1 keeps pores and hair, and one of 0 drops a shadow's edge.
    The network works at the training size. All detail that a larger photo has beyond it passes the gate `grain`.
    """

    name = "delighter"
    builds_on = NESTMEYER_2020
    takes_light_out = True
    needs = ("source_image",)
    gives = {
        "albedo": 3,
        "normals": 3,
        "relief": 1,
        "matte": MASK,
        "face_mask": MASK,
        "grain": LayerSpec(1),
        "material": LayerSpec(6, signed=True),
        "cast": LayerSpec(3, "vector", signed=True),
    }
    train_guidance = snapshots.NEEDS
    train_gives = gives | {
        "relief": halved(1, signed=True),
        "face_mask": halved(1),
        "material": halved(6, signed=True),
        "source_image": 3,
        "true_even": PICTURE,
        "true_image": PICTURE,
        "true_matte": MASK,
        "true_cast": LayerSpec(3, "vector", signed=True),
        "seen": MASK,
        "weights": MASK,
    }
    presets = {"smoke": {"widths": [8, 8]}}

    @dataclass
    class Config:
        widths: list[int] = setting(
            [32, 56, 96, 128, 160], "Channels at half the size, a quarter and so on.", min=1, max=2048
        )
        hard_cases: bool = setting(False, "Also train on hats, dark lenses, clutter and burnt-out skin.")

    def build(self, inputs: Inputs) -> None:
        self.size = inputs.size
        self.network = FaceUNet(8, 8, 15, 3, self.config.widths)

    def forward_train(self, layers: Layers, guidance: Layers) -> Layers:
        """The smooth layers stay at half the size, at which the renderer then trains."""
        with torch.no_grad(), torch.autocast(layers["source_image"].device.type, enabled=False):
            made = snapshots.snapshots(layers["source_image"], guidance, self.config.hard_cases)
        return made | self.decompose(made["source_image"])

    def forward(self, layers: Layers) -> Layers:
        photo = layers["source_image"]  # (B, 3, H, W)
        size = photo.shape[2:]
        working = tuple(2 * max(4, round(self.size * side / min(size) / 2)) for side in size)
        small = F.interpolate(photo, working, mode="bilinear", antialias=True)
        found, level = self._both_ways(small), middle_brightness(small)
        found["albedo"] = in_photos_colour(
            found["albedo"], small, found["matte"] * enlarged_like(found["face_mask"], small)
        )
        # No loss looks at normals outside the person.
        found["normals"] = gaussian_blur(found["normals"], 1.5).lerp(found["normals"], found["matte"] ** 4)

        def enlarged(pictures: Tensor, mode: Literal["bicubic", "bilinear"] = "bicubic") -> Tensor:
            return resample(pictures, size, mode)

        given = {name: enlarged(found[name], "bilinear") for name in ("matte", "face_mask", "material")}
        # The gate learned on creases, which are half light. Finer detail is texture wherever it is not shut.
        grain = enlarged((2.2 * found["grain"] - 0.3).clamp(0, 1), "bilinear")
        detail = grain * ((photo / level + BLACK).log() - enlarged((small / level + BLACK).log()))
        normals = enlarged(found["normals"]) + _PORES * slopes_of(
            luminance(detail)[:, None].clamp(-0.15, 0.15)
        )
        return given | {
            "albedo": (enlarged(found["albedo"].log()) + detail).exp(),
            "normals": unit(normals),
            "relief": enlarged(found["relief"]),
            "grain": grain,
            "cast": found["cast"],
        }

    def _both_ways(self, photo: Tensor) -> Layers:
        """The mean of what is found in the photo and in its mirror image."""
        both = self.decompose(torch.cat([photo, photo.flip(3)]))
        mean = {}
        for name, value in both.items():
            plain, mirrored = value.unflatten(0, (2, -1)).unbind()
            if name == "normals":
                mirrored = mirrored * constant((-1, 1, 1), photo)[:, None, None]
            mean[name] = (plain + (mirrored.flip(3) if value.dim() == 4 else mirrored)) / 2
        return mean

    def decompose(self, photo: Tensor) -> Layers:
        """One pass of the network. The smooth layers have half the size."""
        level = middle_brightness(photo)
        log = (photo / level + BLACK).log()
        grey = luminance(log)[:, None]
        colour = log - grey
        soft, broad = gaussian_blur(grey, 1.0), blur(at_half_size(log), 0.03)
        broad_grey = luminance(broad)[:, None]
        fine = grey - soft
        sharp, smooth, cast = self.network(network_input(photo, grey, soft, fine, colour))
        guess, fine_gate, middle_gate, shine, normals, matte = sharp.split([1, 1, 1, 1, 3, 1], dim=1)
        gates, tint, colour_gate, grain, height, face, material = smooth.split([3, 2, 1, 1, 1, 1, 6], dim=1)

        usual = middle_mean(colour * photo) / (middle_mean(photo) + 1e-5)  # the colour of the lit skin
        has_colour = (20 * colour.abs().mean((1, 2, 3), keepdim=True)).tanh()  # a grey photo stays grey
        tint = torch.cat([tint[:, :1], -0.5 * tint[:, :1] - 0.2 * tint[:, 1:], tint[:, 1:]], dim=1)
        low = (0.5 + gates[:, :1]) * broad_grey + (0.8 + gates[:, 1:2]) * (broad - broad_grey)
        low = low + (0.2 + gates[:, 2:]) * usual + 0.3 * has_colour * tint
        low, colour_gate, grain = enlarged_like(torch.cat([low, colour_gate, grain], dim=1), photo).split(
            [3, 1, 1], dim=1
        )
        broad = enlarged_like(broad, photo)
        broad_grey = luminance(broad)[:, None]
        detail = guess + (0.8 + fine_gate) * fine + (0.7 + middle_gate) * (soft - broad_grey)
        albedo = (
            torch.addcmul(low + detail, 0.8 + colour_gate, colour - broad + broad_grey).clamp(-9, 4).exp()
        )
        albedo = albedo - 0.9 * torch.sigmoid(shine - 3) * albedo.amin(1, keepdim=True).detach()

        normals = unit(normals + constant((0, 0, 1), normals)[:, None, None])
        # The normals know the surface's detail, and only a guess knows the steps between surfaces.
        integral = integrate_normals(at_half_size(normals))
        return {
            "albedo": level * albedo,
            "normals": normals,
            "relief": 0.15 * gaussian_blur(height, 0.8) + integral - blur(integral, 0.06),
            "matte": torch.sigmoid(3 * matte),
            "face_mask": torch.sigmoid(3 * face),
            "grain": 1.1 * torch.sigmoid(2 * grain + 1),
            "material": material,
            "cast": 0.5 * cast,
        }


def in_photos_colour(albedo: Tensor, photo: Tensor, face: Tensor) -> Tensor:
    """The losses leave the face's overall colour nearly free. Burnt-out skin takes the colour of the rest."""
    is_coloured = (4 * (0.75 - photo.amin(1, keepdim=True))).clamp(0, 1)  # as teeth and eyes are not
    burnt = blur((8 * (photo.amax(1, keepdim=True) - 0.86)).clamp(0, 1), 0.012) * is_coloured * face
    seen, drawn = (
        (each * (face - 0.98 * burnt)).mean((2, 3), keepdim=True) + 1e-8 for each in (photo, albedo)
    )
    albedo = albedo * (seen / drawn) / luminance(seen / drawn)[:, None]
    return albedo.lerp(seen * (luminance(albedo) / luminance(seen))[:, None], 0.85 * burnt)


def network_input(photo: Tensor, grey: Tensor, soft: Tensor, fine: Tensor, colour: Tensor) -> Tensor:
    """(B, 8, H, W), from the bands of the photo's logarithm. A `deshader` inherits weights that expect the same."""
    seen = [
        0.7 * grey,
        2 * (2.5 * fine).tanh(),
        3 * colour[:, ::2],
        3 * photo.amax(1, keepdim=True).sqrt() - 1.5,
        0.7 * soft.flip(3),
        pixel_grid(photo).expand(photo.shape[0], -1, -1, -1),
    ]
    return torch.cat(seen, dim=1)


def slopes_of(height: Tensor) -> Tensor:
    """(B, 1, H, W) → (B, 3, H, W): what a small change of height, in pixels, adds to normals."""
    # As `torch.gradient`, which would fix an exported model's batch size.
    down = F.pad(height.diff(dim=2), (0, 0, 1, 1), mode="replicate")
    across = F.pad(height.diff(dim=3), (1, 1, 0, 0), mode="replicate")
    down, across = down[:, :, 1:] + down[:, :, :-1], across[..., 1:] + across[..., :-1]
    return torch.cat([-across, down, 0 * down], dim=1) / 2


def at_half_size(pictures: Tensor) -> Tensor:
    even = pad_to_multiple(pictures, 2)
    return resample(even, [side // 2 for side in even.shape[2:]], "area")


def enlarged_like(maps: Tensor, like: Tensor) -> Tensor:
    return resample(maps, like.shape[2:], "bilinear")


def middle_brightness(photo: Tensor) -> Tensor:
    """(B, 1, 1, 1): the mean of the middle of the picture, where the face is."""
    return luminance(middle_mean(photo))[:, None] + 1e-3


def middle_mean(pictures: Tensor) -> Tensor:
    height, width = pictures.shape[2:]
    return pictures[..., height // 4 : -(height // 5), width // 4 : -(width // 4)].mean((2, 3), keepdim=True)
