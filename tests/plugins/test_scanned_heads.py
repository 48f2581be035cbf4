"""The stage of scan-based heads, and the model that is trained on it."""

import json
import math
import shutil

import numpy as np
import pytest
import torch
from face_kit import CENTRE, RADII, face_kit, write_face_kit, write_portraits

import relightlab
from relightlab import RelightError
from relightlab.physics import angular_error, direction, luminance, pixel_grid, unit
from relightlab.testing import check_component
from relightlab_portrait import Reframe, ScannedHeads
from relightlab_portrait.catchlights import catchlight, corneas, without_catchlights
from relightlab_portrait.reflection import Surface
from relightlab_portrait.scanned.heads import draw
from relightlab_portrait.scanned.ict import LANDMARKS, model_files, read_model
from relightlab_portrait.unexplained import unexplained


@pytest.fixture(scope="module")
def kit(tmp_path_factory):
    return write_face_kit(tmp_path_factory.mktemp("kit"))


@pytest.fixture(scope="module")
def portraits(tmp_path_factory):
    return write_portraits(tmp_path_factory.mktemp("portraits"))


def test_the_published_meshes_and_the_packed_file_give_the_same_model(kit, tmp_path):
    (vertices, quads, modes), published = face_kit(), read_model(model_files(kit))
    triangles = np.concatenate([quads[:, [0, 1, 2, 0, 2, 3]].reshape(-1, 3), [[0, 1, 2]]])
    np.savez(
        tmp_path / "ict_light.npz",
        neutral=vertices,
        triangles=triangles,
        material=np.arange(len(triangles)) // (len(triangles) - 1),
        material_names=["M_Face", "M_EyeLashes"],
        identity=[modes["identity000"], modes["identity001"]],
        expression=[modes["jawOpen"]],
        expression_names=["jawOpen"],
    )
    packed = read_model(model_files(tmp_path))
    assert published.expression_names == packed.expression_names == ["jawOpen"]
    assert len(published.triangles) == 2 * len(quads)
    for name in ("neutral", "identity", "expression", "triangles"):
        assert np.allclose(getattr(published, name), getattr(packed, name), atol=1e-4)


def test_a_missing_or_damaged_face_model_is_named(kit, portraits, tmp_path):
    for settings in ({"root": portraits}, {"root": portraits, "ict": tmp_path}):
        with pytest.raises(RelightError, match="ICT-FaceKit"):
            ScannedHeads(ScannedHeads.Config(**settings)).captures()
    mesh = shutil.copytree(kit, tmp_path / "cut") / "FaceXModel" / "identity001.obj"
    mesh.write_bytes(mesh.read_bytes()[:1000])
    (tmp_path / "ict_light.npz").write_text("not an archive")
    for folder in (tmp_path / "cut", tmp_path):
        with pytest.raises(RelightError, match="not a whole copy"):
            read_model(model_files(folder))


def test_a_drawn_ellipsoid_has_the_normals_of_its_equation(kit):
    model = read_model(model_files(kit))
    vertices = ((model.neutral - CENTRE) * [2.5, -2.5, 2.5] + 32).astype(np.float32)
    head = draw(model, vertices, vertices[:, :2] + [3, -2], 64)
    x, y = pixel_grid(head.face[None]) * 32 / 2.5
    z = RADII[2] * (1 - (x / RADII[0]) ** 2 - (y / RADII[1]) ** 2).clamp(min=0).sqrt()
    true = unit(torch.stack([x / RADII[0] ** 2, -y / RADII[1] ** 2, z / RADII[2] ** 2]))
    assert angular_error(head.normals[None], true[None]).squeeze()[z > 4].max() < 1
    assert torch.allclose(head.flow[:, z > 4], torch.tensor([[3.0], [-2.0]]), atol=1e-3)


def test_a_head_wears_the_portraits_markings_and_tone_but_not_its_light(kit, portraits):
    data = ScannedHeads(ScannedHeads.Config(root=portraits, ict=kit, size=64, heads=2, turned=0, children=0))
    first, again, darker = (data.load(capture).truth for capture in data.captures()[:3])

    def tones(image):
        grey = luminance(image)[30:38]
        return grey[:, 22:27].mean(), grey[:, 28:36].min(), grey[:, 37:42].mean()

    (left, spot, right), (photo_left, _, photo_right) = tones(first["albedo"]), tones(first["photo"])
    assert photo_right > 1.25 * photo_left and abs(right / left - 1) < 0.12 and spot < 0.4 * left
    assert sum(tones(darker["albedo"])) / (left + spot + right) == pytest.approx(0.5, abs=0.07)
    assert not torch.allclose(first["normals"], again["normals"], atol=0.02)


def test_the_real_face_model_has_these_landmarks_and_a_mouth(real_data):
    model = read_model(model_files(real_data / "ict_facekit"))
    indices = json.loads((real_data / "ict_facekit" / "vertex_indices.json").read_text())
    assert indices["idx_to_landmark_verts"] == LANDMARKS and len(model.identity) == 100
    assert model.in_mouth.sum() > 5000 and not (model.in_mouth | model.in_eye)[LANDMARKS].any()


def test_reframing_keeps_the_contract_of_an_augmenter():
    check_component(Reframe)


def test_the_catchlight_leaves_its_place_and_follows_the_light():
    x, y = pixel_grid(torch.empty(1, 1, 256, 256))
    eyes = (torch.hypot((x.abs() - 0.25) / 2, y) < 0.05).float()[None, None]
    albedo = torch.where(torch.hypot(x.abs() - 0.27, y) < 0.045, 0.02, 0.5).repeat(1, 3, 1, 1)
    albedo[..., 126:128, 162:164] = 1
    cornea = corneas(albedo, eyes, albedo.shape[2:])
    assert without_catchlights(albedo, cornea[:, 2:])[..., 126:128, 162:164].max() < 0.1
    for azimuth in (-50, 0, 50):
        glint = catchlight(cornea, direction(azimuth, 0)[None])[0, 0] * (x < 0)
        mirror = -0.27 + 0.065 * math.sin(math.radians(azimuth / 2))  # where a sphere reflects it
        assert (glint * x).sum() / glint.sum() == pytest.approx(mirror, abs=0.005)


def test_a_faint_dimple_is_kept_and_a_cast_shadow_is_not():
    x, y = pixel_grid(torch.empty(1, 1, 96, 96))
    normals, ones = unit(torch.stack([x, -y, 1.5 + 0 * x]))[None], torch.ones(1, 1, 96, 96)
    photo = (normals * direction(25, 10)[:, None, None]).sum(1, keepdim=True).repeat(1, 3, 1, 1)
    photo[..., 30:33, 40:50] *= 0.85
    photo[..., 60:72, 40:52] *= 0.2
    surface = Surface(ones.repeat(1, 3, 1, 1), normals, 0 * ones, 0 * ones, torch.tensor(0.3))
    misfit, light = unexplained(photo, surface, ones, torch.tensor(0.01))
    assert misfit[0, 0, 31, 45] == pytest.approx(math.log(0.85), abs=0.04)
    assert misfit[0, 0, 66, 46].abs() < 0.01 and light[0] @ direction(25, 10) > math.cos(math.radians(10))


def test_the_shipped_experiment_trains_and_makes_the_shipped_model(kit, portraits, tmp_path):
    overrides = [
        f"vars.labels={portraits}",
        f"vars.ict={kit}",
        "eval.metrics.lpips=null",
        "eval.splits=[test]",
    ]
    run = relightlab.run("pretrained_portrait", overrides, preset="smoke", out=tmp_path / "run")
    assert run.results["training"]["steps"] == 2 and math.isfinite(run.results["test"]["seen"])
    shipped, weights = relightlab.Run("pretrained:portrait"), run.weights()
    assert run.config["losses"] == shipped.config["losses"]
    assert run.config["optimizer"].items() >= shipped.config["optimizer"].items()
    for name, value in relightlab.Run("pretrained:delighter").weights().items():
        frozen = name.replace("encoder.", "encoder.delighter.")
        assert torch.equal(weights[frozen], value) and torch.equal(shipped.weights()[frozen], value)
