"""Which files `relight` reads, and the name of each one's result."""

from pathlib import Path

from relightlab.console import say
from relightlab.errors import RelightError
from relightlab.imaging.decoders import HEIC_SUFFIXES
from relightlab.photos.animations import ANIMATION_SUFFIXES, is_animated
from relightlab.photos.outputs import PICTURE_SUFFIXES
from relightlab.photos.overwriting import identity
from relightlab.photos.video import MOVIE_SUFFIXES, VIDEO_SUFFIXES

PHOTO_SUFFIXES = (*PICTURE_SUFFIXES, *HEIC_SUFFIXES, ".avif", ".pgm", ".ppm", ".pfm")
_READABLE = (*PHOTO_SUFFIXES, *VIDEO_SUFFIXES)


def plan(
    photo: Path, out: Path, format: str | None, moves: bool, extras: set[tuple[int, int]]
) -> dict[Path, Path]:
    """Each input and its result. A folder's files keep their names, with a suffix added where the format changes."""
    if not photo.is_dir():
        if format is not None:
            raise RelightError("--format is for a folder. For one file, the suffix of --out decides.")
        check_suffix(out.suffix, moves, str(out), photo)
        return {photo: out}
    if out.exists() and (not out.is_dir() or out.samefile(photo)):
        raise RelightError(f"The results for a folder need another folder, which {out} is not. Change --out.")
    if format is not None:
        format = f".{format.lower().lstrip('.')}"
        check_suffix(format, moves or format in MOVIE_SUFFIXES, f"--format {format[1:]}")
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
        allowed = _allowed(path, moves)
        usual = ".mp4" if own in VIDEO_SUFFIXES else ".gif" if moves else ".png"
        suffix = next(choice for choice in (format, own, usual) if choice in allowed)
        results[path] = out / (path.name if suffix == own else f"{path.name}{suffix}")
    if not results:
        raise RelightError(f"{photo} holds no photos or videos. These are read: {' '.join(_READABLE)}.")
    owners = {result: path for path, result in results.items()}
    for path, result in results.items():
        if owners[result] != path:
            raise RelightError(f"{path} and {owners[result]} would both become {result}. Rename one.")
    return results


def check_suffix(suffix: str, moves: bool, name: str, photo: Path | None = None) -> None:
    if suffix.lower() not in (allowed := _allowed(photo, moves)):
        kind = "still" if allowed == PICTURE_SUFFIXES else "moving"
        raise RelightError(f"{name} cannot hold a {kind} picture. Use one of: {' '.join(allowed)}.")


def _allowed(photo: Path | None, moves: bool) -> tuple[str, ...]:
    if photo and is_animated(photo):
        return (".mp4", *ANIMATION_SUFFIXES)
    return MOVIE_SUFFIXES if moves or (photo and is_video(photo)) else PICTURE_SUFFIXES


def is_video(path: Path) -> bool:
    return path.suffix.lower() in VIDEO_SUFFIXES or is_animated(path)
