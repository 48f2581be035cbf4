import struct
import subprocess
import sys
import zlib

import cv2
import numpy as np
import OpenImageIO as oiio
import pytest
import torch
from PIL import Image
from skimage.color import colorconv

from relightlab import RelightError
from relightlab.data import read_image, srgb_to_linear, write_image
from relightlab.imaging.images import to_bytes

NOISE = np.random.default_rng(0).integers(0, 65536, (48, 64, 3), dtype=np.uint16)
BYTES = (NOISE >> 8).astype(np.uint8)


def pixels(path, encoding="linear"):
    return read_image(path, encoding).permute(1, 2, 0).numpy()


def by_opencv(path, flags=cv2.IMREAD_UNCHANGED):
    values = np.atleast_3d(cv2.imread(str(path), flags))
    return np.broadcast_to(values[..., 2::-1] / np.iinfo(values.dtype).max, (*values.shape[:2], 3))


@pytest.mark.parametrize("name", ["a.png", "a.TIF", "a.ppm", "a.pgm"])
def test_sixteen_bits_are_linear_and_eight_are_srgb(tmp_path, name):
    for values, decode in ((NOISE, torch.clone), (BYTES, srgb_to_linear)):
        values = values[..., :1] if name.endswith("pgm") else values
        cv2.imwrite(str(tmp_path / name), values[..., ::-1])
        expected = decode(torch.from_numpy(values / np.iinfo(values.dtype).max)).expand(-1, -1, 3)
        np.testing.assert_allclose(pixels(tmp_path / name, "auto"), expected, atol=1e-6)


def test_alpha_leaves_the_colours_alone(tmp_path):
    Image.fromarray(np.dstack([BYTES, BYTES[..., 0]])).save(tmp_path / "a.png")
    np.testing.assert_allclose(pixels(tmp_path / "a.png"), BYTES / 255, atol=1e-6)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation(tmp_path, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(BYTES).save(path := tmp_path / "a.jpg", exif=exif)
    np.testing.assert_allclose(pixels(path), by_opencv(path, cv2.IMREAD_COLOR), atol=0.01)


def test_avif(tmp_path):
    Image.fromarray(BYTES).save(tmp_path / "a.AVIF", quality=100, subsampling="4:4:4")
    np.testing.assert_allclose(pixels(tmp_path / "a.AVIF"), BYTES / 255, atol=0.02)


@pytest.mark.parametrize(("suffix", "tolerance"), [("exr", 0), ("tif", 0), ("hdr", 0.04)])
def test_floats_above_white_come_back(tmp_path, suffix, tolerance):
    image = torch.from_numpy(NOISE / 16384).float().permute(2, 0, 1)
    write_image(tmp_path / f"a.{suffix}", image)
    torch.testing.assert_close(read_image(tmp_path / f"a.{suffix}"), image, atol=tolerance, rtol=0)


@pytest.mark.parametrize("suffix", ["jpg", "pgm", "png", "tif", "exr", "hdr", "avif"])
@pytest.mark.parametrize("share", [0, 0.6])
def test_a_cut_off_file_is_an_error(tmp_path, suffix, share):
    path = tmp_path / f"a.{suffix}"
    if suffix == "avif":
        Image.fromarray(BYTES).save(path)
    else:
        write_image(path, torch.from_numpy(BYTES / 255).permute(2, 0, 1)[: 1 if suffix == "pgm" else 3])
    read_image(path)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(RelightError, match=f"a.{suffix} is not a readable image"):
        read_image(path)


def windowed(path, display):
    """Ones in the data window, columns 2 to 5 and rows 1 to 2."""
    spec = oiio.ImageSpec(oiio.ROI(2, 6, 1, 3, 0, 1, 0, 3), oiio.FLOAT)
    spec.roi_full = oiio.ROI(*display)
    image = oiio.ImageBuf(spec)
    oiio.ImageBufAlgo.fill(image, (1, 1, 1))
    assert image.write(str(path))
    return path


def test_the_display_window_crops_and_pads_the_data(tmp_path):
    assert read_image(windowed(tmp_path / "a.exr", (1, 4, 0, 2)))[0].tolist() == [[0, 0, 0], [0, 1, 1]]
    with pytest.raises(RelightError, match="no pixels inside its display window"):
        read_image(windowed(tmp_path / "b.exr", (6, 9, 0, 2)))
    with pytest.raises(RelightError, match="past the limit"):
        read_image(windowed(tmp_path / "c.exr", (0, 20000, 0, 20000)))


def test_nan_is_an_error(tmp_path):
    write_image(tmp_path / "a.exr", torch.full((3, 2, 2), torch.nan))
    with pytest.raises(RelightError, match="NaN"):
        read_image(tmp_path / "a.exr")


def test_a_huge_image_is_refused_from_its_header(tmp_path):
    Image.fromarray(BYTES).save(path := tmp_path / "a.png")
    data = path.read_bytes()
    header = b"IHDR" + struct.pack(">II", 12000, 9000) + data[24:29]
    path.write_bytes(data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:])
    with pytest.raises(RelightError, match="12000×9000, past the limit"):
        read_image(path)


def test_published_png_and_jpeg_samples_agree_with_opencv(real_data):
    for pattern, flags, count in (("*/*.png", cv2.IMREAD_UNCHANGED, 15), ("*/*.jpg", cv2.IMREAD_COLOR, 8)):
        paths = list((real_data / "formats").glob(pattern))
        assert len(paths) == count
        for path in paths:
            assert np.abs(pixels(path) - by_opencv(path, flags)).max() < 0.01, path


def test_published_exr_samples(real_data):
    folder = real_data / "formats" / "openexr"
    assert torch.equal(read_image(folder / "t05.exr"), read_image(folder / "t01.exr")[:, 20:280, 30:370])
    ramps = read_image(folder / "GrayRampsHorizontal.exr")  # luminance only, from 0.0018 to 18
    assert (float(ramps.min()), float(ramps.max())) == pytest.approx((0.0018, 18), rel=1e-3)
    assert torch.equal(ramps[0], ramps[2])
    assert read_image(folder / "ColorCodedLevels.exr").shape == (3, 512, 512)
    for name, cause in (("t09", "display window"), ("BrightRingsNanInf", "NaN")):
        with pytest.raises(RelightError, match=cause):
            read_image(folder / f"{name}.exr")


def test_bytes_agree_with_scikit_images_srgb():
    linear = torch.linspace(-0.1, 1.1, 3 * 200 * 50).view(3, 200, 50).pow(3)
    expected = 255 * colorconv.xyz2rgb(linear.movedim(0, 2).double().numpy() @ colorconv.xyz_from_rgb.T)
    assert np.abs(to_bytes(linear).numpy() - expected).max() < 0.501


def test_an_unknown_format_is_not_written(tmp_path):
    with pytest.raises(RelightError, match=r"a\.xyz has no suffix of a format"):
        write_image(tmp_path / "a.xyz", torch.zeros(3, 2, 2))


FULL_DISK = """
import resource, sys, torch
from fractions import Fraction
from pathlib import Path
from relightlab import RelightError
from relightlab.data import write_image
from relightlab.imaging.movies import MOVIE_SUFFIXES, Frame, write_movie

def write(path):
    image = torch.rand(3, 96, 96, generator=torch.Generator().manual_seed(0))
    if path.suffix in MOVIE_SUFFIXES:
        write_movie(path, [Frame(image, Fraction(0))])
    else:
        write_image(path, image)

unlimited = resource.getrlimit(resource.RLIMIT_FSIZE)
for path in map(Path, sys.argv[1:]):
    write(path)
    whole = path.read_bytes()
    for room in (0, 100, len(whole) // 2, len(whole) - 10):
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, unlimited[1]))
        try:
            write(path)
        except RelightError as error:
            print(error)
        resource.setrlimit(resource.RLIMIT_FSIZE, unlimited)
        assert path.read_bytes() == whole, (path, room)
"""


def test_without_room_every_format_fails_with_one_message_and_keeps_the_older_file(tmp_path):
    pytest.importorskip("resource")
    names = [f"a.{suffix}" for suffix in ("png", "jpg", "webp", "bmp", "tif", "exr", "hdr", "gif", "mp4")]
    result = subprocess.run(
        [sys.executable, "-c", FULL_DISK, *names], cwd=tmp_path, capture_output=True, text=True, timeout=300
    )
    assert (result.returncode, result.stderr) == (0, "")
    messages = [line.partition(" (")[0] for line in result.stdout.splitlines()]
    assert messages == [f"{name} cannot be written" for name in names for _ in range(4)]
    assert {path.name for path in tmp_path.iterdir()} == set(names)
