import pytest
import torch

from relightlab.physics import View
from relightlab_field.atlas import Atlas, sample, sample_texture, see_head
from relightlab_field.camera import rasterise_head, to_pixels, to_target_view
from relightlab_heads import HeadModel, pixel_rays, project, raster, rasterise, ray_caster


@pytest.fixture(scope="module")
def head():
    return HeadModel()


@pytest.fixture(scope="module")
def turned(head):
    shape = torch.randn(2, 64, generator=torch.Generator().manual_seed(0))
    pose = torch.tensor([[0.1, 0.6, 0.0, -20, 10, -1250], [-0.2, -0.3, 0.1, 30, 20, -1200]])
    return head.vertices(shape, None, pose)


@pytest.mark.parametrize("candidates", [1 << 22, 500])
def test_it_sees_what_the_ray_caster_sees(head, turned, monkeypatch, candidates):
    pytest.importorskip("embreex")
    monkeypatch.setattr(raster, "_MAX_CANDIDATES", candidates)
    size, intrinsics = (45, 60), torch.tensor([[110.0, 0, 28], [0, 110, 24], [0, 0, 1]])
    near = turned + torch.tensor([0, 0, 800.0])  # where perspective is strong
    drawn = rasterise(project(near, intrinsics), -near[..., 2], head.faces, size)
    for index, vertices in enumerate(near):
        rays = pixel_rays(intrinsics, size).flatten(0, 1).numpy()
        hits = ray_caster(vertices.numpy(), head.faces.numpy()).first_hits(rays[0] * 0, rays)
        same = drawn.face[index].flatten() == torch.from_numpy(hits.face)
        seen = same & (drawn.face[index].flatten() >= 0)
        assert same.float().mean() > 0.99 and seen.sum() > 1000
        weights = drawn.weights[index].flatten(0, 1)
        assert (weights[seen] - torch.from_numpy(hits.weights)[seen]).abs().max() < 5e-3


def test_gradients_agree_with_finite_differences():
    points = [[-3.1, -2.7, -10], [3.3, -2.2, -12], [0.2, 3.1, -9], [3.9, 3.3, -14], [-1.2, -1.1, -7.5]]
    vertices = torch.tensor([points], dtype=torch.float64, requires_grad=True)
    faces = torch.tensor([[0, 1, 2], [1, 3, 2], [4, 1, 2]])
    colours = torch.rand(1, 5, 2, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    intrinsics = torch.tensor([[10.0, 0, 4], [0, 10, 4], [0, 0, 1]], dtype=torch.float64)

    def draw(vertices, colours):
        seen = rasterise(project(vertices, intrinsics), -vertices[..., 2], faces, (8, 8))
        assert set(seen.face.unique().tolist()) == {-1, 0, 1, 2}
        return seen.interpolate(colours, faces)

    assert torch.autograd.gradcheck(draw, (vertices, colours.requires_grad_()))
    assert torch.autograd.grad(draw(vertices, colours).sum(), vertices)[0].abs().min() > 0


def test_a_mesh_out_of_sight_draws_nothing(head, turned):
    for vertices in (turned + torch.tensor([5000.0, 0, 0]), -turned, turned * torch.nan):
        assert not rasterise_head(head, vertices, (16, 16)).coverage.any()


def unwrap(atlas, photos, vertices):
    size = photos.shape[2:]
    places, normals, cosine = atlas.locate(vertices, see_head(atlas.head, vertices, size)[1], size)
    return sample(photos, places) * (cosine > 0.1), normals, (cosine > 0.1).float()


def test_unwrapping_then_rendering_returns_the_visible_pixels(head, turned):
    rows, columns = torch.meshgrid(torch.arange(96.0), torch.arange(128.0), indexing="ij")
    photo = torch.stack([rows / 96, columns / 128, 0.5 + 0.4 * (rows / 5).sin() * (columns / 4).cos()])
    photos = photo.expand(2, -1, -1, -1)
    texture, _, visible = unwrap(Atlas(head, 384), photos, turned)
    seen = rasterise_head(head, turned, (96, 128))
    on_face = seen.interpolate(head.face_mask[:, None], head.faces) > 0.99
    kept = on_face & (sample_texture(head, visible, seen) > 0.999)
    assert kept.sum() > 0.93 * on_face.sum() > 4000
    error = (sample_texture(head, texture, seen) - photos).abs().amax(1, keepdim=True)[kept]
    assert error.mean() < 0.003 and error.quantile(0.99) < 0.03


def test_hidden_texels_are_those_that_a_ray_cannot_reach(head, turned):
    pytest.importorskip("embreex")
    atlas, vertices = Atlas(head, 128), turned[:1]
    texture, normals, visible = unwrap(atlas, torch.ones(1, 3, 200, 200), vertices)
    points, normals = atlas.to_texture(vertices)[0].flatten(1).T, normals[0].flatten(1).T
    towards = -torch.nn.functional.normalize(points, dim=1)
    caster = ray_caster(vertices[0].numpy(), head.faces.numpy())
    blocked = torch.from_numpy(caster.blocked((points + 0.3 * normals).numpy(), towards.numpy()))
    facing = ((normals * towards).sum(1) > 0.2) & (
        atlas.to_texture(head.face_mask[None, :, None]).flatten() > 0.9
    )
    visible = visible.flatten() > 0
    assert (facing & blocked).sum() > 100  # behind the nose and the lips
    assert visible[facing & ~blocked].float().mean() > 0.97
    assert visible[facing & blocked].float().mean() < 0.35
    assert not texture.flatten(2)[..., ~visible].any()


def test_a_view_is_recovered_from_the_landmarks_that_it_moves(head, turned):
    orbit = View.orbit(torch.tensor([[35.0, 10], [0, 0]]))
    view = View(orbit.rotation, torch.tensor([[0.05, -0.02], [0, 0.03]]), torch.tensor([0.9, 1.1]))
    before, after = (
        to_pixels(vertices[:, head.landmark_vertices], (50, 80)) / 50
        for vertices in (turned, to_target_view(head, turned, view))
    )
    found = View.between((torch.eye(3).expand(2, 3, 3), view.rotation), (before, after))
    assert torch.allclose(found.shift, view.shift, atol=2e-3)
    assert torch.allclose(found.scale, view.scale, atol=0.025)
