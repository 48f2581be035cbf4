"""The commands around a project: list, new-plugin, dashboard and cache."""

import json
import math
from itertools import groupby
from pathlib import Path
from typing import Annotated

import typer

from relightlab.cli.options import AsJson, Plugins
from relightlab.console import table_text
from relightlab.errors import RelightError
from relightlab.utils.shell import command_line


def list_installed(
    what: Annotated[
        str | None,
        typer.Argument(
            metavar="[KIND|NAME]",
            help="encoder, renderer, refiner, loss, dataset, augmentation, optimizer, detector, matting, upsampler, "
            "experiment, sweep, or the name of a component or an experiment.",
        ),
    ] = None,
    schema: Annotated[
        bool, typer.Option("--schema", help="Print the JSON Schema of experiment files, for an editor.")
    ] = False,
    as_json: AsJson = False,
    plugins: Plugins = None,
) -> None:
    """Show the installed components, experiments and sweeps, with the papers to cite.

    A name shows the full citations, and a component's settings. Needs are those at the default settings; [name] is
    optional.
    """
    from relightlab.config import catalogue
    from relightlab.config.json_schema import experiment_schema
    from relightlab.registry import Registry

    if schema and what:
        raise RelightError(f"The schema covers every component. Leave out `{what}`, or --schema.")
    entries = Registry(plugins or ()).all()
    if schema:
        print(json.dumps(experiment_schema(entry.component for entry in entries), indent=1))
        return
    found = catalogue.installed(entries, what)
    if as_json:
        by_kind = groupby(found, lambda one: one.kind)
        print(json.dumps({kind: [one.facts() for one in some] for kind, some in by_kind}, indent=2))
    elif what is None or catalogue.kind_named(what):
        print(
            table_text([one.row() for one in found], ["kind", "name", "package", "paper", "needs", "gives"])
        )
    else:
        for one in found:
            summary = catalogue.summary(one.component) if one.component else ""
            print(f"{one.kind} {one.name} ({one.package}). {summary}".rstrip())
            for label, paper in one.citation.labelled():
                print(f"{label}: {paper}")
            for label, names in one.layers._asdict().items():
                if names:
                    print(f"{label}: {' '.join(names)}")
            if one.component:
                print()
                print(
                    table_text(catalogue.settings(one.component), ["setting", "default", "values", "meaning"])
                )


def new_plugin(
    name: Annotated[str, typer.Argument(help="Of the component and its experiment, such as soft_shadow.")],
    kind: Annotated[
        str,
        typer.Option(
            help="encoder, renderer, refiner, loss, dataset, augmentation, optimizer, detector, matting or upsampler."
        ),
    ] = "renderer",
    out: Annotated[Path | None, typer.Option(help="A new folder for the package; by default NAME.")] = None,
) -> None:
    """Write an installable package with one working component, its experiment and its test."""
    from relightlab.cli.scaffold import write_plugin

    folder = out or Path(name)
    component = write_plugin(name, kind.lower(), folder)
    path = command_line(folder if folder.is_absolute() else f"./{folder}")  # pip looks a bare name up
    print(f"The {kind.lower()} is in {folder / f'relightlab_{component}' / '__init__.py'}. Next:\n")
    print(f"pip install -e {path}\nrelightlab run {component} --preset smoke\npytest {path}")


def dashboard(
    project: Annotated[
        str, typer.Option(envvar="WANDB_PROJECT", help="The W&B project, as in wandb.project.")
    ] = "relightlab",
    entity: Annotated[
        str | None, typer.Option(envvar="WANDB_ENTITY", help="The W&B team, if not your default.")
    ] = None,
    group: Annotated[str | None, typer.Option(help="Show this group only, such as a sweep's name.")] = None,
    split: Annotated[str, typer.Option(help="val or test: the scores and images to show.")] = "test",
    metrics: Annotated[
        list[str] | None,
        typer.Option("--metric", metavar="NAME", help="In place of the usual six; repeatable."),
    ] = None,
) -> None:
    """Add a view that compares the runs to a W&B project, and print its address.

    It needs the extra `dashboard`, a key, and a project with runs.
    """
    from relightlab.tracking.dashboard import METRICS, save_dashboard

    print(save_dashboard(entity, project, group, split, metrics or METRICS))


def cache(
    clear: Annotated[bool, typer.Option("--clear", help="Remove all that no run is using.")] = False,
) -> None:
    """Show or clear the cache of prepared captures."""
    from relightlab.data.cache_folder import cache_folder, cache_limit, trim_cache

    limit, usage = cache_limit(), trim_cache(0 if clear else math.inf)
    if clear:
        print(f"Removed {_size(usage.removed)}.")
    print(f"{cache_folder()} holds {_size(usage.total)}, of which {_size(usage.in_use)} is in use.")
    print(f"Its limit is {_size(limit)}. RELIGHTLAB_CACHE_GB sets that, and RELIGHTLAB_CACHE the folder.")


def _size(count: int) -> str:
    return f"{count / 1e9:.1f} GB" if count >= 1e9 else f"{count / 1e6:.1f} MB"
