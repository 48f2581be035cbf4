"""The command that draws a figure."""

from pathlib import Path
from typing import Annotated, Literal

import typer

import relightlab
from relightlab.cli.options import Plugins, SharedSplit, parse_numbers, split_overrides
from relightlab.console import say
from relightlab.errors import RelightError
from relightlab.utils.shell import command_line


def command(
    arguments: Annotated[
        list[str],
        typer.Argument(
            metavar="RUN_OR_DIR... [KEY=VALUE]...",
            help="Runs, or folders of runs, and where their data now lies, such as data.root=FOLDER.",
        ),
    ],
    out: Annotated[Path, typer.Option("--out", "-o", help="A new .pdf, .svg or .png file.")],
    rows: Annotated[
        list[str] | None,
        typer.Option("--row", metavar="NAME", help="Show only these rows, in this order; repeatable."),
    ] = None,
    pairs: Annotated[
        list[str] | None,
        typer.Option(
            "--pair",
            metavar="PAIR",
            help="best, median, worst, a pair's number, or CAPTURE:SOURCE:TARGET; repeatable. By default the median "
            "and the worst.",
        ),
    ] = None,
    split: SharedSplit = None,
    metric: Annotated[
        str | None, typer.Option(help="Ranks the pairs, and is printed under each result; by default dssim.")
    ] = None,
    by: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="The row whose scores rank the pairs; by default the mean of all that are shown.",
        ),
    ] = None,
    zoom: Annotated[
        list[str] | None,
        typer.Option(
            metavar="LEFT,TOP,WIDTH",
            help="The inset, in pixels: once, or once for each pair. By default where most detail is missed.",
        ),
    ] = None,
    no_zoom: Annotated[bool, typer.Option("--no-zoom", help="Leave out the insets.")] = False,
    no_errors: Annotated[bool, typer.Option("--no-errors", help="Leave out the error maps.")] = False,
    error_max: Annotated[
        float | None,
        typer.Option(help="The error at the end of the colour scale; by default as suits the errors."),
    ] = None,
    width: Annotated[
        str, typer.Option(help="single (3.25in), double (6.875in), or a length in in, cm, mm, pt or bp.")
    ] = "single",
    methods: Annotated[
        Literal["auto", "across", "down"], typer.Option(help="Whether the methods are columns or rows.")
    ] = "auto",
    labels: Annotated[
        list[str] | None,
        typer.Option("--label", metavar="NAME=TEXT", help="A row's text in the figure; repeatable."),
    ] = None,
    font: Annotated[str | None, typer.Option(help="An installed font; by default DejaVu Sans.")] = None,
    font_size: Annotated[float, typer.Option(help="In points.")] = 7,
    force: Annotated[bool, typer.Option("--force", help="Replace --out if it exists.")] = False,
    plugins: Plugins = None,
) -> None:
    """Draw a figure for a paper: each row of `compare` on the same pairs, with the input and the ground truth.

    It needs the runs' weights and their data. Each result has a zoomed inset, an error map and its score.
    """
    runs, overrides = split_overrides(arguments)
    boxes = [parse_numbers(text, "--zoom", "LEFT,TOP,WIDTH") or [] for text in zoom or ()]
    if boxes and no_zoom:
        raise RelightError("--zoom and --no-zoom contradict each other. Leave out one.")
    for text in (text for text in labels or () if "=" not in text):
        raise RelightError(f"--label takes NAME=TEXT, such as ours_dssim=Ours, not {text!r}.")
    shown = relightlab.figure(
        runs,
        overrides,
        out=out,
        rows=rows or (),
        pairs=pairs or ("median", "worst"),
        split=split,
        metric=metric,
        by=by,
        zoom=boxes or not no_zoom,
        errors=not no_errors,
        error_max=error_max,
        width=width,
        methods=methods,
        labels=dict(text.rsplit("=", 1) for text in labels or ()),
        font=font,
        font_size=font_size,
        force=force,
        plugins=plugins or (),
    )
    say(f"It shows: {command_line(*(word for name in shown for word in ('--pair', name)))}")
    print(out)
