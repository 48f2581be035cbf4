"""Writing a relit photo with its original's metadata, and the software tag by which a result is known again."""

import hashlib
import re
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from torch import Tensor

from relightlab.errors import RelightError
from relightlab.imaging.arrays import Array
from relightlab.imaging.colour import fit_highlights
from relightlab.imaging.decoders import Header, open_image, read_header
from relightlab.imaging.encoders import SOFTWARE
from relightlab.imaging.exif import read_exif
from relightlab.imaging.images import FLOAT_SUFFIXES, Encoding, stored_bits, write_bands
from relightlab.imaging.movies import MOVIE_SUFFIXES, open_movie
from relightlab.utils.files import file_digest, read_json

#: What a relit photo can be written as.
STILL_SUFFIXES = (".png", ".jpg", ".jpeg", ".webp", ".bmp", *FLOAT_SUFFIXES)


def write_result(
    path: Path,
    bands: Iterable[Tensor],
    alpha: Tensor | None,
    original: Path | Array,
    tag: str,
    encoding: Encoding = "auto",
    keep_location: bool = False,
) -> None:
    """Write linear bands (3, rows, W), from the top down, with the depth, profile and EXIF data of the `original`.

    A format of integers gets its highlights rolled off.
    """
    header = read_header(original) if isinstance(original, Path) else Header(is_8_bit=False, is_integer=False)
    bits = stored_bits(path, 8 if header.is_8_bit else 16 if header.is_integer else 32)
    is_display_profile = (header.profile or b"")[12:20] == b"mntrRGB "
    write_bands(
        path,
        bands if bits == 32 else map(fit_highlights, bands),
        bits,
        alpha=alpha,
        profile=header.profile if is_display_profile and header.is_8_bit and encoding == "auto" else None,
        exif=read_exif(original, keep_location),
        signed=tag,
    )


def source_tag(original: Path | Array) -> str:
    """The software tag of a photo's or video's results. It goes by content, since cameras reuse their file names."""
    if isinstance(original, Path):
        return f"{SOFTWARE} {file_digest(original)[:16]}"
    return f"{SOFTWARE} {hashlib.sha256(np.asarray(original).tobytes()).hexdigest()[:16]}"


def read_tag(path: Path) -> str:
    """The software tag of any file that `relight` writes, or "" if it has none or cannot be read."""
    suffix = path.suffix.lower()
    try:
        if suffix in MOVIE_SUFFIXES:
            return open_movie(path).comment
        if suffix == ".json":
            return str(content.get("software", "")) if isinstance(content := read_json(path), dict) else ""
        if suffix in (".bmp", ".hdr", ".obj", ".mtl"):  # these have it as a line of text
            found = re.search(rb"(?:SOFTWARE=|\A# )(.*)\n", path.read_bytes())
            return found[1].decode(errors="replace") if found else ""
        with open_image(path) as file:
            return file.spec().get_string_attribute("Software")
    except (RelightError, OSError):
        return ""
