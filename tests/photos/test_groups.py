"""Several people under one light."""

# ruff: noqa: F811  (tests name the imported fixtures)

import pytest
import torch
from test_faces import linear
from test_photos import SKIN, astronaut, error, freckled, plaster, plaster_run, relight  # noqa: F401

import relightlab
from relightlab import Portrait, RelightError
from relightlab.data import read_image, write_image
from relightlab.imaging import images
from relightlab.photos import composite
from relightlab.photos.scoring.skin import cheek_colour
from relightlab.physics import direction
from relightlab_photos.white_balance import shared

LIGHT = direction(60, 10)
LEFT, RIGHT = (..., slice(35, 85), slice(45, 85)), (..., slice(35, 85), slice(141, 181))


@pytest.fixture(scope="module")
def model():
    return relightlab.load("pretrained:portrait")


@pytest.fixture(scope="module")
def twins(model):
    """The portrait twice, 96 pixels apart, so that the crops overlap and the shoulders touch."""
    photo = linear(astronaut())
    return Portrait(model, torch.cat([photo[:, :, :112], photo[:, :, 16:]], 2))


def test_each_face_of_a_group_is_relit_as_it_is_alone(model, twins):
    alone, both = Portrait(model, linear(astronaut())).relight(LIGHT)[LEFT], twins.relight(LIGHT)
    assert [face.box.centre[0] for face in twins.faces] == pytest.approx([64, 160], abs=3)
    for face in (LEFT, RIGHT):
        assert (both[face] - alone).abs().mean() < 0.15 * (twins.photo[face] - alone).abs().mean()
        assert twins.mask[face].mean() > 0.98


def test_a_picked_face_leaves_the_other_and_the_backdrop_as_they_were(model, twins):
    both = twins.relight(LIGHT)
    for number, picked, other in ((1, LEFT, RIGHT), (2, RIGHT, LEFT)):
        # In any order, and drawn or found.
        boxes = [twins.faces[1], tuple(twins.faces[0].box)]
        portrait = Portrait(model, twins.photo, box=boxes, face=number)
        relit = portrait.relight(LIGHT)
        assert torch.equal(relit[other], twins.photo[other])
        assert torch.equal(relit[:, :8, :8], twins.photo[:, :8, :8])
        gap, change = (((relit - each) * portrait.mask)[picked].abs().mean() for each in (both, twins.photo))
        assert gap < 0.15 * change
    cut_out = portrait.relight(LIGHT, backdrop=torch.zeros(3, 4, 4))
    eyes_to_mouth = (..., slice(45, 75), slice(52, 78))  # of the one who is not relit
    assert torch.allclose(cut_out[eyes_to_mouth], twins.photo[eyes_to_mouth]) and not cut_out[:, :8, :8].any()
    for number in (0, 3):
        with pytest.raises(RelightError, match="which has 2 faces"):
            Portrait(model, twins.photo, box=twins.faces, face=number)


def test_where_crops_overlap_nobody_is_relit_twice(plaster):
    """Two boxes on one dome: its true picture is known, and each pixel is in both crops."""
    boxes, mask = [(28, 32, 64, 64), (36, 32, 64, 64)], torch.ones(1, 128, 128)
    portrait = Portrait(plaster, freckled(direction(0, 0)), box=boxes, mask=mask)
    assert error(portrait.relight(direction(40, 0)), freckled(direction(40, 0))) < 0.1


def test_the_command_takes_boxes_and_a_face_and_a_mask_picks_its_people(relight):
    dome = read_image("dome.exr")
    write_image("two.exr", torch.cat([dome, 0.2 * dome], 2))
    write_image("both.png", torch.ones(3, 1, 2))
    write_image("second.png", torch.cat([torch.zeros(3, 64, 64), torch.ones(3, 64, 64)], 2))
    line, truth = (
        "two.exr --box 160,32,64,64 --box 32,32,64,64 --light 50,0 -o out.exr",
        freckled(direction(50, 0)),
    )
    for options, first in (("both.png", truth), ("both.png --face 2", dome), ("second.png", dome)):
        assert relight(f"{line} --mask {options}")[0] == 0
        light, dark = read_image("out.exr").chunk(2, dim=2)
        assert error(light, first) < 0.06 and error(dark, 0.2 * truth) < 0.06, options


def test_one_dark_or_ruddy_face_does_not_correct_a_group_and_a_fault_in_all_does():
    fine, dark, tinted = torch.ones(3, 1, 1), torch.full((3, 1, 1), 4.0), SKIN / SKIN[1]
    assert torch.allclose(shared([fine, dark]), fine) and torch.allclose(shared([fine, fine, tinted]), fine)
    assert torch.allclose(shared([tinted]), tinted) and torch.allclose(shared([dark, 2 * dark]), dark)


@pytest.mark.parametrize("is_pretrained", [False, True])
def test_bands_leave_no_trace(model, plaster, twins, monkeypatch, is_pretrained):
    def relit():
        portrait = Portrait(model if is_pretrained else plaster, twins.photo, box=twins.faces)
        return list(portrait.bands(LIGHT, backdrop=SKIN * torch.arange(6.0).view(2, 3)))

    [whole] = relit()
    monkeypatch.setattr(composite, "_PIXELS_AT_ONCE", 224 * 25)
    monkeypatch.setattr("relightlab.photos.portrait._MOST_KEPT", 0)
    assert len(bands := relit()) == 6 and torch.allclose(torch.cat(bands, 1), whole, atol=1e-4)


def test_the_darkest_and_the_lightest_real_skin_keep_their_tone_side_by_side(model, real_data):
    photos = [
        read_image(real_data / f"london/neutral/{name}.jpg")[:, ::3, 210:690:3] for name in ("061", "081")
    ]
    pair = Portrait(model, torch.cat(photos, 2))
    relit = pair.relight(direction(0, 0))
    assert len(pair.faces) == 2
    # The model keeps the mean colour of all skin, and a frontal light moves some of it onto the cheeks.
    assert all((cheek_colour(relit, face) - cheek_colour(pair.photo, face)).norm() < 5 for face in pair.faces)


def test_a_large_photo_is_held_in_half_the_memory_and_gives_the_same(model, tmp_path, monkeypatch):
    astronaut().resize((257, 289)).save(file := tmp_path / "face.png")
    usual = Portrait(model, file)
    monkeypatch.setattr(images, "_LARGE", 1000)
    assert images.read_photo(file, compact=True)[0].dtype == torch.float16
    for box in (None, tuple(usual.box)):
        large = Portrait(model, file, box=box)
        assert large.photo.dtype == torch.float32 and torch.equal(
            *map(images.to_bytes, (large.photo, usual.photo))
        )
        assert (large.relight(LIGHT) - usual.relight(LIGHT)).abs().mean() < 0.01
