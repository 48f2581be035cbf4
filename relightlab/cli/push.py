"""relightlab push"""

from typing import Annotated

import typer

import relightlab
from relightlab.cli.options import RunFolder


def command(
    run: RunFolder,
    repository: Annotated[
        str, typer.Argument(metavar="USER/REPO", help="A model repository; it is made if there is none.")
    ],
    public: Annotated[bool, typer.Option("--public", help="The repository is public, not private.")] = False,
    pictures: Annotated[
        bool,
        typer.Option(
            "--pictures", help="Also upload images of people: samples, and weights that are images."
        ),
    ] = False,
    license: Annotated[
        str | None, typer.Option(help="For the model card, such as mit. By default the earlier one stays.")
    ] = None,
) -> None:
    """Upload a run to the Hugging Face Hub, and print the name that loads it."""
    print(relightlab.push(run, repository, public=public, pictures=pictures, license=license))
