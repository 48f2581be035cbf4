"""What data is, wherever it lies: digests of its files, of its pixels and of a whole split."""

import base64
import hashlib
import json
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch

from relightlab.data.cache_folder import cache_folder
from relightlab.data.captures import Frames
from relightlab.files import digest, file_digest
from relightlab.imaging.resample import centre_crop, resize

#: A split's `subjects` and `fingerprint`, and under `aliases` whatever else may show that two are the same.
Description = dict[str, Any]

_THUMBNAIL = (8, 8)


def file_digests(files: Sequence[Path]) -> list[str]:
    """Each file's SHA-256. They are kept in the cache, and taken anew once a file's size or times change."""
    if not files:
        return []
    note = cache_folder() / "digests" / f"{digest([str(path.absolute()) for path in files])}.json"
    stamp = digest([(one.st_size, one.st_mtime_ns, one.st_ctime_ns) for one in map(Path.stat, files)])
    with suppress(OSError, ValueError, TypeError):
        check, digests = json.loads(note.read_bytes())
        if check == digest(stamp, digests):
            return digests
    digests = [file_digest(path) for path in files]
    with suppress(OSError):
        note.parent.mkdir(parents=True, exist_ok=True)
        note.write_text(json.dumps([digest(stamp, digests), digests]), "ascii")
    return digests


def pixel_digest(frames: Frames) -> str:
    content = hashlib.sha256(repr(frames.names).encode())
    truth = (*frames.truth.values(), *frames.frame_truth.values())
    for tensor in (frames.images, frames.lights, frames.mask, *truth):
        if tensor is not None:
            content.update(tensor.detach().float().contiguous().numpy().data)
    return content.hexdigest()


def thumbnail(frames: Frames) -> str:
    """The capture's mean picture as 8×8 greys: too few to show a face, and enough to know a copy by."""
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
