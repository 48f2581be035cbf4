"""Guidance follows its picture by its LayerSpec, whatever it is called."""

from types import SimpleNamespace

import pytest
import torch
from support import blotches, sphere

import relightlab
from relightlab import (
    Capture,
    Dataset,
    Encoder,
    Frames,
    GeneralLoss,
    LayerSpec,
    Lighting,
    RelightError,
    Renderer,
    hookimpl,
)
from relightlab.capture.writing import write_capture
from relightlab.config.experiment import load_experiment
from relightlab.data import Guidance, resize
from relightlab.physics import direction, lambert
from relightlab.registry import Registry
from relightlab.testing import ContractError, check_component
from relightlab.training.checks import dry_run
from relightlab.training.run import assemble

NORMAL = LayerSpec(3, role="normal", signed=True)
RADIANCE = LayerSpec(3, role="radiance")
STILL = {
    "flip_horizontal": 0,
    "intensity": "[1,1]",
    "light_noise": 0,
    "shift": 0,
    "zoom": 0,
    "warp": 0,
    "texture": 0,
}
WILD = {
    "flip_horizontal": 0.5,
    "flip_vertical": 0.5,
    "intensity": "[0.5,1]",
    "warp": 0.02,
    "zoom": 0.1,
    "texture": 0.05,
}

LIGHTS = torch.stack([direction(azimuth, elevation) for azimuth in (-30, 0, 30) for elevation in (-20, 20)])
NORMALS, ALBEDO = sphere(48, 48, radius=1.6)[0], 0.5 * blotches(48, 48, 0).repeat(3, 1, 1)
SHADING = lambert(NORMALS, LIGHTS)
IMAGES = ALBEDO * SHADING
ATLAS = torch.rand(3, 48, 48, generator=torch.Generator().manual_seed(0))


def dome(truth=(), frame_truth=(), fitted=False):
    surface = {} if fitted else {"albedo": ALBEDO, "normals": NORMALS}
    return Frames(IMAGES, LIGHTS, list("abcdef"), None, surface | dict(truth), dict(frame_truth))


def plugin(frames=None, data_gives=(), part_gives=(), reads=(), guidance=(), uv_size=48):
    """A data set of these frames, an encoder of constant layers, and a loss that reads some guidance."""

    class Domes(Dataset):
        name = "domes"
        gives = dict(data_gives)

        def captures(self):
            return [Capture(name, name) for name in "xyz"]

        def load(self, capture):
            return frames

    class Constant(Encoder):
        name = "constant"
        needs = ("source_image",)
        gives = {"albedo": 3, "normals": 3, **dict(part_gives)}

        def build(self, inputs):
            self.value = torch.nn.Parameter(torch.ones(()))

        def forward(self, layers):
            count, _, *size = layers["source_image"].shape
            sizes = {
                name: [uv_size] * 2 if getattr(spec, "space", "") == "uv" else size
                for name, spec in self.gives.items()
            }
            return {name: self.value.expand(count, 3, *own) for name, own in sizes.items()}

    class Reads(GeneralLoss):
        name = "reads"
        needs = ("image",)
        needs_guidance = ("albedo", "normals", *reads)

        def forward(self, layers, guidance):
            return layers["image"].mean((1, 2, 3))

    return SimpleNamespace(
        relightlab_components=hookimpl(lambda: [Domes, Constant, Reads]),
        **({"relightlab_guidance": hookimpl(lambda: list(guidance))} if guidance else {}),
    )


def settings(*overrides, **augment):
    return [
        "data.type=domes",
        "model={encoder: {type: constant}, renderer: {type: lambertian}}",
        "losses.reads.type=reads",
        "train.batch_size=8",
        "eval.metrics.lpips=null",
        *(f"data.augment.{key}={value}" for key, value in (STILL | augment).items()),
        *overrides,
    ]


def batch(own, *overrides, **augment):
    """The guidance of a run's first batch."""
    registry = Registry([own])
    (stage,), _, _ = assemble(
        load_experiment("copy_input", settings(*overrides, **augment), registry, "smoke"), registry
    )
    stage.initialise()
    dry_run(stage) if stage.steps else None
    return stage.batches(0, range(8))[""].guidance


def assert_close(first, second, atol=2e-3):
    torch.testing.assert_close(first, second, atol=atol, rtol=0)


def loss_on(layer, target=None):
    return f"losses.own={{type: l1, layer: {layer}, target: {target or layer}}}"


@pytest.mark.parametrize(
    ("declared", "overrides"),
    [
        ({"data_gives": {"bumps": NORMAL}}, []),
        ({"part_gives": {"bumps": NORMAL}}, []),
        ({"part_gives": {"detail": NORMAL}}, [loss_on("detail", "bumps")]),
        ({"guidance": [("bumps", NORMAL)]}, []),
    ],
    ids=["data set", "layer of its name", "compared layer", "hook"],
)
def test_normals_of_any_name_turn_with_the_picture(declared, overrides):
    declared = declared | {"guidance": [Guidance(*one) for one in declared.get("guidance", ())]}
    own = plugin(dome({"bumps": NORMALS}), reads=("bumps", "source_bumps"), **declared)
    guidance = batch(own, *overrides, **WILD)
    assert_close(guidance["bumps"], guidance["normals"])
    assert_close(guidance["source_bumps"], guidance["normals"])


def test_a_capture_folders_guidance_is_described_by_the_model(tmp_path):
    for name in "xyz":
        write_capture(dome({"specular_normals": NORMALS, "atlas": ATLAS}), tmp_path / name)
    data = ["data.type=folder", f"data.root={tmp_path}"]
    guidance = batch(
        plugin(part_gives={"specular_normals": NORMAL}), *data, loss_on("specular_normals"), **WILD
    )
    assert_close(guidance["specular_normals"], guidance["normals"])
    guidance = batch(plugin(part_gives={"atlas": LayerSpec(3, "uv")}), *data, loss_on("atlas"), **WILD)
    assert torch.equal(guidance["atlas"][0], ATLAS)


@pytest.mark.parametrize("part_gives", [{}, {"bumps": 3}])
def test_undeclared_unit_vectors_are_refused_while_flips_are_on(part_gives):
    own = plugin(dome({"bumps": NORMALS * sphere(48, 48)[1]}), part_gives=part_gives, reads=["bumps"])
    with pytest.raises(RelightError, match=r'"bumps": LayerSpec\(3, role="normal", signed=True\)'):
        batch(own, flip_horizontal=0.5)
    assert batch(own)["bumps"].shape == (8, 3, 32, 32)


def test_radiance_reflectance_and_lights_of_any_name_keep_their_physics():
    gives = {
        "glow": RADIANCE,
        "cosine": LayerSpec(1, role="radiance", textured=False),
        "paint": LayerSpec(3, role="reflectance"),
        "flat": LayerSpec(3, role="radiance", light_invariant=True),
        "lamp": LayerSpec(3, "vector", "light"),
    }
    frames = dome({"paint": ALBEDO, "flat": ALBEDO}, {"glow": IMAGES, "cosine": SHADING, "lamp": LIGHTS})
    guidance = batch(plugin(frames, gives, reads=[*gives, "source_glow", "source_lamp"]), **WILD)
    copies = {"glow": "image", "paint": "albedo", "flat": "albedo", "lamp": "target_light"}
    for name, original in (copies | {"source_glow": "source_image", "source_lamp": "source_light"}).items():
        assert_close(guidance[name], guidance[original])
    assert_close(guidance["cosine"], lambert(guidance["normals"], guidance["target_light"]), atol=0.01)


def test_a_mixed_inputs_radiance_is_mixed_and_its_visibility_is_refused():
    frames = dome(frame_truth={"glow": IMAGES, "visibility": torch.ones_like(SHADING)})
    guidance = batch(plugin(frames, {"glow": RADIANCE}, reads=["source_glow"]), mix=0.7, **WILD)
    assert_close(guidance["source_glow"].clamp(max=1), guidance["source_image"])
    with pytest.raises(RelightError, match=r"`source_visibility` belongs to one light.*mix=0"):
        batch(plugin(frames, reads=["source_visibility"]), mix=0.7)


@pytest.mark.parametrize("declared", [{"data_gives": {"bumps": NORMAL}}, {"part_gives": {"bumps": NORMAL}}])
def test_a_picture_of_another_size_is_resized_with_the_frames(declared):
    larger = sphere(96, 96, radius=1.6)[0]
    guidance = batch(plugin(dome({"bumps": larger}), reads=["bumps"], **declared), "data.margin=0.25", **WILD)
    assert_close(guidance["bumps"], guidance["normals"], atol=0.01)
    with pytest.raises(RelightError, match=r"Capture x: .*`bumps` is 60×96 and the frames are 48×48"):
        batch(plugin(dome({"bumps": larger[..., :60]}), reads=["bumps"], **declared))


@pytest.mark.parametrize("size", [20, 32, 40, 48])
def test_uv_guidance_of_any_size_is_left_alone(size, capsys):
    atlas = resize(ATLAS, (size, size))
    own = plugin(
        dome({"atlas": atlas}), part_gives={"atlas": LayerSpec(3, "uv", "reflectance")}, uv_size=size
    )
    guidance = batch(own, loss_on("atlas"), "data.margin=0.25", **WILD)
    assert torch.equal(guidance["atlas"], atlas.expand(8, -1, -1, -1))
    said = capsys.readouterr().err
    assert said.count("flips: left out") == said.count("texture: left out") == 1
    kept = WILD | {"flip_horizontal": 0, "flip_vertical": 0, "texture": 0}
    assert torch.equal(guidance["image"], batch(own, "data.margin=0.25", **kept)["image"])


def test_a_run_with_uv_guidance_is_trained_and_scored_again(tmp_path):
    own = plugin(dome({"atlas": ATLAS}), part_gives={"atlas": LayerSpec(3, "uv")})
    overrides = settings(loss_on("atlas"), "eval.metrics.atlas={type: l1, layer: atlas}", **WILD)
    run = relightlab.run("copy_input", overrides, preset="smoke", plugins=[own], out=tmp_path)
    expected = (run.weights()["encoder.value"] - ATLAS).abs().mean().item()
    assert run.results["test"]["atlas"] == pytest.approx(expected)
    assert relightlab.evaluate(run, plugins=[own])["atlas"] == pytest.approx(expected)


def test_an_undeclared_picture_of_another_size_is_taken_as_uv(capsys):
    guidance = batch(plugin(dome({"atlas": ATLAS[:, :20]}), reads=["atlas"]), **WILD)
    assert torch.equal(guidance["atlas"][0], ATLAS[:, :20]) and "(`atlas`)" in capsys.readouterr().err


@pytest.mark.parametrize("fitted", [False, True])
def test_true_shading_layers_are_kept_unless_stereo_is_asked_for(fitted):
    true = {"diffuse": 0.6 * IMAGES, "shading": 0.6 * SHADING, "residual": 0.3 * IMAGES}
    frames = dome(frame_truth=true | {"visibility": torch.full_like(SHADING, 0.25)}, fitted=fitted)
    own = plugin(frames, reads=[*true, "visibility"])
    guidance = batch(own, **WILD)
    shading = lambert(guidance["normals"], guidance["target_light"])
    assert_close(guidance["diffuse"], 0.6 * guidance["image"])
    assert_close(guidance["residual"], 0.3 * guidance["image"])
    assert (guidance["shading"] - 0.6 * shading).abs().mean() < 0.005
    assert guidance["visibility"].median().item() == pytest.approx(0.25, abs=1e-3)
    guidance = batch(own, "data.guidance=stereo")
    assert (guidance["diffuse"] - guidance["image"]).abs().mean() < 0.005 and guidance[
        "visibility"
    ].median() == 1


def test_one_captures_truth_is_kept_in_a_batch_with_captures_that_lack_it(tmp_path):
    true = {"visibility": torch.full_like(SHADING, 0.25), "diffuse": 0.6 * IMAGES}
    for name in "wxyz":
        write_capture(dome(frame_truth=true if name == "w" else {}), tmp_path / name)
    data = ["data.type=folder", f"data.root={tmp_path}", "data={train: [w, x], val: [y], test: [z]}"]
    guidance = batch(plugin(reads=true), *data, **WILD)
    is_true = guidance["visibility"].flatten(1).median(1).values < 0.3
    assert is_true.any() and not is_true.all() and guidance["visibility"].isfinite().all()
    shares = guidance["diffuse"].sum((1, 2, 3)) / guidance["image"].sum((1, 2, 3))
    assert_close(shares, torch.where(is_true, 0.6, 1.0), atol=0.01)


def test_the_residual_is_what_a_true_diffuse_leaves():
    guidance = batch(plugin(dome(frame_truth={"diffuse": 0.6 * IMAGES}), reads=["residual"]), **WILD)
    assert_close(guidance["residual"], 0.4 * guidance["image"])


@pytest.mark.parametrize("per_frame", [False, True])
def test_points_of_any_name_stay_on_their_pixels(per_frame):
    points, spot = torch.tensor([[18.0, 30.0]]), torch.zeros(1, 48, 48)
    spot[:, 27:33, 15:21] = 1
    own = {"corners": points.expand(6, 1, 2) if per_frame else points}
    frames = dome({"spot": spot}, own) if per_frame else dome({"spot": spot} | own)
    gives = {"corners": LayerSpec(2, "mesh", "pixels")}
    guidance = batch(
        plugin(frames, gives, reads=["corners", "spot"]), "data.margin=0.25", zoom=0.1, shift=0.05
    )
    spots, centres = guidance["spot"][:, 0], torch.arange(32) + 0.5
    found = torch.stack([spots.sum(1) @ centres, spots.sum(2) @ centres], 1) / spots.sum((1, 2))[:, None]
    assert_close(guidance["corners"][:, 0], found, atol=0.1)
    with pytest.raises(RelightError, match="`corners` is not an image"):
        batch(plugin(frames, gives, reads=["corners"]), flip_horizontal=0.5)


def test_a_name_alone_does_not_let_a_vector_through_a_zoom():
    with pytest.raises(RelightError, match=r"`head_box` is not an image.*shift, zoom"):
        batch(plugin(dome({"head_box": torch.rand(4)}), reads=["head_box"]), zoom=0.1)


def test_a_plugin_derives_guidance_that_the_data_lacks():
    def slope(known):
        return known["normals"] * known.get("sign", 1)

    offered = [Guidance("bumps", NORMAL, slope, needs=("normals",), optional=("sign",))]
    reads = {"reads": ["bumps", "source_bumps"], "guidance": offered}
    guidance = batch(plugin(dome({"sign": -torch.ones(1)}), **reads), **WILD)
    assert_close(guidance["bumps"], -guidance["normals"])
    assert_close(guidance["source_bumps"], -guidance["normals"])
    guidance = batch(plugin(dome({"sign": -torch.ones(1), "bumps": NORMALS}), **reads))
    assert_close(guidance["bumps"], guidance["normals"])
    with pytest.raises(RelightError, match="no guidance for `depth`"):
        batch(plugin(dome(), reads=["bumps"], guidance=[Guidance("bumps", NORMAL, slope, needs=("depth",))]))


def test_any_method_can_be_guided_by_a_relief():
    guidance = batch(plugin(dome(), reads=["relief"]))
    height = 0.8 * resize(NORMALS[2], (32, 32))  # of a sphere whose radius is 0.8 sides
    assert_close(guidance["relief"][0, 0], height - height.mean(), atol=0.01)


@pytest.mark.parametrize(
    ("offered", "message"),
    [
        (["relief"], "must return a list of Guidance"),
        ([("relief", NORMAL)], "`relief`, which another describes"),
    ],
)
def test_wrong_or_clashing_guidance_is_refused(offered, message):
    with pytest.raises(RelightError, match=message):
        Registry([plugin(guidance=[Guidance(*one) if isinstance(one, tuple) else one for one in offered])])


@pytest.mark.parametrize(
    ("gives", "message"),
    [({"bump": NORMAL}, "describes `bump`"), ({"bumps": NORMAL}, r"ask for \(3, H, W\)")],
)
def test_a_data_sets_gives_must_fit_its_truth(gives, message):
    with pytest.raises(ContractError, match=message):
        check_component(plugin(dome({"bumps": NORMALS[:2]}), gives).relightlab_components()[0])


def test_a_light_invariant_layer_of_any_name_is_kept_under_many_lamps(tmp_path):
    class Matted(Renderer):
        name = "matted"
        needs = ("source_image", "target_light")
        gives = {"matte": LayerSpec(1, light_invariant=True), "image": 3}

        def forward(self, layers):
            return {"matte": layers["source_image"][:, :1], "image": layers["source_image"]}

    own = [plugin(dome()), SimpleNamespace(relightlab_components=hookimpl(lambda: [Matted]))]
    overrides = ["data.type=domes", "model.renderer.type=matted", "eval.metrics.lpips=null"]
    model = relightlab.load(
        relightlab.run("copy_input", overrides, preset="smoke", plugins=own, out=tmp_path), plugins=own
    )
    layers = model.decompose(IMAGES[:1], Lighting(LIGHTS[None], torch.ones(1, 6, 3)))
    assert torch.equal(layers["matte"], IMAGES[:1, :1])
    assert_close(layers["image"], 6 * IMAGES[:1])
