"""Which code a component is: a shipped one's `revision`, or a hash of any other's source.

The hash covers the class, its bases, what they use of their files, and the author's own modules that those import.
Comments, docstrings, papers, layout and other components in the file do not count, and neither do installed libraries.
A class without a source file, as in a notebook, is new code each time it is defined, unless it declares a `revision`.
"""

import ast
import hashlib
import secrets
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from importlib.util import find_spec, resolve_name
from pathlib import Path
from types import FunctionType
from typing import Any
from weakref import WeakKeyDictionary

from relightlab.console import say
from relightlab.interfaces.papers import CITING, as_papers
from relightlab.utils.files import digest
from relightlab.utils.installed import entry_points

#: Either a `revision`, or a `hash` of the source that counts and a digest of the whole `file`.
Code = dict[str, Any]

_DEFINITIONS = ast.FunctionDef | ast.ClassDef
_SCALARS = int | float | str | bytes | None
#: A file may be edited after it was imported, and the code that runs is still the old.
_known: WeakKeyDictionary[type, Code] = WeakKeyDictionary()
_imported: dict[str, tuple[object, bytes]] = {}


def code_of(component: type) -> Code:
    if is_shipped(component):
        return {"revision": getattr(component, "revision", 1)}
    if component not in _known:
        bases = [base for base in component.__mro__ if hasattr(base, "kind") or _is_own(base.__module__)]
        parts = [code_of(base) if is_shipped(base) else _describe_class(base) for base in bases]
        file = _file_of(component.__module__)
        _known[component] = {"hash": digest(parts)} | (
            {"file": hashlib.sha256(file.read_bytes()).hexdigest()[:8]} if file else {}
        )
    return _known[component]


def same_code(first: Code, second: Code) -> bool:
    """Compare two descriptions by the most exact thing that both hold."""
    shared = [key for key in ("revision", "hash", "file") if key in first and key in second]
    return first[shared[0]] == second[shared[0]] if shared else first == second


def is_shipped(component: type) -> bool:
    return component.__module__.partition(".")[0] in _shipped_packages()


@cache
def _shipped_packages() -> set[str]:
    return {"relightlab"} | {
        point.module for point, package in entry_points() if package.startswith("relightlab ")
    }


def _describe_class(cls: type) -> list[Any]:
    file = _file_of(cls.__module__)
    values = _live_values(cls)
    if file is None and "revision" in vars(cls):
        return values
    if file is None:
        say(
            f"The class {cls.__name__} has no source file, so it counts as new code each time it is defined. To "
            "resume its runs later, put it in a file, or give it a `revision` that you raise with each change."
        )
        return [secrets.token_hex()]
    used = _reachable(_parse(file.read_bytes()), cls.__qualname__.partition(".")[0])
    sources = {"": ast.unparse(used)}
    _add_imports(used, sys.modules[cls.__module__].__package__, cls.__module__.partition(".")[0], sources)
    return [values, sorted(sources.values())]


def _reachable(module: ast.Module, name: str) -> ast.Module:
    """The module without the classes, functions and imports that neither `name` nor any other statement uses."""

    def binds(statement: ast.stmt) -> set[str]:
        if isinstance(statement, ast.Import | ast.ImportFrom):
            return {(alias.asname or alias.name).partition(".")[0] for alias in statement.names} - {"*"}
        if isinstance(statement, _DEFINITIONS):  # a decorator may enter it in a table, and guidance trains it
            is_plain = all("hookimpl" in ast.unparse(one) for one in statement.decorator_list)
            return {statement.name} if is_plain and statement.name != "relightlab_guidance" else set()
        return set()

    bound = [binds(statement) for statement in module.body]
    names = {name} if any(name in some for some in bound) else {name}.union(*bound)
    while True:
        kept = [one for one, some in zip(module.body, bound, strict=True) if not some or some & names]
        used = {node.id for one in kept for node in ast.walk(one) if isinstance(node, ast.Name)}
        if used <= names:
            break
        names |= used.union(*bound) if "globals" in used else used
    for statement in kept:
        if isinstance(statement, ast.Import | ast.ImportFrom) and binds(statement):
            statement.names = [
                alias for alias in statement.names if (alias.asname or alias.name).partition(".")[0] in names
            ]
    return ast.Module(kept, [])


def _add_imports(tree: ast.Module, package: str | None, home: str, sources: dict[str, str]) -> None:
    """Add the source of the author's modules that `tree` imports, and of those that they import."""
    for name in _imports(tree, package):
        top = name.partition(".")[0]
        if name in sources or not (top == home or _is_own(top)) or (file := _file_of(name)) is None:
            continue
        spec = getattr(sys.modules.get(name), "__spec__", None)  # a reload makes a new one
        if spec is None or _imported.get(name, (None,))[0] is not spec:
            _imported[name] = spec, file.read_bytes()
        module = _parse(_imported[name][1])
        sources[name] = ast.unparse(module)
        _add_imports(module, name if file.stem == "__init__" else name.rpartition(".")[0], home, sources)


def _imports(tree: ast.Module, package: str | None) -> Iterator[str]:
    """Every name that may be an imported module's."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and (package or not node.level):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (module, *(f"{module}.{alias.name}" for alias in node.names))


def _is_own(module: str) -> bool:
    """Whether it is the author's, rather than Python's, ours or an installed library's."""
    top = module.partition(".")[0]
    if top in sys.stdlib_module_names or top in _shipped_packages():
        return False
    return not {"site-packages", "dist-packages"} & set((_file_of(top) or Path()).parts)


def _file_of(module: str) -> Path | None:
    origin = getattr(sys.modules.get(module), "__file__", None)
    with suppress(ImportError, ValueError):
        origin = origin or getattr(find_spec(module), "origin", None)
    return Path(origin) if origin and origin.endswith(".py") and Path(origin).is_file() else None


def _parse(source: bytes) -> ast.Module:
    """Without docstrings and papers."""
    module = ast.parse(source)
    for node in ast.walk(module):
        if isinstance(node, ast.Module | _DEFINITIONS) and ast.get_docstring(node) is not None:
            node.body = node.body[1:]
    _drop_papers(module)
    return module


def _drop_papers(module: ast.Module) -> None:
    """Remove the import of `Paper`, the constants that are papers, and each class's `paper` and `builds_on`."""
    makers = {"relightlab.Paper"}
    for line in [
        one for one in module.body if isinstance(one, ast.ImportFrom) and one.module == "relightlab"
    ]:
        makers |= {alias.asname or alias.name for alias in line.names if alias.name == "Paper"}
        line.names = [alias for alias in line.names if alias.name != "Paper"]
        if not line.names:
            module.body.remove(line)

    def cites(statement: ast.stmt, in_class: bool) -> bool:
        match statement:
            case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), _, value):
                is_member = in_class and name in CITING
                items: list[Any] = value.elts if isinstance(value, ast.Tuple) else [value]
                return (is_member or bool(items)) and all(
                    ast.unparse(item.func) in makers
                    if isinstance(item, ast.Call)
                    else is_member and isinstance(item, ast.Name | ast.Attribute | ast.Starred)
                    for item in items
                )
        return False

    for node in ast.walk(module):
        if isinstance(node, ast.Module | ast.ClassDef):
            node.body = [one for one in node.body if not cites(one, isinstance(node, ast.ClassDef))]


def _live_values(cls: type) -> list[Any]:
    """List the values that a class was made with, such as a factory's arguments, which its source does not show."""
    seen: set[int] = set()

    def visit(value: Any) -> Any:
        value = value.fget if isinstance(value, property) else value
        value = value.__func__ if isinstance(value, staticmethod | classmethod) else value
        if isinstance(value, _SCALARS):
            return repr(value)
        if isinstance(value, tuple):
            return [visit(item) for item in value]
        if not isinstance(value, type | FunctionType) or id(value) in seen:
            return None
        seen.add(id(value))
        if value.__module__ != cls.__module__:
            return value.__qualname__
        if isinstance(value, type):
            return [
                visit(item)
                for name, item in vars(value).items()
                if (name[:2] != "__" or callable(item)) and (name not in CITING or as_papers(item) is None)
            ]
        members: list[Any] = [value.__defaults__]
        for cell in value.__closure__ or ():
            with suppress(ValueError):  # not filled yet
                members.append(cell.cell_contents)
        return visit(tuple(members))

    return visit(cls)
