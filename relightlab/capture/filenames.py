"""File names: their natural order, patterns in any letter case, and matching them with a light table."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from urllib.parse import quote

from relightlab.capture.tables import LightTable
from relightlab.errors import RelightError
from relightlab.imaging.decoders import HEIC_SUFFIXES, open_array

_USUAL_SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".pgm", ".ppm", ".pfm", ".exr", ".hdr", ".avif")
#: Often found beside a folder's images: the originals that they were made from, or other data.
_SIDECAR_SUFFIXES = (*HEIC_SUFFIXES, ".npy")
IMAGE_SUFFIXES = (*_USUAL_SUFFIXES, *_SIDECAR_SUFFIXES)
#: An array with a shorter side is a table, such as lights.npy.
_SMALLEST_ARRAY = 8
_SYSTEM_FOLDERS = ("__macosx", "@eadir", "$recycle.bin", "system volume information", "lost+found")


class NoCapture(RelightError):
    """A folder's images have nothing to do with any light table."""


def casefold(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def natural_key(name: str) -> list[str | int]:
    """A sort key that puts 2 before 10."""
    return [int(part) if i % 2 else part for i, part in enumerate(re.split(r"(\d+)", casefold(name)))]


def list_folder(folder: Path) -> list[Path]:
    """List a folder in natural order, in which 2 comes before 10.

    Args:
        folder: The folder. It is an error if it cannot be read.

    Returns:
        Its files and folders, without hidden ones and those that operating systems add.

    Example:
        >>> from pathlib import Path
        >>> from relightlab.capture import list_folder
        >>> [path.name for path in list_folder(Path("CroppedYale"))]
        ['yaleB01', 'yaleB02', 'yaleB04', 'yaleB09']
    """
    try:
        found = [p for p in folder.iterdir() if p.name[0] != "." and casefold(p.name) not in _SYSTEM_FOLDERS]
    except OSError as error:
        raise RelightError(
            f"{folder} cannot be listed ({error.strerror}). Give a readable folder."
        ) from error
    return sorted(found, key=lambda path: (natural_key(path.stem), path.name))


def image_files(paths: Sequence[Path]) -> list[Path]:
    """Pick the image files from a folder's paths, by their extensions.

    HEIC and .npy files count only where they outnumber the other images, since they are often originals or other data.

    Args:
        paths: What a folder holds, as from `list_folder`.

    Returns:
        The images among them, in the same order.

    Example:
        >>> from pathlib import Path
        >>> from relightlab.capture import image_files
        >>> [path.name for path in image_files([Path("1.jpg"), Path("1.heic"), Path("lights.csv")])]
        ['1.jpg']
    """
    found = [path for path in paths if path.suffix.lower() in IMAGE_SUFFIXES and not path.is_dir()]
    usual = [path for path in found if path.suffix.lower() in _USUAL_SUFFIXES]
    if len(found) > 2 * len(usual):
        found = [path for path in found if not _is_other_array(path)]
    return found if len(found) > 2 * len(usual) else usual


def _is_other_array(path: Path) -> bool:
    try:
        return path.suffix.lower() == ".npy" and min(open_array(path).shape[:2]) < _SMALLEST_ARRAY
    except RelightError:  # a frame that is damaged is then missed by its light
        return True


def match_pattern(paths: Sequence[Path], pattern: str) -> list[Path]:
    return [path for path in paths if fnmatchcase(casefold(path.name), casefold(pattern))]


def safe_file_name(text: str) -> str:
    """Turn `text` into one visible, portable path component, which no spreadsheet takes for a formula."""
    name = re.sub(r"[^\w.+ -]", lambda match: quote(match[0], safe=""), text)
    return re.sub(r"^[.+ -]|[. ]$", lambda match: f"%{ord(match[0]):02X}", name) or "_"


def distinct_file_names(texts: Sequence[str], taken: Sequence[str] = ()) -> list[str]:
    """Make a `safe_file_name` of each, and number them if any clashes with another or `taken`, in any case."""
    names = [safe_file_name(text) for text in texts]
    if len({casefold(name) for name in (*names, *taken)}) == len(names) + len(taken):
        return names
    return [f"{index:03d}_{name}" for index, name in enumerate(names)]


def short_list(names: Sequence[str]) -> str:
    return ", ".join(names[:4]) + (f" and {len(names) - 4} more" if len(names) > 4 else "")


def match_by_name(table: LightTable, images: Sequence[Path], folder: Path) -> list[Path]:
    """Find each light's frame: by its whole name, else without the extension, else by the name's last number."""

    def index(key: Callable[[Path], str]) -> dict[str, list[Path]]:
        found: dict[str, list[Path]] = {}
        for path in images:
            found.setdefault(casefold(key(path)), []).append(path)
        return found

    whole, stems = index(lambda path: path.name), index(lambda path: path.stem)
    numbers = index(lambda path: str(int(end[0])) if (end := re.search(r"\d+$", path.stem)) else "")
    frames: dict[Path, str] = {}
    missing = []
    for name in table.names:
        key = casefold(name)
        found = whole.get(key) or stems.get(key) or stems.get(key.rpartition(".")[0])
        found = found or (numbers.get(str(int(key))) if key.isdecimal() else None)
        if not found:
            missing.append(name)
        elif len(found) > 1:
            raise RelightError(
                f"{table.path} names {name}, which fits {short_list([path.name for path in found])} in {folder}. "
                "Write the whole file name."
            )
        elif found[0] in frames:
            raise RelightError(f"{table.path} gives {found[0].name} two lights. Remove one.")
        else:
            frames[found[0]] = name
    if missing:
        raise (RelightError if frames else NoCapture)(
            f"{table.path} has {len(table)} lights, but {folder} holds {len(frames)} of their frames: "
            f"it lacks {short_list(missing)}. Add them, remove their lines, or ignore names with data.match=order."
        )
    return list(frames)
