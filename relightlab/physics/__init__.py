"""Lights, shading, harmonics, environment maps and photometric stereo, as plain tensor functions.

Camera space is x right, y up, z towards the camera. A light is its unit direction times its intensity.
"""

from relightlab.physics.envmaps import (
    envmap_directions,
    envmap_to_harmonics,
    envmap_to_lighting,
    harmonics_to_envmap,
    harmonics_to_lighting,
    lighting_to_envmap,
    random_envmap,
    solid_angles,
)
from relightlab.physics.harmonics import harmonic_basis, harmonic_shading, lighting_to_harmonics
from relightlab.physics.height_maps import clearance, horizon, inflate, integrate_normals, pixel_grid
from relightlab.physics.lights import FRONTAL, Lighting, angles, direction, fibonacci_sphere, luminance
from relightlab.physics.shading import angular_error, evenly_lit, ggx, lambert, unit
from relightlab.physics.stereo import photometric_stereo
from relightlab.physics.turning import is_moderate, parallax
from relightlab.physics.views import View

__all__ = [
    "FRONTAL",
    "Lighting",
    "View",
    "angles",
    "angular_error",
    "clearance",
    "direction",
    "envmap_directions",
    "envmap_to_harmonics",
    "envmap_to_lighting",
    "evenly_lit",
    "fibonacci_sphere",
    "ggx",
    "harmonic_basis",
    "harmonic_shading",
    "harmonics_to_envmap",
    "harmonics_to_lighting",
    "horizon",
    "inflate",
    "integrate_normals",
    "is_moderate",
    "lambert",
    "lighting_to_envmap",
    "lighting_to_harmonics",
    "luminance",
    "parallax",
    "photometric_stereo",
    "pixel_grid",
    "random_envmap",
    "solid_angles",
    "unit",
]
