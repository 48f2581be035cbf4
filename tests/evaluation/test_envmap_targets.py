"""Environment maps as targets, on Lambertian spheres, whose pictures under any light have a closed form."""

import csv
import shutil
from pathlib import Path

import pytest
import torch
from support import blotches, log, offering, same_weights, sphere

import relightlab
from relightlab import Capture, Dataset, Encoder, Frames, LayerSpec, Refiner, RelightError, Renderer, hookimpl
from relightlab.config.experiment import dataset_from, load_experiment
from relightlab.data import read_image, write_image
from relightlab.data.held_out import is_held_out
from relightlab.data.pairs import scoring_batch
from relightlab.data.splits import Splits
from relightlab.evaluation.envmaps import summed_renders
from relightlab.evaluation.external.pairs import write_pairs
from relightlab.physics import envmap_directions, envmap_to_lighting, fibonacci_sphere, solid_angles
from relightlab.registry import Registry
from relightlab.training.run import assemble

NORMALS, MASK = sphere(16, 16)
#: Of unequal strength, as real lamps are.
LIGHTS = fibonacci_sphere(96) * torch.linspace(0.7, 1.2, 96)[:, None]


def shade(albedo, normals, lamps, colours):
    return albedo * torch.einsum("khw,kc->chw", torch.einsum("chw,kc->khw", normals, lamps).relu(), colours)


class Spheres(Dataset):
    name = "spheres"

    def captures(self):
        return [Capture(name, name, version="1") for name in "abc"]

    def load(self, capture):
        albedo = torch.cat([blotches(16, 16, ord(capture.name) + channel) for channel in range(3)])
        frames = albedo * torch.einsum("chw,kc->khw", NORMALS, LIGHTS).relu()[:, None]
        names = [f"{index:02d}" for index in range(len(LIGHTS))]
        return Frames(frames, LIGHTS, names, MASK, {"albedo": albedo, "normals": NORMALS})


class WholeMap(Renderer):
    name, needs, gives = "whole_map", ("albedo", "normals", "target_envmap"), {"image": 3}
    rows = 0

    def forward(self, layers):
        type(self).rows += len(layers["albedo"])
        lamps = envmap_to_lighting(layers["target_envmap"])
        shaded = map(shade, layers["albedo"], layers["normals"], lamps.directions, lamps.weights)
        return {"image": torch.stack(list(shaded))}


class Gain(Refiner):
    name, needs, gives = "gain", ("image",), {"image": 3}
    rows = 0

    def build(self, inputs):
        self.gain = torch.nn.Parameter(torch.ones(()))

    def forward(self, layers):
        type(self).rows += len(layers["image"])
        return {"image": self.gain * layers["image"]}


class Noisy(Refiner):
    name, needs, gives = "noisy", ("image",), {"image": 3}

    def forward(self, layers):
        return {"image": layers["image"] * 2 * torch.rand_like(layers["image"])}


class Peek(Gain):
    name, train_guidance = "peek", ("image",)

    def forward_train(self, layers, guidance):
        return self(layers)


class Listed(Encoder):
    """An opaque layer, which the core can neither repeat nor divide."""

    name, needs, gives = "listed", ("source_image",), {"photos": LayerSpec(3, "opaque")}

    def forward(self, layers):
        return {"photos": list(layers["source_image"])}


class Linear(Renderer):
    name, needs, gives = "linear", ("photos", "target_light"), {"image": 3}

    def forward(self, layers):
        return {
            "image": torch.stack(layers["photos"]) * layers["target_light"].norm(dim=1)[:, None, None, None]
        }


PLUGINS = [offering(Listed, Linear, Spheres, WholeMap, Gain, Noisy, Peek)]
DATA = [
    "data.type=spheres",
    "data.size=16",
    "eval.metrics={lpips: null, ms_dssim: null}",
    "eval.max_pairs=null",
]
MAPS = ["data.envmaps=builtin", "data.envmap_rotations=2", "data.envmap_sources=2"]
#: No warp, since resampling and shading do not commute.
TRAIN = [
    "model.refiner.type=gain",
    "losses.image.type=l2",
    "data.augment={shift: 0, zoom: 0, warp: 0, light_noise: 0}",
]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("maps").mkdir()
    write_image(Path("maps/white.exr"), torch.ones(3, 16, 32))
    x = envmap_directions(32, 64)[..., 0]
    write_image(Path("maps/sides.exr"), torch.stack([1 + x, torch.ones_like(x), 1 - x]))


def run(*overrides, experiment="photometric_stereo", out=None, plugins=()):
    settings = [*DATA, "eval.splits=[test]", *overrides]
    return relightlab.run(experiment, settings, preset="smoke", out=out, plugins=[*PLUGINS, *plugins])


def first_stage(*overrides, experiment="photometric_stereo"):
    registry = Registry(PLUGINS)
    return assemble(load_experiment(experiment, [*DATA, *overrides], registry, "smoke"), registry)[0][0]


def splits(*overrides):
    return Splits(dataset_from([*DATA[:2], *overrides], Registry(PLUGINS)))


def test_the_truth_is_the_sphere_under_the_map():
    """The radiance 1 + ⟨ω, v⟩ shades as 1 + ⅔⟨n, v⟩, and a rotation by 180° turns v round."""
    data = splits("data.envmaps=maps", "data.envmap_rotations=2", "data.envmap_sources=1")
    pairs = data.pairs("test")
    assert [pair.target_name for pair in pairs[:3]] == [
        "sides.exr at 0°",
        "sides.exr at 180°",
        "white.exr at 0°",
    ]
    guidance = scoring_batch(pairs, data.dataset.config).guidance
    shading = guidance["image"] / guidance["albedo"]
    assert torch.allclose(shading[2], torch.tensor(1.0), atol=0.03)
    for row, sign in ((0, 1), (1, -1)):
        expected = 1 + sign * 2 / 3 * NORMALS[0] * torch.tensor([1, 0, -1])[:, None, None]
        assert torch.allclose(shading[row] / shading[row, 1].mean(), expected, atol=0.04)


def test_the_oracle_is_exact_and_renders_each_lamp_once_for_all_maps():
    done = run("model.refiner.type=gain", "train.steps=0")
    scores = relightlab.evaluate(done, MAPS, plugins=PLUGINS)
    assert scores["pairs"] == 4 * 2 * 2 and scores["l1"] < 2e-4 and scores["normal_error"] < 0.1
    Gain.rows = 0
    relightlab.evaluate(done, [*MAPS, "data.envmap_rotations=5"], plugins=PLUGINS)
    assert Gain.rows == 2 * len(LIGHTS)


def test_a_model_that_reads_a_map_renders_once_for_each_pair():
    done = run("model.renderer.type=whole_map")
    WholeMap.rows = 0
    scores = relightlab.evaluate(done, MAPS, plugins=PLUGINS)
    assert WholeMap.rows == scores["pairs"] and scores["l1"] < 2e-3


def test_a_stochastic_models_scores_repeat_among_any_pairs():
    def by_pair(*overrides):
        done = run("model.refiner.type=noisy", *MAPS, "data.envmap_sources=1", *overrides)
        rows = csv.DictReader((done.path / "scores_test.csv").read_text("utf-8-sig").splitlines())
        return {(row["source"], row["target"]): float(row["l1"]) for row in rows}

    every, few = by_pair(), by_pair("eval.max_pairs=3")
    assert few == pytest.approx({key: every[key] for key in few}, abs=2e-7) and min(few.values()) > 1e-3


def test_a_metric_without_a_sum_is_missing_with_its_cause():
    done = run(*MAPS, "eval.metrics.shading={type: l1, layer: shading}")
    assert "`shading` has no sum" in done.results["test"]["missing"]["shading"]


def test_held_out_lights_alone_light_the_scored_maps():
    pairs = splits("data.envmaps=builtin", "data.hold_out_lights=true").pairs("test")
    assert torch.equal(pairs[0].colours().any(1), is_held_out(LIGHTS))


def test_scores_under_other_maps_are_never_compared():
    plain = run(experiment="copy_input", out="plain")
    shutil.copytree("maps", "moved")
    shutil.copytree("maps", "changed")
    write_image(Path("changed/white.exr"), torch.rand(3, 16, 32))
    for name in ("maps", "moved", "changed"):
        relightlab.evaluate(plain, [*MAPS, f"data.envmaps={name}"], out=f"under_{name}", plugins=PLUGINS)
    page = relightlab.compare(["under_maps", "under_moved"]).render("html")
    assert "under 2 environment maps" in page
    assert "sides.exr at 0°" in Path("under_maps/scores_test.csv").read_text("utf-8")
    for shared in (page, Path("under_maps/report.html").read_text("utf-8")):  # this dataset is not public
        assert "target-1" in shared and "sides.exr at 0°" not in shared
    for other in ("plain", "under_changed"):
        with pytest.raises(RelightError, match=r"different protocols.*envmaps"):
            relightlab.compare(["under_maps", other])


def test_an_outside_method_is_told_the_lamps_that_lit_the_truth():
    write_pairs(Path("pairs"), [*DATA, *MAPS], plugins=PLUGINS)
    truth = Spheres().load(Capture("c", "c")).truth
    Path("predicted").mkdir()
    for row in csv.DictReader(Path("pairs/pairs.csv").read_text("utf-8-sig").splitlines()):
        lines = Path("pairs", row["lamps"]).read_text("utf-8-sig").splitlines()[1:]
        lamps, colours = torch.tensor([list(map(float, line.split(","))) for line in lines]).split(3, dim=1)
        write_image(Path("predicted", f"{row['name']}.exr"), shade(*truth.values(), lamps, colours))
        energy = (read_image(Path("pairs", row["envmap"])) * solid_angles(32, 64)).sum((1, 2)) / torch.pi
        assert torch.allclose(energy, lamps.norm(dim=1) @ colours, rtol=1e-3)
    outside = relightlab.score("predicted", [*DATA, *MAPS], plugins=PLUGINS)
    assert outside.results["test"]["l1"] < 2e-4
    assert len(relightlab.compare([outside.path, run(*MAPS, experiment="copy_input").path]).rows) == 2
    with pytest.raises(RelightError, match="lacks 8 of 8"):
        relightlab.score("predicted", [*DATA, *MAPS, "data.envmaps=maps"], plugins=PLUGINS)


@pytest.mark.parametrize(
    ("picture", "message"),
    [
        (None, "no folder with .hdr"),
        (torch.zeros(3, 4, 8), "is black"),
        (torch.ones(3, 8, 8), "twice as wide"),
    ],
)
def test_bad_maps_are_refused_before_a_run_begins(picture, message):
    Path("bad").mkdir()
    if picture is not None:
        write_image(Path("bad/one.exr"), picture)
    with pytest.raises(RelightError, match=message):
        run("data.envmaps=bad", out="run")
    assert not Path("run").exists()


def test_real_maps(real_data):
    scores = run(*MAPS, f"data.envmaps={real_data / 'envmaps'}").results["test"]
    assert scores["l1"] < 2e-4 and scores["protocol"]["envmaps"]["count"] == 4


@pytest.mark.parametrize("maps", ["null", "builtin"])
def test_training_pairs_stay_true_through_flips_and_avoid_held_out_lights(maps):
    changes = f"data.augment={{target_mix: 0.5, target_maps: {maps}, flip_vertical: 0.5, mix: 0.5}}"
    stage = first_stage(*TRAIN, changes, "data.hold_out_lights=true", "train.batch_size=24")
    (batch,) = stage.batches(0, range(24)).values()
    lamps, colours, known = batch.inputs["target_lamps"], batch.inputs["target_colours"], batch.guidance
    expected = torch.stack(list(map(shade, known["albedo"], known["normals"], lamps, colours)))
    assert torch.allclose(known["image"], expected.clamp(max=1), atol=2e-3)
    assert 5 < known["one_lamp"].sum() < 19 and not is_held_out(lamps.flatten(0, 1)).any()
    Gain.rows = 0
    assert torch.allclose(stage.forward({"": batch})[""]["image"], expected, atol=1e-4)
    assert Gain.rows == colours.any(2).sum()
    piece = stage.batches(0, range(5, 9))[""]
    torch.testing.assert_close(piece.inputs, {name: value[5:9] for name, value in batch.inputs.items()})


def test_a_model_with_opaque_layers_sums_its_lamps_too():
    model = "model={encoder: {type: listed}, renderer: {type: linear}}"
    stage = first_stage(*TRAIN, model, "data.augment.target_mix=0.7", "train.batch_size=4", *MAPS)

    def expected(inputs):
        power = (inputs["target_lamps"].norm(dim=2, keepdim=True) * inputs["target_colours"]).sum(1)
        return inputs["source_image"] * power[..., None, None]

    batches = stage.batches(0, range(4))
    torch.testing.assert_close(stage.forward(batches)[""]["image"], expected(batches[""].inputs))
    pairs, settings = stage.data.pairs("val")[::2], stage.data.dataset.config
    scored = summed_renders(stage.model.eval(), pairs, settings, torch.device("cpu"), at_once=8)
    torch.testing.assert_close(scored["image"], expected(scoring_batch(pairs, settings).inputs))


def test_a_loss_without_a_sum_counts_only_for_pairs_with_one_lamp():
    losses = "losses.shading={type: l1, layer: shading}"
    stage = first_stage(*TRAIN, losses, "data.augment.target_mix=0.5", "train.batch_size=12")
    batches = stage.batches(0, range(12))
    layers, known = stage.forward(batches)[""], batches[""].guidance
    assert (layers["shading"] - known["shading"]).abs().mean() > 0.01
    assert stage.objective(layers, known)["shading"] < 1e-5
    with pytest.raises(RelightError, match=r"`losses.shading` needs `shading`.*below 1"):
        first_stage(*TRAIN, losses, "data.augment.target_mix=1")


def test_a_part_that_reads_each_lamps_frame_is_refused_and_one_that_reads_the_sum_is_not():
    peek = [*TRAIN, "model.refiner.type=peek", "data.augment.target_mix=0.5"]
    with pytest.raises(RelightError, match=r"refiner peek reads the guidance `image`.*target_mix=0"):
        first_stage(*peek)
    assert log(run(*peek, "model.renderer.type=whole_map"))[0]["loss/image"] < 1e-4


def test_training_under_maps_resumes_exactly_and_only_with_the_same_maps():
    class Interrupt:
        @hookimpl
        def relightlab_step(self, step):
            if step == 2:
                raise KeyboardInterrupt

    settings = ["data.size=32", "data.augment={target_mix: 0.5, target_maps: maps}", "eval.max_pairs=2"]
    unbroken = run(*settings, experiment="ours_dssim")
    with pytest.raises(KeyboardInterrupt):
        run(*settings, experiment="ours_dssim", out="stopped", plugins=[Interrupt()])
    Path("maps/white.exr").rename("white.exr")
    with pytest.raises(RelightError, match="other environment maps"):
        relightlab.resume("stopped", plugins=PLUGINS)
    Path("white.exr").rename("maps/white.exr")
    assert same_weights(relightlab.resume("stopped", plugins=PLUGINS), unbroken)
