"""The commands that train: run, resume and sweep."""

from pathlib import Path
from typing import Annotated

import typer

import relightlab
from relightlab.cli.options import Device, Overrides, Plugins, Preset, RunFolder
from relightlab.cli.output import is_main, print_run
from relightlab.errors import RelightError


def run(
    experiment: Annotated[str, typer.Argument(help="A YAML file, or a shipped one such as ours_dssim.")],
    overrides: Overrides = None,
    preset: Preset = None,
    out: Annotated[
        Path | None, typer.Option(help="A new folder for the run; by default under runs/.")
    ] = None,
    device: Device = "auto",
    plugins: Plugins = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Print every setting as an experiment file, and train nothing.")
    ] = False,
) -> None:
    """Train an experiment, score it and write its report."""
    if dry_run:
        from relightlab.config.experiment import as_file, load_experiment
        from relightlab.interfaces.settings.yaml_io import yaml_text
        from relightlab.registry import Registry

        settings = load_experiment(experiment, overrides or (), Registry(plugins or ()), preset)
        typer.echo(yaml_text(as_file(settings)), nl=False)
        return
    finished = relightlab.run(
        experiment, overrides or (), out=out, preset=preset, device=device, plugins=plugins or ()
    )
    if is_main():
        print_run(finished)


def resume(
    run: RunFolder, overrides: Overrides = None, device: Device = "auto", plugins: Plugins = None
) -> None:
    """Continue a run from its newest checkpoint. Settings may say where files have moved, as data.root=DIR.

    They may also set train.workers.
    """
    finished = relightlab.resume(run, overrides or (), device=device, plugins=plugins or ())
    if is_main():
        print_run(finished)


def sweep(
    sweep: Annotated[str, typer.Argument(help="A sweep file, or a shipped one such as table2.")],
    overrides: Overrides = None,
    only: Annotated[
        list[str] | None,
        typer.Option(
            metavar="ROW_OR_FILE",
            help="Make only this row, or this experiment in the rows' place. Repeat it for more.",
        ),
    ] = None,
    preset: Preset = None,
    out: Annotated[Path | None, typer.Option(help="The folder for the runs; by default runs/SWEEP.")] = None,
    device: Device = "auto",
    plugins: Plugins = None,
) -> None:
    """Train many experiments and compare them. Run it again to continue."""
    result = relightlab.sweep(
        sweep, overrides or (), only=only or (), out=out, preset=preset, device=device, plugins=plugins or ()
    )
    for page, comparison in result.comparisons.items() if is_main() else ():
        typer.echo(f"{comparison}\nPage: {page}")
    if result.failed:
        causes = "".join(f"\n  {folder}: {cause}" for folder, cause in result.failed.items())
        total = len(result.failed.keys() | {run.path for run in result.runs})
        raise RelightError(
            f"{len(result.failed)} of {total} runs failed. The same command tries them again.{causes}"
        )
