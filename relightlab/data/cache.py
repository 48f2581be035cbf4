"""Captures at working size, with their guidance, as one file each on disk.

Training streams single frames from these files, so memory does not grow with the dataset.
"""

import json
import math
import os
import shutil
import time
import zlib
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import loky
import torch
from filelock import FileLock
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save
from torch import Tensor

from relightlab.console import progress
from relightlab.data.cache_folder import Lease, cache_folder, cache_limit, trim_cache
from relightlab.data.captures import Capture, Frames, split_by_scope
from relightlab.data.dataset import Dataset, load_frames
from relightlab.data.fingerprints import file_digests, pixel_digest, thumbnail
from relightlab.data.held_out import without_held_out
from relightlab.data.prepare import prepare
from relightlab.errors import RelightError
from relightlab.imaging.images import BRIGHTEST_MEAN
from relightlab.interfaces.layers import Layers, LayerSpec
from relightlab.interfaces.revisions import code_of, is_shipped
from relightlab.utils.cores import ONE_THREAD, is_own_turn, own_cores
from relightlab.utils.files import digest, replacing

#: Raise this when a change to the core alters what is cached.
_VERSION = 4
_CACHED_SETTINGS = ("frame_size", "guidance", "stereo", "register")


@dataclass(frozen=True)
class CachedCapture:
    """A capture's file in the cache.

    Its tensors are `images` (as published), `aligned` (if registered), `lights`, `mask` (if any), and
    `capture/NAME` and `frame/NAME` for guidance.
    """

    capture: Capture
    path: Path
    frame_names: tuple[str, ...]
    #: The names of the file's tensors.
    keys: frozenset[str]
    #: A digest of the source files and the capture's version: the same for every copy of the data.
    source: str
    #: Its fingerprint. For a plugin, whose code has no revision, that is a digest of what `load` returned.
    content: str
    thumbnail: str
    lease: Lease = field(compare=False)
    #: It describes the guidance, and knows what plugins derive from it.
    dataset: Dataset = field(compare=False)

    def __len__(self) -> int:
        return len(self.frame_names)

    @property
    def is_photo(self) -> bool:
        return len(self) == 1

    def require_lights(self) -> None:
        if self.is_photo:
            raise RelightError(
                f"The dataset `{self.dataset.name}` has no lights, so it can neither validate nor be scored. "
                "List it in train.sources, after one that has."
            )

    def open(self) -> Any:
        return safe_open(self.path, "pt")

    def read(self, key: str, frames: Sequence[int] | None = None) -> Tensor:
        """Read the tensor `key` as it is stored, or only its rows for these `frames`."""
        with self.open() as file:
            if frames is None:
                return file.get_tensor(key)
            return torch.stack([file.get_slice(key)[index] for index in frames])

    def lights(self) -> Tensor:
        return self.read("lights").clone()

    def known(self) -> set[str]:
        """Return the names of the guidance that it stores for the whole capture or for each frame."""
        return {key.partition("/")[2] for key in self.keys if "/" in key}

    def frames(self) -> Frames:
        """Read the whole capture. Its `truth` holds the guidance, be that ground truth or photometric stereo's."""
        tensors = {key: value.float() for key, value in sorted(load_file(self.path).items())}
        truth, frame_truth = split_by_scope(tensors)
        names = list(self.frame_names)
        return Frames(tensors["images"], tensors["lights"], names, tensors.get("mask"), truth, frame_truth)


def cached(
    dataset: Dataset, captures: Sequence[Capture], reduced: Collection[str] = ()
) -> list[CachedCapture]:
    """Open the captures' cache files, after making those that are missing, stale or damaged.

    Those of the subjects in `reduced` lack the held-out lights, in their frames and in their guidance.
    """
    limit = cache_limit()
    if (needed := _bytes_of(dataset, captures)) > limit:
        raise _too_large(
            needed,
            f"the cache keeps {limit / 1e9:.3g} GB",
            f"set RELIGHTLAB_CACHE_GB={math.ceil(needed / 1e9)}",
        )
    jobs = [_job(dataset, capture, capture.subject in reduced) for capture in captures]
    try:
        (cache_folder() / "captures").mkdir(parents=True, exist_ok=True)
        lease = Lease(job.path for job in jobs)
        # Under torchrun each process makes its own share, and then helps the others from the far end of theirs.
        order = sorted(range(len(jobs)), key=lambda index: (0, index) if is_own_turn(index) else (1, -index))
        if missing := [jobs[index] for index in order if not _is_whole(jobs[index])]:
            needed = _bytes_of(dataset, [job.capture for job in missing])
            free = shutil.disk_usage(cache_folder()).free
            if needed > free:
                where = f"{cache_folder()} has {free / 1e9:.3g} GB free"
                raise _too_large(needed, where, "set RELIGHTLAB_CACHE to a folder on a larger disk")
            _make_all(dataset, missing)
            trim_cache(limit)
    except OSError as error:
        if error.filename and cache_folder() not in (Path(error.filename), *Path(error.filename).parents):
            raise
        raise RelightError(
            f"The cache in {cache_folder()} cannot be written ({error.strerror or error}). Make room, for "
            "example with `relightlab cache --clear`, or set RELIGHTLAB_CACHE to another folder."
        ) from error
    return [_read(job, lease, dataset) for job in jobs]


def _bytes_of(dataset: Dataset, captures: Sequence[Capture]) -> int:
    """Estimate the size of the captures that state their `frame_count`: 6 bytes a pixel and frame, 28 for guidance."""
    frame = 12 if dataset.config.register else 6
    pixel = sum(frame * capture.frame_count + 28 for capture in captures if capture.frame_count)
    return pixel * math.prod(dataset.config.frame_size)


def _too_large(needed: int, room: str, fix: str) -> RelightError:
    return RelightError(
        f"These captures need {needed / 1e9:.3g} GB in the cache, but {room}. "
        f"Read fewer, lower data.size, or {fix}."
    )


class _Job(NamedTuple):
    capture: Capture
    path: Path
    source: str
    reduced: bool


def _job(dataset: Dataset, capture: Capture, reduced: bool) -> _Job:
    """Name a capture's cache file after all that decides its content, and not after where the data lies."""
    if not (capture.files or capture.version):  # it may change unseen, so its content is its version
        capture = replace(capture, version=pixel_digest(_load(dataset, capture)))
    source = digest(capture.version, file_digests(capture.files))
    settings = [getattr(dataset.config, name) for name in _CACHED_SETTINGS]
    # What a run derives from a capture is not stored, so wanting it is no reason to read the capture again.
    stored = [
        (name, spec)
        for name, spec in sorted(dataset.gives.items())
        if name in type(dataset).gives or name not in dataset.derived or not _is_plain_image(spec)
    ]
    key = digest(_VERSION, recipe(dataset, capture, source), settings, reduced, repr(stored))
    path = cache_folder() / "captures" / f"{key}.safetensors"
    return _Job(capture, path, source, reduced)


def _is_plain_image(spec: int | LayerSpec) -> bool:
    """Whether it is stored just as it would be without a description."""
    return isinstance(spec, LayerSpec) and spec.space == "image" and spec.role != "normal"


def recipe(dataset: Dataset, capture: Capture, source: str) -> str:
    """Digest the dataset's code and settings, and the files that it reads."""
    settings, names = dataset.own_settings(), [path.as_posix() for path in capture.files]
    for key, root in vars(dataset.config).items():
        if isinstance(root, Path) and any(path.is_relative_to(root) for path in capture.files):
            settings.pop(key, None)
            names = [name.removeprefix(root.as_posix()) for name in names]
        elif isinstance(root, Path) and root.is_file():
            settings[key] = file_digests([root])
    code = code_of(type(dataset))
    return digest(dataset.name, code.get("hash", code), settings, capture.name, names, source)


def _load(dataset: Dataset, capture: Capture) -> Frames:
    frames = load_frames(dataset, capture)
    if (mean := float(frames.images.mean())) > BRIGHTEST_MEAN:
        raise RelightError(
            f"Capture {capture.name} has a mean value of {mean:.3g}, but 1 is white and all above it is clamped. "
            "Scale the frames down; a capture folder has `exposure` for that."
        )
    return frames


def _read(job: _Job, lease: Lease, dataset: Dataset) -> CachedCapture:
    with safe_open(job.path, "pt") as file:
        names, content, small = json.loads(file.metadata()["about"])
        return CachedCapture(
            job.capture,
            job.path,
            tuple(names),
            frozenset(file.keys()),
            job.source,
            content,
            small,
            lease,
            dataset,
        )


def _is_whole(job: _Job) -> bool:
    """Check the file against its checksum, and note that it was used now."""
    try:
        with safe_open(job.path, "pt") as file:
            header, tensors = file.metadata(), {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118
        with suppress(PermissionError):  # it may be another user's
            os.utime(job.path, ns=(time.time_ns(), job.path.stat().st_mtime_ns))
        return header["checksum"] == _checksum(header["about"], tensors)
    except (FileNotFoundError, SafetensorError, KeyError, TypeError):
        return False


def _checksum(about: str, tensors: Layers) -> str:
    total = zlib.crc32(about.encode())
    for name, value in sorted(tensors.items()):
        total = zlib.crc32(f"{name}{value.dtype}{tuple(value.shape)}".encode(), total)
        total = zlib.crc32(value.flatten().view(torch.uint8).numpy().data, total)
    return str(total)


def _make_all(dataset: Dataset, missing: list[_Job]) -> None:
    workers = min(own_cores(), len(missing))
    with progress("Preparing captures", len(missing)) as advance:
        # A worker takes seconds to start, which a few captures do not repay.
        if not dataset.uses_processes or workers == 1 or len(missing) <= 16:
            for job in missing:
                _make(dataset, job)
                advance()
            return
        pool = loky.ProcessPoolExecutor(workers, timeout=10, env=ONE_THREAD)
        try:
            for _ in pool.map(partial(_make, dataset), missing):
                advance()
        finally:
            pool.shutdown(kill_workers=True)


def _make(dataset: Dataset, job: _Job) -> None:
    with FileLock(job.path.with_suffix(".lock")):
        if _is_whole(job):  # another process got here first
            return
        whole = _load(dataset, job.capture)
        frames = without_held_out(whole, job.capture.name) if job.reduced and not whole.is_photo else whole
        tensors = {
            key: value.contiguous().clone()
            for key, value in prepare(frames, dataset, job.capture.name).items()
        }
        content = job.source if is_shipped(type(dataset)) else pixel_digest(whole)
        about = json.dumps([frames.names, content, thumbnail(whole)])
        with replacing(job.path) as scratch:  # safetensors' own writer hides a full disk
            scratch.write_bytes(save(tensors, {"about": about, "checksum": _checksum(about, tensors)}))
