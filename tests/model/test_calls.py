"""The model as a torch module."""

import numpy as np
import pytest
import torch
from PIL import Image

import relightlab
from relightlab import Lighting, RelightError
from relightlab.data import read_image
from relightlab.physics import direction


@pytest.fixture(scope="module")
def model(trained):
    return relightlab.load(trained)


@pytest.mark.parametrize("name", ["images", "target", "source", "weights"])
def test_gradients_reach_whichever_input_requires_them(model, name):
    generator = torch.Generator().manual_seed(0)
    given = {
        "images": 0.2 + 0.5 * torch.rand(1, 3, 32, 32, generator=generator),
        "target": direction(20, 10),
        "source": direction(-10, 5),
        "weights": torch.ones(1, 1, 3),
    }

    def brightness(**changes):
        images, target, source, weights = (given | changes).values()
        light = Lighting(target.view(1, 1, 3), weights) if name == "weights" else target
        return model(images, light, source).double().mean()

    assert not brightness().requires_grad
    value = given[name].clone().requires_grad_()
    (gradient,) = torch.autograd.grad(brightness(**{name: value}), value)
    step = 1e-2 * gradient / gradient.norm()
    slope = (brightness(**{name: given[name] + step}) - brightness(**{name: given[name] - step})) / 2e-2
    assert float(slope) == pytest.approx(float(gradient.norm()), rel=0.1)


def test_images_and_arrays_are_read_as_their_files_are(model, tmp_path):
    pixels = np.random.default_rng(0).integers(0, 256, (24, 40, 3), np.uint8)
    Image.fromarray(pixels).save(tmp_path / "a.png")
    linear, light = read_image(tmp_path / "a.png"), direction(30, 0)
    forms = (
        Image.open(tmp_path / "a.png"),
        pixels,
        257 * pixels.astype(np.uint16),
        linear.permute(1, 2, 0).numpy(),
    )
    for form in forms:
        assert torch.allclose(model.relight(form, light), model.relight(linear[None], light), atol=1e-5)
    with pytest.raises(RelightError, match=r"Pass \(H, W, 3\)"):
        model.relight(linear.numpy(), light)
