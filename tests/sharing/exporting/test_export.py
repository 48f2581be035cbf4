"""Each export of a real model takes many seconds, so there are two."""

import re
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from PIL import Image
from support import blotches, offering
from torch.nn import functional as F

import relightlab
from relightlab import Refiner, RelightError
from relightlab.data import read_image, resize
from relightlab.physics import direction

ROOT = Path(__file__).parents[3]


def run_file(path, **inputs):
    session = onnxruntime.InferenceSession(path)
    assert [one.name for one in session.get_inputs()] == list(inputs)
    return torch.from_numpy(session.run(["relit"], {name: one.numpy() for name, one in inputs.items()})[0])


def lamps(count, seed):
    generator = torch.Generator().manual_seed(seed)
    return 0.9 * F.normalize(torch.randn(count, 3, generator=generator) + torch.tensor([0, 0, 1]), dim=1)


@pytest.mark.slow
@pytest.mark.parametrize("run", ["pretrained:delighter", "pretrained:portrait"])
def test_the_pretrained_model_relights_as_in_torch_by_the_manuals_example(
    run, cli, real_data, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    status, out, _ = cli("export", run, "-o", "model.onnx", "--size", 160)
    assert (status, out) == (0, "model.onnx\n") and [one.name for one in tmp_path.iterdir()] == ["model.onnx"]
    assert str(ROOT).encode() not in Path("model.onnx").read_bytes()

    model = relightlab.load(run)
    assert onnx.load("model.onnx").metadata_props[-1].value == str(model.appearance["face"][2])
    Image.open(ROOT / "relightlab/viewer/astronaut.jpg").crop((145, 30, 305, 190)).save("face.png")
    face = read_image("face.png")[None]
    exec(
        re.search("```python\n(.*?)```", (ROOT / "docs/guides/sharing.md").read_text("utf-8"), re.DOTALL)[1],
        {},
    )
    expected = model.relight(face, direction(60, 20)).clamp(max=1)
    assert torch.allclose(read_image("relit.png"), expected[0], atol=0.006)  # half a step of 8 bits, at white

    photos = sorted((real_data / "london" / "neutral").glob("*.jpg"))[:5]
    faces = [resize(read_image(photo)[:, 175:725, 175:725], (160, 160)) for photo in photos]
    faces, lights = torch.stack([*faces, 0 * face[0]]), lamps(6, 0)
    relit = run_file("model.onnx", image=faces, target_light=lights)
    assert (relit - model.relight(faces, lights)).abs().max() < 1e-3


def test_the_physics_guided_model_takes_the_source_light_and_any_batch(trained, tmp_path):
    file, model = relightlab.export(trained, tmp_path / "new" / "model.onnx"), relightlab.load(trained)
    images = torch.stack([blotches(model.size, model.size, seed).expand(3, -1, -1) for seed in range(4)])
    target, source = lamps(4, 1), lamps(4, 2)
    relit = run_file(file, image=images, target_light=target, source_light=source)
    assert (relit - model.relight(images, target, source)).abs().max() < 1e-3


class Quirk(Refiner):
    name, needs, gives = "quirk", ("image",), {"image": 3}

    def forward(self, layers):
        return {"image": self.change(layers["image"])}


@pytest.fixture(scope="module")
def export_with(domes, tmp_path_factory):
    """Export a model that only applies a function to its input."""

    def plugins(change):
        return [offering(type("Changed", (Quirk,), {"change": staticmethod(change)}))]

    settings = [*domes, "model.refiner.type=quirk", "eval.splits=[]", "eval.metrics.lpips=null"]
    out = tmp_path_factory.mktemp("quirk")
    run = relightlab.run("copy_input", settings, preset="smoke", out=out, plugins=plugins(torch.abs))
    return lambda change, file, **options: relightlab.export(run, file, plugins=plugins(change), **options)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda image: image if image.mean() > 0.1 else 2 * image, "depends on a tensor's values"),
        (lambda image: image + torch.rand_like(image), "random"),
        (lambda image: image + 0.002 * torch.compiler.is_exporting(), "differs from torch's by 0.002"),
    ],
)
def test_the_part_that_prevents_an_export_is_named_and_no_file_is_lost(export_with, tmp_path, change, cause):
    (file := tmp_path / "model.onnx").write_bytes(b"mine")
    with pytest.raises(RelightError, match=f"The refiner quirk prevents the export: .*{cause}"):
        export_with(change, file, force=True)
    assert list(tmp_path.iterdir()) == [file] and file.read_bytes() == b"mine"


def test_only_an_earlier_export_is_replaced_unasked_and_a_fixed_batch_is_one(export_with, tmp_path):
    file = tmp_path / "model.onnx"
    for content in (b"mine", onnx.ModelProto(producer_name="pytorch").SerializeToString()):
        file.write_bytes(content)
        with pytest.raises(RelightError, match="--force"):
            export_with(torch.abs, tmp_path / "new" / ".." / "model.onnx")
        assert file.read_bytes() == content
    export_with(lambda image: image / (image + 1e-9), file, force=True)  # which must stay finite on black
    export_with(lambda image: image.view(len(image), 3, 40, 40).clamp(0, 0.25), file, size=40)
    relit = run_file(file, image=torch.ones(1, 3, 40, 40), target_light=lamps(1, 0))
    assert np.all(relit.numpy() == 0.25)


@pytest.mark.parametrize(
    ("arguments", "message"), [(["-o", "model.pt"], "ends in .onnx"), (["-o", "a.onnx", "--size", 0], "size")]
)
def test_a_wrong_name_or_size_is_refused(cli, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    status, _, err = cli("export", "pretrained:portrait", *arguments)
    assert status == 1 and message in err and not any(tmp_path.iterdir())
