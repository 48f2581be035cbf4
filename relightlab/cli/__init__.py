"""The `relightlab` command. Each command imports the library when it runs, so that --help is quick."""

import io
import logging
import sys

import typer

from relightlab.cli import data, export, figure, push, relight, score_photos, scoring, tools, training, view
from relightlab.errors import RelightError
from relightlab.utils.files import exit_on_sigterm

app = typer.Typer(
    help="Face-relighting research: assemble a method in YAML, train it, compare it fairly.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command("run")(training.run)
app.command("resume")(training.resume)
app.command("eval")(scoring.evaluate)
app.command("sweep")(training.sweep)
app.command("compare")(scoring.compare)
app.command("figure")(figure.command)
app.command("score")(scoring.score)
app.command("dashboard")(tools.dashboard)
app.command("relight")(relight.command)
app.command("score-photos")(score_photos.command)
app.command("view")(view.command)
app.command("export")(export.command)
app.command("push")(push.command)
app.command("cache")(tools.cache)
app.command("list")(tools.list_installed)
app.command("new-plugin")(tools.new_plugin)
app.add_typer(data.app, name="data")


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.errors == "strict":
        sys.stdout.reconfigure(errors="backslashreplace")  # on Windows, a pipe has a small code page
    logging.raiseExceptions = False  # or on a full disk, each line that W&B fails to log prints a traceback
    try:
        with exit_on_sigterm():
            app(prog_name="relightlab")
    except (RelightError, OSError) as error:  # an OSError names its file, and is no fault of the program
        sys.exit(f"Error: {error}")
