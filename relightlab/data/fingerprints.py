"""What data is, wherever it lies: digests of its files, of its pixels and of a whole split."""

import base64
import hashlib
import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import torch

from relightlab.data.cache_folder import cache_folder
from relightlab.data.captures import Frames
from relightlab.errors import RelightError
from relightlab.imaging.images import read_photo
from relightlab.imaging.resample import centre_crop, resize
from relightlab.utils.files import digest, file_digest

#: A split's `subjects` and `fingerprint`, and under `aliases` whatever else may show that two are the same.
Description = dict[str, Any]

T = TypeVar("T")

_THUMBNAIL = (8, 8)
#: A perceptual hash has the square of this in bits.
HASH_SIDE = 16


def remembered(purpose: object, files: Sequence[Path], compute: Callable[[], T]) -> T:
    """Return what `compute` finds in these files. It is cached under `purpose` until a file's size or times change."""
    note = cache_folder() / "digests" / f"{digest(purpose, [str(path.absolute()) for path in files])}.json"
    stamp = digest([(one.st_size, one.st_mtime_ns, one.st_ctime_ns) for one in map(Path.stat, files)])
    with suppress(OSError, ValueError, TypeError):
        check, result = json.loads(note.read_bytes())
        if check == digest(stamp, result):
            return result
    result = compute()
    with suppress(OSError):
        note.parent.mkdir(parents=True, exist_ok=True)
        note.write_text(json.dumps([digest(stamp, result), result]), "ascii")
    return result


def file_digests(files: Sequence[Path], of: Callable[[Path], str] = file_digest) -> list[str]:
    """Return each file's SHA-256, or what `of` gives for it."""
    return remembered(of.__name__, files, lambda: [of(path) for path in files]) if files else []


def perceptual_hash(image: torch.Tensor) -> str:
    """Hash a linear image (3, H, W) by the signs of its lowest DCT coefficients, in hex. A flat image gives ""."""
    grey = resize(image.float().mean(0), (HASH_SIDE, HASH_SIDE)).clamp(0, 1).sqrt()
    if grey.std() < 1e-3:
        return ""
    steps = torch.arange(HASH_SIDE)
    basis = torch.cos(torch.pi * steps[:, None] * (steps + 0.5) / HASH_SIDE)
    return np.packbits((basis @ grey @ basis.T > 0).numpy()).tobytes().hex()


def photo_hash(path: Path) -> str:
    """Hash a file as it is read as a photo, whatever its dataset's settings. A file that is no image gives ""."""
    try:
        return perceptual_hash(read_photo(path)[0])
    except RelightError:  # a dataset may keep its frames in any kind of file
        return ""


def pixel_digest(frames: Frames) -> str:
    content = hashlib.sha256(repr(frames.names).encode())
    truth = (*frames.truth.values(), *frames.frame_truth.values())
    for tensor in (frames.images, frames.lights, frames.mask, *truth):
        if tensor is not None:
            content.update(tensor.detach().float().contiguous().numpy().data)
    return content.hexdigest()


def thumbnail(frames: Frames) -> str:
    """Encode the capture's mean image as 8×8 greys: too few to show a face, and enough to know a copy by."""
    side = min(frames.images.shape[-2:])
    grey = resize(centre_crop(frames.images.mean((0, 1)), (side, side)), _THUMBNAIL)
    return base64.b64encode((255 * grey.clamp(0, 1).sqrt()).round().byte().numpy().tobytes()).decode()


def thumbnail_pixels(text: str) -> torch.Tensor:
    return torch.tensor(list(base64.b64decode(text)), dtype=torch.float32)


def same_data(first: Description, second: Description) -> bool:
    """Whether two splits hold the same frames. The aliases are:

    `recipe`    a plugin's files, settings and code, which hold on a machine that rounds its pixels otherwise
    `format_1`  the fingerprint that a run of format 1 has for this data
    `file`      the plugin's file, which is all that such a run knew of its code
    `anonymous` the subjects' names have been taken out; the fingerprint still covers them
    """
    ours, theirs = first.get("aliases", {}), second.get("aliases", {})
    if first.get("subjects") != second.get("subjects") and "anonymous" not in ours | theirs:
        return False
    if "recipe" in ours and "recipe" in theirs:
        return first["fingerprint"] == second["fingerprint"] or ours["recipe"] == theirs["recipe"]
    if "file" in ours and "file" in theirs and ours["file"] != theirs["file"]:
        return False
    one, other = first["fingerprint"], second["fingerprint"]
    return one in (other, theirs.get("format_1")) or other == ours.get("format_1")
