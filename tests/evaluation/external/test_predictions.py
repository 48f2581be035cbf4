"""`eval --predictions`, the pictures that an outside row keeps, and predictions of another size."""

import csv
import json
import shutil

import cv2
import numpy as np
import pytest
import torch
from PIL import Image
from support import offering

import relightlab
from relightlab import RelightError
from relightlab.evaluation.external.pairs import write_pairs
from relightlab.imaging.images import read_image, write_image
from relightlab.reporting.figures.sources import Source

FEW = ["eval.metrics.lpips=null", "eval.metrics.normal_error=null", "eval.max_pairs=4"]


@pytest.fixture(scope="module")
def written(trained, tmp_path_factory):
    folder = tmp_path_factory.mktemp("predictions") / "mine"
    return folder, relightlab.evaluate(trained, FEW, predictions=folder)


@pytest.fixture
def score(domes, tmp_path):
    def call(folder, *overrides, out="row", **options):
        settings = [*domes, *FEW, *overrides]
        return relightlab.score(folder, settings, out=tmp_path / out, preset="smoke", **options)

    return call


def pictures(folder):
    return {path.stem: read_image(path) for path in folder.iterdir() if path.suffix != ".csv"}


def test_a_runs_predictions_are_named_as_the_inputs_and_score_as_the_run(written, domes, score, tmp_path):
    folder, scores = written
    write_pairs(tmp_path / "pairs", [*domes, *FEW], preset="smoke")
    assert pictures(folder).keys() == pictures(tmp_path / "pairs" / "inputs").keys()
    row = score(folder)
    assert row.results["test"]["protocol"] == scores["protocol"]
    for metric in scores["protocol"]["metrics"]:
        assert row.results["test"][metric] == pytest.approx(scores[metric], rel=1e-6)
    listed, scored = (
        [
            line[-4:] if file.name == "names.csv" else line[:4]
            for line in csv.reader(file.read_text().splitlines())
        ]
        for file in (folder / "names.csv", row.path / "scores_test.csv")
    )
    assert listed == scored


class Glare(relightlab.Renderer):
    """Random, and as bright as a picture in sRGB that is taken for linear."""

    name = "glare"
    needs = ("source_image", "target_light")
    gives = {"image": 3}

    def forward(self, layers):
        image = layers["source_image"]
        return {"image": image ** (1 / 2.2) + 0.02 * torch.randn_like(image)}


@pytest.mark.parametrize("maps", [[], ["data.envmaps=builtin"]])
def test_so_do_those_of_a_weak_and_random_method(domes, score, tmp_path, maps):
    plugins, settings = (
        [offering(Glare)],
        [*domes, *FEW, *maps, "model.renderer.type=glare", "eval.splits=[test]"],
    )
    run = relightlab.run("copy_input", settings, out=tmp_path / "run", preset="smoke", plugins=plugins)
    relightlab.evaluate(run, predictions=tmp_path / "glare", plugins=plugins)
    row = score(tmp_path / "glare", *maps)
    assert row.results["test"]["l1"] == pytest.approx(run.results["test"]["l1"], rel=1e-6)
    *_, (file, _, *names) = csv.reader((tmp_path / "glare" / "names.csv").read_text().splitlines())
    in_a_figure = Source(run, "test", {}, plugins).result(":".join(names))
    assert torch.allclose(in_a_figure, read_image(tmp_path / "glare" / f"{file}.exr"), atol=1e-6)


def test_predictions_never_go_into_a_used_folder(trained, written, tmp_path, cli):
    status, _, error = cli("eval", trained.path, *FEW, "--predictions", written[0])
    assert status == 1 and "another folder for --predictions" in error
    with pytest.raises(RelightError, match="beside it"):
        relightlab.evaluate(trained, FEW, out=tmp_path / "run", predictions=tmp_path / "run" / "pictures")
    assert not any(tmp_path.iterdir())


def resaved(folder, out, change, suffix=".exr"):
    out.mkdir()
    for name, image in pictures(folder).items():
        write_image(out / f"{name}{suffix}", change(image))
    return out


def test_an_outside_row_that_has_moved_gives_its_pictures_and_takes_a_new_metric(
    written, score, tmp_path, cli
):
    theirs = resaved(written[0], tmp_path / "theirs", lambda image: 1.5 * image - 0.1)
    expected, scores = pictures(theirs), score(theirs, encoding="linear", oracle=True).results["test"]
    shutil.rmtree(theirs)
    row = (tmp_path / "row").rename(tmp_path / "moved")
    options = ["--predictions", tmp_path / "again", "--out", tmp_path / "more", "--json"]
    status, out, error = cli("eval", row, "eval.metrics.si_mse.type=si_mse", *options)
    assert status == 0, error
    again = pictures(tmp_path / "again")
    assert all(torch.equal(again[name], image.clamp(0, 1)) for name, image in expected.items())
    assert json.loads(out)["dssim"] == scores["dssim"]
    (more,) = relightlab.compare(tmp_path / "more").rows
    assert more.label == "theirs (oracle)" and more.mean("si_mse") > 0

    for arguments, message in [
        (["data.size=16"], "differs in its size"),
        (["data.test=[yaleB01]"], "differs in its subjects"),
        (["eval.max_pairs=null"], "only the pairs that it was scored on"),
        (["--split", "val"], "--split test"),
        (["model.refiner.steps=2"], "no effect on an outside row"),
    ]:
        assert message in cli("eval", row, *arguments, "--predictions", tmp_path / "none")[2]
    assert not (tmp_path / "none").exists()
    archive = row / "predictions.npz"
    archive.write_bytes(archive.read_bytes()[:999])
    assert "predictions.npz is damaged" in cli("eval", row)[2]
    archive.unlink()
    assert "`relightlab score` again" in cli("eval", row)[2]
    assert relightlab.compare(row).rows[0].mean("dssim") == scores["dssim"]


def test_larger_predictions_are_averaged_in_linear_light(written, score, tmp_path):
    stripes = (torch.arange(80) % 2).float().expand(3, 80, 80)
    theirs = resaved(written[0], tmp_path / "theirs", lambda _: stripes, ".png")
    with pytest.raises(RelightError, match=r"is 80×80, but the pairs are 32×32\. Pass --resize"):
        score(theirs)
    row = score(theirs, encoding="srgb", resize=True)
    relightlab.evaluate(row, predictions=tmp_path / "scored")
    expected = cv2.resize(stripes[0].numpy(), (32, 32), interpolation=cv2.INTER_AREA)
    assert np.allclose(next(iter(pictures(tmp_path / "scored").values())), expected, atol=1e-6)
    assert "The predictions of theirs were resized from 80×80." in str(relightlab.compare(row))


def test_smaller_predictions_are_enlarged_and_other_proportions_refused(written, score, tmp_path):
    small = 0.3 + 0.4 * torch.rand(1, 16, 16, generator=torch.Generator().manual_seed(0))
    row = score(resaved(written[0], tmp_path / "small", lambda _: small), encoding="linear", resize=True)
    relightlab.evaluate(row, predictions=tmp_path / "scored")
    expected = np.asarray(Image.fromarray(small[0].numpy()).resize((32, 32), Image.Resampling.BICUBIC))
    assert np.allclose(next(iter(pictures(tmp_path / "scored").values())), expected, atol=1e-5)
    with pytest.raises(RelightError, match="keeps the proportions"):
        score(resaved(written[0], tmp_path / "wide", lambda _: torch.ones(3, 64, 68)), out="no", resize=True)
    assert "resized_from" not in score(written[0], out="same", resize=True).record
