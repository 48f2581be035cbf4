"""What would happen on a GPU, told from torch's own switches."""

import pytest
import torch

import relightlab
from relightlab import RelightError, Renderer, hookimpl
from relightlab.utils.distributed import current_processes


@pytest.mark.parametrize(("value", "device"), [("1", "cpu"), ("True", "cpu"), ("False", "cuda")])
def test_the_cpu_can_be_forced(monkeypatch, value, device):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setenv("ACCELERATE_USE_CPU", value)
    assert current_processes.__wrapped__().device.type == device


def test_a_world_size_without_a_launcher_is_explained(monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "2")
    monkeypatch.setenv("ACCELERATE_USE_CPU", "1")
    monkeypatch.delenv("RANK", raising=False)
    with pytest.raises(RelightError, match="torchrun, or unset WORLD_SIZE"):
        current_processes.__wrapped__()


def precisions():
    return torch.backends.cudnn.conv.fp32_precision, torch.backends.cuda.matmul.fp32_precision


@pytest.fixture(params=[("allow_tf32", True), ("fp32_precision", "tf32")], ids=["older", "newer"])
def tf32(request):
    """A user who has turned TF32 on for matrix products too, by either of torch's switches."""
    matmul = torch.backends.cuda.matmul
    setattr(matmul, *request.param)
    yield
    matmul.allow_tf32, matmul.fp32_precision = False, "none"


def test_scores_and_pictures_are_made_without_tf32(domes, tmp_path, tf32):
    seen, started = set(), []

    class Probe(Renderer):
        name, needs, gives = "probe", ("source_image",), {"image": 3}

        def forward(self, layers):
            if started:
                seen.add((*precisions(), torch.backends.cudnn.allow_tf32))
            return {"image": layers["source_image"]}

    class Plugin:
        @hookimpl
        def relightlab_components(self):
            return [Probe]

        @hookimpl
        def relightlab_run_start(self):
            started.append(True)

    overrides = [*domes, "model.renderer.type=probe", "eval.metrics.lpips=null"]
    relightlab.run("copy_input", overrides, preset="smoke", out=tmp_path, plugins=[Plugin()])
    assert seen == {("ieee", "ieee", False)}
    assert precisions() == ("tf32", "tf32") and torch.backends.cudnn.allow_tf32
