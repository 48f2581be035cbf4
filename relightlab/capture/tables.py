"""Light tables: CSV or text, RTI `.lp`, and `.npy`."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from relightlab.capture.columns import RGB, XYZ, Columns, by_position, read_columns
from relightlab.errors import RelightError
from relightlab.physics import direction
from relightlab.utils.files import csv_text

MAX_TABLE_BYTES = 2_000_000


@dataclass(frozen=True)
class LightTable:
    r"""K lights as `read_light_table` finds them in a file: in the file's own axes, and of any length.

    Example:
        >>> from pathlib import Path
        >>> from relightlab.capture import read_light_table
        >>> _ = Path("lights.csv").write_text("x,y,z,intensity\n0,0,2,0.5\n")
        >>> table = read_light_table(Path("lights.csv"))
        >>> len(table), table.vectors.tolist(), table.colours.tolist()
        (1, [[0.0, 0.0, 2.0]], [[0.5, 0.5, 0.5]])
    """

    path: Path
    vectors: Tensor  # (K, 3), directions or positions
    colours: Tensor  # (K, 3), intensity × colour
    #: Each light's frame, without its folders; empty where the table has no names.
    names: tuple[str, ...]
    #: The columns that count, by meaning, as the file spells them: the same on every machine.
    numbers: dict[str, list[float]]
    #: Each light's running number; empty where the table has none.
    index: list[int]

    def __len__(self) -> int:
        return len(self.vectors)


def read_light_table(path: Path) -> LightTable:
    r"""Read a table that gives each light as x, y and z, or as an azimuth and an elevation.

    Args:
        path: A delimited text such as CSV, an RTI .lp file or a .npy array, of at most 2 MB.

    Returns:
        The lights, with their intensities, colours and frames' names where the table has them.

    Example:
        >>> from pathlib import Path
        >>> from relightlab.capture import read_light_table
        >>> _ = Path("lights.csv").write_text("name,azimuth,elevation\nfront.png,0,0\n")
        >>> table = read_light_table(Path("lights.csv"))
        >>> table.names, table.vectors.tolist()
        (('front.png',), [[0.0, 0.0, 1.0]])
    """
    try:
        if path.stat().st_size > MAX_TABLE_BYTES:
            raise RelightError(
                f"{path} is past a light table's limit of {MAX_TABLE_BYTES:,} bytes. Shorten it."
            )
        columns = _read_array(path) if path.suffix.lower() == ".npy" else read_columns(path)
    except OSError as error:
        raise RelightError(
            f"{path} cannot be read ({error.strerror}). Check the light table's path."
        ) from error
    values = {name: torch.tensor(column, dtype=torch.float32) for name, column in columns.values.items()}

    def refuse(faulty: Tensor, problem: str) -> None:
        if faulty.any():
            raise RelightError(f"{path}, {columns.places[int(faulty.nonzero()[0])]}: {problem}")

    refuse(
        ~torch.stack(list(values.values())).square().isfinite().all(0), "a number is too large. Correct it."
    )
    if "x" in values:
        vectors = torch.stack([values[axis] for axis in XYZ], dim=1)
    else:
        refuse(values["elevation"].abs() > 90.001, "the elevation is past ±90°. Measure it from the horizon.")
        vectors = direction(values["azimuth"], values["elevation"])
    refuse(vectors.norm(dim=1) == 0, "the direction is 0, 0, 0. Correct it, or remove the light.")
    ones = torch.ones(len(vectors))
    factors = torch.stack([values.get(name, ones) for name in ("intensity", *RGB)], dim=1)
    refuse((factors <= 0).any(1), "an intensity or colour is not above 0. Correct it, or remove the light.")
    names = tuple(name.replace("\\", "/").rpartition("/")[2] for name in columns.names)
    if any(names):
        refuse(torch.tensor(["\ufffd" in name for name in names]), "the name is garbled. Save as UTF-8.")
        refuse(torch.tensor([not name for name in names]), "the name is empty. Name every frame, or none.")
    numbers = {
        name: (column + 0.0).tolist()  # the sum turns -0 into 0
        for name, column in columns.values.items()
        if name not in ("intensity", *RGB) or (column != 1).any()
    }
    colours = factors[:, :1] * factors[:, 1:]
    return LightTable(path, vectors, colours, names if any(names) else (), numbers, columns.index)


def light_table_text(lights: Tensor, labels: Sequence[str], label_column: str = "name") -> str:
    """Write lights (K, 3), each its direction times its intensity, as the text of a CSV file."""
    intensities = lights.double().norm(dim=1, keepdim=True)
    # As many digits as float32 holds, so that an intensity of 1 is written as 1.
    values = torch.cat([lights / intensities, intensities], dim=1).tolist()
    rows = [
        [label, *(float(f"{value:.7g}") for value in row)] for label, row in zip(labels, values, strict=True)
    ]
    return csv_text([[label_column, *XYZ, "intensity"], *rows])


def _read_array(path: Path) -> Columns:
    try:
        table = np.array(np.lib.format.open_memmap(path, mode="r")).astype(np.float64, casting="same_kind")
    except (ValueError, TypeError, OverflowError) as error:
        raise RelightError(
            f"{path} is not an array of numbers ({error}). Save it with numpy.save."
        ) from error
    if table.ndim != 2 or not table.size or table.shape[1] > 7:
        raise RelightError(f"{path} has shape {table.shape}. Save one row a light, such as (K, 3).")
    places = [f"row {index}" for index in range(len(table))]
    if not np.isfinite(table).all():
        raise RelightError(f"{path} holds NaN or infinity. Correct it.")
    return by_position(path, table, places)
