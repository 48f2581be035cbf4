"""Random changes to training pairs. Lights, normals and guidance follow, so a pair stays physically true."""

import torch
from torch import Tensor
from torch.nn import functional as F

from relightlab.data.dataset import Augmentation
from relightlab.data.views import follows_zoom, move_pixels
from relightlab.errors import RelightError
from relightlab.layers import Layers
from relightlab.physics import unit

_DIRECTIONS = ("source_directions", "target_light")
_LIGHTS = (*_DIRECTIONS, "source_weights")
_NORMALS = ("normals", "source_normals")
_TEXTURED = ("source_image", "image", "albedo", "source_albedo")


def crop(pictures: Layers, others: Layers, size: tuple[int, int], where: Tensor | None = None) -> Layers:
    """A sample whose pictures (C, H, W) are cut to `size`. `where` is (2,) in 0..1; None is the centre."""
    spare = torch.tensor(pictures["image"].shape[1:]) - torch.tensor(size)
    corner = spare // 2 if where is None else (where * (spare + 1)).long()
    if not spare.any():
        return pictures | others
    top, left = corner.tolist()
    cut = {name: value[:, top : top + size[0], left : left + size[1]] for name, value in pictures.items()}
    return cut | move_pixels(others, torch.ones(2), -corner.flip(0).float())


def augment(layers: Layers, options: Augmentation, generator: torch.Generator) -> Layers:
    """Flip, warp, texture and scale a batch."""
    count, _, height, width = layers["image"].shape
    chances = torch.tensor([options.flip_horizontal, options.flip_vertical])
    mirrored = torch.rand(count, 2, generator=generator) < chances
    zooms = bool(options.shift or options.zoom)
    geometry = [name for name, value in layers.items() if value.dim() != 4 and name not in _LIGHTS]
    for name in geometry:
        if chances.any() or options.warp or (zooms and not follows_zoom(name)):
            others = "" if follows_zoom(name) else ", shift, zoom"
            raise RelightError(
                f"The guidance `{name}` is not a picture, so it cannot follow flips and warps. Set "
                f"flip_horizontal, flip_vertical{others} and warp under data.augment to 0."
            )
    layers = flip(layers, mirrored)
    if zooms or options.warp:
        layers = _warp(layers, options, generator, keep_proportions=bool(geometry))
    if options.texture:
        noise = _noise(count, height, width, generator)
        if (
            "source_landmarks" in layers and "landmarks" in layers
        ):  # it would not stay on the skin in another view
            noise *= (
                (layers["source_landmarks"] == layers["landmarks"]).flatten(1).all(1)[:, None, None, None]
            )
        texture = (options.texture * noise).exp()
        layers |= {name: layers[name] * texture for name in _TEXTURED if name in layers}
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
        if name in _NORMALS:
            value = value * signs[..., None, None]
        elif name in _DIRECTIONS:
            value = value * (signs if value.dim() == 2 else signs[:, None])
        flipped[name] = value
    return flipped


def _warp(
    layers: Layers, options: Augmentation, generator: torch.Generator, keep_proportions: bool
) -> Layers:
    """Resample all pictures on one smooth random grid. Normals keep their values, as the shading does."""
    pictures = {name: value for name, value in layers.items() if value.dim() == 4}
    stack = torch.cat(list(pictures.values()), dim=1)
    zoom, shift = 2 * torch.rand(2, len(stack), 2, generator=generator) - 1
    if keep_proportions:
        zoom = zoom[:, :1].expand(-1, 2)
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
    for name, value in warped.items():
        if name in _NORMALS:
            warped[name] = unit(value)
        elif name.endswith(("albedo", "mask")):
            warped[name] = value.clamp(0, 1 if name.endswith("mask") else None)
    scale, centre = 1 / (1 + options.zoom * zoom), torch.tensor([stack.shape[3], stack.shape[2]]) / 2
    return move_pixels(layers | warped, scale, centre * (1 - scale * (1 + affine[..., 2])))


def _noise(count: int, height: int, width: int, generator: torch.Generator) -> Tensor:
    """(B, 1, H, W): overall lightness, blotches, marks and grain, each at a random strength."""
    noise = torch.randn(count, 1, 1, 1, generator=generator)
    for cells in (6, 16, 40):
        strength = torch.rand(count, 1, 1, 1, generator=generator)
        octave = strength * torch.randn(count, 1, cells, cells, generator=generator)
        noise = noise + F.interpolate(octave, (height, width), mode="bilinear")
    return noise
