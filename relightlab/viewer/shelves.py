"""The photos, environment maps and backdrops that the page offers. They and their files are held in memory."""

import math
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor

from relightlab.data.faces import Face, FaceDetector, find_faces
from relightlab.errors import RelightError
from relightlab.evaluation.images import data_uri, show
from relightlab.imaging.decoders import MAX_PIXELS
from relightlab.imaging.envmaps import envmap_lighting, neutral_exposure, read_envmap
from relightlab.imaging.images import read_photo
from relightlab.imaging.movies import VIDEO_SUFFIXES
from relightlab.imaging.window import Box, whole
from relightlab.photos.inputs import SMALLEST_FACE
from relightlab.physics import Lighting
from relightlab.viewer.scene import Boxes, Refusal

_MAP_SUFFIXES = (".hdr", ".exr")
_Item = TypeVar("_Item")


@dataclass(frozen=True)
class File:
    name: str
    content: bytes

    @property
    def suffix(self) -> str:
        """The name's suffix in lower case, or "" unless it is a plain one."""
        found = re.search(r"\.[A-Za-z0-9]{1,5}\Z", self.name)
        return found[0].lower() if found else ""

    @contextmanager
    def on_disk(self) -> Iterator[Path]:
        """Write it into a private folder, since the decoders read files. Only the suffix of its name is used."""
        with tempfile.TemporaryDirectory(prefix="relightlab-") as folder:
            path = Path(folder, f"file{self.suffix}")
            path.write_bytes(self.content)
            yield path


@dataclass(frozen=True)
class OpenImage:
    file: File
    #: The file's (H, W).
    size: tuple[int, int]
    #: Shrunk to the size at which the page shows it.
    pixels: Tensor
    alpha: Tensor | None
    #: The photo's own light, by the faces that it was estimated from.
    lights: dict[Boxes, Lighting] = field(default_factory=dict)

    def read(self) -> Tensor:
        """Decode the file again, at its full size."""
        with self.file.on_disk() as path:
            return read_photo(path)[0]

    def array(self) -> np.ndarray:
        """The shrunk image with its alpha, as a Portrait takes both."""
        channels = self.pixels if self.alpha is None else torch.cat([self.pixels, self.alpha])
        return channels.permute(1, 2, 0).numpy()

    def faces(self, boxes: Boxes, shrunk: bool) -> list[Box | Face]:
        """The faces as a Portrait takes them. It aligns a bounding box that the user marked."""
        height, width = self.pixels.shape[1:] if shrunk else self.size
        scaled = (Box(*box[:4]).scaled(width / self.size[1], height / self.size[0]) for box in boxes)
        return [Face(box, *own[4:]) if own[4:] else box for box, own in zip(scaled, boxes, strict=True)]


@dataclass(frozen=True)
class Map:
    envmap: Tensor
    lighting: Lighting
    #: The stops at which it lights a face as one light of intensity 1 does.
    exposure: float


class Shelf(dict[int, _Item]):
    """Items by ids that are never used again. `entries` describes each for the page."""

    def __init__(self, kind: str) -> None:
        self.kind, self._ids = kind, count()
        self.entries: dict[int, dict[str, Any]] = {}

    def __missing__(self, key: int) -> _Item:
        raise Refusal(f"This {self.kind} is no longer open. Reload the page.")

    def add(self, item: _Item, **description: Any) -> dict[str, Any]:
        key = next(self._ids)
        self[key], self.entries[key] = item, {"id": key, **description}
        return self.entries[key]

    def remove(self, key: int) -> None:
        self.pop(key, None)
        self.entries.pop(key, None)


class Shelves:
    """Images are shown with at most `longest_side` pixels. The `detector` finds each photo's faces."""

    def __init__(self, longest_side: int, detector: FaceDetector) -> None:
        self.longest_side, self.detector = longest_side, detector
        self.photos: Shelf[OpenImage] = Shelf("photo")
        self.maps: Shelf[Map] = Shelf("map")
        self.backdrops: Shelf[OpenImage] = Shelf("backdrop")
        self.by_name: dict[str, Shelf[Any]] = {
            "photos": self.photos,
            "maps": self.maps,
            "backdrops": self.backdrops,
        }

    def add_photo(self, path: Path, name: str) -> dict[str, Any]:
        """A photo without a face that can be found is kept too: the page then asks where it is."""
        photo, pixels = self._read(path, name)
        height, width = photo.size
        return self.photos.add(
            photo,
            name=name,
            thumbnail=_thumbnail(photo.pixels, 128),
            width=width,
            height=height,
            faces=[[*face.box, face.roll] for face in find_faces(pixels, self.detector)],
            smallest_box=math.ceil((SMALLEST_FACE + 1) * max(photo.size) / max(photo.pixels.shape[1:])),
        )

    def add_backdrop(self, path: Path, name: str) -> dict[str, Any]:
        image, _ = self._read(path, name)
        return self.backdrops.add(image, name=name, thumbnail=_thumbnail(image.pixels, 128))

    def add_map(self, envmap: Tensor, name: str) -> dict[str, Any]:
        lighting = envmap_lighting(envmap)
        exposure = neutral_exposure(lighting)
        exposed = _shrunk(envmap, 384) * 2 ** (exposure + 1)
        thumbnail = _thumbnail(exposed / (1 + exposed), 384)
        return self.maps.add(Map(envmap, lighting, exposure), name=name, thumbnail=thumbnail)

    def open(self, file: File, shelf: str) -> dict[str, Any]:
        """The new `item` and its `shelf`. An .hdr or .exr of a map's shape is a map, whichever was asked for."""
        with file.on_disk() as path:
            if shelf == "maps" or file.suffix in _MAP_SUFFIXES:
                try:
                    return {"shelf": "maps", "item": self.add_map(read_envmap(path), file.name)}
                except RelightError as error:
                    if shelf == "maps":
                        raise Refusal(
                            f"{file.name} cannot be opened as an environment map. Choose an undamaged panorama "
                            "that is twice as wide as it is high, such as an .hdr or .exr file."
                        ) from error
            add = self.add_photo if shelf == "photos" else self.add_backdrop
            try:
                return {"shelf": shelf, "item": add(path, file.name)}
            except RelightError as error:
                if file.suffix in VIDEO_SUFFIXES:
                    raise Refusal(f"{file.name} is a video. The viewer takes still images.") from error
                raise Refusal(
                    f"{file.name} cannot be opened. Choose an undamaged image, such as a JPEG, PNG or HEIC "
                    f"file, of up to {MAX_PIXELS // 10**6} megapixels."
                ) from error

    def _read(self, path: Path, name: str) -> tuple[OpenImage, Tensor]:
        """Open an image for the page, and also return its pixels at full size."""
        pixels, alpha = read_photo(path)
        small = _shrunk(pixels, self.longest_side)
        alpha = None if alpha is None else _shrunk(alpha, self.longest_side)
        size = pixels.shape[1], pixels.shape[2]
        return OpenImage(File(name, path.read_bytes()), size, small, alpha), pixels


def _thumbnail(image: Tensor, longest_side: int) -> str:
    return data_uri(show(_shrunk(image, longest_side)[None])[0])


def _shrunk(image: Tensor, longest_side: int) -> Tensor:
    size = image.shape[1], image.shape[2]
    return image if max(size) <= longest_side else whole(size, longest_side / max(size)).cut(image)
