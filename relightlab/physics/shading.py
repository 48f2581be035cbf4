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
