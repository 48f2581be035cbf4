"""Paints what is wet: the eyes and the teeth."""

import numpy as np

from relightlab_heads import Part, load_asset
from relightlab_heads.asset import EYE_CENTRE, IRIS_RADIUS
from relightlab_stage.fields import bell, mix, noise, step, unit
from relightlab_stage.samples import Material, Samples

TOOTH_GAPS = (0, 8.5, 15, 21, 25, 28, 30)  # millimetres from the midline, in the upper jaw


def paint_eyes(at: Samples, vertex_albedo: np.ndarray, normals: np.ndarray) -> Material:
    """A sharp iris with its pupil, fibres and dark rim, in the colours that the head model gives."""
    asset = load_asset()
    eye = np.flatnonzero(asset.parts == Part.EYES)
    iris, white = vertex_albedo[eye[asset.template[eye, 2].argmax()]], vertex_albedo[eye[-1]]
    rest = at.of(asset.template)
    x, y = rest[:, 0] - np.sign(rest[:, 0]) * EYE_CENTRE[0], rest[:, 1] - EYE_CENTRE[1]
    radius = np.hypot(x, y)
    fibres = 1 + 0.2 * noise(np.arctan2(y, x) * 7, radius / 2.5) - 0.6 * step(radius, 4.4, IRIS_RADIUS)
    inside = step(radius, IRIS_RADIUS + 0.4, IRIS_RADIUS - 0.4)
    albedo = mix(np.tile(white, (len(at), 1)), white * [0.9, 0.55, 0.52], step(radius, 8.5, 14))
    albedo = mix(albedo, iris * fibres.clip(0.1)[:, None], inside)
    albedo = mix(albedo, [0.004] * 3, step(radius, 2.4, 1.8))
    # The cornea curves more than the ball.
    cornea = np.stack([x, y, np.zeros_like(x)], axis=1) * (0.04 * inside[:, None])
    return Material(albedo, unit(normals + cornea), 1.3, 0.065, face=1.0)


def paint_teeth(at: Samples, albedo: np.ndarray, normals: np.ndarray, upper: bool) -> Material:
    """Gaps and gums on a smooth arch."""
    x, y, _ = at.of(load_asset().template).T
    tooth = np.interp(np.abs(x) * (1 if upper else 1.4), TOOTH_GAPS, range(len(TOOTH_GAPS))) % 1 - 0.5
    gap = bell(np.abs(tooth), 0.5, 0.09)
    gum = step(np.abs(y + 68.3) + 9 * tooth**2, 10, 11.5)
    albedo = mix(albedo * (1 - 0.35 * gap[:, None]), [0.4, 0.12, 0.11], gum)
    return Material(albedo, unit(normals + np.outer(tooth * np.sign(x), [0.3, 0, 0])), 0.8, 0.2, face=1.0)
