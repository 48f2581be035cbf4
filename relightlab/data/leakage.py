"""Whom and which lights a model has seen, so that it is never scored on them unawares."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch

from relightlab.data.fingerprints import file_digests, thumbnail_pixels
from relightlab.data.splits import Splits
from relightlab.files import digest

#: One split that weights were trained (`train`) or chosen (`val`) on. See `exposure_to`.
Exposure = dict[str, Any]

#: Mean differences of two thumbnails over their brightness: of a copy in another format, and of the very same.
_ALIKE, _IDENTICAL = 0.02, 0.001
#: How much of a photo's digest is kept.
_DIGITS = 16


class Leak(NamedTuple):
    subjects: list[str]
    #: Such as "trained on anna, who is in the test split".
    cause: str


def exposure_to(data: Splits, split: str) -> Exposure:
    thumbnails: dict[str, list[str]] = {}
    for entry in data[split]:
        own = thumbnails.setdefault(entry.capture.subject, [])
        if entry.capture.files or not own:  # made-up people can be many, and their population tells them
            own.append(entry.thumbnail)
    # One frame looks nothing like its capture's mean, so a photo is known by its file too.
    photos = [one for entry in data[split] if entry.is_photo for one in file_digests(entry.capture.files)]
    return {
        "split": split,
        "data": data.dataset.name,
        "population": data.dataset.population(),
        "held_out_lights": data.dataset.config.hold_out_lights or data[split][0].is_photo,
        "subjects": thumbnails,
    } | ({"photos": [one[:_DIGITS] for one in photos]} if photos else {})


def as_digests(seen: Exposure) -> Exposure:
    """Without names or thumbnails. It still knows a name within its population, and the very same pictures."""
    names = [digest(seen["data"], seen.get("population"), name) for name in seen["subjects"]]
    pictures = [digest(text) for texts in seen["subjects"].values() for text in texts]
    kept = {key: seen[key] for key in ("split", "data", "held_out_lights", "photos") if key in seen}
    return kept | {"subjects": {}, "digests": sorted({*seen.get("digests", ()), *names, *pictures})}


def find_leak(seen: Sequence[Exposure], data: Splits, split: str) -> Leak | None:
    """What is not new in this split. Weights may be chosen on validation subjects, but not on test subjects."""
    for role, verb in (("train", "trained"), ("val", "validated")):
        if role == "train" or split == "test":
            names = sorted(
                {name for one in seen if one["split"] == role for name in _known(one, data, split)}
            )
            if names:
                who = f"{names[0]} and {len(names) - 1} more, who are" if names[1:] else f"{names[0]}, who is"
                return Leak(names, f"{verb} on {who} in the {split} split")
    trained = [one for one in seen if one["split"] == "train"]
    if data.dataset.config.hold_out_lights and not all(one["held_out_lights"] for one in trained):
        return Leak([], "trained on the lights that data.hold_out_lights keeps for scoring")
    return None


def _known(seen: Exposure, data: Splits, split: str) -> set[str]:
    """A name counts within one population, or if the pictures are alike. The same pictures count under any name."""
    dataset = data.dataset
    # A run of format 1 knows only the data set's name.
    same_people = seen["data"] == dataset.name and seen.get("population") in (None, dataset.population())
    known = seen["subjects"].keys() & data.subjects[split] if same_people else set()
    known |= _among_photos(set(seen.get("photos", ())), data, split)
    known |= _among_digests(set(seen.get("digests", ())), data, split)
    pictures = [(name, text) for name, texts in seen["subjects"].items() for text in texts]
    if same_people or not pictures:
        return known
    thumbnails = torch.stack([thumbnail_pixels(text) for _, text in pictures])
    for entry in data[split]:
        own, subject = thumbnail_pixels(entry.thumbnail), entry.capture.subject
        limits = [_ALIKE if name.casefold() == subject.casefold() else _IDENTICAL for name, _ in pictures]
        if ((thumbnails - own).abs().mean(1) < torch.tensor(limits) * own.mean()).any():
            known.add(subject)
    return known


def _among_digests(digests: set[str], data: Splits, split: str) -> set[str]:
    populations = (data.dataset.population(), None)
    return {
        entry.capture.subject
        for entry in (data[split] if digests else ())
        if digest(entry.thumbnail) in digests
        or any(digest(data.dataset.name, one, entry.capture.subject) in digests for one in populations)
    }


def _among_photos(photos: set[str], data: Splits, split: str) -> set[str]:
    """The subjects of whom a frame is one of those files. A mask may be the same for many, and does not count."""
    return {
        entry.capture.subject
        for entry in (data[split] if photos else ())
        for path, content in zip(entry.capture.files, file_digests(entry.capture.files), strict=True)
        if content[:_DIGITS] in photos and not {path.stem, path.name}.isdisjoint(entry.frame_names)
    }
