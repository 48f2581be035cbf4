"""What a result tells of its photo. The files are made and read back with Pillow and OpenImageIO."""

# ruff: noqa: F811  (tests name the imported fixtures)

import struct
from pathlib import Path

import cv2
import numpy as np
import OpenImageIO as oiio
import pillow_heif
import pytest
import tifffile
import torch
from PIL import Image
from PIL.ExifTags import GPS, IFD, Base, Interop
from test_photos import astronaut, plaster_run, relight  # noqa: F401

from relightlab.imaging.images import read_image, read_photo

TAKEN = "2021:07:04 18:30:05"
OPTIONS = "--box 40,34,48,48 --mask all.png --light 50,0"


def save_with_exif(name):
    """On its side, as a phone stores it, and with the word `Paris` wherever a location can hide."""
    Image.new("L", (8, 9), 255).save("all.png")
    exif = Image.Exif()
    exif.update({Base.Make: "Acme", Base.Model: "Box 7", Base.Orientation: 6, Base.Software: "Firmware 2"})
    exif[Base.XMLPacket] = xmp = b"<x:xmpmeta xmlns:x='adobe:ns:meta/'>Paris</x:xmpmeta>"
    exif[IFD.Exif] = {
        Base.DateTimeOriginal: TAKEN,
        Base.FNumber: 2.8,
        Base.ISOSpeedRatings: 400,
        Base.ExifImageWidth: 144,
        Base.ExifImageHeight: 128,
        Base.MakerNote: b"Acme Paris",
        Base.UserComment: b"ASCII\0\0\0Paris",
    }
    exif[IFD.GPSInfo] = {
        GPS.GPSLatitudeRef: "N",
        GPS.GPSLatitude: (48.0, 51.0, 24.0),
        GPS.GPSMapDatum: "Paris",
    }
    stored = astronaut().transpose(Image.Transpose.ROTATE_90)
    if name.endswith(".heic"):
        pillow_heif.from_pillow(stored).save(name, exif=exif.tobytes())
    else:
        stored.save(name, exif=exif.tobytes(), xmp=xmp)
    assert b"Paris" in Path(name).read_bytes()


@pytest.mark.parametrize(
    ("photo", "out"),
    [
        ("a.jpg", "b.jpg"),
        ("a.png", "b.webp"),
        ("a.tif", "b.png"),
        ("a.heic", "b.jpg"),
        ("a.webp", "b.jpg"),
        ("a.avif", "b.jpg"),
    ],
)
def test_date_and_camera_are_kept_and_the_location_is_not(relight, photo, out):
    save_with_exif(photo)
    assert relight(f"{photo} {OPTIONS} -o {out}")[0] == 0
    with Image.open(out) as result:
        exif, camera = result.getexif(), result.getexif().get_ifd(IFD.Exif)
    assert (exif[Base.Make], exif[Base.Model], exif[Base.Orientation]) == ("Acme", "Box 7", 1)
    assert (camera[Base.DateTimeOriginal], float(camera[Base.FNumber])) == (TAKEN, 2.8)
    assert (camera[Base.ExifImageWidth], camera[Base.ExifImageHeight]) == result.size == (128, 144)
    assert IFD.GPSInfo not in exif and b"Paris" not in Path(out).read_bytes()
    assert relight(f"{photo} {OPTIONS} --keep-location -o {out}")[0] == 0  # which replaces an earlier result
    with Image.open(out) as result:
        assert result.getexif().get_ifd(IFD.GPSInfo)[GPS.GPSLatitude] == (48, 51, 24)


@pytest.mark.parametrize("out", ["b.tif", "b.exr"])
def test_tiff_and_exr_keep_them_too(relight, out):
    save_with_exif("a.jpg")
    for option in ("", "--keep-location"):
        assert relight(f"a.jpg {OPTIONS} {option} -o {out}")[0] == 0
        file = oiio.ImageInput.open(out)
        tags = {each.name: each.value for each in file.spec().extra_attribs}
        file.close()
        assert (tags["Model"], tags["Exif:DateTimeOriginal"], tags.get("Orientation", 1)) == (
            "Box 7",
            TAKEN,
            1,
        )
        assert tags["FNumber"] == pytest.approx(2.8)
        assert tags.get("GPS:Latitude") == ((48, 51, 24) if option else None)


def test_no_thumbnail_of_the_photo_stays_and_damaged_data_stops_nothing(relight):
    Image.new("L", (8, 9), 255).save("all.png")
    main = struct.pack("<H HHI4s I", 1, Base.Make, 2, 4, b"Acm\0", 26)
    thumbnail = struct.pack(
        "<H HHII HHII I", 2, Base.JpegIFOffset, 4, 1, 56, Base.JpegIFByteCount, 4, 1, 9, 0
    )
    whole = b"Exif\0\0II*\0\x08\0\0\0" + main + thumbnail + b"\xff\xd8STALE\xff\xd9"
    for exif, make in ((whole, "Acm"), (whole[:20], None), (b"Exif\0\0nonsense", None)):
        astronaut().save("a.jpg", exif=exif)
        assert relight(f"a.jpg {OPTIONS} --force -o b.jpg")[0] == 0
        with Image.open("b.jpg") as result:
            assert result.getexif().get(Base.Make) == make and b"STALE" not in Path("b.jpg").read_bytes()


@pytest.mark.parametrize("out", ["b.jpg", "b.png", "b.webp", "b.tif", "b.exr"])
def test_only_the_listed_tags_are_kept_and_their_text_is_unchanged(relight, out):
    Image.new("L", (8, 9), 255).save("all.png")
    author, lens, exif = "Zoë 李", "Геліос 44", Image.Exif()
    exif.update({Base.Artist: author.encode(), Base.ImageDescription: "Private caption"})
    private = (Base.BodySerialNumber, Base.LensSerialNumber, Base.CameraOwnerName, Base.RelatedSoundFile)
    exif[IFD.Exif] = dict.fromkeys(private, "Private") | {Base.LensModel: "?" * len(lens.encode())}
    astronaut().save("a.jpg", exif=exif.tobytes().replace(b"?" * len(lens.encode()), lens.encode()))
    assert relight(f"a.jpg {OPTIONS} --keep-location -o {out}")[0] == 0
    content = Path(out).read_bytes()
    assert b"Private" not in content and author.encode() in content
    if out != "b.png":  # whose EXIF OpenImageIO may pass over
        assert oiio.ImageBuf(out).spec().get_string_attribute("Exif:LensModel") == lens


@pytest.mark.parametrize(
    ("photo", "out"), [("a.jpg", "b.jpg"), ("a.png", "b.tif"), ("a.tif", "b.png"), ("a.webp", "b.bmp")]
)
def test_the_print_resolution_is_kept_and_turned_with_the_photo(relight, photo, out):
    Image.new("L", (8, 9), 255).save("all.png")
    exif = Image.Exif()
    exif[Base.Orientation] = 6
    if photo == "a.webp":  # which has it only in EXIF, here per centimetre
        exif.update({Base.XResolution: 300 / 2.54, Base.YResolution: 240 / 2.54, Base.ResolutionUnit: 3})
    astronaut().transpose(Image.Transpose.ROTATE_90).save(photo, exif=exif, dpi=(300, 240))
    assert relight(f"{photo} {OPTIONS} -o {out}")[0] == 0
    with Image.open(out) as result:
        assert tuple(map(float, result.info["dpi"])) == pytest.approx((240, 300), abs=0.02)


@pytest.mark.parametrize("kind", [np.uint8, np.uint16, np.float32])
def test_a_tiff_comes_back_at_its_depth_and_looks_the_same(relight, kind):
    Image.new("L", (8, 9), 255).save("all.png")
    white = 1 if kind == np.float32 else np.iinfo(kind).max
    stored = (np.asarray(astronaut().convert("RGBA")) / 255 * (white, white, white, 0.95 * white)).astype(
        kind
    )
    tifffile.imwrite("a.tif", stored, photometric="rgb", extrasamples=["unassalpha"])
    assert relight(f"a.tif {OPTIONS} --strength 0 -o b.tif")[0] == 0
    result = tifffile.imread("b.tif")
    assert result.dtype == kind
    np.testing.assert_allclose(result / white, stored / white, atol=1e-3)
    torch.testing.assert_close(read_image("b.tif"), read_photo(Path("a.tif"))[0], atol=2e-3, rtol=0)


@pytest.mark.parametrize("out", ["b.png", "b.tif"])
def test_a_cameras_adobe_rgb_comes_back_with_its_profile(relight, out):
    Image.new("L", (8, 9), 255).save("all.png")
    exif = Image.Exif()
    exif[IFD.Exif] = {Base.ColorSpace: 0xFFFF, IFD.Interop: {Interop.InteropIndex: "R03"}}
    astronaut().point(lambda level: 100 + level // 3).save("a.jpg", exif=exif)  # within sRGB's gamut
    assert relight(f"a.jpg {OPTIONS} --strength 0 -o {out}")[0] == 0
    with Image.open(out) as result:
        assert b"Adobe" in result.info["icc_profile"]
        np.testing.assert_allclose(np.asarray(result, int), cv2.imread("a.jpg")[..., ::-1], atol=1)
