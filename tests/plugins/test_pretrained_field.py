"""The field on real photos: its fit, its texture, its new views, and what the shipped weights make of them."""

import london
import numpy as np
import pytest
import skimage.data
import torch
import trimesh
from PIL import Image
from scipy.spatial.transform import Rotation
from support import astronaut_photo, write_labelled_portraits

import relightlab
from relightlab import Portrait, RelightError, Run
from relightlab.config.experiment import dataset_from
from relightlab.data import read_image
from relightlab.data.faces import find_face
from relightlab.data.pairs import scored_pairs, scoring_batch
from relightlab.data.splits import Splits
from relightlab.physics import View, direction, parallax, pixel_grid
from relightlab.registry import Registry
from relightlab.viewer.previews import PreviewModel
from relightlab_field.atlas import Atlas, see_head
from relightlab_field.camera import FOCAL, to_pixels
from relightlab_field.fitting import HeadFitter, photometric_error
from relightlab_field.geometry_losses import landmark_error
from relightlab_field.landmark_net import Guess
from relightlab_field.texture import own_texture
from relightlab_heads import HeadModel, vertex_normals

SHIPPED = "pretrained:field"


@pytest.fixture(scope="module")
def model():
    return relightlab.load(SHIPPED)


@pytest.fixture(scope="module")
def photo():
    return astronaut_photo()


@pytest.fixture(scope="module")
def portrait(model, photo):
    return Portrait(model, photo)


@pytest.fixture(scope="module")
def head():
    return HeadModel()


def posed(head, yaw=0.0):
    shape = torch.randn(1, 64, generator=torch.Generator().manual_seed(0))
    pose = torch.tensor([[0.0, np.radians(yaw), 0, 5, 20, -1250]], dtype=torch.float32)
    return shape, pose, head.vertices(shape, pose=pose)


def test_parallax_agrees_with_turning_a_dome_and_hides_what_lies_behind_it():
    x, y = pixel_grid(torch.empty(1, 1, 120, 160)) * torch.tensor([160 / 240, -0.5])[:, None, None]
    dome = (0.3**2 - x**2 - y**2).clamp(min=0).sqrt()
    view = View.orbit(torch.tensor([[25.0, 10.0]]))
    moves = parallax(dome[None, None], view, torch.zeros(1, 3))[0]
    # A sphere's outline stays, so each pixel inside it shows the point of the sphere in front of it.
    turned = Rotation.from_matrix(view.rotation[0]).inv().apply(torch.stack([x, y, dome], -1).flatten(0, 1))
    wanted = torch.from_numpy(turned).float().T.view(3, 120, 160)
    found = torch.stack([x + moves[0] * 160 / 240, y - moves[1] / 2])
    on_dome = (dome > 0.08) & (wanted[2] > 0.08)
    assert (found - wanted[:2]).norm(dim=0)[on_dome].max() < 0.003
    assert parallax(dome[None, None], View.orbit(torch.zeros(1, 2)), torch.zeros(1, 3)).abs().max() < 1e-5


def test_the_fit_finds_a_heads_turn_from_its_landmarks_and_passes_gradients(head):
    shape, pose, vertices = posed(head, 20)
    true = vertices[:, head.landmark_vertices]
    points = (FOCAL * true[..., :2] / -true[..., 2:]).requires_grad_()
    guess = Guess(points, 0.75 * pose[:, :3], torch.zeros(1, 64), torch.zeros(1, 52), torch.zeros(1, 64))
    fitter = HeadFitter(head)
    fit = fitter.to_points(guess)
    found = to_pixels(fitter.mesh(fit, points)[:, head.landmark_vertices], (128, 128))
    assert landmark_error(found, to_pixels(true, (128, 128))) < 0.5
    assert abs(fit.pose[0, 1] - pose[0, 1]) < np.radians(2)
    assert torch.cosine_similarity(fit.shape, shape) > 0.3
    assert torch.autograd.grad(fit.shape.sum(), points)[0].abs().sum() > 0


def test_the_photometric_error_is_least_where_the_head_is_under_any_light(head):
    colour, (_, _, vertices) = torch.randn(1, 64, generator=torch.Generator().manual_seed(1)), posed(head)
    shading = 0.6 + 0.4 * vertex_normals(vertices, head.faces) @ direction(50, 20)
    raster = see_head(head, vertices, (192, 192))[0]
    picture = raster.interpolate(head.albedo(colour) * shading[..., None], head.faces)
    here, aside = (
        photometric_error(head, picture, vertices + torch.tensor([0, up, 0]), colour) for up in (0, 5)
    )
    assert here < 0.02 and aside > 2 * here


def test_the_texture_takes_a_hidden_cheek_from_the_other(head):
    atlas, (_, _, vertices) = Atlas(head, 128), posed(head, 50)
    spots = (head.mean * torch.tensor([-1, 1, 1]), head.mean)
    spot = sum((each - torch.tensor([55, -40, 55])).norm(dim=1) < 14 for each in spots).float()
    true = head.albedo(torch.zeros(1, 64)) * torch.tensor([1.5, 1.5, 1.5]).lerp(
        torch.tensor([0.2, 0.2, 4]), spot[:, None]
    )
    raster, depth = see_head(head, vertices, (256, 256))
    places, _, cosine = atlas.locate(vertices, depth, (256, 256))
    trust = (5 * cosine - 0.5).clamp(0, 1)
    found = own_texture(atlas, raster.interpolate(true, head.faces), torch.zeros(1, 64), places, trust, 128)
    gap = (found / atlas.to_texture(true)).log().abs().amax(1, keepdim=True)
    hidden_spot = (atlas.to_texture(spot[None, :, None]) > 0.99) & (trust == 0)
    assert hidden_spot.sum() > 20 and gap[hidden_spot].median() < 0.05
    neither = (trust + trust.flip(3) == 0)[0, 0, :20]  # the back of the head, which only the model has
    assert neither.sum() > 20 and gap[0, 0, :20][neither].median() < 0.15


def test_the_shipped_run_is_small_and_names_no_place_on_a_machine():
    files = list(Run(SHIPPED).path.iterdir())
    assert sum(file.stat().st_size for file in files) < 10e6
    assert not any(
        "/tmp/" in file.read_text() for file in files if file.suffix not in (".safetensors", ".png")
    )


def test_the_photos_own_view_is_plain_relighting(portrait):
    light = direction(40, 20)
    for options in ({}, {"even": 0.5, "strength": 0.7}):
        assert torch.allclose(
            portrait.relight(light, (0, 0), **options), portrait.relight(light, **options), atol=1e-3
        )


def test_a_turned_portrait_is_whole_and_the_detector_sees_it_turned(model, portrait, photo):
    flat = portrait.relight(even=1)

    def yaw(picture):
        return float(Portrait(model, picture).layers(even=1)["head_pose"][0, 1].rad2deg())

    for azimuth in (-25, 25):
        turned = portrait.relight(None, (azimuth, 0), even=1)
        assert turned.shape == photo.shape and find_face(turned) is not None
        assert (turned.amax(0) < 0.004).float().mean() <= 1.2 * (flat.amax(0) < 0.004).float().mean() + 1e-3
        assert 15 < (yaw(flat) - yaw(turned)) * np.sign(azimuth) < 32
        assert torch.allclose(turned[:, -8:, :8], flat[:, -8:, :8], atol=0.02)  # the far corner stays


def test_the_viewers_quick_picture_of_a_turned_head_is_like_the_exact_one(model, photo):
    preview = PreviewModel(model)
    portrait = Portrait(preview, photo, longest_side=160)
    lamps = relightlab.Lighting(direction(torch.arange(-40.0, 60, 20), 15)[None], torch.full((1, 5, 3), 0.2))
    exact = portrait.relight(lamps, (20, 0))
    preview.quality = "stored"
    assert (portrait.relight(lamps, (20, 0)) - exact).abs().mean() < 0.02 * exact.mean()


def test_a_wide_turn_shows_the_head_alone(portrait):
    assert portrait.relight(direction(0, 0), (70, 0))[:, :20, :20].max() == 0
    with pytest.raises(RelightError, match="head alone"):
        portrait.relight(direction(0, 0), (70, 0), strength=0.5)


def test_a_tight_crop_gets_the_same_head(model, photo):
    whole, tight = photo[None, :, 44:204, 48:208], photo[None, :, 82:162, 88:168]
    first, second = (model.encode(each)["landmarks"] for each in (whole, tight))
    assert landmark_error(second + torch.tensor([40, 38]), first) < 7


def test_a_fit_to_the_photo_lowers_its_photometric_error_and_keeps_the_landmarks(model, photo, head):
    crop = photo[None, :, 44:204, 48:208]
    fits = [each.encode(crop) for each in (model, relightlab.load(SHIPPED, ["model.encoder.fit=10"]))]
    before, after = (photometric_error(head, crop, fit["mesh_vertices"], fit["head_colour"]) for fit in fits)
    assert after < 0.97 * before and landmark_error(fits[1]["landmarks"], fits[0]["landmarks"]) < 1


def test_the_exported_mesh_has_the_persons_texture_under_any_light(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    picture = skimage.data.astronaut()[:288, 96:352].copy()
    picture[122:130, 98:106] = (20, 160, 40)  # a green mark on her cheek
    Image.fromarray(picture).save("photo.png")
    for name, light in (("a", "70,0"), ("b", "-70,0")):
        assert (
            cli(
                "relight",
                "photo.png",
                "--view",
                "10,0",
                "--light",
                light,
                "-o",
                f"{name}.png",
                "--layers",
                name,
            )[0]
            == 0
        )
    texture = read_image("a/mesh.texture.png")
    assert torch.equal(texture, read_image("b/mesh.texture.png")) and texture.shape[1] > 400
    mesh = trimesh.load("a/mesh.obj", process=False)
    red, green, _ = trimesh.visual.uv_to_color(mesh.visual.uv, mesh.visual.material.image)[:, :3].T.astype(
        int
    )
    marked = mesh.vertices[green > red + 20]
    assert len(marked) and np.ptp(marked, axis=0).max() < 0.03 and (marked[:, 0] < 0).all()


def test_landmarks_on_unseen_people_of_the_stage(model):
    settings = ["data={subjects: 20, lights: 6, size: 96, occluders: 0}"]
    data = Splits(dataset_from(settings, Registry()))
    batch = scoring_batch(scored_pairs(data["test"], [1])[::4], data.dataset.config, ["source_landmarks"])
    found = model.encode(batch.inputs["source_image"])["landmarks"]
    assert landmark_error(found, batch.guidance["source_landmarks"]).mean() < 4.5


def test_landmarks_on_the_london_sets_test_people(model, real_data):
    errors = london.landmark_errors(model, real_data / "london", "23")
    assert len(errors) > 15 and errors.mean() < 4


def test_both_experiments_train_on_labelled_portraits(tmp_path):
    write_labelled_portraits(tmp_path / "labels", 1)
    shared = [f"vars.close={tmp_path / 'labels'}", "eval.splits=[]", "train.validations=1", "train.steps=2"]
    geometry = relightlab.run("pretrained_geometry", shared, preset="smoke", out=tmp_path / "geometry")
    field = relightlab.run(
        "pretrained_field",
        [*shared, f"vars.geometry={geometry.path}"],
        preset="smoke",
        out=tmp_path / "field",
    )
    assert "loss/real/photometric" in geometry.log.read_text()
    weights = field.weights()
    assert all(torch.equal(value, weights[name]) for name, value in geometry.weights().items())
    for name, value in Run("pretrained:delighter").weights().items():
        assert torch.equal(value, weights[name.replace("encoder.", "encoder.delighter.")])
