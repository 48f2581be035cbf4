"""A soft mask of the person, from where the face is and from the photo's colours and edges."""

import numpy as np
import torch
from scipy import ndimage, sparse
from scipy.sparse.linalg import splu
from torch import Tensor

from relightlab.imaging.images import linear_to_srgb
from relightlab.imaging.window import Box

_BINS = 16


def person_mask(image: Tensor, face: Box) -> Tensor:
    """(1, H, W) for a small linear (3, H, W).

    The face and chest are surely the person, and what is far from head and shoulders is surely not. These labels
    spread along like colours and stop at edges (Grady's random walker), pulled by how usual each colour is on
    either side.
    """
    colours = linear_to_srgb(image / image.quantile(0.99).clamp(min=1e-4)).permute(1, 2, 0).double().numpy()
    x, y = face_coordinates(face, image.shape[1:])
    inside = _figure(x, y, head=(0.4, 0.58, -0.04), shoulders=(0.22, 0.75, 1.1))
    outside = 1 - _figure(x, y, head=(0.98, 1.12, -0.2), shoulders=(0.9, 2.8, 0.25))
    likely = _figure(x, y, head=(0.68, 0.8, -0.16), shoulders=(0.35, 1.7, 0.75), softness=0.2)
    # Hair is told from what is beside the head, and clothes from what is beside the body.
    near_head = smoothstep(torch.hypot(x, y + 0.4), 1.6, 1.1).numpy() * smoothstep(y, 0.8, 0.5).numpy()
    zones = near_head, smoothstep(y, 0.3, 0.8).expand(likely.shape).numpy() + 1e-3
    # The pull is per area of the face, so that the grid's resolution does not matter.
    sure, pull = inside + outside, 8 / face.side**2
    solve = splu(
        (_laplacian(colours) + sparse.diags_array(sure.ravel() + pull)).tocsc(), "MMD_AT_PLUS_A"
    ).solve
    mask = likely
    for _ in range(3):
        person, rest = (
            sum(zone * _density(colours, zone * side) for zone in zones) for side in (mask, 1 - mask)
        )
        prior = 0.1 + 0.8 * likely
        by_colour = prior * person / (prior * person + (1 - prior) * rest)
        mask = solve((inside + pull * by_colour).ravel()).reshape(likely.shape)
        mask = smoothstep(torch.from_numpy(mask), 0.3, 0.7).numpy()
    return torch.from_numpy(mask).float()[None]


def smoothstep(values: Tensor, low: float, high: float) -> Tensor:
    """0 up to `low`, 1 from `high`, and no kink between."""
    share = ((values - low) / (high - low)).clamp(0, 1)
    return share * share * (3 - 2 * share)


def face_coordinates(face: Box, size: tuple[int, ...]) -> tuple[Tensor, Tensor]:
    """Each pixel's x (1, W) and y (H, 1) from the face's centre, in face sides. y grows downward."""
    x, y = ((torch.arange(n) + 0.5 - c) / face.side for n, c in zip(size[::-1], face.centre, strict=True))
    return x[None], y[:, None]


def _figure(
    x: Tensor,
    y: Tensor,
    head: tuple[float, float, float],
    shoulders: tuple[float, float, float],
    softness: float = 0.04,
) -> np.ndarray:
    """An ellipse (half width, half height, centre's y) on a torso (half widths of neck and chest, its top's y)."""
    (across, down, middle), (neck, chest, top) = head, shoulders
    depths = [
        (1 - torch.hypot(x / across, (y - middle) / down)) * across,
        torch.minimum(neck - x.abs(), y),
        torch.minimum(chest - x.abs(), y - top - 0.25 * x.abs()),
    ]
    return smoothstep(torch.stack(depths).amax(0), -softness, softness).double().numpy()


def _laplacian(colours: np.ndarray) -> sparse.csr_array:
    """Of the graph in which neighbours are tied the more strongly, the more alike their colours are."""
    index = np.arange(colours[..., 0].size).reshape(colours.shape[:2])
    first = np.concatenate([index[:-1].ravel(), index[:, :-1].ravel()])
    second = np.concatenate([index[1:].ravel(), index[:, 1:].ravel()])
    flat = colours.reshape(-1, 3)
    weights = np.exp(-np.linalg.norm(flat[first] - flat[second], axis=1) / 0.03) + 1e-4
    return sparse.csgraph.laplacian(
        sparse.coo_array((weights, (first, second)), (index.size,) * 2).tocsr(), symmetrized=True
    )


def _density(colours: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """How usual each pixel's colour is among the weighted pixels."""
    places = colours.reshape(-1, 3) * (_BINS - 1)
    counts, _ = np.histogramdd(places, _BINS, [(-0.5, _BINS - 0.5)] * 3, weights=weights.ravel())
    shares = ndimage.gaussian_filter(counts, 0.6) / (counts.sum() + 1e-9) + 1e-5
    return ndimage.map_coordinates(shares, places.T, order=1, mode="nearest").reshape(weights.shape)
