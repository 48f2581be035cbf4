"""Finds components: installed packages' entry points, and plugin files that the user names."""

import hashlib
import re
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from traceback import extract_tb
from types import ModuleType
from typing import Any

import cloudpickle
import pluggy

from relightlab.console import say
from relightlab.data.specs import Guidance
from relightlab.errors import RelightError, suggest
from relightlab.interfaces import hooks
from relightlab.interfaces.component import Component, declaration_fault
from relightlab.interfaces.layers import LayerSpec
from relightlab.interfaces.revisions import Code, code_of, same_code
from relightlab.utils.installed import entry_points

PHOTO_KINDS = ("detector", "matting", "upsampler")
KINDS = ("encoder", "renderer", "refiner", "loss", "dataset", "augmentation", "optimizer", *PHOTO_KINDS)
_HOOKS = [name for name in vars(hooks) if name.startswith("relightlab_")]

#: A Python file, or any object with hook implementations.
Plugin = str | Path | object


@dataclass(frozen=True)
class Entry:
    component: type[Component]
    #: The distribution and its version, or the plugin file's name and a digest of its content.
    package: str


class Registry:
    """Every component by kind and name. An installed plugin that is broken is named, and the others work."""

    def __init__(self, plugins: Iterable[Plugin] = ()) -> None:
        self.manager = pluggy.PluginManager("relightlab")
        self.manager.add_hookspecs(hooks)
        self.entries: dict[str, dict[str, Entry]] = {kind: {} for kind in KINDS}
        #: The guidance that plugins describe or derive, by name.
        self.guidance: dict[str, Guidance] = {}
        self._load_errors: dict[str, str] = {}
        self._run_packages: dict[str, str] = {}
        for point, package in entry_points():
            try:
                components = self._register(point.load(), point.value)
            except (Exception, SystemExit) as error:
                self._load_errors[package.partition(" ")[0]] = _cause(error)
                cause = _cause(error).replace(f"The plugin {point.value}", "It", 1)
                say(f"The plugin {point.value} ({package}) is left out: {cause}")
            else:
                self._add(components, package)
        given = [plugins] if isinstance(plugins, str | Path) else list(plugins)
        #: The plugin files, as the user named them.
        self.files = [Path(plugin) for plugin in given if isinstance(plugin, str | Path)]
        for path in dict.fromkeys(path.resolve() for path in self.files):
            components = self._register(_import_file(path), path.name)
            self._add(components, f"{path.name} {hashlib.sha256(path.read_bytes()).hexdigest()[:8]}")
        for plugin in (plugin for plugin in given if not isinstance(plugin, str | Path)):
            name = getattr(plugin, "__name__", type(plugin).__name__)
            self._add(self._register(plugin, name), name)

    def all(self) -> list[Entry]:
        """Every component, by kind and then by name."""
        return [entry for named in self.entries.values() for _, entry in sorted(named.items())]

    def remember_packages(self, packages: dict[str, str]) -> None:
        """Take note of a run's components, so that `find` can name the package of one that is absent."""
        self._run_packages = packages

    def warn_of_changed_code(self, recorded: dict[str, Code]) -> None:
        """Say which of a run's components are now other code."""
        for key, then in recorded.items():
            kind, _, name = key.partition(" ")
            entry = self.entries[kind].get(name)
            if entry and then and not same_code(then, code_of(entry.component)):
                say(
                    f"The code of the run's {key}, in {entry.package}, has changed since: results may differ."
                )

    def code(self, key: str) -> Code:
        """Of the component `KIND NAME`."""
        kind, _, name = key.partition(" ")
        return code_of(self.find(kind, name, key).component)

    def find(self, kind: str, name: str, key: str) -> Entry:
        """The component that the setting `key` names."""
        if name in self.entries[kind]:
            return self.entries[kind][name]
        absent = f"`{key}`: there is no {kind} named `{name}`."
        if package := self._run_packages.get(f"{kind} {name}"):
            raise RelightError(f"{absent} {self._install_advice(package)}")
        fix = "If it comes from a plugin, install that or pass --plugin FILE."
        if self._load_errors:
            fix = f"If it comes from {' or '.join(self._load_errors)}, mend the fault for which that was left out."
        raise RelightError(f"{absent} {suggest(name, self.entries[kind])} {fix}")

    def preferred(self, kind: str, encoder: object) -> str:
        """The name of the photo component that claims to suit a model with this encoder best."""
        offered: list[Any] = [entry.component for entry in self.entries[kind].values()]
        best = max(offered, key=lambda one: one.preference(encoder), default=None)
        if best is None or best.preference(encoder) <= 0:
            raise RelightError(f"No installed plugin offers a default {kind}. Install relightlab again.")
        return best.name

    def _install_advice(self, package: str) -> str:
        """Advice for an `Entry.package` that a run has recorded."""
        source, _, version = package.rpartition(" ")
        if not source:
            return f"The run took it from the Python object {package}. Pass that again in plugins=[...]."
        if source.endswith(".py"):
            return f"The run took it from the plugin file {source}. Pass that again with --plugin FILE."
        origin = f"The run took it from the package {source}, version {version}"
        if source in self._load_errors:
            return f"{origin}, which is installed but does not load: {self._load_errors[source]}"
        return f"{origin}. Install that."

    def _register(self, plugin: object, name: str) -> list[type]:
        """The plugin's components. One that is refused does not stay as a listener either."""
        try:
            return self._check_plugin(plugin, name)
        except Exception:
            if self.manager.is_registered(plugin):
                self.manager.unregister(plugin)
            raise

    def _check_plugin(self, plugin: object, name: str) -> list[type]:
        try:
            self.manager.register(plugin, f"{name}@{id(plugin)}")
            self.manager.check_pending()
        except pluggy.PluginValidationError as error:
            cause = re.sub(r" in plugin <.*>", "", " ".join(str(error).split()))
            raise RelightError(
                f"The plugin {name} has a wrong hook: {cause}. The hooks are {', '.join(_HOOKS)}."
            ) from error
        marked = {caller.name for caller in self.manager.get_hookcallers(plugin) or ()}
        if not marked:
            raise RelightError(
                f"The plugin {name} has no hook. It needs a function relightlab_components() that returns "
                "its classes, with @hookimpl above it."
            )
        for hook in _HOOKS:
            if hasattr(plugin, hook) and hook not in marked:
                raise RelightError(
                    f"The plugin {name} has {hook}(), which is never called. Put @hookimpl above it."
                )
        try:
            returned: object = getattr(plugin, "relightlab_components", list)() or []
        except Exception as error:
            raise RelightError(
                f"The plugin {name} fails in relightlab_components(): {_cause(error)}"
            ) from error
        if not isinstance(returned, list | tuple):
            raise RelightError(f"The plugin {name}: relightlab_components() must return a list of classes.")
        for component in returned:
            if fault := declaration_fault(component):
                raise RelightError(
                    f"The plugin {name} offers {getattr(component, '__name__', component)}: {fault}"
                )
        self._add_guidance(plugin, name)
        return list(returned)

    def _add_guidance(self, plugin: object, name: str) -> None:
        returned: object = getattr(plugin, "relightlab_guidance", list)() or []
        if not isinstance(returned, list | tuple) or not all(
            isinstance(one, Guidance) and isinstance(one.spec, LayerSpec) for one in returned
        ):
            raise RelightError(
                f"The plugin {name}: relightlab_guidance() must return a list of Guidance(name, LayerSpec(...))."
            )
        for one in returned:
            if self.guidance.get(one.name, one) != one:
                raise RelightError(
                    f"The plugin {name} offers the guidance `{one.name}`, which another describes otherwise. Rename it."
                )
        self.guidance |= {one.name: one for one in returned}

    def _add(self, components: list, package: str) -> None:
        for component in components:
            if other := self.entries[component.kind].get(component.name):
                is_file = package.partition(" ")[0].endswith(".py")
                fix = (
                    "If that file is installed, drop --plugin; or else rename"
                    if is_file
                    else "Rename or remove"
                )
                raise RelightError(
                    f"Both {other.package} and {package} offer the {component.kind} `{component.name}`. {fix} one."
                )
            code_of(component)  # now, before its file can be edited
            self.entries[component.kind][component.name] = Entry(component, package)


def _cause(error: BaseException) -> str:
    return str(error) if isinstance(error, RelightError) else f"{type(error).__name__}: {error}"


def _import_file(path: Path) -> ModuleType:
    """Import a plugin file under a name of its own, so that it cannot hide an installed module."""
    if not path.is_file():
        raise RelightError(f"The plugin {path} is not a file. Give the path of a .py file.")
    module = ModuleType(f"relightlab_plugin_{hashlib.sha256(bytes(path)).hexdigest()[:12]}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    cloudpickle.register_pickle_by_value(module)  # worker processes cannot import it
    try:
        exec(compile(path.read_bytes(), path, "exec"), module.__dict__)
    except Exception as error:
        lines = [frame.lineno for frame in extract_tb(error.__traceback__) if frame.filename == str(path)]
        where = f" (line {lines[-1]})" if lines else ""
        raise RelightError(f"The plugin {path} fails to import: {_cause(error)}{where}") from error
    return module
