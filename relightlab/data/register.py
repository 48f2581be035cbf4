"""Taking small head motion out of a capture.

Frames under different lights cannot be matched with each other, so each is matched with the capture's
photometric-stereo render under its own light, and the fit is repeated on the aligned frames. Motion that
is proportional to the light's direction stays, since a change of the normals explains it equally well.
"""

import torch
from torch import Tensor
from torch.nn import functional as F

from relightlab.imaging.resample import cover
from relightlab.nn.filters import gaussian_blur
from relightlab.physics import lambert, luminance, photometric_stereo

_WORKING_SIDE = 96
_ROUNDS = 4
_NEWTON_STEPS = 3
_LARGEST_SHIFT = 0.05  # of the side


def register(images: Tensor, lights: Tensor) -> Tensor:
    """Move each of the frames (K, 3, H, W) onto the capture's mean position."""
    return translate(images, find_shifts(images, lights))


def find_shifts(images: Tensor, lights: Tensor) -> Tensor:
    """Find how far right and down each frame's content lies, (K, 2), as fractions of its width and height."""
    side = min(_WORKING_SIDE, *images.shape[-2:])
    grey = cover(luminance(images)[:, None], (side, side))
    height, width = grey.shape[-2:]
    floor = 0.1 * float(grey.mean()) + 1e-6
    shifts = torch.zeros(len(images), 2)
    for remaining in reversed(range(_ROUNDS)):
        albedo, normals = photometric_stereo(translate(grey, shifts).expand(-1, 3, -1, -1), lights, "lit")
        render = albedo[:1] * lambert(normals, lights)
        blur = 0.7 + 0.4 * remaining  # coarse to fine
        template, detail = _detail(render, floor, blur), _detail(grey, floor, blur)
        rows, columns = torch.gradient(template[:, 0], dim=(1, 2))
        slopes = torch.stack([columns * width, rows * height], dim=-1).flatten(1, 2)  # (K, P, 2)
        lit = torch.minimum(gaussian_blur(render, 2.0), gaussian_blur(grey, 2.0))
        trust = (lit / (lit + 3 * floor)).square().flatten(1)
        for _ in range(_NEWTON_STEPS):  # Lucas-Kanade, with a Cauchy weight against shadow edges
            error = (translate(detail, shifts) - template).flatten(1)
            weighted = slopes * (trust / (1 + (error / 0.1).square()))[..., None]
            hessian = weighted.mT @ slopes
            damping = 0.02 * hessian.diagonal(dim1=1, dim2=2).mean() + 1e-9
            shifts -= torch.linalg.solve(
                hessian + damping * torch.eye(2), (weighted * error[..., None]).sum(1)
            )
        shifts = (shifts - shifts.mean(0)).clamp(-_LARGEST_SHIFT, _LARGEST_SHIFT)
    return shifts


def translate(images: Tensor, shifts: Tensor) -> Tensor:
    """Undo `shifts`, (K, 2), on (K, C, H, W)."""
    affine = torch.cat([torch.eye(2).expand(len(images), 2, 2), 2 * shifts[..., None]], dim=2)
    grid = F.affine_grid(affine, list(images.shape), align_corners=False)
    moved = F.grid_sample(images, grid, mode="bicubic", padding_mode="border", align_corners=False)
    return moved.clamp(images.min(), images.max())


def _detail(grey: Tensor, floor: float, blur: float) -> Tensor:
    """Band-pass the log image, which keeps the albedo's marks and little of the shading."""
    log = (grey + floor).log()
    return gaussian_blur(log, blur) - gaussian_blur(log, 3 * blur)
