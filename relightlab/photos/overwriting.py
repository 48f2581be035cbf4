"""Which files `relight` may replace: its own earlier results, and never an input."""

from collections.abc import Iterable
from pathlib import Path

from relightlab.errors import RelightError
from relightlab.files import read_json
from relightlab.imaging.encoders import SOFTWARE, is_signed
from relightlab.photos.mesh import SIGNATURE
from relightlab.photos.video import MOVIE_SUFFIXES, is_signed_movie


def identity(path: Path) -> tuple[int, int]:
    """The same for every name and link of one file."""
    status = path.stat() if path.exists() else path.lstat()
    return status.st_dev, status.st_ino


def check_outputs(outputs: Iterable[Path], inputs: set[tuple[int, int]], force: bool) -> None:
    """`inputs` are identities. `force` also gives up files that lack the software tag."""
    # Resolved first: new/../photo.png does not exist until `new` is made.
    existing = {path: path.resolve() for path in outputs if path.resolve().exists()}
    for path, file in existing.items():
        if identity(file) in inputs:
            raise RelightError(f"{path} is one of the inputs, which are never overwritten. Write elsewhere.")
        if not file.is_file():
            raise RelightError(f"{path} exists and is not a file. Write elsewhere.")
    for path, file in existing.items():
        if not (force or file.stat().st_size == 0 or _is_result(file)):
            raise RelightError(
                f"{path} exists, and is not an earlier result of `relight`. Write elsewhere, or replace it "
                "with --force."
            )


def _is_result(path: Path) -> bool:
    suffix = path.suffix.lower()
    try:
        if suffix in MOVIE_SUFFIXES:
            return is_signed_movie(path)
        if suffix == ".json":
            return isinstance(content := read_json(path), dict) and content.get("software") == SOFTWARE
        if suffix in (".obj", ".mtl"):
            with path.open("rb") as file:
                return file.readline(80).rstrip() == SIGNATURE.encode()
        return is_signed(path)
    except (RelightError, OSError):  # what cannot be read has no tag
        return False
