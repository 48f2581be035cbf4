"""The `relightlab` command. Each command imports the library when it runs, so that --help is quick."""

import sys

import typer

from relightlab.cli import (
    cache,
    compare,
    dashboard,
    data,
    evaluate,
    listing,
    new_plugin,
    relight,
    resume,
    run,
    score,
    score_photos,
    sweep,
    view,
)
from relightlab.errors import RelightError

app = typer.Typer(
    help="Face-relighting research: assemble a method in YAML, train it, compare it fairly.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command("run")(run.command)
app.command("resume")(resume.command)
app.command("eval")(evaluate.command)
app.command("sweep")(sweep.command)
app.command("compare")(compare.command)
app.command("score")(score.command)
app.command("dashboard")(dashboard.command)
app.command("relight")(relight.command)
app.command("score-photos")(score_photos.command)
app.command("view")(view.command)
app.command("cache")(cache.command)
app.command("list")(listing.command)
app.command("new-plugin")(new_plugin.command)
app.add_typer(data.app, name="data")


def main() -> None:
    try:
        app(prog_name="relightlab")
    except (RelightError, OSError) as error:  # an OSError names its file, and is no fault of the program
        sys.exit(f"Error: {error}")
