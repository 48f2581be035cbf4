"""Typed settings: declaring them on a dataclass, and filling one, through pydantic, from what a user wrote."""

import dataclasses
import math
import types
from collections.abc import Iterator, Mapping
from contextlib import suppress
from copy import deepcopy
from dataclasses import MISSING
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, Literal, NoReturn, TypeVar, Union, cast, get_args, get_origin, get_type_hints

from pydantic_core import CoreSchema, PydanticCustomError, SchemaValidator, ValidationError
from pydantic_core import core_schema as core

from relightlab.errors import RelightError, suggest
from relightlab.interfaces.settings.expressions import Secret
from relightlab.interfaces.settings.trees import NO_SUCH_ITEM, Tree, by_index
from relightlab.utils.pretrained import locate

T = TypeVar("T")

_before, _after = core.no_info_before_validator_function, core.no_info_after_validator_function
_BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
#: Labels a union's members in the location of an error, where it is no part of the key.
_MEMBER = "(member)"
#: By the first word of pydantic's type of error.
_EXPECTED = {
    "int": "a whole number",
    "float": "a finite number",
    "finite": "a finite number",
    "greater": "at least {ge:.10g}",
    "less": "at most {le:.10g}",
    "bool": "true or false",
    "string": "text (put it in quotes)",
    "list": "a list, such as [a, b]",
    "dict": "a mapping, such as {{name: value}}",
}


def setting(
    default: Any,
    help: str = "",
    *,
    min: float | None = None,
    max: float | None = None,
    inference: bool = False,
) -> Any:
    """Declare a field of a component's `Config`, with its help and its bounds.

    Args:
        default: The value where an experiment says nothing.
        help: One line for `relightlab list` and for editors.
        min: The least value allowed. For a list, it holds for each item.
        max: The greatest value allowed, likewise.
        inference: Whether training does not depend on it, so that it can be changed on a finished run.

    Example:
        >>> from dataclasses import dataclass
        >>> from relightlab import setting
        >>> @dataclass
        ... class Config:
        ...     steps: int = setting(8, "Sampling steps.", min=1, inference=True)
        >>> Config().steps
        8
    """
    metadata = {"help": help, "min": min, "max": max, "inference": inference}
    if type(default).__hash__ is None:
        return dataclasses.field(default_factory=partial(deepcopy, default), metadata=metadata)
    return dataclasses.field(default=default, metadata=metadata)


def fields_of(group: Any) -> Iterator[tuple[str, Any, Any, Mapping[str, Any]]]:
    """Each setting's name, type, default (or MISSING) and metadata. An instance's values are its defaults."""
    hints = get_type_hints(group if isinstance(group, type) else type(group))
    for field in dataclasses.fields(group):
        default = field.default if isinstance(group, type) else getattr(group, field.name)
        if default is MISSING and field.default_factory is not MISSING:
            default = field.default_factory()
        yield field.name, hints[field.name], default, field.metadata


def plain(value: Any) -> Any:
    """Settings as the dictionaries, lists and scalars that YAML and JSON hold."""
    if hasattr(value, "__plain__"):
        return value.__plain__()
    if dataclasses.is_dataclass(value):
        return {field.name: plain(getattr(value, field.name)) for field in dataclasses.fields(value)}
    if isinstance(value, Mapping):
        return {name: plain(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return str(value) if isinstance(value, Path) else value


def fill(schema: type[T], values: Any, key: str) -> T:
    """An instance of the dataclass `schema` from a mapping. `key` is its place in the file, for messages."""
    try:
        return _validator(cast(type, schema)).validate_python(values)
    except ValidationError as failure:
        # Of a union's members, the one that took the value furthest knows best what is wrong with it.
        error = max(failure.errors(), key=lambda error: len(error["loc"]))
    context = error.get("ctx", {})
    for step in (*error["loc"], context.get("name", _MEMBER)):
        if step != _MEMBER:
            key += f"[{step}]" if isinstance(step, int) else f".{step}"
    message = context.get("message", "`{key}`: {msg}")
    if expected := _EXPECTED.get(error["type"].partition("_")[0]):
        message = _must_be(expected)
    if expected and error["input"] is None:
        message += " It cannot be dropped: write {key}=VALUE."
    raise RelightError(message.format(key=key.lstrip("."), **error, **context).rstrip())


@lru_cache(maxsize=256)
def _validator(schema: type) -> SchemaValidator:
    return SchemaValidator(group_schema(schema))


def group_schema(group: Any) -> CoreSchema:
    """pydantic's schema of a dataclass, or of an instance that holds the defaults."""
    fields, required, lists = {}, {}, {}
    for name, hint, default, metadata in fields_of(group):
        about = {"description": metadata["help"]} if metadata.get("help") else {}
        if dataclasses.is_dataclass(hint) and dataclasses.is_dataclass(default):
            hint = default
        elif default is MISSING:
            required[name] = metadata.get("help", "")
        elif default is not None:
            about["default"] = plain(default)
        if isinstance(default, list | tuple):
            lists[name] = by_index(plain(default))
        schema = _schema(hint, metadata.get("min"), metadata.get("max"))
        fields[name] = core.typed_dict_field(schema, required=False, metadata={"pydantic_js_updates": about})

    def check_names(values: Any) -> Any:
        if not isinstance(values, Mapping):
            _refuse("`{key}` is a group of settings, but it is set to {input!r}. Write {key}.NAME=VALUE.")
        for name in (str(name) for name in values if name not in fields):
            _refuse("There is no setting `{key}`. {advice}", name=name, advice=suggest(name, fields))
        for name in (name for name in required if name not in values):
            _refuse("`{key}` is not set. Add {key}=VALUE. {advice}", name=name, advice=required[name])
        return {name: _with_items(lists.get(name), value, name) for name, value in values.items()}

    def create(values: dict[str, Any]) -> Any:
        return group(**values) if isinstance(group, type) else dataclasses.replace(deepcopy(group), **values)

    return _after(create, _before(check_names, core.typed_dict_schema(fields, extra_behavior="forbid")))


def _schema(hint: Any, least: float | None, most: float | None) -> CoreSchema:
    """Every scalar may be given as text, since overrides are text."""
    origin, arguments = get_origin(hint) or hint, get_args(hint)
    if origin is Literal:
        return _before(partial(_choice, arguments), core.literal_schema(list(arguments)))
    inner = [_schema(one, least, most) for one in arguments if one not in (..., type(None))]
    if origin in (Union, types.UnionType):
        union = core.union_schema([(one, _MEMBER) for one in inner], mode="left_to_right")
        return core.nullable_schema(union) if type(None) in arguments else union
    if origin is tuple and arguments and ... not in arguments:
        return _before(partial(_of_length, len(inner)), core.tuple_schema(inner))
    if origin in (list, tuple):
        return _after(origin, core.list_schema(*inner[:1]))
    if origin is dict:
        return core.dict_schema(_before(str, core.any_schema()), *inner[1:])
    if dataclasses.is_dataclass(hint):
        return group_schema(hint)
    if hint is bool:
        return _before(lambda value: _BOOLEANS.get(str(value).lower(), value), core.bool_schema(strict=True))
    if hint is int:
        ge, le = (int(one) if one is not None and math.isfinite(one) else None for one in (least, most))
        return _before(_number, core.int_schema(ge=ge, le=le))
    if hint is float:
        return _before(_number, core.float_schema(ge=least, le=most, allow_inf_nan=False))
    if hint is Path:
        return _after(lambda text: locate(text).expanduser().resolve(), core.str_schema())
    if hint in (str, Any):
        return _keeping_secrets(core.str_schema()) if hint is str else core.any_schema()
    message = "`{key}` has the type {hint}, which a YAML file cannot hold. Change its Config."
    return _before(lambda _: _refuse(message, hint=hint), core.any_schema())


def _with_items(default: Tree | None, value: Any, name: str) -> Any:
    """A mapping of indices changes those items of a setting's default list."""
    if not (default and value and isinstance(value, dict) and all(str(index).isdigit() for index in value)):
        return value
    for index in sorted(value.keys() - default.keys()):
        _refuse(NO_SUCH_ITEM, name=name, index=index, count=len(default))
    return list((default | value).values())


def _keeping_secrets(text: CoreSchema) -> CoreSchema:
    """pydantic would turn a `Secret` into plain text, which is stored."""
    return core.no_info_wrap_validator_function(
        lambda value, check: value if isinstance(value, Secret) else check(value), text
    )


def _choice(choices: tuple[Any, ...], value: Any) -> Any:
    by_text = {str(choice).lower(): choice for choice in choices}
    if str(value).lower() not in by_text:
        _refuse("`{key}` cannot be {input!r}. {advice}", advice=suggest(str(value), by_text))
    return by_text[str(value).lower()]


def _of_length(count: int, value: Any) -> Any:
    if not isinstance(value, list | tuple) or len(value) != count:
        _refuse(_must_be(f"a list of {count} items"))
    return value


def _number(value: Any) -> Any:
    """pydantic would take true for 1, and refuse 1e3 as a whole number."""
    with suppress(ValueError):
        if isinstance(value, str) and "e" in value.lower():
            return float(value)
    return str(value).lower() if isinstance(value, bool) else value


def _must_be(expected: str) -> str:
    return f"`{{key}}` must be {expected}, but it is set to {{input!r}}."


def _refuse(message: str, **context: Any) -> NoReturn:
    """`fill` completes the message, since only it knows the key."""
    raise PydanticCustomError("setting", "", {"message": message, **context})
