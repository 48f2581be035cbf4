import pytest
import torch
from support import blotches, sphere

import relightlab
from relightlab import Frames, Inputs
from relightlab.data import linear_to_srgb, resize
from relightlab.physics import direction, lambert
from relightlab_transport import MassTransport
from relightlab_transport.references import gather_references
from relightlab_transport.sliced import random_axes, transport

NORMALS = sphere(32, 32, radius=1.5)[0]
LEFT, FRONT, RIGHT, TOP = direction(torch.tensor([-50, 0, 50, 0]), torch.tensor([0, 0, 0, 60]))


def capture(albedo, *lights):
    albedo, lights = torch.as_tensor(albedo).expand(3, 32, 32), torch.stack(lights)
    truth = {"albedo": albedo, "normals": NORMALS}
    return Frames(albedo * lambert(NORMALS, lights), lights, [""] * len(lights), truth=truth)


def cloud(dimensions, seed):
    return torch.randn(dimensions, 4000, generator=torch.Generator().manual_seed(seed))


@pytest.fixture(scope="module")
def method():
    part = MassTransport()
    part.build(Inputs({}, 32))
    part.prepare([capture(0.5, LEFT, FRONT, RIGHT)])
    return part


def relight(method, photos, *lights):
    return method({"source_image": photos, "target_light": torch.stack(lights)})["image"]


def test_in_one_dimension_it_is_the_matching_of_sorted_values():
    points, goal = cloud(1, 0), cloud(1, 1).tanh() + 2
    moved = transport(points, goal, random_axes(3, 1), smoothing=0.01)
    assert (moved[0, points[0].argsort()] - goal[0].sort().values).abs().mean() < 0.02


def test_a_cloud_takes_the_mean_and_covariance_of_its_goal():
    goal = torch.tensor([[1.0, 0, 0], [0.8, 0.6, 0], [-1, 0, 0.5]]) @ cloud(3, 1) + 1
    moved = transport(cloud(3, 0), goal, random_axes(30, 3), smoothing=0.1)
    assert torch.allclose(moved.mean(1), goal.mean(1), atol=0.02)
    assert torch.allclose(moved.cov(), goal.cov(), atol=0.03)


def test_a_photo_that_is_its_own_reference_is_left_alone(method):
    photo = torch.cat([blotches(32, 32, seed) for seed in range(3)])[None]
    assert torch.allclose(method.transfer(photo, photo), photo, atol=1e-3)


def test_the_light_moves_and_the_persons_marks_stay(method):
    albedo = torch.full((32, 32), 0.5)
    albedo[8:10, 20:22] = 0.1
    photo, truth = capture(albedo, FRONT, RIGHT).images[:, None]
    relit = relight(method, photo, RIGHT)
    assert (relit - truth).abs().mean() < 0.2 * (photo - truth).abs().mean()
    assert relit[0, 0, 8:10, 20:22].mean() < 0.6 * relit[0, 0, 11:13, 20:22].mean()
    assert (relit - relit[:, :1]).abs().max() < 1e-5  # grey stays grey
    assert relight(method, photo, RIGHT / 2).mean() / relit.mean() == pytest.approx(0.5, rel=0.1)
    assert relight(method, photo, RIGHT * 0).mean() < 0.005


def test_a_result_depends_on_no_seed_batch_or_autocast(method):
    photos = capture(blotches(32, 32, 0), FRONT, LEFT).images
    together = relight(method, photos, LEFT, RIGHT)
    torch.manual_seed(5)
    with torch.autocast("cpu", torch.bfloat16):
        assert torch.equal(relight(method, photos[1:], RIGHT), together[1:])


@pytest.mark.parametrize("size", [(1, 1), (1, 100_000), (300, 200)])
def test_any_size_is_solved_at_a_bounded_one(method, size, monkeypatch):
    counts = []

    def counting(points, *others):
        counts.append(points.shape[1])
        return transport(points, *others)

    monkeypatch.setattr("relightlab_transport.renderer.transport", counting)
    relit = relight(method, torch.full((1, 3, *size), 0.2), LEFT)
    assert relit.shape[2:] == size and relit.isfinite().all() and counts[0] <= 1.05 * 64**2


def test_a_large_photo_keeps_detail_that_the_solver_never_saw(method):
    photo = torch.full((1, 3, 256, 256), 0.2)
    photo[..., ::2] = 0.3
    stripes = linear_to_srgb(relight(method, photo, FRONT)).diff().abs().mean()
    assert stripes / linear_to_srgb(photo).diff().abs().mean() == pytest.approx(1, rel=0.05)


def test_references_are_the_most_typical_subjects_and_others_fill_the_gaps():
    captures = [capture(0.1, LEFT, TOP), capture(0.4, LEFT, RIGHT), capture(0.6, TOP, RIGHT)]
    kept = gather_references(captures, 16)
    assert torch.equal(kept["lights"], torch.stack([LEFT, RIGHT, TOP]))
    assert torch.equal(
        kept["portraits"], resize(torch.cat([captures[1].images, captures[2].images[:1]]), (16, 16))
    )


def test_a_run_keeps_its_references_and_is_no_oracle(domes, tmp_path):
    run = relightlab.run("mass_transport", [*domes, "eval.metrics.lpips=null"], preset="smoke", out=tmp_path)
    assert not run.record["oracle"] and run.results["training"]["steps"] == 0
    relit = relightlab.load(run).relight(torch.full((1, 3, 40, 40), 0.3), direction(70, 0))
    assert relit[..., 20:].mean() > 1.5 * relit[..., :20].mean()
