"""Augmentations as plugins: their order, their place in sources and stages, their provenance and their contract."""

import json
from dataclasses import dataclass

import jsonschema
import pytest
import torch
import yaml
from support import offering, same_weights

import relightlab
from relightlab import Augmenter, RelightError, hookimpl
from relightlab.config.experiment import load_experiment
from relightlab.config.json_schema import experiment_schema
from relightlab.registry import Registry
from relightlab.testing import ContractError, check_component
from relightlab.training.run import assemble
from relightlab_augmentations import Flip

BRIEF = ["eval.metrics.lpips=null", "eval.splits=[test]", "eval.max_pairs=2", "train.validation_pairs=2"]


class Fill(Augmenter):
    name = "fill"

    @dataclass
    class Config:
        level: float = 0.5

    def forward(self, layers, specs, rng):
        return {"source_image": torch.full_like(layers["source_image"], self.config.level)}


def augmenter(forward):
    return type("Mine", (Augmenter,), {"name": "mine", "forward": forward})


def noise(self, layers, specs, rng):
    return {"source_image": layers["source_image"] + 0.1 * rng.normal(*layers["source_image"].shape[1:])}


def global_noise(self, layers, specs, rng):
    return {"source_image": layers["source_image"] + torch.rand(())}


def run(domes, out, component, *overrides, listeners=()):
    settings = [*domes, *BRIEF, f"data.augment.extra.type={component.name}", *overrides]
    return relightlab.run(
        "ours_l1", settings, preset="smoke", out=out, plugins=[offering(component), *listeners]
    )


def levels(domes, *overrides):
    """For each stage and source, the darkest and the lightest value of its inputs."""
    registry = Registry([offering(Fill)])
    stages, _, _ = assemble(
        load_experiment("ours_l1", [*domes, *BRIEF, *overrides], registry, "smoke"), registry
    )
    batches = [batch for stage in stages for batch in stage.batches(0, stage.micro_batches[0]).values()]
    return [
        tuple(round(float(end), 3) for end in batch.inputs["source_image"].aminmax()) for batch in batches
    ]


def test_they_run_in_order_and_before_a_shipped_one(domes):
    halved = "data.augment.intensity=[0.5, 0.5]"
    assert levels(domes, halved, "data.augment.extra=[{type: fill}, {type: fill, level: 0.2}]") == [
        (0.2, 0.2)
    ]
    assert levels(domes, halved, "data.augment.extra={type: fill, before: intensity}") == [(0.25, 0.25)]


def test_each_stage_and_source_has_its_own(domes):
    stages = "stages=[{data: {augment: {extra: [{type: fill, level: 0.1}]}}}, {train: {steps: 2}}]"
    root = domes[1].partition("=")[2]
    other = f"{{type: yale_b, root: {root}, augment: {{extra: {{type: fill, level: 0.9}}}}}}"
    first, second, plain, last = levels(domes, stages, f"train.sources={{a: {{}}, b: {{data: {other}}}}}")
    assert (first, second, last) == ((0.1, 0.1), (0.9, 0.9), (0.9, 0.9)) and plain[0] < plain[1]


def test_a_run_resumes_exactly_with_the_same_code_and_is_scored_without_it(domes, tmp_path):
    class Interrupt:
        @hookimpl
        def relightlab_step(self, step):
            if step == 2:
                raise KeyboardInterrupt

    unbroken = run(domes, tmp_path / "whole", augmenter(noise))
    assert unbroken.config["data"]["augment"]["extra"] == [{"type": "mine", "before": None}]
    with pytest.raises(KeyboardInterrupt):
        run(domes, tmp_path / "stopped", augmenter(noise), listeners=[Interrupt()])

    class Other(Augmenter):
        name, forward = "mine", noise

    with pytest.raises(RelightError, match="other code of the augmentation mine"):
        relightlab.resume(tmp_path / "stopped", plugins=[offering(Other)])
    resumed = relightlab.resume(tmp_path / "stopped", plugins=[offering(augmenter(noise))])
    assert same_weights(resumed, unbroken)
    assert relightlab.evaluate(resumed, out=tmp_path / "again")["l1"] == unbroken.results["test"]["l1"]


def test_a_run_that_predates_the_kind_has_its_first_revision(domes, tmp_path, monkeypatch):
    def seed(number):
        settings = [*domes, *BRIEF, f"seed={number}", "train.steps=1"]
        return relightlab.run("ours_l1", settings, preset="smoke", out=tmp_path / str(number)).path

    old = relightlab.Run(seed(0))
    config, record = old.config, old.record
    for key in ("extra", "target_mix", "target_maps", "target_lamps"):
        del config["data"]["augment"][key]
    record["code"] = {key: code for key, code in record["code"].items() if "augmentation" not in key}
    (old.path / "config.yaml").write_text(yaml.safe_dump(config))
    (old.path / "run.json").write_text(json.dumps(record))
    assert len(relightlab.compare([old.path, seed(1)]).rows) == 1
    monkeypatch.setattr(Flip, "revision", 2)
    assert len(relightlab.compare([old.path, seed(2)]).rows) == 2


def test_global_random_numbers_are_refused_before_training(domes, tmp_path):
    with pytest.raises(RelightError, match="global random generator"):
        run(domes, tmp_path / "run", augmenter(global_noise))
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("forward", "message"),
    [
        (global_noise, "global generator"),
        (lambda self, layers, specs, rng: {"image": layers["image"].mul_(0.5)}, "in place"),
        (lambda self, layers, specs, rng: {"image": layers["image"].flip(0)}, "others in its batch"),
        (lambda self, layers, specs, rng: {"image": layers["image"][:, :1]}, "in that shape"),
        (lambda self, layers, specs, rng: {"image": layers["image"] / 0}, "not finite"),
        (lambda self, layers, specs, rng: {"image": layers["source_mask"]}, "needs_guidance"),
    ],
)
def test_check_component_names_a_fault(domes, forward, message):
    with pytest.raises(ContractError, match=message):
        check_component(augmenter(forward), data=domes)


def test_the_schema_knows_their_settings():
    validator = jsonschema.Draft7Validator(experiment_schema(one.component for one in Registry().all()))

    def accepts(extra):
        return validator.is_valid({"data": {"type": "yale_b", "augment": {"extra": extra}}})

    assert accepts([{"type": "camera", "chance": 1, "before": "flip"}]) and accepts({"type": "warp"})
    assert not accepts([{"type": "camera", "contrast": 1}]) and not accepts([{"type": "nothing"}])
