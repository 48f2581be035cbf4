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
    """Read a mask, which is never decoded as sRGB. A label map of 0 and 1 counts as 0 and 255.

    Args:
        path: An image file. In a colour image, the brightest channel counts.

    Returns:
        The coverage, (1, H, W), from 0 to 1.

    Example:
        >>> from pathlib import Path
        >>> from PIL import Image
        >>> from relightlab.capture import read_mask
        >>> Image.new("L", (2, 1), 51).save("mask.png")
        >>> read_mask(Path("mask.png"))
        tensor([[[0.2000, 0.2000]]])
    """
    mask = read_image(path, "linear").amax(0, keepdim=True).clamp(0, 1)
    return (mask > 0).float() if mask.max() < 1.5 / 255 else mask


def load_take(
    take: Take, manifest: Manifest, size: tuple[int, int], gives: Mapping[str, int | LayerSpec] | None = None
) -> Frames:
    """Read a capture's frames, subtract its ambient light, and white-balance each frame for its light's colour.

    Args:
        take: One of a layout's `takes`.
        manifest: That layout's `manifest`.
        size: The (H, W) that the frames are shrunk to cover. Smaller frames are not enlarged.
        gives: What its ground truth is, as in `Dataset.gives`.

    Returns:
        The frames with their lights, mask and ground truth.

    Example:
        >>> from pathlib import Path
        >>> import torch
        >>> from relightlab import Frames
        >>> from relightlab.capture import Layout, load_take, write_capture
        >>> frames = Frames(torch.full((3, 3, 8, 8), 0.5), torch.eye(3), ["right", "top", "front"])
        >>> write_capture(frames, Path("captures/anna"))
        >>> layout = Layout(Path("captures"))
        >>> load_take(layout.takes[0], layout.manifest, (4, 4)).images.shape
        torch.Size([3, 3, 4, 4])
    """
    orientation = take.orientation()
    first = orientation.read(take.frames[0], manifest.encoding)
    shape = first.shape[1:]

    def resized(image: Tensor, path: Path) -> Tensor:
        if image.shape[1:] != shape:
            raise RelightError(
                f"{path} is {image.shape[2]}×{image.shape[1]}, but {take.frames[0].name} is "
                f"{shape[1]}×{shape[0]}. Give all of a capture's images one size."
            )
        return cover(image, size) if shape[0] > size[0] and shape[1] > size[1] else image  # never enlarged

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
    """Tell whether runs of format 1 saw the same pixels in a capture's files as today's runs do.

    Those runs ignored colour tags, and turned every frame by its own EXIF orientation.

    Args:
        take: One of a layout's `takes`.
        encoding: The manifest's `encoding`.

    Returns:
        True if such a run's scores on this capture can be compared with today's.

    Example:
        >>> from pathlib import Path
        >>> import torch
        >>> from relightlab import Frames
        >>> from relightlab.capture import Layout, reads_as_in_format_1, write_capture
        >>> frames = Frames(torch.full((3, 3, 8, 8), 0.5), torch.eye(3), ["right", "top", "front"])
        >>> write_capture(frames, Path("captures/anna"))
        >>> reads_as_in_format_1(Layout(Path("captures")).takes[0], "auto")
        True
    """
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
