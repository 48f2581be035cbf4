import math
from dataclasses import replace

import numpy as np
import pytest
import torch
import trimesh
from scipy.spatial.transform import Rotation
from support import sphere, training_batch

import relightlab
from relightlab import Encoder, Inputs, Lighting, RelightError
from relightlab.config.experiment import check_model, dataset_from, load_experiment
from relightlab.data import Augmentation, Frames, read_image
from relightlab.data.pairs import scored_pairs, scoring_batch
from relightlab.data.rng import BatchRng
from relightlab.data.splits import Splits
from relightlab.data.views import other_views
from relightlab.physics import View, angular_error, direction, lambert
from relightlab.registry import Registry
from relightlab_field.camera import to_target_view
from relightlab_field.geometry_losses import HeadParameters, Photometric, VertexError
from relightlab_field.light_features import LightFeatures
from relightlab_heads import HeadModel, project
from relightlab_losses.pixel import SiMse

LIGHT = ["eval.splits=[test]", "eval.metrics.lpips=null", "losses.imagenet=null"]
HEAD = ("head_shape", "head_expression", "head_colour", "head_pose")


@pytest.fixture(scope="module")
def field(tmp_path_factory):
    return relightlab.run("reflectance_field", LIGHT, preset="smoke", out=tmp_path_factory.mktemp("field"))


@pytest.fixture(scope="module")
def stage():
    settings = ["data={subjects: 3, views: 2, lights: 4, size: 48, margin: 0.2, occluders: 0, rig: 8x150}"]
    return Splits(dataset_from(settings, Registry()))


def built(loss):
    loss.build(Inputs({}, 32))
    return loss


def test_si_mse_is_the_residual_of_least_squares():
    x, y = torch.rand(2, 2, 3, 5, 5, generator=torch.Generator().manual_seed(0))
    mask = torch.zeros(2, 1, 5, 5)
    mask[..., :3] = 1
    for index, value in enumerate(SiMse()(7 * x, y, mask)):
        a, b = (picture[index, ..., :3].flatten().numpy() for picture in (x, y))
        assert value == pytest.approx(np.linalg.lstsq(a[:, None], b)[1][0] / len(b), rel=1e-4)


def test_vertex_error_agrees_with_scipys_alignment():
    generator, loss = torch.Generator().manual_seed(0), built(VertexError())
    shapes, expressions = (
        torch.randn(2, 1, 64, generator=generator),
        torch.rand(2, 1, 52, generator=generator),
    )
    faces = HeadModel().vertices(shapes[:, 0], expressions[:, 0])[:, HeadModel().face_mask > 0.5]
    ours, true = (faces - faces.mean(1, keepdim=True)).double().numpy()
    turned = Rotation.align_vectors(true, ours)[0].apply(ours)
    expected = np.linalg.norm(turned * (turned * true).sum() / (turned**2).sum() - true, axis=1).mean()
    layers = {"head_shape": shapes[0], "head_expression": expressions[0]}
    guidance = {"source_head_shape": shapes[1], "source_head_expression": expressions[1]}
    assert loss(layers, guidance).item() == pytest.approx(expected, rel=1e-3)


def test_landmarks_and_intrinsics_follow_crops_and_zooms(stage):
    options = Augmentation(flip_horizontal=0, warp=0, shift=0.1, zoom=0.2)
    settings = replace(stage.dataset.config, augment=options)
    wanted = {"landmarks", "camera_intrinsics", "depth", "face_mask", *HEAD}
    known = training_batch(stage["train"], settings, BatchRng(0, 0, range(6)), wanted).guidance
    points = HeadModel()(*(known[name] for name in HEAD)).landmarks
    assert torch.allclose(project(points, known["camera_intrinsics"]), known["landmarks"], atol=0.01)
    # The pictures moved in the same way: the depth under the nose's and lips' landmarks is their own.
    grid = known["landmarks"][:, None, [27, 28, 29, 51, 57]] / 24 - 1
    depth = torch.nn.functional.grid_sample(known["depth"], grid, align_corners=False)[:, 0, 0]
    assert (depth + points[:, [27, 28, 29, 51, 57], 2]).abs().quantile(0.8) < 4


def test_the_target_view_takes_the_true_head_onto_the_other_cameras_landmarks(stage):
    entries, settings = stage["all"], stage.dataset.config
    pairs, head = scored_pairs(entries, [1])[::4], HeadModel()
    batch = scoring_batch(
        pairs, settings, {"camera_intrinsics", *HeadParameters.needs_guidance}, other_views(entries)
    )
    known, view = batch.guidance, View.unpack(batch.inputs["target_view"])
    vertices = head(*(known[f"source_{name}"] for name in HEAD)).vertices
    zoom = known["camera_intrinsics"][:, 0, :1] / (48 * 1200 / 218)  # each take has its own focal length
    moved = to_target_view(head, vertices, replace(view, shift=view.shift / zoom))[:, head.landmark_vertices]
    assert (project(moved, known["camera_intrinsics"]) - known["landmarks"]).norm(dim=-1).mean() < 0.2
    assert (known["source_landmarks"] - known["landmarks"]).norm(dim=-1).mean() > 2
    same_lamp = scoring_batch(pairs, settings).inputs["target_light"]
    assert torch.allclose(
        (view.rotation @ same_lamp[..., None])[..., 0], batch.inputs["target_light"], atol=1e-5
    )


def test_the_geometry_losses_are_least_at_the_true_head(stage):
    pairs = [pair for pair in scored_pairs(stage["all"], [1]) if pair.source == 0]
    wanted = {"source_envmap", "source_face_mask", "source_camera_intrinsics", *HeadParameters.needs_guidance}
    batch, head = scoring_batch(pairs, stage.dataset.config, wanted), HeadModel()
    true = {name: batch.guidance[f"source_{name}"] for name in HEAD}
    true["head_pose"] = true["head_pose"].clone()
    true["head_pose"][:, 5] = (true["head_pose"][:, 5] + 55) * 48 * 1200 / 218 / batch.guidance[
        "source_camera_intrinsics"
    ][:, 0, 0] - 55

    def losses(**changes):
        layers = batch.inputs | {
            name: value + torch.tensor(changes.get(name, 0.0)) for name, value in true.items()
        }
        layers["mesh_vertices"] = head(*(layers[name] for name in HEAD)).vertices
        return [built(loss())(layers, batch.guidance).mean() for loss in (Photometric, HeadParameters)]

    photometric, parameters = losses()
    assert parameters < 1e-3
    for change in ({"head_colour": [1.0] + [0] * 63}, {"head_pose": [0, 0.25, 0, 0, 0, 0]}):
        assert losses(**change)[0] > 1.2 * photometric and losses(**change)[1] > 0.3


def test_the_light_network_learns_directions_that_it_has_not_seen():
    torch.manual_seed(0)
    normals, mask = sphere(16, 16)

    def frames():
        lights = direction(160 * torch.rand(8) - 80, 100 * torch.rand(8) - 50)
        return Frames(0.4 * lambert(normals, lights).expand(-1, 3, -1, -1) * mask, lights, list("abcdefgh"))

    loss = LightFeatures()
    loss.config.widths, loss.config.steps = [8], 80
    loss.build(Inputs({}, 16))
    loss.prepare([frames() for _ in range(30)])
    unseen = frames()
    assert (
        angular_error(loss.direction(unseen.images)[..., None, None], unseen.lights[..., None, None]).mean()
        < 10
    )
    kept = {name: value.clone() for name, value in loss.state_dict().items()}
    assert loss.train()(unseen.images, unseen.images.flip(0), None).min() > 0
    assert all(torch.equal(kept[name], value) for name, value in loss.state_dict().items())


def test_paper_has_the_tables_sizes():
    with torch.random.fork_rng():
        settings = load_experiment("reflectance_field", ["model.encoder.texture=16"], Registry(), "paper")
        model = relightlab.Model(settings.model, 256)

    def convolutions(part):
        return [module for module in part.modules() if isinstance(module, torch.nn.Conv2d)]

    geometry = [(c.kernel_size[0], c.out_channels, c.stride[0]) for c in convolutions(model.encoder)]
    assert geometry[:5] == [(11, 96, 4), (5, 256, 1), (3, 384, 1), (3, 384, 2), (3, 256, 2)]
    assert [width for _, width, _ in geometry[5:]] == [384, 256, 384, 768, 384, 256]
    widths = [c.out_channels for c in convolutions(model.renderer)]
    assert widths[:9] == [32, 64, 64, 128, 128, 256, 256, 512, 512] and widths[-6:] == [32] * 5 + [3]
    assert model.relight(torch.rand(1, 3, 40, 40), direction(0, 0)).isfinite().all()


def test_a_field_scores_both_poses_and_moves_the_camera(field):
    scores = field.results["test"]
    assert scores["protocol"]["mask"] == "face_mask" and field.results["training"]["steps"] == 8
    assert 0 < scores["si_mse"] != scores["si_mse_new_pose"] and 0 < scores["vertex_error_mm"] < 10
    model, photo, light = relightlab.load(field), torch.rand(1, 3, 40, 56), direction(30, 10)
    same, turned = (model.decompose(photo, light, view=view) for view in (None, (90, 0)))
    assert torch.allclose(same["image"], model.relight(photo, light, view=(0, 0)), atol=1e-5)
    assert torch.allclose(turned["target_light"][0], direction(-60, 10), atol=1e-5)  # the lamp stayed put
    # Seen from the picture's right, the head lies to the right of its face.
    assert turned["coverage"][..., 28:].sum() > 1.5 * turned["coverage"][..., :28].sum()
    lamps = Lighting(torch.stack([light, direction(-40, 0)])[None], torch.ones(1, 2, 3))
    each = [model.relight(photo, lamp, view=(20, 5)) for lamp in lamps.directions[0]]
    assert torch.allclose(model.relight(photo, lamps, view=(20, 5)), sum(each), atol=1e-4)


def test_other_methods_refuse_a_view_and_its_metric_is_missing(trained):
    with pytest.raises(RelightError, match="keeps the photo's viewpoint"):
        relightlab.load(trained).relight(torch.rand(1, 3, 32, 32), direction(0, 0), view=(10, 0))
    scores = relightlab.evaluate(
        trained, ["eval.metrics.new.type=si_mse_new_pose", "eval.metrics.lpips=null"]
    )
    assert scores["new"] is None and "viewpoint" in scores["missing"]["new"]


def test_data_without_cameras_is_scored_but_not_trained_on(field, domes, tmp_path):
    scores = relightlab.evaluate(field, domes)
    assert math.isfinite(scores["si_mse"]) and scores["protocol"]["mask"] is None
    assert {"si_mse_new_pose", "vertex_error_mm"} == set(scores["missing"])
    with pytest.raises(RelightError, match=r"no guidance for `camera_rotation`.*`head_shape`.*`landmarks`"):
        relightlab.run("reflectance_field", [*domes, *LIGHT], preset="smoke", out=tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_a_timm_backbone_gives_the_geometry(tmp_path):
    run = relightlab.run(
        "field_geometry", ["model.encoder.backbone=test_resnet", *LIGHT], preset="smoke", out=tmp_path / "run"
    )
    assert any(".trunk." in name for name in run.weights()) and run.results["test"]["vertex_error_mm"] < 10


def test_the_mesh_opens_in_another_library(field, tmp_path):
    layers = relightlab.load(field).decompose(torch.rand(1, 3, 32, 32), direction(0, 0))
    relightlab.write_mesh(tmp_path / "my face.obj", layers)
    mesh = trimesh.load(tmp_path / "my face.obj", process=False)
    vertices, faces = layers["mesh_vertices"][0], layers["mesh_faces"][0]
    assert np.allclose(mesh.triangles * 1000, (vertices - vertices.mean(0))[faces], atol=0.01)
    assert np.allclose(mesh.visual.uv[mesh.faces], layers["mesh_uv"][0], atol=1e-5)
    assert mesh.visual.material.image.size == (32, 32)
    assert torch.allclose(read_image(tmp_path / "my_face.texture.png"), layers["texture"][0], atol=0.01)


def test_the_estimated_light_of_a_known_mix_is_that_mix():
    normals, mask = sphere(40, 40)

    class Ball(Encoder):
        name, needs, gives = "ball", ("source_image",), {"albedo": 3, "normals": 3}

        def forward(self, layers):
            return {"albedo": 0.6 * mask.expand(1, 3, -1, -1), "normals": normals[None]}

    class Plugin:
        @relightlab.hookimpl
        def relightlab_components(self):
            return [Ball]

    parts = {"encoder": {"type": "ball"}, "renderer": {"type": "lambertian"}}
    model = relightlab.Model(check_model(parts, Registry([Plugin()])), 40)
    lamps = direction(torch.arange(-120.0, 121, 40)[:, None], torch.tensor([-40.0, 0, 40])).flatten(0, 1)
    weights = torch.zeros(len(lamps), 3)
    weights[[2, 10, 16]] = torch.tensor([[0.6, 0.1, 0.0], [1.7, 0.3, 0.3], [0.0, 0.2, 0.9]])
    photo = (0.6 * mask * torch.einsum("chw,kc->khw", normals, lamps).clamp(min=0)[:, None]).mul(
        weights[..., None, None]
    )
    photo = photo.sum(0, keepdim=True).clamp(max=1)
    assert (photo == 1).any()  # clipped pixels must not bend the fit
    found = relightlab.estimate_lighting(model, photo, directions=lamps)
    assert torch.allclose(found.weights[0], weights, atol=1e-3)
    anywhere = relightlab.estimate_lighting(model, photo)
    assert (model.relight(photo, anywhere).clamp(max=1) - photo).abs().mean() < 0.003
