"""Runs that go by a name, and what the shipped weights make of photos that they never saw."""

import pytest
import skimage.data
import torch
from PIL import Image
from support import astronaut_photo
from torch.nn import functional as F

import relightlab
from relightlab import Portrait, RelightError, Run
from relightlab.data import read_image, write_image
from relightlab.data.faces import find_face
from relightlab.photos.scoring.skin import cheek_colour
from relightlab.physics import direction, luminance
from relightlab_stage import VariedStage

SHIPPED = "pretrained:portrait"
#: The largest ΔE. The first keeps the mean colour of all skin, and the second that of the cheeks themselves.
CHEEKS = pytest.mark.parametrize(("run", "limit"), [(SHIPPED, 6), ("pretrained:delighter", 3)])
#: In `photo`: her face, her cheek on the picture's left, and the other.
FACE, LEFT, RIGHT = (
    (..., slice(80, 165), slice(92, 162)),
    (..., slice(115, 140), slice(92, 107)),
    (..., slice(118, 143), slice(150, 165)),
)


@pytest.fixture(scope="module")
def model():
    return relightlab.load(SHIPPED)


@pytest.fixture(scope="module")
def photo():
    return astronaut_photo()


def distance(first, second):
    """Between two faces, whatever their brightness."""
    first, second = (each[FACE] / each[FACE].mean() for each in (first, second))
    return float((first - second).abs().mean())


def test_the_command_needs_no_run_and_refuses_a_run_for_a_photo(cli, trained, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Image.fromarray(skimage.data.astronaut()[:288, 96:352]).save("photo.png")
    assert cli("relight", "photo.png", "--light", "60,0", "-o", "right.png")[0] == 0
    assert cli("relight", SHIPPED, "photo.png", "--light", "-60,0", "-o", "left.png")[0] == 0
    right, left = read_image("right.png"), read_image("left.png")
    assert right[RIGHT].mean() > 3 * right[LEFT].mean() and left[LEFT].mean() > 3 * left[RIGHT].mean()
    for paths, cause in (
        ([trained.path], "is a run"),
        ([SHIPPED], "is a run"),
        (["photo.png"] * 2, "one photo"),
    ):
        status, _, err = cli("relight", *paths, "--light", "0,0", "-o", "none.png")
        assert status == 1 and cause in err and not (tmp_path / "none.png").exists()


def test_the_shipped_run_is_small_and_names_no_place_on_a_machine():
    files = list(Run(SHIPPED).path.iterdir())
    assert sum(file.stat().st_size for file in files) < 15e6
    assert not any(
        "/tmp/" in file.read_text() for file in files if file.suffix not in (".safetensors", ".png")
    )
    with pytest.raises(RelightError, match="pretrained:portrait"):
        relightlab.load("pretrained:portrat")


def test_a_named_run_gives_first_weights(tmp_path):
    overrides = [f"model.encoder={{type: deshader, init_from: '{SHIPPED}'}}"]
    overrides += ["model.renderer.type=reshader", "train.steps=0", "eval.splits=[]"]
    run = relightlab.run("copy_input", overrides, preset="smoke", out=tmp_path / "run")
    assert all(torch.equal(value, run.weights()[name]) for name, value in Run(SHIPPED).weights().items())


def test_a_hard_shadow_is_taken_out(model, photo):
    shadowed, light = photo.clone(), direction(-40, 20)
    shadowed[:, :, :120] *= torch.tensor([0.15, 0.17, 0.22])[:, None, None]
    relit = [Portrait(model, each).relight(light) for each in (photo, shadowed)]
    assert distance(*relit) < 0.3 * distance(photo, shadowed)


def test_a_white_light_keeps_the_photos_white_balance_and_exposure(cli, photo, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    warm = (photo * torch.tensor([0.2, 0.12, 0.05])[:, None, None])[:, ::2, ::2]
    write_image("warm.exr", warm)

    def change_of_wall(*options):
        assert cli("relight", "warm.exr", "--even", *options, "-o", "out.exr")[0] == 0
        return (read_image("out.exr") / warm)[:, 5:20, 110:].mean((1, 2))

    assert change_of_wall().tolist() == pytest.approx([1, 1, 1], abs=0.01)
    red, green, blue = change_of_wall("--auto-correct")
    assert blue > 1.3 * red and green > 1.3


@CHEEKS
def test_skin_keeps_its_colour_and_auto_correct_brightens_a_dark_photo(run, limit, photo):
    model, face, front = relightlab.load(run), find_face(photo), direction(0, 0)
    true = cheek_colour(photo, face)
    assert (cheek_colour(Portrait(model, photo).relight(front), face) - true).norm() < limit
    corrected = Portrait(model, photo / 8, auto_correct=True).relight(front)
    before, after = (cheek_colour(each, face) for each in (photo / 8, corrected))
    assert (after - true).norm() < 0.5 * (before - true).norm()


def test_grey_stays_grey_and_lamps_add_up(model, photo):
    portrait, first, second = (
        Portrait(model, luminance(photo).expand(3, -1, -1)),
        direction(50, 10),
        direction(-30, 0),
    )
    relit = portrait.relight(first)
    assert (relit - relit.mean(0))[FACE].abs().mean() < 0.002
    both = relightlab.physics.Lighting(torch.stack([first, second])[None], torch.ones(1, 2, 3))
    assert torch.allclose(portrait.relight(both), relit + portrait.relight(second), atol=1e-4)


def test_a_roughly_drawn_box_gives_what_the_detector_does(model, photo):
    found, drawn = (
        Portrait(model, photo, box=box).relight(direction(50, 20)) for box in (None, (92, 70, 80, 80))
    )
    assert distance(found, drawn) < 0.05


def test_the_matte_and_the_new_light_are_near_the_truth_of_unseen_synthetic_people(model):
    stage = VariedStage(VariedStage.Config(seed=7, subjects=3, lights=8, turned=0, occluders=0))
    for capture in stage.captures():
        frames = stage.load(capture)
        portrait = Portrait(model, frames.images[0] + 0.2 * (1 - frames.mask))
        assert (portrait.mask - frames.mask).abs().mean() < 0.06
        face = frames.truth["face_mask"][0] > 0
        photo, relit, true = (
            each[:, face] / each[:, face].mean()
            for each in (frames.images[0], portrait.relight(frames.lights[4]), frames.images[4])
        )
        assert (relit - true).abs().mean() < 0.5 * (photo - true).abs().mean()


@CHEEKS
def test_real_cheeks_keep_their_colour_at_every_skin_tone(run, limit, real_data):
    cheeks = relightlab.score_photos(run, portraits=real_data / "london" / "neutral", only="*1")["cheeks"]
    assert len(cheeks) == 3 and all(tone["worst"] < limit for tone in cheeks.values())


def test_a_small_face_is_relit_gently(model, photo):
    box, side = find_face(photo).box, direction(70, 0)
    small = F.interpolate(F.avg_pool2d(photo[None], 6), photo.shape[1:], mode="bicubic")[0].clamp(0, 1)
    sharp, blurred = (Portrait(model, each, box=box).layers(side) for each in (photo, small))
    assert sharp["confidence"] > 0.9 and blurred["confidence"] < 0.3
    edges = [
        (each["visibility"].diff() * each["face_mask"][..., 1:]).abs().max() for each in (sharp, blurred)
    ]
    assert edges[1] < 0.5 * edges[0]


def test_real_faces_keep_their_own_texture_and_follow_the_light(model, real_data):
    scores = relightlab.score_photos(model, portraits=real_data / "london" / "neutral", only="061")
    face = scores["portraits"]["all"]  # dark and shiny skin
    assert (
        0.75 < face["texture"] < 1.05 and face["texture_correlation"] > 0.9 and face["light_response"] > 2.5
    )


def test_a_named_run_is_compared(cli, tmp_path):
    status, _, err = cli("compare", SHIPPED, "--out", tmp_path / "comparison.html")
    assert status == 0, err
    assert "pretrained_portrait" in (tmp_path / "comparison.html").read_text("utf-8")
