"""Training that a plugin shapes: forward_train, losses that run the model, sources, and the usual tools."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from support import StopAt, blotches, log, same_weights

import relightlab
from relightlab import RelightError, Run
from relightlab.config.experiment import load_experiment
from relightlab.evaluation import measurement
from relightlab.physics import direction
from relightlab.registry import Registry
from relightlab.training.run import assemble
from relightlab.training.sources import divide_batch
from relightlab.viewer.runs import open_runs

# Without batch statistics, one step of plain SGD shows the gradient itself.
PLUGIN = """
import copy
from dataclasses import dataclass

import torch
from relightlab import GeneralLoss, Optimizer, Refiner, Renderer, hookimpl, setting


class Lit(Renderer):
    name, needs, gives = "lit", ("source_image", "target_light"), {"image": 3}

    def build(self, inputs):
        self.backbone, self.head = torch.nn.Conv2d(3, 3, 3, padding=1), torch.nn.Conv2d(3, 3, 1)

    def forward(self, layers):
        light = layers["target_light"][..., None, None]
        return {"image": torch.sigmoid(self.head(self.backbone(layers["source_image"])) + light)}


class Peek(Refiner):
    name, needs, gives = "peek", ("image",), {"image": 3}
    train_guidance, train_gives = ("image",), {"guess": 3, "answer": 3}

    @dataclass
    class Config:
        gain: float = setting(1.0, inference=True)
        width: int = 1

    def build(self, inputs):
        self.network = torch.nn.Conv2d(3, 3, 1)

    def forward_train(self, layers, guidance):
        assert torch.is_grad_enabled() and guidance.keys() <= {"image", "mask"}
        return {"guess": self.network(layers["image"]), "answer": guidance["image"] - layers["image"].detach()}

    def forward(self, layers):
        return {"image": layers["image"] + self.config.gain * self.network(layers["image"])}


class Again(GeneralLoss):
    name, needs, uses_model = "again", ("source_image", "target_light"), True

    def forward(self, layers, guidance):
        relit = self.model.relight(layers["source_image"], layers["target_light"])
        assert self.model.training and relit.requires_grad and not list(self.parameters())
        return (relit - layers["source_image"]).square().mean((1, 2, 3))


class Teacher(GeneralLoss):
    name, needs, uses_model = "teacher", ("source_image", "target_light", "image"), True

    def build(self, inputs):
        self.teacher = copy.deepcopy(self.model).requires_grad_(False).eval()

    def forward(self, layers, guidance):
        for old, new in zip(self.teacher.parameters(), self.model.parameters()):
            old.lerp_(new.detach(), 0.5)
        wanted = self.teacher.relight(layers["source_image"], layers["target_light"])
        return (layers["image"] - wanted).abs().mean((1, 2, 3))


class Marked(GeneralLoss):
    name, needs, needs_guidance = "marked", ("image",), ("landmarks",)

    def forward(self, layers, guidance):
        return layers["image"].mean((1, 2, 3)) * guidance["landmarks"].mean((1, 2))


class Signs(Optimizer):
    name = "signs"

    def create(self, groups, model):
        return torch.optim.Adam(groups, betas=(0.0, 0.0), eps=1e-20)


@hookimpl
def relightlab_components():
    return [Lit, Peek, Again, Teacher, Marked, Signs]
"""
PLAIN = """
model: {renderer: {type: lit}}
losses: {image: {type: l2}}
optimizer: {type: sgd, lr: 0.5, schedule: constant, warmup: 0, betas: [0, 0], weight_decay: 0}
eval: {splits: [test], metrics: {lpips: null}}
"""
PEEK = ["model.refiner.type=peek", "losses.peek={type: l2, layer: guess, target: answer}"]
WILD = [
    "train.batch_size=4",
    "train.sources={stage: {share: 0.75}, wild: {share: 0.25, data: {type: photos, root: photos}}}",
    "losses.image.sources=[stage]",
    "losses.again={type: again, sources: [wild]}",
]
ALL = [
    *WILD,
    *PEEK,
    "losses.peek.sources=[stage]",
    "losses.again.weight=[[0, 0], [0.5, 2]]",
    "train.ema=0.6",
    "train.clip=0.05",
    "model.renderer.frozen=[backbone]",
    "train.precision=float32",
]


@pytest.fixture
def run(domes, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("mine.py").write_text(PLUGIN)
    Path("plain.yaml").write_text(PLAIN)
    Path("photos").mkdir()
    for number in range(3):
        Image.fromarray((255 * blotches(48, 40, number)[0]).byte().numpy()).save(f"photos/{number}.JPG")

    def call(*overrides, out=None, plugins=()):
        settings = [*domes, "train.precision=float32", *overrides]
        return relightlab.run("plain.yaml", settings, preset="smoke", out=out, plugins=["mine.py", *plugins])

    return call


def vector(run):
    return torch.cat([weight.flatten() for _, weight in sorted(run.weights().items())])


def after(run, steps, *overrides):
    return vector(run(f"train.steps={steps}", "train.validations=1", "eval.splits=[]", *overrides))


def test_forward_train_sees_the_target_and_nothing_scored_does(run, monkeypatch):
    done = run(*PEEK)
    assert not done.record["oracle"] and all(line["loss/peek"] > 0 for line in log(done) if "lr" in line)
    # With the renderer's `image` kept, its loss is that of a run without the refiner.
    assert log(done)[0]["loss/image"] == pytest.approx(log(run())[0]["loss/image"])

    def black_targets(*arguments):
        batch = scoring_batch(*arguments)
        batch.guidance["image"] = torch.zeros_like(batch.guidance["image"])
        results.append(model.relight(batch.inputs["source_image"], batch.inputs["target_light"]).clamp(max=1))
        return batch

    model, results, scoring_batch = relightlab.load(done, plugins=["mine.py"]), [], measurement.scoring_batch
    monkeypatch.setattr(measurement, "scoring_batch", black_targets)
    scores = relightlab.evaluate(done, plugins=["mine.py"])
    assert scores["l1"] == pytest.approx(float(torch.cat(results).mean()), rel=1e-5)


def test_a_layer_of_training_is_no_metric_and_needs_its_declaration(run):
    with pytest.raises(RelightError, match=r"`eval.metrics.x` needs the layer `answer`"):
        run(*PEEK, "eval.metrics.x={type: l1, layer: answer}")
    Path("mine.py").write_text(PLUGIN.replace('train_gives = ("image",),', "train_gives = (),"))
    with pytest.raises(RelightError, match="Add it to its `train_guidance`"):
        run(*PEEK)


def test_inference_settings_change_a_finished_run_and_show(run, cli):
    done, plugin = run(*PEEK), ["--plugin", "mine.py"]
    scores = json.loads(cli("eval", done.path, "model.refiner.gain=0", "--out", "off", "--json", *plugin)[1])
    assert scores["inference"] == {"model.refiner.gain": 0} and scores["l1"] != done.results["test"]["l1"]
    assert "model.refiner.gain=0.0" in str(relightlab.compare([done, "off"]))
    assert (
        relightlab.load(done, overrides=["model.refiner.gain=3"], plugins=["mine.py"]).refiner.config.gain
        == 3
    )
    assert (
        "`model.refiner.width` cannot change" in cli("eval", done.path, "model.refiner.width=2", *plugin)[2]
    )


def test_refiners_run_in_order_and_start_from_a_run_by_their_type(run):
    first = run(*PEEK)
    refiners = f"model.refiner=[{{type: peek, init_from: {first.path}, frozen: true}}, {{type: peek}}]"
    done = run(refiners, PEEK[1])
    assert torch.equal(done.weights()["refiner.0.network.weight"], first.weights()["refiner.network.weight"])
    model = relightlab.load(done, ["model.refiner.1.gain=2"], plugins=["mine.py"])
    layers = {"source_image": torch.rand(1, 3, 8, 8), "target_light": direction(10, 0)[None]}
    expected = model.refiner[1](model.refiner[0](model.renderer(layers)))["image"].clamp(min=0)
    assert model.refiner[1].config.gain == 2 and torch.allclose(model(*layers.values()), expected, atol=1e-6)
    assert "model=lit+peek+peek" in str(relightlab.compare([first, done]))


@pytest.mark.parametrize(
    ("shares", "batch", "counts"),
    [((0.75, 0.25), 8, [6, 2]), ((99, 1), 4, [3, 1]), ((1, 1, 2), 12, [3, 3, 6])],
)
def test_each_step_holds_every_sources_share(shares, batch, counts):
    assert [len(places) for places in divide_batch(dict(enumerate(shares)), batch).values()] == counts


def test_each_loss_is_taken_and_logged_on_its_sources(run):
    first = log(run(*WILD, "losses.both={type: again, weight: 3}"))[0]
    assert "loss/wild/image" not in first and first["loss/image"] == first["loss/stage/image"]
    assert first["loss/both"] == pytest.approx(
        0.75 * first["loss/stage/both"] + 0.25 * first["loss/wild/both"]
    )
    assert first["loss/total"] == pytest.approx(
        first["loss/image"] + first["loss/again"] + 3 * first["loss/both"]
    )
    assert not torch.equal(after(run, 1, *WILD), after(run, 1, *WILD, "losses.again.weight=2"))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            ["losses.image.sources=null"],
            r"`losses.image` needs `image`, which the source `wild` lacks.*=\[stage\]",
        ),
        (PEEK, "`losses.peek` needs `guess`, which the source `wild` lacks"),
        (
            [*PEEK, "losses.image.sources=null"],
            r"only: .losses.image.sources=\[stage\]. .losses.peek.sources=\[stage\].$",
        ),
        (["losses.again.type=marked"], "needs `landmarks`"),
        (["losses.again.sources=[wlid]"], "Did you mean `wild`"),
        (["losses.again.weight=0"], "No loss is taken on the source `wild`"),
        (["train.batch_size=1"], "too small for 2 sources"),
        (["train.sources.stage.data={type: photos, root: photos}"], "has no lights"),
        (["train.data.type=virtual_stage"], "Both train.data and train.sources"),
        (["losses.again.weight=[[0.5, 1], [0.2, 0]]"], "shares that rise"),
        (["model.renderer.frozen=[backbon]"], "Did you mean `backbone`"),
    ],
)
def test_what_cannot_train_is_refused_before_it_starts(run, change, message):
    with pytest.raises(RelightError, match=message):
        run(*WILD, *change)
    assert not Path("runs").exists()


def test_a_photo_gets_a_light_of_the_first_source_and_keeps_its_mask_and_landmarks(run, domes):
    shutil.rmtree("photos")
    for folder in ("masks", "landmarks"):
        Path("photos/anna", folder).mkdir(parents=True)
    dot = np.zeros((128, 128), np.uint8)
    dot[36:44, 76:84] = 255
    Image.fromarray(dot).save("photos/anna/a.png")
    Image.fromarray(dot[::2, ::2]).save("photos/anna/masks/A.png")
    Path("photos/anna/landmarks/a.csv").write_text("x;y\r\n80,0;40,0\r\n\r\n0;0\r\n")
    registry = Registry(["mine.py"])
    still = ["train.sources.wild.data.augment.light_noise=0"]
    settings = load_experiment(
        "plain.yaml", [*domes, *WILD, "losses.again.type=marked", *still], registry, "smoke"
    )
    (stage,), _, data = assemble(settings, registry)
    batch = stage.batches(0, range(4))["wild"]
    assert "image" not in batch.guidance and "source_light" not in batch.guidance
    assert (data["train"][0].lights() == batch.inputs["target_light"]).all(1).any()
    places = torch.stack(torch.meshgrid(torch.arange(32) + 0.5, torch.arange(32) + 0.5, indexing="xy"))
    for picture in (batch.inputs["source_image"][0, 0], batch.guidance["mask"][0, 0]):
        centre = (places * picture).sum((1, 2)) / picture.sum()
        assert torch.allclose(centre, batch.guidance["landmarks"][0, 0], atol=0.15)


def test_a_weight_follows_its_schedule(run):
    lines = [line for line in log(run("losses.image.weight=[[0.25, 1], [0.75, 3]]")) if "lr" in line]
    assert [line["loss/total"] / line["loss/image"] for line in lines] == pytest.approx([1, 1, 2, 3])


def test_the_kept_weights_are_the_moving_average_and_training_goes_on_from_the_others(run):
    one, two, three = (after(run, steps) for steps in (1, 2, 3))
    expected = (0.25 * one + 0.5 * two + three) / 1.75
    assert torch.allclose(after(run, 3, "train.ema=0.5"), expected, atol=1e-6)
    checked = run("train.steps=3", "train.validations=3", "train.ema=0.5", "train.overfit=true")
    plain = run("train.steps=3", "train.validations=3", "train.overfit=true")
    assert [line.get("loss/total") for line in log(checked)] == [
        line.get("loss/total") for line in log(plain)
    ]
    assert log(checked)[-2]["check/l2"] != log(plain)[-2]["check/l2"]


def test_clipping_bounds_the_step_and_a_plugin_can_be_the_optimiser(run):
    start = after(run, 1, "optimizer.lr=0")
    assert (after(run, 1, "train.clip=0.001") - start).norm() == pytest.approx(0.5 * 0.001, rel=0.01)
    assert torch.allclose((after(run, 1, "optimizer.type=signs") - start).abs(), torch.tensor(0.5), atol=1e-4)


def test_frozen_weights_stay_and_are_stored_once(run):
    done, start = run("model.renderer.frozen=[backbone]"), run("optimizer.lr=0").weights()
    moved = {name for name, weight in done.weights().items() if not torch.equal(weight, start[name])}
    assert moved == {"renderer.head.weight", "renderer.head.bias"}
    frozen = start["renderer.backbone.bias"].numpy().tobytes()
    holders = [path.name for path in done.path.rglob("*") if path.is_file() and frozen in path.read_bytes()]
    assert holders == ["model.safetensors"]


@pytest.mark.parametrize("step", [2, 4])  # before and after weights are first published
def test_all_of_it_resumes_to_the_same_weights(run, step):
    settings = [*ALL, "train.checkpoint_seconds=0"]
    with pytest.raises(KeyboardInterrupt):
        run(*settings, out="cut", plugins=[StopAt(step)])
    resumed, whole = relightlab.resume("cut", plugins=["mine.py"]), run(*settings)
    assert same_weights(resumed, whole) and log(resumed) == log(whole)


def test_a_mean_teacher_resumes_where_it_was(run):
    settings = ["losses.teacher.type=teacher", "train.checkpoint_seconds=0", "train.log_every=1"]
    with pytest.raises(KeyboardInterrupt):
        run(*settings, out="cut", plugins=[StopAt(3)])
    assert log(relightlab.resume("cut", plugins=["mine.py"])) == log(run(*settings))


def test_all_of_it_trains_alike_in_two_processes(run, domes):
    launch = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    command = [
        "--nproc-per-node=2",
        "-m",
        "relightlab",
        "run",
        "plain.yaml",
        *domes,
        *ALL,
        "--preset",
        "smoke",
    ]
    subprocess.run(
        [*launch, *command, "--plugin", "mine.py", "--out", "two"], check=True, capture_output=True
    )
    one = run(*ALL)
    assert torch.allclose(vector(Run("two")), vector(one), atol=1e-5)
    assert log(Run("two"))[0] == pytest.approx(log(one)[0], rel=1e-4)


def test_relight_and_view_take_inference_settings(run, cli):
    done, pixels = run(*PEEK), np.random.default_rng(0).integers(60, 200, (48, 48, 3), np.uint8)
    Image.fromarray(pixels).save("photo.png")
    options = ["--light", "30,0", "--box", "8,8,32,32", "--plugin", "mine.py"]
    assert cli("relight", done.path, "photo.png", "-o", "usual.png", *options)[0] == 0
    assert cli("relight", done.path, "photo.png", "model.refiner.gain=0", "-o", "off.png", *options)[0] == 0
    same = {
        "lights": ["30,0"],
        "box": (8, 8, 32, 32),
        "overrides": ["model.refiner.gain=0"],
        "plugins": ["mine.py"],
    }
    relightlab.relight(done, pixels, "array.png", **same)
    relightlab.relight(done, Image.open("photo.png"), "pil.png", **same)
    usual, off, array, pil = (
        np.asarray(Image.open(f"{name}.png")) for name in ("usual", "off", "array", "pil")
    )
    assert (usual != off).any() and np.abs(array.astype(int) - off).max() <= 1 and (pil == array).all()
    (_, model), _ = open_runs([done.path, run().path], ["mine.py"], ["model.refiner.gain=0"])
    assert model.refiner.config.gain == 0
    assert "cannot change" in cli("view", done.path, "model.refiner.gian=0", "--plugin", "mine.py")[2]
