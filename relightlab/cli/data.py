"""`relightlab data`: the commands for captures."""

import json
import math
from itertools import count
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from relightlab.cli.options import AsJson, Overrides, Plugins, Preset, parse_numbers
from relightlab.console import say
from relightlab.errors import RelightError
from relightlab.utils.files import write_text
from relightlab.utils.shell import command_line

app = typer.Typer(help="Check, calibrate, decompose and export captures.", no_args_is_help=True)

Folder = Annotated[
    Path, typer.Argument(metavar="FOLDER", help="One capture's folder, or a folder of captures.")
]
Only = Annotated[
    str, typer.Option(metavar="PATTERN", help="Only these subjects or captures, such as 'anna/*'.")
]


@app.command()
def check(
    folder: Folder,
    overrides: Overrides = None,
    out: Annotated[
        Path | None, typer.Option("--out", "-o", help="A new folder for the sheets; by default check-N.")
    ] = None,
    only: Only = "*",
    as_json: AsJson = False,
    plugins: Plugins = None,
) -> None:
    """Find mirrored or misordered lights and a wrong gamma, and draw contact sheets. Exits 1 on a fault.

    A sheet shows each frame beside a ball under the same light. The dot on the ball marks the light's direction, and a
    ring marks a light behind the subject. data.type=NAME reads any other dataset that has a data.root.
    """
    from relightlab.capture.check import check_captures
    from relightlab.config.capture_folder import open_folder

    dataset, captures = open_folder(folder, overrides or (), plugins or (), only, size=128)
    out = out or next(path for number in count(1) if not (path := Path(f"check-{number}")).exists())
    result = check_captures(dataset, captures, out)
    if as_json:
        print(json.dumps(result))
    else:
        print(*(line for report in result["captures"] for line in _report_lines(report)), sep="\n")
        subjects = len({capture.subject for capture in captures})
        print(
            f"Read as data.type={dataset.name}. "
            f"Subjects: {subjects}; captures: {len(captures)}; faulty: {result['faulty']}."
        )
        print(f"Contact sheets: {out}")
    if result["faulty"]:
        raise typer.Exit(1)


def _report_lines(report: dict[str, Any]) -> list[str]:
    facts = []
    if "frames" in report:
        facts = [f"{report['frames']} frames" + (f" with {', '.join(report['has'])}" * bool(report["has"]))]
        if report["unexplained"] is not None:
            facts.append(f"a Lambertian fit explains {max(0, 1 - report['unexplained']):.0%}")
        elif not report["faults"]:
            facts.append("too few lights or lit pixels to judge")
    return [
        f"{report['name']}: {'; '.join(facts)}".rstrip(),
        *(f"  FAULT {fault['message']}" for fault in report["faults"]),
        *(f"  note  {remark['message']}" for remark in report["remarks"]),
    ]


@app.command()
def stereo(
    folder: Folder,
    out: Annotated[Path, typer.Option("--out", "-o", help="A new folder for the results.")],
    overrides: Overrides = None,
    only: Only = "*",
    as_json: AsJson = False,
    plugins: Plugins = None,
) -> None:
    """Write albedo, normals and residuals by photometric stereo. data.stereo chooses the fit.

    Each is written as EXR with true values and as PNG for viewing, and several captures get a folder each. Frames in
    the folder layout are shrunk to 512 px unless data.size says more. Where the true normals are there, it prints the
    mean angle to them under the mask, as normal_error_degrees with --json.
    """
    from relightlab.capture.decomposition import decompose_captures
    from relightlab.config.capture_folder import open_folder

    result = decompose_captures(*open_folder(folder, overrides or (), plugins or (), only, size=512), out)
    if as_json:
        print(json.dumps(result))
        return
    for name, score in result["captures"].items():
        error = score.get("normal_error_degrees")
        truth = "" if error is None else f", normals {error:.2f}° from the ground truth"
        print(f"{name}: mean absolute residual {score['residual']:.4f}{truth}")
    print(f"Results: {out}")


@app.command()
def calibrate(
    folder: Annotated[
        Path, typer.Argument(metavar="FOLDER", help="A chrome sphere's frames, one for each light.")
    ],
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
    """Make a light table, directions and intensities, from a chrome sphere.

    The table is in the frames' natural order. If any highlight is clipped, all intensities are 1, and it says so.
    """
    from relightlab.capture.chrome import Circle, calibrate_folder
    from relightlab.capture.filenames import short_list
    from relightlab.capture.tables import light_table_text

    if out and out.exists():
        raise RelightError(f"{out} already exists. Choose a new file with -o.")
    if circle and mask:
        raise RelightError("--circle and --mask both place the sphere. Give one.")
    numbers = parse_numbers(circle or None, "--circle", "X,Y,RADIUS")
    if numbers and not (math.isfinite(sum(numbers)) and numbers[2] >= 2):
        raise RelightError(
            f"--circle is {circle}. Give the centre and the radius in pixels, such as 250,148,119."
        )
    found = calibrate_folder(folder, Circle(*numbers) if numbers else mask, encoding)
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


@app.command()
def render(
    out: Annotated[Path, typer.Option("--out", "-o", help="A new folder for the captures.")],
    overrides: Overrides = None,
    preset: Preset = None,
    plugins: Plugins = None,
) -> None:
    """Write a dataset, by default the virtual stage, as a folder of captures.

    It holds float EXR frames, masks, ground truth, groups and the split. Read back at the same data.size and
    data.margin, it gives the same pairs. At another size, images are resized, but ground truth that counts in pixels
    is not.
    """
    from relightlab.capture import export
    from relightlab.config.experiment import DEFAULT_PRESET, dataset_from
    from relightlab.registry import Registry

    dataset = dataset_from(overrides or [], Registry(plugins or []), preset or DEFAULT_PRESET)
    print(f"{export(dataset, out)} captures: {out}")


@app.command()
def pairs(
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
        f"Save each prediction under its input's name, then: relightlab score FOLDER {command_line(*arguments)}"
    )
