"""`relightlab data calibrate`."""

import math
from pathlib import Path
from typing import Annotated, Literal

import typer

from relightlab.cli.options import Plugins
from relightlab.errors import RelightError


def command(
    folder: Annotated[Path, typer.Argument(metavar="FOLDER", help="A chrome sphere's frames, one a lamp.")],
    out: Annotated[
        Path | None, typer.Option("--out", "-o", help="A new CSV file; by default, print.")
    ] = None,
    mask: Annotated[Path | None, typer.Option(help="The sphere's mask; by default FOLDER/*mask.*.")] = None,
    circle: Annotated[
        str | None, typer.Option(metavar="X,Y,RADIUS", help="The sphere in pixels from the top left.")
    ] = None,
    encoding: Annotated[Literal["auto", "linear", "srgb"], typer.Option(help="As data.encoding.")] = "auto",
    names: Annotated[
        bool, typer.Option("--names", help="Name the frames, for a sphere that stands beside the subject.")
    ] = False,
    plugins: Plugins = None,
) -> None:
    """Make a light table, directions and intensities, from a chrome sphere."""
    from relightlab.capture.chrome import Circle, calibrate_folder
    from relightlab.capture.filenames import short_list
    from relightlab.capture.tables import light_table_text
    from relightlab.console import say
    from relightlab.files import write_text

    if out and out.exists():
        raise RelightError(f"{out} already exists. Choose a new file with -o.")
    if circle and mask:
        raise RelightError("--circle and --mask both place the sphere. Give one.")
    found = calibrate_folder(folder, Circle(*_three_numbers(circle)) if circle else mask, encoding)
    lights = found.directions
    if found.clipped:
        say(
            f"The highlight is clipped in {short_list(found.clipped)}, so all intensities are 1. Expose less."
        )
    else:
        lights = lights * found.intensities[:, None]
    table = light_table_text(lights, found.names, "name" if names else "source")
    if out is None:
        print(table, end="")
        return
    out.parent.mkdir(parents=True, exist_ok=True)
    write_text(out, table)
    print(f"{len(lights)} lights: {out}")


def _three_numbers(text: str) -> tuple[float, float, float]:
    try:
        x, y, radius = map(float, text.split(","))
    except ValueError:
        x = y = radius = math.nan
    if not (math.isfinite(x + y + radius) and radius >= 2):
        raise RelightError(
            f"--circle is {text}. Give the centre and the radius in pixels, such as 250,148,119."
        )
    return x, y, radius
