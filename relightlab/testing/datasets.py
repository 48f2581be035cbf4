"""The contract of a Dataset."""

import os
import shutil
from dataclasses import fields
from pathlib import Path
from tempfile import TemporaryDirectory

import cloudpickle
import torch

from relightlab.config.experiment import choose_augmentations
from relightlab.data.cache import cached
from relightlab.data.captures import Capture, Frames
from relightlab.data.dataset import Dataset
from relightlab.data.pairs import training_batch
from relightlab.data.rng import BatchRng
from relightlab.data.specs import SHADED, spec_of
from relightlab.data.splits import SPLITS, Splits
from relightlab.registry import Registry
from relightlab.testing.cases import ODD_SIZE, SIZE
from relightlab.testing.checker import Checker, allclose


def check_dataset(checker: Checker, registry: Registry) -> None:
    """Check the whole listing, and the pixels of the first and the last capture."""
    dataset = checker.create(size=SIZE[0])
    with checker.case("in captures() and split()"):
        data = Splits(dataset)
        captures = data.captures("all")
        for name in sorted(
            {name for split in SPLITS for name in data.subjects[split]} - {*data.subjects["all"]}
        ):
            checker.require(False, f"split() names `{name}`, who has no capture.")
        for file in (file for capture in captures for file in capture.files):
            checker.require(
                isinstance(file, Path) and file.is_file(), f"{file!r} in `files` is not a file's Path."
            )
        torch.manual_seed(1)
        other = checker.create(size=SIZE[0])
        again = Splits(other)
        checker.require(
            (again.captures("all"), again.subjects) == (captures, data.subjects),
            "they differ from one call to the next, so runs could not be resumed or compared. Seed what is random.",
        )
    ends = captures[:1] + captures[1:][-1:]
    is_photo = set()
    for capture in ends:
        with checker.case("on its way to a worker process, for which it must be picklable"):
            other = cloudpickle.loads(cloudpickle.dumps(other))
        with checker.case(f"in load() of {capture.name}"):
            frames = _load(checker, dataset, capture)
            checker.require(
                _same_frames(frames, _load(checker, other, capture)),
                "the frames differ from one call to the next. Seed what is random by the capture.",
            )
            is_photo.add(frames.is_photo)
            checker.require(len(is_photo) == 1, "it mixes photos with lit captures. Make two datasets.")
    with checker.case(
        f"in load() of {capture.name}, without the files that are not in `files` (list each one that it reads, "
        "or the cache will miss its changes)"
    ):
        _check_files(checker, dataset, capture, frames)
    for (height, width), count in ((SIZE, 2), (ODD_SIZE, 1)):
        with checker.case(f"in a training batch of {count} at {height}×{width}"):
            sized = checker.create(size=height, aspect=width / height)
            listed = [one for one in sized.captures() if one.name in {end.name for end in ends}]
            rng, wanted = BatchRng(0, 0, range(count)), list(frames.truth) if frames.is_photo else SHADED
            chosen = choose_augmentations(sized.config.augment, "augment", registry, "smoke")
            batch = training_batch(
                cached(sized, listed), sized.config, [one.create() for one in chosen], rng, wanted
            )
            for name, value in batch.guidance.items():
                checker.require_finite(value, f"the guidance `{name}`")


def _load(checker: Checker, dataset: Dataset, capture: Capture) -> Frames:
    frames = dataset.load(capture)
    checker.require(isinstance(frames, Frames), f"it must return Frames, not {type(frames).__name__}.")
    frames.check(capture.name)
    for name, value in (frames.truth | frames.frame_truth).items():
        checker.require_finite(value, f"the ground truth `{name}`")
    shapes = {name: value.shape for name, value in frames.truth.items()}
    shapes |= {name: value.shape[1:] for name, value in frames.frame_truth.items()}
    for name in dataset.gives:
        checker.require(
            name in shapes, f"`gives` describes `{name}`, which is in neither truth nor frame_truth."
        )
    for name, shape in shapes.items():
        spec_of(name, shape, frames.images.shape[2:], dataset.gives)
    checker.require(
        frames.is_photo or frames.lights.any(),
        "all its lights are zero. Give each its direction times its intensity, or return Frames.photo().",
    )
    return frames


def _same_frames(first: Frames, second: Frames) -> bool:
    return first.names == second.names and allclose(vars(first), vars(second))


def _check_files(checker: Checker, dataset: Dataset, capture: Capture, frames: Frames) -> None:
    """Load from a tree of links that has lost the unlisted files. A `version` may stand for such files."""
    settings = {field.name: getattr(dataset.config, field.name) for field in fields(dataset.config)}
    folders = {name: value for name, value in settings.items() if isinstance(value, Path) and value.is_dir()}
    inside = [any(map(file.is_relative_to, folders.values())) for file in capture.files]
    if capture.version or not (inside and all(inside)):
        return
    with TemporaryDirectory() as scratch:
        try:
            copies = {
                name: str(shutil.copytree(folder, Path(scratch, name, folder.name), copy_function=os.symlink))
                for name, folder in folders.items()
            }
        except shutil.Error:  # Windows lets only some users make links
            return
        mirror = checker.create(size=SIZE[0], **copies)
        (listed,) = (one for one in mirror.captures() if one.name == capture.name)
        kept = {file.resolve() for file in listed.files}
        for link in list(Path(scratch).rglob("*")):
            if link.is_symlink() and link.resolve() not in kept:
                link.unlink()
        checker.require(_same_frames(frames, mirror.load(listed)), "the frames differ.")
