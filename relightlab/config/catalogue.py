"""What is installed, and what a component declares, in words, for `relightlab list` and the reference."""

import dataclasses
import inspect
import json
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple, get_args, get_origin

from relightlab.config.citations import Citation, citation_of, experiment_citation
from relightlab.config.loading import installed_experiments, read_yaml
from relightlab.console import say
from relightlab.data.dataset import Dataset
from relightlab.errors import RelightError, suggest
from relightlab.interfaces.component import Component, schema
from relightlab.interfaces.methods import Loss
from relightlab.interfaces.settings.fields import fields_of, fill, plain
from relightlab.registry import KINDS, Entry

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


class Listing(NamedTuple):
    """A component, an experiment or a sweep."""

    kind: str
    name: str
    package: str
    citation: Citation
    layers: DeclaredLayers
    component: type[Component] | None

    def row(self) -> list[str]:
        return [self.kind, self.name, self.package, self.citation.short, *map(" ".join, self.layers)]

    def facts(self) -> dict[str, Any]:
        """For JSON."""
        cited = {key: list(map(dataclasses.asdict, some)) for key, some in self.citation._asdict().items()}
        return {"name": self.name, "package": self.package, **cited, **self.layers._asdict()}


def kind_named(word: str) -> str | None:
    """The kind for which `word` stands, in the singular or the plural."""
    return next((kind for kind in _LISTED_KINDS if word.lower() in (kind, f"{kind}s", f"{kind}es")), None)


def installed(entries: list[Entry], what: str | None) -> list[Listing]:
    """All that is installed, or all of one kind or name. A component's name comes before an experiment's."""
    kind = kind_named(what or "")
    components = [
        _component_listing(entry)
        for entry in entries
        if what is None or (entry.component.kind == kind if kind else entry.component.name == what)
    ]
    if kind in KINDS or (what and components):
        return components
    files = sorted(_file_listings(entries), key=lambda file: (file.kind, file.name, file.package))
    if kind or what is None:
        return components + [file for file in files if kind in (None, file.kind)]
    if named := [file for file in files if file.name in (what, f"{what}.yaml")]:
        return named
    known = [*_LISTED_KINDS, *(entry.component.name for entry in entries), *(file.name for file in files)]
    raise RelightError(f"There is no kind, component or experiment `{what}`. {suggest(what, known)}")


def _component_listing(entry: Entry) -> Listing:
    one = entry.component
    return Listing(one.kind, one.name, entry.package, citation_of([one]), declared_layers(one), one)


def _file_listings(entries: list[Entry]) -> Iterator[Listing]:
    for path, package in installed_experiments().items():
        try:
            kind = "sweep" if "experiments" in read_yaml(path) else "experiment"
        except RelightError as error:
            say(f"An experiment of {package} is left out: {error}")
        else:
            yield Listing(
                kind, path.name, package, experiment_citation(path, entries), DeclaredLayers([], []), None
            )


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
