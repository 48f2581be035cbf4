"""DPR. The authors' checkpoint may not be shared, so one of its layout and format is built here."""

import json
import math
import os
from itertools import pairwise

import numpy as np
import pytest
import torch
from skimage import color
from torch.nn import functional as F

import relightlab
from relightlab import Lighting, RelightError
from relightlab.data import linear_to_srgb
from relightlab.physics import direction, lighting_to_harmonics
from relightlab_dpr.checkpoint import read_checkpoint
from relightlab_dpr.conventions import from_dpr, lightness_of, to_dpr, with_lightness

WIDTHS = {"HG3": (16, 16), "HG2": (16, 32), "HG1": (32, 64), "HG0": (64, 155)}
QUICK = ["eval.metrics.lpips=null", "eval.splits=[test]", "eval.max_pairs=2"]


def published_layout():
    """Random tensors under the checkpoint's names, written without the plugin's code."""
    generator, state = torch.Generator().manual_seed(0), {}

    def convolution(name, before, after, kernel, bias=False):
        weight = torch.randn(after, before, kernel, kernel, generator=generator)
        state[f"{name}.weight"] = weight * math.sqrt(2 / before) / kernel
        if bias:
            state[f"{name}.bias"] = 0.1 * torch.randn(after, generator=generator)

    def batch_norm(name, width):
        for part, least in ("weight", 0.4), ("bias", -0.2), ("running_mean", -0.2), ("running_var", 0.8):
            state[f"{name}.{part}"] = least + 0.4 * torch.rand(width, generator=generator)
        state[f"{name}.num_batches_tracked"] = torch.tensor(7)

    convolution("pre_conv", 1, 16, 5, bias=True)
    batch_norm("pre_bn", 16)
    for level, (outer, inner) in WIDTHS.items():
        for block, before, after in ("upper", outer, outer), ("low1", outer, inner), ("low2", inner, outer):
            convolution(f"{level}.{block}.conv1", before, after, 3)
            convolution(f"{level}.{block}.conv2", after, after, 3)
            convolution(f"{level}.{block}.shortcuts", before, after, 1)
        batch_norm(f"{level}.low1.bn1", inner)
        batch_norm(f"{level}.low1.bn2", inner)
    for end, before, after in ("predict", 27, 9), ("post", 9, 27):
        convolution(f"light.{end}_FC1", before, 128, 1)
        state[f"light.{end}_relu1.weight"] = torch.rand(1, generator=generator)
        convolution(f"light.{end}_FC2", 128, after, 1)
    for number, kernel in (1, 3), (2, 1), (3, 1):
        convolution(f"conv_{number}", 16, 16, kernel, bias=True)
        batch_norm(f"bn_{number}", 16)
    convolution("output", 16, 1, 1, bias=True)
    for child, parent in pairwise(["light", *reversed(WIDTHS)]):
        for name in [name for name in state if name.startswith(f"{child}.")]:
            state[f"{parent}.middle{name.removeprefix(child)}"] = state[name]
    return state


def hourglass(state, lightness, harmonics):
    """The published network as one recursive function, which reads the nested copies that the plugin drops."""
    predicted = []

    def convolve(x, name):
        weight = state[f"{name}.weight"]
        return F.conv2d(x, weight, state.get(f"{name}.bias"), padding="same")

    def normalise(x, name):
        if f"{name}.weight" not in state:
            return (x - x.mean((2, 3), True)) / (x.var((2, 3), correction=0, keepdim=True) + 1e-5).sqrt()
        return F.batch_norm(
            x, *(state[f"{name}.{p}"] for p in ("running_mean", "running_var", "weight", "bias"))
        )

    def block(x, name):
        y = normalise(convolve(x, f"{name}.conv1"), f"{name}.bn1").relu()
        y = normalise(convolve(y, f"{name}.conv2"), f"{name}.bn2")
        return (y + (x if x.shape == y.shape else convolve(x, f"{name}.shortcuts"))).relu()

    def perceptron(x, name):
        return convolve(F.prelu(convolve(x, f"{name}_FC1"), state[f"{name}_relu1.weight"]), f"{name}_FC2")

    def level(x, name):
        if f"{name}.post_FC1.weight" in state:
            predicted.append(perceptron(x[:, :27].mean((2, 3), True), f"{name}.predict").flatten(1))
            x[:, :27] = perceptron(harmonics[..., None, None], f"{name}.post").relu()
            return x
        lower = block(level(block(F.max_pool2d(x, 2), f"{name}.low1"), f"{name}.middle"), f"{name}.low2")
        return block(x, f"{name}.upper") + lower.repeat_interleave(2, 2).repeat_interleave(2, 3)

    x = level(normalise(convolve(lightness, "pre_conv"), "pre_bn").relu(), "HG3")
    for number in 1, 2, 3:
        x = normalise(convolve(x, f"conv_{number}"), f"bn_{number}").relu()
    return convolve(x, "output").sigmoid(), predicted[0]


def published_basis(lights):
    X, Y, Z = lights[:, 0], -lights[:, 2], lights[:, 1]
    terms = [torch.ones_like(X), Y, Z, X, X * Y, Y * Z, 3 * Z**2 - 1, X * Z, X**2 - Y**2]
    factors = [0.282095, *[0.488603] * 3, 1.092548, 1.092548, 0.315392, 1.092548, 0.546274]
    return torch.stack(terms, dim=1) * torch.tensor(factors)


def lab(images):
    return torch.from_numpy(color.rgb2lab(linear_to_srgb(images).numpy(), channel_axis=1))


def noise(*shape):
    return torch.rand(shape, generator=torch.Generator().manual_seed(1))


@pytest.fixture(scope="module")
def state():
    return published_layout()


@pytest.fixture(scope="module")
def pretrained(state, domes, tmp_path_factory):
    """A run from a file saved as the authors' was, in the legacy format and from a GPU. The file is then gone."""
    folder = tmp_path_factory.mktemp("dpr")
    file = folder / "trained_model_03.t7"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(torch.serialization, "location_tag", lambda storage: "cuda:0")
        torch.save(state, file, _use_new_zipfile_serialization=False)
    assert b"cuda:0" in file.read_bytes() and not file.read_bytes().startswith(b"PK")
    settings = [f"model.encoder.weights={file}", "model.encoder.sizes=[48,96]", "data.size=32"]
    run = relightlab.run("dpr_pretrained", [*domes, *QUICK, *settings], preset="paper", out=folder / "run")
    file.unlink()
    return run


def test_the_stand_in_has_the_published_counts(state):
    learned = [v for k, v in state.items() if "middle" not in k and k.endswith(("weight", "bias"))]
    assert (len(state), sum(value.numel() for value in learned)) == (250, 690_736)


def test_a_pretrained_run_takes_no_step_and_is_scored_without_the_file(pretrained, cli):
    assert (pretrained.results["training"]["steps"], pretrained.record["parameters"]) == (0, 690_736)
    status, out, _ = cli("eval", pretrained.path, "--json")
    assert status == 0 and json.loads(out)["dssim"] == pytest.approx(pretrained.results["test"]["dssim"])


def test_the_two_parts_are_the_published_network(pretrained, state):
    photos, lights = noise(2, 1, 48, 80).expand(-1, 3, -1, -1), direction(torch.tensor([50, -20]), 25)
    layers = relightlab.load(pretrained).decompose(photos, lights)
    lightness, harmonics = hourglass(state, lab(photos)[:, :1] / 100, 1.2 * published_basis(lights))
    assert (lab(layers["image"])[:, :1] / 100 - lightness).abs().max() < 1e-3
    assert torch.allclose(to_dpr(layers["harmonics"]), harmonics, atol=1e-3)
    other, _ = hourglass(state, lab(photos)[:, :1] / 100, 1.2 * published_basis(lights.flip(0)))
    assert (other - lightness).abs().max() > 0.02  # so a wrong light would have shown


@pytest.mark.parametrize(
    ("size", "seen"),
    [((1, 1), (48, 48)), ((3, 768), (3, 768)), ((57, 71), (57, 71)), ((128, 288), (64, 144))],
)
def test_any_size_is_relit_within_the_working_range(pretrained, size, seen):
    layers = relightlab.load(pretrained).decompose(noise(1, 3, *size), direction(30, 0))
    assert layers["dpr_features"][0].shape[2:] == seen
    assert layers["image"].shape[2:] == size and layers["image"].isfinite().all()


def test_without_weights_it_says_what_to_pass(cli, domes, tmp_path):
    status, _, err = cli("run", "dpr_pretrained", *domes, "--out", tmp_path / "run")
    assert status == 1 and "model.encoder.weights=FILE" in err and not (tmp_path / "run").exists()


def test_the_weights_fit_only_the_published_width(tmp_path):
    with pytest.raises(RelightError, match=r"model\.encoder\.width=16"):
        relightlab.run("dpr", ["model.encoder.weights=a.t7", "model.encoder.width=8"], out=tmp_path / "run")


def test_code_in_a_file_is_not_run(tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    torch.save({"pre_conv.weight": MakesFolder()}, tmp_path / "code.t7", _use_new_zipfile_serialization=False)
    with pytest.raises(RelightError, match=r"^key: .*code\.t7 .* more than tensors"):
        read_checkpoint(tmp_path / "code.t7", "key")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda state: {"state_dict": state}, "holds 'state_dict'"),
        (lambda state: state | {"HG3.middle.extra": torch.ones(1)}, "holds 'HG3.middle.extra'"),
        (lambda state: {k: v for k, v in state.items() if k != "output.bias"}, "no tensor `output.bias`"),
        (lambda state: state | {"output.bias": torch.ones(3)}, r"`output.bias` of shape \(1,\)"),
        (lambda state: state | {"output.bias": torch.tensor([math.nan])}, "finite"),
        (lambda state: torch.ones(3), "no tensors by name"),
    ],
)
def test_other_contents_are_refused(state, tmp_path, change, message):
    torch.save(change(state), tmp_path / "other.t7")
    with pytest.raises(RelightError, match=message):
        read_checkpoint(tmp_path / "other.t7", "key")


@pytest.mark.parametrize(("size", "message"), [(None, "not a file"), (0, "unreadable"), (65 << 20, "larger")])
def test_other_files_are_refused(tmp_path, size, message):
    if size is not None:
        with (tmp_path / "file").open("wb") as file:
            file.truncate(size)
    with pytest.raises(RelightError, match=message):
        read_checkpoint(tmp_path / "file", "key")


def test_harmonics_are_in_the_published_axes_and_order():
    lights = F.normalize(noise(20, 3) - 0.5, dim=1)
    ours = lighting_to_harmonics(Lighting.from_vector(lights))
    with torch.autocast("cpu", torch.bfloat16):
        assert torch.allclose(to_dpr(ours), 1.2 * published_basis(lights), atol=1e-5)
        assert torch.allclose(from_dpr(to_dpr(ours)), ours, atol=1e-5)


@pytest.mark.parametrize("level", [0.3, 0.004])  # on both sides of Lab's knee
def test_only_lab_lightness_changes_as_scikit_image_sees_it(level):
    photos = level * (1 + 0.5 * noise(2, 3, 8, 8))
    with torch.autocast("cpu", torch.bfloat16):
        lightness = lightness_of(photos)
        relit = with_lightness(photos, lightness + 0.1)
    np.testing.assert_allclose(100 * lightness, lab(photos)[:, :1], atol=0.01)
    np.testing.assert_allclose(lab(relit), lab(photos) + torch.tensor([10, 0, 0]).view(3, 1, 1), atol=0.02)
