"""relightlab list"""

import dataclasses
import json
from collections.abc import Iterator
from typing import Annotated, Any

import typer

from relightlab.cli.options import Plugins
from relightlab.cli.output import print_table
from relightlab.errors import RelightError, suggest


def command(
    what: Annotated[
        str | None,
        typer.Argument(
            metavar="[KIND|NAME]",
            help="encoder, renderer, refiner, loss, dataset, experiment, sweep, or a component.",
        ),
    ] = None,
    plugins: Plugins = None,
) -> None:
    """Show the components and shipped experiments and sweeps, or one component's settings."""
    from relightlab.component import schema
    from relightlab.config.loading import SHIPPED, read_yaml
    from relightlab.registry import KINDS, Registry

    entries = [
        entry for named in Registry(plugins or ()).entries.values() for _, entry in sorted(named.items())
    ]
    kinds = (*KINDS, "experiment", "sweep")
    kind = next((kind for kind in kinds if what and what.lower() in (kind, f"{kind}s", f"{kind}es")), None)
    if what is None or kind is not None:
        rows = [["kind", "name", "package", "needs", "gives"]]
        for entry in entries:
            component = entry.component
            needs = [
                *getattr(component, "needs", ()),
                *(f"[{name}]" for name in getattr(component, "optional", ())),
            ]
            rows.append(
                [
                    component.kind,
                    component.name,
                    entry.package,
                    " ".join(needs),
                    " ".join(getattr(component, "gives", ())),
                ]
            )
        rows += sorted(
            ["sweep" if "experiments" in read_yaml(path) else "experiment", path.name, "relightlab", "", ""]
            for path in SHIPPED.glob("*.yaml")
        )
        print_table([row for row in rows if kind is None or row[0] in ("kind", kind)])
        return
    named = [entry for entry in entries if entry.component.name == what]
    if not named:
        known = [*kinds, *(entry.component.name for entry in entries)]
        raise RelightError(f"There is no kind or component `{what}`. {suggest(what, known)}")
    for entry in named:
        about = (entry.component.__doc__ or "").strip().partition("\n")[0]
        print(f"{entry.component.kind} {what} ({entry.package}). {about}\n")
        print_table([["setting", "default", ""], *_settings(schema(entry.component), "")])


def _settings(schema: Any, prefix: str) -> Iterator[list[str]]:
    from relightlab.config.fields import default_of, plain

    for field in dataclasses.fields(schema):
        default = default_of(field) if isinstance(schema, type) else getattr(schema, field.name)
        if dataclasses.is_dataclass(default):
            yield from _settings(default, f"{prefix}{field.name}.")
        else:
            yield [prefix + field.name, json.dumps(plain(default)), field.metadata.get("help", "")]
