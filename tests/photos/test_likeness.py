"""`shape`, `identity`, skin tone and texture in `score-photos`, each against something independent."""

# ruff: noqa: F811  (tests name the imported fixtures)

import json
import math
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from scipy.ndimage import gaussian_filter
from scipy.stats import sem
from skimage import color
from test_photos import BOX, SKIN, astronaut, dome, plaster, plaster_run  # noqa: F401
from test_scoring import on_domes

import relightlab
from relightlab import RelightError
from relightlab.data import srgb_to_linear
from relightlab.data.faces import Face, find_face
from relightlab.imaging.window import Box
from relightlab.interfaces.layers import STANDARD
from relightlab.photos.scoring.labels import read_groups
from relightlab.photos.scoring.likeness import likeness, score_face
from relightlab.photos.scoring.measures import Relighter
from relightlab.photos.scoring.recognition import recogniser
from relightlab.photos.scoring.shape import shape_trial
from relightlab.photos.scoring.skin import side_ratio, skin_lightness, texture_kept
from relightlab.physics import angular_error, direction, lambert

FACE = Face(Box(0, 0, 400, 400))


def linear(srgb):
    return srgb_to_linear(torch.tensor(np.array(srgb)).float().permute(2, 0, 1))


def grey(lightness):
    """The linear image with this L* (H, W), by scikit-image."""
    return linear(color.lab2rgb(np.stack([lightness, 0 * lightness, 0 * lightness], axis=-1)))


@pytest.fixture
def no_dlib(monkeypatch):
    monkeypatch.setitem(sys.modules, "dlib", None)


def test_shape_is_the_angle_between_the_models_dome_and_a_true_sphere(plaster):
    y, x = np.mgrid[:184, :184] / 92 - 1 + 1 / 184
    sphere = np.stack([x, -y, np.sqrt(4 - x**2 - y**2)]) / 2
    lights = direction(torch.tensor([30, 0, -30, 0, 0]), torch.tensor([0, 0, 0, 30, -30]))
    frames = torch.stack([SKIN * lambert(torch.tensor(sphere).float(), light) for light in lights])
    photo, predicted, truth = shape_trial(plaster, frames, lights, Box(46, 46, 92, 92))
    scored = (..., slice(62, 136), slice(60, 124))
    assert torch.allclose(photo, frames[1][scored], atol=1e-5)
    expected = np.degrees(np.arccos((sphere * dome(184).numpy()).sum(0)))[scored].mean()
    assert expected > 10
    assert float(angular_error(predicted, truth).mean()) == pytest.approx(expected, abs=0.1)


def test_shape_is_scored_on_captures_in_which_the_face_is_known(plaster):
    assert on_domes(plaster, box=BOX)["shape"]["captures"] == 1
    assert on_domes(plaster)["shape"] == {}


def test_skin_lightness_is_scikit_images_and_ignores_a_highlight_and_the_hair():
    srgb = np.full((400, 400, 3), [0.35, 0.22, 0.15])
    expected = color.rgb2lab(srgb[0, 0])[0]
    srgb[:150], srgb[190:230, 190:210] = 0, 1
    assert skin_lightness(linear(srgb), FACE) == pytest.approx(expected, abs=0.02)


def test_texture_is_the_share_of_fine_contrast_and_noise_does_not_correlate():
    pores, noise = np.random.default_rng(0).normal(0, 0.03, (2, 400, 400))
    photo, shading = grey(50 * (1 + pores)), np.linspace(20, 70, 400)
    assert texture_kept(photo, grey(shading * (1 + pores / 2)), FACE) == pytest.approx((0.5, 1), abs=0.01)
    assert texture_kept(photo, grey(50 * (1 + noise)), FACE) == pytest.approx((1, 0), abs=0.05)
    sharp, soft = 1 + pores, 1 + gaussian_filter(pores, 1.5)
    before, after = ((each / gaussian_filter(each, 0.02 * 0.394 * 400)).std() for each in (sharp, soft))
    assert texture_kept(photo, grey(50 * soft), FACE)[0] == pytest.approx(after / before, rel=0.1)


def test_the_light_response_of_a_dome_is_lamberts_and_an_unchanged_photo_has_none(plaster):
    photo, face = SKIN * lambert(dome(128), direction(0, 0)), Face(Box(*BOX))
    ratios = []
    for azimuth in (35, -35):
        shading = lambert(dome(128), direction(azimuth, 15))[0, 58:77]
        ratios.append(math.log2(shading[:, 66:85].mean() / shading[:, 43:62].mean()))
    scores, _ = score_face(Relighter(plaster), photo, face, None)
    assert scores["light_response"] == pytest.approx(ratios[0] - ratios[1], rel=0.05)
    assert side_ratio(photo, face) == pytest.approx(0, abs=1e-3) and "confidence" not in scores


def test_a_models_confidence_is_reported(plaster, monkeypatch):
    monkeypatch.setitem(plaster.specs, "confidence", STANDARD["coverage"])
    photo, faces = SKIN * lambert(dome(128), direction(0, 0)), []
    for value in (0.2, 0.7, 0.9):
        layers = {"confidence": torch.full((1, 1, 4, 4), value)}
        monkeypatch.setattr(relightlab.Portrait, "layers", lambda *_, layers=layers: layers)
        faces.append(score_face(Relighter(plaster), photo, Face(Box(*BOX)), None)[0])
    scores = likeness(faces, {})["all"]
    assert (scores["confidence"], scores["unsure"]) == pytest.approx((0.6, 1 / 3))


def test_skin_tone_is_the_range_of_the_groups_means_and_missed_faces_are_counted():
    a, b, c = ({"lightness_change": change, "texture": change / 10} for change in (9, 5, 2))
    scores = likeness([a, b, c, {}, {}], {"x": [a, b, {}], "y": [c], "z": [{}]})
    assert scores["groups"]["x"]["lightness_change_se"] == pytest.approx(sem([9, 5]))
    assert scores["skin_tone"] == 5 and scores["groups"]["z"] == {"photos": 1, "missed": 1}
    assert [scores["all"][name] for name in ("missed", "texture_worst", "texture_strongest")] == [2, 0.2, 0.9]


def test_identity_is_what_dlib_gives_with_its_own_detector():
    dlib = pytest.importorskip("dlib")
    pixels = np.array(astronaut().resize((256, 288), Image.LANCZOS))
    shaded = (pixels * np.linspace(-0.6, 1.8, 256).clip(0, 1)[:, None]).astype(np.uint8)
    weights = Path(find_spec("face_recognition_models").origin).with_name("models")
    [found] = dlib.get_frontal_face_detector()(pixels)
    points = dlib.shape_predictor(str(weights / "shape_predictor_5_face_landmarks.dat"))(pixels, found)
    network = dlib.face_recognition_model_v1(str(weights / "dlib_face_recognition_resnet_model_v1.dat"))
    expected = math.dist(*(network.compute_face_descriptor(each, points) for each in (pixels, shaded)))
    photo = linear(pixels / 255)
    same, other = recogniser().distances(photo, [photo, linear(shaded / 255)], find_face(photo))
    assert same == 0 and expected > 0.1 and other == pytest.approx(expected, abs=0.03)


@pytest.fixture
def labelled(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("set/val").mkdir(parents=True)
    for name in ("a", "unlisted"):
        astronaut().save(f"set/val/{name}.png")
    astronaut().point(lambda level: level // 2).save("set/val/b.png")
    Image.new("RGB", (64, 64), "teal").save("set/val/c.png")
    rows = ["file,age,group", "val/a.png,30,Far North", 'val/b.png,40,"Süd, 南"', "val/c.png,30,Far North"]
    Path("set/labels.csv").write_text("\n".join([*rows, "train/d.png,50,West"]), encoding="utf-8-sig")


def test_the_command_scores_listed_portraits_by_group_and_shows_them_whole(cli, trained, labelled, no_dlib):
    line = ["score-photos", trained.path, "--portraits", "set/val", "--labels", "set/labels.csv"]
    status, out, err = cli(*line, "--json", "--face-sheet", "faces.png")
    assert status == 0 and "`identity` is not scored" in err
    groups = json.loads(out)["portraits"]["groups"]
    counts = {name: (group["photos"], group["missed"]) for name, group in groups.items()}
    assert counts == {"Far North": (2, 1), "Süd, 南": (1, 0)} and "identity_side" not in out
    box = find_face(linear(np.array(astronaut()) / 255)).box
    side = round(1.25 * box.side)
    left, top = (round(place - side / 2) for place in box.centre)
    cell = Image.open("faces.png").crop((0, 16, side, 16 + side))
    assert np.array_equal(cell, astronaut().crop((left, top, left + side, top + side)))
    assert "Skin tone: the groups' changes" in cli(*line, "--group-by", "age")[1]


@pytest.mark.parametrize("mark", ",;\t")
def test_labels_are_read_as_spreadsheets_save_them(tmp_path, mark):
    text = "Portraits,,,\nfile,group,note,\n\na.png,Far\xa0North,checked\n"
    (tmp_path / "labels.csv").write_text(text.replace(",", mark), encoding="utf-16")
    photos = [tmp_path / "a.png", tmp_path / "b.png"]
    assert read_groups(tmp_path / "labels.csv", "group", photos) == {photos[0]: "Far North"}


def test_mistakes_in_labels_and_sheets_are_named(plaster, labelled):
    for text, message in [
        ("", "no column `group`"),
        ("file,group\nval/a.png,x,y", "line 2 needs"),
        ("file,group\nval/a.png", "line 2 needs"),
        ("file,group\nval/a.png,", "line 2 needs"),
        ("file,group\nval/a.png,x\n./val/a.png,y", "line 3 puts ./val/a.png in a second group"),
        ("file,group\na.png,x", "lists none"),
    ]:
        Path("set/bad.csv").write_text(text)
        with pytest.raises(RelightError, match=message):
            read_groups(Path("set/bad.csv"), "group", [Path("set/val/a.png")])
    for options, message in [
        ({"labels": "set/labels.csv", "group_by": "ages"}, "no column `ages`.*`age`"),
        ({"labels": "absent.csv"}, "absent.csv is not a file"),
        ({"group_by": "region"}, "needs --labels"),
        ({"face_sheet": "set/val/a.png", "force": True}, "never overwritten"),
        ({"labels": "set/labels.csv", "face_sheet": "set/val/unlisted.png"}, "--force"),
        ({"face_sheet": "a.png", "sheet": "a.png"}, "the same file"),
    ]:
        with pytest.raises(RelightError, match=message):
            relightlab.score_photos(plaster, portraits="set/val", **options)
