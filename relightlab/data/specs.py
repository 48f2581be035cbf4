"""The LayerSpec of each guidance, and the guidance that plugins describe or derive."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from relightlab.errors import RelightError
from relightlab.imaging.resample import resize
from relightlab.interfaces.layers import STANDARD, Layers, LayerSpec, describe

#: What any data may know of its camera. Guidance of another shape under such a name is something else.
_CAMERA = {
    "landmarks": LayerSpec(2, "mesh", "pixels"),
    "camera_intrinsics": LayerSpec(3, "opaque", "intrinsics"),
    "camera_rotation": LayerSpec(3, "opaque", "geometry"),
    "camera_translation": LayerSpec(3, "vector", "geometry"),
}
_STANDARD = STANDARD | {"mask": LayerSpec(1, role="mask", light_invariant=True)}

#: The second follow from the first, where the data does not have them.
SURFACE, SHADED = ("albedo", "normals"), ("shading", "diffuse", "residual", "visibility")

Specs = dict[str, LayerSpec]


@dataclass(frozen=True)
class Guidance:
    """Guidance that a plugin describes for any data set, and may derive where the data lacks it."""

    name: str
    spec: LayerSpec
    #: From one frame's `image`, `light` and the guidance named below, uncropped and without a batch axis.
    derive: Callable[[Layers], Tensor] | None = None
    needs: tuple[str, ...] = ()
    optional: tuple[str, ...] = ()


def is_standard(name: str) -> bool:
    """Whether the name has a meaning of its own, which no layer of a model changes."""
    return name in _STANDARD or name in _CAMERA


def spec_of(
    name: str,
    shape: Sequence[int],
    size: Sequence[int],
    gives: Mapping[str, int | LayerSpec],
    strict: bool = True,
) -> LayerSpec:
    """Of one frame's guidance, beside pictures of `size`: standard, or declared, or else by its shape.

    A shape that does not fit the first two is an error only if `strict`, since nothing may ever read it.
    """
    if name in _STANDARD or name in gives:
        spec = _STANDARD.get(name) or describe(name, gives[name])
        if not (expected := _misfit(spec, shape)):
            return spec
        if strict:
            raise RelightError(
                f"The guidance `{name}` has the shape {tuple(shape)}, but {spec.space} space and the role {spec.role} "
                f"ask for {expected}. Change it or its LayerSpec, or give it another name."
            )
    is_picture = len(shape) == 3 and tuple(shape[1:]) == tuple(size)
    if name in _CAMERA and not is_picture and not _misfit(_CAMERA[name], shape):
        return _CAMERA[name]
    if len(shape) == 3:
        return LayerSpec(shape[0], "image" if is_picture else "uv")
    return LayerSpec(shape[0], "vector") if len(shape) == 1 else LayerSpec(1, "opaque")


def _misfit(spec: LayerSpec, shape: Sequence[int]) -> str | None:
    """The shape that the spec asks for, if this is another."""
    if spec.is_picture:
        if spec.role in ("normal", "light"):
            return None if len(shape) == 3 and shape[0] == 3 else "(3, H, W)"
        return None if len(shape) == 3 else "(C, H, W)"
    if spec.role == "pixels":
        return None if len(shape) == 2 and shape[1] == 2 else "(N, 2)"
    if spec.role == "intrinsics":
        return None if tuple(shape) == (3, 3) else "(3, 3)"
    return None if spec.space != "vector" or len(shape) == 1 else "(C,)"


def move_pixels(guidance: Layers, specs: Specs, scale: Tensor, offset: Tensor) -> Layers:
    """Points and intrinsics for a picture whose point (x, y) has gone to scale · (x, y) + offset, each (..., 2)."""
    moved = dict(guidance)
    for name, value in guidance.items():
        if specs[name].is_picture:
            continue
        if specs[name].role == "pixels":
            moved[name] = value * scale[..., None, :] + offset[..., None, :]
        elif specs[name].role == "intrinsics":
            rows = value[..., :2, :] * scale[..., None] + offset[..., None] * value[..., 2:, :]
            moved[name] = torch.cat([rows, value[..., 2:, :]], dim=-2)
    return moved


def resize_truth(
    truth: Layers,
    gives: Mapping[str, int | LayerSpec],
    old: Sequence[int],
    new: Sequence[int],
    per_frame: bool = False,
) -> Layers:
    """A capture's `truth`, or its `frame_truth`, for frames that are resized from one (H, W) to another."""
    resized, scale = {}, torch.tensor([new[1] / old[1], new[0] / old[0]])
    for name, value in truth.items():
        spec = spec_of(name, value.shape[per_frame:], old, gives, strict=False)
        if spec.space == "image":
            _require_proportions(name, value.shape[-2:], old)
        is_stack = name not in gives and value.dim() >= 3 and value.shape[-2:] == tuple(old)
        if spec.space == "image" or is_stack:
            resized[name] = resize(value.float(), (new[0], new[1]))
        else:
            resized |= move_pixels({name: value}, {name: spec}, scale, torch.zeros(2))
    return resized


def _require_proportions(name: str, size: Sequence[int], frames: Sequence[int]) -> None:
    if abs(size[0] * frames[1] - size[1] * frames[0]) > max(*size, *frames):  # more than rounding explains
        raise RelightError(
            f"The guidance `{name}` is {size[1]}×{size[0]} and the frames are {frames[1]}×{frames[0]}, so it "
            "cannot cover them. Crop them alike or, if it is a texture, declare it under a name that is not "
            'standard as LayerSpec(C, "uv").'
        )
