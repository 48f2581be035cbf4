"""The method behind pretrained:delighter, and its data."""

import math

import numpy as np
import pytest
import torch
from support import write_labelled_portraits

import relightlab
from relightlab import RelightError
from relightlab.physics import angular_error, direction, evenly_lit, fibonacci_sphere, lambert, unit
from relightlab_portrait import FittedPortraits
from relightlab_portrait.shading import clearance
from relightlab_stage import VariedStage


@pytest.fixture(scope="module")
def labelled(tmp_path_factory):
    return write_labelled_portraits(tmp_path_factory.mktemp("labelled"))


def stage_frames(**settings):
    stage = VariedStage(
        VariedStage.Config(**{"subjects": 3, "lights": 3, "size": 64, "occluders": 0} | settings)
    )
    return [stage.load(capture) for capture in stage.captures()]


def test_a_step_casts_a_shadow_of_the_length_that_trigonometry_gives():
    relief = torch.zeros(1, 1, 200, 200)
    relief[..., 120:] = 0.1
    for azimuth in (40, 65):
        shadow = clearance(relief, direction(azimuth, 0)[None], steps=48)[0, 0, 100] < 0
        assert not shadow[121:].any()
        assert int(shadow.sum()) == pytest.approx(20 * math.tan(math.radians(azimuth)), rel=0.1)


def test_even_light_shows_a_matte_surface_as_its_albedo_however_the_lamps_crowd():
    generator = torch.Generator().manual_seed(0)
    normals = unit(0.4 * torch.randn(3, 8, 8, generator=generator) + torch.tensor([0, 0, 1.0])[:, None, None])
    albedo, lights = torch.rand(3, 8, 8, generator=generator), fibonacci_sphere(60)
    lights = lights[lights[:, 0] > -0.3]
    frames = albedo * lambert(normals.expand(len(lights), -1, -1, -1), lights)
    facing = normals[0] > -0.3
    assert torch.allclose(
        evenly_lit(frames, lights, albedo, normals)[:, facing], albedo[:, facing], atol=1e-5
    )


def test_glasses_lie_before_the_eyes_and_turned_heads_keep_their_five_points_in_place():
    for bare, wearing in zip(
        stage_frames(glasses=0, turned=0), stage_frames(glasses=1, turned=0), strict=True
    ):
        rows = (bare.truth["face_mask"] > wearing.truth["face_mask"]).nonzero()[:, 1]
        assert len(rows) > 3 and (rows - bare.truth["landmarks"][36:48, 1].mean()).abs().max() < 10
    turned = stage_frames(turned=1, subjects=4)
    assert max(abs(frames.truth["head_pose"][1]) for frames in turned) > math.radians(25)
    for frames in turned:
        assert frames.truth["landmarks"][[37, 44, 30, 48, 54]].mean(0).tolist() == pytest.approx(
            [32, 37], abs=4
        )


def test_a_fitted_head_has_the_normals_of_the_head_that_was_labelled(labelled):
    data = FittedPortraits(FittedPortraits.Config(root=labelled, size=64, field=2))
    for capture, true in zip(data.captures(), stage_frames(turned=0, glasses=0), strict=True):
        fitted = data.load(capture)
        ours = fitted.truth["normals"].roll(-2, 1)  # its frames are 0.027 of the picture higher
        face = true.truth["face_mask"][0] > 0
        assert angular_error(ours[None], true.truth["normals"][None]).squeeze()[face].median() < 12


def test_a_folder_without_labels_is_named(tmp_path):
    np.save(tmp_path / "mesh.npy", np.zeros(3))
    for root in (tmp_path, tmp_path / "gone"):
        with pytest.raises(RelightError, match="label_portraits"):
            FittedPortraits(FittedPortraits.Config(root=root)).captures()


def test_the_shipped_experiment_trains_and_makes_the_shipped_model(labelled, tmp_path):
    overrides = [f"vars.{name}={labelled}" for name in ("close", "wide", "backdrops")]
    overrides += ["eval.metrics.lpips=null", "eval.splits=[test]"]
    run = relightlab.run("pretrained_delighter", overrides, preset="smoke", out=tmp_path / "run")
    assert run.results["training"]["steps"] == 4 and math.isfinite(run.results["test"]["seen"])
    shipped = relightlab.Run("pretrained:delighter").config
    assert run.config["losses"] == shipped["losses"]
    assert run.config["optimizer"].items() >= shipped["optimizer"].items()
    assert relightlab.load(run).given == relightlab.load("pretrained:delighter").given
