"""Tags and profiles. The files are made by other libraries, and the expected colours come from published numbers."""

import struct
import zlib

import cv2
import imagecodecs
import numpy as np
import OpenImageIO as oiio
import pillow_heif
import pytest
import tifffile
import torch
from PIL import Image, ImageCms

from relightlab import RelightError
from relightlab.capture.filenames import image_files, list_folder
from relightlab.capture.loading import read_mask
from relightlab.data import read_image
from relightlab.imaging.colour import from_profile
from relightlab.imaging.images import is_converted, read_photo, to_bytes

DEEP = np.random.default_rng(0).integers(16000, 50000, (16, 24, 3), dtype=np.uint16)
BYTES = (DEEP >> 8).astype(np.uint8)
SRGB_PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
ADOBE_PROFILE = imagecodecs.cms_profile("adobergb")
ADOBE_TO_SRGB = np.array([[1.39836, -0.39836, 0], [0, 1, 0], [0, -0.04293, 1.04293]])
P3_TO_SRGB = np.array([[1.22494, -0.22494, 0], [-0.04206, 1.04206, 0], [-0.01964, -0.07864, 1.09827]])


def unit(values):
    return values / np.iinfo(values.dtype).max


def from_srgb(values):
    return np.where(values <= 0.04045, values / 12.92, ((values + 0.055) / 1.055) ** 2.4)


def from_adobe(values):
    return (values ** (563 / 256) @ ADOBE_TO_SRGB.T).clip(0)


def from_p3(values):
    return (from_srgb(values) @ P3_TO_SRGB.T).clip(0)


def png(path, values, **chunks):
    content = cv2.imencode(".png", values[..., ::-1])[1].tobytes()
    added = b"".join(
        struct.pack(">I", len(data))
        + name.encode()
        + data
        + struct.pack(">I", zlib.crc32(name.encode() + data))
        for name, data in chunks.items()
    )
    path.write_bytes(content[:33] + added + content[33:])
    return path


def iccp(profile):
    return b"profile\0\0" + zlib.compress(profile)


def by_oiio(path, values, **attributes):
    image = oiio.ImageBuf(values)
    for name, value in attributes.items():
        image.specmod().attribute(name, *(value if isinstance(value, tuple) else (value,)))
    assert image.write(str(path))
    return path


def heic(path, values, **options):
    size, mode = values.shape[1::-1], "RGB;16" if values.dtype == np.uint16 else "RGB"
    pillow_heif.from_bytes(mode, size, values.tobytes()).save(path, quality=-1, chroma=444, **options)
    return path


def check(path, expected, tolerance=1e-3, encoding="auto"):
    np.testing.assert_allclose(read_image(path, encoding).permute(1, 2, 0), expected, atol=tolerance)


@pytest.mark.parametrize(
    ("values", "chunks", "decode", "converted"),
    [
        (DEEP, {}, np.copy, False),
        (DEEP, {"sRGB": b"\0"}, from_srgb, True),
        (DEEP, {"gAMA": struct.pack(">I", 45455)}, from_srgb, True),
        (DEEP, {"gAMA": struct.pack(">I", 55556)}, lambda values: values**1.8, True),
        (DEEP, {"gAMA": struct.pack(">I", 100000)}, np.copy, False),
        (DEEP, {"iCCP": iccp(SRGB_PROFILE)}, from_srgb, True),
        (DEEP, {"iCCP": iccp(ADOBE_PROFILE)}, from_adobe, True),
        (DEEP, {"cICP": bytes([12, 13, 0, 1])}, from_p3, True),
        (BYTES, {"gAMA": struct.pack(">I", 100000)}, np.copy, True),
        (BYTES, {"iCCP": iccp(SRGB_PROFILE)}, from_srgb, False),
        (BYTES, {"iCCP": iccp(ADOBE_PROFILE)}, from_adobe, True),
    ],
)
def test_a_png_is_read_by_its_tags_unless_told_otherwise(tmp_path, values, chunks, decode, converted):
    path = png(tmp_path / "a.png", values, **chunks)
    check(path, decode(unit(values)))
    check(path, unit(values), 1e-6, "linear")
    check(path, from_srgb(unit(values)), 1e-6, "srgb")
    assert is_converted(path) == converted


def test_an_srgb_profile_changes_no_bit_of_an_eight_bit_file(tmp_path):
    tagged, bare = png(tmp_path / "a.png", BYTES, iCCP=iccp(SRGB_PROFILE)), png(tmp_path / "b.png", BYTES)
    assert torch.equal(read_image(tagged), read_image(bare))


def test_a_display_p3_profile_is_read_and_written_by_the_published_matrix(tmp_path):
    xy = [0.68, 0.32, 1, 0.265, 0.69, 1, 0.15, 0.06, 1]
    curve = from_srgb(np.linspace(0, 1, 1024)).astype(np.float32)
    profile = imagecodecs.cms_profile(
        "rgb", primaries=xy, whitepoint=[0.3127, 0.329, 1], transferfunction=curve
    )
    assert from_profile(profile).profile is None  # so that no large photo passes through Little CMS
    pale = BYTES // 4 + 120  # within sRGB's gamut
    check(png(tmp_path / "a.png", pale, iCCP=iccp(profile)), from_p3(unit(pale)))
    assert np.array_equal(to_bytes(read_image(tmp_path / "a.png"), profile), pale)


def test_a_tiff_is_read_by_its_profile_or_its_exif(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", DEEP, iccprofile=SRGB_PROFILE)
    check(tmp_path / "a.tif", from_srgb(unit(DEEP)), 1e-6)
    check(by_oiio(tmp_path / "b.tif", DEEP, **{"Exif:ColorSpace": 1}), from_srgb(unit(DEEP)), 1e-6)
    tifffile.imwrite(tmp_path / "c.tif", DEEP[..., 0], iccprofile=imagecodecs.cms_profile("gray", gamma=1.8))
    check(tmp_path / "c.tif", unit(DEEP[..., [0, 0, 0]]) ** 1.8)


def test_an_exr_is_read_by_its_primaries(tmp_path):
    values, p3 = 8 * unit(DEEP).astype(np.float32), (0.68, 0.32, 0.265, 0.69, 0.15, 0.06, 0.3127, 0.329)
    check(by_oiio(tmp_path / "a.exr", values, chromaticities=("float[8]", p3)), values @ P3_TO_SRGB.T, 2e-3)
    check(by_oiio(tmp_path / "b.exr", values, colorInteropID="lin_p3d65_scene"), values @ P3_TO_SRGB.T, 2e-3)


def test_an_untagged_photo_is_srgb_at_any_depth_but_for_floats(tmp_path):
    photo = read_photo(png(tmp_path / "a.png", DEEP))[0]
    np.testing.assert_allclose(photo.permute(1, 2, 0), from_srgb(unit(DEEP)), atol=1e-6)
    tifffile.imwrite(tmp_path / "a.tif", unit(DEEP).astype(np.float32), photometric="rgb")
    np.testing.assert_allclose(read_photo(tmp_path / "a.tif")[0].permute(1, 2, 0), unit(DEEP), atol=1e-6)


def test_a_mask_is_never_converted(tmp_path):
    mask = read_mask(png(tmp_path / "mask.png", DEEP, iCCP=iccp(ADOBE_PROFILE)))
    np.testing.assert_allclose(mask[0], unit(DEEP).max(2), atol=1e-6)


def test_an_avif_is_read_by_its_profile(tmp_path):
    Image.fromarray(BYTES).save(
        tmp_path / "a.avif", quality=100, subsampling="4:4:4", icc_profile=ADOBE_PROFILE
    )
    check(tmp_path / "a.avif", from_adobe(unit(BYTES)), 0.02)


def test_heic(tmp_path):
    check(heic(tmp_path / "a.HEIC", BYTES), from_srgb(unit(BYTES)), 0.02)
    check(heic(tmp_path / "b.heic", BYTES, icc_profile=ADOBE_PROFILE), from_adobe(unit(BYTES)), 0.02)
    p3 = {"color_primaries": 12, "transfer_characteristics": 13}
    check(heic(tmp_path / "c.heic", DEEP, **p3), from_p3(unit(DEEP)), 0.006)
    exif = Image.Exif()
    exif[0x0112] = 6
    check(heic(tmp_path / "d.heic", BYTES, exif=exif.tobytes()), from_srgb(unit(np.rot90(BYTES, -1))), 0.02)
    (tmp_path / "e.heic").write_bytes((tmp_path / "a.HEIC").read_bytes()[:-200])
    with pytest.raises(RelightError, match=r"e\.heic is not a readable image"):
        read_image(tmp_path / "e.heic")


def test_a_damaged_profile_is_named_and_an_encoding_passes_it(tmp_path):
    tifffile.imwrite(
        tmp_path / "a.tif", BYTES, iccprofile=ADOBE_PROFILE[:128] + bytes(len(ADOBE_PROFILE) - 128)
    )
    with pytest.raises(RelightError, match=r"a\.tif has a damaged colour profile"):
        read_image(tmp_path / "a.tif")
    check(tmp_path / "a.tif", unit(BYTES), encoding="linear")


def test_arrays(tmp_path):
    path, floats = tmp_path / "a.npy", unit(DEEP)
    for stored, expected in (
        (floats, floats),
        (floats.transpose(2, 0, 1)[None].astype(">f4"), floats),
        (floats[..., 0], floats[..., [0, 0, 0]]),
        (DEEP, floats),
        (BYTES, from_srgb(unit(BYTES))),
    ):
        np.save(path, stored)
        check(path, expected, 1e-6)
    for stored in (DEEP.astype(np.int64), floats[0, 0], np.zeros((9, 9, 9)), np.array([{}], dtype=object)):
        np.save(path, stored)
        with pytest.raises(RelightError, match=r"a\.npy"):
            read_image(path)


def test_arrays_are_frames_unless_they_are_tables_or_lie_beside_other_frames(tmp_path):
    np.save(tmp_path / "lights.npy", np.ones((12, 3)))
    for index in range(3):
        np.save(tmp_path / f"{index}.npy", unit(DEEP))
    assert [path.name for path in image_files(list_folder(tmp_path))] == ["0.npy", "1.npy", "2.npy"]
    frames = [png(tmp_path / f"{index}.png", BYTES) for index in range(3)]
    assert image_files(list_folder(tmp_path)) == frames


def test_the_real_captures_are_untagged(real_data):
    patterns = "chrome/*/*.png", "diligent/*/*.png", "CroppedYale/yaleB01/*.pgm", "rti/*/*.jpg"
    for pattern in patterns:
        paths = list(real_data.glob(pattern))
        assert paths and not any(map(is_converted, paths))
