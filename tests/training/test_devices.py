"""What would happen on a GPU, told from torch's own switches."""

import pytest
import torch
from support import StopAt

import relightlab
from relightlab import RelightError, Renderer, hookimpl
from relightlab.utils import distributed
from relightlab.utils.distributed import Processes, current_processes


def test_a_named_device_holds_for_its_command_alone(monkeypatch, domes, tmp_path, cli):
    gpu = torch.device("cuda:99")  # which no machine has, so that any use of it fails
    monkeypatch.setattr(distributed, "_device", lambda: gpu)
    monkeypatch.setattr(current_processes(), "device", gpu)
    settings = [*domes, "train.steps=2", "eval={splits: [test], max_pairs: 2, metrics: {lpips: null}}"]
    with pytest.raises(KeyboardInterrupt):
        relightlab.run(
            "ours_l1", settings, preset="smoke", out=tmp_path / "run", device="cpu", plugins=[StopAt(2)]
        )
    (tmp_path / "study.yaml").write_text("experiments: [copy_input]")
    for command in (
        ["resume", tmp_path / "run"],
        ["eval", tmp_path / "run"],
        ["run", "copy_input", *settings, "--preset=smoke", "--out", tmp_path / "copy"],
        ["sweep", tmp_path / "study.yaml", *settings, "--preset=smoke", "--out", tmp_path / "study"],
    ):
        status, _, err = cli(*command, "--device=tpu")
        assert status == 1 and "has no device `tpu`" in err
        assert cli(*command, "--device=cpu")[0] == 0
    assert current_processes().device == distributed.choose_device() == gpu


def test_several_ranks_cannot_share_one_gpu(monkeypatch):
    monkeypatch.setattr(distributed, "choose_device", torch.device)
    monkeypatch.setattr(distributed, "current_processes", lambda: Processes(torch.device("cuda:0"), size=2))
    with pytest.raises(RelightError, match="Several ranks"), distributed.using_device("cuda:1"):
        pass


def test_a_world_size_without_a_launcher_is_explained(monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "2")
    monkeypatch.setattr(distributed, "_device", lambda: torch.device("cpu"))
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
