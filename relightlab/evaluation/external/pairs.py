"""The call behind `relightlab data pairs`."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import torch

from relightlab.console import progress
from relightlab.data.pairs import scoring_batch
from relightlab.errors import RelightError, suggest
from relightlab.evaluation.external.task import Task
from relightlab.files import csv_text, write_text
from relightlab.imaging.images import write_image
from relightlab.physics.lights import angles
from relightlab.registry import Plugin, Registry
from relightlab.runs.folder import check_free

_FORMATS = ("exr", "tif", "png")
_LIGHTS = ("source", "target")


def write_pairs(
    out: Path,
    overrides: Sequence[str] = (),
    *,
    split: str = "test",
    format: str = "exr",
    preset: str | None = None,
    plugins: Iterable[Plugin] = (),
) -> int:
    """Write what a model is given, and nothing else: inputs/ and pairs.csv. Returns the count."""
    if format not in _FORMATS:
        raise RelightError(f"Inputs cannot be written as `{format}`. {suggest(format, _FORMATS)}")
    check_free(out)
    task = Task(overrides, split, Registry(plugins), preset)
    (out / "inputs").mkdir(parents=True)
    columns = [f"{light}_{part}" for light in _LIGHTS for part in ("x", "y", "z", "azimuth", "elevation")]
    rows: list[list[str | float]] = [["name", "input", *columns]]
    with progress("Writing", len(task.pairs)) as advance:
        for pair in sorted(task.pairs, key=task.name):
            inputs = scoring_batch([pair], task.data.dataset.config).inputs
            file = f"inputs/{task.name(pair)}.{format}"
            write_image(out / file, inputs["source_image"][0])
            lights = [inputs[f"{light}_light"][0] for light in _LIGHTS]
            numbers = torch.cat([torch.cat([light, torch.stack(angles(light))]) for light in lights])
            rows.append([task.name(pair), file, *(float(f"{number:.9g}") for number in numbers.tolist())])
            advance()
    write_text(out / "pairs.csv", csv_text(rows))
    return len(task.pairs)
