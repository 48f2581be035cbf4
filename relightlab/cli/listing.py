"""relightlab list"""

import json
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

import typer

from relightlab.cli.options import Plugins
from relightlab.console import table_text
from relightlab.errors import RelightError, suggest

if TYPE_CHECKING:
    from relightlab.registry import Entry


def command(
    what: Annotated[
        str | None,
        typer.Argument(
            metavar="[KIND|NAME]",
            help="encoder, renderer, refiner, loss, dataset, experiment, sweep, or a component.",
        ),
    ] = None,
    schema: Annotated[
        bool, typer.Option("--schema", help="Print the JSON Schema of experiment files, for an editor.")
    ] = False,
    plugins: Plugins = None,
) -> None:
    """Show the installed components, experiments and sweeps, or one component's settings.

    Needs are those at the default settings; [name] is optional.
    """
    from relightlab.config.catalogue import flow
    from relightlab.config.json_schema import experiment_schema
    from relightlab.registry import KINDS, Registry

    if schema and what:
        raise RelightError(f"The schema covers every component. Leave out `{what}`, or --schema.")
    entries = Registry(plugins or ()).all()
    kinds = (*KINDS, "experiment", "sweep")
    kind = next((kind for kind in kinds if what and what.lower() in (kind, f"{kind}s", f"{kind}es")), None)
    if schema:
        print(json.dumps(experiment_schema(entry.component for entry in entries), indent=1))
    elif what is None or kind is not None:
        rows = [
            [entry.component.kind, entry.component.name, entry.package, *map(" ".join, flow(entry.component))]
            for entry in entries
            if kind in (None, entry.component.kind)
        ]
        if kind not in KINDS:
            rows += sorted(row for row in _files() if kind in (None, row[0]))
        print(table_text(rows, ["kind", "name", "package", "needs", "gives"]))
    elif named := [entry for entry in entries if entry.component.name == what]:
        for entry in named:
            _print_component(entry)
    else:
        known = [*kinds, *(entry.component.name for entry in entries)]
        raise RelightError(f"There is no kind or component `{what}`. {suggest(what, known)}")


def _files() -> Iterator[list[str]]:
    from relightlab.config.loading import installed_experiments, read_yaml
    from relightlab.console import say

    for path, package in installed_experiments().items():
        try:
            yield ["sweep" if "experiments" in read_yaml(path) else "experiment", path.name, package, "", ""]
        except RelightError as error:
            say(f"An experiment of {package} is left out: {error}")


def _print_component(entry: "Entry") -> None:
    from relightlab.config.catalogue import flow, settings, summary

    component = entry.component
    print(f"{component.kind} {component.name} ({entry.package}). {summary(component)}".rstrip())
    for label, names in flow(component)._asdict().items():
        if names:
            print(f"{label}: {' '.join(names)}")
    print()
    print(table_text(settings(component), ["setting", "default", "values", "meaning"]))
