import json

import pytest
import torch

import relightlab
from relightlab import RelightError
from relightlab.config.experiment import load_experiment, stages_of
from relightlab.registry import Registry

STAGED = """
extends: ours_dssim.yaml
eval: {splits: [val], metrics: {lpips: null}}
wandb: {mode: disabled}
stages:
  - name: diffuse
    model: {refiner: null}
    losses: {visibility: null, residual: null, image: {type: l1}}
    train: {steps: 7}
  - [model.encoder.frozen=true, optimizer.lr=0.002]
"""


@pytest.fixture
def staged(tmp_path):
    (tmp_path / "staged.yaml").write_text(STAGED)
    return tmp_path / "staged.yaml"


def stages(file, *overrides, preset=None):
    registry = Registry()
    return stages_of(load_experiment(file, overrides, registry, preset), registry)


class Stop:
    def __init__(self, at):
        self.at = at

    @relightlab.hookimpl
    def relightlab_step(self, step):
        if step == self.at:
            raise KeyboardInterrupt


def test_a_change_to_a_refiner_skips_a_stage_whose_list_ends_before_it():
    render, flow = stages("flow", "model.refiner.1.steps=8").values()
    assert len(render.model.refiner) == 1 and flow.model.refiner[1].config.steps == 8


def test_a_stage_wins_over_the_file_and_gives_way_to_the_command_line(staged):
    first, second = stages(staged).values()
    assert (first.train.steps, second.train.steps) == (7, 1000)
    assert (first.optimizer.config.lr, second.optimizer.config.lr) == (0.01, 0.002)
    assert first.model.refiner is None and "residual" not in first.losses and "residual" in second.losses
    assert [stage.train.steps for stage in stages(staged, preset="smoke").values()] == [4, 4]
    changed = stages(staged, "train.steps=9", "stages.diffuse.train.steps=3", "model.refiner.fold=1")
    assert [stage.train.steps for stage in changed.values()] == [3, 9]
    assert changed["diffuse"].model.refiner is None and changed["2"].model.refiner.config.fold == 1
    (only,) = stages(staged, "stages.diffuse=null").values()
    assert only.model.encoder.config.frozen and not only.stages


def test_stages_equal_separate_runs_and_resume_exactly(staged, domes, tmp_path):
    def run(name, *overrides, **options):
        return relightlab.run(staged, [*domes, *overrides], preset="smoke", out=tmp_path / name, **options)

    whole, first = run("whole"), run("first", "stages.2=null")
    weights = whole.weights()
    assert all(torch.equal(weights[name], value) for name, value in first.weights().items())
    assert any(name.startswith("refiner.") for name in weights)
    lines = [json.loads(line) for line in whole.log.read_text().splitlines()]
    assert [line["step"] for line in lines if "loss/total" in line] == list(range(1, 9))
    assert [line["step"] for line in lines if "loss/residual" in line] == [5, 6, 7, 8]
    for step in (3, 5, 7):  # within the first stage, just after it, and within the second
        with pytest.raises(KeyboardInterrupt):
            run(f"stopped{step}", plugins=[Stop(step)])
        resumed = relightlab.resume(tmp_path / f"stopped{step}").weights()
        assert all(torch.equal(weights[name], value) for name, value in resumed.items())
    again = relightlab.run(whole.path / "config.yaml", out=tmp_path / "again")
    assert again.config == whole.config and again.results["val"] == whole.results["val"]


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("stages.difuse.train.steps=1", "Did you mean `diffuse`"),
        ("stages.diffuse.train.stesp=1", "In the stage `diffuse`.*Did you mean `steps`"),
        ("stages.diffuse.data.size=16", "sets `data.size`"),
        ("stages.diffuse.seed=1", "sets `seed`"),
        ("stages.diffuse=3", "must be overrides"),
        ("stages=3", "must be a list"),
        ("stages=[{name: a}, {name: a}]", "of its own"),
        ("stages.diffuse.model.encoder.widths=[4]", "other weights than in the stage before"),
    ],
)
def test_a_wrong_stage_is_named_before_anything_is_written(staged, domes, tmp_path, override, message):
    with pytest.raises(RelightError, match=message):
        relightlab.run(staged, [*domes, override], preset="smoke", out=tmp_path / "run")
    assert not (tmp_path / "run").exists()
