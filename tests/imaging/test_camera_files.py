"""Files as cameras and editors save them, against other libraries and closed forms."""

import io
import struct

import cv2
import imagecodecs
import numpy as np
import OpenImageIO as oiio
import pillow_heif
import pytest
import tifffile
import torch
from PIL import Image
from PIL.ExifTags import IFD, Base, Interop
from test_colour import BYTES, DEEP, by_oiio, check, from_adobe, from_srgb, unit

from relightlab import RelightError
from relightlab.data import read_image, write_image
from relightlab.imaging.arrays import from_array
from relightlab.imaging.images import read_photo


def jpeg(**options):
    Image.fromarray(np.tile(BYTES, (4, 4, 1))).save(file := io.BytesIO(), "JPEG", **options)
    return file.getvalue()


def with_odd_scan_header(content):
    end = content.index(b"\xff\xda") + 12  # of the spectral selection, which some phones leave at 0
    return content[:end] + b"\0" + content[end + 1 :]


def with_spare_bytes(content):
    return content.replace(b"\xff\xda", b"abc\xff\xda", 1)


@pytest.mark.parametrize("quirk", [with_odd_scan_header, with_spare_bytes])
def test_a_jpeg_with_a_harmless_quirk_is_read_unless_it_is_also_cut_off(tmp_path, capfd, quirk):
    exif = Image.Exif()
    exif[Base.Orientation] = 6
    (clean := tmp_path / "clean.jpg").write_bytes(content := jpeg(exif=exif))
    (path := tmp_path / "a.jpg").write_bytes(quirk(content))
    assert torch.equal(read_image(path), read_image(clean)) and capfd.readouterr().err == ""
    path.write_bytes(quirk(content)[:-500])
    with pytest.raises(RelightError, match=r"a\.jpg is not a readable image"):
        read_image(path)


def test_a_jpeg_that_lost_pixels_before_its_end_marker_is_refused(tmp_path):
    (path := tmp_path / "a.jpg").write_bytes(jpeg()[:-500] + b"\xff\xd9")
    with pytest.raises(RelightError, match="premature end"):
        read_image(path)


def test_the_published_examples(real_data):
    folder = real_data / "media"
    check(folder / "phone.jpg", unit(cv2.imread(str(folder / "phone.jpg"))[..., ::-1]), 0.01, "linear")
    colours, alpha = read_photo(folder / "premultiplied.exr")
    assert (alpha == 0.5).all() and torch.allclose(colours, read_photo(folder / "opaque.png")[0], atol=2e-3)


def test_premultiplied_alpha(tmp_path):
    colours = unit(DEEP).astype(np.float32)
    alpha = np.broadcast_to(np.linspace(0, 1, 24, dtype=np.float32)[:, None], (16, 24, 1))
    premultiplied = np.dstack([colours * alpha, alpha])
    by_oiio(tmp_path / "a.exr", premultiplied)
    tifffile.imwrite(tmp_path / "a.tif", premultiplied, photometric="rgb", extrasamples=["assocalpha"])
    tifffile.imwrite(
        tmp_path / "b.tif", np.dstack([colours, alpha]), photometric="rgb", extrasamples=["unassalpha"]
    )
    for name in ("a.exr", "a.tif", "b.tif"):
        photo, matte = read_photo(tmp_path / name)
        np.testing.assert_allclose(photo.permute(1, 2, 0)[:, 1:], colours[:, 1:], atol=1e-6)
        write_image(tmp_path / "out.exr", photo, alpha=matte)
        written = oiio.ImageBuf(str(tmp_path / "out.exr"))
        written.read(force=True)
        np.testing.assert_allclose(written.get_pixels(), premultiplied, atol=1e-6)
    check(tmp_path / "a.exr", colours * alpha, 0)  # a capture's frame is over black


def test_a_heic_with_premultiplied_alpha(tmp_path):
    stored = np.dstack([BYTES // 2, np.full((16, 24), 128, np.uint8)])
    pillow_heif.from_bytes("RGBa", (24, 16), stored.tobytes()).save(
        tmp_path / "a.heic", quality=-1, chroma=444
    )
    photo = read_photo(tmp_path / "a.heic")[0].permute(1, 2, 0)
    np.testing.assert_allclose(photo, from_srgb(unit(BYTES)), atol=0.03)


@pytest.mark.parametrize(("index", "decode"), [("R03", from_adobe), ("R98", from_srgb)])
def test_a_cameras_adobe_rgb_flag(tmp_path, index, decode):
    exif = Image.Exif()
    exif[IFD.Exif] = {Base.ColorSpace: 0xFFFF, IFD.Interop: {Interop.InteropIndex: index}}
    (path := tmp_path / "a.jpg").write_bytes(jpeg(exif=exif, quality=100, subsampling=0))
    expected = decode(unit(cv2.imread(str(path))[..., ::-1]))
    check(path, expected, 2e-3)
    with Image.open(path) as image:
        np.testing.assert_allclose(from_array(image)[0].permute(1, 2, 0), expected, atol=2e-3)


def grey_press():
    """A CMYK profile under which only black ink shows: L* is 100 without it, and 0 with all of it."""
    ramp, identity = bytes(range(256)), struct.pack(">9i", *(65536 * np.eye(3, dtype=int).ravel()))
    table = b"mft1" + bytes([0, 0, 0, 0, 4, 3, 2, 0]) + identity
    table += 4 * ramp + 8 * bytes([255, 128, 128, 0, 128, 128]) + 3 * ramp
    header = imagecodecs.cms_profile("srgb")[:128]
    header = struct.pack(">I4xI", 144 + len(table), 0x02100000) + b"prtrCMYKLab " + header[24:]
    return header + struct.pack(">I4sII", 1, b"A2B0", 144, len(table)) + table


@pytest.mark.parametrize("name", ["a.jpg", "a.tif", "deep.tif"])
def test_cmyk_is_read_by_its_profile(tmp_path, name):
    inks, path = np.full((16, 24, 4), (200, 0, 40, 102), np.uint8), tmp_path / name
    if name == "deep.tif":
        tifffile.imwrite(path, inks * np.uint16(257), photometric="separated", iccprofile=grey_press())
    else:
        Image.frombytes("CMYK", (24, 16), inks.tobytes()).save(path, icc_profile=grey_press())
    expected = np.full((16, 24, 3), ((60 + 16) / 116) ** 3)  # the luminance of L* 60
    check(path, expected, 0.01)
    with Image.open(path) as image:
        np.testing.assert_allclose(from_array(image)[0].permute(1, 2, 0), expected, atol=0.01)
