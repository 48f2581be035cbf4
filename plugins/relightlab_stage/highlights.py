"""Specular reflection, per unit of irradiance and in the units in which a matte surface gives its albedo.

Arguments are per sample, (N,3) or (N,), with K unit `lamps` (K,3). Results are (N,K).
"""

import numpy as np

from relightlab.physics import ggx
from relightlab_stage.fields import dot

SKIN_REFLECTANCE = 0.028  # at normal incidence, for a refractive index of 1.4


def skin_highlight(
    normals: np.ndarray, view: np.ndarray, roughness: np.ndarray, lamps: np.ndarray
) -> np.ndarray:
    """π·D·F·V: two GGX lobes, with Schlick's Fresnel and masking terms."""
    to_lamp, to_view = (normals @ lamps.T).clip(0), dot(normals, view).clip(0)[:, None]
    half_squared = (2 + 2 * (view @ lamps.T)).clip(1e-4)
    cosine_squared = (np.square(to_lamp + to_view) / half_squared).clip(0, 1)
    lobes = 0.8 * ggx(cosine_squared, roughness[:, None]) + 0.2 * ggx(
        cosine_squared, 0.55 * roughness[:, None]
    )
    grazing = 1 - 0.5 * np.sqrt(half_squared)
    fresnel = SKIN_REFLECTANCE + (1 - SKIN_REFLECTANCE) * np.square(np.square(grazing)) * grazing
    return lobes * fresnel / ((1.5 * to_lamp + 0.5) * (1.5 * to_view + 0.5))


def hair_highlights(
    tangents: np.ndarray, view: np.ndarray, lamps: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The white highlight off a fibre's surface, and the wider one from inside it that takes its colour.

    Both are bands across the fibres, shifted opposite ways by the tilt of the cuticle.
    """
    half = np.sqrt((2 + 2 * (view @ lamps.T)).clip(1e-4))
    sine = (tangents @ lamps.T + dot(tangents, view)[:, None]) / half
    white = 0.042 / np.square(1 + np.square((sine + 0.05) / 0.17))
    return white, 0.5 / np.square(1 + np.square((sine - 0.12) / 0.35))
