"""The JSON Schema of experiment files, from the same pydantic schemas that check them.

Nothing is required, since a file may leave any setting to those that it `extends`.
"""

from collections.abc import Iterable
from typing import Any

from pydantic.json_schema import GenerateJsonSchema

from relightlab.config.catalogue import summary
from relightlab.config.schema import Experiment
from relightlab.config.stages import SECTIONS
from relightlab.data.dataset import DataSettings
from relightlab.interfaces.component import Component, schema
from relightlab.interfaces.settings.fields import group_schema
from relightlab.interfaces.settings.presets import PRESETS
from relightlab.registry import KINDS

Json = dict[str, Any]

_REFERENCE = {"type": "string", "pattern": r"\$\{|^\?\?\?$"}


class _Draft7(GenerateJsonSchema):
    """The draft that editors read best, with an interpolation or `???` allowed for any value."""

    def generate_inner(self, schema: Any) -> Json:
        value = super().generate_inner(schema)
        if "prefixItems" in value:
            value["items"] = value.pop("prefixItems")
        if schema["type"] in (
            "bool",
            "int",
            "float",
        ):  # `pattern` applies to text only, and bounds to numbers
            return value | _REFERENCE | {"type": [value["type"], "string"]}
        return {"anyOf": [value, _REFERENCE]} if schema["type"] in ("literal", "list", "tuple") else value

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def experiment_schema(components: Iterable[type[Component]]) -> Json:
    """A `type` must name one of `components`, and selects its settings."""
    components = list(components)
    settings = _group(Experiment)
    top = settings["properties"]
    model, train, evaluation = (top[name]["properties"] for name in ("model", "train", "eval"))
    top["preset"]["enum"] = list(PRESETS)
    source = train["sources"]["additionalProperties"]["anyOf"][0]["properties"]
    for place in (top["data"], train["data"], source["data"]):
        place["allOf"] = [_link("dataset")]
    for kind, group in (("encoder", model), ("renderer", model), ("optimizer", top)):
        group[kind]["allOf"] = [_link(kind)]
    for kind, place in top["photo"]["properties"].items():
        place["allOf"] = [_link(kind)]
    model["refiner"]["anyOf"] = _one_or_several("refiner")
    for place in (top["losses"], evaluation["metrics"]):
        place["additionalProperties"] = _link("loss")
    top["extends"] = {
        "type": ["string", "array"],
        "items": {"type": "string"},
        "description": "A file beside this one or an installed experiment, or a list in which later ones win.",
    }
    top["presets"] = _closed({name: {"$ref": "#"} for name in PRESETS}) | {
        "description": "Settings by preset."
    }
    stage = _closed({name: {"$ref": f"#/properties/{name}"} for name in (*SECTIONS, "vars")})
    augment = _group(DataSettings)["properties"]["augment"]
    stage["properties"] |= {"name": {}, "data": _closed({"augment": augment})}
    top["stages"] = {
        "description": top["stages"]["description"],
        "type": ["array", "object", "null"],
        "items": {"anyOf": [_link("stage"), {"type": "array", "items": {"type": "string"}}]},
        "additionalProperties": {"anyOf": [_link("stage"), {"type": "null"}]},
    }
    kinds = {kind: _kind([one for one in components if one.kind == kind]) for kind in KINDS}
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "A relightlab experiment",
        **settings,
        "definitions": {"stage": stage, **kinds},
    }


def _kind(components: list[type[Component]]) -> Json:
    """One of a kind's components, or null. With no `type`, or a reference for one, any of their settings pass."""
    if not components:
        return {"type": "null"}
    common = _group(components[0].Common)["properties"]
    names = [{"const": one.name, "description": summary(one)} for one in components]
    known, cases = {"type": {"anyOf": [*names, _REFERENCE]}, **common}, []
    for component in components:
        own = _group(schema(component))["properties"]
        own = {name: {} if value == common.get(name) else value for name, value in own.items()}
        known |= {name: {} for name in own if name not in known}
        chosen = {"properties": {"type": {"const": component.name}}, "required": ["type"], "type": "object"}
        cases.append({"if": chosen, "then": _closed({"type": {}, **own})})
    return _closed(known) | {"type": ["object", "null"], "allOf": cases}


def _group(group: type) -> Json:
    described = _Draft7().generate(group_schema(group))
    if issubclass(group, DataSettings):
        described["properties"]["augment"]["properties"]["extra"]["anyOf"] = _one_or_several("augmentation")
    return described


def _one_or_several(kind: str) -> list[Json]:
    by_index = _closed({}) | {"patternProperties": {r"^\d+$": _link(kind)}}
    return [_link(kind), {"type": "array", "items": _link(kind)}, by_index]


def _closed(properties: Json) -> Json:
    return {"type": "object", "properties": properties, "additionalProperties": False}


def _link(name: str) -> Json:
    return {"$ref": f"#/definitions/{name}"}
