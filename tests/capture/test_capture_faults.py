"""Captures that would train on the wrong thing: misnumbered, turned, or at odds with their lights."""

import json
from dataclasses import replace

import numpy as np
import pillow_heif
import pytest
import torch
from PIL import Image, ImageOps

from relightlab import RelightError
from relightlab.capture import examine, read_light_table, write_capture
from relightlab.capture.tables import light_table_text
from relightlab.data import linear_to_srgb, read_image, write_image
from relightlab.data.splits import Splits
from relightlab.imaging.images import to_bytes
from relightlab.physics import direction
from relightlab_datasets.folder import Folder
from relightlab_stage.chrome import render_chrome_sphere
from relightlab_stage.dataset import VirtualStage

ORIENTATION = 0x0112


@pytest.fixture(scope="module")
def head():
    stage = VirtualStage(VirtualStage.Config(size=48, occluders=0))
    return stage.load(stage.captures()[0])


def folder(root, **settings):
    return Folder(Folder.Config(root=root, size=48, **settings))


def loaded(root, **settings):
    dataset = folder(root, **settings)
    return [dataset.load(capture) for capture in dataset.captures()]


def write_table(root, lights, index=None):
    """`index` is a column of running numbers; without one, the labels are words."""
    labels = [str(number) for number in index] if index else ["lamp"] * len(lights)
    root.mkdir(parents=True, exist_ok=True)
    (root / "lights.csv").write_text(light_table_text(lights, labels, "index"))


def shoot(place, names, images=None):
    """Without `images`, frames that say nothing about their lights."""
    place.mkdir(parents=True)
    for position, name in enumerate(names):
        stem = name if isinstance(name, str) else f"cam2_{name:03d}_v1"
        write_image(place / f"{stem}.exr", torch.full((3, 4, 4), 0.5) if images is None else images[position])


@pytest.mark.parametrize(
    ("captures", "index", "cause"),
    [
        ([range(2, 8)], None, "002_v1.exr takes the light of number 1"),
        ([range(6), range(6), range(1, 7)], None, "Capture c2.*number 0, with which other captures start"),
        ([range(11, 17), range(11, 17), range(10, 16)], None, "Capture c2.*number 11"),
        ([[1, 2, 3, 5, 6, 7]], None, "005_v1.exr takes the light of number 4.*gap"),
        ([range(1, 7), [1, 2, 3, 4, 5, 7]], None, "Capture c1.*gap"),
        ([[1, 2, 3, 4, 5, "preview"]], None, "preview.exr is named unlike"),
        ([range(1, 7)] * 2, range(6), "number 0, by the table's own numbers"),
        ([range(1, 7)], [2, 1, 3, 4, 5, 6], "number 2, by the table's own numbers"),
    ],
)
def test_frame_numbers_must_agree_with_the_table(head, tmp_path, captures, index, cause):
    write_table(tmp_path, head.lights[:6], index)
    for number, names in enumerate(captures):
        shoot(tmp_path / f"c{number}", names)
    with pytest.raises(RelightError, match=f"{cause}.*data.check=false"):
        loaded(tmp_path)
    assert len(loaded(tmp_path, check=False)) == len(captures)


@pytest.mark.parametrize(
    ("captures", "index"),
    [
        pytest.param([range(6)], None, id="from 0"),
        pytest.param([range(411, 417), range(417, 423), range(430, 436)], range(6), id="a camera's counter"),
        pytest.param([range(0, 90, 15)], None, id="angles"),
        pytest.param([[1, 2, 3, 5, 6, 7]] * 2, None, id="a lamp that all lack"),
        pytest.param([[1, 2, 3, 5, 6, 7]], [1, 2, 3, 5, 6, 7], id="a lamp that the table lacks"),
    ],
)
def test_sound_numberings_pass(head, tmp_path, captures, index):
    write_table(tmp_path, head.lights[:6], index)
    for number, names in enumerate(captures):
        shoot(tmp_path / f"c{number}", names)
    assert len(loaded(tmp_path)) == len(captures)


def test_fully_lit_frames_count_among_the_numbers(head, tmp_path):
    write_table(tmp_path, head.lights[:6], range(6))
    (tmp_path / "capture.yaml").write_text("full_every: 4")
    shoot(tmp_path / "a", range(8))
    assert len(loaded(tmp_path)[0].images) == 6
    shoot(tmp_path / "b", range(1, 9))
    with pytest.raises(RelightError, match=r"Capture b.*other captures start"):
        loaded(tmp_path)


def test_the_pictures_tell_a_late_start_from_another_way_of_counting(head, tmp_path):
    write_table(tmp_path, head.lights[:-1], range(31))
    shoot(tmp_path / "counts_from_1", range(1, 32), head.images[:-1])
    assert len(loaded(tmp_path)) == 1
    shoot(tmp_path / "late", range(1, 32), head.images[1:])
    with pytest.raises(RelightError, match=r"Capture late.*numbers disagree"):
        loaded(tmp_path)


SURE = {
    "order": lambda head: replace(head, lights=head.lights.roll(1, 0)),
    "do not look alike": lambda head: replace(head, lights=head.lights[torch.arange(32) * 13 % 32]),
    "data.axes=x,-y,z": lambda head: replace(head, lights=head.lights * torch.tensor([1, -1, 1])),
    "data.encoding=srgb": lambda head: replace(head, images=linear_to_srgb(head.images)),
    "black": lambda head: replace(head, images=0 * head.images),
}


@pytest.mark.parametrize("cause", SURE)
def test_a_sure_fault_stops_reading_even_after_it_was_let_pass(head, tmp_path, cause):
    write_capture(SURE[cause](head), tmp_path / "anna")
    assert len(Splits(folder(tmp_path, check=False))["all"]) == 1
    with pytest.raises(RelightError, match=f"Capture anna.*{cause}"):
        Splits(folder(tmp_path))["all"]


def test_two_swapped_lights_are_sure_but_one_odd_frame_is_not(head):
    left, right = (int((head.lights @ direction(azimuth, 0)).argmax()) for azimuth in (-35, 35))
    images = head.images.clone()
    images[left] = head.images[right]
    assert [fault.sure for fault in examine(replace(head, images=images)).faults] == [False]
    images[right] = head.images[left]
    assert [fault.sure for fault in examine(replace(head, images=images)).faults] == [True]


def test_a_doubtful_fault_is_only_told(head, tmp_path, capsys):
    write_capture(replace(head, lights=head.lights * torch.tensor([-1, -1, 1])), tmp_path / "anna")
    assert len(loaded(tmp_path)) == 1
    assert "hollow" in capsys.readouterr().err


def test_run_stops_where_check_and_stereo_report(head, tmp_path, cli):
    write_table(root := tmp_path / "data", head.lights[:-1])
    for name, start in {"a": 0, "b": 0, "c": 1}.items():
        shoot(root / name, range(start, start + 31), head.images[start:])
    status, out, _ = cli("data", "check", root, "--json", "-o", tmp_path / "sheets")
    kinds = [[fault["kind"] for fault in capture["faults"]] for capture in json.loads(out)["captures"]]
    assert (status, kinds) == (1, [[], [], ["numbers"]]) and (tmp_path / "sheets/c.png").exists()
    status, _, err = cli("data", "stereo", root, "--only", "c", "-o", tmp_path / "stereo")
    assert status == 0 and "numbers disagree" in err
    data = ("data.type=folder", f"data.root={root}")
    status, _, err = cli("run", "ours_dssim", *data, "--preset", "smoke", "--out", tmp_path / "run")
    assert status == 1 and "numbers disagree" in err


def test_published_captures_raise_no_alarm(real_data, tmp_path, cli, capsys):
    cli("data", "calibrate", real_data / "chrome/chrome", "--encoding", "linear", "-o", tmp_path / "l.csv")
    assert len(loaded(real_data / "chrome", lights=tmp_path / "l.csv", encoding="linear")) == 3
    assert len(loaded(real_data / "rti")) == len(loaded(real_data / "rti", match="order")) == 1
    assert "faulty" not in capsys.readouterr().err


def save_jpeg(path, image, tag=1):
    exif = Image.Exif()
    exif[ORIENTATION] = tag
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(to_bytes(image.expand(3, -1, -1)).numpy()).save(path, quality=95, exif=exif)


def as_shown(path):
    """What Pillow, like any viewer, makes of the file."""
    with Image.open(path) as image:
        return torch.from_numpy(np.array(ImageOps.exif_transpose(image))).permute(2, 0, 1) / 255


def shoot_jpegs(root, head, tags, width=48):
    write_table(root, head.lights)
    for number, image in enumerate(head.images):
        save_jpeg(root / f"{number}.jpg", image[..., :width], tags[number % len(tags)])
    return root


@pytest.mark.parametrize("width", [48, 40])
@pytest.mark.parametrize("tags", [(6, 1, 3, 8), (6,) * 31 + (8,), (1, 2, 3, 4, 5, 6, 7, 8)])
def test_mixed_orientations_are_read_as_stored(head, tmp_path, tags, width):
    plain, mixed = (shoot_jpegs(tmp_path / n, head, t, width) for n, t in {"a": (1,), "b": tags}.items())
    for root, (first, last) in {plain: (1, 1), mixed: (3, 6)}.items():
        save_jpeg(root / "full_1.jpg", head.images.mean(0)[..., :width], first)
        save_jpeg(root / "full_2.jpg", head.images.mean(0)[..., :width], last)
        save_jpeg(root / "ambient.jpg", 0.02 * head.images[0, ..., :width], last)
        write_image(root / "mask.png", head.mask[..., :width])
    (expected,), (frames,) = loaded(plain), loaded(mixed)
    assert torch.equal(frames.images, expected.images) and torch.equal(frames.mask, expected.mask)
    assert folder(plain).captures()[0].format_1 and not folder(mixed).captures()[0].format_1


@pytest.mark.parametrize("width", [48, 40])
@pytest.mark.parametrize("painted_over", [3, 6, 8])
def test_a_mask_painted_over_a_turned_frame_is_turned_back(head, tmp_path, painted_over, width):
    root = shoot_jpegs(tmp_path / "anna", head, (6, 1, 3, 8), width)
    save_jpeg(tmp_path / "mask.jpg", head.mask[..., :width], painted_over)
    write_image(root / "mask.exr", as_shown(tmp_path / "mask.jpg"))
    assert (loaded(root)[0].mask - head.mask[..., :width]).abs().mean() < 0.02


def test_a_phones_mixed_orientations_are_read_as_stored(head, tmp_path):
    write_table(tmp_path, head.lights[:4])
    stored = head.images[:4, ..., :40].clamp(max=1)
    for number, tag in enumerate((6, 1, 3, 8)):
        exif = Image.Exif()
        exif[ORIENTATION] = tag
        picture = pillow_heif.from_bytes("RGB", (40, 48), to_bytes(stored[number]).numpy().tobytes())
        picture.save(tmp_path / f"{number}.heic", quality=-1, chroma=444, exif=exif.tobytes())
    assert read_image(tmp_path / "0.heic").shape == (3, 40, 48)
    torch.testing.assert_close(loaded(tmp_path)[0].images, stored, atol=0.03, rtol=0)


def test_one_orientation_throughout_is_heeded(head, tmp_path):
    root = shoot_jpegs(tmp_path, head, (6,), width=40)
    save_jpeg(root / "ambient.jpg", torch.zeros(3, 48, 40), tag=1)
    (frames,) = loaded(root, encoding="linear", check=False)
    torch.testing.assert_close(frames.images[5], as_shown(root / "5.jpg"), atol=2 / 255, rtol=0)


@pytest.mark.parametrize(("width", "tag", "turns"), [(40, 6, 1), (48, 6, 1), (40, 3, 2)])
def test_tags_that_are_true_are_heeded_though_they_differ(head, tmp_path, width, tag, turns):
    root = shoot_jpegs(tmp_path, head, (1,), width)
    for number in range(0, 32, 3):
        save_jpeg(root / f"{number}.jpg", head.images[number, ..., :width].rot90(turns, (1, 2)), tag)
    assert (loaded(root)[0].images - head.images[..., :width].clamp(max=1)).abs().mean() < 0.01


def test_a_chrome_sphere_of_mixed_orientations_gives_the_lights_as_stored(tmp_path, cli):
    lights = direction(torch.linspace(-60, 60, 8), torch.linspace(0, 9, 8).sin() * 40)
    images, mask = render_chrome_sphere(lights, 128, centre=(0.5, 0.5), radius=0.4)
    for number, image in enumerate(images):
        save_jpeg(tmp_path / f"{number}.jpg", image / images.max(), (1, 6, 3, 8)[number % 4])
    write_image(tmp_path / "mask.png", mask)
    cli("data", "calibrate", tmp_path, "-o", tmp_path / "l.csv")
    torch.testing.assert_close(read_light_table(tmp_path / "l.csv").vectors, lights, atol=0.03, rtol=0)
