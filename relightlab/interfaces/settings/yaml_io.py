"""Reading YAML within limits of size and nesting, and writing it. No tag can run code.

OmegaConf loads experiments and sweeps. Stored settings, `capture.yaml` and the values of overrides are plain data.
In all of them `010` is text, which keeps the names of subjects whole.
"""

import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from copy import deepcopy
from functools import lru_cache
from pathlib import Path
from typing import Any, cast

import yaml
from omegaconf import OmegaConf
from omegaconf.errors import GrammarParseError

from relightlab.errors import RelightError
from relightlab.interfaces.settings.trees import Tree

MAX_DEPTH = 16
MAX_ALIASED_VALUES = 10_000

_TAG = "tag:yaml.org,2002:"
_PLAIN_TAGS = {_TAG + name for name in ("map", "seq", "merge", "str", "int", "float", "bool", "null")}
_EXPONENT = re.compile(r"[-+]?\d[\d_]*(\.[\d_]*)?[eE][-+]?\d+$")
_LEADING_ZERO = re.compile(r"[-+]?0[\d_]+")


class _Dumper(yaml.SafeDumper):
    """Quotes the text `1e3`, which OmegaConf reads as a number."""


_Dumper.add_implicit_resolver(f"{_TAG}float", _EXPONENT, list("-+0123456789"))
_Dumper.add_multi_representer(str, lambda dumper, text: dumper.represent_str(str(text)))


def yaml_text(tree: Tree) -> str:
    """Text from which `parse_yaml` gets the same tree."""
    return yaml.dump(tree, Dumper=_Dumper, sort_keys=False, allow_unicode=True)


def parse_yaml(content: bytes | str, origin: str, nulls: Collection[str] | None = None) -> Any:
    """With `nulls`, those words are null and all other scalars stay text, for their settings' types to read."""
    with _readable(origin):
        root = _compose(content, nulls)
        return root and yaml.SafeLoader("").construct_document(root)


def read_mapping(path: Path, max_bytes: int, nulls: Collection[str] | None = None) -> Tree | None:
    """A file of plain data. None for an empty one."""
    with _readable(str(path)):
        root = _compose_mapping(_read(path, max_bytes), path, nulls)
        return yaml.SafeLoader("").construct_document(root) if root else None


def load_config(path: Path, max_bytes: int) -> Tree:
    """A file as OmegaConf loads it, with its interpolations left as they are."""
    with _readable(str(path)):
        return cast(Tree, deepcopy(_load(_read(path, max_bytes), path)))


@lru_cache(maxsize=64)  # a sweep loads the same few files for each of its runs
def _load(content: bytes, path: Path) -> Any:
    root = _compose_mapping(content, path, None)
    return OmegaConf.to_container(OmegaConf.create(yaml.serialize(root) if root else ""))


@contextmanager
def _readable(origin: str) -> Iterator[None]:
    try:
        yield
    except RecursionError:
        raise RelightError(
            f"{origin} nests deeper than the limit of {MAX_DEPTH} levels. Flatten it."
        ) from None
    except GrammarParseError as error:
        raise RelightError(
            f"`{error.full_key}` in {origin} is not a whole interpolation. Close its braces, or write \\${{ for text."
        ) from error
    except (yaml.YAMLError, ValueError, LookupError) as error:
        cause = " ".join(re.sub(r'in "<[\w ]+>",', "at", str(error)).split())
        raise RelightError(
            f"{origin} is not readable YAML ({cause}). Check its brackets, and quote text that starts with * or {{, "
            "or that holds ${ within brackets."
        ) from error


def _read(path: Path, max_bytes: int) -> bytes:
    try:
        with path.open("rb") as file:
            content = file.read(max_bytes + 1)
    except OSError as error:
        raise RelightError(f"{path} cannot be read: {error.strerror}.") from error
    if len(content) > max_bytes:
        raise RelightError(f"{path} is larger than the limit of {max_bytes:,} bytes. Is it the right file?")
    return content


def _compose_mapping(content: bytes, path: Path, nulls: Collection[str] | None) -> yaml.Node | None:
    root = _compose(content, nulls)
    if root is None or root.tag == f"{_TAG}null":
        return None
    if not isinstance(root, yaml.MappingNode):
        raise RelightError(f"{path} must hold `key: value` lines, not a list or a single value.")
    return root


def _compose(content: bytes | str, nulls: Collection[str] | None) -> yaml.Node | None:
    """The document's nodes, checked against the limits with its aliases followed."""
    root = yaml.compose(content, yaml.SafeLoader)
    pending, seen, aliased = [(root, 0)] if root else [], set(), 0
    while pending:
        node, depth = pending.pop()
        aliased += node in seen
        seen.add(node)
        if depth > MAX_DEPTH:
            raise RecursionError
        if aliased > MAX_ALIASED_VALUES:
            raise ValueError(f"its aliases expand past the limit of {MAX_ALIASED_VALUES:,} values")
        if isinstance(node, yaml.SequenceNode):
            pending += [(item, depth + 1) for item in node.value]
        elif isinstance(node, yaml.MappingNode):
            _check_keys(node)
            pending += [(value, depth + 1) for _, value in node.value]
        elif isinstance(node, yaml.ScalarNode) and node.style is None:  # it is not in quotes
            _retag(node, nulls)
        if node.tag not in _PLAIN_TAGS:
            raise ValueError(f"line {node.start_mark.line + 1} has the tag {node.tag}")
    return root


def _check_keys(mapping: yaml.MappingNode) -> None:
    """Refuse repeated keys, and read `{a:b}` as Hydra does, where YAML would make it a key without a value."""
    names = set()
    for key, value in mapping.value:
        if not isinstance(key, yaml.ScalarNode):
            raise ValueError(f"line {key.start_mark.line + 1} has a key that is not text")
        is_bare = value.value == "" and value.tag == f"{_TAG}null"
        if mapping.flow_style and is_bare and key.style is None and ":" in key.value:
            key.value, _, value.value = key.value.partition(":")
            value.tag = yaml.SafeLoader("").resolve(yaml.ScalarNode, value.value, (True, False))
        if key.value in names and key.value != "<<":
            raise ValueError(f"line {key.start_mark.line + 1} repeats `{key.value}`")
        names.add(key.value)
        key.tag = f"{_TAG}merge" if key.tag == f"{_TAG}merge" else f"{_TAG}str"


def _retag(scalar: yaml.Node, nulls: Collection[str] | None) -> None:
    if nulls is not None:
        scalar.tag = _TAG + ("null" if scalar.value in nulls else "str")
    elif scalar.tag == f"{_TAG}timestamp" or _LEADING_ZERO.fullmatch(scalar.value):
        scalar.tag = f"{_TAG}str"
