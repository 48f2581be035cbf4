"""The virtual light stage, against closed forms and against its own truth."""

from collections import Counter

import numpy as np
import pytest
import torch
from scipy.spatial import ConvexHull

from relightlab import RelightError
from relightlab.physics.stereo import photometric_stereo
from relightlab_heads import HeadModel, pixel_rays, project, ray_caster
from relightlab_stage import VirtualStage
from relightlab_stage.chrome import render_chrome_sphere
from relightlab_stage.fields import unit
from relightlab_stage.film import with_sensor_noise
from relightlab_stage.highlights import skin_highlight
from relightlab_stage.rigs import make_rig
from relightlab_stage.samples import Samples
from relightlab_stage.shadows import ray_origins, visibility
from relightlab_stage.sheet import draw_sheet
from relightlab_stage.subjects import make_subject


def stage(**settings):
    return VirtualStage(VirtualStage.Config(**settings))


def load(index=0, **settings):
    data = stage(**{"size": 32, "lights": 3} | settings)
    return data.load(data.captures()[index])


def ball(count):
    """A unit sphere of random triangles."""
    points = unit(np.random.default_rng(0).standard_normal((count, 3)))
    return points, ConvexHull(points).simplices


@pytest.fixture(scope="module")
def frames():
    """One subject from an oblique camera, under the whole rig."""
    return load(3, size=64, lights=None, views=None, occluders=0)


@pytest.fixture(scope="module")
def face(frames):
    return frames.truth["face_mask"][0].bool()


def test_a_sphere_shades_the_plane_under_it_as_the_closed_form_says():
    sphere, faces = ball(3000)
    centre, radius = np.array([5, -8, 70]), 40
    floor = np.array([[-900, -900, 0], [900, -900, 0], [0, 900, 0]])
    vertices = np.concatenate([floor, centre + radius * sphere])
    caster = ray_caster(vertices, np.concatenate([[[0, 1, 2]], faces + 3]))
    points = np.random.default_rng(1).uniform([-200, -200, 0], [200, 200, 0], (20_000, 3))
    up = np.tile([0.0, 0, 1], (len(points), 1))
    at = Samples(np.tile([0, 1, 2], (len(points), 1)), caster.first_hits(points + up, -up).weights)
    lamps = unit(np.array([[0, 0, 1], [1, 0.3, 1], [-1, 1, 0.9], [0, 0.5, -1]]))
    lit = visibility(caster, ray_origins(at, vertices, up[: len(vertices)]), up, lamps)

    for column, lamp in zip(lit.T[:3], lamps, strict=False):
        distance = np.linalg.norm(np.cross(centre - points, lamp), axis=1)  # of the ray from the centre
        clear = np.abs(distance - radius) > 0.5
        assert np.array_equal(column[clear] == 0, distance[clear] < radius)
        assert (1 - column.mean()) * 400**2 == pytest.approx(np.pi * radius**2 / lamp[2], rel=0.1)
    assert not lit[:, 3].any()


def test_a_coarse_ball_casts_no_facets_on_itself():
    normals, faces = ball(150)
    corners = np.repeat(faces, 30, axis=0)
    at = Samples(corners, np.random.default_rng(0).dirichlet([1, 1, 1], len(corners)))
    caster, smooth, lamps = ray_caster(50 * normals, faces), unit(at.of(normals)), np.eye(3)
    facing = smooth @ lamps.T > 0.02
    lifted = visibility(caster, ray_origins(at, 50 * normals, normals), smooth, lamps)
    flat = visibility(caster, at.of(50.15 * normals), smooth, lamps)
    assert (1 - lifted[facing]).mean() < 0.1 * (1 - flat[facing]).mean()


def test_the_highlight_reflects_about_as_much_as_fresnel_says():
    lamps = unit(np.random.default_rng(0).standard_normal((200_000, 3)))
    up = np.array([[0.0, 0, 1]])
    reflected = 4 * (skin_highlight(up, up, np.array([0.25]), lamps)[0] * lamps[:, 2].clip(0)).mean()
    assert 0.8 < reflected / ((1.4 - 1) / (1.4 + 1)) ** 2 < 1.02


def test_photometric_stereo_recovers_the_true_normals_and_albedo(frames, face):
    albedo, normals = photometric_stereo(frames.images, frames.lights)
    degrees = (normals * frames.truth["normals"]).sum(0)[face].clamp(-1, 1).acos().rad2deg()
    assert degrees.median() < 4
    assert (albedo / frames.truth["albedo"])[:, face].median() == pytest.approx(1, abs=0.1)


def test_frames_are_mostly_diffuse_with_highlights_and_shadows_that_are_not_black(frames, face):
    shading = torch.einsum("chw,kc->khw", frames.truth["normals"], frames.lights).clamp(min=0)[:, None]
    seen = frames.frame_truth["visibility"]
    residual = (frames.images - frames.truth["albedo"] * shading * seen)[..., face]
    assert 0.03 < residual.abs().mean() / frames.images[..., face].mean() < 0.25
    assert residual.max() > 0.2
    cast_shadow = ((shading > 0.3) & (seen == 0) & face)[:, 0]
    assert cast_shadow.sum() > 200
    brightness = (frames.images / frames.truth["albedo"])[:, 0][cast_shadow]
    assert 0.01 < brightness.median() < 0.15
    assert (frames.images[..., face] > 1).float().mean() < 0.01


def test_the_true_head_parameters_give_the_true_depth_uv_and_landmarks(frames, face):
    truth, model = frames.truth, HeadModel()
    head = model(*(truth[f"head_{name}"][None] for name in ("shape", "expression", "colour", "pose")))
    assert torch.allclose(
        project(head.landmarks[0], truth["camera_intrinsics"]), truth["landmarks"], atol=0.01
    )
    rays = pixel_rays(truth["camera_intrinsics"], (64, 64))[face].numpy()
    hits = ray_caster(head.vertices[0].numpy(), model.faces.numpy()).first_hits(np.zeros(3), rays)
    uv = Samples(model.uv_faces.numpy()[hits.face], hits.weights).of(model.uv.numpy())
    assert np.median(np.abs(hits.distance - truth["depth"][0, face].numpy())) < 0.3
    assert np.quantile(np.abs(uv.T - truth["uv"][:, face].numpy()), 0.9) < 0.01
    assert 0.2 < face.float().mean() < frames.mask.mean()


def test_two_cameras_see_the_same_take_and_lamps():
    first, second = (load(index, views=None, rig="8x150", lights=5) for index in (0, 5))
    assert first.names == second.names
    assert torch.equal(first.truth["head_expression"], second.truth["head_expression"])
    on_stage = [frames.lights @ frames.truth["camera_rotation"] for frames in (first, second)]
    assert torch.allclose(*on_stage, atol=1e-5)
    assert not torch.allclose(first.lights, second.lights, atol=0.1)
    # The second camera stands to the left, so the nose points to the right of its picture.
    assert second.truth["landmarks"][30, 0] > first.truth["landmarks"][30, 0] + 2


def test_the_seed_decides_every_pixel_and_more_subjects_change_none():
    first, again, other = load(seed=3), load(seed=3, subjects=7), load(seed=4)
    assert torch.equal(first.images, again.images)
    assert not torch.allclose(first.truth["albedo"], other.truth["albedo"], atol=0.05)


def test_a_hand_hides_and_shades_the_face():
    bare, behind = (load(occluders=share, lights=12, views=None) for share in (0, 1))
    assert behind.truth["depth"][behind.mask > 0].min() < bare.truth["depth"][bare.mask > 0].min() - 30
    face = behind.truth["face_mask"][0].bool()
    lost = (bare.frame_truth["visibility"] - behind.frame_truth["visibility"])[..., face]
    assert (lost > 0.9).sum() > 20


def test_frames_take_the_size_that_is_asked_for():
    frames = load(size=36, aspect=2 / 3)
    frames.check("tall")
    assert frames.images.shape == (3, 3, 36, 24)
    assert frames.frame_truth["visibility"].shape == (3, 1, 36, 24)
    assert draw_sheet(rows=1, columns=2, size=16).size == (32, 16)


def test_noise_grows_with_the_root_of_the_light():
    dim, bright = (with_sensor_noise(np.random.default_rng(0), np.full(9999, v, "f4")) for v in (0.25, 4))
    assert bright.mean() == pytest.approx(4, abs=0.001)
    assert bright.std() / dim.std() == pytest.approx(4, rel=0.05)


def test_each_default_split_is_balanced_and_stays_put_as_the_stage_grows():
    def splits(data):
        return data.split(sorted({capture.subject for capture in data.captures()}))

    groups = {capture.subject: capture.groups for capture in stage().captures()}
    default, larger = splits(stage()), splits(stage(subjects=1200))
    assert sorted(name for names in default.values() for name in names) == sorted(groups)
    for split, subjects in default.items():
        assert len(subjects) >= 12
        assert set(subjects) < set(larger[split])
        for trait, kinds in (("skin_tone", 3), ("sex", 2), ("age", 3)):
            counts = Counter(groups[subject][trait] for subject in subjects)
            assert len(counts) == kinds
            assert max(counts.values()) - min(counts.values()) <= 1
    assert len({tuple(groups[subject].values()) for subject in default["train"]}) == 18
    assert all(splits(stage(subjects=3)).values())


def test_skin_tone_groups_are_in_order_of_darkness():
    captures, model = stage(subjects=30).captures(), HeadModel()
    colours = torch.from_numpy(np.stack([make_subject(0, number).colour for number in range(30)]))
    green = model(torch.zeros(30, 64), colour=colours).albedo[:, model.face_mask > 0.5, 1].median(1).values
    tones = np.array([capture.groups["skin_tone"] for capture in captures])
    fair, middle, dark = (green[tones == tone].median() for tone in ("I-II", "III-IV", "V-VI"))
    assert fair > 1.4 * middle > 2 * dark


@pytest.mark.parametrize(("name", "cameras", "lights"), [("6x32", 6, 32), ("8x150", 8, 150)])
def test_lamps_stand_all_round_and_most_are_in_front(name, cameras, lights):
    rig = make_rig(name)
    assert rig.lights.shape == (lights, 3)
    assert len(stage(rig=name, subjects=3, sequences=2, views=None).captures()) == 3 * 2 * cameras
    assert (rig.lights.max(0) > 0.7).all() and (rig.lights.min(0) < -0.6).all()
    assert 0.7 < (rig.lights[:, 2] > 0).mean() < 0.85


@pytest.mark.parametrize(
    "change", [{"seed": 1}, {"rig": "8x150"}, {"lights": 8}, {"occluders": 0.5}, {"size": 64}], ids=str
)
def test_the_version_follows_each_setting_that_changes_pixels(change):
    assert stage(**change).captures()[0].version != stage().captures()[0].version


@pytest.mark.parametrize(("key", "value"), [("rig", "6x33"), ("views", 7), ("lights", 33)])
def test_a_setting_that_the_rig_cannot_meet_is_named(key, value):
    with pytest.raises(RelightError, match=rf"data\.{key} is"):
        stage(**{key: value}).captures()


def test_the_chrome_spheres_highlight_is_where_the_normal_halves_view_and_light():
    lights = make_rig("6x32").lights[::5]
    frames, mask = render_chrome_sphere(lights, 128, centre=(0.45, 0.55), radius=0.4)
    assert mask.sum() == pytest.approx(np.pi * (0.4 * 128) ** 2, rel=0.01)
    y, x = (np.mgrid[:128, :128] + 0.5) / 128
    for frame, light in zip(frames[:, 0].numpy(), lights, strict=True):
        half, weights = unit(unit(light) + np.array([0, 0, 1])), (frame - 0.01).clip(0)
        assert np.average(x, weights=weights) == pytest.approx(0.45 + 0.4 * half[0], abs=0.002)
        assert np.average(y, weights=weights) == pytest.approx(0.55 - 0.4 * half[1], abs=0.002)
