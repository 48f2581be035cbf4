"""What lies between the core and the plugins. import-linter holds the layers within the core."""

from pathlib import Path

import grimp
import pytest

PLUGINS = [path.parent.name for path in Path(__file__).parents[1].glob("plugins/*/__init__.py")]
MODULES = ("capture", "console", "data", "errors", "nn", "photos", "physics")
DOCUMENTED = {"relightlab", *(f"relightlab.{name}" for name in MODULES)}


@pytest.fixture(scope="module")
def graph():
    return grimp.build_graph("relightlab", *PLUGINS, cache_dir=None)


def imports(graph, importers, imported):
    modules = [module for module in graph.modules if module.partition(".")[0] in importers]
    pairs = (
        (module, other) for module in modules for other in graph.find_modules_directly_imported_by(module)
    )
    return {pair for pair in pairs if pair[1].partition(".")[0] in imported}


def test_the_core_imports_no_plugin(graph):
    assert not imports(graph, ["relightlab"], PLUGINS)


def test_plugins_import_only_documented_modules(graph):
    found = imports(graph, PLUGINS, ["relightlab"])
    assert found and not {pair for pair in found if pair[1] not in DOCUMENTED}


@pytest.mark.parametrize("plugin", PLUGINS)
def test_a_plugins_files_form_no_cycle(graph, plugin):
    assert not graph.nominate_cycle_breakers(plugin)
