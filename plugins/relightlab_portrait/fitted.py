"""Real portraits as captures: each is given a shape, rid of its own soft light, and lit by one lamp at a time."""

import math
import zlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from relightlab import Capture, Dataset, Frames, LayerSpec, RelightError, setting
from relightlab.data import read_image, resize
from relightlab.physics import lambert, luminance, pixel_grid, unit
from relightlab_portrait.layers import BACKDROP, MASK, PICTURE
from relightlab_portrait.shading import blur, clearance, highlight, scattered

_PICTURES = (".jpg", ".jpeg", ".png", ".hdr", ".exr")
_PORTRAIT = 2.2  # about as many sides of the face's box as a studio portrait shows


class FittedPortraits(Dataset):
    """Real portraits with a head fitted to each, lit anew. Skin, hair and clothes are real, and the light is not."""

    name = "fitted_portraits"
    revision = 2
    gives = {"even": PICTURE, "photo": PICTURE, "backdrop": BACKDROP, "face_mask": MASK}
    gives |= {"relief": LayerSpec(1, signed=True)}

    @dataclass(kw_only=True)
    class Config(Dataset.Config):
        root: Path | None = setting(None, "A folder that tools/label_portraits.py wrote.")
        sides: float = setting(2.0, "The --sides with which that folder was written.", min=1, max=10)
        field: float = setting(1.54, "A frame's side, in sides of the face's box.", min=1, max=5)
        lights: int = setting(20, "Lamps for each portrait.", min=3, max=1000)
        backdrops: Path | None = setting(None, "A folder of pictures of places, to put behind people.")

    config: Config

    def captures(self) -> list[Capture]:
        root, captures = self.config.root, []
        if root is None or not root.is_dir():
            raise RelightError(
                f"The data set {self.name} has the root {root}, which is no folder. Set it to one that "
                "tools/label_portraits.py wrote."
            )
        originals = {path.with_suffix(""): path for path in root.glob("**/.originals/*")}
        for mesh in sorted(root.glob("**/landmarks/*.npy")):
            folder = mesh.parent.parent
            name = (folder / mesh.stem).relative_to(root).as_posix()
            files = (
                folder / f"{mesh.stem}.jpg",
                folder / "masks" / f"{mesh.stem}.png",
                mesh,
                *self._place(name),
            )
            photos = tuple(filter(None, (files[0], originals.get(folder / ".originals" / mesh.stem))))
            captures.append(Capture(subject=name.partition("/")[0], name=name, files=files, photos=photos))
        if not captures:
            raise RelightError(
                f"{root} holds no labelled portraits. Make them with tools/label_portraits.py."
            )
        return captures

    def split(self, subjects: list[str]) -> dict[str, list[str]]:
        return {"train": subjects, "val": [], "test": []}

    def load(self, capture: Capture) -> Frames:
        # Imported here, so that relighting a photo does not wait for the head model.
        from relightlab_heads import load_asset
        from relightlab_portrait.head_fit import draw_head, fit_head
        from relightlab_portrait.unlighting import shape_of, unlit

        generator = torch.Generator().manual_seed(zlib.crc32(capture.name.encode()))
        photo, matte = read_image(capture.files[0]), read_image(capture.files[1], "linear")[:1]
        vertices = fit_head(np.load(capture.files[2], allow_pickle=False))
        size, field = self.config.frame_size, self.config.field
        side = round(field * photo.shape[1] / self.config.sides)
        left = (photo.shape[1] - side) // 2
        top = left - round(0.054 * side / field)  # a little more above the face than below, as on the stage
        padding = (-left, left + side - photo.shape[2], -top, top + side - photo.shape[1])
        photo, matte = (resize(F.pad(each, padding, mode="replicate"), size) for each in (photo, matte))
        place = read_image(capture.files[3]).clamp(min=0) if capture.files[3:] else 0 * photo
        if field > _PORTRAIT:
            photo, matte = _with_torso(photo, matte, field, _view_of(place, size, generator), generator)
        vertices = (vertices - np.array([left, top, 0], np.float32)) * np.float32(2 * size[0] / side)
        head = draw_head(vertices, (2 * size[0], 2 * size[1]))
        shape = shape_of(head, matte, photo)
        even = unlit(photo, shape)
        lights = _lamps(self.config.lights, generator)
        truth = {
            "albedo": even,
            "even": even,
            "normals": shape.normals,
            "relief": shape.relief,
            "face_mask": shape.face,
            "photo": photo,
            "landmarks": torch.from_numpy(vertices[load_asset().landmarks, :2] / 2),
            "backdrop": _view_of(place, size, generator),
        }
        images = _lit(even, shape.normals, shape.relief, shape.skin, lights, generator)
        return Frames(images, lights, [f"light{k:03d}" for k in range(len(lights))], matte, truth)

    def _place(self, name: str) -> list[Path]:
        if self.config.backdrops is None:
            return []
        places = sorted(path for path in self.config.backdrops.glob("*") if path.suffix.lower() in _PICTURES)
        if not places:
            raise RelightError(
                f"{self.config.backdrops} holds no pictures. Add some, or set backdrops to null."
            )
        return [places[zlib.crc32(name.encode()) % len(places)]]


def _with_torso(
    photo: Tensor, matte: Tensor, field: float, pattern: Tensor, generator: torch.Generator
) -> tuple[Tensor, Tensor]:
    """A portrait whose repeated edges make endless shoulders, with those ended and perhaps in other clothes."""
    x, y = pixel_grid(photo[None]) * field / 2
    middle, width, slope, dressed = torch.rand(4, generator=generator).tolist()
    beside = (x - 0.4 * (middle - 0.5)).abs()
    shoulder = 0.75 + 0.3 * slope + (0.45 + 0.3 * slope) * (beside / (1.1 + 0.5 * width)) ** 6
    torso = torch.maximum(torch.sigmoid(60 * (y - shoulder + 0.3)), torch.sigmoid(60 * (0.95 - beside)))[None]
    photo = photo.lerp(photo[:, :1], (3 * matte).clamp(max=1) * (1 - torso))
    if dressed < 0.6:
        colour = (0.8 * torch.randn(3, 1, 1, generator=generator)).exp()
        clothes = torch.sigmoid(40 * (y - 0.5 - 0.55 * (-((x / 0.4) ** 2)).exp())) * torso * matte
        photo = photo.lerp((colour * (0.03 + 0.7 * pattern + 0.1 * photo)).clamp(max=0.9), clothes)
    return photo, matte * torso


def _lamps(count: int, generator: torch.Generator) -> Tensor:
    """(count, 3), from the camera to 105° round, and fewer from below."""
    z = 1 - 1.25 * ((torch.arange(count) + torch.rand(count, generator=generator)) / count) ** 1.3
    turn = 2 * math.pi * (0.382 * torch.arange(count) + torch.rand((), generator=generator))
    x, y = (1 - z * z).sqrt() * torch.stack([turn.cos(), turn.sin()])
    return F.normalize(torch.stack([x, torch.where(y < 0, 0.6 * y, y), z], dim=1), dim=1)


def _lit(
    even: Tensor, normals: Tensor, relief: Tensor, skin: Tensor, lights: Tensor, generator: torch.Generator
) -> Tensor:
    """(K, 3, H, W): direct light with cast shadows, a little from the room and the face itself, and highlights."""
    normals, relief = (each.expand(len(lights), -1, -1, -1) for each in (normals, relief))
    direct = lambert(normals, lights) * torch.sigmoid(clearance(relief, lights, 20) / 0.025)
    indirect = 0.025 + 0.2 * even * blur(direct, 0.06)
    shine, roughness = torch.rand(2, generator=generator)
    grain = 1 + 0.2 * torch.randn(skin.shape, generator=generator)
    reflectance = (0.02 + 0.05 * shine.square()) * grain * (0.1 + 0.9 * skin)
    pores = unit(normals + 0.03 * torch.randn(normals.shape[1:], generator=generator))
    sheen = reflectance * highlight(pores, lights, 0.2 + 0.18 * roughness)
    return even * (scattered(direct) + indirect) + sheen * direct


def _view_of(picture: Tensor, size: tuple[int, int], generator: torch.Generator) -> Tensor:
    """A random square of a picture, exposed to a mean of 0.2."""
    height, width = picture.shape[1:]
    extent, down, across = torch.rand(3, generator=generator).tolist()
    side = max(1, round(min(height, width) * (0.15 + 0.4 * extent)))
    top, left = round((0.2 + 0.6 * down) * (height - side)), round(across * (width - side))
    view = resize(picture[:, top : top + side, left : left + side], size)
    return (0.2 * view / (luminance(view).mean() + 1e-6)).clamp(max=2)
