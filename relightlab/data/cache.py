"""Captures at working size, with their guidance, as one file each on disk.

Training streams single frames from these files, so memory does not grow with the data set.
"""

import hashlib
import inspect
import json
import os
from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import as_completed
from contextlib import contextmanager
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

import loky
import platformdirs
from filelock import FileLock
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from relightlab.config.fields import plain
from relightlab.console import progress
from relightlab.data.captures import BRIGHTEST_MEAN, Capture, Frames
from relightlab.data.dataset import Dataset, DataSettings
from relightlab.data.held_out import without_held_out
from relightlab.data.prepare import prepare
from relightlab.errors import RelightError
from relightlab.files import replacing
from relightlab.layers import Layers

#: Raise this when a change to the core alters what is cached.
_VERSION = 2
_CACHED_SETTINGS = ("frame_size", "guidance", "stereo", "register")


def cache_folder() -> Path:
    return Path(os.environ.get("RELIGHTLAB_CACHE") or platformdirs.user_cache_dir("relightlab"))


def digest(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(plain(parts), sort_keys=True).encode()).hexdigest()[:20]


@dataclass(frozen=True)
class CachedCapture:
    """A capture's file in the cache.

    Its tensors are `images` (as published), `aligned` (if registered), `lights`, `mask` (if any), and
    `capture/NAME` and `frame/NAME` for guidance.
    """

    capture: Capture
    path: Path
    frame_names: tuple[str, ...]
    #: A digest of the source files' content: the same for every copy of the data.
    content: str

    def __len__(self) -> int:
        return len(self.frame_names)

    @contextmanager
    def open(self) -> Iterator[Any]:
        with safe_open(self.path, "pt") as file:
            yield file

    def lights(self) -> Tensor:
        with self.open() as file:
            return file.get_tensor("lights").clone()

    def known(self) -> set[str]:
        """The names of its guidance."""
        with self.open() as file:
            return {key.partition("/")[2] for key in file.keys() if "/" in key}  # noqa: SIM118

    def frames(self) -> Frames:
        """The whole capture. Its `truth` holds the guidance, be that true or from photometric stereo."""
        with self.open() as file:
            tensors = {key: file.get_tensor(key).float() for key in file.keys()}  # noqa: SIM118

        def under(prefix: str) -> Layers:
            return {
                key.removeprefix(prefix): value for key, value in tensors.items() if key.startswith(prefix)
            }

        images, lights, names = tensors["images"], tensors["lights"], list(self.frame_names)
        return Frames(images, lights, names, tensors.get("mask"), under("capture/"), under("frame/"))


def cached(
    dataset: Dataset, captures: Sequence[Capture], reduced: Collection[str] = ()
) -> list[CachedCapture]:
    """The captures' cache files, made on all cores where they are missing, stale or damaged.

    Those of the subjects in `reduced` lack the held-out lights, in their frames and in their guidance.
    """
    folder = cache_folder() / "captures"
    folder.mkdir(parents=True, exist_ok=True)
    settings = _settings_key(dataset)
    captures = [
        capture if capture.files or capture.version else _versioned(dataset, capture) for capture in captures
    ]
    cut = [capture.subject in reduced for capture in captures]
    paths = [
        folder / f"{digest(settings, _capture_key(capture))}{'-reduced' * is_cut}.safetensors"
        for capture, is_cut in zip(captures, cut, strict=True)
    ]
    found = [_open(capture, path) for capture, path in zip(captures, paths, strict=True)]
    if missing := [(captures[i], paths[i], cut[i]) for i, entry in enumerate(found) if entry is None]:
        _make_all(dataset, missing)
    return [entry or _read_header(captures[i], paths[i]) for i, entry in enumerate(found)]


def _versioned(dataset: Dataset, capture: Capture) -> Capture:
    """A capture that names no files and no version may change unseen, so it is read and its content is its version."""
    frames = _load(dataset, capture)
    content = hashlib.sha256(repr(frames.names).encode())
    for tensor in (
        frames.images,
        frames.lights,
        frames.mask,
        *frames.truth.values(),
        *frames.frame_truth.values(),
    ):
        if tensor is not None:
            content.update(tensor.float().numpy().tobytes())
    return replace(capture, version=content.hexdigest())


def _load(dataset: Dataset, capture: Capture) -> Frames:
    frames = dataset.load(capture)
    if not isinstance(frames, Frames):
        raise RelightError(f"dataset {dataset.name}: load() must return Frames, not {type(frames).__name__}.")
    frames.check(capture.name)
    if (mean := float(frames.images.mean())) > BRIGHTEST_MEAN:
        raise RelightError(
            f"Capture {capture.name} has a mean value of {mean:.3g}, but 1 is white and all above it is clamped. "
            "Scale the frames down; a capture folder has `exposure` for that."
        )
    return frames


def _settings_key(dataset: Dataset) -> str:
    common = {field.name for field in fields(DataSettings)}
    own = {name: value for name, value in plain(dataset.config).items() if name not in common}
    try:
        code = inspect.getsource(type(dataset))  # so that a plugin's author never trains on stale frames
    except (OSError, TypeError):
        code = ""
    return digest(
        _VERSION, dataset.name, code, own, [getattr(dataset.config, name) for name in _CACHED_SETTINGS]
    )


def _capture_key(capture: Capture) -> list[Any]:
    stats = [(path, path.stat()) for path in capture.files]
    return [capture.name, capture.version, [(p, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for p, s in stats]]


def _read_header(capture: Capture, path: Path) -> CachedCapture:
    with safe_open(path, "pt") as file:
        header = file.metadata()
    return CachedCapture(capture, path, tuple(json.loads(header["names"])), header["content"])


def _open(capture: Capture, path: Path) -> CachedCapture | None:
    try:
        return _read_header(capture, path)
    except (FileNotFoundError, SafetensorError):
        return None


def _make_all(dataset: Dataset, missing: list[tuple[Capture, Path, bool]]) -> None:
    workers = min(loky.cpu_count(), len(missing))
    with progress("Preparing captures", len(missing)) as advance:
        # A worker takes seconds to start, which a few captures do not repay.
        if not dataset.uses_processes or workers == 1 or len(missing) <= 16:
            for entry in missing:
                _make(dataset, *entry)
                advance()
            return
        one_thread = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
        pool = loky.ProcessPoolExecutor(workers, timeout=10, env=one_thread)
        try:
            for job in as_completed([pool.submit(_make, dataset, *entry) for entry in missing]):
                job.result()
                advance()
        finally:
            pool.shutdown(kill_workers=True)


def _make(dataset: Dataset, capture: Capture, path: Path, reduced: bool) -> None:
    with FileLock(path.with_suffix(".lock")):
        if _open(capture, path) is not None:  # another process got here first
            return
        frames = _load(dataset, capture)
        frames = without_held_out(frames, capture.name) if reduced else frames
        tensors = prepare(frames, dataset, capture.name)
        contents = []
        for source in capture.files:
            with source.open("rb") as file:
                contents.append(hashlib.file_digest(file, "sha256").hexdigest())
        header = {"names": json.dumps(frames.names), "content": digest(capture.version, contents)}
        with replacing(path) as scratch:
            save_file({key: value.contiguous().clone() for key, value in tensors.items()}, scratch, header)
