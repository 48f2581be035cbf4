"""Choosing the photo pipeline's components."""

import shutil
from dataclasses import dataclass
from pathlib import Path

import pytest
import torch
from support import astronaut_photo, offering

import relightlab
from relightlab import Face, FaceDetector, Matting, Model, Portrait, RelightError, Run
from relightlab.data import Box
from relightlab.photos import default
from relightlab.photos.components import pipeline_provenance
from relightlab.physics import direction
from relightlab.runs.provenance import Provenance

STORED = Path(__file__).parents[1] / "fixtures" / "run_v2"


class LeftHalf(Matting):
    name = "left_half"

    @dataclass
    class Config:
        level: float = 1.0

    def estimate(self, image, faces):
        return self.config.level * (torch.arange(64) < 32).float().expand(1, 64, 64)


class Fixed(FaceDetector):
    name = "fixed"

    def find(self, image, smallest):
        return [Face(Box(80, 70, 96, 96))]


def names(model):
    return [pipeline_provenance(model)[kind]["type"] for kind in ("detector", "matting", "upsampler")]


def test_a_run_without_a_photo_block_gets_what_its_encoder_implies():
    assert names(relightlab.load(STORED)) == ["mtcnn", "portrait", "ratio"]
    assert names(relightlab.load("pretrained:portrait")) == ["mtcnn", "portrait", "own_detail"]
    assert names(relightlab.load("pretrained:delighter")) == ["mtcnn", "portrait", "detail"]
    assert names(relightlab.load(STORED, ["photo.upsampler.type=none"])) == ["mtcnn", "portrait", "none"]


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("photo.upsampler.type=ration", "no upsampler named `ration`"),
        ("photo.upsampler.width=2", "photo.upsampler.width"),
        ("photo.mating.type=portrait", "matting"),
        ("photo=3", "photo"),
    ],
)
def test_a_mistake_in_the_photo_block_is_named(override, message):
    with pytest.raises(RelightError, match=message):
        relightlab.load(STORED, [override])


def test_a_run_keeps_its_photo_block_which_is_no_part_of_its_training(trained, tmp_path):
    run, plugins = Run(shutil.copytree(trained.path, tmp_path / "run")), [offering(LeftHalf)]
    run.save_config(run.config | {"photo": {"matting": {"type": "left_half", "level": 0.5}}})
    before, after = Provenance.of(trained), Provenance.of(run)
    assert before.recipe() == after.recipe() and before.same_but_for_seed(after) and not before.change(after)
    stored = pipeline_provenance(relightlab.load(run, plugins=plugins))["matting"]
    assert (stored["type"], stored["level"]) == ("left_half", 0.5) and "hash" in stored["code"]
    changed = relightlab.load(run, ["photo.matting.level=1"], plugins=plugins)
    assert pipeline_provenance(changed)["matting"]["level"] == 1
    assert names(relightlab.load(run, ["photo.matting=null"]))[1] == "portrait"


def test_a_portrait_uses_the_detector_and_the_matting_that_are_chosen():
    overrides = ["photo.detector.type=fixed", "photo.matting.type=left_half"]
    model = relightlab.load(STORED, overrides, plugins=[offering(Fixed, LeftHalf)])
    portrait = Portrait(model, photo := astronaut_photo(), background="keep")
    relit = portrait.relight(direction(60, 0))
    assert portrait.box == (80, 70, 96, 96)
    assert torch.equal(relit[..., 132:], photo[..., 132:]) and (relit - photo)[..., :124].abs().mean() > 0.02


def test_the_upsampler_none_shows_the_models_own_pixels():
    """This smoke model has 32 pixels, so only the photo can give the result any high-frequency detail."""
    photo, eyes, light = astronaut_photo(), (..., slice(90, 115), slice(95, 160)), direction(20, 0)
    plain, ratio = (
        Portrait(relightlab.load(STORED, [f"photo.upsampler.type={name}"]), photo)
        for name in ("none", "ratio")
    )
    own = torch.zeros_like(photo)
    own[plain.crop.window.region] = plain.crop.window.paste(plain.layers(light)["image"][0])
    assert torch.allclose(plain.relight(light)[eyes], own[eyes], atol=1e-4)
    assert ratio.relight(light)[eyes].diff(n=2).abs().mean() > 3 * own[eyes].diff(n=2).abs().mean()


def test_a_face_is_encoded_once_and_the_pretrained_model_is_not_loaded_again(monkeypatch):
    model, batches, encode = relightlab.load("pretrained:portrait"), [], Model.encode
    monkeypatch.setattr(default, "_load", None)
    monkeypatch.setattr(
        Model,
        "encode",
        lambda self, images, *rest: batches.append(len(images)) or encode(self, images, *rest),
    )
    portrait = Portrait(model, astronaut_photo())
    portrait.relight(direction(0, 0))
    assert batches == [2, 1]  # the matting's two crops, and the face
    relightlab.light_of(astronaut_photo(), model=model)
