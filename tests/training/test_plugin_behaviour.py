"""Components that own weights, keep statistics or draw random numbers."""

import copy
import csv
import pickle
import subprocess
import sys

import numpy as np
import pytest
import torch
from support import StopAt, offering, same_weights
from torch import nn

import relightlab
from relightlab import Loss, Refiner

BRIEF = ["eval.splits=[test]", "eval.metrics.lpips=null"]


class Balanced(Loss):
    """The likelihood of a Laplace distribution of learned width, on the features of a fixed network."""

    name = "balanced"
    built = []

    def build(self, inputs):
        self.log_width = nn.Parameter(torch.zeros(()))
        self.features = nn.Sequential(nn.Conv2d(3, 2, 1), nn.BatchNorm2d(2)).eval()
        self.register_buffer("calls", torch.zeros(()))
        self.first, self.modes = copy.deepcopy(self.features.state_dict()), []
        self.built.append(self)

    def forward(self, prediction, target, mask):
        self.modes.append(self.training)
        self.calls += 1
        error = (self.features(prediction) - self.features(target)).abs().mean((1, 2, 3))
        return float(self.calls) * error / self.log_width.exp() + self.log_width


class Grain(Refiner):
    name, needs, gives = "grain", ("image",), {"image": 3}

    def forward(self, layers):
        return {"image": layers["image"] + 0.1 * torch.randn_like(layers["image"]) + 0.1 * np.random.rand()}


def test_a_losss_weights_train_and_resume_and_its_fixed_network_stays(domes, tmp_path):
    settings, plugins = [*domes, *BRIEF, "losses.image.type=balanced"], [offering(Balanced)]
    whole = relightlab.run("ours_l1", settings, preset="smoke", out=tmp_path / "a", plugins=plugins)
    loss = Balanced.built[-1]
    assert loss.log_width < -0.01
    assert all(torch.equal(value, loss.first[name]) for name, value in loss.features.state_dict().items())
    assert loss.modes == [True] * 5 and loss.calls == 4  # the check before the first step leaves no trace
    with pytest.raises(KeyboardInterrupt):
        relightlab.run("ours_l1", settings, preset="smoke", out=tmp_path / "b", plugins=[*plugins, StopAt(3)])
    assert same_weights(relightlab.resume(tmp_path / "b", plugins=plugins), whole)
    assert Balanced.built[-1].log_width == loss.log_width


def test_a_stochastic_model_gives_each_pair_one_score(domes, tmp_path):
    settings, plugins = [*domes, *BRIEF, "model.refiner.type=grain"], [offering(Grain)]
    run = relightlab.run("copy_input", settings, preset="smoke", out=tmp_path / "a", plugins=plugins)
    torch.manual_seed(5)
    before = torch.get_rng_state()
    assert relightlab.evaluate(run, plugins=plugins) == run.results["test"]
    assert torch.equal(torch.get_rng_state(), before)
    relightlab.evaluate(run, ["eval.max_pairs=null"], out=tmp_path / "b", plugins=plugins)
    few, every = (
        {(row["source"], row["target"]): float(row["l1"]) for row in csv.DictReader(lines)}
        for lines in ((tmp_path / name / "scores_test.csv").read_text().splitlines() for name in "ab")
    )
    assert len(few) < len(every) and few == pytest.approx({pair: every[pair] for pair in few}, abs=1e-6)


def test_a_loaded_model_can_be_pickled(trained, domes, tmp_path):
    file = tmp_path / "mine.py"
    file.write_text(
        "import relightlab, torch\n"
        "class Gain(torch.nn.Module):\n"
        "    def forward(self, image): return 2 * image\n"
        "class Double(relightlab.Refiner):\n"
        "    name, needs, gives = 'double', ('image',), {'image': 3}\n"
        "    def build(self, inputs): self.gain = Gain()\n"
        "    def forward(self, layers): return {'image': self.gain(layers['image'])}\n"
        "@relightlab.hookimpl\n"
        "def relightlab_components(): return [Double]\n"
    )
    settings = [*domes, "eval.splits=[]", "model.refiner.type=double"]
    run = relightlab.run("copy_input", settings, preset="smoke", out=tmp_path / "run", plugins=[file])
    models = [relightlab.load(trained), relightlab.load(run, plugins=[file])]
    images, light = torch.rand(1, 3, 32, 32), torch.tensor([0.0, 0.6, 0.8])
    cases = [(model, images, light, model.relight(images, light)) for model in models]
    check = (
        "import pickle, sys, relightlab; assert callable(relightlab.data.read_image)\n"
        "for model, images, light, relit in pickle.load(sys.stdin.buffer):\n"
        "    assert model.relight(images, light).allclose(relit, atol=1e-5)"
    )
    subprocess.run([sys.executable, "-c", check], input=pickle.dumps(cases), check=True)
