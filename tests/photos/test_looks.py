"""Copied and even light, strength, backdrops, and the device."""

# ruff: noqa: F811  (tests name the imported fixtures)

import pytest
import torch
from PIL import Image
from test_faces import linear
from test_groups import model  # noqa: F401
from test_photos import SKIN, astronaut, dome, error, freckled, on_dome, plaster_run, relight  # noqa: F401
from torch.utils._pytree import tree_leaves, tree_map_only

import relightlab
from relightlab import Model, Portrait, RelightError
from relightlab.data import read_image, write_image
from relightlab.photos.envmaps import envmap_lighting, envmap_view
from relightlab.physics import angles, direction
from relightlab.utils.distributed import choose_device
from relightlab_stage import VariedStage

FACE = (..., slice(40, 82), slice(46, 81))


def degrees_between(lighting, light):
    return float(torch.cosine_similarity(lighting.to_vector()[0], light, dim=0).clamp(max=1).acos().rad2deg())


def test_a_copied_light_is_in_the_pictures_frame_and_owes_nothing_to_the_skin():
    stage = VariedStage(VariedStage.Config(seed=7, subjects=3, lights=8, turned=0, occluders=0))
    frames = stage.load(stage.captures()[0])
    index = (frames.lights[:, 2] / frames.lights.norm(dim=1) - 0.65).abs().argmin()
    photo, (x, y, z) = frames.images[index] + 0.2 * (1 - frames.mask), frames.lights[index]
    found = relightlab.light_of(photo)
    assert degrees_between(found, torch.stack([x, y, z])) < 15
    assert degrees_between(relightlab.light_of(photo.rot90(1, (1, 2))), torch.stack([-y, x, z])) < 15
    darker = relightlab.light_of(photo * torch.tensor([0.4, 0.3, 0.2])[:, None, None])
    for lighting in (found, darker):
        assert lighting.to_vector().norm() == pytest.approx(1, abs=0.1)
        assert torch.equal(lighting.weights[..., 0], lighting.weights[..., 2])


def test_the_lamps_of_yale_b_are_found_within_15_degrees(real_data):
    for subject, azimuth, elevation in ((4, 50, 0), (20, -35, 40), (31, 20, 10), (20, -60, 20), (31, 0, 45)):
        name = f"yaleB{subject:02d}/yaleB{subject:02d}_P00A{azimuth:+04d}E{elevation:+03d}.pgm"
        found = relightlab.light_of(
            real_data / "CroppedYale" / name, box=(-8, -8, 184, 184), encoding="linear"
        )
        assert degrees_between(found, direction(-azimuth, elevation)) < 15, name


def test_the_command_copies_a_light_and_never_overwrites_the_reference(relight, model):
    write_image("lit.png", Portrait(model, "face.png").relight(direction(-50, 20)), signed=True)
    assert error(on_dome(relight, "--like lit.png"), freckled(direction(-50, 20))) < 0.25
    assert "never overwritten" in relight("face.png --like lit.png -o lit.png")[2]
    assert "No face was found in dome.exr" in relight("face.png --like dome.exr -o out.png")[2]


def test_even_light_is_a_uniform_environments_without_a_render(model, monkeypatch):
    photo = linear(astronaut())
    photo[:, :, :60] *= 0.3
    portrait, lamp = Portrait(model, photo), direction(50, 10)
    uniform, lit = portrait.relight(envmap_lighting(torch.ones(3, 8, 16), lamps=24)), portrait.relight(lamp)
    both = portrait.relight(lamp, even=0.5)
    monkeypatch.setattr(Model, "render", None)
    even = portrait.relight(even=1)
    first, second, third = (each[FACE] / each[FACE].mean() for each in (even, uniform, photo))
    assert (first - second).abs().mean() < 0.3 * (third - second).abs().mean()
    assert torch.allclose(both, lit + 0.5 * even, atol=1e-4)


def test_even_light_shows_any_models_albedo_and_strength_blends(relight):
    photo = read_image("dome.exr")
    assert error(on_dome(relight, "--even"), photo / dome(128)[2]) < 0.06
    full, part = on_dome(relight, "--light 60,0"), on_dome(relight, "--light 60,0 --strength 0.25")
    assert torch.allclose(part, 0.75 * photo + 0.25 * full, atol=1e-5)


def test_a_backdrop_covers_the_frame_behind_the_mask(relight):
    mask = torch.zeros(3, 128, 128)
    mask[:, 20:, 20:108] = 1
    write_image("mask.png", mask)
    stripes = Image.new("RGB", (400, 100), "red")
    stripes.paste("lime", (150, 0, 200, 100))
    stripes.paste("blue", (200, 0, 250, 100))
    stripes.save("stripes.png")
    plain, result = (
        on_dome(relight, f"--light 50,0 --mask mask.png {more}") for more in ("", "--backdrop stripes.png")
    )
    assert torch.allclose(result * mask, plain * mask)
    assert result[:, 5, [2, 60, 68, 125]].T.round().tolist() == [[0, 1, 0], [0, 1, 0], [0, 0, 1], [0, 0, 1]]

    envmap = torch.full((3, 8, 16), 0.25)
    envmap[0, :, 10:14] = 0.5  # to the picture's right
    write_image("sky.exr", envmap)
    for rotation, red in ((0, 0.5), (90, 1)):
        options = f"--envmap sky.exr --exposure 1 --rotation {rotation} --mask mask.png --backdrop envmap"
        assert on_dome(relight, options)[:, 10, 64].tolist() == pytest.approx([red, 0.5, 0.5], abs=0.02)


@pytest.mark.parametrize("rotation", [0, 20, 170])
def test_a_sun_in_the_backdrop_stands_where_its_light_comes_from(rotation):
    envmap = torch.zeros(3, 64, 128)
    envmap[:, 28, (70 + rotation * 128 // 360) % 128] = 100
    view = envmap_view(envmap, (60, 90), rotation)[0]
    row, column = divmod(int(view.argmax()), 90)
    focal = 45 / torch.tensor(32.5).deg2rad().tan()
    seen = angles(torch.tensor([column - 44.5, 29.5 - row, -focal]))
    lamp = angles(envmap_lighting(envmap, rotation).to_vector()[0])
    assert torch.allclose(torch.stack(seen), torch.stack(lamp), atol=1)


def test_mistakes_in_these_options_are_named(relight, tmp_path):
    for options, message in {
        "--strength 1.5": "--strength runs from 0",
        "--strength nan": "--strength runs from 0",
        "--backdrop envmap": "with --envmap FILE",
        "--backdrop gone.jpg": "gone.jpg does not exist",
        "--backdrop dome.exr --background black": "without --background",
        "--like gone.jpg": "gone.jpg does not exist",
        "--face 2": "no face 2 in face.png, which has 1 face",
        "--device cuda:99": "no device `cuda:99`",
    }.items():
        status, _, err = relight(f"face.png --even {options} -o out.png")
        assert status == 1 and message in err and not (tmp_path / "out.png").exists(), options


def test_a_run_goes_to_the_gpu_unless_told_otherwise(relight, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    moves = []
    monkeypatch.setattr(Model, "to", lambda model, *device, **_: moves.extend(map(str, device)) or model)
    write_image("all.png", torch.ones(3, 1, 1))
    for option in ("", "--device cpu", "--device cuda:1"):
        on_dome(relight, f"--light 0,0 --mask all.png {option}")
    assert moves == ["cuda", "cpu", "cuda:1"]
    with pytest.raises(RelightError, match="cuda:0 cuda:1"):
        choose_device("cuda:2")


class Remote(torch.Tensor):
    """Behaves as a GPU's tensor does: it meets no tensor of the CPU but a scalar, and leaves only by `cpu`."""

    @classmethod
    def __torch_function__(cls, function, types, args=(), kwargs=None):
        local = [each for each in tree_leaves((args, kwargs)) if type(each) is torch.Tensor and each.dim()]
        assert not local and function not in (torch.Tensor.numpy, torch.Tensor.__array__), function
        result = super().__torch_function__(function, types, args, kwargs)
        return result.as_subclass(torch.Tensor) if function is torch.Tensor.cpu else result


def test_nothing_on_the_models_device_meets_the_photo(model, tmp_path, monkeypatch):
    def remote(method):
        def call(*arguments):
            result = method(*tree_map_only(Remote, Remote.cpu, arguments))
            return tree_map_only(torch.Tensor, lambda each: each.as_subclass(Remote), result)

        return call

    for name in ("encode", "render", "one_light_frames"):
        monkeypatch.setattr(Model, name, remote(getattr(Model, name)))
    astronaut().save(photo := tmp_path / "face.png")
    by_ratio = relightlab.load("pretrained:portrait", ["photo.upsampler.type=ratio"])
    by_ratio.encoder.takes_light_out = False
    for each, options in ((model, {"like": photo, "even": True}), (by_ratio, {"lights": ["50,0"]})):
        files = relightlab.relight(
            each, photo, tmp_path / "a.png", layers=tmp_path, layer_format="png", **options
        )
        assert read_image(files[0])[FACE].mean() > 0.5 * SKIN.mean()
