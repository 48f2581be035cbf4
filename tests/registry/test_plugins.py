"""new-plugin, and what the registry says of installed plugins. test_package.py installs one with pip."""

import json
import sys
import tomllib
from dataclasses import dataclass
from pathlib import Path

import jsonschema
import pytest
import torch
from support import offering

import relightlab
from relightlab import RelightError, Renderer, setting
from relightlab.cli.scaffold import write_plugin
from relightlab.config.catalogue import declared_layers, settings
from relightlab.config.experiment import load_experiment
from relightlab.config.loading import SHIPPED, find_experiment
from relightlab.photos.components import components_of
from relightlab.registry import KINDS, PHOTO_KINDS, Registry

BRIEF = ["eval.metrics.lpips=null", "eval.splits=[test]", "train.validations=1"]


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Make a plugin's folder look installed, with the entry point of its pyproject.toml."""
    monkeypatch.chdir(tmp_path)
    modules = []

    def make_visible(folder):
        project = tomllib.loads((folder / "pyproject.toml").read_text())["project"]
        ((key, module),) = project["entry-points"]["relightlab"].items()
        info = folder / f"{module}-{project['version']}.dist-info"
        info.mkdir()
        (info / "METADATA").write_text(f"Name: {project['name']}\nVersion: {project['version']}\n")
        (info / "entry_points.txt").write_text(f"[relightlab]\n{key} = {module}\n")
        monkeypatch.syspath_prepend(folder)
        modules.append(module)
        return folder / module

    yield make_visible
    for module in modules:
        sys.modules.pop(module, None)


@pytest.fixture
def plugin(install, tmp_path):
    """`plugin(name, kind)` writes and installs one, and returns its package's folder."""

    def make(name, kind="renderer"):
        write_plugin(name, kind, tmp_path / name)
        return install(tmp_path / name)

    return make


def edit(file, old, new):
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))


@pytest.mark.parametrize("kind", KINDS)
def test_a_new_plugin_of_each_kind_passes_its_test_and_trains(kind, cli, install, tmp_path):
    status, out, _ = cli("new-plugin", "My-Idea", "--kind", kind)
    assert status == 0 and "pip install -e ./My-Idea\nrelightlab run my_idea --preset smoke" in out
    install(tmp_path / "My-Idea")
    tests = {}
    exec((tmp_path / "My-Idea" / "test_my_idea.py").read_text(), tests)
    tests[f"test_the_{kind}_keeps_its_contract"]()
    tests["test_its_experiment_trains"](tmp_path / "run")
    run = relightlab.Run(tmp_path / "run")
    if kind in PHOTO_KINDS:
        assert getattr(components_of(relightlab.load(run)), kind).name == "my_idea"
    else:
        assert run.record["components"][f"{kind} my_idea"] == "relightlab-my-idea 0.1.0"
    assert run.results["training"]["steps"] == 4


@pytest.mark.parametrize("name", ["none", "layers", "no", "relightlab-u-net"])
def test_names_that_python_or_yaml_would_misread(name, plugin):
    plugin(name, "encoder")
    short = name.removeprefix("relightlab-").replace("-", "_")
    found = load_experiment(short, [], Registry(), "smoke")
    assert found.model.encoder.component.name == found.method == short


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["../up"], "cannot name a plugin"),
        (["3d"], "cannot name a plugin"),
        (["x" * 41], "up to 40"),
        (["fine", "--kind", "render"], "Did you mean `renderer`"),
        (["lambertian"], "already has the renderer `lambertian`"),
        (["ours_dssim"], "already has the experiment"),
        (["physics"], "relightlab_physics is already installed"),
        (["mine"], "already exists and is left as it is"),
        (["fine", "--out", "mine/notes.txt"], "already exists"),
    ],
)
def test_new_plugin_refuses_and_writes_nothing(arguments, message, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("mine").mkdir()
    Path("mine/notes.txt").write_text("kept")
    status, _, err = cli("new-plugin", *arguments)
    assert status == 1 and message in err
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["mine", "notes.txt"]
    assert Path("mine/notes.txt").read_text() == "kept"


def test_a_plugins_experiments_serve_by_name_in_list_extends_and_sweeps(cli, plugin):
    folder = plugin("wrapped") / "experiments"
    (folder / "wraps.yaml").write_text("experiments: [mine, copy_input]")
    (folder / "mine.yaml").write_text("extends: wrapped\nmodel: {renderer: {wrap: 0.7}}")
    (folder / "torn.yaml").write_text("a: [")
    _, out, err = cli("list")
    rows = [line.split()[:4] for line in out.splitlines()]
    assert ["experiment", "wrapped.yaml", "relightlab-wrapped", "0.1.0"] in rows
    assert ["sweep", "wraps.yaml", "relightlab-wrapped", "0.1.0"] in rows
    assert "torn.yaml is not readable YAML" in err
    result = relightlab.sweep("wraps", BRIEF, preset="smoke")
    assert [run.config["model"]["renderer"].get("wrap") for run in result.runs] == [0.7, None]
    assert "Did you mean `wrapped.yaml`" in cli("run", "wraped.yaml")[2]
    Path("mine.yaml").write_text("extends: mine.yaml")
    assert find_experiment("mine.yaml") == Path("mine.yaml")
    assert find_experiment("mine.yaml", named_by=Path("mine.yaml")) == folder / "mine.yaml"


def test_two_experiments_of_one_name_hide_nothing(plugin):
    folder = plugin("wrapped") / "experiments"
    (folder / "base.yaml").write_text("extends: base.yaml")
    with pytest.raises(RelightError, match=r"Both relightlab \S+ and relightlab-wrapped 0.1.0 ship"):
        find_experiment("base")
    assert find_experiment("base", SHIPPED) == SHIPPED / "base.yaml"
    assert find_experiment("base", folder) == folder / "base.yaml"
    assert find_experiment("base.yaml", folder, named_by=folder / "base.yaml") == SHIPPED / "base.yaml"


def test_two_installed_components_of_one_name_name_both_packages(cli, plugin):
    first, second = plugin("first", "loss"), plugin("second", "refiner")
    (second / "__init__.py").write_text((first / "__init__.py").read_text())
    status, _, err = cli("list")
    assert status == 1 and "relightlab-first 0.1.0" in err and "relightlab-second 0.1.0" in err


def test_a_run_whose_plugin_is_absent_or_broken_says_what_to_install(cli, plugin, tmp_path):
    package = plugin("wrapped")
    run = relightlab.run("wrapped", BRIEF, preset="smoke")
    del sys.modules[package.name]
    edit(package / "__init__.py", "import torch", "import absent_library")
    status, _, err = cli("eval", run.path)
    assert status == 1 and "installed but does not load: ModuleNotFoundError" in err
    sys.path.remove(str(package.parent))
    advice = "the package relightlab-wrapped, version 0.1.0. Install that."
    with pytest.raises(RelightError, match=advice):
        relightlab.load(run)
    assert cli("compare", run.path)[0] == 0
    (run.path / "results.json").unlink()
    assert advice in cli("resume", run.path)[2]


def test_a_run_loads_without_the_plugin_of_its_loss(plugin):
    package = plugin("robust", "loss")
    run = relightlab.run("robust", BRIEF, preset="smoke")
    sys.path.remove(str(package.parent))
    assert "robust" not in Registry().entries["loss"]
    assert relightlab.load(run).relight(torch.rand(1, 3, 8, 8), torch.ones(3)).isfinite().all()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("def relightlab_components", "def relightlab_componnets", "unknown hook 'relightlab_componnets'"),
        ("return [", "return [int, ", "derive from"),
        ("import torch", "raise SystemExit('no licence')", "SystemExit: no licence"),
    ],
)
def test_a_faulty_installed_plugin_is_named_and_does_not_listen(old, new, message, plugin, capsys):
    file = plugin("wrapped") / "__init__.py"
    edit(file, old, new)
    file.write_text(file.read_text() + "\n@hookimpl\ndef relightlab_step(step): ...\n")
    registry = Registry()
    err = capsys.readouterr().err
    assert "(relightlab-wrapped 0.1.0) is left out" in err and message in err
    assert "lambertian" in registry.entries["renderer"] and "wrapped" not in registry.entries["renderer"]
    assert not registry.manager.hook.relightlab_step.get_hookimpls()


def test_list_shows_needs_that_follow_the_config(cli):
    table = cli("list")[1]
    rows = {line.split()[1]: line[table.index("needs") :].split() for line in table.splitlines()}
    assert rows["patch_gan"] == ["image", "source_image", "target_light", "guidance:image"]
    assert rows["grouped_unet"] == ["source_image", "[source_light]", "albedo", "normals"]
    out = " ".join(cli("list", "patch_gan")[1].split())
    assert "width 16 1 to 512 Channels of the first convolution. (smoke: 4; paper: 64)" in out


def test_a_component_with_a_required_setting_is_listed():
    class Lookup(Renderer):
        name = "lookup"
        needs = ("albedo",)

        @dataclass
        class Config:
            table: Path
            gain: float = setting(1.0, min=0, max=2)

        def __init__(self, config):
            super().__init__(config)

    assert declared_layers(Lookup).needs == ["albedo", "(by its settings)"]
    assert [row[:3] for row in settings(Lookup)[:2]] == [("table", "required", ""), ("gain", "1.0", "0 to 2")]


def test_the_schema_takes_in_installed_plugins(cli, plugin):
    plugin("wrapped")
    validator = jsonschema.Draft7Validator(json.loads(cli("list", "--schema")[1]))
    assert validator.is_valid({"model": {"renderer": {"type": "wrapped", "wrap": 0.5}}})
    assert not validator.is_valid({"model": {"renderer": {"type": "wrapped", "wrap": 1.5}}})


def test_an_edit_to_an_installed_plugin_is_noted(plugin, capsys):
    file = plugin("edited") / "__init__.py"
    run = relightlab.run("edited", BRIEF, preset="smoke")
    relightlab.load(run)
    assert "results may differ" not in capsys.readouterr().err
    file.write_text(file.read_text() + "\nFACTOR = 5\n")
    del sys.modules["relightlab_edited"]  # as in a new process
    relightlab.load(run)
    assert (
        "The code of the run's renderer edited, in relightlab-edited 0.1.0, has changed"
        in capsys.readouterr().err
    )


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"name": None}, 'give it a `name`, as in name = "mine"'),
        ({"forward": lambda self: None}, r"write forward\(self, layers\)"),
        ({"__init__": lambda self: None}, r"write __init__\(self, config\)"),
        ({"presets": {"smoke": {"width": 4}}}, "sets `width`, which its Config lacks"),
    ],
)
def test_a_slip_in_a_class_is_named_with_its_fix(members, message):
    with pytest.raises(RelightError, match=message):
        Registry([offering(type("Mine", (Renderer,), {"name": "mine"} | members))])


def test_a_part_that_no_loss_reaches_is_named(domes, tmp_path, capsys):
    class Aside(relightlab.Refiner):
        name, needs, gives = "aside", ("image",), {"relit": 3}

        def build(self, inputs):
            self.gain = torch.nn.Parameter(torch.ones(()))

        def forward(self, layers):
            return {"relit": self.gain * layers["image"]}

    settings = [*domes, *BRIEF, "model.refiner.type=aside"]
    relightlab.run("sfsnet_retrained", settings, preset="smoke", out=tmp_path, plugins=[offering(Aside)])
    notes = [line for line in capsys.readouterr().err.splitlines() if "will not learn" in line]
    assert len(notes) == 1 and "refiner aside" in notes[0] and "relit" in notes[0]


def test_a_metric_can_be_added_to_a_finished_run(trained, tmp_path):
    parts = [f"model.{kind}.init_from={trained.path}" for kind in ("encoder", "refiner")]
    settings = ["train.steps=0", *parts, "eval.metrics.si_mse.type=si_mse"]
    scores = relightlab.run(trained.path / "config.yaml", settings, out=tmp_path).results["test"]
    assert scores["dssim"] == trained.results["test"]["dssim"] and 0 < scores["si_mse"] <= scores["l2"]
