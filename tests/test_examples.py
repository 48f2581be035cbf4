"""Every public function and class has an example in its docstring, and the examples run."""

import doctest
import inspect
import shutil
from importlib import import_module

import pytest
from support import astronaut_photo

from relightlab.data import write_image
from tools.reference.api import public_names

PUBLIC = {f"{module}.{name}": getattr(import_module(module), name) for module, name in public_names()}
DOCUMENTED = {name: one for name, one in PUBLIC.items() if inspect.isclass(one) or inspect.isroutine(one)}


@pytest.fixture
def folder(trained, domes, tmp_path, monkeypatch):
    """What the examples may name: a portrait, a finished run, and a small dataset in Yale B's layout."""
    monkeypatch.chdir(tmp_path)
    write_image(tmp_path / "photo.jpg", astronaut_photo())
    shutil.copytree(trained.path, "runs/ours")
    shutil.copytree(domes[1].partition("=")[2], "CroppedYale")


@pytest.mark.parametrize("name", DOCUMENTED)
def test_the_example_runs(name, folder):
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    for test in doctest.DocTestFinder().find(DOCUMENTED[name], name, globs={}):
        runner.run(test)
    assert runner.tries > 0, f"{name} has no example."
    assert runner.failures == 0
