import json
from dataclasses import replace

import pytest
import torch
from PIL import Image
from typer.testing import CliRunner

from relightlab import RelightError
from relightlab.capture import read_light_table, write_capture
from relightlab.capture.faults import examine
from relightlab.cli import app
from relightlab.data import linear_to_srgb, read_image, srgb_to_linear, write_image
from relightlab.physics import angular_error, direction, lambert
from relightlab_stage.chrome import render_chrome_sphere
from relightlab_stage.dataset import VirtualStage


def data(*arguments, status=0):
    result = CliRunner().invoke(app, ["data", *map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.stdout


def degrees(a, b):
    return angular_error(a[..., None, None], b[..., None, None]).flatten()


@pytest.fixture(scope="module")
def head():
    stage = VirtualStage(VirtualStage.Config(size=48, occluders=0))
    return stage.load(stage.captures()[0])


def test_a_sound_capture_has_no_fault(head):
    verdict = examine(head)
    assert verdict.faults == verdict.remarks == [] and verdict.unexplained < 0.3


@pytest.mark.parametrize(
    ("signs", "order", "axes"),
    [
        ((-1, 1, 1), [0, 1, 2], "-x,y,z"),
        ((1, -1, 1), [0, 1, 2], "x,-y,z"),
        ((-1, -1, 1), [0, 1, 2], "-x,-y,z"),
        ((1, -1, 1), [0, 2, 1], "x,z,-y"),
    ],
)
def test_wrong_axes_are_caught_with_the_setting_that_mends_them(head, signs, order, axes):
    (fault,) = examine(replace(head, lights=head.lights[:, order] * torch.tensor(signs))).faults
    assert f"data.axes={axes};" in fault.message


def test_lights_out_of_order_are_caught(head):
    count = len(head.lights)
    shuffled = torch.randperm(count, generator=torch.Generator().manual_seed(0))
    for order in (shuffled, torch.arange(count).roll(1), sorted(range(count), key=str)):
        assert [fault.kind for fault in examine(replace(head, lights=head.lights[order])).faults] == ["order"]
    pair = [int((head.lights @ direction(azimuth, 0)).argmax()) for azimuth in (-35, 35)]
    swapped = head.lights.clone()
    swapped[pair] = head.lights[pair[::-1]]
    (fault,) = examine(replace(head, lights=swapped)).faults
    assert fault.frames == tuple(sorted(pair))


@pytest.mark.parametrize(("curve", "encoding"), [(linear_to_srgb, "srgb"), (srgb_to_linear, "linear")])
def test_a_wrong_gamma_is_caught(head, curve, encoding):
    (fault,) = examine(replace(head, images=curve(head.images))).faults
    assert f"data.encoding={encoding}" in fault.message


def test_a_misfire_is_a_remark(head):
    front = int(head.lights[:, 2].argmax())
    images = head.images.clone()
    images[front] *= 0.01
    verdict = examine(replace(head, images=images))
    assert verdict.faults == [] and [remark.frames for remark in verdict.remarks] == [(front,)]


def test_check_draws_sheets_and_its_advice_works(head, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_capture(replace(head, lights=head.lights * torch.tensor([1, -1, 1])), tmp_path / "all/anna")
    assert "data.axes=x,-y,z;" in data("check", "all", "data.axes=-x,-y,z", status=1)
    report = json.loads(data("check", "all", "data.axes=x,-y,z", "--json"))
    assert (report["faulty"], report["sheets"], report["captures"][0]["frames"]) == (0, "check-2", 32)
    with Image.open("check-2/anna.png") as sheet:
        assert sheet.width * sheet.height > 32 * 128 * 128
    (tmp_path / "all/anna" / f"{head.names[3]}.exr").write_text("damaged")
    assert f"{head.names[3]}.exr is not a readable image" in data("check", "all", status=1)


def test_stereo_writes_parts_that_add_up_to_the_frames(head, tmp_path):
    write_capture(head, tmp_path / "anna")
    out = tmp_path / "out"
    assert 0 < json.loads(data("stereo", tmp_path / "anna", "-o", out, "--json"))["normal_error_degrees"] < 20
    albedo, normals, residual = (
        read_image(out / f"{n}.exr") for n in ("albedo", "normals", "residuals/light002")
    )
    rebuilt = albedo * lambert(normals, head.lights[2]) + residual
    torch.testing.assert_close(rebuilt, head.images[2] * (head.mask > 0.5))


def test_a_rendered_chrome_sphere_gives_its_lights(tmp_path):
    directions = direction(torch.linspace(-120, 120, 11), torch.linspace(0, 9, 11).sin() * 60)
    strengths = torch.linspace(0.8, 1.2, 11)
    images, mask = render_chrome_sphere(directions * strengths[:, None], 192, centre=(0.45, 0.55), radius=0.4)
    for index, image in enumerate(images):
        write_image(tmp_path / f"ball{index}.exr", image)
    write_image(tmp_path / "mask.exr", mask)
    for name, options in {"a.csv": [], "b.csv": ["--circle", "86.4,105.6,76.8"]}.items():
        data("calibrate", tmp_path, "-o", tmp_path / name, *options)
        table = read_light_table(tmp_path / name)
        assert degrees(table.vectors, directions).max() < 1
        torch.testing.assert_close(table.colours[:, 0], strengths, rtol=0.03, atol=0)
    write_image(tmp_path / "ball3.exr", mask.expand(3, -1, -1) * 0.01)
    with pytest.raises(RelightError, match=r"ball3\.exr has no highlight"):
        data("calibrate", tmp_path)


def test_render_writes_what_check_reads(tmp_path):
    data("render", "data.subjects=3", "data.size=16", "data.lights=4", "-o", tmp_path / "stage")
    printed = data("check", tmp_path / "stage", "--only", "s001", "-o", tmp_path / "sheets")
    assert printed.startswith("s001/") and "4 frames" in printed and "too few" in printed


def test_no_command_overwrites_files(head, tmp_path):
    write_capture(head, anna := tmp_path / "anna")
    before = {path: path.read_bytes() for path in anna.iterdir()}
    for arguments in (["check", anna], ["stereo", anna], ["render"], ["calibrate", anna]):
        for out in (anna, anna / "lights.csv"):
            with pytest.raises(RelightError, match="already exists"):
                data(*arguments, "-o", out)
    assert {path: path.read_bytes() for path in anna.iterdir()} == before


def test_the_published_chrome_sphere_calibrates_the_grey_one(real_data, tmp_path):
    # fmt: off
    published = torch.tensor([
        [497, 466, 732], [243, 136, 960], [-38, 174, 984], [-95, 443, 892], [-319, 506, 801],
        [-110, 562, 820], [282, 422, 861], [101, 431, 897], [207, 337, 919], [90, 333, 939],
        [131, 46, 990], [-142, 362, 921],
    ]) / 1000
    # fmt: on
    data("calibrate", real_data / "chrome/chrome", "--encoding", "linear", "-o", table := tmp_path / "l.csv")
    assert degrees(read_light_table(table).vectors, published).max() < 2
    check = ("check", real_data / "chrome/gray", f"data.lights={table}")
    assert "data.encoding=linear" in data(*check, "-o", tmp_path / "a", status=1)
    data(*check, "data.encoding=linear", "-o", tmp_path / "b")


def test_published_folders_are_recognised_and_pass(real_data, tmp_path):
    cases = {
        "rti/item7": ("folder", "*"),
        "diligent/ballPNG": ("diligent", "*"),
        "CroppedYale": ("yale_b", "*10"),
    }
    for place, (name, only) in cases.items():
        printed = data("check", real_data / place, "--only", only, "--json", "-o", tmp_path / name)
        assert json.loads(printed)["type"] == name


def test_stereo_gives_diligents_published_error(real_data, tmp_path):
    ball = real_data / "diligent/ballPNG"
    printed = data("stereo", ball, "data.stereo=least_squares", "--json", "-o", tmp_path)
    assert json.loads(printed)["normal_error_degrees"] == pytest.approx(4.10, abs=0.02)
