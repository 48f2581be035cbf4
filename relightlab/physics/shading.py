"""Lambert's cosine law, the specular lobe, unit normals, and the angle between them."""

from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

Values = TypeVar("Values", Tensor, np.ndarray)


def unit(vectors: Tensor) -> Tensor:
    """Scale a field of vectors to length 1. On a CPU this is far quicker than `F.normalize`.

    Args:
        vectors: Vectors (..., C, H, W) along the channels. Those of length 0 stay 0.

    Returns:
        Unit vectors of the same shape.

    Example:
        >>> import torch
        >>> from relightlab.physics import unit
        >>> unit(torch.tensor([3.0, 0.0, 4.0]).view(3, 1, 1)).flatten()
        tensor([0.6000, 0.0000, 0.8000])
    """
    return vectors * (vectors.square().sum(-3, keepdim=True) + 1e-20).rsqrt()


def lambert(normals: Tensor, light: Tensor) -> Tensor:
    """Shade a matte surface under a directional light, by Lambert's cosine law: s = max(0, ⟨n, ℓ⟩).

    Args:
        normals: Unit normals (B, 3, H, W).
        light: Each sample's direction towards the light, times its intensity, (B, 3).

    Returns:
        The shading (B, 1, H, W).

    Example:
        >>> import torch
        >>> from relightlab.physics import direction, lambert
        >>> lambert(torch.tensor([0.0, 0.0, 1.0]).view(1, 3, 1, 1), direction(60, 0)[None])
        tensor([[[[0.5000]]]])
    """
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
    """Measure the angle between two fields of vectors, such as predicted and ground-truth normals.

    Args:
        a: Vectors (..., 3, H, W) of any length.
        b: Vectors of the same shape.

    Returns:
        Degrees (..., 1, H, W).

    Example:
        >>> from relightlab.physics import angular_error, direction
        >>> angular_error(direction(0, 0).view(3, 1, 1), direction(30, 0).view(3, 1, 1)).round()
        tensor([[[30.]]])
    """
    sine = (torch.linalg.cross(a, b, dim=-3).square().sum(-3, keepdim=True) + 1e-20).sqrt()
    return torch.atan2(sine, (a * b).sum(-3, keepdim=True)).rad2deg()


def evenly_lit(images: Tensor, lights: Tensor, albedo: Tensor, normals: Tensor) -> Tensor:
    """Estimate how the subject of an OLAT capture looks under a uniform white environment.

    The frames' weighted sum is divided by the same sum of their Lambertian shadings, so it does not matter where
    the lights happen to crowd. Lights at the side count more, since rigs have fewer there, and those from
    behind not at all. Highlights are cut down to a sheen first, or each light would leave a spot.

    Args:
        images: One frame for each light, (K, 3, H, W).
        lights: Their directions times their intensities, (K, 3).
        albedo: The subject's albedo (3, H, W).
        normals: Its unit normals (3, H, W).

    Returns:
        An image (3, H, W).

    Example:
        >>> import torch
        >>> from relightlab.physics import direction, evenly_lit, lambert
        >>> albedo, normals = torch.full((3, 1, 1), 0.5), direction(0, 0).view(3, 1, 1)
        >>> lights = direction(torch.tensor([-60.0, 0.0, 60.0]), 0)
        >>> evenly_lit(albedo * lambert(normals, lights), lights, albedo, normals).flatten()
        tensor([0.5000, 0.5000, 0.5000])
    """
    weights = (1.6 - lights[:, 2] / lights.norm(dim=1)) * (lights[:, 2] > -0.3)
    shading = torch.einsum("kc,chw->khw", lights, normals).clamp(min=0)[:, None]
    matte = images.minimum(albedo * (shading + 0.15) + 0.04 * shading)
    total = torch.einsum("k,kchw->chw", weights, shading).clamp(min=0.1 * weights.sum())
    return torch.einsum("k,kchw->chw", weights, matte) / total
