"""Lambert's cosine law, unit normals, and the angle between them."""

import torch
from torch import Tensor


def unit(vectors: Tensor) -> Tensor:
    """Scale (..., C, H, W) to length 1 along its channels. On a CPU this is far quicker than F.normalize."""
    return vectors * (vectors.square().sum(-3, keepdim=True) + 1e-20).rsqrt()


def lambert(normals: Tensor, light: Tensor) -> Tensor:
    """s = max(0, ⟨n, ℓ⟩).  (B, 3, H, W), (B, 3) → (B, 1, H, W)."""
    return (normals * light[..., None, None]).sum(-3, keepdim=True).clamp(min=0)


def angular_error(a: Tensor, b: Tensor) -> Tensor:
    """Degrees between two fields of vectors of any length.  (..., 3, H, W) twice → (..., 1, H, W)."""
    sine = (torch.linalg.cross(a, b, dim=-3).square().sum(-3, keepdim=True) + 1e-20).sqrt()
    return torch.atan2(sine, (a * b).sum(-3, keepdim=True)).rad2deg()


def evenly_lit(images: Tensor, lights: Tensor, albedo: Tensor, normals: Tensor) -> Tensor:
    """(3, H, W): the subject of one-light frames (K, 3, H, W) under a uniform white environment.

    The frames' weighted sum is divided by the same sum of their Lambertian shadings, so it does not matter where
    the (K, 3) lights happen to crowd. Lamps at the side count more, since rigs have fewer there, and those from
    behind not at all. Highlights are cut down to a sheen first, or each lamp would leave a spot.
    """
    weights = (1.6 - lights[:, 2] / lights.norm(dim=1)) * (lights[:, 2] > -0.3)
    shading = torch.einsum("kc,chw->khw", lights, normals).clamp(min=0)[:, None]
    matte = images.minimum(albedo * (shading + 0.15) + 0.04 * shading)
    total = torch.einsum("k,kchw->chw", weights, shading).clamp(min=0.1 * weights.sum())
    return torch.einsum("k,kchw->chw", weights, matte) / total
