"""One batch, however it is divided: into pieces, among processes, or on another device."""

import csv
import json
import os
import signal
import socket
import subprocess
import sys
import time

import pytest
import torch
from pretend_gpu import DEVICE, pretending
from support import log, same_weights, training_batch

import relightlab
from relightlab import RelightError
from relightlab.config.experiment import dataset_from
from relightlab.data.rng import BatchRng
from relightlab.data.splits import Splits
from relightlab.registry import Registry

# Without batch statistics, one step of plain SGD shows the gradient itself.
PLUGIN = """
import os
from pathlib import Path

import torch
from relightlab import GeneralLoss, Loss, Renderer, hookimpl


class Plain(Renderer):
    name, needs, gives = "plain", ("source_image",), {"image": 3}

    def build(self, inputs):
        self.network, self.unused = torch.nn.Conv2d(3, 3, 3, padding=1), torch.nn.Linear(2, 2)

    def forward(self, layers):
        return {"image": self.network(layers["source_image"])}


class Critic(GeneralLoss):
    name, needs = "critic", ("image",)

    def build(self, inputs):
        self.level = torch.nn.Parameter(torch.ones(()))

    def make_optimizer(self):
        return torch.optim.SGD(self.parameters(), 0.3)

    def forward(self, layers, guidance):
        return (layers["image"].mean((1, 2, 3)) - 2 * self.level).square()

    def own_loss(self, layers, guidance):
        return (layers["image"].mean((1, 2, 3)) - self.level).square().mean()


class Process(Loss):
    name = "process"

    def forward(self, prediction, target, mask):
        with Path(__file__).with_suffix(".seen").open("a") as file:
            file.write("." * len(prediction))
        return torch.full((len(prediction),), float(os.environ.get("RANK", 0)))


@hookimpl
def relightlab_components():
    return [Plain, Critic, Process]
"""
EXPERIMENT = """
extends: base.yaml
model: {renderer: {type: plain}}
losses: {image: {type: dssim}, critic: {type: critic}}
optimizer: {type: sgd, lr: 0.1, schedule: constant}
eval: {splits: [test], metrics: {lpips: null, process: {type: process}}}
"""
SIZES = ["train.batch_size=5", "train.validations=1", "train.precision=float32", "eval.max_pairs=null"]


@pytest.fixture(scope="module")
def plain(domes, tmp_path_factory):
    """The experiment file, its overrides, its plugin, and its run in one process and one piece."""
    folder = tmp_path_factory.mktemp("plain")
    (folder / "plain.yaml").write_text(EXPERIMENT)
    (folder / "plain.py").write_text(PLUGIN)
    file, overrides, plugin = folder / "plain.yaml", [*domes, *SIZES], folder / "plain.py"
    return (
        file,
        overrides,
        plugin,
        relightlab.run(file, overrides, preset="smoke", out=folder / "one", plugins=[plugin]),
    )


def assert_alike(run, other):
    torch.testing.assert_close(run.weights(), other.weights(), atol=2e-6, rtol=1e-4)
    for ours, theirs in zip(log(run)[:4], log(other)[:4], strict=True):
        assert "loss/critic_own" in ours and ours == pytest.approx(theirs, rel=1e-4)


def torchrun(*arguments, **environment):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    launcher = [
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--master-addr=127.0.0.1",
        f"--master-port={port}",
    ]
    return subprocess.Popen(
        [sys.executable, "-m", *launcher, "-m", "relightlab", *map(str, arguments)],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        env=os.environ | {"CUDA_VISIBLE_DEVICES": "", "GLOO_SOCKET_IFNAME": "lo"} | environment,
    )


def finished(process):
    out, err = process.communicate()
    assert process.returncode == 0, err
    return out


def test_pieces_give_the_gradients_of_the_whole_batch(plain, tmp_path):
    file, overrides, plugin, whole = plain
    options = {"preset": "smoke", "out": tmp_path / "run", "plugins": [plugin]}
    with pytest.raises(RelightError, match=r"5 are too few for 1 ranks × train.accumulate=6"):
        relightlab.run(file, [*overrides, "train.accumulate=6"], **options)
    assert_alike(relightlab.run(file, [*overrides, "train.accumulate=3"], **options), whole)


def test_a_compiled_step_gives_the_plain_ones_weights(plain, tmp_path, monkeypatch):
    graphs, compile = [], torch.compile

    def backend(graph, inputs):  # no C++ compiler is needed to trace
        graphs.append(graph)
        return graph.forward

    monkeypatch.setattr(torch, "compile", lambda function: compile(function, backend=backend))
    file, overrides, plugin, whole = plain
    run = relightlab.run(
        file, [*overrides, "train.compile=true"], preset="smoke", out=tmp_path, plugins=[plugin]
    )
    assert graphs
    assert_alike(run, whole)


@pytest.mark.skipif(sys.platform != "linux", reason="names Linux's loopback device")
def test_two_processes_train_and_score_as_one(plain, tmp_path):
    file, overrides, plugin, whole = plain
    plugin.with_suffix(".seen").unlink()
    options = ["--preset", "smoke", "--out", tmp_path / "run", "--plugin", plugin]
    printed = finished(
        torchrun("run", file, *overrides, "train.accumulate=2", *options, WANDB_MODE="offline")
    )
    run = relightlab.Run(tmp_path / "run")
    assert_alike(run, whole)
    assert run.record["processes"] == 2 and printed.count("Report:") == 1
    assert len(list(run.path.glob("wandb/offline-run-*"))) == 1
    rows, alone = (list(csv.DictReader((r.path / "scores_test.csv").open())) for r in (run, whole))
    assert [float(row["dssim"]) for row in rows] == pytest.approx(
        [float(row["dssim"]) for row in alone], abs=1e-5
    )
    assert [row["process"] for row in rows] == ["0.0"] * (len(rows) // 2) + ["1.0"] * (
        len(rows) - len(rows) // 2
    )
    assert plugin.with_suffix(".seen").stat().st_size == len(rows) + 1  # the rehearsal takes one


@pytest.mark.skipif(sys.platform != "linux", reason="names Linux's loopback device")
@pytest.mark.slow
def test_two_processes_stop_together_and_resume_exactly(domes, tmp_path):
    settings = [*domes, "model.renderer.dropout=0.5", "data.size=64", "train.batch_size=4", "train.steps=30"]
    command = ["run", "pix2pix_dssim", *settings, "eval.metrics.lpips=null", "--preset", "smoke", "--out"]
    finished(torchrun(*command, tmp_path / "unbroken"))
    process = torchrun(*command, tmp_path / "run", "train.workers=1")  # whose workers get the signal too
    lines = tmp_path / "run" / "metrics.jsonl"
    while not lines.exists() or not lines.stat().st_size:
        assert process.poll() is None
        time.sleep(0.002)
    process.send_signal(signal.SIGTERM)
    message = process.communicate()[1]
    step = json.loads(lines.read_text().splitlines()[-1])["step"]
    assert step < 30 and message.count(f"saved up to step {step}.") == 1
    finished(torchrun("resume", tmp_path / "run", "train.workers=0"))
    resumed, unbroken = relightlab.Run(tmp_path / "run"), relightlab.Run(tmp_path / "unbroken")
    assert same_weights(resumed, unbroken) and log(resumed) == log(unbroken)


EVERY_CHANGE = (
    "data.augment={flip_vertical: 0.5, mix: 0.5, target_mix: 0.5, fill: 0.5, backdrop: 0.5, camera: 0.5}"
)


@pytest.fixture(scope="module")
def stage():
    return Splits(dataset_from([EVERY_CHANGE], Registry(), "smoke"))


def test_a_pair_is_the_same_in_any_piece(stage):
    whole, piece = (
        training_batch(stage["train"], stage.dataset.config, BatchRng(3, 7, places))
        for places in (range(6), range(2, 5))
    )
    torch.testing.assert_close(piece.inputs, {name: value[2:5] for name, value in whole.inputs.items()})
    torch.testing.assert_close(piece.guidance, {name: value[2:5] for name, value in whole.guidance.items()})


def test_augmentation_stays_on_the_device_that_it_is_given(stage):
    wanted = {"diffuse", "source_envmap", "source_harmonics"}
    with pretending():
        batch = training_batch(stage["train"], stage.dataset.config, BatchRng(0, 0, range(3), DEVICE), wanted)
    assert all(value.device == DEVICE for value in (*batch.inputs.values(), *batch.guidance.values()))
