"""A method that uses an operation which an Apple GPU lacks. The pretend GPU stands in for one."""

import pretend_gpu
import pytest
import torch
from pretend_gpu import DEVICE, OnDevice, aten, pretending
from support import astronaut_photo, log, offering
from torch.nn import functional as F

import relightlab
from relightlab.imaging.images import read_image, write_image
from relightlab.photos import default, devices
from relightlab.reporting.figures.sources import Source
from relightlab.utils import constants, distributed
from relightlab.utils.distributed import current_processes
from relightlab.viewer.session import Session

NOTE = "so it runs on the CPU"
FEW = ["eval.metrics.lpips=null", "eval.max_pairs=2", "eval.splits=[test]"]
#: The three kinds of error that torch raises there, in its own words.
NOT_IMPLEMENTED = NotImplementedError(
    "The operator 'aten::grid_sampler_2d_backward' is not currently implemented for the MPS device. If you want "
    "this op to be added in priority during the prototype phase of this feature, please comment"
)
NO_BORDER = RuntimeError("MPS: Unsupported Border padding mode")
NO_INT64 = RuntimeError("not supported for torch.int64")


class Warp(relightlab.Renderer):
    name, needs, gives = "warp", ("source_image",), {"image": 3}

    def build(self, inputs):
        self.shift = torch.nn.Parameter(torch.full((2,), 0.1))

    def forward(self, layers):
        image = layers["source_image"]
        grid = self.shift.expand(len(image), *image.shape[2:], 2)
        return {"image": F.grid_sample(image, grid, padding_mode="border", align_corners=False)}


PLUGINS = [offering(Warp)]


def train(domes, out, *settings, plugins=()):
    settings = [*domes, *FEW, "model.renderer.type=warp", "losses.image.type=l1", *settings]
    settings += ["optimizer.type=sgd", "train.steps=4", "train.precision=float32"]
    return relightlab.run("copy_input", settings, preset="smoke", out=out, plugins=[*PLUGINS, *plugins])


@pytest.fixture(scope="module")
def on_cpu(domes, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(current_processes(), "device", torch.device("cpu"))
        return train(domes, tmp_path_factory.mktemp("warp"))


@pytest.fixture
def lacking(monkeypatch, on_cpu):
    """The Apple GPU is chosen automatically. Fill this with the error for each operation that it lacks."""
    errors, refuse = {}, pretend_gpu._refuse_what_a_gpu_would

    def refuse_more(func, *rest):
        if func.overloadpacket in errors:
            raise errors[func.overloadpacket]
        refuse(func, *rest)

    monkeypatch.setattr(pretend_gpu, "_refuse_what_a_gpu_would", refuse_more)
    monkeypatch.setattr(distributed, "_APPLE_GPU", DEVICE)
    monkeypatch.setattr(distributed, "_device", lambda: DEVICE)
    monkeypatch.setattr(current_processes(), "device", DEVICE)
    monkeypatch.setattr(constants, "Tensor", OnDevice)
    with pretending():
        yield errors
    default._load.cache_clear()


def test_training_moves_to_the_cpu_and_the_next_run_tries_the_gpu_again(
    lacking, on_cpu, domes, tmp_path, capsys
):
    lacking[aten.grid_sampler_2d_backward] = NOT_IMPLEMENTED
    run = train(domes, tmp_path)
    assert run.results["test"]["l1"] == on_cpu.results["test"]["l1"]
    err = capsys.readouterr().err
    assert err.count(NOTE) == 1 and "grid_sampler_2d_backward" in err and "please comment" not in err
    assert current_processes().device == DEVICE


def test_a_run_that_fails_after_its_first_checkpoint_is_resumed_on_the_cpu(
    lacking, on_cpu, domes, tmp_path, capsys
):
    starts = []

    class Late:
        @relightlab.hookimpl
        def relightlab_run_start(self, step):
            starts.append(step)

        @relightlab.hookimpl
        def relightlab_step(self, step):
            if step == 3:
                lacking[aten.grid_sampler_2d] = NO_INT64

    run = train(domes, tmp_path, plugins=[Late()])
    assert starts == [0, 2] and NOTE in capsys.readouterr().err
    assert [line["step"] for line in log(run)] == [line["step"] for line in log(on_cpu)]
    assert run.results["test"]["l1"] == pytest.approx(on_cpu.results["test"]["l1"], rel=1e-5)


def test_scoring_moves_to_the_cpu_and_still_writes_its_folders(lacking, on_cpu, tmp_path, capsys):
    lacking[aten.grid_sampler_2d] = NO_BORDER
    scores = relightlab.evaluate(on_cpu, out=tmp_path / "row", predictions=tmp_path / "own", plugins=PLUGINS)
    assert scores["l1"] == on_cpu.results["test"]["l1"] and NOTE in capsys.readouterr().err
    assert len(list((tmp_path / "own").glob("*.exr"))) == 2 and (tmp_path / "row" / "results.json").is_file()


def test_a_figure_moves_to_the_cpu_once(lacking, on_cpu, capsys):
    lacking[aten.grid_sampler_2d] = NO_BORDER
    source = Source(on_cpu, "test", {}, PLUGINS)
    rows = (on_cpu.path / "scores_test.csv").read_text().splitlines()[1:]
    images = [source.result(":".join(row.split(",")[1:4])) for row in rows]
    assert [image.shape for image in images] == [(3, 32, 32)] * 2 and capsys.readouterr().err.count(NOTE) == 1


def test_another_gpu_is_never_left(lacking, on_cpu, monkeypatch):
    lacking[aten.grid_sampler_2d] = NO_BORDER
    monkeypatch.setattr(distributed, "_APPLE_GPU", torch.device("mps"))
    with pytest.raises(RuntimeError, match="Border"):
        relightlab.evaluate(on_cpu, plugins=PLUGINS)


def test_a_named_apple_gpu_is_never_left(lacking, on_cpu, monkeypatch):
    lacking[aten.grid_sampler_2d] = NO_BORDER
    monkeypatch.setattr(distributed, "choose_device", {"mps": DEVICE}.get)
    with pytest.raises(RuntimeError, match="Border"):
        relightlab.evaluate(on_cpu, device="mps", plugins=PLUGINS)


def test_photos_stay_on_an_apple_gpu_that_has_the_operations_or_was_named(
    lacking, on_cpu, monkeypatch, capsys
):
    model = relightlab.load(on_cpu, plugins=PLUGINS)
    assert devices.to_device(model, "auto").device == DEVICE
    lacking[aten.grid_sampler_2d] = NO_BORDER
    monkeypatch.setattr(devices, "choose_device", {"mps": DEVICE}.get)
    assert devices.to_device(model, "mps").device == DEVICE
    assert NOTE not in capsys.readouterr().err


def test_relight_moves_to_the_cpu(lacking, on_cpu, tmp_path, capsys):
    lacking[aten.grid_sampler_2d] = NO_BORDER
    write_image(photo := tmp_path / "photo.png", astronaut_photo()[:, ::2, ::2])
    for device in ("cpu", "auto"):
        assert NOTE not in capsys.readouterr().err
        out = tmp_path / f"{device}.png"
        relightlab.relight(on_cpu, photo, out, lights=[(30, 10)], device=device, plugins=PLUGINS)
    assert NOTE in capsys.readouterr().err
    assert torch.equal(read_image(tmp_path / "auto.png"), read_image(tmp_path / "cpu.png"))


def test_the_viewer_moves_only_the_models_that_fail(lacking, trained, capsys):
    lacking[aten.cholesky_solve] = NotImplementedError(
        "The operator 'aten::_cholesky_solve_helper' is not currently implemented for the MPS device."
    )
    field, plain = relightlab.load("pretrained:field"), relightlab.load(trained)
    Session([(trained, field), (trained, plain)], 128, "auto")
    assert [field.device, plain.device] == [torch.device("cpu"), DEVICE]
    assert capsys.readouterr().err.count(NOTE) == 1
    assert field.relight(torch.full((1, 3, 48, 48), 0.3), torch.ones(3), view=(20, 0)).isfinite().all()
