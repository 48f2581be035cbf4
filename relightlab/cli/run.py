"""relightlab run"""

from pathlib import Path
from typing import Annotated

import typer

import relightlab
from relightlab.cli.options import Overrides, Plugins, Preset
from relightlab.cli.output import is_main, print_run


def command(
    experiment: Annotated[str, typer.Argument(help="A YAML file, or a shipped one such as ours_dssim.")],
    overrides: Overrides = None,
    preset: Preset = None,
    out: Annotated[
        Path | None, typer.Option(help="A new folder for the run; by default under runs/.")
    ] = None,
    plugins: Plugins = None,
) -> None:
    """Train an experiment, score it and write its report."""
    run = relightlab.run(experiment, overrides or (), out=out, preset=preset, plugins=plugins or ())
    if is_main():
        print_run(run)
