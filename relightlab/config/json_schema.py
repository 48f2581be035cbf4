"""The JSON Schema of experiment files, from the same dataclasses that check them.

Nothing is required, since a file may leave any setting to those that it `extends`.
"""

import dataclasses
import types
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

from relightlab.config.catalogue import summary
from relightlab.config.schema import Experiment
from relightlab.config.stages import SECTIONS
from relightlab.data.dataset import Augmentation
from relightlab.interfaces.component import Component, schema
from relightlab.registry import KINDS
from relightlab.settings.fields import default_of, plain
from relightlab.settings.presets import PRESETS

Json = dict[str, Any]

_REFERENCE = r"^\$\{[\w.]+\}$"
_SCALARS = {bool: "boolean", int: "integer", float: "number"}


def experiment_schema(components: Iterable[type[Component]]) -> Json:
    """Draft 7, which editors read best. A `type` must name one of `components`, and selects its settings."""
    components = list(components)
    settings = _group(Experiment)
    top = settings["properties"]
    model, train, evaluation = (top[name]["properties"] for name in ("model", "train", "eval"))
    top["preset"]["enum"] = list(PRESETS)
    for place in (top["data"], train["data"]):
        place["allOf"] = [_link("dataset")]
    for kind in ("encoder", "renderer", "refiner"):
        model[kind]["allOf"] = [_link(kind)]
    for place in (top["losses"], evaluation["metrics"]):
        place["additionalProperties"] = _link("loss")
    top["extends"] = {"type": "string", "description": "A file beside this one, or an installed experiment."}
    top["presets"] = _closed({name: {"$ref": "#"} for name in PRESETS}) | {
        "description": "Settings by preset."
    }
    stage = _closed({name: {"$ref": f"#/properties/{name}"} for name in (*SECTIONS, "vars")})
    stage["properties"] |= {"name": {}, "data": _closed({"augment": _group(Augmentation)})}
    top["stages"] = {
        "description": top["stages"]["description"],
        "type": ["array", "object", "null"],
        "items": {"anyOf": [_link("stage"), _value(list[str], {})]},
        "additionalProperties": {"anyOf": [_link("stage"), {"type": "null"}]},
    }
    kinds = {kind: _kind([one for one in components if one.kind == kind]) for kind in KINDS}
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "A relightlab experiment",
        **settings,
        "definitions": {"reference": {"type": "string", "pattern": _REFERENCE}, "stage": stage, **kinds},
    }


def _kind(components: list[type[Component]]) -> Json:
    """One of a kind's components, or null. With no `type`, or a reference for one, any of their settings pass."""
    if not components:
        return {"type": "null"}
    common = _group(components[0].Common)["properties"]
    names = [{"const": one.name, "description": summary(one)} for one in components]
    known, cases = {"type": {"anyOf": [*names, _link("reference")]}, **common}, []
    for component in components:
        own = _group(schema(component))["properties"]
        own = {name: {} if value == common.get(name) else value for name, value in own.items()}
        known |= {name: {} for name in own if name not in known}
        chosen = {"properties": {"type": {"const": component.name}}, "required": ["type"], "type": "object"}
        cases.append({"if": chosen, "then": _closed({"type": {}, **own})})
    return _closed(known) | {"type": ["object", "null"], "allOf": cases}


def _group(group: Any, defaults: Any = None) -> Json:
    hints, properties = get_type_hints(group), {}
    for field in dataclasses.fields(group):
        default = default_of(field) if defaults is None else getattr(defaults, field.name)
        if dataclasses.is_dataclass(hints[field.name]):
            value = _group(hints[field.name], default)
        else:
            value = _value(hints[field.name], field.metadata)
            value |= {} if default is None else {"default": plain(default)}
        about = field.metadata.get("help")
        properties[field.name] = value | ({"description": about} if about else {})
    return _closed(properties)


def _value(hint: Any, limits: Mapping[str, Any]) -> Json:
    origin, arguments = get_origin(hint) or hint, get_args(hint)
    if origin in (Union, types.UnionType):
        return {"anyOf": [_value(option, limits) for option in arguments]}
    if origin is Literal:
        return {"anyOf": [{"enum": list(arguments)}, _link("reference")]}
    if origin is tuple and arguments and ... not in arguments:
        items = [_value(item, limits) for item in arguments]
        return {"type": "array", "items": items, "minItems": len(items), "maxItems": len(items)}
    if origin in (list, tuple):
        return {"type": "array", "items": _value(arguments[0] if arguments else Any, limits)}
    if origin is dict:
        return {"type": "object", "additionalProperties": _value(arguments[1] if arguments else Any, limits)}
    if dataclasses.is_dataclass(hint):
        return _group(hint)
    if hint in (str, Path):
        return {"type": "string"}
    if hint is type(None):
        return {"type": "null"}
    if hint in _SCALARS:  # `pattern` applies to text only, and the bounds to numbers only
        bounds = {"minimum": limits.get("min"), "maximum": limits.get("max")}
        given = {name: bound for name, bound in bounds.items() if bound is not None}
        return {"type": [_SCALARS[hint], "string"], "pattern": _REFERENCE, **given}
    return {}


def _closed(properties: Json) -> Json:
    return {"type": "object", "properties": properties, "additionalProperties": False}


def _link(name: str) -> Json:
    return {"$ref": f"#/definitions/{name}"}
