"""Ordinary images with no lights, as one of `train.sources`."""

import re
from dataclasses import MISSING, dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from relightlab import Capture, Dataset, Frames, RelightError, setting
from relightlab.capture import image_files, list_folder, read_mask, read_numbers
from relightlab.data import Augmentation, read_photo, resize

_DEEPEST = 4
_MASK = re.compile(r"(.+)[._-]mask", re.IGNORECASE)


class Photos(Dataset):
    """A folder of images without lights, with optional masks and landmarks. All of them train."""

    name = "photos"
    has_lights = False

    @dataclass(kw_only=True)
    class Config(Dataset.Config):
        root: Path = setting(MISSING, "The folder of images, or of a folder for each person.")
        # Landmarks cannot follow flips or warps, and a photo has its own texture.
        augment: Augmentation = setting(Augmentation(flip_horizontal=0, warp=0, texture=0))

    def captures(self) -> list[Capture]:
        root = self.config.root
        if not root.is_dir():
            raise RelightError(f"The `root` of the photos is {root}, which is not a folder. Set it to one.")
        captures = []
        for photo, extras in self._photos.items():
            place = photo.relative_to(root)
            subject = place.parts[0] if len(place.parts) > 1 else place.stem
            captures.append(Capture(subject, place.as_posix(), (photo, *extras.values()), " ".join(extras)))
        return captures

    def split(self, subjects: list[str]) -> dict[str, list[str]]:
        return {"train": subjects, "val": [], "test": []}

    def load(self, capture: Capture) -> Frames:
        photo = capture.files[0]
        (image, mask), extras, truth = read_photo(photo), self._photos[photo], {}
        if "mask" in extras:
            mask = read_mask(extras["mask"])
            if abs(mask.shape[1] / mask.shape[2] * image.shape[2] / image.shape[1] - 1) > 0.02:
                raise RelightError(
                    f"{extras['mask']} has other proportions than {photo.name}. Crop them alike."
                )
            mask = resize(mask, (image.shape[1], image.shape[2]))
        if "landmarks" in extras:
            truth["landmarks"] = _read_landmarks(extras["landmarks"])
        return Frames.photo(image, photo.stem, mask, truth)

    @cached_property
    def _photos(self) -> dict[Path, dict[str, Path]]:
        return _search(self.config.root, _DEEPEST)


def _search(folder: Path, depth: int) -> dict[Path, dict[str, Path]]:
    """Each image in and below the folder, with its `mask` and `landmarks`."""
    here = list_folder(folder)
    inner = {path.name.lower(): path for path in here if path.is_dir()}
    beside = {path: match[1] for path in image_files(here) if (match := _MASK.fullmatch(path.stem))}
    found: dict[Path, dict[str, Path]] = {photo: {} for photo in image_files(here) if photo not in beside}
    by_name = {photo.stem.lower(): extras for photo, extras in found.items()}
    for role, name in (("mask", "masks"), ("landmarks", "landmarks")):
        files = {path: path.stem for path in list_folder(inner.pop(name))} if name in inner else {}
        for path, stem in (files | beside if role == "mask" else files).items():
            if stem.lower() not in by_name:
                raise RelightError(f"{path} belongs to no photo in {folder}. Give it its photo's name.")
            by_name[stem.lower()][role] = path
    for child in inner.values() if depth else ():
        found |= _search(child, depth - 1)
    return found


def _read_landmarks(path: Path) -> Tensor:
    """(N, 2): x and y in pixels from the top left corner."""
    try:
        points = np.load(path) if path.suffix.lower() == ".npy" else read_numbers(path)
        points = torch.from_numpy(points.astype(np.float32))
    except (OSError, ValueError, EOFError) as error:
        raise RelightError(f"{path} holds no landmarks ({error}). Save x and y for each point.") from error
    if points.dim() != 2 or points.shape[1] not in (2, 3) or not points.isfinite().all():
        raise RelightError(
            f"{path} holds {tuple(points.shape)} numbers. Save x and y for each point, (N, 2)."
        )
    return points[:, :2]
