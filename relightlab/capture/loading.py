"""Reading a capture's pixels, one frame at a time, so that a large one is never whole in memory."""

from collections.abc import Mapping
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor

from relightlab.capture.layout import Take
from relightlab.capture.manifest import Manifest
from relightlab.data import Frames, cover, read_image
from relightlab.data.captures import split_by_scope
from relightlab.data.specs import resize_truth
from relightlab.errors import RelightError
from relightlab.imaging.decoders import HEIC_SUFFIXES, read_header
from relightlab.imaging.images import Encoding, is_converted
from relightlab.interfaces.layers import LayerSpec
from relightlab.physics import luminance


def read_mask(path: Path) -> Tensor:
    """Coverage (1, H, W), 0..1, never decoded as sRGB. A label map of 0 and 1 counts as 0 and 255."""
    mask = read_image(path, "linear").amax(0, keepdim=True).clamp(0, 1)
    return (mask > 0).float() if mask.max() < 1.5 / 255 else mask


def load_take(
    take: Take, manifest: Manifest, size: tuple[int, int], gives: Mapping[str, int | LayerSpec] | None = None
) -> Frames:
    """The capture, shrunk to cover `size`, without its ambient light and under white lamps.

    `gives` describes its truth, as a Dataset's does.
    """
    orientation = take.orientation()
    first = orientation.read(take.frames[0], manifest.encoding)
    shape = first.shape[1:]

    def resized(picture: Tensor, path: Path) -> Tensor:
        if picture.shape[1:] != shape:
            raise RelightError(
                f"{path} is {picture.shape[2]}×{picture.shape[1]}, but {take.frames[0].name} is "
                f"{shape[1]}×{shape[0]}. Give all of a capture's pictures one size."
            )
        return (
            cover(picture, size) if shape[0] > size[0] and shape[1] > size[1] else picture
        )  # never enlarged

    def read(path: Path, encoding: Encoding = manifest.encoding) -> Tensor:
        return resized(orientation.read(path, encoding), path)

    first = resized(first, take.frames[0])
    images = first.new_empty(len(take.frames), *first.shape)
    for index, path in enumerate(take.frames):
        images[index] = read(path) if index else first
    if path_to_ambient := take.extras.get("ambient"):
        images.sub_(read(path_to_ambient)).clamp_(min=0)
    intensities = luminance(take.colours, dim=1)[:, None]
    is_white = (take.colours == take.colours[:, :1]).all(1, keepdim=True)
    gains = torch.where(is_white, 1.0, intensities / take.colours)
    images.mul_(manifest.exposure * gains[..., None, None])
    frames = Frames(images, take.directions * intensities, [path.stem for path in take.frames])
    if source := take.extras.get("mask"):
        frames.mask = resized(orientation.aligned(read_mask(source), source), source)
    if source := take.extras.get("tensors"):
        truth, frame_truth = split_by_scope(_read_tensors(source, len(images)))
        try:
            frames.truth = resize_truth(truth, gives or {}, shape, images.shape[2:])
            frames.frame_truth = resize_truth(frame_truth, gives or {}, shape, images.shape[2:], True)
        except RelightError as error:
            raise RelightError(f"{source}: {error}") from error
    if source := take.extras.get("albedo"):
        frames.truth["albedo"] = read(source, "auto")
    if source := take.extras.get("normals"):
        normals = read(source, "linear")
        is_signed = source.suffix.lower() in (".exr", ".pfm", ".npy") and not read_header(source).is_integer
        frames.truth["normals"] = normals if is_signed else 2 * normals - 1
    return frames


def reads_as_in_format_1(take: Take, encoding: Encoding) -> bool:
    """Whether runs of format 1, which heeded no colour tags and every orientation, saw the same pixels."""
    by_tags = [take.frames[0], take.extras.get("ambient")] if encoding == "auto" else []
    return not (
        take.frames[0].suffix.lower() in HEIC_SUFFIXES
        or any(is_converted(path) for path in (*by_tags, take.extras.get("albedo")) if path)
        or take.orientation().is_mixed
    )


def _read_tensors(path: Path, count: int) -> dict[str, Tensor]:
    try:
        tensors = load_file(path)
    except (OSError, SafetensorError) as error:
        raise RelightError(f"{path} cannot be read ({error}). Restore or remove it.") from error
    for key, value in tensors.items():
        if not key.startswith(("capture/", "frame/")):
            raise RelightError(f"{path} has a tensor `{key}`. Name it capture/{key} or frame/{key}.")
        if key.startswith("frame/") and value.shape[:1] != (count,):
            raise RelightError(
                f"{path}: `{key}` has shape {tuple(value.shape)}, not one for each of {count} frames. Fix it."
            )
    return tensors
