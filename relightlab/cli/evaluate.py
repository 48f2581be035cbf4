"""relightlab eval"""

import json
from pathlib import Path
from typing import Annotated

import typer

import relightlab
from relightlab.cli.options import Overrides, Plugins, RunFolder
from relightlab.cli.output import is_main, print_scores


def command(
    run: RunFolder,
    overrides: Overrides = None,
    split: Annotated[str, typer.Option(help="val, test, or all subjects.")] = "test",
    out: Annotated[
        Path | None,
        typer.Option("--out", "-o", help="A new folder for these scores, as a run for `compare`."),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
    plugins: Plugins = None,
) -> None:
    """Score a run, on its own data or on other data. The run is not changed."""
    scores = relightlab.evaluate(run, overrides or (), split=split, out=out, plugins=plugins or ())
    if not is_main():
        return
    if as_json:
        print(json.dumps(scores, indent=2))
    else:
        print_scores({split: scores})
