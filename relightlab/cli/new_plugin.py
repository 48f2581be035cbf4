"""relightlab new-plugin"""

import shlex
from pathlib import Path
from typing import Annotated

import typer


def command(
    name: Annotated[str, typer.Argument(help="Of the component and its experiment, such as soft_shadow.")],
    kind: Annotated[str, typer.Option(help="encoder, renderer, refiner, loss or dataset.")] = "renderer",
    out: Annotated[Path | None, typer.Option(help="A new folder for the package; by default NAME.")] = None,
) -> None:
    """Write an installable package with one working component, its experiment and its test."""
    from relightlab.devtools.scaffold import write_plugin

    folder = out or Path(name)
    component = write_plugin(name, kind.lower(), folder)
    path = shlex.quote(str(folder) if folder.is_absolute() else f"./{folder}")  # pip looks a bare name up
    print(f"The {kind.lower()} is in {folder / f'relightlab_{component}' / '__init__.py'}. Next:\n")
    print(f"pip install -e {path}\nrelightlab run {component} --preset smoke\npytest {path}")
