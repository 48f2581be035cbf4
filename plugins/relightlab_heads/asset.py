"""The baked mesh and its morph targets. CREDITS.md says where they come from."""

from dataclasses import dataclass
from enum import IntEnum
from functools import cache, cached_property
from pathlib import Path

import numpy as np

PATH = Path(__file__).with_name("head.npz")
STEP = 0.1  # millimetres per stored unit of a morph target: the precision of the source
REGIONS = ("face", "lips", "eyelids", "ears", "mouth")
EYE_CENTRE = np.array([30.8, 0.4, 64.5], dtype=np.float32)  # on the template; the other eye is at -x
EYE_RADIUS = 14.1
IRIS_RADIUS = 6.0


class Part(IntEnum):
    """The separate surfaces of the mesh."""

    SKIN = 0
    EYES = 1
    UPPER_TEETH = 2
    LOWER_TEETH = 3
    TONGUE = 4


@dataclass(frozen=True)
class HeadAsset:
    """The arrays of `head.npz`: V vertices, F triangles and T shape targets."""

    template: np.ndarray  # (V,3) the mesh that targets are added to, and that textures are painted on
    faces: np.ndarray  # (F,3) counter-clockwise from outside
    parts: np.ndarray  # (V,) a Part
    regions: np.ndarray  # (5,V) masks in 0..1, in the order of REGIONS
    uv: np.ndarray  # (U,2) in 0..1, u to the right and v up
    uv_faces: np.ndarray  # (F,3) into uv
    landmarks: np.ndarray  # (68,) vertices
    lash_lines: np.ndarray  # (2,7) vertices along each upper lid, from the nose outwards
    target_names: np.ndarray  # (T,)
    targets: np.ndarray  # (T,3,V) in units of STEP
    target_spread: np.ndarray  # (T,) standard deviation of a weight among people of the same traits
    target_mean: np.ndarray  # (T,) weights of the mean head
    shape_to_targets: np.ndarray  # (64,T)
    targets_to_shape: np.ndarray  # (T,64)
    expression_names: np.ndarray  # (52,)
    expressions: np.ndarray  # (52,3,V) in units of STEP
    hand_vertices: np.ndarray  # a left hand and forearm: wrist at the origin, fingers along y, back to z
    hand_faces: np.ndarray

    def region(self, name: str) -> np.ndarray:
        """The (V,) mask of one of REGIONS."""
        return self.regions[REGIONS.index(name)]

    @cached_property
    def mean(self) -> np.ndarray:
        """(V,3) vertices of the mean head."""
        return self.template + STEP * np.tensordot(self.target_mean, self.targets, 1).T

    @cached_property
    def shape_basis(self) -> np.ndarray:
        """(64,V,3) offsets for one standard deviation of each principal component."""
        return STEP * np.tensordot(self.shape_to_targets, self.targets, 1).transpose(0, 2, 1)

    @cached_property
    def expression_basis(self) -> np.ndarray:
        """(52,V,3) offsets for each expression at full strength."""
        return STEP * self.expressions.astype(np.float32).transpose(0, 2, 1)


@cache
def load_asset() -> HeadAsset:
    """The shipped head, read once per process. Treat its arrays as read-only."""
    with np.load(PATH, allow_pickle=False) as arrays:
        return HeadAsset(**arrays)
