"""The page of Python names. It reads the source, since that alone has annotations as written and `#:` comments."""

import ast
from collections.abc import Iterator
from functools import cache
from importlib import import_module
from importlib.util import find_spec, resolve_name
from itertools import takewhile
from pathlib import Path
from textwrap import indent

from tools.reference.markdown import escaped, paragraphs

_INTRODUCTION = """\
# Python API

These are the public names. Tensors follow the [conventions](../getting-started/conventions.md),
and bad settings, files and images raise
`relightlab.RelightError`. An argument `overrides` is a list of `key=value` texts, and `plugins` a list of
[plugin files](../extending/plugins.md)."""

_MODULES = ("physics", "nn", "data", "capture", "photos", "errors", "console", "testing")
#: By name, the modules of the classes that public classes inherit from or that public calls return.
_UNEXPORTED = {
    "Component": "interfaces.component",
    "Part": "interfaces.methods",
    "LossBase": "interfaces.methods",
    "PhotoComponent": "interfaces.photos",
    "LightFit": "interfaces.photos",
    "Sweep": "sweeps.runner",
    "RunComparison": "reporting.comparison.api",
}
#: Members that have a docstring, but only for the core's own use.
_INTERNAL = {
    "Capture.format_1",
    "Component.Common",
    "Dataset.derived",
    "Dataset.expect",
    "Model.in_loss",
    "Part.uses_forward_train",
    "Run.creating",
}
_WIDTH = 100


def public_names() -> Iterator[tuple[str, str]]:
    """Each public name with the first module that exports it."""
    for module in ("relightlab", *(f"relightlab.{name}" for name in _MODULES)):
        for name in getattr(import_module(module), "__all__", None) or _defined(module):
            if not _is_repeated(module, name):
                yield module, name


def _is_repeated(module: str, name: str) -> bool:
    top = import_module("relightlab")
    return module != "relightlab" and getattr(top, name, None) is getattr(import_module(module), name)


def api_page() -> Iterator[str]:
    yield _INTRODUCTION
    for module in ("relightlab", *(f"relightlab.{name}" for name in _MODULES)):
        yield f"## {module}"
        if module != "relightlab":
            yield from paragraphs(ast.get_docstring(_source(module)[0]) or "")
        for name in sorted(
            getattr(import_module(module), "__all__", None) or _defined(module), key=str.lower
        ):
            if _is_repeated(module, name):
                yield f"`{name}` is the same as `relightlab.{name}`."
            else:
                yield from _entry(module, name)
    yield "## Base classes and results"
    for name, module in _UNEXPORTED.items():
        yield from _entry(f"relightlab.{module}", name)
    yield "## Hooks"
    yield "A plugin implements these under `@relightlab.hookimpl`, with any of their arguments."
    for name in _defined("relightlab.interfaces.hooks"):
        yield from _entry("relightlab.interfaces.hooks", name)


def _entry(module: str, name: str) -> Iterator[str]:
    node, lines = _definition(module, name)
    yield f"### `{name}`"
    if isinstance(node, ast.ClassDef):
        yield from _class(node, lines)
    elif isinstance(node, ast.FunctionDef):
        yield f"```python\n{_wrapped(name, node)}\n```"
        yield from paragraphs(ast.get_docstring(node) or "")
    else:
        yield "\n".join(["```python", *lines[node.lineno - 1 : node.end_lineno], "```"])
        yield escaped(_comment(node, lines))


def _class(node: ast.ClassDef, lines: list[str]) -> Iterator[str]:
    initialiser = next((one for one in node.body if _name(one) == "__init__"), None)
    if isinstance(initialiser, ast.FunctionDef):
        yield f"```python\n{_wrapped(node.name, initialiser).removesuffix(' -> None')}\n```"
    yield from paragraphs(ast.get_docstring(node) or "")
    for base in set(map(ast.unparse, node.bases)) & _UNEXPORTED.keys():
        yield f"It has the members of [`{base}`](#{base.lower()})."
    attributes = [one for one in getattr(initialiser, "body", ()) if _comment(one, lines)]
    for member in (*attributes, *node.body):
        name = _name(member)
        if name and name[0] != "_" and f"{node.name}.{name}" not in _INTERNAL:
            yield from _member(member, lines)


def _member(node: ast.stmt, lines: list[str]) -> Iterator[str]:
    """An attribute, a field, or a method that has a docstring, as an item of a list."""
    if isinstance(node, ast.Assign | ast.AnnAssign) and ast.unparse(node).startswith("self."):
        yield f"- `{_name(node)}`: {escaped(_comment(node, lines))}"
    elif isinstance(node, ast.FunctionDef) and (docstring := ast.get_docstring(node)):
        is_property = "property" in "".join(map(ast.unparse, node.decorator_list))
        head = node.name + (f": {_result(node)}" if is_property else _signature(node))
        yield f"- `{head}`: " + indent("\n\n".join(paragraphs(docstring)), "    ").lstrip()
    elif isinstance(node, ast.AnnAssign):
        value, comment = node.value, _comment(node, lines)
        if isinstance(value, ast.Call) and ast.unparse(value.func) == "setting":
            comment = "".join(ast.literal_eval(text) for text in value.args[1:])
            value = value.args[0]
        default = f" = {ast.unparse(value)}" if value else ""
        yield f"- `{_name(node)}: {ast.unparse(node.annotation)}{default}`: {escaped(comment)}".rstrip(": ")


def _comment(node: ast.stmt, lines: list[str]) -> str:
    """The `#:` lines above an assignment, and the comment at its end."""
    above = takewhile(lambda line: line.startswith("#:"), map(str.strip, reversed(lines[: node.lineno - 1])))
    beside = lines[node.lineno - 1].partition("  # ")[2]
    return " ".join([*reversed([line[2:] for line in above]), beside]).strip()


def _signature(node: ast.FunctionDef) -> str:
    return f"({', '.join(_parameters(node))}) -> {_result(node)}"


def _wrapped(name: str, node: ast.FunctionDef) -> str:
    if len(line := name + _signature(node)) <= _WIDTH:
        return line
    return "\n".join([f"{name}(", *(f"    {one}," for one in _parameters(node)), f") -> {_result(node)}"])


def _parameters(node: ast.FunctionDef) -> Iterator[str]:
    given = node.args
    missing = [None] * (len(given.args) - len(given.defaults))
    for argument, default in zip(given.args, [*missing, *given.defaults], strict=True):
        if argument.arg not in ("self", "cls") and argument.arg[0] != "_":
            yield _parameter(argument, default)
    if given.vararg or given.kwonlyargs:
        yield "*" + (ast.unparse(given.vararg) if given.vararg else "")
    yield from map(_parameter, given.kwonlyargs, given.kw_defaults)
    if given.kwarg:
        yield f"**{ast.unparse(given.kwarg)}"


def _parameter(argument: ast.arg, default: ast.expr | None) -> str:
    return ast.unparse(argument) + (f" = {ast.unparse(default)}" if default else "")


def _result(node: ast.FunctionDef) -> str:
    return ast.unparse(node.returns) if node.returns else "None"


def _definition(module: str, name: str) -> tuple[ast.stmt, list[str]]:
    """The statement that defines a name, wherever the module has it from, and the lines of that file."""
    tree, lines = _source(module)
    for node in tree.body:
        if isinstance(node, ast.ImportFrom) and name in (alias.name for alias in node.names):
            return _definition(resolve_name("." * node.level + (node.module or ""), module), name)
    return next(node for node in tree.body if _name(node) == name), lines


def _defined(module: str) -> list[str]:
    """The public functions and classes of a module without `__all__`."""
    nodes = (node for node in _source(module)[0].body if isinstance(node, ast.FunctionDef | ast.ClassDef))
    return [node.name for node in nodes if node.name[0] != "_"]


def _name(node: ast.stmt) -> str:
    if isinstance(node, ast.Assign):
        return ast.unparse(node.targets[0]).replace("self.", "").strip("()")
    if isinstance(node, ast.AnnAssign):
        return ast.unparse(node.target).replace("self.", "")
    return getattr(node, "name", "")


@cache
def _source(module: str) -> tuple[ast.Module, list[str]]:
    """A package that imports lazily has its names in a stub."""
    spec = find_spec(module)
    assert spec and spec.origin
    stub = Path(spec.origin).with_suffix(".pyi")
    text = (stub if stub.is_file() else Path(spec.origin)).read_text("utf-8")
    return ast.parse(text), text.splitlines()
