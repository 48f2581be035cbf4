import pytest
import torch
from support import blotches, sphere

import relightlab
from relightlab import RelightError
from relightlab.physics import direction, lambert
from relightlab_losses.cycle import Cycle

NORMALS = sphere(32, 32, radius=4)[0][None]  # flat enough to face every lamp
ALBEDO = torch.stack([blotches(32, 32, seed)[0] for seed in range(3)])[None]


class Lambertian:
    """A model that knows the shape, and divides by the shading to the power `delit`."""

    def __init__(self, delit):
        self.delit = delit

    def encode(self, images, source):
        return images / lambert(NORMALS, source) ** self.delit

    def one_light_frames(self, albedo, lamps):
        return torch.stack([albedo * lambert(NORMALS, lamp[None]) for lamp in lamps], dim=1)


def cycle(model, photo, mask=None, albedo=ALBEDO):
    loss, light = Cycle(), direction(-40, 10)[None]
    loss.model = model
    layers = {"source_image": photo, "target_light": light, "image": albedo * lambert(NORMALS, light)}
    return loss(layers, {} if mask is None else {"mask": mask})


def test_the_cycle_closes_under_an_unknown_coloured_light_and_only_under_the_mask():
    warm, cold = torch.tensor([[0.9, 0.6, 0.3], [0.1, 0.2, 0.5]])[..., None, None]
    key, fill = (lambert(NORMALS, direction(*place)[None]) for place in ((35, 25), (-20, -10)))
    photo = ALBEDO * (warm * key + cold * fill)
    assert cycle(Lambertian(1), photo) < 0.003
    left = (torch.arange(32) < 20).float().expand(1, 1, 32, 32)
    assert cycle(Lambertian(1), photo * left, left) < 0.003 and cycle(Lambertian(1), photo * left) > 0.1
    assert cycle(Lambertian(1), photo, albedo=ALBEDO.flip(3)) > 0.02


def test_only_the_way_back_gets_a_gradient():
    delit, albedo = torch.tensor(0.0, requires_grad=True), ALBEDO.clone().requires_grad_()
    cycle(Lambertian(delit), ALBEDO.flip(3), albedo=albedo).backward()
    assert delit.grad != 0 and albedo.grad is None


def test_the_experiment_asks_for_its_photos(tmp_path):
    with pytest.raises(RelightError, match=r"train\.sources\.wild\.data\.root"):
        relightlab.run("cycle", preset="smoke", out=tmp_path / "run")
    assert not (tmp_path / "run").exists()
