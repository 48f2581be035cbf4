"""Finds the vertices of the 68 landmarks and the lash lines, by looking at the template from the front."""

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from relightlab_heads.asset import EYE_CENTRE, Part
from relightlab_heads.rays import ray_caster

# (x, y) on the image's left half, then on the midline. The right half is the mirror image.
JAW = [
    (-71, -2),
    (-70, -21),
    (-67, -40),
    (-63, -58),
    (-56, -76),
    (-45, -91),
    (-32, -102),
    (-17, -109),
    (0, -111),
]
BROW = [(-54, 13), (-46, 19), (-35, 21), (-24, 20), (-13, 17)]
BRIDGE = [(0, 3), (0, -10), (0, -23), (0, -36)]
NOSE_BASE = [(-15, -45), (-8, -48), (0, -49)]
UPPER_LIP = [(-25, -66), (-16, -62), (-6, -58), (0, -59)]
LOWER_LIP = [(17, -73), (8, -77), (0, -78)]
INNER_UPPER_LIP = [(-22, -66), (-8, -65.5), (0, -66)]
INNER_LOWER_LIP = [(8, -69), (0, -69.5)]


def find_landmarks(
    vertices: np.ndarray, faces: np.ndarray, parts: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """(68,) landmarks in the usual order, and (2,7) vertices along the upper lids."""
    caster = ray_caster(vertices, faces)
    forward = np.array([0, 0, 1])
    seen = np.flatnonzero((parts == Part.SKIN) & ~caster.blocked(vertices + 0.3 * forward, forward))
    seen = seen[vertices[seen, 2] > np.maximum(15, -55 - vertices[seen, 1])]  # not the ears and neck

    def nearest(points: list) -> np.ndarray:
        """A different vertex for each point."""
        return seen[linear_sum_assignment(cdist(points, vertices[seen, :2], "sqeuclidean"))[1]]

    def mirror(points: list) -> list:
        return [(-x, y) for x, y in points]

    def both_halves(points: list) -> list:
        return points + mirror(points[-2::-1])

    # The opening of the eye on the image's left: where rays meet the eyeball before the skin.
    x, y = np.meshgrid(np.arange(-16, 16, 0.1) - EYE_CENTRE[0], np.arange(-12, 12, 0.1))
    hits = caster.first_hits(np.stack([x, y, np.full_like(x, 200)], axis=-1).reshape(-1, 3), -forward)
    opening = (parts[faces[hits.face, 0]] == Part.EYES).reshape(x.shape)
    columns = np.flatnonzero(opening.any(0))

    def lid(share: float, upper: bool) -> tuple[float, float]:
        column = columns[round(share * (len(columns) - 1))]
        heights = y[opening[:, column], column]
        return x[0, column], heights.max() if upper else heights.min()

    eye = [lid(share, True) for share in (0, 1 / 3, 2 / 3, 1)] + [lid(2 / 3, False), lid(1 / 3, False)]
    points = both_halves(JAW) + BROW + mirror(BROW[::-1]) + BRIDGE + both_halves(NOSE_BASE)
    points += eye + mirror([eye[i] for i in (3, 2, 1, 0, 5, 4)])
    for outline in (UPPER_LIP, LOWER_LIP, INNER_UPPER_LIP, INNER_LOWER_LIP):
        points += both_halves(outline)
    lashes = [(x, y + 0.2) for x, y in (lid(share, True) for share in np.linspace(0.9, 0, 7))]
    return nearest(points), np.array([nearest(lashes), nearest(mirror(lashes))])
