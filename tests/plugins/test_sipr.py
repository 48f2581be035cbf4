import math

import pytest
import torch

import relightlab
from relightlab import Lighting, Model
from relightlab.config.experiment import check_model
from relightlab.physics import direction, envmap_to_lighting, lighting_to_envmap
from relightlab.registry import Registry
from relightlab_sipr.light import LightEmbedding, LightHead
from relightlab_sipr.loss import EnvmapLogL2


def lamp(azimuth, elevation):
    return lighting_to_envmap(Lighting.from_vector(direction(azimuth, elevation)[None]))


@pytest.fixture(scope="module")
def model():
    torch.manual_seed(0)
    parts = {"encoder": {"type": "sipr"}, "renderer": {"type": "sipr", "reconstruct": True}}
    return Model(check_model(parts, Registry([]), "smoke"), 32)


def test_each_pixel_of_the_map_follows_the_place_that_is_sure_of_it():
    head = LightHead(2)
    votes = torch.zeros(
        4, 16, 32, 2
    )  # two places, which say 1 and 3, and are sure of the left and right half
    votes[:3] = torch.tensor([1.0, 3.0]).expm1().log() + math.log(512)
    votes[3, :, :16], votes[3, :, 16:] = torch.tensor([5.0, -30.0]), torch.tensor([-30.0, 5.0])
    head.load_state_dict({"votes.weight": votes.view(-1, 2, 1, 1), "votes.bias": torch.zeros(2048)})
    lamps = envmap_to_lighting(head(torch.eye(2).view(1, 2, 1, 2))).weights.reshape(16, 32, 3)
    assert torch.allclose(lamps[:, :16], torch.tensor(1.0)) and torch.allclose(
        lamps[:, 16:], torch.tensor(3.0)
    )


def test_the_light_loss_is_a_mean_over_the_sphere():
    dark, cap = torch.zeros(2, 3, 16, 32), torch.zeros(2, 3, 16, 32)
    cap[0, :, :4] = cap[1] = math.e**2 - 1  # within 45° of the pole, and everywhere
    expected = [4 * (1 - math.cos(math.pi / 4)) / 2, 4]
    assert EnvmapLogL2()(cap, dark, None).tolist() == pytest.approx(expected, rel=1e-5)


def test_lamps_in_different_pixels_share_weights_as_far_as_they_are_near():
    embedding = LightEmbedding(4, 4, blur=12)
    front, near, far, top = (
        lamp(*angles)[0, 0].flatten() @ embedding.smoothing for angles in [(-6, 0), (18, 0), (90, 0), (0, 85)]
    )
    # Two Gaussians of deviation σ that lie d apart have a cosine of exp(−d² / 4σ²); pixels widen them a little.
    assert torch.cosine_similarity(front, near, 0) == pytest.approx(math.exp(-1), abs=0.07)
    assert torch.cosine_similarity(front, far, 0) < 1e-3
    assert top.norm() / front.norm() == pytest.approx(1, rel=0.1)


def test_the_reconstruction_is_the_photo_relit_by_its_own_predicted_map(model):
    encoded = model.encode(torch.rand(2, 3, 21, 37))
    assert encoded["envmap"].shape == (2, 3, 16, 32) and encoded["envmap"].min() > 0
    own, other = (
        model.render(encoded, light) for light in (envmap_to_lighting(encoded["envmap"]), [3, 0, 0])
    )
    assert own["image"].shape == (2, 3, 21, 37)
    assert torch.allclose(own["image"], other["reconstruction"], atol=1e-5)
    assert not torch.allclose(other["image"], other["reconstruction"], atol=1e-3)


def test_the_paper_preset_trains_with_its_reconstruction(domes, tmp_path):
    small = ["data.size=32", "train.steps=1", "train.batch_size=1", "model.encoder.widths=[8,8,8,8,8]"]
    brief = ["train.validation_pairs=1", "eval.splits=[val]", "eval.max_pairs=1", "eval.metrics.lpips=null"]
    run = relightlab.run("sipr", [*domes, *small, *brief], preset="paper", out=tmp_path)
    assert "loss/reconstruction" in (run.path / "metrics.jsonl").read_text()
