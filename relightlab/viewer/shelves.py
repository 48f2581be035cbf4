"""The photos, maps and backdrops that the page offers. They are held in memory, with the files that they came from."""

import math
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import Any, Generic, TypeVar

import numpy as np
import torch
from torch import Tensor

from relightlab.data.faces import Face, find_faces
from relightlab.errors import RelightError
from relightlab.evaluation.pictures import data_uri, show
from relightlab.imaging.decoders import MAX_PIXELS
from relightlab.imaging.envmaps import envmap_lighting, neutral_exposure, read_envmap
from relightlab.imaging.images import read_photo
from relightlab.imaging.movies import VIDEO_SUFFIXES
from relightlab.imaging.window import Box, cut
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
        """A plain one, in lower case, or nothing."""
        found = re.search(r"\.[A-Za-z0-9]{1,5}\Z", self.name)
        return found[0].lower() if found else ""

    @contextmanager
    def on_disk(self) -> Iterator[Path]:
        """In a private folder, since the decoders read files. Of the name, only the suffix reaches the disk."""
        with tempfile.TemporaryDirectory(prefix="relightlab-") as folder:
            path = Path(folder, f"file{self.suffix}")
            path.write_bytes(self.content)
            yield path


@dataclass(frozen=True)
class Picture:
    file: File
    #: The file's (H, W).
    size: tuple[int, int]
    #: Shrunk, as the page shows them.
    pixels: Tensor
    alpha: Tensor | None
    #: The photo's own light, by the faces that it was estimated from.
    lights: dict[Boxes, Lighting] = field(default_factory=dict)

    def array(self) -> np.ndarray:
        """The shrunk picture with its alpha, as a Portrait takes both."""
        channels = self.pixels if self.alpha is None else torch.cat([self.pixels, self.alpha])
        return channels.permute(1, 2, 0).numpy()

    def faces(self, boxes: Boxes, shrunk: bool) -> list[Box | Face]:
        """As a Portrait takes them: it aligns a marked box itself."""
        height, width = self.pixels.shape[1:] if shrunk else self.size
        scaled = (Box(*box[:4]).scaled(width / self.size[1], height / self.size[0]) for box in boxes)
        return [Face(box, *own[4:]) if own[4:] else box for box, own in zip(scaled, boxes, strict=True)]


@dataclass(frozen=True)
class Map:
    envmap: Tensor
    lighting: Lighting
    #: The stops at which it lights a face as one lamp does.
    exposure: float


class Shelf(Generic[_Item]):
    """Items by ids that are never used again. `entries` describes them for the page."""

    def __init__(self, kind: str) -> None:
        self.kind = kind
        self.entries: list[dict[str, Any]] = []
        self._items: dict[int, _Item] = {}
        self._ids = count()

    def __getitem__(self, key: int) -> _Item:
        if key not in self._items:
            raise Refusal(f"This {self.kind} is no longer open. Reload the page.")
        return self._items[key]

    def add(self, item: _Item, **description: Any) -> dict[str, Any]:
        entry = {"id": next(self._ids), **description}
        self._items[entry["id"]] = item
        self.entries.append(entry)
        return entry

    def remove(self, key: int) -> None:
        self._items.pop(key, None)
        self.entries = [entry for entry in self.entries if entry["id"] != key]


class Shelves:
    """Pictures are shown with at most `longest_side` pixels."""

    def __init__(self, longest_side: int) -> None:
        self.longest_side = longest_side
        self.photos: Shelf[Picture] = Shelf("photo")
        self.maps: Shelf[Map] = Shelf("map")
        self.backdrops: Shelf[Picture] = Shelf("backdrop")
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
            faces=[[*face.box, face.roll] for face in find_faces(pixels)],
            smallest_box=math.ceil((SMALLEST_FACE + 1) * max(photo.size) / max(photo.pixels.shape[1:])),
        )

    def add_backdrop(self, path: Path, name: str) -> dict[str, Any]:
        picture, _ = self._read(path, name)
        return self.backdrops.add(picture, name=name, thumbnail=_thumbnail(picture.pixels, 128))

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
                    raise Refusal(f"{file.name} is a video. The viewer takes still pictures.") from error
                raise Refusal(
                    f"{file.name} cannot be opened. Choose an undamaged picture, such as a JPEG, PNG or HEIC "
                    f"file, of up to {MAX_PIXELS // 10**6} megapixels."
                ) from error

    def _read(self, path: Path, name: str) -> tuple[Picture, Tensor]:
        """With its pixels at full size."""
        pixels, alpha = read_photo(path)
        small = _shrunk(pixels, self.longest_side)
        alpha = None if alpha is None else _shrunk(alpha, self.longest_side)
        size = pixels.shape[1], pixels.shape[2]
        return Picture(File(name, path.read_bytes()), size, small, alpha), pixels


def _thumbnail(picture: Tensor, longest_side: int) -> str:
    return data_uri(show(_shrunk(picture, longest_side)[None])[0])


def _shrunk(picture: Tensor, longest_side: int) -> Tensor:
    height, width = picture.shape[1:]
    if (scale := longest_side / max(height, width)) >= 1:
        return picture
    return cut(
        picture, Box(0, 0, width, height), (max(1, round(height * scale)), max(1, round(width * scale)))
    )
