"""The parametric head, its camera and its ray caster."""

import sys

import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation

from relightlab import RelightError
from relightlab_heads import (
    HeadModel,
    Part,
    load_asset,
    pixel_rays,
    project,
    ray_caster,
    rotation_matrix,
    sample_shape,
)
from relightlab_heads.asset import PATH
from relightlab_heads.bake.__main__ import main as bake


@pytest.fixture(scope="module")
def model():
    return HeadModel()


def test_the_asset_is_small_and_credited():
    assert PATH.stat().st_size < 1_500_000
    assert "MakeHuman" in PATH.with_name("CREDITS.md").read_text()


def test_every_coefficient_has_an_effect_of_its_own(model):
    for basis, count in ((model.shape_basis, 64), (model.expression_basis, 52), (model.colour_basis, 64)):
        assert torch.linalg.matrix_rank(basis.flatten(1).double(), rtol=1e-4) == count
    assert not model.state_dict()


def test_gradients_match_finite_differences():
    model = HeadModel().double()
    generator = torch.Generator().manual_seed(0)
    inputs = [0.2 * torch.randn(2, n, generator=generator, dtype=torch.float64) for n in (4, 3, 3, 6)]
    inputs[3][0] = 0  # the angle's square root is not differentiable at no rotation

    def outputs(*coefficients):
        head = model(*coefficients)
        return head.landmarks[:, ::9], head.normals[:, ::700], head.albedo[:, ::700]

    assert torch.autograd.gradcheck(outputs, [x.requires_grad_() for x in inputs], fast_mode=True)


def test_pose_turns_and_moves_each_head_of_a_batch(model):
    generator = torch.Generator().manual_seed(0)
    shape, pose = torch.randn(3, 64, generator=generator), torch.randn(3, 6, generator=generator)
    posed = model(shape, pose=pose)
    for index in range(3):
        alone, turn = model(shape[[index]]), Rotation.from_rotvec(pose[index, :3].numpy())
        assert np.allclose(rotation_matrix(pose[index, :3]), turn.as_matrix(), atol=1e-6)
        expected = turn.apply(alone.vertices[0].numpy()) + pose[index, 3:].numpy()
        assert np.allclose(posed.vertices[index], expected, atol=1e-3)
        assert np.allclose(posed.normals[index], turn.apply(alone.normals[0].numpy()), atol=1e-2)


def test_landmarks_lie_where_a_face_has_them(model):
    head = model(torch.zeros(1, 64))
    points = head.landmarks[0]
    assert len(model.landmark_vertices.unique()) == 68
    assert 55 < points[42:48, 0].mean() - points[36:42, 0].mean() < 68  # millimetres between adults' pupils
    assert points[:, 2].argmax() == 30  # the tip of the nose
    assert points[:, 1].argmin() == 8  # the chin
    assert head.normals[0, model.landmark_vertices[30], 2] > 0.8


def test_opening_the_jaw_parts_the_lips_and_leaves_the_brows(model):
    expression = torch.zeros(2, 52)
    expression[1, model.expression_names.index("jawOpen")] = 1
    closed, opened = model(torch.zeros(2, 64), expression).landmarks
    assert (closed[62] - closed[66]).norm() < 5 < 20 < (opened[62] - opened[66]).norm()
    assert torch.allclose(closed[17:27], opened[17:27], atol=0.5)


def test_the_face_has_most_of_the_atlas_and_no_texel_is_used_twice(model):
    a, b, c = model.uv[model.uv_faces].unbind(1)
    area = torch.linalg.det(torch.stack([b - a, c - a], dim=1)) / 2
    assert 0 <= model.uv.min() < model.uv.max() <= 1
    assert area.min() > 0
    on_face = (model.face_mask[model.faces].mean(1) > 0.5).numpy()
    assert area[on_face & (load_asset().parts[model.faces[:, 0]] == Part.SKIN)].sum() > 0.55
    caster = ray_caster(np.pad(model.uv.numpy(), ((0, 0), (0, 1))), model.uv_faces.numpy())
    texels = np.column_stack([np.random.default_rng(0).random((100_000, 2)), np.ones(100_000)])
    covered = caster.blocked(texels, np.array([0, 0, -1])).mean()
    assert covered == pytest.approx(area.sum().item(), abs=0.005)


def test_sampled_people_have_standard_coefficients_and_eyes_that_stay_behind_their_lids(model):
    rng = np.random.default_rng(0)
    traits = [(i % 2, rng.uniform(18, 80), rng.dirichlet([0.4] * 3), rng.normal(0, 0.4)) for i in range(400)]
    shapes = np.stack([sample_shape(rng, male=m, years=y, ancestry=a, build=b) for m, y, a, b in traits])
    assert np.abs(shapes.mean(0)).max() < 0.25
    assert 0.8 < shapes.std(0).min() < shapes.std(0).max() < 1.2

    asset, heads = load_asset(), model(torch.from_numpy(shapes[:12]))
    for vertices, landmarks in zip(heads.vertices.numpy(), heads.landmarks.numpy(), strict=True):
        eye = landmarks[36:42]
        points = eye.mean(0) + np.column_stack([rng.uniform(-18, 18, (2000, 2)), np.full(2000, 100)])
        hits = ray_caster(vertices, asset.faces).first_hits(points, np.array([0, 0, -1]))
        ball = points[(hits.face >= 0) & (asset.parts[asset.faces[hits.face, 0]] == Part.EYES), :2]
        assert len(ball) > 50
        assert (ball > eye[:, :2].min(0) - 2).all() and (ball < eye[:, :2].max(0) + 2).all()


def test_a_pixels_ray_hits_a_point_that_projects_back_to_it(model):
    intrinsics = torch.tensor([[150.0, 0, 15], [0, 140, 22], [0, 0, 1]])
    vertices = model(torch.zeros(1, 64), pose=torch.tensor([[0, 0.3, 0, 0, 0, -900]])).vertices[0]
    rays = pixel_rays(intrinsics, (40, 32)).flatten(0, 1)
    hits = ray_caster(vertices.numpy(), model.faces.numpy()).first_hits(np.zeros(3), rays.numpy())
    hit = np.flatnonzero(hits.face >= 0)
    points = (vertices[model.faces[hits.face[hit]]] * torch.from_numpy(hits.weights[hit, :, None])).sum(1)
    assert 400 < len(hit) < 40 * 32
    assert np.allclose(project(points, intrinsics), np.stack([hit % 32, hit // 32], 1) + 0.5, atol=1e-2)
    assert np.allclose(-points[:, 2], hits.distance[hit], atol=1e-2)


def test_bad_coefficients_are_named(model):
    with pytest.raises(RelightError, match=r"expression.*at most 52"):
        model(torch.zeros(1, 64), torch.zeros(1, 64))
    with pytest.raises(RelightError, match="pose"):
        model(torch.zeros(1, 64), pose=torch.zeros(6))


def test_a_missing_ray_caster_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "embreex", None)
    with pytest.raises(RelightError, match="pip install embreex"):
        ray_caster(np.eye(3), np.array([[0, 1, 2]]))


def test_baking_refuses_a_file_that_is_not_the_wheel(tmp_path, monkeypatch, capsys):
    (tmp_path / "other.whl").write_text("not a wheel")
    monkeypatch.setattr(sys, "argv", ["bake", str(tmp_path / "other.whl"), "-o", str(tmp_path / "head.npz")])
    with pytest.raises(SystemExit):
        bake()
    assert "other.whl is not the wheel of anny" in capsys.readouterr().err
    assert not (tmp_path / "head.npz").exists()
