"""`relightlab data render`."""

from pathlib import Path
from typing import Annotated

import typer

from relightlab.cli.options import Overrides, Plugins, Preset


def command(
    out: Annotated[Path, typer.Option("--out", "-o", help="A new folder for the captures.")],
    overrides: Overrides = None,
    preset: Preset = None,
    plugins: Plugins = None,
) -> None:
    """Write a data set, by default the virtual stage, as a folder of captures."""
    from relightlab.capture import export
    from relightlab.config.experiment import DEFAULT_PRESET, dataset_from
    from relightlab.registry import Registry

    dataset = dataset_from(overrides or [], Registry(plugins or []), preset or DEFAULT_PRESET)
    print(f"{export(dataset, out)} captures: {out}")
