import csv
import json
import shutil

import pytest
import torch
from safetensors.torch import load_file
from support import FIXTURES, StopAt, log, same_weights, write_yale

import relightlab
from relightlab import Loss, RelightError, hookimpl
from relightlab.physics import direction


def smoke(overrides, out, file="ours_dssim", **options):
    return relightlab.run(file, overrides, preset="smoke", out=out, **options)


def stopped(overrides, out, step=4):
    with pytest.raises(KeyboardInterrupt):
        smoke([*overrides, "train.checkpoint_seconds=0"], out, plugins=[StopAt(step)])
    return relightlab.Run(out)


def test_one_seed_gives_one_result(domes, trained, tmp_path):
    torch.manual_seed(123)
    state = torch.get_rng_state()
    assert same_weights(smoke(domes, tmp_path / "a"), trained)
    assert torch.equal(torch.get_rng_state(), state)
    assert not same_weights(smoke([*domes, "seed=1"], tmp_path / "b"), trained)


@pytest.mark.parametrize("damaged", [1, 2])
def test_resume_steps_back_over_damaged_checkpoints(domes, trained, tmp_path, damaged, capsys):
    run = stopped(domes, tmp_path / "run")
    assert "relightlab resume" in capsys.readouterr().err
    for path in sorted(run.path.glob("checkpoints/*.pt"))[-damaged:]:
        content = path.read_bytes()
        path.write_bytes(content[:50_000] + bytes(2000) + content[52_000:])
    assert same_weights(relightlab.resume(run), trained)
    assert capsys.readouterr().err.count("is damaged") == damaged


def test_resume_refuses_changed_data_and_a_second_process(tmp_path):
    root = write_yale(tmp_path / "data")
    run = stopped(["data.type=yale_b", f"data.root={root}"], tmp_path / "run")
    moved = shutil.copytree(root, tmp_path / "moved")
    with run.locked(), pytest.raises(RelightError, match="Another process"):
        relightlab.resume(run, [f"data.root={moved}"])
    assert run.config["data"]["root"] == str(root)
    shutil.rmtree(root / "yaleB02")
    with pytest.raises(RelightError, match=r"train split has changed.*yaleB02"):
        relightlab.resume(run)


def test_a_moved_run_loads_with_its_data_gone(tmp_path):
    root = write_yale(tmp_path / "data")
    run = smoke(["data.type=yale_b", f"data.root={root}", "name=1e3"], tmp_path / "run")
    photo = torch.rand(1, 3, 40, 30)
    before = relightlab.load(run).relight(photo, direction(30, 0))
    shutil.rmtree(root)
    moved = shutil.move(run.path, tmp_path / "elsewhere")
    assert torch.equal(relightlab.load(moved).relight(photo, direction(30, 0)), before)
    assert relightlab.Run(moved).config["name"] == "1e3"


def test_the_run_folder_agrees_with_itself(trained):
    with (trained.path / "scores_test.csv").open() as file:
        rows = list(csv.DictReader(file))
    scores = trained.results["test"]
    assert len(rows) == scores["pairs"] and {row["subject"] for row in rows} == {"yaleB09"}
    assert sum(float(row["dssim"]) for row in rows) / len(rows) == pytest.approx(scores["dssim"], abs=1e-6)
    assert log(trained)[-1]["test/dssim"] == scores["dssim"]
    assert trained.record["components"]["encoder grouped_unet"].startswith("relightlab ")
    report = trained.report.read_text()
    for text in (
        f"{scores['dssim']:.4f}",
        "Worst test pairs",
        'alt="visibility"',
        "loss/normals",
        "<polyline",
    ):
        assert text in report


def test_the_weights_that_were_best_on_validation_are_kept(domes, tmp_path):
    class Scripted(Loss):
        name = "scripted"
        value = 9.0

        def forward(self, prediction, target, mask):
            return torch.full((len(prediction),), Scripted.value)

    class Plugin:
        @hookimpl
        def relightlab_components(self):
            return [Scripted]

        @hookimpl
        def relightlab_step(self, step):
            Scripted.value = abs(step - 2.0)

    overrides = [*domes, "train.validations=4", "train.validation_pairs=8", "train.select=mine"]
    run = smoke([*overrides, "eval.metrics.mine.type=scripted"], tmp_path / "run", plugins=[Plugin()])
    checks = {line["step"]: line["check/dssim"] for line in log(run) if "check/dssim" in line}
    assert run.results["training"]["best_step"] == 2
    assert run.results["val"]["dssim"] == checks[2] != checks[4]
    assert relightlab.evaluate(run, split="val", plugins=[Plugin()])["dssim"] == pytest.approx(
        checks[2], abs=1e-6
    )


@pytest.mark.parametrize("optimizer", ["muon", "adamw"])
def test_one_batch_can_be_overfitted(domes, tmp_path, optimizer):
    run = smoke(
        [*domes, "train.overfit=true", "train.steps=60", f"optimizer.type={optimizer}"], tmp_path / "run"
    )
    losses = [line["loss/image"] for line in log(run) if "loss/image" in line]
    assert losses[-1] < losses[0] / 4
    assert run.results["training"]["best_step"] == 60


def test_a_part_can_start_from_another_run_and_stay_frozen(domes, trained, tmp_path):
    overrides = [*domes, "seed=1", f"model.encoder.init_from={trained.path}", "model.encoder.frozen=true"]
    first, second = trained.weights(), smoke(overrides, tmp_path / "run").weights()
    assert all(torch.equal(first[name], second[name]) for name in first if name.startswith("encoder."))
    assert not torch.equal(first["refiner.unet.up.head.weight"], second["refiner.unet.up.head.weight"])


def test_other_training_data_may_not_hold_the_scored_subjects(domes, tmp_path):
    overrides = [*domes, *(f"train.{override}" for override in domes), "train.data.test=[yaleB02]"]
    with pytest.raises(RelightError, match="trained on yaleB09"):
        smoke([*overrides, "train.data.train=[yaleB09]"], tmp_path / "run")


def test_a_run_from_a_newer_release_says_so(trained, tmp_path):
    copy = shutil.copytree(trained.path, tmp_path / "run")
    (copy / "run.json").write_text(json.dumps(trained.record | {"format_version": 99}))
    with pytest.raises(RelightError, match=r"format version 99.*Upgrade"):
        relightlab.load(copy)


def test_a_runs_config_repeats_it_and_takes_no_other_preset(domes, tmp_path):
    first = smoke([*domes, "eval.metrics.lpips=null"], tmp_path / "first")
    again = relightlab.run(first.path / "config.yaml", out=tmp_path / "again")
    assert again.config == first.config and same_weights(again, first)
    with pytest.raises(RelightError, match="resolved for the preset smoke"):
        relightlab.run(first.path / "config.yaml", preset="quick")


@pytest.mark.parametrize("name", ["config.yaml", "model.safetensors", "run.json"])
@pytest.mark.parametrize("kept", [0.5, 0, None])
def test_a_damaged_or_missing_file_of_a_run_is_named(trained, tmp_path, name, kept):
    file = shutil.copytree(trained.path, tmp_path / "run") / name
    content = file.read_bytes()
    file.unlink()
    if kept is not None:
        file.write_bytes(content[: int(kept * len(content))])
    with pytest.raises(RelightError, match=name):
        relightlab.evaluate(file.parent)


def test_a_run_folder_of_version_1_opens_with_the_same_outputs():
    folder = FIXTURES / "run_v1"
    expected = load_file(folder.with_name("run_v1_outputs.safetensors"))
    layers = relightlab.load(folder).decompose(expected["source_image"], expected["target_light"])
    assert all(torch.allclose(layers[name], value, atol=1e-4) for name, value in expected.items())
    assert (
        relightlab.compare([folder]).rows[0].mean("dssim") == relightlab.Run(folder).results["test"]["dssim"]
    )


def test_a_run_folder_of_version_2_opens_with_the_same_outputs():
    expected = load_file(FIXTURES / "run_v2_outputs.safetensors")
    relit = relightlab.load(FIXTURES / "run_v2").relight(expected["images"], direction(30, 10))
    assert torch.allclose(relit, expected["relit"], atol=1e-4)
    assert len(relightlab.compare([FIXTURES / "run_v1", FIXTURES / "run_v2"]).rows) == 2


@pytest.mark.parametrize("version", [1, 2])
def test_a_checkpoint_of_each_version_resumes(tmp_path, capsys, version):
    folder = shutil.copytree(FIXTURES / f"stopped_v{version}", tmp_path / "run")
    first_line = (folder / "metrics.jsonl").read_text().splitlines()[0]
    run = relightlab.resume(folder)
    assert "damaged" not in capsys.readouterr().err
    assert run.log.read_text().splitlines()[0] == first_line
    assert [line["step"] for line in log(run) if "loss/total" in line] == [1, 2, 3, 4]
