"""Which files `relight` reads, what it calls their results, and which files it may replace."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from relightlab.console import say
from relightlab.errors import RelightError
from relightlab.imaging.arrays import Array
from relightlab.imaging.decoders import HEIC_SUFFIXES
from relightlab.imaging.encoders import SOFTWARE
from relightlab.imaging.movies import MOVIE_SUFFIXES, VIDEO_SUFFIXES, is_movie
from relightlab.imaging.movies.animations import ANIMATION_SUFFIXES, is_animated
from relightlab.imaging.results import STILL_SUFFIXES, read_tag, source_tag
from relightlab.model import Model
from relightlab.photos.components import pipeline_provenance

PHOTO_SUFFIXES = (*STILL_SUFFIXES, *HEIC_SUFFIXES, ".avif", ".pgm", ".ppm", ".pfm")
_READABLE = (*PHOTO_SUFFIXES, *VIDEO_SUFFIXES)
_UPSAMPLER = " upsampler="


def plan(
    photo: Path | Array, out: Path, format: str | None, moves: bool, extras: set[tuple[int, int]]
) -> Sequence[tuple[Path | Array, Path]]:
    """Pair each input with its result. A folder's files keep their names, with a suffix added if the format changes.

    `moves` says whether the light moves. `extras` are the identities of other inputs, such as the mask.
    """
    if not (isinstance(photo, Path) and photo.is_dir()):
        if format is not None:
            raise RelightError("--format is for a folder. For one file, the suffix of --out decides.")
        _check_suffix(out.suffix, moves, str(out), photo)
        return [(photo, out)]
    if out.exists() and (not out.is_dir() or out.samefile(photo)):
        raise RelightError(f"The results for a folder need another folder, which {out} is not. Change --out.")
    if format is not None:
        format = f".{format.lower().lstrip('.')}"
        _check_suffix(format, moves or format in MOVIE_SUFFIXES, f"--format {format[1:]}")
    sources: dict[Path, Path] = {}  # by their results
    for path in sorted(photo.iterdir()):
        own = path.suffix.lower()
        if path.name.startswith(".") or identity(path) in extras or path.resolve() == out.resolve():
            continue
        if path.is_dir() or own not in _READABLE:
            say(
                f"Passed over {path.name}: {'a folder' if path.is_dir() else 'not of a format that is read'}."
            )
            continue
        allowed = _allowed(path, moves)
        usual = ".mp4" if own in VIDEO_SUFFIXES else ".gif" if moves else ".png"
        suffix = next(choice for choice in (format, own, usual) if choice in allowed)
        result = out / (path.name if suffix == own else f"{path.name}{suffix}")
        if sources.setdefault(result, path) != path:
            raise RelightError(f"{sources[result]} and {path} would both become {result}. Rename one.")
    if not sources:
        raise RelightError(f"{photo} holds no photos or videos. These are read: {' '.join(_READABLE)}.")
    return [(path, result) for result, path in sources.items()]


def _check_suffix(suffix: str, moves: bool, name: str, photo: Path | Array | None = None) -> None:
    if suffix.lower() not in (allowed := _allowed(photo, moves)):
        kind = "still" if allowed == STILL_SUFFIXES else "moving"
        raise RelightError(f"{name} cannot hold a {kind} image. Use one of: {' '.join(allowed)}.")


def _allowed(photo: Path | Array | None, moves: bool) -> tuple[str, ...]:
    if isinstance(photo, Path) and is_animated(photo):
        return (".mp4", *ANIMATION_SUFFIXES)
    return MOVIE_SUFFIXES if moves or (isinstance(photo, Path) and is_movie(photo)) else STILL_SUFFIXES


def result_tag(source: Path | Array, model: Model) -> str:
    """The software tag of a result, which says what it was made from, and by which upsampler."""
    return source_tag(source) + _UPSAMPLER + pipeline_provenance(model)["upsampler"]["type"]


def identity(path: Path) -> tuple[int, int]:
    """Two numbers that are the same for every name and link of one file."""
    status = path.stat() if path.exists() else path.lstat()
    return status.st_dev, status.st_ino


def check_outputs(
    outputs: Iterable[Path], inputs: set[tuple[int, int]], force: bool, source: Path | Array | None = None
) -> None:
    """Refuse to replace one of the `inputs`, which are identities, or to lose a file that is no earlier result.

    Without `force`, an existing file must have the tag of `source`, or the plain software tag if that is None.
    """
    # Resolved first: new/../photo.png does not exist until `new` is made.
    existing = {path: path.resolve() for path in outputs if path.resolve().exists()}
    for path, file in existing.items():
        if identity(file) in inputs:
            raise RelightError(f"{path} is one of the inputs, which are never overwritten. Write elsewhere.")
        if not file.is_file():
            raise RelightError(f"{path} exists and is not a file. Write elsewhere.")
    if force or not existing:
        return
    tag = SOFTWARE if source is None else source_tag(source)
    origin = "this command" if source is None else source if isinstance(source, Path) else "this photo"
    for path, file in existing.items():
        if file.stat().st_size and read_tag(file).partition(_UPSAMPLER)[0] != tag:
            raise RelightError(
                f"{path} exists, and is not an earlier result of {origin}. Write elsewhere, or replace it with "
                "--force."
            )
