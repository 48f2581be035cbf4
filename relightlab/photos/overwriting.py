"""Which files `relight` may replace: its earlier results of the same photo, and never an input."""

import hashlib
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from relightlab.errors import RelightError
from relightlab.imaging.arrays import Array
from relightlab.imaging.encoders import SOFTWARE, read_software
from relightlab.photos.animations import Animation
from relightlab.photos.video import Video
from relightlab.utils.files import file_digest, read_json


def source_tag(source: Path | Array) -> str:
    """The software tag of a photo's or video's results. It goes by content, since cameras reuse their file names."""
    if isinstance(source, Path):
        return f"{SOFTWARE} {file_digest(source)[:16]}"
    return f"{SOFTWARE} {hashlib.sha256(np.asarray(source).tobytes()).hexdigest()[:16]}"


def identity(path: Path) -> tuple[int, int]:
    """The same for every name and link of one file."""
    status = path.stat() if path.exists() else path.lstat()
    return status.st_dev, status.st_ino


def check_outputs(
    outputs: Iterable[Path], inputs: set[tuple[int, int]], force: bool, source: Path | Array | None = None
) -> None:
    """`inputs` are identities. Without `force`, a file must have the tag of `source`, or the plain one for None."""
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
        if file.stat().st_size and _tag_of(file) != tag:
            raise RelightError(
                f"{path} exists, and is not an earlier result of {origin}. Write elsewhere, or replace it with "
                "--force."
            )


def _tag_of(path: Path) -> str | None:
    suffix = path.suffix.lower()
    try:
        if suffix in (".mp4", ".gif"):
            return (Video if suffix == ".mp4" else Animation)(path).comment
        if suffix == ".json":
            return content.get("software") if isinstance(content := read_json(path), dict) else None
        if suffix in (".obj", ".mtl"):
            with path.open(encoding="latin-1") as file:
                return file.readline(80).rstrip().removeprefix("# ")
        return read_software(path)
    except (RelightError, OSError):  # what cannot be read has no tag
        return None
