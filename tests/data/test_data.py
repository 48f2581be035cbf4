import csv
import shutil
import subprocess

import cv2
import numpy as np
import pytest
import torch
from support import COMMAND, YALE_LAMPS, blotches, sphere, training_batch, write_photos, write_yale

from relightlab import Capture, Dataset, Frames, RelightError
from relightlab.config.experiment import dataset_from
from relightlab.data import resize
from relightlab.data.pairs import scored_pairs, scoring_batch
from relightlab.data.register import find_shifts
from relightlab.data.rng import BatchRng
from relightlab.data.splits import Splits
from relightlab.physics import direction, envmap_to_lighting, lambert
from relightlab.registry import Registry
from relightlab_datasets.yale import YaleB
from relightlab_datasets.yale_strobes import INTENSITIES

STILL = {
    "flip_horizontal": 0,
    "intensity": "[1,1]",
    "light_noise": 0,
    "shift": 0,
    "zoom": 0,
    "warp": 0,
    "texture": 0,
}


def splits(*overrides):
    return Splits(dataset_from(["data.size=32", *overrides], Registry()))


def yale(root, *overrides):
    return splits("data.type=yale_b", f"data.root={root}", *overrides)


def batch(domes, wanted=(), step=0, **augment):
    data = splits(
        *domes, "data.register=false", *(f"data.augment.{k}={v}" for k, v in (STILL | augment).items())
    )
    return training_batch(
        data["train"], data.dataset.config, BatchRng(0, step, range(6)), ["diffuse", *wanted]
    )


@pytest.mark.parametrize("size", [(64, 64), (50, 77), (21, 168)])
def test_resize_is_opencvs_area(size):
    picture = torch.rand(168, 168, generator=torch.Generator().manual_seed(0))
    assert np.allclose(
        resize(picture, size),
        cv2.resize(picture.numpy(), size[::-1], interpolation=cv2.INTER_AREA),
        atol=1e-5,
    )


@pytest.mark.parametrize(("option", "dim", "axis"), [("flip_horizontal", 3, 0), ("flip_vertical", 2, 1)])
def test_a_flipped_sample_is_the_render_of_its_flipped_normals_and_light(domes, option, dim, axis):
    plain, flipped = batch(domes), batch(domes, **{option: 1})
    assert torch.equal(flipped.guidance["image"], plain.guidance["image"].flip(dim))
    assert torch.equal(flipped.inputs["target_light"][:, axis], -plain.inputs["target_light"][:, axis])
    for image, light in (("image", "target_light"), ("source_image", "source_light")):
        render = flipped.guidance["albedo"] * lambert(flipped.guidance["normals"], flipped.inputs[light])
        assert (render - flipped.guidance[image]).abs().max() < 0.02


@pytest.mark.parametrize(
    "augment", [{"intensity": "[0.6,1.1]"}, {"texture": 0.05}, {"warp": 0.02, "zoom": 0.1, "shift": 0.1}]
)
def test_augmented_pairs_stay_lambertian(domes, augment):
    plain, changed = batch(domes), batch(domes, **augment)
    assert (changed.guidance["image"] - plain.guidance["image"]).abs().mean() > 0.005
    assert changed.guidance["residual"].abs().mean() < 0.002
    source = changed.guidance["albedo"] * lambert(changed.guidance["normals"], changed.inputs["source_light"])
    assert (source - changed.inputs["source_image"]).abs().mean() < 0.002


def test_light_noise_reaches_the_model_but_not_the_guidance(domes):
    plain, noisy = batch(domes), batch(domes, light_noise=0.01)
    assert 0.005 < (noisy.inputs["target_light"] - plain.inputs["target_light"]).std() < 0.02
    assert torch.equal(noisy.guidance["shading"], plain.guidance["shading"])


def test_random_crops_come_from_all_over_the_frame(domes):
    data = splits(
        *domes,
        "data.margin=0.25",
        "data.train=[yaleB01]",
        *(f"data.augment.{k}={v}" for k, v in STILL.items()),
    )
    whole = data["train"][0].frames().truth["albedo"][0]
    windows = whole.unfold(0, 32, 1).unfold(1, 32, 1).flatten(0, 1)
    crops = training_batch(data["train"], data.dataset.config, BatchRng(0, 0, range(8))).guidance["albedo"][
        :, 0
    ]
    places = [(windows == crop).flatten(1).all(1).nonzero().item() for crop in crops]
    assert whole.shape == (40, 40) and len(set(places)) > 4


def test_a_mixed_input_is_the_render_under_its_environment(domes):
    mixed = batch(domes, wanted=["source_envmap"], mix=1, flip_horizontal=0.5, intensity="[0.6,0.8]")
    lamps, guidance = envmap_to_lighting(mixed.guidance["source_envmap"]), mixed.guidance
    cosines = torch.einsum("bchw,bkc->bkhw", guidance["normals"], lamps.directions).clamp(min=0)
    render = guidance["albedo"] * torch.einsum("bkhw,bkc->bchw", cosines, lamps.weights)
    assert (render - mixed.inputs["source_image"]).abs().mean() < 0.005
    assert (render[:, 0] - render[:, 2]).abs().mean() > 0.01  # grey frames, coloured light


def test_a_batch_is_a_function_of_seed_and_step(domes):
    first, other = batch(domes, step=5, warp=0.02), batch(domes, step=6, warp=0.02)
    torch.rand(100)
    assert torch.equal(batch(domes, step=5, warp=0.02).inputs["source_image"], first.inputs["source_image"])
    assert not torch.equal(other.inputs["source_image"], first.inputs["source_image"])


def test_a_cast_shadow_has_no_visibility_and_no_say_in_the_residual(tmp_path):
    frame = write_yale(tmp_path) / "yaleB09" / "yaleB09_P00A+000E+00.pgm"
    pixels = cv2.imread(str(frame), cv2.IMREAD_GRAYSCALE)
    pixels[12 + 63 : 12 + 105, 63:105] //= 10
    cv2.imwrite(str(frame), pixels)
    data = yale(tmp_path)
    guidance = scoring_batch(scored_pairs(data["test"], [1])[:1], data.dataset.config).guidance
    expected = torch.ones(1, 1, 32, 32)
    expected[..., 12:20, 12:20] = 0
    assert torch.equal(guidance["visibility"], expected)
    assert torch.equal(guidance["residual_mask"], expected)


def test_registration_finds_known_shifts():
    normals, _ = sphere(112, 112, radius=1.6)
    lights = torch.stack([direction(a, e) for a in (-50, -20, 20, 50) for e in (-30, 0, 30)])
    frames = (blotches(112, 112, 0, cells=24) * lambert(normals, lights)).expand(-1, 3, -1, -1)
    shifts = torch.randint(-2, 3, (12, 2), generator=torch.Generator().manual_seed(0))
    moved = torch.stack(
        [f.roll((y, x), (1, 2))[:, 8:-8, 8:-8] for f, (x, y) in zip(frames, shifts.tolist(), strict=True)]
    )
    error = 96 * find_shifts(moved, lights) - shifts
    absorbed = torch.cat([lights[:, :2], torch.ones(12, 1)], dim=1)  # the normals explain this much as well
    assert (error - absorbed @ torch.linalg.lstsq(absorbed, error).solution).abs().mean() < 0.15


def test_splits_are_by_subject(domes):
    assert splits(*domes).subjects["train"] == ["yaleB01", "yaleB02"]
    moved = splits(*domes, "data.test=[yaleB02]").subjects
    assert (moved["train"], moved["val"], moved["test"]) == (["yaleB01"], ["yaleB04"], ["yaleB02"])
    with pytest.raises(RelightError, match="train and test splits share yaleB01"):
        splits(*domes, "data.train=[yaleB01]", "data.test=[yaleB01]")
    with pytest.raises(RelightError, match="Did you mean `yaleB04`"):
        splits(*domes, "data.val=[yaleb4]")


@pytest.mark.parametrize("subjects", [(1, 2, 3), (4, 9, 20), (1, 2, 9), (1, 4, 20)])
def test_any_three_yale_subjects_fill_the_splits(subjects):
    parts = YaleB().split([f"yaleB{number:02d}" for number in subjects])
    assert sorted(map(len, parts.values())) == [1, 1, 1]
    assert len({name for names in parts.values() for name in names}) == 3


def test_the_cache_follows_files_and_settings_and_the_fingerprint_only_content(tmp_path):
    root = write_yale(tmp_path / "a")
    first = yale(root)["test"][0]
    written = first.path.stat().st_mtime_ns
    assert len(first) == len(YALE_LAMPS)
    assert yale(root, "data.augment.warp=0.1")["test"][0].path.stat().st_mtime_ns == written
    assert yale(root, "data.stereo=least_squares")["test"][0].path != first.path
    before = yale(root).describe("test")
    assert yale(shutil.copytree(root, tmp_path / "b")).describe("test") == before
    frame = first.capture.files[0]
    frame.write_bytes(frame.read_bytes()[:-9000] + bytes(9000))
    assert not torch.equal(yale(root)["test"][0].frames().images, first.frames().images)
    assert yale(root).describe("test") != before


def test_a_damaged_cache_file_is_made_again(tmp_path):
    entry = yale(write_yale(tmp_path))["test"][0]
    images = entry.frames().images.clone()
    entry.path.write_bytes(entry.path.read_bytes()[:5000])
    assert torch.equal(yale(tmp_path)["test"][0].frames().images, images)


@pytest.mark.slow
def test_two_processes_fill_one_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("RELIGHTLAB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    arguments = [*COMMAND, "run", "mean_face", "--preset", "smoke", "data.subjects=18", "--out"]
    runs = [subprocess.Popen([*arguments, tmp_path / name], stdout=subprocess.DEVNULL) for name in "ab"]
    assert [run.wait() for run in runs] == [0, 0]
    assert (tmp_path / "a" / "scores_test.csv").read_text() == (
        tmp_path / "b" / "scores_test.csv"
    ).read_text()
    assert len(list((tmp_path / "cache").rglob("*.safetensors"))) == 18


def test_yale_as_published(real_data):
    data = yale(real_data / "CroppedYale", "data.register=false")
    assert data.subjects["test"] == ["yaleB09", "yaleB24", "yaleB36"]
    assert data.subjects["val"] == ["yaleB04", "yaleB20", "yaleB31"]
    assert len(scored_pairs(data["test"], data.dataset.config.pair_offsets)) == 768
    frames = data["test"][0].frames()
    index = frames.names.index("yaleB09_P00A+070E+00")
    assert frames.lights[index, 0] < 0
    assert frames.images[index, ..., :16].mean() > 2 * frames.images[index, ..., 16:].mean()
    with (real_data / "yale_lights.csv").open() as file:
        table = {
            (int(r["azimuth"]), int(r["elevation"])): float(r["intensity"]) for r in csv.DictReader(file)
        }
    assert table == INTENSITIES


def test_the_background_counts_in_training_but_not_in_scores():
    data = Splits(dataset_from(["data.background=0.3"], Registry(), "smoke"))
    settings = data.dataset.config
    assert training_batch(data["train"], settings, BatchRng(0, 0, range(2))).guidance[
        "mask"
    ].min() == pytest.approx(0.3)
    assert scoring_batch(scored_pairs(data["test"], [1]), settings).guidance["mask"].min() == 0


class Untracked(Dataset):
    name = "untracked"
    images = None

    def captures(self):
        return [Capture("anna", "anna")]

    def load(self, capture):
        return Frames(self.images, torch.eye(3), ["a", "b", "c"])


def test_a_capture_without_files_or_version_is_never_stale():
    dataset = Untracked()
    for value in (0.25, 0.5):
        dataset.images = torch.full((3, 3, 16, 16), value)
        assert Splits(dataset)["test"][0].frames().images.mean() == value


@pytest.mark.parametrize(
    ("images", "message"),
    [
        (torch.full((3, 3, 16, 16), 120.0), "1 is white"),
        (torch.ones(3, 3, 16, 16, dtype=torch.uint8), "tensor of floats"),
        (np.ones((3, 3, 16, 16)), "tensor of floats"),
        (torch.ones(3, 16, 16, 3), r"not \(K, 3, H, W\)"),
    ],
)
def test_frames_in_other_conventions_are_refused(images, message):
    dataset = Untracked()
    dataset.images = images
    with pytest.raises(RelightError, match=message):
        Splits(dataset)["test"]


def test_registration_leaves_photos_as_they_are(tmp_path):
    def inputs(register):
        data = splits("data.type=photos", f"data.root={root}", f"data.register={register}")
        return training_batch(data["train"], data.dataset.config, BatchRng(0, 0, range(2)), []).inputs

    root = write_photos(tmp_path / "photos")
    assert torch.equal(inputs("true")["source_image"], inputs("false")["source_image"])
