"""Choosing the photo pipeline's components."""

import shutil
from dataclasses import dataclass
from pathlib import Path

import pytest
import torch
from support import offering

import relightlab
from relightlab import Matting, RelightError, Run
from relightlab.photos.components import pipeline_provenance
from relightlab.runs.provenance import Provenance

STORED = Path(__file__).parents[1] / "fixtures" / "run_v2"


class LeftHalf(Matting):
    name = "left_half"

    @dataclass
    class Config:
        level: float = 1.0

    def estimate(self, image, faces):
        return self.config.level * (torch.arange(64) < 32).float().expand(1, 64, 64)


def names(model):
    return [pipeline_provenance(model)[kind]["type"] for kind in ("detector", "matting", "upsampler")]


def test_a_run_without_a_photo_block_gets_what_its_encoder_implies():
    assert names(relightlab.load(STORED)) == ["mtcnn", "portrait", "ratio"]
    assert names(relightlab.load("pretrained:portrait")) == ["mtcnn", "portrait", "detail"]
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
