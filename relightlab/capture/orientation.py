"""One orientation for all the images of a capture.

A camera that points down cannot tell which way is up, and tags each frame at random. Its sensor stays where it is, so
frames whose EXIF orientations differ are read as they are stored.
"""

from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import torch
from torch import Tensor

from relightlab.data import resize
from relightlab.errors import RelightError
from relightlab.imaging.decoders import HEIC_SUFFIXES, read_orientation
from relightlab.imaging.images import Encoding, read_image
from relightlab.nn.filters import gaussian_blur

_FROM_CAMERAS = (".jpg", ".jpeg", ".tif", ".tiff", *HEIC_SUFFIXES)
#: By EXIF orientation: whether a viewer exchanges rows and columns, and the dimensions that it then mirrors.
_EXIF_TRANSFORMS = {
    1: (False, ()),
    2: (False, (2,)),
    3: (False, (1, 2)),
    4: (False, (1,)),
    5: (True, ()),
    6: (True, (2,)),
    7: (True, (1, 2)),
    8: (True, (1,)),
}
_AS_STORED = 1
_SAMPLES = 4
_WORKING_SIZE = (64, 64)
#: By so much the correlation of two edge maps must rise before images overrule the rule above.
_MARGIN = 0.25


class Orientation:
    """Reads the images of one capture the same way up. `others` are its ambient and fully lit frames."""

    def __init__(self, frames: Sequence[Path], others: Sequence[Path] = ()) -> None:
        suffix = frames[0].suffix.lower()
        taken = [*frames, *(path for path in others if path.suffix.lower() == suffix)]
        headers = {path: _header(path) for path in taken}
        self._frames = frames
        self._tags = {path: tag for path, (tag, _) in headers.items()}
        self._frame_tags = sorted({self._tags[path] for path in frames})
        # Images that are stored in two shapes were turned by a program, and their tags are true.
        is_one_shape = len({shape for _, shape in headers.values()}) == 1
        #: Whether the tags differ, though one sensor seems to have taken all the images.
        self.is_mixed = is_one_shape and len(set(self._tags.values())) > 1

    def read(self, path: Path, encoding: Encoding) -> Tensor:
        image = read_image(path, encoding)
        if path not in self._tags or self._common is None:
            return image
        return _upright(_stored(image, self._tags[path]), self._common)

    def aligned(self, mask: Tensor, path: Path) -> Tensor:
        """Turn a mask (1, H, W) back if it was painted over a frame that a viewer had turned."""
        if self._common is None or len(self._frame_tags) == 1:
            return mask
        frames = [self.read(frame, "auto") for frame in _subsample(self._frames)]
        tags = dict.fromkeys([_header(path)[0], _AS_STORED, *self._frame_tags])
        turned = (_stored(mask, tag) for tag in tags)
        fitting = [one for one in turned if one.shape[1:] == frames[0].shape[1:]] or [mask]
        edges = _edge_map(frames)
        scores = torch.tensor([_correlation(edges, _edge_map([one])) for one in fitting])
        scores[0] += _MARGIN * (fitting[0].shape == mask.shape)
        return fitting[int(scores.argmax())]

    @cached_property
    def _common(self) -> int | None:
        """The orientation that stands in for every tag; None where each image's own holds."""
        if not self.is_mixed:
            return None
        # A program may also have turned some images by 180°, or square ones, and corrected their tags.
        upright, stored = [], []
        for tag in sorted(set(self._tags.values())):
            paths = _subsample([path for path, own in self._tags.items() if own == tag])
            upright.append(_edge_map([read_image(path) for path in paths]))
            stored.append(_stored(upright[-1], tag))
        if _agreement(upright) > _agreement(stored) + _MARGIN:
            return None
        return self._frame_tags[0] if len(self._frame_tags) == 1 else _AS_STORED


def _header(path: Path) -> tuple[int, tuple[int, int] | None]:
    """The EXIF orientation and the stored size, in a format that cameras write."""
    with suppress(RelightError):  # reading its pixels will say what is wrong
        if path.suffix.lower() in _FROM_CAMERAS:
            return read_orientation(path)
    return _AS_STORED, None


def _upright(stored: Tensor, tag: int) -> Tensor:
    transposes, mirrored = _EXIF_TRANSFORMS[tag]
    return (stored.mT if transposes else stored).flip(mirrored).contiguous()


def _stored(upright: Tensor, tag: int) -> Tensor:
    transposes, mirrored = _EXIF_TRANSFORMS[tag]
    return (upright.flip(mirrored).mT if transposes else upright.flip(mirrored)).contiguous()


def _subsample(paths: Sequence[Path]) -> Sequence[Path]:
    return paths[:: max(1, len(paths) // _SAMPLES)][:_SAMPLES]


def _edge_map(images: Sequence[Tensor]) -> Tensor:
    """Find where the images have edges, (1, 64, 64), which depends little on their light."""
    grey = torch.stack([resize(image.mean(0, keepdim=True), _WORKING_SIZE) for image in images]).clamp(min=0)
    levels = (grey + 0.05 * grey.mean((1, 2, 3), keepdim=True) + 1e-9).log()
    edges = torch.hypot(*torch.gradient(levels, dim=(2, 3))).mean(0, keepdim=True)
    return (gaussian_blur(edges, 0.7) - gaussian_blur(edges, 3.0))[0]


def _correlation(first: Tensor, second: Tensor) -> float:
    return float(torch.cosine_similarity(first.flatten(), second.flatten(), dim=0))


def _agreement(edge_maps: list[Tensor]) -> float:
    return sum(_correlation(edge_maps[0], other) for other in edge_maps[1:]) / (len(edge_maps) - 1)
