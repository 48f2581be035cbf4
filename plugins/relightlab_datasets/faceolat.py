"""FaceOLAT (Rao et al. 2025): 139 people under 331 lights, seen by 40 cameras."""

import hashlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from relightlab import Capture, Dataset, Frames, RelightError, setting
from relightlab.capture import examine, motion_between
from relightlab.console import say
from relightlab.errors import suggest
from relightlab_datasets.faceolat_clip import Clip, Encoding
from relightlab_datasets.faceolat_crop import Crop
from relightlab_datasets.faceolat_rig import Rig
from relightlab_datasets.faults import stop_at_sure_faults
from relightlab_datasets.metashape import triangulate
from relightlab_papers import RAO_2025

#: A take's last three digits are its person's number.
_CLIPS = "Cam[0-9][0-9]/ID[0-9][0-9][0-9][0-9][0-9]"
_HALF_EXPOSED = {f"ID2{number:04}" for number in range(88, 117)}
_LAST_DIGIT = {"val": "5", "test": "0"}
#: In how many of a take's cameras, from the front, the face is looked for.
_WITNESSES = 3
#: The darkest fully lit frame has at least this share of the brightest one's light.
_STEADY = 0.7
#: Where a capture folder's motion filter would drop a sequence.
_MOVED = 0.05


class FaceOlat(Dataset):
    """FaceOLAT's light-stage captures, in the folders that its authors' scripts write."""

    name = "faceolat"
    paper = RAO_2025
    uses_processes = True

    @dataclass(kw_only=True)
    class Config(Dataset.Config):
        root: Path | None = setting(
            None, "The folder that holds Cam01, Cam02 and so on, of AVIF or EXR frames."
        )
        repository: Path | None = setting(
            None, "A clone of prraoo/FaceOLAT, for its lights and cameras; by default the root."
        )
        cameras: list[str] = setting(["Cam06"], "The cameras to read, or patterns such as Cam*.")
        takes: list[str] = setting(["ID*"], "The takes to read, or patterns such as ID2*.")
        skip: list[str] = setting([], "Takes to leave out, likewise.")
        lamps_within: float = setting(
            180.0, "Keep the lights within so many degrees of the camera.", min=45, max=180
        )
        field: float = setting(240.0, "The crop's height in millimetres, at the face.", min=50, max=1000)
        encoding: Encoding = setting("linear", "How frames' values relate to light.")
        correct_colours: bool | None = setting(
            None, "Apply the authors' black level and colour matrix; by default, to linear frames."
        )
        exposure: float = setting(1.0, "A factor on every frame.", min=1e-3, max=1e3)
        check: bool = setting(True, "Stop at a fault that `relightlab data check` is sure of.")

    @cached_property
    def rig(self) -> Rig:
        return Rig(self.config.repository or self.config.root)

    @cached_property
    def takes(self) -> dict[str, list[str]]:
        """Each take's chosen cameras that are there and calibrated, starting with the one most in front."""
        config = self.config
        if config.root is None or not config.root.is_dir():
            problem = "is not set" if config.root is None else f"is {config.root}, which is not a folder"
            raise RelightError(
                f"data.root {problem}. Set it to the folder that holds FaceOLAT's CamNN folders."
            )
        if not (folders := sorted(filter(Path.is_dir, config.root.glob(_CLIPS)))):
            raise RelightError(
                f"{config.root} holds no folder such as Cam06/ID20001. Set data.root to the folder that FaceOLAT's "
                "scripts wrote the frames to."
            )
        labels = _chosen("cameras", config.cameras, {folder.parent.name for folder in folders})
        names = _chosen("takes", config.takes, {folder.name for folder in folders})
        names -= _chosen("skip", config.skip, {folder.name for folder in folders})
        there = defaultdict(list)
        for folder in folders:
            if folder.parent.name in labels and folder.name in names:
                there[folder.name].append(folder.parent.name)
        takes, uncalibrated = {}, []
        for take, present in sorted(there.items()):
            cameras = self.rig.cameras(take[-3:])
            uncalibrated += [f"{label}/{take}" for label in present if label not in cameras]
            # People sit facing +z, and a camera's third axis points at them.
            takes[take] = sorted(
                filter(cameras.__contains__, present), key=lambda one: cameras[one].axes[2, 2]
            )
        if uncalibrated:
            say(
                f"Left out, since their cameras' calibration is missing or astray: {len(uncalibrated)} of "
                f"{sum(map(len, there.values()))} captures, such as {', '.join(uncalibrated[:3])}."
            )
        return takes

    @cached_property
    def has_views(self) -> bool:
        return any(len(labels) > 1 for labels in self.takes.values())

    def captures(self) -> list[Capture]:
        captures = []
        for take, labels in self.takes.items():
            person, clips = take[-3:], self._clips(take, labels)
            contents = {label: (label, clip.sizes) for label, clip in clips.items()}
            shared = [
                self.config.size,  # with a margin, frames of one size may show more or less
                self.has_views,
                sorted(self.rig.cameras(person)),
                *map(contents.get, labels[:_WITNESSES]),
            ]
            # The crop follows the face in these frames.
            witnessed = [
                clip.path(clip.key_frame + delay)
                for clip in map(clips.__getitem__, labels[:_WITNESSES])
                for delay in clip.delays
            ]
            for label, clip in clips.items():
                version = hashlib.sha256(repr([contents[label], shared]).encode()).hexdigest()
                few = (clip.path(clip.key_frame), self.rig.calibration(person), *self.rig.files)
                capture = Capture(
                    f"subject{person}",
                    f"subject{person}/{take}/{label}",
                    tuple(dict.fromkeys([*few, *map(clip.path, clip.sizes), *witnessed])),
                    version,
                    scene=take,
                    format_1=(version, few),  # earlier runs knew the other frames by their sizes alone
                    frame_count=len(self._lamps(clip, self.rig.lamps.mean(0))),
                )
                captures.append(capture)
        return captures

    def split(self, subjects: list[str]) -> dict[str, list[str]]:
        """By the number's last digit, so that a person stays in their split while a download grows."""
        held = {split: [one for one in subjects if one[-1] == digit] for split, digit in _LAST_DIGIT.items()}
        held["train"] = [one for one in subjects if one[-1] not in _LAST_DIGIT.values()]
        for split in ("test", "val"):
            if not held[split] and held["train"]:
                held[split] = [held["train"].pop()]
        return held if held["train"] else super().split(subjects)

    def population(self) -> str:
        return "FaceOLAT"

    def own_settings(self) -> dict[str, Any]:
        """Without those that only choose files, so that another choice keeps the cache."""
        choices = ("repository", "cameras", "takes", "skip")
        return {name: value for name, value in super().own_settings().items() if name not in choices}

    def load(self, capture: Capture) -> Frames:
        _, take, label = capture.name.split("/")
        witnesses = self.takes[take][:_WITNESSES]
        clips = self._clips(take, [*witnesses, label])
        delays = {name: clip.find_delay() for name, clip in clips.items()}
        head = self._find_head(take, [(clips[name], delays[name]) for name in witnesses])
        clip, delay = clips[label], delays[label]
        crop = Crop(clip.camera, head, self.config.frame_size, self.config.field / self.config.size)
        if not crop.mask.any():
            raise clip.error(f"The head is outside the images in {clip.folder}. Choose other cameras")
        full = [number + delay for number in self.rig.full_frames if number + delay in clip.sizes]
        _check_full_frames(clip, full, self._read(clip, full, crop))
        wanted = {lamp: self.rig.lamp_frames[lamp] + delay for lamp in self._lamps(clip, head)}
        numbers = {lamp: number for lamp, number in wanted.items() if number in clip.sizes}
        if lost := len(wanted) - len(numbers):
            say(f"The lights in {clip.folder} are {delay:+} frames from the table's, so it lacks {lost}.")
        truth = crop.guidance()
        if not self.has_views:  # they serve only to tell one view from another
            del truth["landmarks"]
        frames = Frames(
            self._read(clip, list(numbers.values()), crop),
            crop.lights(self.rig.lamps[list(numbers)]),
            [f"lamp{lamp + 1:03}" for lamp in numbers],
            crop.mask,
            truth,
        )
        if self.config.check:
            stop_at_sure_faults(capture, examine(frames, axes=None))
        return frames

    def _clips(self, take: str, labels: Sequence[str]) -> dict[str, Clip]:
        cameras, config = self.rig.cameras(take[-3:]), self.config
        return {
            label: Clip(config.root / label / take, cameras[label], self.rig.full_frames, config.encoding)
            for label in labels
        }

    def _lamps(self, clip: Clip, head: np.ndarray) -> list[int]:
        """The rows of those that `lamps_within` keeps."""
        x, y, z = clip.camera.facing(head) @ (self.rig.lamps - head).T
        return np.flatnonzero(np.degrees(np.arctan2(np.hypot(x, y), z)) <= self.config.lamps_within).tolist()

    def _find_head(self, take: str, witnesses: Sequence[tuple[Clip, int]]) -> np.ndarray:
        """The face's centre, from clips and their delays. People sit well below the centre of the dome."""
        middles = [(camera, camera.size / 2) for camera in self.rig.cameras(take[-3:]).values()]
        aim = triangulate(middles, self.rig.lamps.mean(0))
        faces = [(clip.camera, clip.find_face(delay, aim)) for clip, delay in witnesses]
        if sightings := [(camera, pixel) for camera, pixel in faces if pixel is not None]:
            return triangulate(sightings, aim)
        say(f"No face was found in {take}, so it is cropped round the point at which the cameras aim.")
        return aim

    def _read(self, clip: Clip, numbers: Sequence[int], crop: Crop) -> Tensor:
        """(K, 3, H, W). Only one frame at a time is in memory at its own size."""
        config = self.config
        corrects = config.encoding == "linear" if config.correct_colours is None else config.correct_colours
        images = torch.empty(len(numbers), 3, *crop.size)
        for image, number in zip(images, numbers, strict=True):
            pixels = clip.read(number)
            pixels = crop.of(pixels, clip.scale(pixels)) * (2 if clip.folder.name in _HALF_EXPOSED else 1)
            image.copy_(config.exposure * (self.rig.correct_colours(pixels) if corrects else pixels))
        return images


def _fits(name: str, patterns: Sequence[str]) -> bool:
    return any(fnmatchcase(name.lower(), pattern.lower()) for pattern in patterns)


def _chosen(key: str, patterns: Sequence[str], present: set[str]) -> set[str]:
    for pattern in patterns:
        if not any(_fits(name, [pattern]) for name in present):
            raise RelightError(
                f"data.{key} has `{pattern}`, which is not in data.root. {suggest(pattern, present)}"
            )
    return {name for name in present if _fits(name, patterns)}


def _check_full_frames(clip: Clip, numbers: Sequence[int], images: Tensor) -> None:
    """They are alike only if no frame was dropped and the delay is right."""
    light = images.mean((1, 2, 3))
    if light.min() <= _STEADY * light.max():
        dark, bright = (numbers[int(index)] for index in (light.argmin(), light.argmax()))
        raise clip.error(
            f"{clip.path(dark)} is not fully lit as frame {bright} is, so the frames do not follow the lights' table. "
            "Extract the take again with its timecodes"
        )
    if (motion := motion_between(images[0], images[-1])) > _MOVED:
        say(
            f"The subject of {clip.folder} moved: its first and last fully lit frames differ by {motion:.3f}. "
            "FaceOLAT's alignment step, or data.register=true, takes motion out."
        )
