"""A result is replaced only by a result of the same photo or video."""

# ruff: noqa: F811  (tests name the imported fixtures)

import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import ImageOps
from test_photos import astronaut, files_in, plaster, plaster_run, relight  # noqa: F401
from test_video import record, shots

import relightlab
from relightlab import RelightError
from relightlab.photos.command import jobs

BOX = (40, 34, 48, 48)
pytestmark = pytest.mark.usefixtures("relight")


@pytest.fixture
def lit(plaster):
    ImageOps.mirror(astronaut()).save("other.png")
    astronaut().convert("L").point(lambda _: 255).save("all.png")
    usual = {"lights": ["30,0"], "box": BOX, "mask": "all.png"}
    return lambda photo, out, **options: relightlab.relight(plaster, photo, out, **usual | options)


def test_a_second_days_photo_of_the_same_name_replaces_nothing(relight, tmp_path):
    for day, photo in (("day1", astronaut()), ("day2", ImageOps.mirror(astronaut()))):
        Path(day).mkdir()
        photo.save(f"{day}/IMG_0001.jpg")
    options = "--box 40,34,48,48 --light 30,0 -o out"
    assert relight(f"day1 {options}")[0] == 0
    before = files_in(tmp_path)
    status, _, err = relight(f"day2 {options}")
    assert status == 1 and "not an earlier result of day2" in err and files_in(tmp_path) == before


@pytest.mark.parametrize("suffix", ["png", "jpg", "webp", "bmp", "tif", "exr", "hdr", "gif", "mp4"])
def test_the_content_tells_photos_apart_and_not_the_path(lit, suffix):
    out, options = Path(f"out.{suffix}"), {"motion": "orbit", "frames": 2} if suffix in ("gif", "mp4") else {}
    lit("face.png", out, **options)
    first = out.read_bytes()
    shutil.move("face.png", "moved.png")
    shutil.copy("other.png", "face.png")
    with pytest.raises(RelightError, match="--force"):
        lit("face.png", out, **options)
    assert out.read_bytes() == first
    lit("moved.png", out, lights=["-60,0"], **options)
    assert out.read_bytes() != first


def test_arrays_and_layers_are_told_apart_too(lit):
    for _ in range(2):
        lit(astronaut(), "a.png", layers="layers")
    with pytest.raises(RelightError, match=r"a\.png exists"):
        lit(np.asarray(astronaut())[:, ::-1], "a.png")
    with pytest.raises(RelightError, match=r"\.exr exists"):
        lit("other.png", "b.png", layers="layers")
    lit("other.png", "a.png", layers="layers", force=True)


def test_a_result_that_another_command_wrote_meanwhile_stays(lit, monkeypatch):
    record("one.mp4", shots([0, 0]))
    record("two.mp4", shots([1, 1]))
    write_movie, theirs = jobs.write_movie, []

    def overtaken(*arguments):
        monkeypatch.setattr(jobs, "write_movie", write_movie)
        lit("two.mp4", "out.mp4")
        theirs.append(Path("out.mp4").read_bytes())
        write_movie(*arguments)

    monkeypatch.setattr(jobs, "write_movie", overtaken)
    with pytest.raises(RelightError, match=r"not an earlier result of one\.mp4"):
        lit("one.mp4", "out.mp4")
    assert [Path("out.mp4").read_bytes()] == theirs and not list(Path().glob(".*"))


@pytest.mark.parametrize("suffix", ["png", "jpg", "webp", "bmp", "tif", "exr", "hdr", "gif", "mp4"])
def test_a_result_names_its_upsampler_and_gives_way_to_that_of_another(lit, relight, suffix):
    options = "--orbit --frames 2" if suffix in ("gif", "mp4") else "--light 30,0"
    for override, name in (("", b"ratio"), ("photo.upsampler.type=none", b"none")):
        assert (
            relight(f"face.png {override} --box 40,34,48,48 --mask all.png {options} -o a.{suffix}")[0] == 0
        )
        assert set(
            re.findall(rb"relightlab \w{16} upsampler=(ratio|none)", Path(f"a.{suffix}").read_bytes())
        ) == {name}


def test_every_layer_names_the_upsampler(lit):
    assert all(b"upsampler=ratio" in path.read_bytes() for path in lit("face.png", "a.png", layers="layers"))
