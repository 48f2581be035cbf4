"""`score-photos`, on the plaster dome, for which the right answers are known."""

# ruff: noqa: F811  (tests name the imported fixtures)

import json

import numpy as np
import pytest
import torch
from PIL import Image
from skimage import color
from skimage.metrics import structural_similarity
from support import offering
from test_photos import BOX, Plaster, astronaut, dome, freckled, plaster, plaster_run  # noqa: F401

import relightlab
from relightlab import Capture, Dataset, Frames, RelightError
from relightlab.data.faces import Face
from relightlab.imaging.window import Box
from relightlab.photos.scoring.skin import cheek_colour
from relightlab.physics import direction, unit


class Domes(Dataset):
    name = "domes"

    def captures(self):
        return [Capture("dome", "dome")]

    def load(self, capture):
        lights = direction(torch.tensor([10, -55, 60]), torch.tensor([10, 0, 0]))
        return Frames(torch.stack([freckled(light) for light in lights]), lights, list("abc"))


def on_domes(model, **options):
    overrides = ["data.type=domes", "data.size=128"]
    return relightlab.score_photos(model, overrides, split="all", plugins=[offering(Domes)], **options)


def test_a_right_model_beats_the_unchanged_photo_whose_score_is_scikit_images(plaster):
    scores = on_domes(plaster, box=BOX)["measures"]
    assert [scores[name]["pairs"] for name in ("soft", "side", "even")] == [2, 4, 4]
    assert scores["soft"]["share"] < 0.75 and scores["side"]["share"] < 0.75
    photo, *truths = Domes(Domes.Config()).load(None).images.view(3, 3, 64, 2, 64, 2).mean((3, 5)).numpy()
    options = {"channel_axis": 0, "data_range": 1, "gaussian_weights": True, "use_sample_covariance": False}
    similarities = [
        structural_similarity(photo * (photo * truth).sum() / (photo**2).sum(), truth, **options)
        for truth in truths
    ]
    assert scores["soft"]["unchanged"] == pytest.approx((1 - np.mean(similarities)) / 2, abs=1e-4)


class GreyRamp(Plaster):
    """It ignores the photo and has no shape. Its ramp is not quite the control's."""

    def forward(self, layers):
        x, y = torch.meshgrid(*[torch.linspace(-1, 1, layers["source_image"].shape[2])] * 2, indexing="xy")
        right, up, _ = layers["target_light"].T[..., None, None, None]
        ramp = (0.3 + 0.5 * (right * x - up * y)).clamp(min=0)
        return super().forward(layers) | {"image": ramp.expand(-1, 3, -1, -1)}


def test_a_grey_ramp_beats_the_unchanged_photo_but_scores_like_the_control(plaster_run, monkeypatch):
    def corrugated(size):  # a ramp is nearly right for a plain dome
        waves = torch.sin((torch.arange(size) + 0.5) / size * 8 * torch.pi)
        return unit(dome(size) + waves * torch.tensor([0.5, 0, 0])[:, None, None])

    monkeypatch.setattr("test_photos.dome", corrugated)
    plaster = relightlab.load(plaster_run, plugins=[offering(Plaster)])
    ratio, none = (
        on_domes(relightlab.load(plaster_run, overrides, plugins=[offering(GreyRamp)]), box=BOX)
        for overrides in ([], ["photo.upsampler.type=none"])
    )
    assert [scores["pipeline"]["upsampler"] for scores in (ratio, none)] == ["ratio", "none"]
    assert ratio["pipeline"]["digest"] != none["pipeline"]["digest"]
    flattered, alone, right = (
        scores["measures"]["soft"] for scores in (ratio, none, on_domes(plaster, box=BOX))
    )
    assert flattered["share"] != pytest.approx(alone["share"], rel=0.05)
    for ramp in (flattered, alone):
        assert ramp["share"] < 0.9 and ramp["share"] == pytest.approx(ramp["control"], rel=0.1)
    assert right["control"] == pytest.approx(flattered["control"]) and right["share"] < 0.5 * right["control"]


def test_a_model_that_samples_scores_the_same_each_time(plaster):
    def sample(module, given, layers):
        return layers | {"image": layers["image"] * (0.5 + torch.rand_like(layers["image"]))}

    with plaster.renderer.register_forward_hook(sample):
        first = on_domes(plaster, box=BOX)
        torch.rand(1)
        assert on_domes(plaster, box=BOX) == first
    assert on_domes(plaster, box=BOX) != first


def test_a_photo_in_which_no_face_is_found_is_scored_as_it_is(plaster):
    scores = on_domes(plaster)
    assert [each["share"] for each in scores["measures"].values()] == pytest.approx([1, 1, 1])
    assert scores["faces"] == {"found": 0, "photos": 7}


def test_the_cheeks_colour_is_scikit_images_lab():
    for srgb in ([0.8, 0.55, 0.45], [0.06, 0.04, 0.02]):
        photo = relightlab.data.srgb_to_linear(torch.tensor(srgb))[:, None, None].expand(3, 128, 128)
        lab = cheek_colour(photo, Face(Box(*BOX), 20))
        assert lab.tolist() == pytest.approx(color.rgb2lab(np.array(srgb)), abs=0.02)


@pytest.fixture
def folders(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("clear", "shadowed", "empty"):
        (tmp_path / name).mkdir()
    pixels = np.array(astronaut())
    Image.fromarray(pixels).save("clear/a.png")
    pixels[:, :60] //= 2
    Image.fromarray(pixels).save("shadowed/a.png")
    Image.new("RGB", (64, 64), "teal").save("clear/b.png")


def test_the_command_prints_json_and_writes_a_sheet(cli, trained, folders):
    line = "--shadowed shadowed --clear clear --portraits clear --sheet new/sheet.png"
    status, out, err = cli("score-photos", trained.path, *line.split(), "--json")
    assert status == 0, err
    scores = json.loads(out)
    assert scores["faces"] == {"found": 3, "photos": 4} and scores["measures"]["shadow"]["unchanged"] > 0.02
    assert [group["photos"] for group in scores["cheeks"].values()] == [1]
    assert Image.open("new/sheet.png").height == 6 * 128
    out = cli("score-photos", trained.path, *line.split(), "--only", "a", "photo.upsampler.type=none")[1]
    assert "found in 3 of 3 photos" in out and "upsampler none" in out and "control" in out
    assert scores["pipeline"]["upsampler"] == "ratio"


def test_mistakes_are_named(plaster, folders):
    for options, message in [
        ({}, "Name photos"),
        ({"portraits": "clear", "overrides": ["photo.upsampler.type=none"]}, "settings to load"),
        ({"clear": "clear"}, "go together"),
        ({"shadowed": "clear", "clear": "shadowed"}, "b.png has no partner"),
        ({"portraits": "empty"}, "empty holds no photos"),
        ({"portraits": "clear", "only": "z*"}, "No name fits"),
        ({"portraits": "clear", "box": BOX}, "frames of captures"),
        ({"portraits": "clear", "sheet": "clear/a.png", "force": True}, "never overwritten"),
        ({"portraits": "clear", "sheet": "shadowed/a.png"}, "--force"),
    ]:
        with pytest.raises(RelightError, match=message):
            relightlab.score_photos(plaster, **options)
