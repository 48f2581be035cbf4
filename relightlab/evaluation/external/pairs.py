"""The call behind `relightlab data pairs`."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import torch

from relightlab.console import progress
from relightlab.data.pairs import scoring_batch
from relightlab.errors import RelightError, suggest
from relightlab.evaluation.external.task import Task
from relightlab.imaging.envmaps import REFERENCE_SIZE
from relightlab.imaging.images import write_image
from relightlab.interfaces.layers import Layers
from relightlab.physics import lighting_to_envmap
from relightlab.physics.light_sets import coloured
from relightlab.physics.lights import angles
from relightlab.registry import Plugin, Registry
from relightlab.runs.folder import check_free
from relightlab.utils.files import csv_text, write_text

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
    """Write what a model is given, and nothing else: inputs/, pairs.csv and any targets/. Returns the count."""
    if format not in _FORMATS:
        raise RelightError(f"Inputs cannot be written as `{format}`. {suggest(format, _FORMATS)}")
    check_free(out)
    task = Task.usual(overrides, split, Registry(plugins), preset)
    pairs = sorted(task.pairs, key=task.name)
    (out / "inputs").mkdir(parents=True)
    columns = [f"{light}_{part}" for light in _LIGHTS for part in ("x", "y", "z", "azimuth", "elevation")]
    if task.data.scored_maps:
        (out / "targets").mkdir()
        columns += ["lamps", "envmap"]
    rows: list[list[str | float]] = [["name", "input", *columns]]
    with progress("Writing", len(pairs)) as advance:
        for pair in pairs:
            inputs = scoring_batch([pair], task.data.dataset.config).inputs
            file = f"inputs/{task.name(pair)}.{format}"
            write_image(out / file, inputs["source_image"][0])
            lights = [inputs[f"{light}_light"][0] for light in _LIGHTS]
            numbers = torch.cat([torch.cat([light, torch.stack(angles(light))]) for light in lights])
            files = _write_target(out, task.name(pair), inputs) if task.data.scored_maps else []
            rows.append([task.name(pair), file, *_exact(numbers), *files])
            advance()
    write_text(out / "pairs.csv", csv_text(rows))
    return len(pairs)


def _write_target(out: Path, name: str, inputs: Layers) -> list[str]:
    """Write the lights of a pair's ground truth, as a table and as an environment map. Returns the two files."""
    lamps, colours = inputs["target_lamps"], inputs["target_colours"]
    table, envmap = f"targets/{name}.csv", f"targets/{name}.exr"
    lit = torch.cat([lamps[0], colours[0]], dim=1)[colours[0].any(1)]
    write_text(out / table, csv_text([["x", "y", "z", "red", "green", "blue"], *map(_exact, lit)]))
    write_image(out / envmap, lighting_to_envmap(coloured(lamps, colours), REFERENCE_SIZE)[0])
    return [table, envmap]


def _exact(numbers: torch.Tensor) -> list[float]:
    return [float(f"{number:.9g}") for number in numbers.tolist()]
