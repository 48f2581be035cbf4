"""An OmegaConf or Hydra user's habits work, and a file's own values win."""

import csv
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from omegaconf import OmegaConf
from support import FIXTURES

import relightlab
from relightlab import RelightError
from relightlab.config.experiment import as_file, check_experiment, load_experiment, stages_of
from relightlab.config.loading import SHIPPED, read_yaml
from relightlab.interfaces.settings.fields import plain
from relightlab.interfaces.settings.presets import PRESETS
from relightlab.interfaces.settings.trees import flatten
from relightlab.interfaces.settings.yaml_io import yaml_text
from relightlab.registry import Registry

REGISTRY = Registry()
EXPERIMENTS = [path.stem for path in sorted(SHIPPED.glob("*.yaml")) if "experiments" not in read_yaml(path)]


@pytest.fixture
def load(tmp_path):
    def call(text="", *overrides, preset=None, extends="ours_dssim.yaml"):
        (tmp_path / "mine.yaml").write_text(f"extends: {extends}\n{text}")
        return load_experiment(tmp_path / "mine.yaml", overrides, REGISTRY, preset)

    return call


def setting(experiment, key):
    return flatten(plain(experiment))[key]


def test_interpolations_give_what_omegaconf_gives(load):
    text = """
vars: {loss: l1, betas: [0.8, 0.9], which: loss, augment: {zoom: 0.25, shift: "${.zoom}"}}
method: ours_${vars.loss}_${vars.betas[1]}
name: ${oc.select:vars.absent,none of them} \\${kept}
optimizer: {betas: "${vars.betas}", lr: "${.warmup}", warmup: 0.125}
data: {augment: "${vars.augment}"}
wandb: {group: "${vars.${vars.which}}", tags: ["${...method}"]}
"""
    expected = flatten(OmegaConf.to_container(OmegaConf.create(text), resolve=True))
    assert expected["name"] == "none of them ${kept}"
    assert flatten(plain(load(text))).items() >= expected.items()


@pytest.mark.parametrize(
    ("reference", "preset", "expected"),
    [
        ("train.steps", "quick", "1000"),
        ("train.steps", "paper", "100000"),
        ("train.batch_size", "quick", "6"),
        ("optimizer.betas.1", "quick", "0.99"),
        ("losses.image.type", "quick", "dssim"),
        ("preset", "paper", "paper"),
    ],
)
def test_a_reference_to_a_default(load, reference, preset, expected):
    assert load(f"method: m${{{reference}}}", "data.size=128", preset=preset).method == f"m{expected}"


def test_a_reference_to_a_components_default_follows_the_preset(load):
    for preset in ("smoke", "paper"):
        experiment = load("vars: {w: '${model.encoder.widths}'}\nmethod: w${vars.w.0}", preset=preset)
        assert experiment.method == f"w{experiment.model.encoder.config.widths[0]}"


def test_a_change_within_a_reference_keeps_the_rest(load):
    text = "vars: {augment: {zoom: 0.25}}\ndata: {augment: '${vars.augment}'}"
    augment = load(text, "data.augment.shift=0.125").data.config.augment
    assert (augment.zoom, augment.shift) == (0.25, 0.125)


@pytest.mark.parametrize("key", ["method", "train.steps", "vars.loss"])
@pytest.mark.parametrize("preset", ["quick", "paper"])
def test_a_mandatory_value_must_be_given_even_where_a_parent_has_one(load, key, preset):
    text = OmegaConf.to_yaml(OmegaConf.from_dotlist([f"{key}=???"]))
    with pytest.raises(RelightError, match=f"`{key}` is not set.*Add {key}=VALUE"):
        load(text, preset=preset, extends="direct")
    value = "7" if key == "train.steps" else "l1"
    assert str(setting(load(text, f"{key}={value}", preset=preset), key)) == value


@pytest.mark.parametrize(
    ("override", "key", "expected"),
    [
        ("optimizer.betas.1=0.95", "optimizer.betas", [0.9, 0.95]),
        ("optimizer.betas[0]=0.5", "optimizer.betas", [0.5, 0.99]),
        ("data.augment.intensity.1=1.5", "data.augment.intensity", [0.6, 1.5]),
        ("+train.ema=0.5", "train.ema", 0.5),
        ("++train.steps=3", "train.steps", 3),
        ("~model.refiner", "model.refiner", None),
        ("train={steps:3,clip:null}", "train.steps", 3),
    ],
)
def test_overrides_as_hydra_takes_them(load, override, key, expected):
    assert setting(load("", override), key) == expected


@pytest.mark.parametrize("override", ["eval.metrics={lpips:null}", "~eval.metrics.lpips"])
def test_a_metric_is_dropped(load, override):
    assert load().eval.metrics.keys() - load("", override).eval.metrics.keys() == {"lpips"}


@pytest.mark.parametrize(
    ("text", "override", "message"),
    [
        ("losses: {albdo: null}", "seed=0", "no loss `losses.albdo`. Did you mean `albedo`"),
        ("stages: [{losses: {albdo: null}}]", "seed=0", "Did you mean `albedo`"),
        ("presets: {paper: {losses: {gann: null}}}", "seed=0", "Did you mean `gan`"),
        ("vars: {los: l1}", "seed=0", "`vars.los`. Did you mean `loss`"),
        ("vars: {distance: l1}", "seed=0", "must be used"),
        ("eval: {metrics: {lpisp: null}}", "seed=0", "Did you mean `lpips`"),
        ("train: {sources: {wlid: null}}", "seed=0", "no source `train.sources.wlid`"),
        ("stages: {wram: null}", "seed=0", "no stage `stages.wram`"),
        ("defaults: [yale]", "seed=0", "Did you mean `extends`"),
        ("", "~losses.albdo", "Did you mean `albedo`"),
        ("", "~losses.albedo=1", "write ~losses.albedo alone"),
        ("", "~train.steps", "cannot be dropped: write train.steps=VALUE"),
        ("", "optimizer.betas.2=0.5", "`optimizer.betas` is a list of 2"),
        ("", "method=${data.sise}", "there is no `data.sise`. Did you mean `data.size`"),
        ("", "data.size=${oc.env:RELIGHTLAB_UNSET}", "RELIGHTLAB_UNSET is not set"),
        ("method: a${", "seed=0", "`method` in .*mine.yaml is not a whole interpolation"),
        ("vars: {a: '${vars.b}', b: '${vars.a}'}", "seed=0", "leads back to it"),
    ],
)
def test_a_mistake_is_named(load, text, override, message):
    with pytest.raises(RelightError, match=message):
        load(text, override)


def test_a_misspelt_metric_is_named_when_a_run_is_scored(trained):
    with pytest.raises(RelightError, match="Did you mean `lpips`"):
        relightlab.evaluate(trained, ["eval.metrics.lpisp=null"])


@pytest.mark.parametrize(
    "expression",
    [
        "${oc.coerce:this.X,1}",
        "${ oc.create :{a: 1}}",
        "${${vars.loss}:1}",
        "${oc.select:a,'${eval:1}'}",
        "${oc.decode:${vars.loss}}",
        "${oc.decode:${oc.env:UNSET,'\\${oc.coerce:this.X,1}'}}",
    ],
)
def test_no_resolver_can_run_code(load, expression):
    with pytest.raises(RelightError, match="calls the resolver"):
        load(yaml_text({"method": expression}))
    assert "this" not in sys.modules


@pytest.mark.parametrize("form", ["'${vars.aN}${vars.aN}'", "['${vars.aN}', '${vars.aN}']"])
def test_interpolations_that_expand_without_end_are_refused(load, form):
    doublings = [f"  a{n}: {form.replace('N', str(n + 1))}" for n in range(60)]
    with pytest.raises(RelightError, match="expands past the limit"):
        load("\n".join(["method: ${vars.a0}", "vars:", *doublings, f"  a60: {'x' * 200}"]))


@pytest.mark.parametrize("preset", ["quick", "paper", "highres"])
@pytest.mark.parametrize("parent", ["ours_dssim", "flow", "pix2pix_dssim"])
def test_a_files_own_values_win_over_inherited_presets(load, parent, preset):
    text = "optimizer: {type: adamw, lr: 0.0001}\ndata: {size: 48, augment: {flip_vertical: 0}}\ntrain: {steps: 77}"
    for stage in stages_of(load(text, preset=preset, extends=parent), REGISTRY).values():
        data = stage.data.config
        assert (stage.optimizer.config.lr, stage.train.steps, data.size) == (0.0001, 77, 48)
        assert data.augment.flip_vertical == 0
        assert preset == "quick" or data.augment.intensity == (0.6, 1.1)  # of which the file says nothing


def test_own_stages_and_dropped_losses_win_too(load):
    experiment = load("losses: {gan: null}\nstages: [{train: {steps: 5}}, {}]", preset="paper")
    assert "gan" not in experiment.losses
    assert [stage.train.steps for stage in stages_of(experiment, REGISTRY).values()] == [5, 100_000]
    assert not load("stages: {render: null}", extends="flow").stages
    replaced = load("stages: [{name: render}, {name: flow}]", extends="flow")
    assert [stage.train.steps for stage in stages_of(replaced, REGISTRY).values()] == [900, 900]


def test_another_type_sheds_what_an_inherited_preset_says_of_the_old_one(load):
    data = "data: {type: yale_b, root: x}"
    assert load(data, preset="paper", extends="reflectance_field").data.config.size == 256


def test_a_files_own_preset_wins_over_it_and_smoke_caps_the_cost(load):
    text = "train: {steps: 77}\noptimizer: {lr: 0.5}\npresets: {paper: {train: {steps: 88}}}"
    assert load(text, preset="paper").train.steps == 88
    smoke = load(text, preset="smoke", extends="ours_plus")
    assert (smoke.train.steps, smoke.optimizer.config.lr) == (4, 0.5)


def test_extends_takes_mixins_and_a_shared_parent_counts_once(load, tmp_path):
    (tmp_path / "yale.yaml").write_text("extends: base.yaml\ndata: {type: yale_b, root: x}\nseed: 1")
    (tmp_path / "later.yaml").write_text("seed: 2\nlosses: {albedo: null}")
    experiment = load(extends="[ours_l1.yaml, yale.yaml, later.yaml]")
    assert (experiment.seed, experiment.data.component.name) == (2, "yale_b")
    assert experiment.losses["image"].component.name == "l1" and "albedo" not in experiment.losses


def shipped(name, preset):
    overrides = ["train.sources.wild.data.root=photos"] * (name == "cycle")
    return load_experiment(name, overrides, REGISTRY, preset)


@pytest.mark.parametrize("name", EXPERIMENTS)
def test_a_dry_run_can_be_run_as_it_is(name, tmp_path):
    preset = list(PRESETS)[EXPERIMENTS.index(name) % len(PRESETS)]
    experiment = shipped(name, preset)
    expected = check_experiment(plain(experiment), REGISTRY)  # in which a default `pretrained:NAME` is a path
    (tmp_path / "dry.yaml").write_text(yaml_text(as_file(experiment)))
    assert plain(load_experiment(tmp_path / "dry.yaml", [], REGISTRY)) == plain(expected)


with (FIXTURES / "presets.csv").open() as file:
    RELEASED = list(csv.DictReader(file))


@pytest.mark.parametrize("name", dict.fromkeys(row["experiment"] for row in RELEASED))
def test_a_shipped_experiment_keeps_what_each_preset_gave_it_before_files_won(name):
    """The table was written when a preset won over every file."""
    rows = [row for row in map(dict, RELEASED) if row.pop("experiment") == name]
    for preset in {row["preset"] for row in rows}:
        stages = stages_of(shipped(name, preset), REGISTRY).values()
        for stage, row in zip(stages, (row for row in rows if row["preset"] == preset), strict=True):
            settings = flatten(plain(stage))
            assert {key: str(settings.get(key)) for key in row} == row


def test_the_command_prints_a_dry_run_and_trains_nothing(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    overrides = ["stages.flow.train.steps=9", "data.size=16", "~eval.metrics.lpips", "method=a\\${b}"]
    status, out, _ = cli("run", "flow", "--preset", "smoke", "--dry-run", *overrides)
    assert status == 0 and not any(tmp_path.iterdir())
    Path("dry.yaml").write_text(out)
    again = load_experiment("dry.yaml", [], REGISTRY)
    assert plain(again) == plain(load_experiment("flow", overrides, REGISTRY, "smoke"))
    assert (again.method, again.train.steps) == ("a${b}", 9)


@pytest.mark.parametrize("form", [dict, OmegaConf.create])
def test_a_mapping_is_an_experiment(load, form):
    content = {"extends": "ours_dssim", "method": "m_${vars.loss}", "name": "mine", "data": {"size": 48}}
    expected = load("method: m_l1\ndata: {size: 48}", "vars.loss=l1")
    assert plain(load_experiment(form(content), ["vars.loss=l1"], REGISTRY)) == plain(expected)
    with pytest.raises(RelightError, match="`seed` is not set"):
        relightlab.run(form(content | {"seed": "???"}))


def test_part_of_an_applications_config_may_refer_to_the_rest():
    ours = {"extends": "ours_dssim", "seed": "${seed}", "method": "${vars.loss}", "data": {"size": "${px}"}}
    experiment = load_experiment(OmegaConf.create({"seed": 5, "px": 48, "ours": ours}).ours, [], REGISTRY)
    assert (experiment.seed, experiment.method, experiment.data.config.size) == (5, "dssim", 48)


def test_the_hydra_recipe(domes, tmp_path):
    pytest.importorskip("hydra")
    page = (Path(__file__).parents[2] / "docs/getting-started/configuration.md").read_text("utf-8")
    for name, text in re.findall(r"```\w+\n# (conf/config.yaml|train.py)\n(.*?)```", page, re.DOTALL):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    arguments = ["lr=0.003", "+experiment.preset=smoke", "+experiment.eval.metrics.lpips=null"]
    environment = os.environ | {"YALE": domes[1].partition("=")[2]}
    subprocess.run([sys.executable, "train.py", *arguments], cwd=tmp_path, env=environment, check=True)
    (record,) = tmp_path.glob("outputs/*/*/run/run.json")
    run = relightlab.Run(record.parent)
    assert run.finished and run.config["optimizer"]["lr"] == 0.003
