"""relightlab dashboard"""

from typing import Annotated

import typer


def command(
    project: Annotated[
        str, typer.Option(envvar="WANDB_PROJECT", help="The W&B project, as in wandb.project.")
    ] = "relightlab",
    entity: Annotated[
        str | None, typer.Option(envvar="WANDB_ENTITY", help="The W&B team, if not your default.")
    ] = None,
    group: Annotated[str | None, typer.Option(help="Show this group only, such as a sweep's name.")] = None,
    split: Annotated[str, typer.Option(help="val or test: the scores and pictures to show.")] = "test",
    metrics: Annotated[
        list[str] | None,
        typer.Option("--metric", metavar="NAME", help="In place of the usual six; repeatable."),
    ] = None,
) -> None:
    """Add a view that compares the runs to a W&B project."""
    from relightlab.tracking.dashboard import METRICS, save_dashboard

    print(save_dashboard(entity, project, group, split, metrics or METRICS))
