"""The call behind `relightlab.relight` and the command of that name."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Literal

from relightlab.api import load
from relightlab.console import progress, say
from relightlab.data.faces import Face, find_face
from relightlab.errors import RelightError
from relightlab.imaging.arrays import Array
from relightlab.imaging.decoders import HEIC_SUFFIXES
from relightlab.imaging.envmaps import DEFAULT_LAMPS
from relightlab.imaging.images import Encoding, read_profile
from relightlab.model import Model
from relightlab.photos.inputs import no_face
from relightlab.photos.outputs import PICTURE_SUFFIXES, fit_highlights, layer_files, write_layers, write_photo
from relightlab.photos.overwriting import check_outputs, identity
from relightlab.photos.portrait import Background, Portrait
from relightlab.photos.targets import LightLike, Motion, Target, lamp
from relightlab.photos.tracking import FaceTracker
from relightlab.photos.video import MOVIE_SUFFIXES, VIDEO_SUFFIXES, Frame, Video, write_movie
from relightlab.registry import Plugin

File = str | os.PathLike[str]

PHOTO_SUFFIXES = (*PICTURE_SUFFIXES, *HEIC_SUFFIXES, ".avif", ".pgm", ".ppm", ".pfm")
_READABLE = (*PHOTO_SUFFIXES, *VIDEO_SUFFIXES)
#: A video's first face is looked for in every tenth of so many frames.
_FIRST_FRAMES = 250


def relight(
    run: File | Model,
    photo: File | Array,
    out: File,
    *,
    lights: Sequence[LightLike] = (),
    envmap: File | None = None,
    rotation: float = 0.0,
    exposure: float | None = None,
    lamps: int | None = DEFAULT_LAMPS,
    motion: Motion | None = None,
    frames: int | None = None,
    fps: float = 25,
    harmonics: bool = False,
    view: Sequence[float] | None = None,
    box: Sequence[float] | None = None,
    mask: File | None = None,
    background: Background = "auto",
    source: LightLike | None = None,
    no_flash: File | None = None,
    encoding: Encoding = "auto",
    format: str | None = None,
    layers: File | None = None,
    layer_format: Literal["exr", "png"] = "exr",
    force: bool = False,
    overrides: Sequence[str] = (),
    plugins: Iterable[Plugin] = (),
) -> list[Path]:
    """Relight a photo, a video or a folder of them, and return the files written. The options are the command's.

    `photo` may also be a PIL image or a numpy array.
    In a folder, each bad file is named and the rest are done; a RelightError at the end lists the bad ones.
    """
    photo, out = photo if isinstance(photo, Array) else Path(photo), Path(out)
    envmap = None if envmap is None else Path(envmap)
    target = Target(lights, envmap, rotation, exposure, lamps, motion, frames, harmonics)
    if not 1 <= fps <= 240:
        raise RelightError(f"--fps takes 1 to 240, not {fps}.")
    if layer_format not in ("exr", "png") or (layers is not None and motion):
        raise RelightError("--layers writes exr or png, for one photo under a light that does not move.")
    if view is not None and not (len(view) == 2 and abs(view[0]) <= 180 and abs(view[1]) <= 90):
        raise RelightError(f"The view {view} must be an azimuth within ±180 and an elevation within ±90.")
    extras = [Path(path) for path in (envmap, mask, no_flash) if path is not None]
    if overrides and isinstance(run, Model):
        raise RelightError("A loaded model takes no overrides. Pass them to relightlab.load.")
    for path in (photo, *extras):
        if isinstance(path, Path) and not path.exists():
            raise RelightError(f"{path} does not exist. Check the path.")
    if isinstance(photo, Path):
        results = _plan(photo, out, format, bool(motion), {identity(path) for path in extras})
    else:
        results = {}
        _check_suffix(out.suffix, bool(motion), str(out))
    check = partial(check_outputs, inputs={identity(path) for path in (*results, *extras)}, force=force)
    check(results.values() or [out])
    model = run if isinstance(run, Model) else load(run, overrides, plugins=plugins)
    portrait = partial(
        Portrait,
        model,
        mask=mask,
        source=None if source is None else lamp(source).to_vector(),
        ambient=no_flash,
        background=background,
        encoding=encoding,
    )
    rate = Fraction(fps).limit_denominator(1001)
    job = _Job(portrait, target, view, box, rate, f".{layer_format}", encoding, check)
    if not (isinstance(photo, Path) and photo.is_dir()):
        return job.do(photo, out, None if layers is None else Path(layers))
    written, failed = [], []
    for path, result in results.items():
        try:
            written += job.do(path, result, None if layers is None else Path(layers, path.name))
        except (RelightError, OSError) as error:
            say(f"Skipped {path.name}: {error}")
            failed.append(path.name)
        else:
            say(f"Relit {path.name}")
    if failed:
        done = f" The other {len(results) - len(failed)} are in {out}." if written else ""
        raise RelightError(
            f"{len(failed)} of {len(results)} files were not relit: {', '.join(failed)}.{done}"
        )
    return written


@dataclass
class _Job:
    portrait: Callable[..., Portrait]
    target: Target
    view: Sequence[float] | None
    box: Sequence[float] | None
    rate: Fraction
    layer_suffix: str
    encoding: Encoding
    check_outputs: Callable[[Iterable[Path]], None]

    def do(self, path: Path | Array, out: Path, layers: Path | None) -> list[Path]:
        if isinstance(path, Path) and _is_video(path):
            if layers is not None:
                raise RelightError(f"--layers takes photos, and {path} is a video. Leave the option out.")
            video = Video(path, self.encoding)
            tracker = None if self.box else FaceTracker(_first_face(video))
            out.parent.mkdir(parents=True, exist_ok=True)
            write_movie(out, self._relit(video, tracker), video.rate, video)
            if tracker and tracker.misses:
                say(f"No face was seen in {tracker.misses} frames of {path}. They kept the last crop.")
            return [out]
        portrait = self.portrait(path, box=self.box)
        if self.target.motion:
            out.parent.mkdir(parents=True, exist_ok=True)
            write_movie(out, self._animated(portrait), self.rate)
            return [out]
        lighting, files = self.target.at(0), []
        image = portrait.relight(lighting, self.view)
        if layers is not None:
            found = portrait.layers(lighting, self.view) | {"mask": portrait.layer_mask()}
            files = layer_files(portrait, found, layers, self.layer_suffix)
            self.check_outputs(files)
            if out.resolve() in [file.resolve() for file in files]:
                raise RelightError(f"{out} is also the name of a layer. Choose another --out.")
            write_layers(portrait, found, layers, self.layer_suffix)
        out.parent.mkdir(parents=True, exist_ok=True)
        profile = read_profile(path) if isinstance(path, Path) and self.encoding == "auto" else None
        write_photo(out, image, portrait.alpha if self.view is None else None, profile)
        return [out, *files]

    def _animated(self, portrait: Portrait) -> Iterator[Frame]:
        with progress("Frames", self.target.frames) as advance:
            for index in range(self.target.frames):
                yield self._frame(portrait, index, index / self.rate)
                advance()

    def _relit(self, video: Video, tracker: FaceTracker | None) -> Iterator[Frame]:
        portrait = None
        with progress("Frames", video.length) as advance:
            for index, (image, seconds) in enumerate(video):
                portrait = self.portrait(
                    image, box=tracker(image) if tracker else self.box, previous=portrait
                )
                yield self._frame(portrait, index, seconds)
                advance()
        if portrait is None:
            raise RelightError(f"{video.path} has no frames. Replace or remove it.")

    def _frame(self, portrait: Portrait, index: int, seconds: Fraction) -> Frame:
        return Frame(fit_highlights(portrait.relight(self.target.at(index), self.view)), seconds)


def _first_face(video: Video) -> Face:
    for image, _ in islice(video, 0, _FIRST_FRAMES, 10):
        if face := find_face(image, smallest=max(24, max(image.shape) / 32)):
            return face
    raise no_face(f"the first {_FIRST_FRAMES} frames of {video.path}")


def _plan(
    photo: Path, out: Path, format: str | None, moves: bool, extras: set[tuple[int, int]]
) -> dict[Path, Path]:
    """Each input and its result. A folder's files keep their names, with a suffix added where the format changes."""
    if not photo.is_dir():
        if format is not None:
            raise RelightError("--format is for a folder. For one file, the suffix of --out decides.")
        _check_suffix(out.suffix, moves or _is_video(photo), str(out))
        return {photo: out}
    if out.exists() and (not out.is_dir() or out.samefile(photo)):
        raise RelightError(f"The results for a folder need another folder, which {out} is not. Change --out.")
    if format is not None:
        format = f".{format.lower().lstrip('.')}"
        _check_suffix(format, moves or format in MOVIE_SUFFIXES, f"--format {format[1:]}")
    results: dict[Path, Path] = {}
    for path in sorted(photo.iterdir()):
        own = path.suffix.lower()
        if path.name.startswith(".") or identity(path) in extras or path.resolve() == out.resolve():
            continue
        if path.is_dir() or own not in _READABLE:
            say(
                f"Passed over {path.name}: {'a folder' if path.is_dir() else 'not of a format that is read'}."
            )
            continue
        allowed = MOVIE_SUFFIXES if moves or _is_video(path) else PICTURE_SUFFIXES
        usual = ".mp4" if _is_video(path) else ".gif" if moves else ".png"
        suffix = next(choice for choice in (format, own, usual) if choice in allowed)
        results[path] = out / (path.name if suffix == own else f"{path.name}{suffix}")
    if not results:
        raise RelightError(f"{photo} holds no photos or videos. These are read: {' '.join(_READABLE)}.")
    owners = {result: path for path, result in results.items()}
    for path, result in results.items():
        if owners[result] != path:
            raise RelightError(f"{path} and {owners[result]} would both become {result}. Rename one.")
    return results


def _check_suffix(suffix: str, moves: bool, name: str) -> None:
    allowed = MOVIE_SUFFIXES if moves else PICTURE_SUFFIXES
    if suffix.lower() not in allowed:
        kind = "moving" if moves else "still"
        raise RelightError(f"{name} cannot hold a {kind} picture. Use one of: {' '.join(allowed)}.")


def _is_video(path: Path) -> bool:
    return path.suffix.lower() in VIDEO_SUFFIXES
