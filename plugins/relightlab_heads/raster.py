"""A differentiable rasteriser in torch, for any device.

A depth buffer finds each pixel's triangle, without gradient. Its barycentric coordinates are then computed
from the vertices, so that what is drawn has a gradient inside triangles, though none at silhouettes.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

_MAX_CANDIDATES = 1 << 22  # pairs of a triangle and a pixel that are tested at once
_EMPTY = torch.iinfo(torch.int64).max


@dataclass(frozen=True)
class Raster:
    """What each pixel of B images sees. `weights` are 0 where it sees nothing."""

    face: Tensor  # (B,H,W) triangle, or -1
    weights: Tensor  # (B,H,W,3) barycentric coordinates on the surface

    @property
    def coverage(self) -> Tensor:
        """(B,1,H,W)."""
        return (self.face >= 0)[:, None].to(self.weights.dtype)

    def interpolate(self, values: Tensor, faces: Tensor) -> Tensor:
        """Values (B,V,C) or (V,C) at the corners that `faces` (F,3) names, as images (B,C,H,W)."""
        return (_at_corners(values, faces, self.face) * self.weights[..., None]).sum(-2).movedim(-1, 1)


def rasterise(pixels: Tensor, depth: Tensor, faces: Tensor, size: tuple[int, int]) -> Raster:
    """Draw the triangles (F,3) that face the camera. `pixels` (B,V,2) are from `project`; `depth` (B,V) is −z."""
    face = _nearest_faces(pixels.detach().float(), depth.detach().float(), faces, size)
    corners = _at_corners(torch.cat([pixels, depth[..., None]], dim=-1), faces, face)  # (B,H,W,3,3)
    rows, columns = (torch.arange(n, device=pixels.device, dtype=pixels.dtype) + 0.5 for n in size)
    x, y = corners[..., 0] - columns[:, None], corners[..., 1] - rows[:, None, None]
    weights = _areas(x, y) / corners[..., 2]  # over the depth, which corrects for perspective
    seen = (face >= 0)[..., None]
    return Raster(face, seen * weights / torch.where(seen, weights.sum(-1, keepdim=True), 1.0))


def _at_corners(values: Tensor, faces: Tensor, face: Tensor) -> Tensor:
    """(B,H,W,3,C): the values at the three corners of each pixel's triangle."""
    index = faces.index_select(0, face.clamp(min=0).flatten()).view(*face.shape, 3)
    if values.dim() == 3:
        index = index + values.shape[1] * torch.arange(len(values), device=index.device).view(-1, 1, 1, 1)
    return values.flatten(0, -2).index_select(0, index.flatten()).view(*index.shape, -1)


def _areas(x: Tensor, y: Tensor) -> Tensor:
    """Twice the area between the origin and the edge opposite each of a triangle's corners, (...,3)."""
    return y.roll(-1, -1) * x.roll(1, -1) - x.roll(-1, -1) * y.roll(1, -1)


def _nearest_faces(pixels: Tensor, depth: Tensor, faces: Tensor, size: tuple[int, int]) -> Tensor:
    """Test each triangle against the pixels of its bounding box, and keep the nearest hit of each pixel."""
    height, width = size
    planes = torch.cat([pixels.movedim(-1, 0) - 0.5, depth[None]]).nan_to_num()  # centres at whole numbers
    a, b, c = (planes.index_select(2, corner).flatten(1) for corner in faces.T)  # (3,B·F) each
    low, high = torch.minimum(torch.minimum(a, b), c), torch.maximum(torch.maximum(a, b), c)
    first = low[:2].ceil().clamp(min=0)
    last = torch.stack([high[0].floor().clamp(max=width - 1), high[1].floor().clamp(max=height - 1)])
    span = (last - first + 1).clamp(min=0)
    facing = (b[1] - a[1]) * (c[0] - a[0]) > (b[0] - a[0]) * (c[1] - a[1])
    counts = (span[0] * span[1] * (facing & (low[2] > 0))).long()
    ends = counts.cumsum(0)
    total = int(ends[-1])  # the one number that the host must wait for
    nearest = torch.full((len(pixels) * height * width,), _EMPTY, device=pixels.device)
    for start in range(0, total, _MAX_CANDIDATES):
        candidate = torch.arange(start, min(start + _MAX_CANDIDATES, total), device=ends.device)
        triangle = torch.searchsorted(ends, candidate, right=True)
        place = candidate - (ends - counts)[triangle]
        across = span[0, triangle].long()
        column, row = first[0, triangle].long() + place % across, first[1, triangle].long() + place // across
        x, y, z = torch.stack([corner.index_select(1, triangle) for corner in (a, b, c)], dim=-1)
        areas = _areas(x - column[:, None], y - row[:, None])
        distance = areas.sum(1) / (areas / z).sum(1)
        # Positive floats sort as their bits do, so one minimum finds both the depth and its triangle.
        key = (distance.view(torch.int32).long() << 32) | (triangle % len(faces))
        inside = (areas.amin(1) >= 0) & (distance > 0)
        pixel = (triangle // len(faces) * height + row) * width + column
        nearest.scatter_reduce_(0, pixel, torch.where(inside, key, _EMPTY), "amin")
    return torch.where(nearest == _EMPTY, -1, nearest & 0xFFFFFFFF).view(-1, height, width)
