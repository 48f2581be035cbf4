"""What a result tells of its photo. The files are made and read back with Pillow and OpenImageIO."""

# ruff: noqa: F811  (tests name the imported fixtures)

import struct
from pathlib import Path

import OpenImageIO as oiio
import pillow_heif
import pytest
from PIL import Image
from PIL.ExifTags import GPS, IFD, Base
from test_photos import astronaut, plaster_run, relight  # noqa: F401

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
def test_float_formats_keep_them_too(relight, out):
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
        assert relight(f"a.jpg {OPTIONS} -o b.jpg")[0] == 0
        with Image.open("b.jpg") as result:
            assert result.getexif().get(Base.Make) == make and b"STALE" not in Path("b.jpg").read_bytes()
