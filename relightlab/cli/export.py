"""relightlab export"""

from pathlib import Path
from typing import Annotated

from typer import Option

import relightlab
from relightlab.cli.options import Overrides, Plugins, RunFolder


def command(
    run: RunFolder,
    out: Annotated[Path, Option("--out", "-o", metavar="FILE", help="The .onnx file.")],
    overrides: Overrides = None,
    size: Annotated[
        int | None, Option(help="The height in pixels of its images. By default it is as in training.")
    ] = None,
    force: Annotated[
        bool, Option("--force", help="Also replace a file that is not an earlier export.")
    ] = False,
    pictures: Annotated[
        bool, Option("--pictures", help="Also export weights that are images, which may show people.")
    ] = False,
    plugins: Plugins = None,
) -> None:
    """Write a run's model as an ONNX file."""
    print(
        relightlab.export(
            run, out, overrides or (), size=size, force=force, pictures=pictures, plugins=plugins or ()
        )
    )
