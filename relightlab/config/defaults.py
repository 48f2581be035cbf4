"""The values that settings take where an experiment says nothing, so that interpolations can refer to them."""

from dataclasses import MISSING
from typing import Any

from relightlab.config.merging import kind_at, merged
from relightlab.config.schema import Experiment
from relightlab.interfaces.component import Component, schema
from relightlab.interfaces.settings.expressions import Expression, KeyPath
from relightlab.interfaces.settings.fields import fields_of, plain
from relightlab.interfaces.settings.presets import PRESET_CHAIN
from relightlab.interfaces.settings.trees import Tree
from relightlab.registry import Registry

#: A dataset that only trains takes these from the experiment's `data`.
SHARED_BY_SOURCES = ("size", "aspect", "hold_out_lights")


def preset_settings(component: type[Component], preset: str) -> Tree:
    return merged(plain(component.presets.get(name, {})) for name in PRESET_CHAIN.get(preset, ()))


def with_defaults(registry: Registry, tree: Tree) -> Tree:
    """The tree with every setting of the core and of its components. What is wrong in it is left as it is."""

    def completed(value: Any, defaults: Any, path: KeyPath) -> Any:
        if isinstance(value, list):
            return [completed(item, None, (*path, index)) for index, item in enumerate(value)]
        if not isinstance(value, dict):
            return value
        value = defaults | value if isinstance(defaults, dict) else value
        kind = kind_at(path)
        if kind and (entry := registry.entries[kind].get(str(value.get("type")))):
            own = {
                name: plain(one)
                for name, _, one, _ in fields_of(schema(entry.component))
                if one is not MISSING
            }
            defaults = merged([own, preset_settings(entry.component, str(tree.get("preset")))])
            if kind == "dataset" and path != ("data",):
                defaults |= {name: Expression(f"${{data.{name}}}") for name in SHARED_BY_SOURCES}
            value = defaults | value
        inner = defaults if isinstance(defaults, dict) else {}
        return {key: completed(item, inner.get(key), (*path, key)) for key, item in value.items()}

    return completed(tree, plain(Experiment()), ())
