"""`relightlab data pairs`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from relightlab.cli.options import Overrides, Plugins, Preset


def command(
    out: Annotated[Path, typer.Option("--out", "-o", help="A new folder for the pairs.")],
    overrides: Overrides = None,
    split: Annotated[str, typer.Option(help="val or test.")] = "test",
    format: Annotated[
        str, typer.Option(help="exr or tif (linear floats, exact), or png (8-bit sRGB).")
    ] = "exr",
    preset: Preset = None,
    plugins: Plugins = None,
) -> None:
    """Write a split's inputs and lights, for a method outside the library."""
    from relightlab.evaluation.external.pairs import write_pairs

    count = write_pairs(
        out, overrides or (), split=split, format=format, preset=preset, plugins=plugins or ()
    )
    arguments = [*(overrides or ()), "--split", split, *(["--preset", preset] if preset else [])]
    arguments += [f"--plugin={plugin}" for plugin in plugins or ()]
    print(f"{count} pairs: {out / 'pairs.csv'}")
    print(
        f"Save each prediction under its input's name, then: relightlab score FOLDER {shlex.join(arguments)}"
    )
