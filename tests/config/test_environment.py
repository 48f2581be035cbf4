"""What may come from the environment, and that a secret never leaves it."""

import shutil
from dataclasses import dataclass

import pytest
import torch
from omegaconf import OmegaConf
from support import StopAt, offering

import relightlab
from relightlab import RelightError
from relightlab.config.experiment import as_file, load_experiment
from relightlab.interfaces.settings.yaml_io import yaml_text
from relightlab.registry import Registry

SECRET = "swordfish-4711"
GIVEN = "model.refiner.api_key=Bearer ${oc.env:MY_SERVICE}"


class Remote(relightlab.Refiner):
    name = "remote"
    needs = ("image",)
    gives = {"image": 3}
    received = []

    @dataclass
    class Config:
        api_key: str = ""
        greeting: str = ""

    def build(self, inputs):
        self.gain = torch.nn.Parameter(torch.ones(()))
        self.received.append(str(self.config.api_key))

    def forward(self, layers):
        return {"image": self.gain * layers["image"]}


PLUGINS = [offering(Remote)]
REGISTRY = Registry(PLUGINS)


@pytest.fixture(autouse=True)
def environment(monkeypatch):
    monkeypatch.setenv("MY_SERVICE", SECRET)
    monkeypatch.setenv("MY_TOKEN", SECRET)
    monkeypatch.setenv("DATA", "/data sets")
    monkeypatch.setenv("STEPS", "12")
    Remote.received.clear()


def load(*overrides):
    return load_experiment("direct", ["model.refiner.type=remote", *overrides], REGISTRY)


def test_paths_and_numbers_come_from_the_environment():
    experiment = load(
        "vars.data=${oc.env:DATA}",
        "data={type: yale_b, root: '${vars.data}/Yale', size: '${oc.env:UNSET,48}'}",
        "train.steps=${oc.env:STEPS}",
        "seed=${oc.decode:${oc.env:STEPS}}",
    )
    assert experiment.data.config.root.parts[1:] == ("data sets", "Yale")
    assert (experiment.data.config.size, experiment.train.steps, experiment.seed) == (48, 12, 12)
    assert experiment.vars["data"] == "${oc.env:DATA}"


@pytest.mark.parametrize(
    "overrides",
    [
        ["method=${oc.env:MY_SERVICE}"],
        ["wandb.group=${oc.env:DATA}"],
        ["wandb.tags=['a${oc.env:MY_SERVICE}']"],
        ["vars.a=${oc.env:MY_SERVICE}", "model.refiner.greeting=hello ${vars.a}"],
        ["vars.a=['${oc.env:MY_SERVICE}']", "wandb.tags=${vars.a}"],
        ["vars.a=['${oc.env:MY_SERVICE}']", "method=m${vars.a}"],
        ["vars.a=${oc.env:MY_SERVICE}", "wandb.tags=${oc.select:absent,[x${vars.a}]}"],
        [GIVEN, "name=${model.refiner.api_key}"],
        ["data.type=yale_b", "data.root=/data/${oc.env:MY_TOKEN}"],
    ],
)
def test_any_other_use_is_refused(overrides):
    with pytest.raises(RelightError, match="takes text from an environment variable") as refusal:
        load(*overrides)
    assert SECRET not in str(refusal.value)


def test_a_secret_that_an_application_resolves_is_one_too():
    ours = {"extends": "direct", "model": {"refiner": {"type": "remote", "api_key": "${key}"}}}
    config = OmegaConf.create({"key": "${oc.env:MY_TOKEN}", "ours": ours, "bad": ours | {"method": "${key}"}})
    experiment = load_experiment(config.ours, [], REGISTRY)
    assert experiment.model.refiner.create().config.api_key == SECRET
    assert SECRET not in yaml_text(as_file(experiment))
    with pytest.raises(RelightError, match="`method` takes text from an environment variable"):
        load_experiment(config.bad, [], REGISTRY)


def test_a_secret_reaches_its_component_and_no_file(domes, tmp_path, monkeypatch):
    monkeypatch.setenv("WANDB_MODE", "offline")
    settings = [*domes, "model.refiner.type=remote", GIVEN, "stages=[{}, {}]", "wandb.artifact=true"]
    folder = tmp_path / "run"
    with pytest.raises(KeyboardInterrupt):
        relightlab.run(
            "direct",
            [*settings, "~eval.metrics.lpips"],
            preset="smoke",
            out=folder,
            plugins=[*PLUGINS, StopAt(6)],
        )
    with pytest.raises(RelightError, match=r"`model.refiner.api_key` is a secret.*Give it again"):
        relightlab.resume(folder, plugins=PLUGINS)
    run = relightlab.resume(folder, [GIVEN], plugins=PLUGINS)
    relightlab.load(run, [GIVEN], plugins=PLUGINS)
    assert set(Remote.received) == {f"Bearer {SECRET}"}
    files = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert {".html", ".wandb", ".pt", ".yaml"} <= {path.suffix for path in files}
    assert not [path for path in files if SECRET.encode() in path.read_bytes()]

    Remote.received.clear()
    relightlab.evaluate(run, plugins=PLUGINS)
    assert Remote.received == ["Bearer ${oc.env:MY_SERVICE}"]


def test_a_downloaded_run_cannot_read_the_environment(trained, tmp_path):
    run = relightlab.Run(shutil.copytree(trained.path, tmp_path / "downloaded"))
    config = run.config | {"name": "${oc.env:MY_SERVICE}", "method": "???"}
    config["data"]["root"] = "/${oc.env:MY_SERVICE}"
    run.save_config(config)
    (tmp_path / "child.yaml").write_text("extends: downloaded/config.yaml\nseed: 1")
    for file in (run.path / "config.yaml", tmp_path / "child.yaml"):
        experiment = load_experiment(file, ["data.size=${train.steps}0"], REGISTRY)
        assert (experiment.data.config.root.name, experiment.method) == ("${oc.env:MY_SERVICE}", "???")
    with pytest.raises(RelightError, match=r"\$\{oc.env:MY_SERVICE\}"):
        relightlab.evaluate(run)

    run.save_config(config | {"stages": [['model.encoder.init_from="\\x24{oc.env:MY_SERVICE}"']]})
    with pytest.raises(RelightError, match="must be overrides"):
        load_experiment(run.path / "config.yaml", [], REGISTRY)
