"""FaceOLAT's pictures need a registration, so these tests read renders in its layout."""

import shutil
from collections import namedtuple
from itertools import pairwise

import numpy as np
import pytest
import torch
from faceolat_renders import ALBEDO, DISTANCE, HEAD, PUBLISHED, RADIUS, Stage, pose, raw
from PIL import Image
from support import astronaut_photo

from relightlab import RelightError
from relightlab.data import find_face, linear_to_srgb
from relightlab.data.fingerprints import same_data
from relightlab.data.pairs import scored_pairs, scoring_batch
from relightlab.data.splits import Splits
from relightlab.data.views import other_views
from relightlab.physics import View, photometric_stereo
from relightlab.utils.files import digest, file_digest
from relightlab_datasets import FaceOlat
from relightlab_field.geometry_losses import LandmarkError
from relightlab_heads import project

SIZE, FIELD = 24, 240


def faceolat(root, **settings):
    return FaceOlat(FaceOlat.Config(root=root, **{"size": SIZE} | settings))


def only_capture(root, **settings):
    dataset = faceolat(root, **settings)
    (capture,) = dataset.captures()
    return dataset.load(capture)


def assert_shows_the_ball(frames, stage, label="Cam06"):
    """Each frame is albedo × max(0, ⟨n, ℓ⟩) of a ball in the middle, under the lamp that it is named after."""
    towards = stage.lamps[[int(name.removeprefix("lamp")) - 1 for name in frames.names]] - HEAD
    lights = torch.nn.functional.normalize(torch.from_numpy(towards @ pose(label)[1]).float(), dim=1)
    assert torch.allclose(frames.lights, lights, atol=2e-3)
    steps = (torch.arange(SIZE) + 0.5 - SIZE / 2) * FIELD / SIZE / RADIUS
    x, y = torch.meshgrid(steps, -steps, indexing="xy")
    inside = x**2 + y**2 < 0.6
    normals = torch.stack([x, y, (1 - x**2 - y**2).sqrt()])[:, inside]
    expected = torch.from_numpy(ALBEDO).float()[:, None] * (lights @ normals).clamp(min=0)[:, None]
    assert (frames.images[..., inside] - expected).abs().mean((1, 2)).max() < 0.012
    found = photometric_stereo(frames.images, frames.lights)[1][:, inside]
    assert (found * normals).sum(0).clamp(max=1).acos().rad2deg().mean() < 3


@pytest.fixture(scope="module")
def download(tmp_path_factory):
    """Three people. One has a second take, and another take has three cameras, one of them a frame late."""
    stage = Stage(tmp_path_factory.mktemp("faceolat")).record("ID20001").record("ID20001", "Cam39", delay=1)
    return stage.record("ID20001", "Cam02").record("ID30001").record("ID20005").record("ID20010")


@pytest.fixture
def copy(download, tmp_path):
    return shutil.copytree(download.root, tmp_path / "copy")


def test_a_take_with_the_published_frame_numbers_gives_its_331_lamps_in_order(tmp_path):
    stage = Stage(tmp_path, PUBLISHED).record("ID20001", delay=1, width=36)
    (tmp_path / "Cam06/ID20001/ID20001.000000.avif").unlink()
    (tmp_path / "Cam06/ID20001/flow_189").mkdir()
    frames = only_capture(tmp_path)
    assert frames.names == [f"lamp{lamp:03}" for lamp in range(1, 332)] and "landmarks" not in frames.truth
    assert_shows_the_ball(frames, stage)


def test_each_camera_has_the_lights_in_its_own_space_and_is_a_view_of_the_others(download):
    data = Splits(faceolat(download.root, cameras=["cam*"], takes=["ID20001"]))
    entries = data["test"]
    assert [entry.capture.name[-5:] for entry in entries] == ["Cam02", "Cam06", "Cam39"]
    for entry in entries:
        frames = entry.frames()
        assert_shows_the_ball(frames, download, entry.capture.name[-5:])
        rotation, shift, lens = (
            frames.truth[f"camera_{key}"] for key in ("rotation", "translation", "intrinsics")
        )
        point = HEAD + 30 * pose(entry.capture.name[-5:])[1][:, 1]  # three pixels up
        pixel = project(torch.from_numpy(point).float()[None] @ rotation.T + shift, lens)
        assert pixel[0].tolist() == pytest.approx([12, 9], abs=0.1)
    batch = scoring_batch(
        scored_pairs(entries[1:2], [1])[:1], data.dataset.config, views=other_views(entries)
    )
    view = View.unpack(batch.inputs["target_view"])
    assert np.allclose(view.rotation[0], pose("Cam39")[1].T @ pose("Cam06")[1], atol=2e-3)
    assert view.shift.abs().max() < 1e-3 and view.scale.item() == pytest.approx(1, abs=0.01)
    with pytest.raises(RelightError, match="68 landmarks, and the data's are 6"):
        LandmarkError().forward({"landmarks": torch.zeros(1, 68, 2)}, batch.guidance)


def test_lamps_behind_the_head_can_be_left_out(download):
    whole, front = (only_capture(download.root, takes=["ID20005"], lamps_within=angle) for angle in (180, 90))
    kept = whole.lights[:, 2] > 0
    assert 0 < kept.sum() < len(kept) and torch.equal(front.images, whole.images[kept])
    assert front.names == [name for name, is_kept in zip(whole.names, kept, strict=True) if is_kept]


@pytest.mark.parametrize("delay", [-2, 3])
def test_a_take_that_starts_early_or_late_keeps_the_lamps_that_it_has(tmp_path, capsys, delay):
    stage = Stage(tmp_path).record("ID40007", delay=delay)
    frames = only_capture(tmp_path)
    assert len(frames.names) == len(stage.lamps) - 1
    assert f"{delay:+} frames from the table's, so it lacks 1." in capsys.readouterr().err
    assert_shows_the_ball(frames, stage)


@pytest.mark.parametrize(
    ("take", "develop", "suffix", "settings"),
    [
        ("ID20088", lambda light: raw(light) / 2, "exr", {}),
        ("ID20116", lambda light: raw(light) / 2, "exr", {}),
        ("ID20117", raw, "exr", {}),
        ("ID30088", lambda light: light / 4, "exr", {"correct_colours": False, "exposure": 4}),
        (
            "ID20087",
            lambda light: linear_to_srgb(torch.from_numpy(light)).numpy(),
            "avif",
            {"encoding": "srgb"},
        ),
        ("ID20001", lambda light: light ** (1 / 2.2), "avif", {"encoding": "gamma2.2"}),
    ],
)
def test_exposure_encoding_and_colours_are_undone(tmp_path, take, develop, suffix, settings):
    stage = Stage(tmp_path).record(take, develop=develop, suffix=suffix)
    assert_shows_the_ball(only_capture(tmp_path, **settings), stage)


def test_frames_with_a_gamma_are_not_taken_for_linear(tmp_path):
    Stage(tmp_path).record("ID20001", develop=lambda light: light ** (1 / 2.2))
    with pytest.raises(RelightError, match=r"Set data\.encoding=srgb"):
        only_capture(tmp_path)


def test_the_crop_follows_a_face_that_is_away_from_the_cameras_aim(tmp_path):
    photo, pitch, centre = astronaut_photo(), 1.6, HEAD + np.array([35, 70, 60])
    box = find_face(photo).box

    def poster(origin, rays):
        points = origin + rays * (centre[2] - origin[2]) / rays[..., 2:] - centre
        columns = (box.centre[0] + points[..., 0] / pitch).astype(int).clip(0, 255)
        rows = (box.centre[1] - points[..., 1] / pitch).astype(int).clip(0, 287)
        return 0.6 * photo.permute(1, 2, 0).numpy()[rows, columns], np.zeros_like(rays) + np.array([0, 0, 1])

    stage = Stage(tmp_path)
    for label in ("Cam06", "Cam39"):
        stage.record("ID20001", label, scene=poster, width=135, suffix="exr")
    dataset = faceolat(tmp_path, cameras=["Cam*"], size=96, check=False)
    frames = dataset.load(dataset.captures()[0])
    found = find_face(frames.images.mean(0)).box
    assert found.centre == pytest.approx((48, 48), abs=2.5)
    assert found.side == pytest.approx(box.side * pitch * 96 / FIELD, rel=0.08)
    distance = frames.truth["camera_intrinsics"][0, 0] * FIELD / 96
    assert (
        distance == pytest.approx(np.linalg.norm(pose("Cam06")[0] - centre), abs=20)
        and distance < DISTANCE - 40
    )
    # The picture ends 134 mm to the right of the aim, and the crop 155 mm.
    assert (
        frames.mask[..., :84].all() and not frames.mask[..., 91:].any() and not frames.images[..., 91:].any()
    )


def test_a_person_is_in_one_split_whatever_else_is_downloaded(download):
    data = Splits(faceolat(download.root))
    assert {split: [one.name for one in data.captures(split)] for split in ("train", "val", "test")} == {
        "train": ["subject001/ID20001/Cam06", "subject001/ID30001/Cam06"],
        "val": ["subject005/ID20005/Cam06"],
        "test": ["subject010/ID20010/Cam06"],
    }
    everyone = [f"subject{number:03}" for number in range(1, 140)]
    whole, part = data.dataset.split(everyone), data.dataset.split(everyone[3:40])
    assert [len(whole[split]) for split in ("train", "val", "test")] == [112, 14, 13]
    assert all(set(part[split]) < set(whole[split]) for split in whole)
    assert data.dataset.split(everyone[:3]) == {
        "train": everyone[:1],
        "val": everyone[1:2],
        "test": everyone[2:3],
    }
    assert faceolat(None, takes=["ID3*"], field=300).population() == data.dataset.population()


def test_cameras_that_are_not_aligned_or_bear_anothers_label_are_left_out(tmp_path, capsys):
    stage = Stage(tmp_path).record("ID20001", suffix="exr")
    for person, labels in {
        "002": {"Cam39": "Cam06", "Cam06": "Cam05"},
        "003": {"Cam06": None},
        "004": {},
    }.items():
        stage.calibrate(person, labels)
    for take in ("ID20002", "ID20003", "ID20009"):
        (tmp_path / "Cam06" / take).mkdir()
    assert [capture.subject for capture in faceolat(tmp_path).captures()] == ["subject001"]
    assert "3 of 4 captures, such as Cam06/ID20002, Cam06/ID20003, Cam06/ID20009" in capsys.readouterr().err


def test_a_missing_frame_is_named_and_its_take_can_be_skipped(copy):
    (copy / "Cam06/ID30001/ID30001.000007.avif").unlink()
    (copy / "Cam06/ID30001/ID30001.000026.avif").write_bytes(b"")
    with pytest.raises(
        RelightError, match=r"ID30001\.000007\.avif is missing.* 1 more.*data\.skip=\[ID30001\]"
    ):
        faceolat(copy).captures()
    assert len(faceolat(copy, skip=["ID30001"]).captures()) == 3


def test_a_dropped_frame_a_turned_picture_and_motion_are_noticed(copy, capsys):
    first, second, third = (
        sorted((copy / "Cam06" / take).iterdir()) for take in ("ID20001", "ID20005", "ID20010")
    )
    for path, later in pairwise(first[20:]):
        shutil.copy(later, path)
    with pytest.raises(RelightError, match=r"000023\.avif is not fully lit"):
        only_capture(copy, takes=["ID20001"])
    Image.open(second[3]).rotate(90, expand=True).save(second[3])
    with pytest.raises(
        RelightError, match=r"000003\.avif is 102×54, but its camera was calibrated at 2160×4096"
    ):
        only_capture(copy, takes=["ID20005"])
    only_capture(copy, takes=["ID20010"])
    assert "moved" not in capsys.readouterr().err
    Image.fromarray(np.roll(Image.open(third[26]), 3, axis=0)).save(third[26])
    only_capture(copy, takes=["ID20010"])
    assert "ID20010 moved" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("file", "text", "cause"),
    [
        ("relighting/lights/light_pattern_per_frame.json", "[[0, 0], [2, 1]]", "do not count up"),
        (
            "relighting/lights/light_pattern_per_frame.json",
            "[[0, 0], [1, 1], [2, 0], [3, 0]]",
            "21 lights once",
        ),
        ("relighting/lights/light_pattern_metadata.json", "<!DOCTYPE html>", "not as FaceOLAT publishes"),
        ("relighting/lights/light_pattern_metadata.json", '{"light_positions": [[1, 2, NaN]]}', "NaN"),
        ("relighting/colorcalib.mat", "1 0\n0 1", "not as FaceOLAT publishes"),
        ("calibration/cameras/005.xml", "<document><chunk/></document>", "no transform/rotation"),
        ("calibration/cameras/005.xml", "<document><chu", "Metashape's cameras"),
    ],
)
def test_a_damaged_table_is_named(copy, file, text, cause):
    (copy / file).write_text(text)
    with pytest.raises(RelightError, match=f"{file.rpartition('/')[2]}.*{cause}"):
        faceolat(copy).captures()


def test_wrong_settings_name_their_fix(download, tmp_path):
    for settings, message in [
        ({"root": tmp_path}, "no folder such as Cam06/ID20001"),
        ({"root": download.root, "repository": tmp_path}, "Set data.repository"),
        ({"root": download.root, "cameras": ["Cam6"]}, "Did you mean `Cam06`"),
        ({"root": download.root, "skip": ["ID3001"]}, "data.skip has `ID3001`.* Did you mean `ID30001`"),
    ]:
        with pytest.raises(RelightError, match=message):
            faceolat(**settings).captures()


def test_the_cache_follows_the_frames_but_not_their_place_or_the_choice_of_takes(download, copy):
    def cache_file(root, **settings):
        return Splits(faceolat(root, **settings))["test"][0].path

    before = cache_file(download.root)
    assert cache_file(copy, repository=copy, takes=["ID20010"]) == cache_file(copy, skip=["ID3*"]) == before
    assert cache_file(copy, size=16, margin=0.5) != before
    Image.new("RGB", (54, 102)).save(copy / "Cam06/ID20010/ID20010.000002.avif")
    assert cache_file(copy) != before


def test_a_frame_that_is_rewritten_at_the_same_size_changes_the_data(tmp_path):
    root = Stage(tmp_path).record("ID20010", suffix="exr").root
    first, second = (root / f"Cam06/ID20010/ID20010.00000{number}.exr" for number in (2, 3))
    contents = [path.read_bytes() for path in (first, second)]
    contents = [one.ljust(max(map(len, contents)), b"\0") for one in contents]
    described = []
    for content in contents:
        first.write_bytes(content)
        data = Splits(faceolat(root, check=False))
        described.append((data.describe("test"), data["test"][0].frames().images))
    (before, old), (after, new) = described
    assert not same_data(before, after) and not torch.equal(old, new)


def test_a_run_that_knew_the_frames_by_their_sizes_is_of_the_same_data(download):
    data = Splits(faceolat(download.root))
    [entry] = data["test"]
    rig = data.dataset.rig
    key_frame = rig.full_frames[len(rig.full_frames) // 2]
    files = [download.root / f"Cam06/ID20010/ID20010.{key_frame:06}.avif", rig.calibration("010"), *rig.files]
    source = digest(entry.capture.version, [file_digest(path) for path in files])
    stored = {
        "subjects": ["subject010"],
        "fingerprint": digest([(entry.capture.name, entry.frame_names, source)]),
    }
    assert same_data(stored, data.describe("test"))


@pytest.mark.parametrize("register", [False, True])
def test_a_run_past_the_disk_budget_is_refused_before_a_frame_is_read(
    download, tmp_path, monkeypatch, register
):
    def test_split():
        return Splits(faceolat(download.root, register=register, size=32))["test"]

    stored = test_split()[0].path.stat().st_size
    monkeypatch.setattr(FaceOlat, "load", None)
    monkeypatch.setenv("RELIGHTLAB_CACHE_GB", str(stored / 1e9))
    monkeypatch.setattr(shutil, "disk_usage", lambda _: namedtuple("Usage", "free")(0.98 * stored))
    test_split()  # it is there already
    monkeypatch.setenv("RELIGHTLAB_CACHE", str(tmp_path))
    with pytest.raises(RelightError, match=r"GB free.*larger disk"):
        test_split()
    monkeypatch.setenv("RELIGHTLAB_CACHE_GB", str(0.98 * stored / 1e9))
    with pytest.raises(RelightError, match="set RELIGHTLAB_CACHE_GB=1"):
        test_split()
