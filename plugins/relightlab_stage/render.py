"""Photographs one take from one camera, under each of a set of lights."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.spatial.transform import Rotation

from relightlab_heads import load_asset, pixel_rays, project
from relightlab_stage.fields import unit
from relightlab_stage.film import OVERSAMPLING, Film, with_sensor_noise
from relightlab_stage.rigs import CAMERA_DISTANCE
from relightlab_stage.scene import build_scene
from relightlab_stage.sequences import Take
from relightlab_stage.shading import shade
from relightlab_stage.subjects import Subject
from relightlab_stage.surface import see


@dataclass(frozen=True)
class Rendering:
    """Float32 arrays in camera space. docs/guides/data.md lists the ground truth."""

    images: np.ndarray  # (K,3,H,W)
    lights: np.ndarray  # (K,3)
    visibility: np.ndarray  # (K,1,H,W)
    mask: np.ndarray  # (1,H,W)
    truth: dict[str, np.ndarray]


def render(
    subject: Subject,
    take: Take,
    camera: np.ndarray,  # (3,3) from stage space to camera space
    lights: np.ndarray,  # (K,3) in stage space
    size: tuple[int, int],
    noise: np.random.Generator | None = None,  # None leaves out the sensor's noise
) -> Rendering:
    """Ray trace the frames and their ground truth. The scene stays in head space; the camera and lights move."""
    focal = min(size) * CAMERA_DISTANCE / take.field
    intrinsics = torch.tensor([[focal, 0, size[1] / 2], [0, focal, size[0] / 2], [0, 0, 1]])
    position = np.array([0, 0, -CAMERA_DISTANCE])
    rotation = (camera @ take.rotation).astype(np.float32)  # from head space to camera space
    translation = (camera @ take.translation + position).astype(np.float32)
    lights = (lights @ camera.T).astype(np.float32)

    scene = build_scene(subject, take)
    fine = intrinsics * torch.tensor([[OVERSAMPLING], [OVERSAMPLING], [1]])
    rays = pixel_rays(fine, (size[0] * OVERSAMPLING, size[1] * OVERSAMPLING)).numpy().reshape(-1, 3)
    surface = see(subject, scene, -translation @ rotation, rays @ rotation)
    film = Film(size, surface.rays)

    images = np.empty((len(lights), 3, *size), np.float32)
    visibility = np.empty((len(lights), 1, *size), np.float32)
    for k, (image, lit) in enumerate(
        shade(scene, surface, film, unit(lights @ rotation), focal / CAMERA_DISTANCE)
    ):
        image = image * np.linalg.norm(lights[k])
        images[k], visibility[k] = image if noise is None else with_sensor_noise(noise, image), lit

    coverage = film.mean(np.ones_like(surface.depth))
    tolerance = 3 * take.field / min(size)  # three pixels, in millimetres
    depth = film.foremost(surface.depth[:, None], surface.depth, tolerance)
    # Skin, eyes and teeth lie far apart in the atlas, and hair is not in it: never mix two parts.
    uv = film.foremost(
        surface.uv, surface.depth + 1e4 * scene.parts[surface.samples.corners[:, 0]], tolerance
    )
    landmarks = scene.vertices[load_asset().landmarks] @ rotation.T + translation
    truth = {
        "albedo": film.planes(film.mean(surface.albedo)),
        "normals": film.planes(unit(film.mean(surface.normals) @ rotation.T)),
        "depth": film.planes(depth),
        "uv": film.planes(uv),
        "face_mask": film.planes((film.mean(surface.face) > 0.5) & (coverage >= 0.5)),
        "head_shape": subject.shape,
        "head_expression": take.expression,
        "head_colour": subject.colour,
        "head_pose": np.concatenate([Rotation.from_matrix(rotation).as_rotvec(), translation]),
        "landmarks": project(torch.from_numpy(landmarks), intrinsics).numpy(),
        "camera_rotation": camera,
        "camera_translation": position,
        "camera_intrinsics": intrinsics.numpy(),
    }
    truth = {name: np.array(value, np.float32) for name, value in truth.items()}
    return Rendering(
        images, lights, visibility / film.planes(coverage.clip(1e-6)), film.planes(coverage >= 0.5), truth
    )
