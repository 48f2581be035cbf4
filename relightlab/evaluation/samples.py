"""The sample pairs that a run folder keeps as images, so that comparing runs needs neither data nor code.

`samples_SPLIT.png` is a grid of equal tiles. `samples_SPLIT.json` names its `rows` and columns (`pairs`).
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from relightlab.data.pairs import Pair
from relightlab.errors import RelightError
from relightlab.imaging.encoders import save_pixels
from relightlab.utils.files import read_json, write_json

ROWS = ("input", "truth", "result", "error")
_MAX_SIDE = 256


@dataclass(frozen=True)
class Samples:
    #: The `capture`, `source` and `target` of each pair.
    pairs: list[dict[str, str]]
    #: For each of ROWS, one sRGB image (H, W, 3) per pair.
    pictures: dict[str, list[np.ndarray]]


def write_samples(folder: Path, split: str, pairs: Sequence[Pair], images: Mapping[str, np.ndarray]) -> None:
    names = [
        {"capture": pair.entry.capture.name, "source": pair.source_name, "target": pair.target_name}
        for pair in pairs
    ]
    write_grid(folder, split, Samples(names, {row: [_thumbnail(one) for one in images[row]] for row in ROWS}))


def write_grid(folder: Path, split: str, samples: Samples) -> None:
    save_pixels(
        folder / f"samples_{split}.png", np.vstack([np.hstack(samples.pictures[row]) for row in ROWS])
    )
    write_json(folder / f"samples_{split}.json", {"rows": ROWS, "pairs": samples.pairs})


def read_samples(folder: Path, split: str) -> Samples | None:
    """None where the images have been removed, as they may be before a run is shared."""
    path = folder / f"samples_{split}.png"
    if not path.is_file():
        return None
    index = read_json(path.with_suffix(".json"))
    try:
        with Image.open(path, formats=["PNG"]) as image:
            rows = np.vsplit(np.asarray(image.convert("RGB")), len(index["rows"]))
        tiles = dict(zip(index["rows"], (np.hsplit(row, len(index["pairs"])) for row in rows), strict=True))
        return Samples(index["pairs"], {row: tiles[row] for row in ROWS})
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise RelightError(f"{path} is damaged ({error}). Restore it from a copy, or remove it.") from error


def _thumbnail(pixels: np.ndarray) -> np.ndarray:
    image = Image.fromarray(pixels)
    image.thumbnail((_MAX_SIDE, _MAX_SIDE))
    return np.asarray(image)
