import math

import numpy as np
import pytest
import torch
from scipy import ndimage, signal
from scipy.special import sph_harm_y
from support import blotches, sphere
from torch.nn import functional as F

from relightlab import physics
from relightlab.nn import filter_full, filter_valid, gaussian_blur, resample
from relightlab.physics import Lighting, direction, fibonacci_sphere, horizon
from relightlab_datasets.diligent import Diligent


def random_lighting(lamps, seed=0):
    generator = torch.Generator().manual_seed(seed)
    directions = F.normalize(torch.randn(1, lamps, 3, generator=generator), dim=-1)
    return Lighting(directions, torch.rand(1, lamps, 3, generator=generator))


def test_azimuth_grows_to_the_right_and_elevation_upward():
    assert torch.allclose(direction(0, 0), torch.tensor([0.0, 0, 1]))
    assert torch.allclose(direction(90, 0), torch.tensor([1.0, 0, 0]), atol=1e-6)
    assert torch.allclose(direction(0, 90), torch.tensor([0.0, 1, 0]), atol=1e-6)
    assert [round(float(angle), 3) for angle in physics.angles(3 * direction(-130, 20))] == [-130, 20]


@pytest.mark.parametrize("phase", [0, 30, 90, 135])
def test_a_shaded_sphere_follows_lamberts_phase_law(phase):
    normals, mask = sphere(400, 400)
    shading = physics.lambert(normals[None], 2 * direction(phase, 0)[None])[0]
    a = math.radians(phase)
    expected = 2 * (2 / 3) * (math.sin(a) + (math.pi - a) * math.cos(a)) / math.pi
    assert float((shading * mask).sum() / mask.sum()) == pytest.approx(expected, abs=2e-3)


def test_the_brightest_point_of_a_sphere_is_on_the_lamps_side():
    normals, mask = sphere(101, 101, radius=1)
    row, column = divmod(int((physics.lambert(normals[None], direction(30, 30)[None]) * mask).argmax()), 101)
    assert (row, column) == (25, 72)  # 50 − 50.5·sin 30°, and 50 + 50.5·sin 30°·cos 30°


def test_harmonics_are_scipys():
    directions = random_lighting(50).directions[0].double()
    polar, around = directions[:, 2].acos().numpy(), torch.atan2(directions[:, 1], directions[:, 0]).numpy()
    columns = []
    for degree in range(3):
        for order in range(-degree, degree + 1):
            value = sph_harm_y(degree, abs(order), polar, around) * (
                math.sqrt(2) * (-1) ** order if order else 1
            )
            columns.append(value.imag if order < 0 else value.real)
    assert np.allclose(physics.harmonic_basis(directions), np.stack(columns, 1), atol=1e-5)


def test_harmonic_shading_is_the_integral_over_a_smooth_environment():
    def radiance(w):
        return 2 + w[..., 0] - 0.5 * w[..., 1] * w[..., 2] + w[..., 2] ** 2

    envmap = radiance(physics.envmap_directions(64, 128)).expand(1, 3, -1, -1)
    normals = random_lighting(12).directions[0]
    shading = physics.harmonic_shading(normals.T[None, :, None], physics.envmap_to_harmonics(envmap))[0, 0, 0]
    index = torch.arange(100_000) + 0.5  # a Fibonacci lattice, which shares nothing with the map's grid
    z, turn = 1 - 2 * index / len(index), index.double() * math.pi * (3 - math.sqrt(5))
    rays = torch.stack(
        [(1 - z * z).sqrt() * turn.cos().float(), (1 - z * z).sqrt() * turn.sin().float(), z], 1
    )
    integral = 4 * ((normals @ rays.T).clamp(min=0) * radiance(rays)).mean(1)
    assert torch.allclose(shading, integral, atol=3e-3)


def test_a_uniform_map_shows_the_albedo():
    lamps = physics.envmap_to_lighting(torch.ones(1, 3, 32, 64))
    shading = (random_lighting(20).directions[0] @ lamps.directions[0].T).clamp(min=0) @ lamps.weights[0]
    assert torch.allclose(shading, torch.ones(20, 3), atol=3e-3)


@pytest.mark.parametrize(
    ("light", "rows", "columns"),
    [((90, 0), [7, 8], [23, 24]), ((180, 0), [7, 8], [15, 16]), ((0, 45), [3, 4], [0, 31])],
)
def test_a_lamp_lands_where_the_docs_say(light, rows, columns):
    envmap = physics.lighting_to_envmap(Lighting.from_vector(direction(*light)[None]))[0, 0]
    assert (envmap > 0.01).nonzero().tolist() == [[row, column] for row in rows for column in columns]


def test_conversions_keep_the_light():
    lamps = random_lighting(7)
    envmap, harmonics = physics.lighting_to_envmap(lamps, (64, 128)), physics.lighting_to_harmonics(lamps)
    assert torch.allclose(physics.envmap_to_lighting(envmap).weights.sum(1), lamps.weights.sum(1), atol=1e-4)
    assert torch.allclose(physics.envmap_to_harmonics(envmap), harmonics, atol=0.01)
    again = physics.lighting_to_harmonics(physics.harmonics_to_lighting(harmonics, (64, 128)))
    assert torch.allclose(again, harmonics, atol=0.01)


def test_robust_stereo_sees_through_shadows_highlights_and_clipping():
    normals, _ = sphere(24, 24, radius=1.6)
    albedo = blotches(24, 24, 0) * torch.tensor([1.3, 1.0, 0.8])[:, None, None]
    lights = 1.4 * random_lighting(64).directions[0]
    images = albedo * physics.lambert(normals, lights)
    chance = torch.rand(64, 1, 24, 24, generator=torch.Generator().manual_seed(1))
    images = (images * (chance > 0.1) + 0.5 * (chance > 0.92) * (images > 0)).clamp(max=1)
    fitted_albedo, fitted = physics.photometric_stereo(images, lights)
    assert physics.angular_error(fitted, normals).mean() < 0.5
    assert (fitted_albedo - albedo).abs().mean() < 0.005
    assert (
        physics.angular_error(physics.photometric_stereo(images, lights, "least_squares")[1], normals).mean()
        > 5
    )


def test_an_unlit_pixel_is_black_and_faces_the_camera():
    albedo, normals = physics.photometric_stereo(torch.zeros(5, 3, 2, 2), random_lighting(5).directions[0])
    assert not albedo.any()
    assert normals[:, 0, 0].tolist() == [0, 0, 1]


@pytest.mark.parametrize(("name", "published", "bound"), [("ball", 4.10, 3.0), ("reading", 19.80, 14.0)])
def test_stereo_on_diligent(real_data, name, published, bound):
    dataset = Diligent(Diligent.Config(root=real_data / "diligent" / f"{name}PNG"))
    frames = dataset.load(dataset.captures()[0])
    inside = frames.mask[0] > 0

    def error(*method):
        _, normals = physics.photometric_stereo(frames.images[..., inside, None], frames.lights, *method)
        return float(physics.angular_error(normals, frames.truth["normals"][:, inside, None]).mean())

    assert error("least_squares") == pytest.approx(published, abs=0.03)
    assert error() < bound


def test_a_fibonacci_sphere_is_even_and_starts_at_the_camera():
    points = fibonacci_sphere(200)
    assert torch.allclose(points.T @ points / 200, torch.eye(3) / 3, atol=0.005)
    nearest = torch.cdist(points, points).topk(2, largest=False).values[:, 1]
    assert nearest.max() < 1.25 * nearest.min() and points[0, 2] > 0.99


@pytest.mark.parametrize("mode", ["area", "bilinear", "bicubic"])
@pytest.mark.parametrize("size", [(150, 33), (7, 260), (45, 70)])
def test_resampling_gives_what_torch_does(mode, size):
    pictures = torch.rand(2, 3, 90, 140)
    expected = F.interpolate(pictures, size, mode=mode)
    assert torch.allclose(resample(pictures, size, mode), expected, atol=5e-5)


@pytest.mark.parametrize(("size", "sigma"), [((40, 200), 1.2), ((130, 3), 8.0)])
def test_a_blur_gives_what_scipy_does(size, sigma):
    pictures = torch.rand(2, 3, *size)
    expected = ndimage.gaussian_filter(pictures, sigma, mode="nearest", truncate=2.5, axes=(2, 3))
    assert torch.allclose(gaussian_blur(pictures, sigma), torch.from_numpy(expected), atol=1e-5)


@pytest.mark.parametrize(("filtered", "mode"), [(filter_valid, "valid"), (filter_full, "full")])
def test_a_window_filters_as_scipy_correlates(filtered, mode):
    image, window = torch.rand(70, 150), (0.5, -1.0, 2.0, 0.25)
    expected = signal.correlate2d(image, np.outer(window, window), mode)
    assert np.allclose(filtered(image[None, None], window)[0, 0], expected, atol=1e-5)


@pytest.mark.parametrize("roughness", [0.1, 0.6])
def test_the_microfacets_of_ggx_project_to_unit_area(roughness):
    cosines_squared = (np.arange(100_000) + 0.5) / 100_000  # cos θ dω = π d(cos² θ)
    assert physics.ggx(cosines_squared, np.array(roughness)).mean() == pytest.approx(1, abs=1e-4)


def test_a_disc_inflates_to_a_hemisphere_and_a_full_matte_stays_flat():
    distance = physics.pixel_grid(torch.empty(1, 1, 200, 200)).norm(dim=0, keepdim=True) / 2
    height = physics.inflate((distance < 0.4).float(), 0.4)
    assert (height - (0.4**2 - distance**2).clamp(min=0).sqrt())[distance < 0.35].abs().max() < 0.01
    assert not height[distance > 0.4].any() and (physics.inflate(torch.ones(1, 4, 4), 0.5) == 0.5).all()


def test_a_blur_that_first_ran_in_inference_mode_passes_a_gradient():
    pictures = torch.rand(1, 1, 19, 23, requires_grad=True)
    with torch.inference_mode():
        gaussian_blur(pictures.detach(), 0.77)
    gaussian_blur(pictures, 0.77).sum().backward()
    assert pictures.grad.sum() == pytest.approx(19 * 23)


@pytest.mark.parametrize("with_gradient", [False, True])
def test_the_horizon_is_the_steepest_rise_that_scipy_samples(with_gradient):
    relief = gaussian_blur(torch.rand(3, 1, 30, 44), 1.0).requires_grad_(with_gradient)
    lights = torch.tensor([[2.0, 1, 1], [-0.3, -1, -0.5], [0, 0, 1]])
    found = horizon(relief, lights, 11, 0.02, 0.7).detach()
    for heights, (x, y), angles in zip(
        relief.detach(), F.normalize(lights[:, :2]).tolist(), found, strict=True
    ):
        rises = [
            (
                ndimage.shift(heights[0], (30 * reach * y, -30 * reach * x), order=1, mode="nearest")
                - heights.numpy()
            )
            / reach
            for reach in np.geomspace(0.02, 0.7, 11)
        ]
        assert angles.numpy() == pytest.approx(np.arctan(np.max(rises, axis=0)), abs=1e-4)
