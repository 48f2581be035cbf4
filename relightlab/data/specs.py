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
    """An auxiliary target that a plugin describes for any dataset, and may derive where the data lacks it.

    A plugin returns these from the hook `relightlab_guidance`.

    Example:
        >>> import torch
        >>> from relightlab import LayerSpec
        >>> from relightlab.data import Guidance
        >>> facing = Guidance("facing", LayerSpec(1), lambda frame: frame["normals"][2:], needs=("normals",))
        >>> facing.derive({"normals": torch.zeros(3, 8, 8)}).shape
        torch.Size([1, 8, 8])
    """

    #: The name under which losses and parts ask for it.
    name: str
    #: Its channels, space and role, which decide how it is resized and augmented.
    spec: LayerSpec
    #: Computes it from one frame's `image`, `light` and the guidance named below, uncropped and without a batch axis.
    derive: Callable[[Layers], Tensor] | None = None
    #: The guidance without which `derive` cannot run.
    needs: tuple[str, ...] = ()
    #: The guidance that `derive` also gets where the data has it.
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
    """Find the spec of one frame's guidance beside images of `size`: the standard one, the declared one, or a guess.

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
    is_image = len(shape) == 3 and tuple(shape[1:]) == tuple(size)
    if name in _CAMERA and not is_image and not _misfit(_CAMERA[name], shape):
        return _CAMERA[name]
    if len(shape) == 3:
        return LayerSpec(shape[0], "image" if is_image else "uv")
    return LayerSpec(shape[0], "vector") if len(shape) == 1 else LayerSpec(1, "opaque")


def _misfit(spec: LayerSpec, shape: Sequence[int]) -> str | None:
    """Return the shape that the spec asks for, if `shape` is another."""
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
    """Move points and camera intrinsics along with an image whose point (x, y) has gone to scale · (x, y) + offset.

    Args:
        guidance: Tensors by name. Points are (..., N, 2) in pixels, and intrinsics are (..., 3, 3).
        specs: The `LayerSpec` of each tensor. Those with the role `pixels` or `intrinsics` are moved.
        scale: The factors on x and y, (..., 2).
        offset: The shifts of x and y in pixels, (..., 2).

    Returns:
        All of `guidance`. Images and other tensors are left as they are.

    Example:
        >>> import torch
        >>> from relightlab import LayerSpec
        >>> from relightlab.data import move_pixels
        >>> points, specs = {"eyes": torch.tensor([[10.0, 20.0]])}, {"eyes": LayerSpec(2, "mesh", "pixels")}
        >>> move_pixels(points, specs, torch.tensor([2.0, 2.0]), torch.tensor([1.0, 0.0]))
        {'eyes': tensor([[21., 40.]])}
    """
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
    """Adapt a capture's `truth`, or its `frame_truth`, to frames that are resized from one (H, W) to another."""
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
