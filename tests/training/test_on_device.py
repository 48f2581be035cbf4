"""Training, scoring and relighting on the GPU or, where there is none, on one that pretends to be one."""

import copy
import functools
import math
import re
from collections import Counter

import pinned
import pytest
import torch
from face_kit import write_face_kit, write_portraits
from pretend_gpu import DEVICE, OnDevice, cuda_waits, pretending
from support import StopAt, offering, write_labelled_portraits, write_photos
from torch.nn import functional as F

import relightlab
from relightlab import Loss
from relightlab.config.experiment import load_experiment
from relightlab.physics import Lighting, direction
from relightlab.registry import Registry
from relightlab.training.run import assemble
from relightlab.training.step import TrainingStep
from relightlab.utils import constants
from relightlab.utils.distributed import Processes, current_processes
from relightlab_losses import perceptual

REAL = current_processes().device
#: Left out are those whose parts and losses are all in another.
METHODS = [
    *(
        name
        for name in pinned.METHODS
        if not re.search("_l[12]|no_source|pix2pix|ours_dssim|field_geom|^portrait|sfsnet_pre", name)
    ),
    "ours_lpips",
    "pretrained_delighter",
    "pretrained_portrait",
]
#: They draw a mesh twice a step, and the host must wait to know how many pixels its triangles may cover.
MOST_WAITS = {"mofa": 3, "reflectance_field": 3}


@pytest.fixture
def waits(monkeypatch):
    """The lines that have waited for the device so far. An Apple GPU does not tell."""
    if REAL.type == "mps":
        yield []
    elif REAL.type == "cuda":
        with cuda_waits() as found:
            yield found
    else:
        monkeypatch.setattr(current_processes(), "device", DEVICE)
        monkeypatch.setattr(constants, "Tensor", OnDevice)  # which it would take for a tracer's stand-in
        shared = perceptual._load_lpips
        monkeypatch.setattr(
            perceptual, "_load_lpips", functools.cache(lambda file: copy.deepcopy(shared(file)))
        )
        with pretending() as found:
            yield found


def settings_of(name, folder):
    settings = ["train.batch_size=3", "eval.splits=[val]"]
    settings += {"reflectance_field": ["losses.imagenet=null"], "flow": ["losses.lpips=null"]}.get(name, [])
    if name == "cycle":
        settings.append(f"train.sources.wild.data.root={write_photos(folder / 'photos')}")
    if name == "pretrained_portrait":
        settings += [
            f"vars.labels={write_portraits(folder / 'labels')}",
            f"vars.ict={write_face_kit(folder)}",
        ]
    if name == "pretrained_delighter":
        labels = write_labelled_portraits(folder / "labels")
        settings += [f"vars.close={labels}", f"vars.wide={labels}", f"vars.backdrops={labels}"]
    # Pictures of 40 px, which VGG's blocks do not divide.
    return [*settings, "data.size=40" if name == "ours_lpips" else "eval.metrics.lpips=null"]


def waits_of_a_step(stage, waits):
    """Of the second, since the first makes constants and the optimiser's state."""
    step = TrainingStep(stage)
    with stage.loading(range(2)) as batches:
        for number in range(2):
            waits.clear()
            losses, _ = step.backward(number, 0.5, next(batches))
            assert step.fault(losses) is None
            step.update(number)
        return Counter(waits)


@pytest.mark.parametrize("name", METHODS)
def test_every_method_trains_with_one_wait_a_step_and_scores_and_relights(name, tmp_path, waits):
    registry = Registry()
    try:
        experiment = load_experiment(name, settings_of(name, tmp_path), registry, "smoke")
        stages, scorer, data = assemble(experiment, registry)
    except relightlab.Unavailable as error:
        pytest.skip(str(error))
    found = []
    for stage in stages:
        stage.initialise()
        found += [waits_of_a_step(stage, waits)] if stage.steps else []
    assert all(map(math.isfinite, scorer.score(data, "val", limit=2).means.values()))
    if not stage.model.is_oracle:
        lamps = Lighting(direction(torch.tensor([[-30, 40]]), 10), torch.ones(1, 2, 3))
        relit = stage.model.relight(torch.rand(1, 3, 35, 50), lamps)
        assert type(relit) is torch.Tensor and relit.is_cpu and relit.isfinite().all()
    assert all(lines.total() <= MOST_WAITS.get(name, 1) for lines in found), found


def test_the_shipped_field_fits_and_turns_a_head_as_on_the_cpu(waits):
    model, photo = (
        relightlab.load("pretrained:field"),
        torch.rand(1, 3, 48, 40, generator=torch.manual_seed(0)),
    )
    on_cpu = model.relight(photo, direction(30, 10), view=(20, 0))
    on_device = model.to(current_processes().device).relight(photo, direction(30, 10), view=(20, 0))
    assert on_device.is_cpu and (on_device - on_cpu).abs().mean() < 0.01 * on_cpu.mean()


@pytest.mark.skipif(REAL.type == "mps", reason="an Apple GPU does not tell of its waits")
def test_a_resumed_run_waits_once_from_one_line_of_its_log_to_the_next(domes, tmp_path, waits):
    counts = {}

    class Counting:
        @relightlab.hookimpl
        def relightlab_step(self, step):
            counts[step] = len(waits)

    settings = ["train={steps: 8, validations: 2, ema: 0.9, clip: 1, accumulate: 2}"]
    settings += [*domes, "train.batch_size=4", "eval.splits=[]", "eval.metrics.lpips=null"]
    with pytest.raises(KeyboardInterrupt):
        relightlab.run("pix2pix_dssim", settings, preset="smoke", out=tmp_path, plugins=[StopAt(5)])
    assert relightlab.resume(tmp_path, plugins=[Counting()]).finished
    assert list(counts) == [5, 6, 7, 8] and counts[8] - counts[5] == 3


@pytest.mark.skipif(REAL.type == "mps", reason="an Apple GPU does not tell of its waits")
def test_each_kind_of_wait_is_counted(domes, waits):
    class Impatient(Loss):
        name = "impatient"

        def forward(self, prediction, target, mask):
            error = (prediction - target).abs().flatten(1).mean(1)
            float(error.detach().sum())
            error.detach().tolist()
            error.nonzero()
            error[error > 0]
            error[[0, 1]]
            error.new_tensor([1, 2])
            torch.tensor([1, 2], device=error.device)
            torch.ones(2).to(error)
            return error

    registry = Registry([offering(Impatient)])
    settings = [*domes, "losses.mine.type=impatient", "eval.metrics.lpips=null"]
    (stage,), _, _ = assemble(load_experiment("ours_dssim", settings, registry, "smoke"), registry)
    assert len(waits_of_a_step(stage, waits)) == 8 + 1


def test_an_exchange_among_processes_waits_once_and_leaves_unused_weights_without_a_gradient(monkeypatch):
    monkeypatch.setattr("torch.distributed.all_reduce", lambda flat: flat.mul_(2))  # the other has the same
    with pretending() as waits:
        used, unused = (torch.ones(2, device=DEVICE, requires_grad=True) for _ in range(2))
        used.sum().backward()
        assert Processes(DEVICE, size=2).all_reduce(torch.ones(1, device=DEVICE), [used, unused]) == [2]
        assert len(waits) == 1 and used.grad.tolist() == [2, 2] and unused.grad is None


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (lambda x: x.double(), "no float64"),
        (lambda x: F.interpolate(x, 4, mode="area"), "cannot pool 6 pixels to 4"),
        (lambda x: x + torch.ones(6), "mixes"),
    ],
)
def test_the_pretend_gpu_refuses_what_a_real_one_would(fault, message):
    with pretending(), pytest.raises((TypeError, RuntimeError), match=message):
        fault(torch.ones(1, 1, 6, 6, device=DEVICE))
