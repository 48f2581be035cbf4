"""`relightlab data`: tools for captures."""

import typer

from relightlab.cli.data import calibrate, check, pairs, render, stereo

app = typer.Typer(help="Check, calibrate, decompose and export captures.", no_args_is_help=True)
app.command("check")(check.command)
app.command("stereo")(stereo.command)
app.command("calibrate")(calibrate.command)
app.command("render")(render.command)
app.command("pairs")(pairs.command)
