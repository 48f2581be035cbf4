"""A copy of a run that gives the same images and scores, and says nothing of its machine, maker or subjects."""

import csv
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from torch import Tensor

from relightlab.errors import RelightError
from relightlab.runs.folder import Run
from relightlab.runs.redacted import NAMING_COLUMNS, Redaction
from relightlab.utils.files import csv_text, write_json, write_text

#: No face shows in so few pixels.
_HARMLESS_SIDE = 8


def write_anonymous(run: Run, folder: Path, redaction: Redaction) -> Run:
    """Write the copy. The weights go as they are, so call `refuse_stored_pictures` first."""
    results = redaction.results(run)
    write_json(folder / "run.json", redaction.record(run))
    copy = Run(folder)
    copy.save_config(redaction.config(run))
    copy.save_weights(run.weights())
    if run.log.is_file():
        write_text(copy.log, _numbers_of(run.log))
    for split in sorted(results.keys() & {"val", "test"}):
        name = f"scores_{split}.csv"
        write_text(folder / name, _table(run.path / name, redaction, run.results[split]["protocol"]))
    write_json(folder / "results.json", results)
    return copy


def refuse_stored_pictures(run: Run, option: str) -> None:
    """Refuse to share weights that hold images. `option` is what the user can pass to share them all the same."""
    for name in (name for name, weight in run.weights().items() if _is_image(name, weight)):
        raise RelightError(
            f"The weight `{name}` in {run.path} holds images, which may show the people that it was "
            f"trained on. Pass {option} if they may be shared."
        )


def _is_image(name: str, weight: Tensor) -> bool:
    """Whether it has the shape of colour images or of a batch of grey ones, and is no convolution's kernel."""
    match weight.shape:
        case (*_, 3, height, width) | (*_, height, width, 3) | (*_, _, 1, height, width):
            return min(height, width) > _HARMLESS_SIDE and not name.endswith((".weight", ".weight_orig"))
    return False


def _numbers_of(log: Path) -> str:
    """Return the log with its numbers alone, since a plugin's listener may have written text there."""
    try:
        lines = [
            {key: value for key, value in json.loads(line).items() if isinstance(value, int | float | None)}
            for line in log.read_bytes().splitlines()
        ]
    except (ValueError, AttributeError) as error:
        raise RelightError(f"{log} is damaged ({error}). Restore it, or remove it.") from error
    return "".join(json.dumps(line) + "\n" for line in lines)


def _table(path: Path, redaction: Redaction, protocol: Mapping[str, Any]) -> str:
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            rows = [redaction.pair(row, protocol) for row in csv.DictReader(file)]
        cells = [
            [text if key in NAMING_COLUMNS else float(text) for key, text in row.items()] for row in rows
        ]
        return csv_text([list(rows[0]), *cells])
    except (OSError, IndexError, TypeError, ValueError, csv.Error) as error:
        raise RelightError(f"{path} cannot be read ({error!r}). Restore it from a copy.") from error
