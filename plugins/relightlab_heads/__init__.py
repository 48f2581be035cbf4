"""A parametric head, and the camera, ray caster and rasteriser that draw it.

Lengths are millimetres. Head space has its origin at eye level above the ears, with x to the image's
right, y up and z out of the face.
"""

from relightlab_heads.asset import HeadAsset, Part, load_asset
from relightlab_heads.geometry import bend_matrix, pixel_rays, project, rotation_matrix, vertex_normals
from relightlab_heads.model import Head, HeadModel
from relightlab_heads.population import sample_shape
from relightlab_heads.raster import Raster, rasterise
from relightlab_heads.rays import Hits, RayCaster, ray_caster

__all__ = [
    "Head",
    "HeadAsset",
    "HeadModel",
    "Hits",
    "Part",
    "Raster",
    "RayCaster",
    "bend_matrix",
    "load_asset",
    "pixel_rays",
    "project",
    "rasterise",
    "ray_caster",
    "rotation_matrix",
    "sample_shape",
    "vertex_normals",
]
