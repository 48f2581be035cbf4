"""What is installed, and what a component declares, in words, for `relightlab list` and the reference."""

import dataclasses
import inspect
import json
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple, get_args, get_origin

from relightlab.config.loading import installed_experiments, read_yaml
from relightlab.console import say
from relightlab.data.dataset import Dataset
from relightlab.errors import RelightError, suggest
from relightlab.interfaces.component import Component, schema
from relightlab.interfaces.methods import Loss
from relightlab.registry import KINDS, Entry
from relightlab.settings.fields import fields_of, fill, plain

_LISTED_KINDS = (*KINDS, "experiment", "sweep")


class DeclaredLayers(NamedTuple):
    """A component's layers at its default settings."""

    #: `[name]` is optional, and `guidance:name` is guidance.
    needs: list[str]
    gives: list[str]


class Setting(NamedTuple):
    name: str
    default: str
    values: str
    meaning: str


def kind_named(word: str) -> str | None:
    """The kind for which `word` stands, in the singular or the plural."""
    return next((kind for kind in _LISTED_KINDS if word.lower() in (kind, f"{kind}s", f"{kind}es")), None)


def entries_named(name: str, entries: list[Entry]) -> list[Entry]:
    if named := [entry for entry in entries if entry.component.name == name]:
        return named
    known = [*_LISTED_KINDS, *(entry.component.name for entry in entries)]
    raise RelightError(f"There is no kind or component `{name}`. {suggest(name, known)}")


def installed_rows(entries: list[Entry], kind: str | None) -> list[list[str]]:
    """The kind, name, package, needs and gives of all that is installed, or of one kind."""
    rows = [
        [
            entry.component.kind,
            entry.component.name,
            entry.package,
            *map(" ".join, declared_layers(entry.component)),
        ]
        for entry in entries
        if kind in (None, entry.component.kind)
    ]
    return (
        rows if kind in KINDS else rows + sorted(row for row in _experiment_rows() if kind in (None, row[0]))
    )


def _experiment_rows() -> Iterator[list[str]]:
    for path, package in installed_experiments().items():
        try:
            yield ["sweep" if "experiments" in read_yaml(path) else "experiment", path.name, package, "", ""]
        except RelightError as error:
            say(f"An experiment of {package} is left out: {error}")


def summary(component: type[Component]) -> str:
    """The first paragraph of its docstring."""
    return " ".join(inspect.cleandoc(component.__doc__ or "").partition("\n\n")[0].split())


def declared_layers(component: type[Component]) -> DeclaredLayers:
    if issubclass(component, Dataset):
        return DeclaredLayers([], [])
    try:  # `__init__` may set the declarations from the Config
        declared: Any = component(fill(schema(component), component.presets.get("quick", {}), ""))
    except Exception:  # it cannot do without some setting, so only its class can tell
        declared = component
    if isinstance(declared, Loss):
        config = declared.config
        return DeclaredLayers([config.layer, config.target or f"guidance:{config.layer}"], [])
    needs = [
        *getattr(declared, "needs", ()),
        *(f"[{name}]" for name in getattr(declared, "optional", ())),
        *(f"guidance:{name}" for name in getattr(declared, "needs_guidance", ())),
    ]
    unknown = declared is component and "__init__" in vars(component)
    return DeclaredLayers(needs + ["(by its settings)"] * unknown, list(getattr(declared, "gives", ())))


def settings(component: type[Component]) -> list[Setting]:
    """Its own settings, then those of its kind. Defaults that a preset changes follow the meaning."""
    common = {row.name for row in setting_rows(component.Common)}
    rows = []
    for row in setting_rows(schema(component)):
        changed = [
            f"{preset}: {json.dumps(plain(values[row.name]))}"
            for preset, values in component.presets.items()
            if row.name in values
        ]
        rows.append(row._replace(meaning=f"{row.meaning} ({'; '.join(changed)})".strip()) if changed else row)
    return sorted(rows, key=lambda row: row.name in common)


def setting_rows(group: Any, prefix: str = "") -> Iterator[Setting]:
    """The settings of a dataclass, or of an instance of one, with nested groups spelt out."""
    for name, hint, default, metadata in fields_of(group):
        if dataclasses.is_dataclass(default):
            yield from setting_rows(default, f"{prefix}{name}.")
            continue
        inference = " It can be changed on a finished run." if metadata.get("inference") else ""
        yield Setting(
            prefix + name,
            "required" if default is dataclasses.MISSING else json.dumps(plain(default)),
            _values(hint, metadata.get("min"), metadata.get("max")),
            (metadata.get("help", "") + inference).strip(),
        )


def _values(hint: Any, least: float | None, most: float | None) -> str:
    if least is not None:
        return f">= {least:.10g}" if most is None else f"{least:.10g} to {most:.10g}"
    if most is not None:
        return f"<= {most:.10g}"
    literals = [option for option in (hint, *get_args(hint)) if get_origin(option) is Literal]
    return ", ".join(str(choice) for literal in literals for choice in get_args(literal))
