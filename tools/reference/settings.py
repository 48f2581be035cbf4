"""The pages of settings: those of the components, and those of experiments and capture folders."""

from collections.abc import Iterable, Iterator
from itertools import groupby

from relightlab.capture.axes import Camera
from relightlab.capture.manifest import Manifest
from relightlab.config.catalogue import Setting, declared_layers, setting_rows, settings, summary
from relightlab.config.citations import citation_of
from relightlab.config.schema import Experiment, SourceSettings
from relightlab.interfaces.component import Component
from tools.reference.markdown import escaped, table

_COMPONENTS = """\
# Components

These components ship with relightlab. `relightlab list` shows the same, with your plugins. Needs are those at the
default settings: `[name]` is optional, and `guidance:name` is [guidance](../getting-started/concepts.md).
Defaults that a
[preset](../getting-started/configuration.md#presets) changes are in parentheses."""

_SETTINGS = """\
# Settings

[Configuration](../getting-started/configuration.md) explains how settings are given.
The data, the model's parts, the losses, the metrics
and the optimiser each take a `type` and the settings of that [component](components.md)."""


def components_page(components: list[type[Component]]) -> Iterator[str]:
    yield _COMPONENTS
    for kind, (*members,) in groupby(components, lambda component: component.kind):
        common = list(setting_rows(members[0].Common))
        yield f"## {kind.capitalize()}"
        if common:
            yield f"Every {kind} has these settings."
            yield _table(common)
        for component in members:
            yield f"### `{component.name}`"
            yield f"{escaped(summary(component))} In `{component.__module__.partition('.')[0]}`.".strip()
            facts = [
                (label, f"[{paper.short}](citing.md#papers), *{escaped(paper.title)}*")
                for label, paper in citation_of([component]).labelled()
            ]
            facts += [
                (label, ", ".join(f"`{name}`" for name in names))
                for label, names in declared_layers(component)._asdict().items()
                if names
            ]
            yield "\n".join(f"- {label.capitalize()}: {text}" for label, text in facts)
            if own := [row for row in settings(component) if row not in common]:
                yield _table(own)


def settings_page() -> Iterator[str]:
    yield _SETTINGS
    yield "## Experiments"
    yield _table([*setting_rows(Experiment), *setting_rows(SourceSettings, "train.sources.NAME.")])
    yield "## capture.yaml"
    yield "This file describes a [folder of captures](../guides/captures.md#captureyaml)."
    yield _table([*setting_rows(Manifest), *setting_rows(Camera, "cameras.NAME.")])


def _table(rows: Iterable[Setting]) -> str:
    cells = [(f"`{row.name}`", f"`{row.default}`", row.values, escaped(row.meaning)) for row in rows]
    return table(("Setting", "Default", "Values", "Meaning"), cells)
