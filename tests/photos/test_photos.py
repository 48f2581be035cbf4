"""Relighting photos, mostly with a model whose right answer is known: a plaster dome. This file is its plugin."""

import io
import json
import shutil

import numpy as np
import pytest
import skimage.data
import torch
import trimesh
from PIL import Image, ImageCms
from skimage.metrics import structural_similarity
from test_colour import ADOBE_PROFILE, SRGB_PROFILE, heic, png
from torch.nn import functional as F

import relightlab
from relightlab import Model, Portrait, RelightError, Renderer
from relightlab.config.experiment import load_experiment
from relightlab.data import read_image, write_image
from relightlab.data.faces import find_face
from relightlab.physics import direction, lambert, unit
from relightlab.registry import Registry
from relightlab.runs.folder import Run

PLASTER = 0.4
SKIN = torch.tensor([0.36, 0.2, 0.12])[:, None, None]
#: With this box, the model's crop is the whole of a 128 px photo.
BOX = (32, 32, 64, 64)
MIDDLE = (..., slice(24, 104), slice(24, 104))


def dome(size):
    y, x = torch.meshgrid(*[(torch.arange(size) + 0.5) * 2 / size - 1] * 2, indexing="ij")
    return unit(torch.stack([1.5 * x, -1.5 * y, torch.ones_like(x)]))


class Plaster(Renderer):
    """A plain grey dome, whatever the photo: all colour and detail in a result must come from the photo."""

    name = "plaster"
    needs = ("source_image", "target_light")
    gives = {"albedo": 3, "normals": 3, "image": 3}

    def forward(self, layers):
        photos = layers["source_image"]
        albedo, normals = torch.full_like(photos, PLASTER), dome(photos.shape[2]).expand_as(photos)
        return {
            "albedo": albedo,
            "normals": normals,
            "image": albedo * lambert(normals, layers["target_light"]),
        }


@relightlab.hookimpl
def relightlab_components():
    return [Plaster]


@pytest.fixture(scope="module")
def plaster_run(trained, tmp_path_factory):
    look = {"aspect": 1, "face": [0, 0, 0.5], "colour": [PLASTER] * 3, "grey": False, "cut_out": False}
    config = trained.config | {"model": {"renderer": {"type": "plaster"}, "source_light": False}}
    record = trained.record | {"components": {}, "appearance": look}
    with Run.creating(tmp_path_factory.mktemp("runs") / "plaster", config, record) as run:
        run.save_weights({})
    shutil.copy(trained.path / "results.json", run.path)
    return run.path


@pytest.fixture(scope="module")
def plaster(plaster_run):
    return relightlab.load(plaster_run, plugins=[__file__])


@pytest.fixture
def relight(cli, plaster_run, tmp_path, monkeypatch):
    """The command with that model, in a folder that holds face.png and dome.exr."""
    monkeypatch.chdir(tmp_path)
    astronaut().save("face.png")
    write_image("dome.exr", freckled(direction(0, 0)))
    return lambda line: cli("relight", plaster_run, "--plugin", __file__, *line.split())


def astronaut():
    """128 × 144 pixels. Her eyes are at (54, 50) and (75, 51), and her mouth is at (64, 72)."""
    return Image.fromarray(skimage.data.astronaut()[:288, 96:352]).reduce(2)


def freckled(light):
    """The dome at four times the model's size, in the colour of skin, with freckles of one pixel."""
    freckles = 0.8 + 0.4 * torch.rand(1, 128, 128, generator=torch.Generator().manual_seed(0))
    return SKIN * freckles * lambert(dome(128), light)


def on_dome(relight, options, photo="dome.exr"):
    status, _, err = relight(f"{photo} --box 32,32,64,64 {options} --force -o result.exr")
    assert status == 0, err
    return read_image("result.exr")


def error(picture, truth):
    return float((picture - truth)[MIDDLE].abs().mean() / truth[MIDDLE].mean())


@pytest.mark.parametrize("angles", [(0, 0), (50, 0), (-50, 0), (0, 50), (20, -50)])
def test_a_freckled_dome_keeps_its_colour_and_detail_under_a_new_light(plaster, angles):
    light = direction(*angles)
    portrait = Portrait(plaster, freckled(direction(0, 0)), box=BOX, mask=torch.ones(1, 128, 128))
    relit, truth = portrait.relight(light), freckled(light)
    assert error(relit, truth) < 0.05
    enlarged = F.interpolate(portrait.layers(light)["image"], 128, mode="bicubic")[0]
    carried, plain = (
        1 - structural_similarity(each.numpy(), truth.numpy(), channel_axis=0, data_range=1)
        for each in (relit, enlarged)
    )
    assert carried < plain / 2


@pytest.mark.parametrize("told", [False, True])
def test_the_models_own_pixels_fill_the_photos_shadow(plaster, told):
    source, target, shadow = direction(75, 0), direction(-40, 0), (..., slice(48, 80), slice(24, 40))
    photo = freckled(source)
    assert not photo[shadow].any()
    portrait = Portrait(
        plaster, photo, box=BOX, mask=torch.ones(1, 128, 128), source=source if told else None
    )
    colours = (picture[shadow].mean((1, 2)) for picture in (portrait.relight(target), freckled(target)))
    assert torch.allclose(*colours, rtol=0.2)


def test_two_lights_give_the_sum_of_each(trained, tmp_path):
    astronaut().save(tmp_path / "face.png")
    model, warm, cold = relightlab.load(trained.path), "50,10,0.8,orange", (-70, 30, 2, (0.1, 0.3, 1))

    def under(*lights):
        return read_image(
            *relightlab.relight(model, tmp_path / "face.png", tmp_path / "a.exr", lights=lights)
        )

    first, second = under(warm), under(cold)
    assert min(first.mean(), second.mean()) > 0.01
    assert torch.allclose(under(warm, cold), first + second, atol=1e-5)


def test_a_lamps_intensity_and_srgb_colour_scale_the_result(relight):
    white, coloured = on_dome(relight, "--light -30,20"), on_dome(relight, "--light -30,20,2,#ff8000")
    assert torch.allclose(coloured, white * torch.tensor([2, 2 * 0.21586, 0])[:, None, None], atol=1e-4)


def test_a_map_with_one_bright_pixel_is_that_lamp_and_turns(relight):
    envmap = torch.zeros(3, 32, 64)
    envmap[:, 15, 55] = 3000  # 360° × 8.5 / 64 from the right edge
    write_image("sun.exr", envmap)
    for options, lamp in (("", 47.8125), ("--reference", 47.8125), ("--rotation -100", -52.1875)):
        assert (
            error(on_dome(relight, f"--envmap sun.exr {options}"), on_dome(relight, f"--light {lamp},2.8125"))
            < 0.01
        )
    dim, bright = (on_dome(relight, f"--envmap sun.exr --exposure {stops}") for stops in (-3, -2))
    assert torch.allclose(2 * dim, bright, atol=1e-5)


def test_exposure_scales_every_kind_of_light(relight):
    write_image("sky.exr", torch.full((3, 4, 8), 0.3))
    write_image("all.png", torch.ones(3, 8, 8))
    for light, neutral in (
        ("--light 40,0 --even", ""),
        ("--light 40,0 --envmap sky.exr --lamps 2", "--exposure 0"),
    ):
        plain, bright = (
            on_dome(relight, f"{light} --mask all.png {option}") for option in (neutral, "--exposure 1.5")
        )
        assert torch.allclose(2**1.5 * plain, bright, rtol=0.01, atol=1e-4), light


def test_a_cut_out_stays_one_in_a_gif(relight):
    cut_out = astronaut()
    cut_out.putalpha(Image.new("L", (88, 144), 255).crop((-20, 0, 108, 144)))
    cut_out.save("cut.png")
    assert relight("cut.png --box 40,35,48,48 --orbit --frames 2 -o orbit.gif")[0] == 0
    assert Image.open("orbit.gif").convert("RGBA").tobytes("raw", "A") == cut_out.tobytes("raw", "A")


def test_harmonics_light_with_the_positive_part_of_the_projection(relight):
    write_image("white.png", torch.ones(3, 128, 128))
    sky = torch.nn.functional.normalize(
        torch.randn(4000, 3, generator=torch.Generator().manual_seed(0)), dim=1
    )
    cosine = sky @ direction(90, 0)
    radiance = (1 + 3 * cosine + 2.5 * (3 * cosine**2 - 1)).clamp(min=0)  # Σ (2l + 1) · Pₗ, up to l = 2
    shading = (
        torch.einsum("chw,kc->hwk", dome(128), sky).clamp(min=0) @ radiance / (cosine.clamp(min=0) @ radiance)
    )
    truth = freckled(direction(0, 0)) / dome(128)[2] * shading
    soft, hard = (
        on_dome(relight, f"--light 90,0 --mask white.png {option}") for option in ("--harmonics", "")
    )
    terminator = (..., slice(40, 88), slice(60, 68))
    assert error(soft, truth) < 0.1
    assert 1.4 * hard[terminator].mean() < truth[terminator].mean() < 1.1 * soft[terminator].mean()


def test_no_flash_takes_the_ambient_light_away(relight):
    ambient = freckled(direction(-60, 30)) * torch.tensor([1, 0.7, 0.2])[:, None, None]
    write_image("ambient.exr", ambient)
    write_image("both.exr", ambient + read_image("dome.exr"))
    alone = on_dome(relight, "--light 40,0")
    assert error(on_dome(relight, "--light 40,0 --no-flash ambient.exr", "both.exr"), alone) < 1e-3
    assert error(on_dome(relight, "--light 40,0", "both.exr"), alone) > 0.2


def test_outside_a_mask_the_background_is_kept_blacked_or_relit(relight):
    mask = torch.zeros(3, 64, 64)  # at half the photo's size
    mask[:, 10:54, 10:54] = 1
    write_image("mask.png", mask)
    photo, edge = read_image("dome.exr"), (..., slice(0, 16))
    kept, black, relit = (
        on_dome(relight, f"--light 50,0,1,red --mask mask.png --background {choice}")
        for choice in ("auto", "black", "relight")
    )
    assert torch.equal(kept[edge], photo[edge]) and not black[edge].any()
    assert relit[0][edge].all() and not relit[1:].any()
    assert error(kept[:1], freckled(direction(50, 0))[:1]) < 0.05


def test_the_face_is_found_at_any_size_and_exposure_and_the_mask_follows_it(plaster, tmp_path):
    for scale, exposure in ((1, 1), (5, 0.1)):
        astronaut().resize((128 * scale, 144 * scale)).save(tmp_path / "face.png")
        face = find_face(read_image(tmp_path / "face.png") * exposure).box.scaled(1 / scale, 1 / scale)
        assert face.centre == pytest.approx((64, 58), abs=5) and 40 < face.side < 60
    mask = Portrait(plaster, tmp_path / "face.png", longest_side=144).mask[0]
    assert mask[45:75, 52:76].min() > 0.95 and mask[125:, 50:80].min() > 0.95
    assert mask[:50, :12].max() < 0.05 and mask[:50, -12:].max() < 0.05


def test_all_eight_exif_orientations_give_the_same_result(relight):
    turn = Image.Transpose
    stored = (turn.FLIP_LEFT_RIGHT, turn.ROTATE_180, turn.FLIP_TOP_BOTTOM, turn.TRANSPOSE)
    stored += (turn.ROTATE_90, turn.TRANSVERSE, turn.ROTATE_270)
    assert relight("face.png --light 60,0 -o upright.png")[0] == 0
    for orientation, change in enumerate((None, *stored), start=1):
        exif = Image.Exif()
        exif[0x0112] = orientation
        (astronaut() if change is None else astronaut().transpose(change)).save("turned.tif", exif=exif)
        assert relight("turned.tif --light 60,0 --force -o result.png")[:2] == (0, "result.png\n")
        assert np.array_equal(Image.open("result.png"), Image.open("upright.png")), orientation
        assert Image.open("result.png").getexif().get(0x0112, 1) == 1


def test_grey_stays_grey_and_alpha_and_the_profile_are_kept(relight):
    astronaut().convert("L").save("grey.png")
    assert relight("grey.png --light 60,0 -o result.png")[0] == 0
    assert np.ptp(np.asarray(Image.open("result.png")), axis=2).max() <= 1
    cut_out, alpha = astronaut(), np.zeros((144, 128), np.uint8)
    alpha[10:, 25:105] = 255
    cut_out.putalpha(Image.fromarray(alpha))
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    cut_out.save("cut.png", icc_profile=profile)
    assert relight("cut.png --light 60,0 --force -o result.png")[0] == 0
    result = Image.open("result.png")
    assert np.array_equal(result.getchannel("A"), alpha) and result.info["icc_profile"] == profile
    assert np.array_equal(np.asarray(result)[:, :25], np.asarray(cut_out)[:, :25])


def test_layers_hold_their_own_values_or_show_them(relight, tmp_path):
    on_dome(relight, "--light 30,0 --layers exr")
    names = {path.name for path in (tmp_path / "exr").iterdir()}
    assert names == {
        "crop.json",
        *(f"{name}.exr" for name in ("source_image", "albedo", "normals", "image", "mask")),
    }
    assert torch.allclose(read_image("exr/normals.exr"), dome(32))
    assert torch.allclose(read_image("exr/albedo.exr"), SKIN, rtol=0.05)
    crop = json.loads((tmp_path / "exr/crop.json").read_text())
    assert list(crop["face"].values()) == list(BOX) and list(crop["crop"].values()) == [0, 0, 128, 128]
    on_dome(relight, "--light 30,0 --layers png --layer-format png")
    assert (
        np.abs(np.asarray(Image.open("png/normals.png")) - 127.5 * (dome(32) + 1).movedim(0, 2).numpy()).max()
        <= 1
    )


def test_a_method_with_a_mesh_writes_it_and_moves_the_camera(tmp_path):
    with torch.random.fork_rng():
        torch.manual_seed(0)
        field = Model(load_experiment("reflectance_field", [], Registry(), "smoke").model, 32).eval()
    astronaut().save(tmp_path / "face.png")
    drawn = []
    for azimuth in (-30, 30):
        folder = tmp_path / str(azimuth)
        files = relightlab.relight(
            field,
            tmp_path / "face.png",
            folder / "relit.exr",
            lights=["0,0"],
            view=(azimuth, 0),
            layers=folder,
        )
        assert set(files) == set(folder.iterdir())
        drawn.append(read_image(folder / "coverage.exr"))
        assert read_image(files[0]).shape == (3, 144, 128)
    left, right = drawn
    assert (left - right.flip(2)).abs().mean() < (left - right).abs().mean() / 2
    mesh = trimesh.load(folder / "mesh.obj")
    assert mesh.visual.material.image and 0.15 < mesh.extents[1] < 0.5
    relightlab.relight(field, tmp_path / "face.png", folder / "relit.exr", lights=["0,0"], layers=folder)
    texture = (folder / "mesh.texture.png").read_bytes()
    with pytest.raises(RelightError, match="never overwritten"):
        relightlab.relight(
            field,
            folder / "mesh.texture.png",
            tmp_path / "a.png",
            lights=["0,0"],
            box=(4, 4, 20, 20),
            layers=folder,
        )
    assert (folder / "mesh.texture.png").read_bytes() == texture


def test_a_bad_file_in_a_folder_is_named_and_the_rest_are_done(relight, tmp_path):
    (tmp_path / "in").mkdir()
    for name in ("a.jpg", "d.png", "e.ppm"):
        astronaut().save(f"in/{name}")
    (tmp_path / "in/b.jpg").write_bytes((tmp_path / "in/a.jpg").read_bytes()[:2000])
    Image.new("RGB", (64, 64), "teal").save("in/c.png")
    (tmp_path / "in/notes.txt").write_text("not a photo")
    status, _, err = relight("in --light 60,0 -o out")
    assert status == 1 and "2 of 5 files were not relit: b.jpg, c.png" in err
    assert "b.jpg is not a readable image" in err and "No face was found in in/c.png" in err
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == ["a.jpg", "d.png", "e.ppm.png"]
    relight("face.png --light 60,0 -o alone.png")
    assert np.array_equal(Image.open("out/d.png"), Image.open("alone.png"))


def files_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_no_input_is_overwritten(relight, tmp_path):
    (tmp_path / "link.png").symlink_to("face.png")
    (tmp_path / "twin.png").hardlink_to("face.png")
    shutil.copy("face.png", "mask.png")
    write_image("sky.exr", torch.ones(3, 8, 16))
    before = files_in(tmp_path)
    for line in (
        *(f"face.png -o {name}" for name in ("face.png", "link.png", "twin.png", "new/../face.png")),
        "face.png --mask mask.png -o mask.png",
        "face.png --no-flash mask.png -o mask.png",
        "face.png --envmap sky.exr -o sky.exr",
        "mask.png --layers . --layer-format png -o result.png",
    ):
        status, _, err = relight(f"{line} --light 60,0")
        assert status == 1 and "never overwritten" in err, line
    for out in (".", "new/.."):
        assert relight(f". --light 60,0 -o {out}")[0] == 1
    assert files_in(tmp_path) == before


def test_mistakes_are_named_and_write_nothing(relight, tmp_path):
    Image.new("L", (128, 144)).save("black.png")
    before = files_in(tmp_path)
    for line, message in {
        "gone.png --light 0,0": "gone.png does not exist",
        "black.png --light 0,0": "No face was found in black.png",
        "face.png": "Say which light",
        "face.png --light 30": "is not AZIMUTH,ELEVATION",
        "face.png --light 0,0,1,blurple": "is not AZIMUTH,ELEVATION",
        "face.png --light 0,nan": "an elevation within",
        "face.png --light 0,0 --rotation 5": "Add --envmap",
        "face.png --light 0,0 --exposure nan": "--exposure takes",
        "face.png --even --exposure 12": "Lower --exposure",
        "face.png --envmap face.png": "twice as wide",
        "face.png --orbit": "cannot hold a moving image",
        "face.png --light 0,0 --box 1,2,3": "--box takes",
        "face.png --light 0,0 --box 500,0,40,40": "does not lie in face.png",
        "face.png --light 0,0 --mask black.png": "black.png is all black",
        "face.png --light 0,0 --mask dome.exr": "Crop them alike",
        "face.png --light 0,0 --no-flash dome.exr": "same camera",
        "face.png --light 0,0 --no-flash face.png": "Swap the two shots",
        "face.png --light 0,0 --source 0,0,0": "intensity above 0",
        "face.png --light 0,0 --view 20,0": "keeps the photo's viewpoint",
    }.items():
        status, out, err = relight(f"{line} -o new/result.png")
        assert (status, out) == (1, "") and message in err, line
    assert files_in(tmp_path) == before


def test_real_portraits_are_found_and_lit_from_the_side_asked_for(plaster, real_data):
    files = sorted((real_data / "portraits").iterdir())
    assert files
    for path in files:
        portrait = Portrait(plaster, path)
        left, top, side, _ = map(round, portrait.box)
        for azimuth in (-60, 60):
            face = portrait.relight(direction(azimuth, 0))[:, top : top + side, left : left + side]
            halves = [half.mean() for half in face.chunk(2, dim=2)]
            assert halves[azimuth > 0] > 2 * halves[azimuth < 0]


@pytest.mark.parametrize("suffix", ["png", "jpg", "webp", "bmp", "tif", "exr", "hdr"])
def test_only_an_earlier_result_is_replaced_without_force(relight, tmp_path, suffix):
    out = tmp_path / f"out.{suffix}"
    write_image(out, SKIN.expand(3, 8, 8))
    write_image("all.png", torch.ones(3, 8, 8))
    original, line = out.read_bytes(), f"dome.exr --box 32,32,64,64 --mask all.png -o {out.name}"
    status, _, err = relight(f"{line} --light 60,0")
    assert status == 1 and "--force" in err and out.read_bytes() == original
    assert relight(f"{line} --light 60,0 --force")[0] == 0
    assert relight(f"{line} --light -60,0")[0] == 0
    assert error(read_image(out), freckled(direction(-60, 0))) < 0.15


def test_layers_and_folders_spare_other_files(relight, tmp_path):
    for name in ("in", "out", "capture"):
        (tmp_path / name).mkdir()
    shutil.copy("face.png", "in")
    shutil.copy("face.png", "out")
    write_image("capture/albedo.exr", SKIN.expand(3, 8, 8))
    before = files_in(tmp_path)
    for line, name in (("face.png --layers capture -o a.png", "albedo.exr"), ("in -o out", "face.png")):
        status, _, err = relight(f"{line} --light 0,0")
        assert status == 1 and f"{name} exists" in err and files_in(tmp_path) == before
    assert "never overwritten" in relight("face.png -o face.png --light 0,0 --force")[2]
    for options in ("--layers mine", "--layers mine --layer-format png"):
        assert [relight(f"face.png {options} -o a.png --light 0,0")[0] for _ in range(2)] == [0, 0]


def test_one_photo_gives_one_result_however_it_was_saved(relight, tmp_path):
    (tmp_path / "in").mkdir()
    face = np.asarray(astronaut())
    png(tmp_path / "in/deep.png", face.astype(np.uint16) * 257)
    heic(tmp_path / "in/phone.HEIC", face)
    profiles = [ImageCms.ImageCmsProfile(io.BytesIO(profile)) for profile in (SRGB_PROFILE, ADOBE_PROFILE)]
    wide = ImageCms.profileToProfile(astronaut(), *profiles)
    wide.save("in/wide.avif", quality=100, subsampling="4:4:4", icc_profile=ADOBE_PROFILE)
    (tmp_path / "in/raw.dng").write_bytes(b"raw")
    options = "--box 40,34,48,48 --light 50,0,1,orange"
    status, out, err = relight(f"in {options} -o out")
    assert status == 0 and "Passed over raw.dng" in err
    assert out.split() == ["out/deep.png", "out/phone.HEIC.png", "out/wide.avif.png"]
    relight(f"face.png {options} -o plain.png")
    kept = Image.open("out/wide.avif.png")
    assert kept.info["icc_profile"] == ADOBE_PROFILE
    for result in (*map(Image.open, out.split()[:2]), ImageCms.profileToProfile(kept, *profiles[::-1])):
        assert np.abs(np.asarray(result, float) - np.asarray(Image.open("plain.png"))).mean() < 1.5


def test_a_portrait_has_the_whole_gradient_of_the_light_and_refuses_the_photos(plaster):
    photo, light = freckled(direction(0, 0)), direction(20, 10).requires_grad_()
    with pytest.raises(RelightError, match="no gradient"):
        Portrait(plaster, photo.clone().requires_grad_(), box=(44, 44, 40, 40))
    portrait = Portrait(plaster, photo, box=(44, 44, 40, 40))

    def energy(light):
        return portrait.relight(light).double().square().sum()

    energy(light).backward()
    steps = 0.003 * torch.eye(3)
    slopes = [(energy(light + step) - energy(light - step)).item() / 0.006 for step in steps]
    assert light.grad.tolist() == pytest.approx(slopes, rel=0.01)
