"""Finding a face with scikit-image's frontal cascade. Its box is square, from the forehead to the chin."""

from functools import cache
from typing import Any

import torch
from torch import Tensor

from relightlab.imaging.window import Box, cut
from relightlab.physics import luminance

#: The picture's longer side in each round of the search. The cascade sees faces from 24 pixels.
SEARCH_SIDES = (80, 224, 640)
_FEWEST_VOTES = 12
_CANDIDATES = 4


def find_face(image: Tensor, sides: tuple[int, ...] = SEARCH_SIDES) -> Box | None:
    """The clearest of the largest upright faces in linear (3, H, W), or None."""
    height, width = image.shape[1:]
    for side in sides:
        # With a margin for the first round, since a tight crop's face is larger than the picture.
        margin = 0.2 * min(height, width) if side == sides[0] else 0
        area = Box(-margin, -margin, width + 2 * margin, height + 2 * margin)
        scale = side / max(height, width)
        if min(area.width, area.height) * scale < 24:
            continue
        grey = _grey(image, area, (round(area.height * scale), round(area.width * scale)))
        hits = _hits(grey, 24, min(grey.shape) if side == sides[0] else 80, 1.15) / scale
        candidates: list[tuple[float, Box]] = []
        while len(hits) and len(candidates) < _CANDIDATES:
            near = _closeness(hits, hits) > 0.1
            group = near[near.sum(1).argmax()]
            x, y, size = hits[group].mean(0).tolist()
            candidates.append(_settle(image, Box.around(x - margin, y - margin, size, size)))
            hits = hits[~group]
        if candidates and (best := max(candidates))[0] >= _FEWEST_VOTES:
            return follow_face(image, best[1]) or best[1]
    return None


def follow_face(image: Tensor, box: Box) -> Box | None:
    """The face that lies in or near `box`, or None."""
    votes, found = _settle(image, box)
    return found if votes >= _FEWEST_VOTES / 2 else None


def face_colour(image: Tensor, face: Box) -> Tensor:
    """(3,): the mean of a patch in the middle of the face, in the proportions of the paper's 51×76."""
    patch = Box.around(*face.centre, 0.34 * face.side, 0.5 * face.side)
    return cut(image, patch, (1, 1)).flatten()


def _settle(image: Tensor, box: Box) -> tuple[float, Box]:
    """Count the hits round a box, also in the mirror, and average them: one hit alone is a tenth of a face off."""
    area = Box.around(*box.centre, 1.75 * box.side, 1.75 * box.side)
    grey = _grey(image, area, (56, 56))
    mirrored = _hits(grey.flip(1), 24, 44, 1.07) * torch.tensor([-1, 1, 1]) + torch.tensor([56, 0, 0])
    hits = torch.cat([_hits(grey, 24, 44, 1.07), mirrored])
    if not len(hits):
        return 0, box
    near = _closeness(hits, hits)
    weights = near[near.sum(1).argmax()].sqrt()
    x, y, size = (weights @ hits / weights.sum() * area.width / 56).tolist()
    return float(weights.sum()), Box.around(area.left + x, area.top + y, size, size)


def _closeness(a: Tensor, b: Tensor) -> Tensor:
    """(N, M): from 1 for the same square towards 0 for another face's."""
    return (-(torch.cdist(a, b) / (0.25 * a[:, 2:])).square()).exp()


def _grey(image: Tensor, area: Box, size: tuple[int, int]) -> Tensor:
    return luminance(cut(image, area, size)).clamp(min=0) ** (1 / 2.2)


def _hits(grey: Tensor, smallest: int, largest: int, growth: float) -> Tensor:
    """(N, 3): the centre x, y and side of every window that the cascade accepts."""
    found = _cascade().detect_multi_scale(
        grey.numpy(),
        scale_factor=growth,
        step_ratio=1,
        min_size=(smallest, smallest),
        max_size=(largest, largest),
        min_neighbor_number=1,
        intersection_score_threshold=2,  # never reached, so no windows are merged
    )
    rows = [[hit["c"] + hit["width"] / 2, hit["r"] + hit["width"] / 2, hit["width"]] for hit in found]
    return torch.tensor(rows).view(-1, 3)


@cache
def _cascade() -> Any:
    from skimage import data, feature  # slow to import

    return feature.Cascade(data.lbp_frontal_face_cascade_filename())
