"""Rotations, normals, bending and the pinhole camera, all differentiable.

The camera sits at the origin of camera space and looks along -z. Its intrinsics are the usual
[[fx, 0, cx], [0, fy, cy], [0, 0, 1]] in pixels, with (0, 0) the top left corner of the image, so the
first pixel's centre is (0.5, 0.5).
"""

import torch
from torch import Tensor
from torch.nn.functional import normalize

_BEND = 14.0  # millimetres over which the move of a landmark is spread


def rotation_matrix(axis_angle: Tensor) -> Tensor:
    """(...,3) axis times angle in radians to (...,3,3), by Rodrigues' formula."""
    x, y, z = axis_angle.unbind(-1)
    zero = torch.zeros_like(x)
    cross = torch.stack([zero, -z, y, z, zero, -x, -y, x, zero], dim=-1).unflatten(-1, (3, 3))
    # The small constant keeps the gradient finite where there is no rotation.
    turns = (axis_angle.square().sum(-1) + 1e-12).sqrt()[..., None, None] / torch.pi
    identity = torch.eye(3, dtype=cross.dtype, device=cross.device)
    return identity + torch.sinc(turns) * cross + 0.5 * torch.sinc(turns / 2) ** 2 * (cross @ cross)


def vertex_normals(vertices: Tensor, faces: Tensor) -> Tensor:
    """Unit normals (...,V,3) of vertices (...,V,3): the area-weighted mean over triangles (F,3)."""
    a, b, c = (vertices.index_select(-2, corner) for corner in faces.T)
    areas = torch.linalg.cross(b - a, c - a)
    total = torch.zeros_like(vertices)
    for corner in faces.T:
        total = total.index_add(-2, corner, areas)
    return normalize(total, dim=-1)


def bend_matrix(vertices: Tensor, anchors: Tensor, slack: float) -> Tensor:
    """(V,A): how far each of the vertices (V,3) follows a move of each anchor, given as indices (A,).

    A fitted head is bent with it so that it meets the landmarks that the model alone cannot reach. This is
    Gaussian process regression, and `slack` is its noise: at 0, the anchors make their whole moves.
    """
    near = (-0.5 * (torch.cdist(vertices, vertices[anchors]) / _BEND).square()).exp()
    near = near * (near > 1e-6)
    return near @ torch.linalg.inv(near[anchors] + slack * torch.eye(len(anchors)).to(near))


def project(points: Tensor, intrinsics: Tensor) -> Tensor:
    """Camera-space points (...,N,3) to pixel positions (...,N,2), x right and y down."""
    pixels = torch.cat([points[..., :1], -points[..., 1:]], dim=-1) @ intrinsics.mT
    return pixels[..., :2] / pixels[..., 2:]


def pixel_rays(intrinsics: Tensor, size: tuple[int, int]) -> Tensor:
    """(H,W,3) directions through the pixel centres, with z = -1 so that a hit's distance is its depth."""
    rows, columns = (torch.arange(n).to(intrinsics) + 0.5 for n in size)
    y, x = torch.meshgrid(rows, columns, indexing="ij")
    right = (x - intrinsics[0, 2]) / intrinsics[0, 0]
    up = (intrinsics[1, 2] - y) / intrinsics[1, 1]
    return torch.stack([right, up, -torch.ones_like(x)], dim=-1)
