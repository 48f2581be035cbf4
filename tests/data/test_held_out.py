"""`data.hold_out_lights`: a quarter of the directions reach neither training nor its guidance."""

import pytest
import torch
from PIL import Image
from support import training_batch, write_yale

import relightlab
from relightlab import RelightError
from relightlab.config.experiment import dataset_from, load_experiment
from relightlab.data.held_out import is_held_out
from relightlab.data.rng import BatchRng
from relightlab.data.splits import Splits
from relightlab.physics import direction
from relightlab.registry import Registry
from relightlab_datasets.yale_strobes import INTENSITIES
from relightlab_stage.rigs import RIGS, make_rig

HOLD = "data.hold_out_lights=true"
HELD = ("A+050E-40", "A-050E-40", "A-070E+00")  # of the synthetic data's nine lamps


def test_the_patches_hold_a_quarter_of_each_rig():
    assert is_held_out(torch.stack([direction(*lamp) for lamp in INTENSITIES])).sum() == 16
    for rig in map(make_rig, RIGS):
        seen = torch.cat([torch.tensor(rig.lights @ camera.T) for camera in rig.cameras])
        assert is_held_out(seen).float().mean() == pytest.approx(0.25, abs=0.01)


def test_held_out_frames_change_no_training_batch_whatever_the_augmentation(tmp_path):
    def batch(root, *overrides):
        changes = "data.augment={flip_horizontal: 0.5, flip_vertical: 0.5, mix: 0.5, light_noise: 0}"
        settings = ["data.type=yale_b", f"data.root={root}", "data.register=true", changes, *overrides]
        data = Splits(dataset_from(settings, Registry(), "smoke"))
        return training_batch(data["train"], data.dataset.config, BatchRng(0, 0, range(64)), ["diffuse"])

    clean, spoilt = write_yale(tmp_path / "clean"), write_yale(tmp_path / "spoilt")
    for path in (path for lamp in HELD for path in spoilt.glob(f"*/*{lamp}.pgm")):
        Image.new("L", (168, 192), 90).save(path)
    first, second = batch(clean, HOLD), batch(spoilt, HOLD)
    torch.testing.assert_close(first.inputs | first.guidance, second.inputs | second.guidance, atol=0, rtol=0)
    assert not is_held_out(first.inputs["target_light"]).any()
    assert not torch.equal(batch(clean).guidance["albedo"], batch(spoilt).guidance["albedo"])


def test_only_held_out_targets_are_scored_and_never_ranked_with_others(domes, trained, tmp_path, capsys):
    settings = [*domes, HOLD, "eval.max_pairs=null", "eval.metrics.lpips=null"]
    run = relightlab.run("mean_face", settings, preset="smoke", out=tmp_path / "run")
    targets = [line.split(",")[3] for line in (run.path / "scores_test.csv").read_text().splitlines()[1:]]
    assert sorted(targets) == sorted(f"yaleB09_P00{lamp}" for lamp in HELD * 4)
    with pytest.raises(RelightError, match=r"different protocols.*lights"):
        relightlab.compare([run, trained])
    relightlab.evaluate(trained, [HOLD, "eval.metrics.lpips=null"])
    assert "trained on the lights" in capsys.readouterr().err
    assert load_experiment("sfsnet_pretrained", [*domes, HOLD], Registry()).train.data.config.hold_out_lights
