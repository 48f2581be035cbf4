"""Data leakage: which subjects and lights a model has seen, so that it is never scored on them unawares."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from relightlab.data.cache import CachedCapture
from relightlab.data.fingerprints import (
    HASH_SIDE,
    file_digests,
    perceptual_hash,
    photo_hash,
    thumbnail_pixels,
)
from relightlab.data.splits import Splits
from relightlab.interfaces.settings.trees import is_path
from relightlab.utils.files import digest

#: One split that weights were trained (`train`) or chosen (`val`) on. See `exposure_to`.
Exposure = dict[str, Any]

#: Mean differences of two thumbnails over their brightness: of a copy in another format, and of the very same.
_ALIKE, _IDENTICAL = 0.02, 0.001
#: How much of a file's digest is kept.
_DIGITS = 16
#: In how many of its 256 bits the perceptual hash of a copy may differ. Two people on one stage differ in over 30.
_COPY_BITS = 16


class Leak(NamedTuple):
    subjects: list[str]
    #: Such as "trained on anna, who is in the test split".
    cause: str
    #: The name of a training photo that is a copy of a scored frame, if there is one.
    photo: str = ""


def exposure_to(data: Splits, split: str) -> Exposure:
    thumbnails: dict[str, list[str]] = {}
    for entry in data[split]:
        own = thumbnails.setdefault(entry.capture.subject, [])
        if entry.capture.files or not own:  # made-up people can be many, and their population tells them
            own.append(entry.thumbnail)
    # One image looks nothing like its capture's mean, so each is known by its file too, and a photo by its content.
    photos = [path for entry in data[split] if entry.is_photo for path in entry.capture.files[:1]]
    originals = [path for entry in data[split] for path in entry.capture.photos]
    frames = [one for entry in data[split] if not entry.is_photo for one in _digests(_frame_files(entry))]
    images = {
        "photos": _digests(photos),
        "frames": [*frames, *_digests(originals)],
        "hashes": {code: path.name for path in photos + originals if (code := _hash(path))},
    }
    return {
        "split": split,
        "data": data.dataset.name,
        "population": data.dataset.population(),
        "root": root_digest(data.dataset.own_settings()),
        "held_out_lights": data.dataset.config.hold_out_lights or data[split][0].is_photo,
        "subjects": thumbnails,
    } | {key: found for key, found in images.items() if found}


def root_digest(settings: dict[str, Any]) -> str | None:
    """Digest the first path among a dataset's own settings. The others do not change who is in it."""
    return next((digest(value) for value in settings.values() if is_path(value)), None)


def as_digests(seen: Exposure) -> Exposure:
    """Replace names and thumbnails by digests, which still match a name in its population and identical images."""
    names = [digest(seen["data"], seen.get("population"), name) for name in seen["subjects"]]
    thumbnails = [digest(text) for texts in seen["subjects"].values() for text in texts]
    kept = {key: seen[key] for key in ("split", "data", "held_out_lights", "photos", "frames") if key in seen}
    return kept | {"subjects": {}, "digests": sorted({*seen.get("digests", ()), *names, *thumbnails})}


def find_leak(seen: Sequence[Exposure], data: Splits, split: str) -> Leak | None:
    """Find what in this split the weights have seen. Validation subjects count as seen only for the test split."""
    for role, verb in (("train", "trained"), ("val", "validated")):
        if role == "train" or split == "test":
            relevant = [one for one in seen if one["split"] == role]
            copies = _among_photos(relevant, data[split])
            names = sorted({*copies, *(name for one in relevant for name in _known(one, data, split))})
            if names:
                who = f"{names[0]} and {len(names) - 1} more, who are" if names[1:] else f"{names[0]}, who is"
                return Leak(names, f"{verb} on {who} in the {split} split", copies.get(names[0], ""))
    trained = [one for one in seen if one["split"] == "train"]
    if data.dataset.config.hold_out_lights and not all(one["held_out_lights"] for one in trained):
        return Leak([], "trained on the lights that data.hold_out_lights keeps for scoring")
    return None


def find_photo_leak(seen: Sequence[Exposure], photos: Sequence[Path]) -> Leak | None:
    """Find the photos that the weights were trained on, in any format or size. They are the leak's `subjects`."""
    trained = [one for one in seen if one["split"] == "train"]
    files = {code for one in trained for key in ("photos", "frames") for code in one.get(key, ())}
    index = _HashIndex(trained)
    known = [
        str(path)
        for path, content in zip(photos, _digests(photos), strict=True)
        if content in files or (index.names and index.find([_hash(path)]))
    ]
    return Leak(known, f"trained on {len(known)} of the {len(photos)} scored photos") if known else None


def _known(seen: Exposure, data: Splits, split: str) -> set[str]:
    """Return the split's subjects who were seen.

    A name counts within one population or root, or if the images are alike. The same images count under any name.
    """
    dataset = data.dataset
    # Where the population is unknown, the dataset's name stands for it.
    same_people = seen["data"] == dataset.name and seen.get("population") in (None, dataset.population())
    same_root = seen["data"] == dataset.name and (seen.get("root") or "") == root_digest(
        dataset.own_settings()
    )
    known = seen["subjects"].keys() & data.subjects[split] if same_people or same_root else set()
    frames, digests = set(seen.get("frames", ())), set(seen.get("digests", ()))
    populations = (dataset.population(), None)
    for entry in data[split]:
        subject = entry.capture.subject
        own = {digest(entry.thumbnail), *(digest(dataset.name, one, subject) for one in populations)}
        # Two frames must match, since a black frame is the same file for everyone.
        if own & digests or len(frames.intersection(_digests(_frame_files(entry)))) > 1:
            known.add(subject)
    named = [(name, text) for name, texts in seen["subjects"].items() for text in texts]
    if same_people or not named:
        return known
    thumbnails = torch.stack([thumbnail_pixels(text) for _, text in named])
    for entry in data[split]:
        pixels, subject = thumbnail_pixels(entry.thumbnail), entry.capture.subject
        limits = [_ALIKE if name.casefold() == subject.casefold() else _IDENTICAL for name, _ in named]
        if ((thumbnails - pixels).abs().mean(1) < torch.tensor(limits) * pixels.mean()).any():
            known.add(subject)
    return known


def _among_photos(seen: Sequence[Exposure], entries: Sequence[CachedCapture]) -> dict[str, str]:
    """Return the subjects who have a frame among the seen photos, each with that photo's name if it is known."""
    files, index, found = {code for one in seen for code in one.get("photos", ())}, _HashIndex(seen), {}
    for entry in entries if files or index.names else ():
        paths = _frame_files(entry)
        # A copy may have been made of a frame's file, or of the frame as its dataset decodes or renders it.
        codes = [*file_digests(paths, photo_hash), *map(perceptual_hash, entry.frames().images)]
        if (photo := index.find(codes)) or files.intersection(_digests(paths)):
            found[entry.capture.subject] = photo
    return found


class _HashIndex:
    def __init__(self, seen: Sequence[Exposure]) -> None:
        hashes = {code: name for one in seen for code, name in one.get("hashes", {}).items()}
        self.names, self._bits = list(hashes.values()), _bits(hashes)

    def find(self, codes: Iterable[str]) -> str:
        """Return the name of a photo that looks the same as one of these hashes, or ""."""
        matches = (torch.cdist(self._bits, _bits(codes)).square().round() <= _COPY_BITS).nonzero()
        return self.names[matches[0, 0]] if len(matches) else ""


def _hash(photo: Path) -> str:
    """Hash one photo. Each is cached apart, so that adding one to a folder does not decode the others again."""
    return file_digests([photo], photo_hash)[0]


def _bits(codes: Iterable[str]) -> torch.Tensor:
    bits = np.unpackbits(np.frombuffer(bytes.fromhex("".join(codes)), np.uint8))
    return torch.from_numpy(bits.reshape(-1, HASH_SIDE**2)).float()


def _frame_files(entry: CachedCapture) -> list[Path]:
    """Return the files of its frames. A mask or a light table may be the same for many people, and does not count."""
    names = set(entry.frame_names)
    return [path for path in entry.capture.files if path.stem in names or path.name in names]


def _digests(files: Sequence[Path]) -> list[str]:
    return [one[:_DIGITS] for one in file_digests(files)]
