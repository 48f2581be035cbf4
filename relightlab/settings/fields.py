"""Typed settings: declaring them on a dataclass, and filling one from what a user wrote."""

import dataclasses
import math
import types
from collections.abc import Mapping
from copy import deepcopy
from functools import partial
from pathlib import Path
from typing import Any, Literal, TypeVar, Union, get_args, get_origin, get_type_hints

from relightlab.errors import RelightError, suggest

T = TypeVar("T")

_TRUTH = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


def setting(
    default: Any,
    help: str = "",
    *,
    min: float | None = None,
    max: float | None = None,
    inference: bool = False,
) -> Any:
    """A Config field with a line of help and inclusive bounds, which hold for each item of a list.

    `inference` says that training does not depend on it, so that it can be changed on a finished run.
    """
    metadata = {"help": help, "min": min, "max": max, "inference": inference}
    if type(default).__hash__ is None:
        return dataclasses.field(default_factory=partial(deepcopy, default), metadata=metadata)
    return dataclasses.field(default=default, metadata=metadata)


def fill(schema: type[T], values: Any, key: str, start: T | None = None) -> T:
    """An instance of the dataclass `schema` from a mapping. `key` is its place in the file, for messages."""
    if not isinstance(values, Mapping):
        raise RelightError(
            f"`{key}` is a group of settings, but it is set to {values!r}. Write {key}.NAME=VALUE."
        )
    fields = {field.name: field for field in dataclasses.fields(schema)}  # type: ignore[arg-type]
    hints = get_type_hints(schema)
    prefix = f"{key}." if key else ""
    filled = {}
    for name, value in values.items():
        if name not in fields:
            raise RelightError(f"There is no setting `{prefix}{name}`. {suggest(str(name), fields)}")
        if dataclasses.is_dataclass(hints[name]):
            filled[name] = fill(hints[name], value, prefix + name, default_of(fields[name]))
        else:
            filled[name] = _convert(value, hints[name], prefix + name, fields[name].metadata)
    if start is not None:
        return dataclasses.replace(start, **filled)  # type: ignore[type-var]
    for name, field in fields.items():
        if name not in filled and field.default is field.default_factory is dataclasses.MISSING:
            about = field.metadata.get("help", "")
            raise RelightError(f"`{prefix}{name}` is not set. Add {prefix}{name}=VALUE. {about}".rstrip())
    return schema(**filled)


def default_of(field: dataclasses.Field[Any]) -> Any:
    """A field's default value, or None when it has none."""
    if field.default_factory is not dataclasses.MISSING:
        return field.default_factory()
    return None if field.default is dataclasses.MISSING else field.default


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


def _convert(value: Any, hint: Any, key: str, limits: Mapping[str, Any]) -> Any:
    origin, arguments = get_origin(hint) or hint, get_args(hint)

    def wrong(expected: str) -> RelightError:
        return RelightError(f"`{key}` must be {expected}, but it is set to {value!r}.")

    if hint is Any:
        return value
    if origin in (Union, types.UnionType):
        if value is None and type(None) in arguments:
            return None
        options = [option for option in arguments if option is not type(None)]
        listed = isinstance(value, list)
        *others, last = [
            one for one in options if ((get_origin(one) or one) in (list, tuple)) == listed
        ] or options
        for option in others:
            try:
                return _convert(value, option, key, limits)
            except RelightError:
                continue
        return _convert(value, last, key, limits)
    if origin is Literal:
        choices = {str(choice).lower(): choice for choice in arguments}
        if str(value).lower() not in choices:
            raise RelightError(f"`{key}` cannot be {value!r}. {suggest(str(value), choices)}")
        return choices[str(value).lower()]
    if origin in (list, tuple):
        if not isinstance(value, list):
            raise wrong("a list, such as [a, b]")
        fixed = origin is tuple and bool(arguments) and ... not in arguments
        if fixed and len(value) != len(arguments):
            raise wrong(f"a list of {len(arguments)} items")
        hints = arguments if fixed else (arguments[:1] or (Any,)) * len(value)
        return origin(_convert(item, hints[i], f"{key}[{i}]", limits) for i, item in enumerate(value))
    if origin is dict:
        if not isinstance(value, Mapping):
            raise wrong("a mapping, such as {name: value}")
        item_hint = arguments[1] if arguments else Any
        return {str(name): _convert(item, item_hint, f"{key}.{name}", limits) for name, item in value.items()}
    if dataclasses.is_dataclass(hint):
        return fill(hint, value, key)  # type: ignore[arg-type]
    if hint is bool:
        if str(value).lower() not in _TRUTH:
            raise wrong("true or false")
        return _TRUTH[str(value).lower()]
    if hint in (str, Path):
        if not isinstance(value, str):  # YAML has already turned 010 into 8: converting back would mislead
            raise wrong("text (put it in quotes)")
        return Path(value).expanduser().resolve() if hint is Path else value
    if hint in (int, float):
        number = _number(value)
        if number is None or (hint is int and number != int(number)):
            raise wrong("a whole number" if hint is int else "a finite number")
        if limits.get("min") is not None and number < limits["min"]:
            raise wrong(f"at least {limits['min']}")
        if limits.get("max") is not None and number > limits["max"]:
            raise wrong(f"at most {limits['max']}")
        return hint(number)
    raise RelightError(f"`{key}` has the type {hint}, which a YAML file cannot hold. Change its Config.")


def _number(value: Any) -> int | float | None:
    if isinstance(value, bool):
        return None
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        return None
    if not math.isfinite(number):
        return None
    return int(value) if str(value).isdecimal() else number
