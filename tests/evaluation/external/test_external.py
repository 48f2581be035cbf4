import csv
import json
import shutil

import numpy as np
import pytest
import tifffile
import torch
from PIL import Image
from test_colour import png
from typer.testing import CliRunner

import relightlab
from relightlab import RelightError
from relightlab.cli import app
from relightlab.imaging.images import linear_to_srgb, read_image, write_image

METRICS = ("l1", "l2", "dssim", "ms_dssim", "psnr")


def invoke(*arguments):
    return CliRunner().invoke(app, [*map(str, arguments), "--preset", "smoke"])


@pytest.fixture(scope="module")
def pairs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("outside") / "pairs"
    assert invoke("data", "pairs", "-o", folder).exit_code == 0
    return folder


@pytest.fixture(scope="module")
def reference(pairs):
    return relightlab.run("copy_input", ["eval.splits=[test]"], out=pairs.parent / "copy", preset="smoke")


@pytest.fixture
def copies(pairs, tmp_path):
    return shutil.copytree(pairs / "inputs", tmp_path / "theirs")


def score(folder, overrides=(), **options):
    return relightlab.score(folder, overrides, out=folder.parent / "scored", preset="smoke", **options)


def table(pairs):
    with (pairs / "pairs.csv").open() as file:
        return list(csv.DictReader(file))


def test_only_inputs_and_lights_are_written(pairs, reference):
    rows = table(pairs)
    files = {path.relative_to(pairs).as_posix() for path in pairs.rglob("*") if path.is_file()}
    assert files == {"pairs.csv", *(row["input"] for row in rows)}
    assert len(rows) == reference.results["test"]["pairs"]
    assert (
        "s00" not in (pairs / "pairs.csv").read_text() and "light0" not in (pairs / "pairs.csv").read_text()
    )


def test_copied_inputs_score_exactly_as_the_reference(copies, reference):
    (copies / "notes.txt").write_text("not a picture")
    result = invoke("score", copies, "--out", copies.parent / "scored", "--json")
    assert json.loads(result.stdout) == reference.results["test"]
    comparison = relightlab.compare([copies.parent / "scored", reference])
    assert [row.name for row in comparison.best("dssim")] == ["theirs", "copy_input"]
    assert comparison.render("html").count('alt="result" title="theirs"') == 6
    with pytest.raises(RelightError, match="outside method"):
        relightlab.load(copies.parent / "scored")


def test_a_model_scores_the_same_through_files(pairs, tmp_path):
    run = relightlab.run("ours_dssim", ["eval.splits=[test]"], out=tmp_path / "run", preset="smoke")
    model = relightlab.load(run)
    (tmp_path / "theirs").mkdir()
    for row in table(pairs):
        target, source = (
            torch.tensor([float(row[f"{light}_{axis}"]) for axis in "xyz"]) for light in ("target", "source")
        )
        relit = model.relight(read_image(pairs / row["input"])[None], target, source)
        write_image(tmp_path / "theirs" / f"{row['name']}.tif", relit[0])
    outside = score(tmp_path / "theirs", ["name=mine"], oracle=True)
    for metric in METRICS:
        assert outside.results["test"][metric] == pytest.approx(run.results["test"][metric], rel=1e-4)
    assert relightlab.compare([outside, run]).rows[-1].label == "mine (oracle)"


def test_eight_bit_pictures_are_srgb_unless_told_otherwise(reference, tmp_path):
    assert invoke("data", "pairs", "--format", "png", "-o", tmp_path / "pairs").exit_code == 0
    inputs, expected = tmp_path / "pairs" / "inputs", reference.results["test"]["l1"]
    first = next(inputs.iterdir())
    first.rename(first.with_name(first.name.upper()))
    assert score(inputs).results["test"]["l1"] == pytest.approx(expected, abs=1e-3)
    linear = relightlab.score(inputs, out=tmp_path / "linear", preset="smoke", encoding="linear")
    assert linear.results["test"]["l1"] > expected + 0.02


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda path: path.unlink(), "lacks 1 of 8"),
        (lambda path: path.write_bytes(path.read_bytes()[:400]), "not a readable image"),
        (lambda path: write_image(path, torch.zeros(3, 16, 32)), "is 32×16, but the pairs are 32×32"),
        (lambda path: write_image(path, torch.full((3, 32, 32), torch.nan)), "NaN"),
        (lambda path: write_image(path.with_suffix(".png"), torch.zeros(3, 32, 32)), "predict one pair"),
    ],
)
def test_a_bad_prediction_is_named_and_nothing_is_written(copies, spoil, message):
    victim = sorted(copies.iterdir())[3]
    spoil(victim)
    with pytest.raises(RelightError, match=message) as error:
        score(copies)
    assert victim.stem in str(error.value)
    assert not (copies.parent / "scored").exists()


def test_predictions_of_another_split_are_not_taken(copies):
    with pytest.raises(RelightError, match=r"lacks 8 of 8.*--split"):
        score(copies, split="val")


def test_training_settings_and_used_folders_are_refused(pairs, copies):
    with pytest.raises(RelightError, match="`train` has no effect"):
        score(copies, ["train.steps=5"])
    assert "already exists" in str(invoke("data", "pairs", "-o", pairs).exception)
    assert "already exists" in str(invoke("score", copies, "--out", pairs).exception)


def resaved(copies, save):
    """Replace each prediction by `save(path without suffix, linear (H, W, 3), the same in sRGB)`."""
    for path in list(copies.iterdir()):
        image = read_image(path).permute(1, 2, 0)
        path.unlink()
        save(path.with_suffix(""), image.numpy(), linear_to_srgb(image).numpy())
    return copies


def as_png(stem, values, kind, **chunks):
    png(stem.with_suffix(".png"), (values * np.iinfo(kind).max).round().astype(kind), **chunks)


@pytest.mark.parametrize(
    ("save", "stored"),
    [
        (lambda stem, linear, srgb: as_png(stem, srgb, np.uint16, sRGB=b"\0"), "srgb"),
        (lambda stem, linear, srgb: as_png(stem, linear, np.uint8, gAMA=(100_000).to_bytes(4)), "linear"),
        (lambda stem, linear, srgb: np.save(stem, linear.transpose(2, 0, 1)), "linear"),
    ],
)
def test_tagged_predictions_and_arrays_score_alike(copies, reference, save, stored):
    run = score(resaved(copies, save))
    assert run.results["test"]["l1"] == pytest.approx(reference.results["test"]["l1"], abs=1e-3)
    assert run.record["encoding"] == stored


@pytest.mark.parametrize(
    ("save", "encoding"),
    [
        (lambda stem, linear, srgb: as_png(stem, srgb, np.uint16), "srgb"),
        (lambda stem, linear, srgb: as_png(stem, linear, np.uint8), "linear"),
        (lambda stem, linear, srgb: np.save(stem, srgb), "srgb"),
    ],
)
def test_untagged_predictions_that_look_otherwise_need_their_encoding(copies, reference, save, encoding):
    with pytest.raises(RelightError, match=f"Say which they are: --encoding {encoding}"):
        score(resaved(copies, save))
    run = score(copies, encoding=encoding)
    assert run.results["test"]["l1"] == pytest.approx(reference.results["test"]["l1"], abs=1e-3)


@pytest.mark.parametrize(
    "save",
    [
        lambda stem, linear, srgb: tifffile.imwrite(
            stem.with_suffix(".tif"), 255 * linear, photometric="rgb"
        ),
        lambda stem, linear, srgb: tifffile.imwrite(
            stem.with_suffix(".tif"), 2 * srgb - 1, photometric="rgb"
        ),
        lambda stem, linear, srgb: as_png(stem, linear / 257, np.uint16),
    ],
)
def test_predictions_on_another_scale_are_refused(copies, save):
    with pytest.raises(RelightError, match="with 0 as black"):
        score(resaved(copies, save), encoding="linear")


def test_untagged_predictions_of_data_without_a_mask_are_scored_and_their_encoding_is_checked(
    domes, tmp_path
):
    settings = [*domes, "eval.metrics.lpips=null"]
    assert invoke("data", "pairs", *settings, "-o", tmp_path / "pairs").exit_code == 0
    (theirs := tmp_path / "theirs").mkdir()

    def predict(encode):
        for path in (tmp_path / "pairs" / "inputs").iterdir():
            levels = (255 * encode(read_image(path).clamp(0, 1))).round().byte()
            Image.fromarray(levels.permute(1, 2, 0).numpy()).save(theirs / f"{path.stem}.png")

    predict(lambda linear: linear)
    with pytest.raises(RelightError, match="--encoding linear"):
        score(theirs, settings)
    predict(linear_to_srgb)
    copied = relightlab.run("copy_input", settings, out=tmp_path / "copy", preset="smoke").results["test"]
    assert score(theirs, settings).results["test"]["l1"] == pytest.approx(copied["l1"], abs=1e-3)
