"""Random changes to training pairs. Lights, normals and guidance follow, so a pair stays physically true."""

import torch
from torch import Tensor
from torch.nn import functional as F

from relightlab.data.dataset import Augmentation
from relightlab.data.dice import Dice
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


def augment(layers: Layers, options: Augmentation, dice: Dice) -> Layers:
    """Flip, warp, texture and scale a batch."""
    chances = options.flip_horizontal, options.flip_vertical
    zooms = bool(options.shift or options.zoom)
    geometry = [name for name, value in layers.items() if value.dim() != 4 and name not in _LIGHTS]
    for name in geometry:
        if any(chances) or options.warp or (zooms and not follows_zoom(name)):
            others = "" if follows_zoom(name) else ", shift, zoom"
            raise RelightError(
                f"The guidance `{name}` is not a picture, so it cannot follow flips and warps. Set "
                f"flip_horizontal, flip_vertical{others} and warp under data.augment to 0."
            )
    for axis, (chance, throw) in enumerate(zip(chances, dice.uniform(2).T, strict=True)):
        if chance:
            layers = _flip(layers, axis, throw < chance)
    if zooms or options.warp:
        layers = _warp(layers, options, dice, keep_proportions=bool(geometry))
    if options.texture:
        noise = _noise(layers["image"].shape[2:], dice)
        if {
            "source_landmarks",
            "landmarks",
        } <= layers.keys():  # it would not stay on the skin in another view
            same_view = (layers["source_landmarks"] == layers["landmarks"]).flatten(1).all(1)
            noise *= same_view[:, None, None, None]
        texture = (options.texture * noise).exp()
        layers |= {name: layers[name] * texture for name in _TEXTURED if name in layers}
    low, high = options.intensity
    source, target = low + (high - low) * dice.uniform(2).T
    factors = {"source_image": source, "source_weights": source, "image": target, "target_light": target}
    for name, factor in factors.items():
        layers[name] = layers[name] * factor.view(-1, *[1] * (layers[name].dim() - 1))
    return layers


def _flip(layers: Layers, axis: int, chosen: Tensor) -> Layers:
    """Mirror the samples that `chosen` (B,) marks: left and right for the axis 0, top and bottom for 1."""
    signs = 1 - 2.0 * chosen[:, None] * torch.eye(3, device=chosen.device)[axis]  # (B, 3)
    flipped = {}
    for name, value in layers.items():
        if value.dim() == 4:
            value = torch.where(chosen[:, None, None, None], value.flip(3 - axis), value)
        if name in _NORMALS:
            value = value * signs[..., None, None]
        elif name in _DIRECTIONS:
            value = value * (signs if value.dim() == 2 else signs[:, None])
        flipped[name] = value
    return flipped


def _warp(layers: Layers, options: Augmentation, dice: Dice, keep_proportions: bool) -> Layers:
    """Resample all pictures on one smooth random grid. Normals keep their values, as the shading does."""
    pictures = {name: value for name, value in layers.items() if value.dim() == 4}
    stack = torch.cat(list(pictures.values()), dim=1)
    zoom, shift = (2 * dice.uniform(2, 2) - 1).unbind(1)
    if keep_proportions:
        zoom = zoom[:, :1].expand(-1, 2)
    affine = torch.cat(
        [torch.diag_embed(1 + options.zoom * zoom), 2 * options.shift * shift[..., None]], dim=2
    )
    bends = 2 * options.warp * dice.normal(2, 5, 5)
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
    scale, centre = 1 / (1 + options.zoom * zoom), stack.new_tensor([stack.shape[3], stack.shape[2]]) / 2
    return move_pixels(layers | warped, scale, centre * (1 - scale * (1 + affine[..., 2])))


def _noise(size: torch.Size, dice: Dice) -> Tensor:
    """(B, 1, H, W): overall lightness, blotches, marks and grain, each at a random strength."""
    noise = dice.normal(1, 1, 1)
    for cells in (6, 16, 40):
        octave = dice.uniform(1, 1, 1) * dice.normal(1, cells, cells)
        noise = noise + F.interpolate(octave, size, mode="bilinear")
    return noise
