"""Random changes to training pairs. Lights, normals and guidance follow, so a pair stays physically true."""

import torch
from torch import Tensor
from torch.nn import functional as F

from relightlab.data.dataset import Augmentation, DataSettings
from relightlab.data.resample import centre_crop
from relightlab.errors import RelightError
from relightlab.layers import Layers
from relightlab.physics import unit

_DIRECTIONS = ("source_directions", "target_light")
_LIGHTS = (*_DIRECTIONS, "source_weights")
_TEXTURED = ("source_image", "image", "albedo")


def crop_at_random(pictures: Layers, settings: DataSettings, generator: torch.Generator) -> Layers:
    """One crop of the working size for all of a sample's pictures, (C, H, W)."""
    height, width = settings.crop_size
    if not settings.augment.crop:
        return {name: centre_crop(value, (height, width)) for name, value in pictures.items()}
    spare = torch.tensor(pictures["image"].shape[1:]) - torch.tensor([height, width])
    top, left = (torch.rand(2, generator=generator) * (spare + 1)).long().tolist()
    return {name: value[:, top : top + height, left : left + width] for name, value in pictures.items()}


def augment(layers: Layers, options: Augmentation, generator: torch.Generator) -> Layers:
    """Flip, warp, texture and scale a batch."""
    count, _, height, width = layers["image"].shape
    chances = torch.tensor([options.flip_horizontal, options.flip_vertical])
    mirrored = torch.rand(count, 2, generator=generator) < chances
    warps = bool(options.shift or options.zoom or options.warp)
    if (warps or chances.any()) and (
        stuck := [n for n, v in layers.items() if v.dim() != 4 and n not in _LIGHTS]
    ):
        raise RelightError(
            f"The guidance `{stuck[0]}` is not a picture, so it cannot follow flips and warps. Set flip_horizontal, "
            "flip_vertical, shift, zoom and warp under data.augment to 0."
        )
    layers = flip(layers, mirrored)
    if warps:
        layers |= _warp(layers, options, generator)
    if options.texture:
        texture = (options.texture * _noise(count, height, width, generator)).exp()
        layers |= {name: layers[name] * texture for name in _TEXTURED}
    low, high = options.intensity
    source, target = low + (high - low) * torch.rand(2, count, generator=generator)
    factors = {"source_image": source, "source_weights": source, "image": target, "target_light": target}
    for name, factor in factors.items():
        layers[name] = layers[name] * factor.view(-1, *[1] * (layers[name].dim() - 1))
    return layers


def flip(layers: Layers, mirrored: Tensor) -> Layers:
    """Mirror the samples that `mirrored` (B, 2) marks: left-right in its first column, top-bottom in its second."""
    signs = F.pad(1 - 2 * mirrored.float(), (0, 1), value=1.0)  # (B, 3)
    flipped = {}
    for name, value in layers.items():
        if value.dim() == 4:
            for column, dim in enumerate((3, 2)):
                if mirrored[:, column].any():
                    value = torch.where(mirrored[:, column, None, None, None], value.flip(dim), value)
        if name == "normals":
            value = value * signs[..., None, None]
        elif name in _DIRECTIONS:
            value = value * (signs if value.dim() == 2 else signs[:, None])
        flipped[name] = value
    return flipped


def _warp(layers: Layers, options: Augmentation, generator: torch.Generator) -> Layers:
    """Resample all pictures on one smooth random grid. Normals keep their values, as the shading does."""
    pictures = {name: value for name, value in layers.items() if value.dim() == 4}
    stack = torch.cat(list(pictures.values()), dim=1)
    zoom, shift = 2 * torch.rand(2, len(stack), 2, generator=generator) - 1
    affine = torch.cat(
        [torch.diag_embed(1 + options.zoom * zoom), 2 * options.shift * shift[..., None]], dim=2
    )
    bends = 2 * options.warp * torch.randn(len(stack), 2, 5, 5, generator=generator)
    bends = F.interpolate(bends, stack.shape[2:], mode="bicubic", align_corners=True)
    grid = F.affine_grid(affine, list(stack.shape), align_corners=False) + bends.permute(0, 2, 3, 1)
    # Bicubic, because bilinear would train on softer pictures than are scored.
    stack = F.grid_sample(stack, grid, mode="bicubic", padding_mode="border", align_corners=False)
    warped = dict(
        zip(pictures, stack.split([value.shape[1] for value in pictures.values()], dim=1), strict=True)
    )
    warped["normals"] = unit(warped["normals"])
    warped["albedo"] = warped["albedo"].clamp(min=0)
    if "mask" in warped:
        warped["mask"] = warped["mask"].clamp(0, 1)
    return warped


def _noise(count: int, height: int, width: int, generator: torch.Generator) -> Tensor:
    """(B, 1, H, W): overall lightness, blotches, marks and grain, each at a random strength."""
    noise = torch.randn(count, 1, 1, 1, generator=generator)
    for cells in (6, 16, 40):
        strength = torch.rand(count, 1, 1, 1, generator=generator)
        octave = strength * torch.randn(count, 1, cells, cells, generator=generator)
        noise = noise + F.interpolate(octave, (height, width), mode="bilinear")
    return noise
