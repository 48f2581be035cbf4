"""Arguments that several commands take."""

import re
from pathlib import Path
from typing import Annotated

import typer

from relightlab.errors import RelightError

AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
Device = Annotated[str, typer.Option(help="cpu, cuda, cuda:N or mps. auto takes a GPU where there is one.")]
Overrides = Annotated[
    list[str] | None, typer.Argument(metavar="[KEY=VALUE]...", help="Settings, such as data.size=64.")
]
Plugins = Annotated[
    list[Path] | None,
    typer.Option("--plugin", metavar="FILE", help="A Python file with components; repeatable."),
]
Preset = Annotated[str | None, typer.Option(help="smoke, quick (the default), paper or highres.")]
RunFolder = Annotated[
    Path, typer.Argument(metavar="RUN", help="A run folder, pretrained:NAME or hf://USER/REPO.")
]
SharedSplit = Annotated[str | None, typer.Option(help="val or test; by default test if all runs have it.")]


def parse_numbers(text: str | None, option: str, form: str) -> list[float] | None:
    if text is None:
        return None
    try:
        return [float(part) for part, _ in zip(text.split(","), form.split(","), strict=True)]
    except ValueError as error:
        raise RelightError(f"{option} takes the numbers {form}, not {text!r}.") from error


def split_overrides(arguments: list[str]) -> tuple[list[Path], list[str]]:
    """The paths, and the settings such as model.refiner.steps=8."""
    overrides = [
        one for one in arguments if re.match(r"\+*\w+(\.\w+)+=|~\w+(\.\w+)+$", one) and not Path(one).exists()
    ]
    return [Path(one) for one in arguments if one not in overrides], overrides
