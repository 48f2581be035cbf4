"""Lambert's cosine law, the specular lobe, unit normals, and the angle between them."""

from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

Values = TypeVar("Values", Tensor, np.ndarray)


def unit(vectors: Tensor) -> Tensor:
    """Scale (..., C, H, W) to length 1 along its channels. On a CPU this is far quicker than F.normalize."""
    return vectors * (vectors.square().sum(-3, keepdim=True) + 1e-20).rsqrt()


def lambert(normals: Tensor, light: Tensor) -> Tensor:
    """s = max(0, ⟨n, ℓ⟩).  (B, 3, H, W), (B, 3) → (B, 1, H, W)."""
    return (normals * light[..., None, None]).sum(-3, keepdim=True).clamp(min=0)


def ggx(cosine_squared: Values, roughness: Values) -> Values:
    """Evaluate GGX's distribution of microfacets, times π: the shape of a specular highlight.

    It takes tensors or NumPy arrays. A renderer multiplies it by its own Fresnel and visibility terms.

    Args:
        cosine_squared: ⟨n, h⟩², for the normals n and the halfway vector h between the light and the camera.
        roughness: GGX's α, in a shape that broadcasts with it.

    Returns:
        π · D, which is 1 / α² at the highlight's centre.

    Example:
        >>> import torch
        >>> from relightlab.physics import ggx
        >>> ggx(torch.tensor([1.0, 0.0]), torch.tensor(0.5))
        tensor([4.0000, 0.2500])
    """
    return (roughness / (cosine_squared * (roughness * roughness - 1) + 1)) ** 2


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
