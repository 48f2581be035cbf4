"""A surface as a height map: made from normals or from an alpha matte, and casting shadows.

A height map, which arguments and layers call `relief`, is (B, 1, H, W): the height towards the camera, in lengths
of the image's shorter side.
"""

import math
from functools import reduce

import scipy  # which loads its modules when they are first used
import torch
from torch import Tensor
from torch.nn import functional as F

from relightlab.utils.constants import constant, made_once

_STEEPEST = 0.25  # the least z of a normal that is believed, a slope of about 4
_AT_ONCE = 8  # steps of a march. More would need memory that the allocator fetches anew each time.


def integrate_normals(normals: Tensor) -> Tensor:
    """Find the height map whose slopes are nearest to those of a normal map, by least squares.

    Args:
        normals: Unit normals (B, 3, H, W).

    Returns:
        Heights (B, 1, H, W) towards the camera, in lengths of the image's shorter side. Their mean is 0.

    Example:
        >>> import torch
        >>> from relightlab.physics import integrate_normals
        >>> facing_left = torch.tensor([-0.6, 0.0, 0.8]).view(1, 3, 1, 1).expand(1, 3, 2, 2)
        >>> integrate_normals(facing_left)[0, 0, 0]
        tensor([-0.1875,  0.1875])
    """
    height, width = normals.shape[2:]
    x, y, z = normals.float().unbind(1)
    per_pixel = 1 / (min(height, width) * z.clamp(min=_STEEPEST))
    right, down = -x * per_pixel, y * per_pixel
    right = F.pad((right[..., 1:] + right[..., :-1]) / 2, (1, 1))
    down = F.pad((down[:, 1:] + down[:, :-1]) / 2, (0, 0, 1, 1))
    # Poisson's equation with free edges is diagonal in the cosine basis.
    rows, columns = (made_once(_cosines, count, like=normals) for count in (height, width))
    gains = made_once(_inverse_laplacian, height, width, like=normals)
    with torch.autocast(normals.device.type, enabled=False):
        spectrum = rows @ -(right.diff(dim=2) + down.diff(dim=1)) @ columns.T
        return (rows.T @ (spectrum * gains) @ columns)[:, None]


def _cosines(count: int, device: torch.device) -> Tensor:
    """The orthonormal DCT-II matrix."""
    index = torch.arange(count, device=device)
    return F.normalize((math.pi * index[:, None] / count * (index + 0.5)).cos(), dim=1)


def _inverse_laplacian(height: int, width: int, device: torch.device) -> Tensor:
    """For each pair of cosines, 1 over the eigenvalue of the negative second differences. The mean's is 0."""
    down, across = (2 - 2 * (math.pi * torch.arange(count) / count).cos() for count in (height, width))
    values = down[:, None] + across
    return torch.where(values > 0, 1 / values, 0).to(device)


def inflate(matte: Tensor, radius: float) -> Tensor:
    """Give an alpha matte the shape of a cushion: flat inside, and a quarter circle towards its outline.

    It stands in for hair and clothes, whose shape no model gives. It has no gradient.

    Args:
        matte: An alpha matte (1, H, W). Pixels above 0.5 are inside.
        radius: The quarter circle's, in lengths of the image's shorter side.

    Returns:
        A height map (1, H, W) in the same unit, from 0 outside the matte up to `radius`.

    Example:
        >>> import torch
        >>> from relightlab.physics import inflate
        >>> inflate(torch.tensor([[[0.0, 1.0, 1.0, 1.0]]]), radius=2)
        tensor([[[0.0000, 1.7321, 2.0000, 2.0000]]])
    """
    inside = (matte[0] > 0.5).cpu().numpy()
    if inside.all():
        return torch.full_like(matte, radius)
    pixels = torch.from_numpy(scipy.ndimage.distance_transform_edt(inside))[None].to(matte)
    inward = (pixels / min(inside.shape)).clamp(max=radius)
    return (inward * (2 * radius - inward)).sqrt()


def pixel_grid(pictures: Tensor) -> Tensor:
    """Give the centres of an image's pixels, in `grid_sample`'s range of −1 to 1.

    Args:
        pictures: Images (B, C, H, W), of which only the size and the device count.

    Returns:
        The positions (2, H, W), across and then down.

    Example:
        >>> import torch
        >>> from relightlab.physics import pixel_grid
        >>> pixel_grid(torch.zeros(1, 3, 1, 4))[0]
        tensor([[-0.7500, -0.2500,  0.2500,  0.7500]])
    """
    rows, columns = ((2 * torch.arange(n, device=pictures.device) + 1) / n - 1 for n in pictures.shape[2:])
    return torch.stack(torch.meshgrid(columns, rows, indexing="xy"))


def clearance(relief: Tensor, light: Tensor, steps: int = 12) -> Tensor:
    """Measure how far above its horizon each point of a height map sees a light, which gives cast shadows.

    Args:
        relief: A height map (B, 1, H, W), in lengths of the image's shorter side.
        light: Vectors (B, 3) towards the light, of any length.
        steps: How many points are read along each ray, up to 0.6 sides away.

    Returns:
        Radians (B, 1, H, W). A point below 0 is in shadow.

    Example:
        >>> import torch
        >>> from relightlab.physics import clearance, direction
        >>> wall_on_the_right = torch.tensor([0.0, 0.0, 0.5, 0.5]).expand(1, 1, 4, 4)
        >>> clearance(wall_on_the_right, direction(70, 0)[None])[0, 0, 0] < 0
        tensor([ True,  True, False, False])
    """
    elevation = F.normalize(light.float(), dim=1)[:, 2, None, None, None].clamp(-1, 1).asin()
    return elevation - horizon(relief, light, steps, 0.03, 0.6)


def horizon(relief: Tensor, light: Tensor, steps: int, nearest: float, farthest: float) -> Tensor:
    """Measure the steepest angle by which a height map rises from each point towards a light.

    The march itself needs no gradient: only the point that forms the horizon is read again with one.

    Args:
        relief: A height map (B, 1, H, W), in lengths of the image's shorter side.
        light: Vectors (B, 3) towards the light, of which only x and y count.
        steps: How many points are read along each ray, at distances that grow geometrically.
        nearest: The first distance, in the unit of the heights.
        farthest: The last distance.

    Returns:
        Radians (B, 1, H, W).

    Example:
        >>> import torch
        >>> from relightlab.physics import direction, horizon
        >>> ramp = torch.arange(8.0).expand(1, 1, 8, 8) / 8
        >>> horizon(ramp, direction(60, 0)[None], steps=4, nearest=0.125, farthest=0.5)[0, 0, 0, 0].rad2deg().round()
        tensor(45.)
    """
    relief, towards = relief.float(), F.normalize(light[:, :2].float(), dim=1)
    reaches = made_once(_reaches, steps, nearest, farthest, like=relief)
    if not (torch.is_grad_enabled() and (relief.requires_grad or light.requires_grad)):
        steepest = (_march(relief, towards, some).amax(1, keepdim=True) for some in reaches.split(_AT_ONCE))
        return reduce(torch.maximum, steepest).atan()
    rises = _march(relief.detach(), towards.detach(), reaches)
    # The nearest of the steepest. On a CPU this is several times quicker than `max` with its indices.
    nearness = rises.eq_(rises.amax(1, keepdim=True)).div_(reaches[:, None, None]).amax(1, keepdim=True)
    nearness = nearness.clamp(min=1 / farthest)
    return ((_ahead(relief, towards[..., None, None] / nearness) - relief) * nearness).atan()


def _reaches(steps: int, nearest: float, farthest: float, device: torch.device) -> Tensor:
    return nearest * (farthest / nearest) ** torch.linspace(0, 1, steps, device=device)


def _march(heights: Tensor, towards: Tensor, reaches: Tensor) -> Tensor:
    """(B, steps, H, W): the slope from each point to the one at each reach.

    A distant light shifts the whole height map alike, so whole rows and columns are picked and blended. That gives
    what `grid_sample` does, in a third of its time.
    """
    height, width = heights.shape[2:]
    right, up = (min(height, width) * reaches * towards[:, axis, None] for axis in (0, 1))
    rows, row_share = _neighbours(-up, height)
    columns, column_share = _neighbours(right, width)
    rows = rows + height * torch.arange(heights.shape[0], device=heights.device)[:, None, None]
    ahead = F.embedding(rows, heights.reshape(-1, width))
    ahead = ahead[:, :, :-1].lerp(ahead[:, :, 1:], row_share)
    ahead = ahead.gather(3, columns[:, :, None].expand(-1, -1, height, -1))
    return ahead[..., :-1].lerp(ahead[..., 1:], column_share).sub_(heights).div_(reaches[:, None, None])


def _neighbours(shifts: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """For (B, steps) shifts: the `count` + 1 pixels that the shifted ones lie between, and how far on they lie."""
    whole = shifts.floor()
    pixels = torch.arange(count + 1, device=shifts.device) + whole.long()[..., None]
    return pixels.clamp(0, count - 1), (shifts - whole)[..., None, None]


def _ahead(heights: Tensor, offsets: Tensor) -> Tensor:
    """The height map at each pixel's own (B, 2, H, W) offset, to the right and up."""
    height, width = heights.shape[2:]
    side = min(height, width)
    scale = constant((2 * side / width, -2 * side / height), heights)[:, None, None]
    grid = torch.addcmul(pixel_grid(heights), offsets, scale).movedim(1, -1)
    return F.grid_sample(heights, grid, padding_mode="border", align_corners=False)
