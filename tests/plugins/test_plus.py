import math

import numpy as np
import pytest
import torch
from support import sphere

from relightlab.config.experiment import dataset_from
from relightlab.data.pairs import scoring_batch
from relightlab.data.splits import Splits
from relightlab.physics import clearance, direction, integrate_normals, lambert, unit
from relightlab.registry import Registry
from relightlab_heads import ray_caster
from relightlab_plus.losses import CastShadows, ReliefError, ShadowIou
from relightlab_plus.renderer import Microfacet, highlight

SIZE = (64, 80)


def hills():
    """Two Gaussian hills, in lengths of the shorter side: x, y and height (H, W) each, and normals (1, 3, H, W)."""
    y, x = torch.meshgrid(*((torch.arange(n) + 0.5 - n / 2) / SIZE[0] for n in SIZE), indexing="ij")
    x, y = x.clone().requires_grad_(), (-y).requires_grad_()
    z = sum(
        h * (-((x - a) ** 2 + (y - b) ** 2) / 0.02).exp()
        for a, b, h in ((0.1, 0.05, 0.3), (-0.3, -0.2, 0.15))
    )
    across, up = torch.autograd.grad(z.sum(), (x, y))
    return x.detach(), y.detach(), z.detach(), unit(torch.stack([-across, -up, torch.ones_like(up)])[None])


def test_integrated_normals_give_the_surface_back():
    *_, z, normals = hills()
    assert (integrate_normals(normals)[0, 0] - (z - z.mean())).abs().max() < 0.003


@pytest.mark.parametrize("lamp", [(65, 0), (-60, 25), (20, -60), (-50, -50)])
def test_the_marched_shadow_is_the_ray_casters(lamp):
    pytest.importorskip("embreex")
    x, y, z, normals = hills()
    points, light = torch.stack([x, y, z], dim=-1).flatten(0, 1).numpy(), direction(*lamp)
    index = np.arange(len(points)).reshape(SIZE)
    a, b, c, d = (
        corner.ravel() for corner in (index[:-1, :-1], index[:-1, 1:], index[1:, :-1], index[1:, 1:])
    )
    caster = ray_caster(points, np.concatenate([np.stack([a, c, b], 1), np.stack([b, c, d], 1)]))
    facing = lambert(normals, light[None])[0, 0] > 0.05
    true = (
        torch.from_numpy(caster.blocked(points + np.array([0, 0, 1e-3]), light.numpy())).view(SIZE) & facing
    )
    assert true.sum() > 100

    def overlap(shadow):
        return (shadow & true).sum() / (shadow & facing | true).sum()

    assert overlap(clearance(z[None, None], light[None], steps=64)[0, 0] < 0) > 0.93
    gloss = torch.full((1, 1, *SIZE), 0.3)
    layers = {"albedo": gloss.expand(1, 3, -1, -1), "specular": gloss, "roughness": gloss, "normals": normals}
    relief = z[None, None].clone().requires_grad_()
    visibility = Microfacet()(layers | {"relief": relief, "target_light": light[None]})["visibility"]
    assert overlap(visibility[0, 0] < 0.5) > 0.7  # at half size, in twelve steps, and with a soft edge
    # Raising the hills darkens the picture.
    assert (torch.autograd.grad(visibility.sum(), relief)[0] * z).sum() < 0


@pytest.mark.parametrize("alpha", [0.2, 0.5])
def test_the_lobe_is_a_distribution_of_normals_that_peaks_at_the_mirror_angle(alpha):
    normals, mask = sphere(400, 400, radius=1)
    roughness = torch.full((1, 1, 400, 400), alpha)
    # ∫ D · cos θ dω = 1, and a sphere's picture has the measure cos θ dω. From the camera the lobe is π · D / 4.
    total = (highlight(normals[None], direction(0, 0)[None], roughness) * mask).sum() / 200**2
    assert total == pytest.approx(math.pi / 4, rel=0.01)
    peak = highlight(normals[None], direction(60, 0)[None], roughness).argmax()
    assert torch.allclose(normals.flatten(1)[:, peak], direction(30, 0), atol=0.01)


def test_the_stages_relief_has_the_slopes_of_its_normals():
    data = Splits(dataset_from(["data={subjects: 3, lights: 3, size: 96, occluders: 0}"], Registry()))
    data.dataset.expect({"relief": None}, Registry().guidance)
    guidance = scoring_batch(data.pairs("test")[:1], data.dataset.config, ["relief", "face_mask"]).guidance
    slope = 96 * torch.gradient(guidance["relief"][0, 0], dim=1)[0]
    x, _, z = guidance["normals"][0]
    seen = (guidance["face_mask"][0, 0] > 0.5) & (z > 0.6) & ((x / z).abs() > 0.3)
    assert (slope / (-x / z))[seen].median() == pytest.approx(1, abs=0.15)


def test_the_metrics_in_closed_form():
    ours, true = torch.ones(2, 2, 1, 4, 4)
    ours[0, 0, :2], true[0, 0, 1:] = 0, 0
    shading = torch.ones(2, 1, 4, 4)
    shading[0, 0, 3] = 0  # a surface that faces away casts nothing
    overlap = ShadowIou()({"visibility": ours}, {"visibility": true, "shading": shading})
    assert overlap.tolist() == pytest.approx([1 / 3, 1])
    guidance = {"visibility": true, "shading": shading}
    expected = torch.nn.functional.binary_cross_entropy(torch.full((3, 4), 0.2), true[0, 0, :3])
    assert CastShadows()({"visibility": 0.2 * shading}, guidance)[0] == pytest.approx(
        expected.item(), rel=0.01
    )
    assert ReliefError()(ours + 5, ours * 0, None).tolist() == pytest.approx([0.5, 0])
