"""What a component declares, in words. `relightlab list` and the generated reference both show it."""

import dataclasses
import inspect
import json
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple, get_args, get_origin

from relightlab.data.dataset import Dataset
from relightlab.interfaces.component import Component, schema
from relightlab.interfaces.methods import Loss
from relightlab.settings.fields import fields_of, fill, plain


class Flow(NamedTuple):
    """A component's layers at its default settings."""

    #: `[name]` is optional, and `guidance:name` is guidance.
    needs: list[str]
    gives: list[str]


class Setting(NamedTuple):
    name: str
    default: str
    values: str
    meaning: str


def summary(component: type[Component]) -> str:
    """The first paragraph of its docstring."""
    return " ".join(inspect.cleandoc(component.__doc__ or "").partition("\n\n")[0].split())


def flow(component: type[Component]) -> Flow:
    if issubclass(component, Dataset):
        return Flow([], [])
    try:  # `__init__` may set the declarations from the Config
        declared: Any = component(fill(schema(component), component.presets.get("quick", {}), ""))
    except Exception:  # it cannot do without some setting, so only its class can tell
        declared = component
    if isinstance(declared, Loss):
        config = declared.config
        return Flow([config.layer, config.target or f"guidance:{config.layer}"], [])
    needs = [
        *getattr(declared, "needs", ()),
        *(f"[{name}]" for name in getattr(declared, "optional", ())),
        *(f"guidance:{name}" for name in getattr(declared, "needs_guidance", ())),
    ]
    unknown = declared is component and "__init__" in vars(component)
    return Flow(needs + ["(by its settings)"] * unknown, list(getattr(declared, "gives", ())))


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
        return f">= {least:g}" if most is None else f"{least:g} to {most:g}"
    if most is not None:
        return f"<= {most:g}"
    literals = [option for option in (hint, *get_args(hint)) if get_origin(option) is Literal]
    return ", ".join(str(choice) for literal in literals for choice in get_args(literal))
