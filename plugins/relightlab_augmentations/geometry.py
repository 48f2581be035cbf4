"""Flips and warps. Each tensor follows as its LayerSpec says, so a pair stays physically true."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from relightlab import Augmenter, Layers, LayerSpec, RelightError, setting
from relightlab.console import say
from relightlab.data import BatchRng, Specs, move_pixels
from relightlab.nn import constant
from relightlab.physics import unit


class Flip(Augmenter):
    """Mirrors images, and turns normals and lights with them. It is skipped if an auxiliary target is in UV space."""

    name = "flip"

    @dataclass
    class Config:
        horizontal: float = setting(0.5, "Chance of mirroring left and right.", min=0, max=1)
        vertical: float = setting(0.0, "Chance of mirroring top and bottom.", min=0, max=1)

    def check(self, sample: Layers, specs: Specs) -> None:
        if not (self.config.horizontal or self.config.vertical):
            return
        if maps := _in_uv_space(specs):
            say(f"Auxiliary targets in UV space ({maps}) cannot follow data.augment's flips: left out.")
            return
        for name, spec in specs.items():
            if spec.space == "image" and spec.role == "other" and _holds_unit_vectors(sample[name]):
                raise RelightError(
                    f"The auxiliary target `{name}` holds unit vectors, which a flip must turn. Declare it in the "
                    f'`gives` of its dataset or of the part that predicts it: "{name.removeprefix("source_")}": '
                    'LayerSpec(3, role="normal", signed=True). For vectors that do not turn, use role="geometry".'
                )

    def forward(self, layers: Layers, specs: Specs, rng: BatchRng) -> Layers:
        chances = self.config.horizontal, self.config.vertical
        for axis, (chance, throw) in enumerate(zip(chances, rng.uniform(2).T, strict=True)):
            if chance and not _in_uv_space(specs):
                _require_following(specs, bends=True)
                chosen = (throw < chance).nonzero()[:, 0]
                layers = {name: _flip(value, specs[name], axis, chosen) for name, value in layers.items()}
        return layers


class Warp(Augmenter):
    """Resamples all images on one smooth random grid. Normals keep their values, as the shading does."""

    name = "warp"

    @dataclass
    class Config:
        shift: float = setting(0.03, "Largest shift, as a fraction of the side.", min=0, max=0.5)
        zoom: float = setting(0.05, "Largest change of scale.", min=0, max=0.5)
        warp: float = setting(0.015, "Standard deviation of a smooth random warp.", min=0, max=0.2)

    def forward(self, layers: Layers, specs: Specs, rng: BatchRng) -> Layers:
        options = self.config
        _require_following(specs, bends=options.warp > 0)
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
        # Bicubic, because bilinear would train on softer images than are scored.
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
        scale, centre = 1 / (1 + options.zoom * zoom), constant((stack.shape[3], stack.shape[2]), stack) / 2
        return move_pixels(layers | warped, specs, scale, centre * (1 - scale * (1 + affine[..., 2])))


def _in_uv_space(specs: Specs) -> str:
    return ", ".join(f"`{name}`" for name, spec in specs.items() if spec.space == "uv")


def _require_following(specs: Specs, bends: bool) -> None:
    """Refuse auxiliary targets that cannot follow shifts and zooms or, where the change `bends`, flips and warps."""
    for name in filter(lambda name: _is_rigid(specs[name]), specs):
        follows_zoom = specs[name].role in ("pixels", "intrinsics", "geometry")
        if bends or not follows_zoom:
            raise RelightError(
                f"The auxiliary target `{name}` is not an image, so it cannot follow flips and warps. Set "
                f"flip_horizontal, flip_vertical{'' if follows_zoom else ', shift, zoom'} and warp under "
                "data.augment to 0."
            )


def _is_rigid(spec: LayerSpec) -> bool:
    """Whether it is neither an image, nor a direction or an amount of light, and so follows no flip or warp."""
    follows = spec.role == "radiance" or (spec.role in ("normal", "light") and spec.channels == 3)
    return not spec.is_picture and not (spec.space == "vector" and follows)


def _holds_unit_vectors(picture: Tensor) -> bool:
    """Resizing shortens those at edges, and the background is often 0."""
    lengths = picture.norm(dim=0)
    return len(picture) == 3 and bool(
        picture.min() < 0 and (lengths[lengths > 0.1] - 1).abs().median() < 0.02
    )


def _flip(value: Tensor, spec: LayerSpec, axis: int, chosen: Tensor) -> Tensor:
    """Mirror the samples at the indices `chosen`: left and right for the axis 0, top and bottom for 1."""
    mirrored = value.index_select(0, chosen)
    mirrored = mirrored.flip(3 - axis) if spec.space == "image" else mirrored
    if spec.role in ("normal", "light"):
        signs = 1 - 2 * torch.eye(3, device=value.device)[axis]
        mirrored = mirrored * (signs[:, None, None] if spec.space == "image" else signs)
    return value.index_copy(0, chosen, mirrored)
