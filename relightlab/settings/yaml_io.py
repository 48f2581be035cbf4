"""The one YAML dialect, of experiments, sweeps, overrides, stored settings and `capture.yaml`.

It is YAML 1.1, except that 1e3 is a number, and 010 and dates are text. No tag can run code.
"""

import re
from collections.abc import Collection
from pathlib import Path
from typing import Any

import yaml

from relightlab.errors import RelightError
from relightlab.settings.trees import Tree

MAX_DEPTH = 16
MAX_ALIASED_VALUES = 10_000

_TAG = "tag:yaml.org,2002:"
_EXPONENT = re.compile(r"[-+]?\d[\d_]*(\.[\d_]*)?[eE][-+]?\d+$")
_LEADING_ZERO = re.compile(r"[-+]?0[\d_]+")


class _Dumper(yaml.SafeDumper):
    """Quotes any text that this dialect or YAML 1.1 would read as something else."""


class _Loader(yaml.SafeLoader):
    nulls: Collection[str] | None = None
    yaml_constructors = {
        tag: construct
        for tag, construct in yaml.SafeLoader.yaml_constructors.items()
        if tag not in (f"{_TAG}binary", f"{_TAG}set", f"{_TAG}timestamp")
    }

    def resolve(self, kind: Any, value: Any, implicit: Any) -> str:
        tag = super().resolve(kind, value, implicit)
        if kind is not yaml.ScalarNode or not implicit[0]:  # a collection, or text in quotes
            return tag
        if self.nulls is not None:
            return _TAG + ("null" if value in self.nulls else "str")
        return f"{_TAG}str" if tag == f"{_TAG}timestamp" or _LEADING_ZERO.fullmatch(value) else tag


for _dialect in (_Loader, _Dumper):
    _dialect.add_implicit_resolver(f"{_TAG}float", _EXPONENT, list("-+0123456789"))


def yaml_text(tree: Tree) -> str:
    """Text from which `parse_yaml` gets the same tree."""
    return yaml.dump(tree, Dumper=_Dumper, sort_keys=False, allow_unicode=True)


def parse_yaml(content: bytes | str, origin: str, nulls: Collection[str] | None = None) -> Any:
    """With `nulls`, those words are null and all other scalars stay text, for their settings' types to read."""
    try:
        loader = _Loader(content)
        loader.nulls = nulls
        if (root := loader.get_single_node()) is None:
            return None
        _check_nodes(root)
        return loader.construct_document(root)
    except RecursionError:
        raise RelightError(
            f"{origin} nests deeper than the limit of {MAX_DEPTH} levels. Flatten it."
        ) from None
    except (yaml.YAMLError, ValueError, LookupError) as error:
        cause = " ".join(re.sub(r'in "<[\w ]+>",', "at", str(error)).split())
        raise RelightError(
            f"{origin} is not readable YAML ({cause}). Check its brackets, and quote text that starts with * or {{."
        ) from error


def read_mapping(path: Path, max_bytes: int, nulls: Collection[str] | None = None) -> Tree | None:
    """None for an empty file."""
    try:
        with path.open("rb") as file:
            content = file.read(max_bytes + 1)
    except OSError as error:
        raise RelightError(f"{path} cannot be read: {error.strerror}.") from error
    if len(content) > max_bytes:
        raise RelightError(f"{path} is larger than the limit of {max_bytes:,} bytes. Is it the right file?")
    if (tree := parse_yaml(content, str(path), nulls)) is None:
        return None
    if not isinstance(tree, dict):
        raise RelightError(f"{path} must hold `key: value` lines, not a list or a single value.")
    return {str(key): value for key, value in tree.items()}


def _check_nodes(root: yaml.Node) -> None:
    """Follow aliases, within the limits, and refuse repeated keys. A key is never null."""
    pending, seen, aliased = [(root, 0)], set(), 0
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
            names = set()
            for key, value in node.value:
                if not isinstance(key, yaml.ScalarNode):
                    raise ValueError(f"line {key.start_mark.line + 1} has a key that is not text")
                if key.value in names and key.value != "<<":
                    raise ValueError(f"line {key.start_mark.line + 1} repeats `{key.value}`")
                names.add(key.value)
                key.tag = key.tag.replace(":null", ":str")
                pending.append((value, depth + 1))
