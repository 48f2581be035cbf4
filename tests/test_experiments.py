import json
import math

import pinned
import pytest
import torch

import relightlab
from relightlab import RelightError
from relightlab.config.loading import SHIPPED, read_yaml
from relightlab.interfaces.settings.fields import plain
from relightlab.physics import direction
from relightlab.registry import Registry
from relightlab.sweeps.file import read_sweep
from relightlab.sweeps.jobs import list_jobs
from relightlab.sweeps.plan import check_new, plan

PINS = json.loads(pinned.FILE.read_text())
#: Without the variants that change only the distance or withhold the source light.
TRAINED = [
    name
    for name in PINS
    if "loss/total" in PINS[name] and not name.endswith(("l1", "l2", "ms_dssim", "no_source"))
]
SWEEPS = [path for path in sorted(SHIPPED.glob("*.yaml")) if "experiments" in read_yaml(path)]


def smoke(file, overrides, out):
    try:
        return relightlab.run(file, overrides, preset="smoke", out=out)
    except relightlab.Unavailable as error:
        pytest.skip(str(error))


def assert_pinned(name, found):
    """The tolerances are about ten times the drift between SSE, AVX2 and AVX-512, and one and two threads."""
    assert found.keys() == PINS[name].keys()
    # Rounding grows with each step, and fastest under batch norm on a batch of two.
    growth = 10 if name.startswith(("dpr", "sfsnet")) else 1
    for key, pins in PINS[name].items():
        first, later = (3e-4, 2e-2 * growth) if key.startswith("loss/") else (3e-3 * growth, 0)
        first *= (
            10 if key == "loss/flow" else 1
        )  # its first value comes after the four steps of another stage
        expected = [pytest.approx(pins[0], rel=first, abs=1e-5)]
        expected += [pytest.approx(pin, rel=later, abs=1e-4) for pin in pins[1:]]
        assert found[key] == expected, f"{key} has moved. If it should, see tests/pinned.py."


@pytest.mark.parametrize("name", pinned.METHODS)
def test_every_shipped_experiment_keeps_its_losses_and_scores_and_loads(name, tmp_path):
    run = pinned.short_run(name, tmp_path / "run")
    assert_pinned(name, pinned.measure(run))
    assert run.results["test"]["groups"]["skin_tone"]
    stages = 2 if name in ("flow", "reflectance_field") else 1
    assert run.results["training"]["steps"] == (4 * stages if run.record["parameters"] else 0)
    model, photo = relightlab.load(run), torch.rand(1, 3, 35, 50)
    if run.record["oracle"]:
        with pytest.raises(RelightError, match="oracle"):
            model.relight(photo, direction(0, 0))
    else:
        relit = model.relight(photo, direction(20, 10))
        assert relit.shape == photo.shape and relit.isfinite().all()


@pytest.mark.parametrize("change", ["data.augment.texture=0.11", "optimizer.lr=0.012"])
def test_the_pins_catch_a_small_change(change, tmp_path):
    run = pinned.short_run("ours_dssim", tmp_path / "run", [change])
    with pytest.raises(AssertionError, match="has moved"):
        assert_pinned("ours_dssim", pinned.measure(run))


@pytest.mark.parametrize("name", [*TRAINED, *pinned.ON_LPIPS])
def test_every_trained_method_learns_a_batch_in_each_stage(name, tmp_path):
    steps = 12
    overrides = [
        f"train.steps={steps}",
        "train.overfit=true",
        "optimizer.schedule=constant",
        "eval.splits=[]",
    ]
    try:
        losses = pinned.curves(pinned.short_run(name, tmp_path / "run", overrides))["loss/total"]
    except relightlab.Unavailable as error:
        pytest.skip(str(error))
    for first, last in zip(losses[::steps], losses[steps - 1 :: steps], strict=True):
        assert last < 0.96 * first


@pytest.mark.parametrize("path", SWEEPS, ids=lambda path: path.stem)
def test_every_shipped_sweep_assembles_under_one_protocol(path, domes, tmp_path):
    small = ["data.subjects=4", "data.lights=8"]
    if path.stem == "benchmark":  # on four people
        small = [*domes, "data.train=null", "data.val=null", "data.test=null", "data.test_fold=[1,4]"]
    jobs = list_jobs(read_sweep(path), path, [*small, "data.size=32"])
    planned = plan(jobs, path, tmp_path, Registry(), "smoke")
    check_new(planned, path, Registry())
    free = dict.fromkeys(("augment", "guidance", "stereo"))
    protocols = [plain(run.settings.data) | free | {"mask": run.settings.eval.mask} for run in planned]
    assert len(planned) > 2 and all(protocol == protocols[0] for protocol in protocols)


@pytest.mark.parametrize(
    ("file", "overrides"),
    [
        ("ours_dssim", ["model.encoder.type=sfsnet"]),
        ("ours_dssim", ["model.encoder.type=timm", "losses.gan.type=patch_gan"]),
        ("ours_dssim", ["model.encoder.type=oracle", "data.guidance=stereo", "data.aspect=1.5"]),
        ("sfsnet_retrained", ["model.refiner.type=residual_visibility", "train.batch_size=1"]),
        (
            "pix2pix_dssim",
            ["model.encoder.type=grouped_unet", "losses.normals={type: angular_error, layer: normals}"],
        ),
    ],
)
def test_mixes_that_nobody_planned(file, overrides, tmp_path):
    run = smoke(file, overrides, tmp_path / "run")
    assert run.results["training"]["steps"] == 4
    assert math.isfinite(run.results["test"]["normal_error"])
    assert run.record["oracle"] == ("model.encoder.type=oracle" in overrides)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("copy_input", (0.2654, 0.1147, 0.3981)),
        ("mean_face", (0.0752, 0.0132, 0.1960)),
        ("photometric_stereo", (0.0431, 0.0046, 0.1552)),
    ],
)
def test_references_reproduce_independent_scores_on_yale(real_data, tmp_path, name, expected):
    data = [
        "data.type=yale_b",
        f"data.root={real_data / 'CroppedYale'}",
        "data.size=64",
        "data.register=false",
    ]
    run = relightlab.run(name, [*data, "eval.splits=[test]", "eval.metrics.lpips=null"], out=tmp_path / "run")
    assert [run.results["test"][metric] for metric in ("l1", "l2", "dssim")] == pytest.approx(
        expected, abs=3e-4
    )
