"""Finding faces, and relighting them at any roll."""

import cmath
import csv
import math

import numpy as np
import pytest
import skimage.data
import torch
from PIL import Image
from test_photos import BOX, astronaut, error, freckled, plaster, plaster_run  # noqa: F401

from relightlab import Portrait
from relightlab.data import read_image, srgb_to_linear
from relightlab.data.faces import Face, find_face, find_faces
from relightlab.imaging.window import Box
from relightlab.photos.tracking import FaceTracker
from relightlab.physics import direction


def linear(picture):
    return srgb_to_linear(torch.from_numpy(np.array(picture.convert("RGB"))).permute(2, 0, 1) / 255)


def eyes(face):
    """Midway between them, as x + iy."""
    return complex(*face.box.centre) - 0.133j * cmath.rect(face.box.side, -math.radians(face.roll))


@pytest.mark.parametrize("roll", [0, 25, -60, 110, 180])
def test_a_face_is_found_at_any_roll(roll):
    face = find_face(
        linear(astronaut().rotate(roll, Image.Resampling.BICUBIC, center=(64.5, 50.5), translate=(0, 20)))
    )
    assert abs(eyes(face) - (64.5 + 70.5j)) < 2 and face.box.side == pytest.approx(21 / 0.394, rel=0.1)
    assert abs((face.roll - roll + 3 + 180) % 360 - 180) < 4  # her own head leans 3° clockwise


def test_a_small_face_is_found_in_a_large_photo_and_the_larger_of_two_is_taken():
    photo = Image.fromarray(skimage.data.coffee()).resize((1200, 800))
    photo.paste(astronaut().resize((118, 133)), (900, 100))
    assert abs(eyes(find_face(linear(photo))) - (959.5 + 146.5j)) < 3
    photo.paste(astronaut().resize((192, 216)), (100, 500))
    assert abs(eyes(find_face(linear(photo))) - (197 + 576j)) < 4


def test_every_face_of_a_group_is_found_once_from_left_to_right():
    photo, places = Image.new("RGB", (900, 330), "grey"), []
    for index, (scale, roll) in enumerate([(1, 0), (2, 0), (1, 35), (1, 0), (1.5, -90), (1, 0)]):
        face = astronaut().rotate(roll, Image.Resampling.BICUBIC, center=(64.5, 50.5))
        corner = 140 * index, 0 if index % 2 == 0 else 140
        photo.paste(face.resize((round(128 * scale), round(144 * scale))), corner)
        places.append(complex(*corner) + scale * (64.5 + 50.5j))
    assert [eyes(face) for face in find_faces(linear(photo))] == pytest.approx(places, abs=4)


@pytest.mark.parametrize("name", ["coffee", "coins", "rocket", "chelsea"])
def test_nothing_is_found_where_there_is_no_face(name):
    assert find_face(linear(Image.fromarray(getattr(skimage.data, name)()))) is None


@pytest.mark.parametrize("shape", [(1, 1), (2, 300), (300, 9)])
def test_a_sliver_holds_no_face(shape):
    assert find_face(torch.full((3, *shape), 0.5)) is None and not find_faces(torch.full((3, *shape), 0.5))


@pytest.mark.parametrize("roll", [30, -100])
@pytest.mark.parametrize("told", [False, True])
def test_lights_stay_in_the_photos_frame_whatever_the_roll(plaster, roll, told):  # noqa: F811
    source, target = direction(15, 10), direction(-50, 20)  # the dome is the same at every roll
    options = {"mask": torch.ones(1, 128, 128), "source": source if told else None}
    level, rolled = (
        Portrait(plaster, freckled(source), box=Face(Box(*BOX), angle), **options).relight(target)
        for angle in (0, roll)
    )
    assert error(rolled, level) < 0.03


def test_the_crop_of_a_turned_photo_is_upright(plaster):  # noqa: F811
    photo = Image.fromarray(skimage.data.astronaut()[:256, 96:352])
    level, turned = (
        Portrait(plaster, linear(photo.rotate(roll, Image.Resampling.BICUBIC, expand=True)))
        for roll in (0, 70)
    )
    crops = [each.layers(direction(0, 0))["source_image"] for each in (level, turned)]
    assert (crops[0] - crops[1]).abs().mean() < 0.03 < (crops[0] - crops[1].flip(3)).abs().mean()
    assert (level.crop.matte - turned.crop.matte).abs().mean() < 0.1


def test_the_tracker_follows_a_roll_through_upside_down():
    frames = [
        linear(astronaut().rotate(roll, Image.Resampling.BICUBIC))
        for roll in (*range(160, 211, 10), 210, 210)
    ]
    tracker = FaceTracker()
    rolls = [tracker(frame)[0][0].roll % 360 for frame in frames]
    assert rolls[:6] == sorted(rolls[:6]) and rolls[-1] == pytest.approx(207, abs=9) and not tracker.misses


def test_the_eyes_of_real_faces_are_where_their_data_set_has_them(real_data):
    with (real_data / "london/landmarks.csv").open() as file:
        rows = list(csv.reader(file))[1:]
    for name, *numbers in rows[::12]:
        left, right = (complex(float(numbers[i]), float(numbers[i + 1])) for i in (0, 2))
        face = find_face(read_image(real_data / "london/neutral" / f"{name}.jpg"))
        assert abs(eyes(face) - (left + right) / 2) < 0.1 * abs(right - left), name
