"""Random changes to training pairs. Each tensor follows as its LayerSpec says, so a pair stays physically true."""

from dataclasses import replace

import torch
from torch import Tensor
from torch.nn import functional as F

from relightlab.data.dataset import Augmentation
from relightlab.data.rng import BatchRng
from relightlab.data.specs import Specs, move_pixels
from relightlab.errors import RelightError
from relightlab.interfaces.layers import Layers, LayerSpec
from relightlab.physics import unit


def crop(sample: Layers, specs: Specs, size: tuple[int, int], where: Tensor | None = None) -> Layers:
    """A sample whose pictures (C, H, W) are cut to `size`. `where` is (2,) in 0..1; None is the centre."""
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


def possible(options: Augmentation, specs: Specs) -> Augmentation:
    """The options without what guidance in UV space cannot follow. Other guidance that cannot is refused."""
    if maps := [spec for spec in specs.values() if spec.space == "uv"]:
        texture = 0.0 if any(map(_is_textured, maps)) else options.texture
        options = replace(options, flip_horizontal=0.0, flip_vertical=0.0, texture=texture)
    for name in filter(lambda name: _is_rigid(specs[name]), specs):
        follows_zoom = specs[name].role in ("pixels", "intrinsics", "geometry")
        bends = options.flip_horizontal or options.flip_vertical or options.warp
        if bends or ((options.shift or options.zoom) and not follows_zoom):
            raise RelightError(
                f"The guidance `{name}` is not a picture, so it cannot follow flips and warps. Set flip_horizontal, "
                f"flip_vertical{'' if follows_zoom else ', shift, zoom'} and warp under data.augment to 0."
            )
    return options


def _is_rigid(spec: LayerSpec) -> bool:
    """Whether it is neither a picture, nor a direction or an amount of light, and so follows no flip or warp."""
    follows = spec.role == "radiance" or (spec.role in ("normal", "light") and spec.channels == 3)
    return not spec.is_picture and not (spec.space == "vector" and follows)


def _is_textured(spec: LayerSpec) -> bool:
    return spec.textured and spec.role in ("radiance", "reflectance")


def augment(layers: Layers, specs: Specs, options: Augmentation, rng: BatchRng) -> Layers:
    """Flip, warp, texture and scale a batch."""
    options = possible(options, specs)
    chances = options.flip_horizontal, options.flip_vertical
    for axis, (chance, throw) in enumerate(zip(chances, rng.uniform(2).T, strict=True)):
        if chance:
            layers = {name: _flip(value, specs[name], axis, throw < chance) for name, value in layers.items()}
    if options.shift or options.zoom or options.warp:
        layers = _warp(layers, specs, options, rng)
    if options.texture:
        layers = _texture(layers, specs, options.texture, rng)
    low, high = options.intensity
    source, target = low + (high - low) * rng.uniform(2).T
    return layers | {
        name: value * _per_sample(source if name.startswith("source_") else target, value)
        for name, value in layers.items()
        if specs[name].scales_with_light
    }


def _per_sample(numbers: Tensor, batch: Tensor) -> Tensor:
    return numbers.view(-1, *[1] * (batch.dim() - 1))


def _flip(value: Tensor, spec: LayerSpec, axis: int, chosen: Tensor) -> Tensor:
    """Mirror the samples that `chosen` (B,) marks: left and right for the axis 0, top and bottom for 1."""
    mirrored = value.flip(3 - axis) if spec.space == "image" else value
    if spec.role in ("normal", "light"):
        signs = 1 - 2 * torch.eye(3, device=value.device)[axis]
        mirrored = mirrored * (signs[:, None, None] if spec.space == "image" else signs)
    return torch.where(_per_sample(chosen, value), mirrored, value)


def _warp(layers: Layers, specs: Specs, options: Augmentation, rng: BatchRng) -> Layers:
    """Resample all pictures on one smooth random grid. Normals keep their values, as the shading does."""
    pictures = {name: value for name, value in layers.items() if specs[name].space == "image"}
    stack = torch.cat(list(pictures.values()), dim=1)
    zoom, shift = (2 * rng.uniform(2, 2) - 1).unbind(1)
    if any(map(_is_rigid, specs.values())):
        zoom = zoom[:, :1].expand(-1, 2)
    affine = torch.cat(
        [torch.diag_embed(1 + options.zoom * zoom), 2 * options.shift * shift[..., None]], dim=2
    )
    bends = 2 * options.warp * rng.normal(2, 5, 5)
    bends = F.interpolate(bends, stack.shape[2:], mode="bicubic", align_corners=True)
    grid = F.affine_grid(affine, list(stack.shape), align_corners=False) + bends.permute(0, 2, 3, 1)
    # Bicubic, because bilinear would train on softer pictures than are scored.
    stack = F.grid_sample(stack, grid, mode="bicubic", padding_mode="border", align_corners=False)
    warped = dict(
        zip(pictures, stack.split([value.shape[1] for value in pictures.values()], dim=1), strict=True)
    )
    for name, value in warped.items():  # bicubic weights overshoot
        spec = specs[name]
        is_frame = name in ("source_image", "image")  # which are clamped last of all
        if spec.role == "normal":
            warped[name] = unit(value)
        elif spec.role in ("radiance", "reflectance", "mask") and not (spec.signed or is_frame):
            warped[name] = value.clamp(0, 1 if spec.role == "mask" else None)
    scale, centre = 1 / (1 + options.zoom * zoom), stack.new_tensor([stack.shape[3], stack.shape[2]]) / 2
    return move_pixels(layers | warped, specs, scale, centre * (1 - scale * (1 + affine[..., 2])))


def _texture(layers: Layers, specs: Specs, contrast: float, rng: BatchRng) -> Layers:
    """Multiply a random texture into the albedo and all that is proportional to it."""
    noise = _noise(layers["image"].shape[2:], rng)
    for name, points in layers.items():
        if specs[name].role == "pixels" and f"source_{name}" in layers:
            # Where the head has moved from the input to the target, the texture would not stay on the skin.
            noise *= _per_sample((layers[f"source_{name}"] == points).flatten(1).all(1), noise)
    texture = (contrast * noise).exp()
    return layers | {
        name: value * texture
        for name, value in layers.items()
        if specs[name].space == "image" and _is_textured(specs[name])
    }


def _noise(size: torch.Size, rng: BatchRng) -> Tensor:
    """(B, 1, H, W): overall lightness, blotches, marks and grain, each at a random strength."""
    noise = rng.normal(1, 1, 1)
    for cells in (6, 16, 40):
        octave = rng.uniform(1, 1, 1) * rng.normal(1, cells, cells)
        noise = noise + F.interpolate(octave, size, mode="bilinear")
    return noise
