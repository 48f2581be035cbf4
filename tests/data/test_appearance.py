"""What a run records of its training pictures, and training inputs that look like ordinary photos."""

import pytest
import torch
from support import sphere
from test_photos import astronaut
from torch.nn import functional as F

import relightlab
from relightlab import Capture, Dataset, Frames, RelightError
from relightlab.data.appearance import describe_appearance
from relightlab.data.augment import augment
from relightlab.data.rng import BatchRng
from relightlab.data.splits import Splits
from relightlab.imaging.images import read_image
from relightlab.imaging.window import Box, Window, cut
from relightlab.physics import direction
from relightlab_augmentations import Backdrop, Camera


def appearance_of(picture):
    """Of a data set that shows the (3, 64, 64) picture as a flat card under lamps of intensity 0.5."""

    class Card(Dataset):
        name = "card"

        def captures(self):
            return [Capture("one", "one")]

        def load(self, capture):
            lights = 0.5 * direction(torch.tensor([0, 30, -30, 0]), torch.tensor([0, 0, 0, 40]))
            return Frames(picture * lights[:, 2, None, None, None], lights, list("abcd"))

    data = Card(Card.Config(size=64))
    return describe_appearance(Splits(data)["all"], data)


def test_the_framing_and_colour_of_a_known_face(tmp_path):
    astronaut().crop((8, 10, 104, 106)).resize((64, 64)).save(tmp_path / "face.png")
    picture = read_image(tmp_path / "face.png")
    look = appearance_of(picture)
    assert look["face"] == pytest.approx([8 / 96, 0, 50 / 96], abs=0.07)
    assert look["colour"] == pytest.approx(picture[:, 24:40, 32:43].mean((1, 2)).tolist(), rel=0.06)
    assert not look["grey"] and not look["cut_out"]


def test_a_grey_ball_on_black_is_no_face():
    look = appearance_of(0.5 * sphere(64, 64)[1].expand(3, -1, -1))
    assert look["face"] is None and look["grey"] and look["cut_out"]
    assert look["colour"] == pytest.approx([0.5] * 3, abs=0.005)


def test_a_model_relights_photos_with_its_runs_record_and_without(trained, tmp_path):
    model = relightlab.load(trained.path)
    assert model.appearance["grey"]
    astronaut().save(tmp_path / "face.png")
    for look in (model.appearance, None):
        model.appearance = look
        portrait = relightlab.Portrait(model, tmp_path / "face.png")
        red, _, blue = portrait.relight(direction(20, 10))[:, 50:70, 55:75].mean((1, 2)).tolist()
        own_red, _, own_blue = portrait.photo[:, 50:70, 55:75].mean((1, 2)).tolist()
        assert red / blue == pytest.approx(own_red / own_blue, rel=0.15)


def snapshots(backdrop=0, camera=0):
    mask = sphere(32, 32, radius=0.6)[1].expand(200, 1, 32, 32)
    layers = {"source_image": 0.3 * mask.expand(-1, 3, -1, -1), "source_mask": mask}
    layers["target_image"] = layers["source_image"].clone()
    augmenters = [Backdrop(Backdrop.Config(backdrop)), Camera(Camera.Config(camera))]
    changed = augment(layers, {}, augmenters, BatchRng(0, 0, range(200)))
    assert torch.equal(changed["target_image"], 0.3 * mask.expand(-1, 3, -1, -1))
    return changed["source_image"] - changed["target_image"], mask


def test_backdrops_come_at_their_chance_and_leave_the_person_alone():
    change, mask = snapshots(backdrop=0.3)
    assert not (change * mask).any() and change.min() >= 0
    assert change.flatten(1).any(1).float().mean() == pytest.approx(0.3, abs=0.1)
    with pytest.raises(RelightError, match="needs a mask"):
        augment({"source_image": change}, {}, [Backdrop()], BatchRng(0, 0, range(len(change))))


def test_a_camera_changes_inputs_a_little_at_its_chance():
    change, _ = snapshots(camera=0.6)
    assert change.flatten(1).any(1).float().mean() == pytest.approx(0.6, abs=0.1)
    assert 0.005 < change[..., 12:20, 12:20].abs().mean() < 0.05
    assert not snapshots()[0].any()


def test_a_window_shrinks_by_area_and_enlarges_bilinearly():
    picture = torch.rand(3, 30, 40, generator=torch.Generator().manual_seed(0))
    window = Window(Box(4, 6, 24, 18), (6, 8), (30, 40))
    small = window.cut(picture)
    assert torch.allclose(small, F.avg_pool2d(picture[window.region], 3), atol=1e-6)
    assert torch.allclose(
        window.paste(small), F.interpolate(small[None], (18, 24), mode="bilinear")[0], atol=1e-6
    )
    assert torch.allclose(
        cut(picture, Box(-3, 0, 43, 30), (30, 43)), F.pad(picture, (3, 0), "replicate"), atol=1e-6
    )
