"""Environment maps as lamps, against closed forms on a Lambertian sphere."""

import math

import pytest
import torch

import relightlab
from relightlab.errors import RelightError
from relightlab.imaging.envmaps import DEFAULT_LAMPS
from relightlab.imaging.images import write_image
from relightlab.photos.envmaps import envmap_lighting, neutral_exposure, read_envmap, turned
from relightlab.physics import Lighting, direction
from relightlab.physics.envmaps import envmap_directions, envmap_to_lighting, random_envmap

NORMALS = envmap_directions(24, 48).reshape(-1, 3)
BOTH_WAYS = pytest.mark.parametrize(("lamps", "tolerance"), [(None, 0.002), (DEFAULT_LAMPS, 0.02)])


def sphere(lighting):
    """(N, 3): a white Lambertian sphere, seen from all sides."""
    return (NORMALS @ lighting.directions[0].T).clamp(min=0) @ lighting.weights[0]


def psnr(picture, reference):
    white = reference.quantile(0.99)
    return -10 * ((picture / white).clamp(max=1) - (reference / white).clamp(max=1)).square().mean().log10()


def one_pixel(height, row, column):
    """A map whose one pixel is a lamp of intensity 1, and that lamp's azimuth and elevation."""
    top, bottom = (math.cos(math.pi * edge / height) for edge in (row, row + 1))
    envmap = torch.zeros(3, height, 2 * height)
    envmap[:, row, column] = height / (top - bottom)
    return envmap, -180 * (column + 0.5) / height, 90 - 180 * (row + 0.5) / height


@pytest.fixture(scope="module")
def model(trained):
    return relightlab.load(trained.path)


@pytest.fixture(scope="module")
def photo():
    return torch.rand(1, 3, 32, 32, generator=torch.Generator().manual_seed(0))


@BOTH_WAYS
@pytest.mark.parametrize("height", [1, 16, 32, 75])
def test_a_uniform_map_shows_a_lambertian_sphere_as_its_albedo(height, lamps, tolerance):
    colour = torch.tensor([0.5, 1.0, 2.0])
    lighting = envmap_lighting(colour[:, None, None].expand(3, height, 2 * height), lamps=lamps)
    assert (sphere(lighting) / colour - 1).abs().max() < tolerance


@BOTH_WAYS
def test_a_sky_over_black_ground_gives_the_closed_form(lamps, tolerance):
    envmap = torch.zeros(3, 64, 128)
    envmap[:, :32] = 1
    assert (sphere(envmap_lighting(envmap, lamps=lamps)) - (1 + NORMALS[:, 1:2]) / 2).abs().max() < tolerance


@pytest.mark.parametrize(("height", "lamps"), [(32, None), (32, 64), (100, 64), (512, 64)])
def test_one_bright_pixel_is_that_light(model, photo, height, lamps):
    envmap, azimuth, elevation = one_pixel(height, height // 3, height * 7 // 4)
    relit = model.relight(photo, envmap_lighting(envmap, lamps=lamps))
    assert relit.mean() > 0.01
    assert torch.allclose(relit, model.relight(photo, direction(azimuth, elevation)), atol=1e-4)


@pytest.mark.parametrize(
    ("across", "down", "rotation", "expected"),
    [
        (0.75, 0.5, 0, (1, 0, 0)),
        (0.25, 0.5, 0, (-1, 0, 0)),
        (0.5, 0.5, 0, (0, 0, -1)),
        (0.0, 0.5, 0, (0, 0, 1)),
        (0.3, 0.0, 0, (0, 1, 0)),
        (0.0, 0.5, 90, (1, 0, 0)),
        (0.75, 0.5, -90, (0, 0, 1)),
    ],
)
def test_the_axes_are_as_drawn(across, down, rotation, expected):
    envmap, _, _ = one_pixel(128, int(down * 128), int(across * 256))
    light = envmap_lighting(envmap, rotation).to_vector()[0]
    assert light.tolist() == pytest.approx(expected, abs=0.02)


def test_two_lights_give_the_sum_of_each(model, photo):
    red = one_pixel(32, 12, 5)[0] * torch.tensor([1, 0.2, 0])[:, None, None]
    blue = one_pixel(32, 18, 55)[0] * torch.tensor([0, 0.5, 2])[:, None, None]
    first, second, both = (model.relight(photo, envmap_lighting(each)) for each in (red, blue, red + blue))
    assert min(first.mean(), second.mean()) > 0.005
    assert torch.allclose(both, first + second, atol=1e-5)


def test_rotation_rolls_the_map_and_a_stop_doubles_it():
    envmap = random_envmap(torch.Generator().manual_seed(1))[0]
    rolled = envmap_lighting(4 * envmap.roll(-4, dims=2), lamps=None)
    assert torch.allclose(sphere(envmap_lighting(envmap, 45, 2, lamps=None)), sphere(rolled), atol=1e-4)


def test_a_turning_map_keeps_its_lamps():
    envmap = random_envmap(torch.Generator().manual_seed(2))[0]
    still = envmap_lighting(envmap)
    for rotation in (1, 100, 360):
        lighting = envmap_lighting(envmap, rotation)
        assert torch.equal(lighting.weights, still.weights)
        assert torch.allclose(turned(lighting, -rotation).directions, still.directions, atol=1e-6)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("strength", [1e-20, 1.0, 1e20])
def test_few_lamps_keep_the_energy_the_sun_and_the_picture(seed, strength):
    generator = torch.Generator().manual_seed(seed)
    sky = random_envmap(generator)[0].repeat_interleave(5, 1).repeat_interleave(5, 2)
    sun, azimuth, elevation = one_pixel(80, *torch.randint(80, (2,), generator=generator).tolist())
    envmap = (sky + 3 * sun) * strength
    few, every = envmap_lighting(envmap), envmap_to_lighting(envmap[None])
    assert few.weights.shape == (1, DEFAULT_LAMPS, 3)
    assert torch.allclose(few.weights.sum(1), every.weights.sum(1), rtol=1e-4, atol=0)
    brightest = few.directions[0, few.weights[0].sum(1).argmax()]
    assert brightest @ direction(azimuth, elevation) > math.cos(math.radians(0.5))
    assert psnr(sphere(few), sphere(every)) > 45


@pytest.mark.parametrize("lamps", [1, 2, 5000])
def test_any_number_of_lamps_keeps_the_energy(lamps):
    lighting = envmap_lighting(torch.ones(3, 32, 64), lamps=lamps)
    assert lighting.weights.shape[1] == min(lamps, 2048)
    assert lighting.weights.sum(1)[0].tolist() == pytest.approx([4, 4, 4], rel=1e-4)
    assert torch.allclose(lighting.directions.norm(dim=-1), torch.tensor(1.0))


def test_a_black_map_gives_a_black_picture(model, photo):
    lighting = envmap_lighting(torch.zeros(3, 64, 128))
    assert not model.relight(photo, lighting).any()
    assert neutral_exposure(lighting) == 0


def test_the_neutral_exposure_undoes_a_maps_strength():
    assert neutral_exposure(envmap_lighting(torch.full((3, 8, 16), 8.0))) == pytest.approx(-3, abs=0.03)
    assert neutral_exposure(Lighting.from_vector(direction(30, 10)[None] / 4)) == pytest.approx(2, abs=0.03)


@pytest.mark.parametrize("suffix", [".exr", ".hdr"])
def test_files_keep_their_peaks_and_lose_negative_pixels(tmp_path, suffix):
    envmap = torch.full((3, 8, 16), 0.25)
    envmap[:, 2, 12], envmap[:, 5, 3] = 6000, -0.01
    write_image(tmp_path / f"map{suffix}", envmap)
    assert torch.allclose(read_envmap(tmp_path / f"map{suffix}"), envmap.clamp(min=0), rtol=0.01)


def test_bad_maps_and_settings_are_refused(tmp_path):
    write_image(tmp_path / "ball.exr", torch.ones(3, 16, 16))
    with pytest.raises(RelightError, match=r"ball\.exr is 16×16.*latitude-longitude"):
        read_envmap(tmp_path / "ball.exr")
    good = torch.ones(3, 8, 16)
    for envmap, settings, message in [
        (good[None], {}, r"\(3, H, W\)"),
        (good * math.nan, {}, "NaN"),
        (good, {"lamps": 0}, "at least one light"),
        (good, {"rotation": math.inf}, "rotation"),
        (good, {"exposure": 5000}, "stops"),
    ]:
        with pytest.raises(RelightError, match=message):
            envmap_lighting(envmap, **settings)


def test_real_maps_on_a_sphere(real_data):
    files = sorted((real_data / "envmaps").glob("*.[eh][xd]r"))
    assert files
    for envmap in map(read_envmap, files):
        few, reference = envmap_lighting(envmap), envmap_lighting(envmap, lamps=None)
        assert psnr(sphere(few), sphere(reference)) > 40
