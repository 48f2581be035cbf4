"""relightlab score"""

import json
from pathlib import Path
from typing import Annotated, Literal

import typer

import relightlab
from relightlab.cli.options import Overrides, Plugins, Preset
from relightlab.cli.output import print_scores
from relightlab.console import say


def command(
    predictions: Annotated[
        Path, typer.Argument(help="A folder of pictures, named as `data pairs` named the inputs.")
    ],
    overrides: Overrides = None,
    split: Annotated[str, typer.Option(help="val or test.")] = "test",
    out: Annotated[
        Path | None, typer.Option("--out", "-o", help="A new folder for the scores; by default under runs/.")
    ] = None,
    encoding: Annotated[
        Literal["auto", "linear", "srgb"],
        typer.Option(help="auto goes by the tags; untagged 8 bits are sRGB, and more linear."),
    ] = "auto",
    oracle: Annotated[
        bool, typer.Option("--oracle", help="The method saw the truth: never rank it.")
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
    preset: Preset = None,
    plugins: Plugins = None,
) -> None:
    """Score an outside method's predictions, as a row for `compare`."""
    run = relightlab.score(
        predictions,
        overrides or (),
        split=split,
        out=out,
        encoding=encoding,
        oracle=oracle,
        preset=preset,
        plugins=plugins or (),
    )
    if as_json:
        print(json.dumps(run.results[split], indent=2))
        say(f"Run: {run.path}")
    else:
        print_scores({split: run.results[split]})
        print(f"Run: {run.path}")
