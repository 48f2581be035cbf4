"""Gives a studio portrait a shape, and takes its soft light and its highlights out with the help of that shape."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from relightlab.physics import harmonic_basis, inflate, luminance, unit
from relightlab_portrait.head_fit import DrawnHead
from relightlab_portrait.shading import blur

_FACE_AREA = 145.0**2  # square millimetres
_CUSHION = 55.0  # the radius in millimetres with which hair and clothes curve away


@dataclass(frozen=True)
class Shape:
    """Pictures (C, H, W)."""

    relief: Tensor
    normals: Tensor
    face: Tensor
    skin: Tensor
    opposite: Tensor  # as a grid for `grid_sample`
    millimetre: float  # as a share of the picture's side


def shape_of(head: DrawnHead, matte: Tensor, photo: Tensor) -> Shape:
    """The fitted head, drawn at twice the photo's size, and round it the matte blown up like a cushion.

    Dark lines in the photo are taken for creases.
    """
    side = matte.shape[1]
    coverage, height, normals, face, skin, opposite = (F.avg_pool2d(each, 2) for each in vars(head).values())
    mm = float(face.sum().sqrt()) / side / _FACE_AREA**0.5
    cushion = blur(inflate(matte, _CUSHION * mm), 3 * mm) - 35 * mm
    on_head = torch.maximum((2.5 * blur(coverage, 8 * mm) - 1.5).clamp(0, 1) * coverage, face)
    relief = cushion.lerp(height / (2 * side), on_head)
    normals = unit(F.pad(_slopes(cushion), (0, 0, 0, 0, 0, 1), value=1)).lerp(normals, on_head)
    log = (luminance(photo)[None] + 0.02).log()
    creases = (blur(log, 1.2 * mm) - blur(log, 4 * mm)).clamp(-0.3, 0.3) * mm * (1.2 + 2 * (1 - face))
    normals = unit(
        normals + F.pad(_slopes(creases), (0, 0, 0, 0, 0, 1)) + torch.tensor([0, 0, 1e-3])[:, None, None]
    )
    relief = torch.where(matte > 0.5, relief, -100 * mm)
    return Shape(relief, normals, face * matte, skin * matte, opposite / side - 1, mm)


def unlit(photo: Tensor, shape: Shape) -> Tensor:
    """(3, H, W): the photo with no pattern of light left on the face."""
    skin, mm = shape.skin, shape.millimetre

    def on_skin(picture: Tensor, millimetres: float) -> Tensor:
        return blur(picture * skin, millimetres * mm) / (blur(skin, millimetres * mm) + 1e-4)

    # Smooth shading is what spherical harmonics of the normals explain.
    grey = luminance(photo)[None]
    basis = harmonic_basis(unit(blur(shape.normals, 3 * mm)).flatten(1).T)
    mean = (grey * skin).sum() / skin.sum()
    weighted = basis * skin.flatten()[:, None] / skin.sum()
    fit = torch.linalg.solve(
        weighted.T @ basis + 1e-3 * torch.eye(9), weighted.T @ (grey / mean - 1).flatten()
    )
    shading = (1 + basis @ fit).view_as(grey).clamp(0.5, 1.6)
    reach = (2 * blur(shape.face, 3 * mm) - 0.7).clamp(0, 1)
    photo = photo / on_skin(shading, 3).clamp(min=0.6) ** (0.85 * reach)

    # A highlight is lighter than the skin round it, and whiter.
    for _ in range(2):
        around = on_skin(photo, 10)
        excess = (luminance(photo) - 1.04 * luminance(around)).clamp(min=0) * skin
        colour = (photo - 0.85 * around).clamp(min=0)
        photo = photo - 0.55 * blur(excess, 0.8 * mm).minimum(excess) * colour / (luminance(colour) + 1e-4)

    # A shadow is darker than the same place on the other side.
    mirrored = F.grid_sample(photo[None], shape.opposite.movedim(0, -1)[None], align_corners=False)[0]
    lift = on_skin(luminance(mirrored)[None], 4) / (on_skin(luminance(photo)[None], 4) + 1e-3)
    return photo.clamp(min=0) * (1 + 0.8 * skin * (lift.clamp(1, 1.5) - 1))


def _slopes(relief: Tensor) -> Tensor:
    """(2, H, W): the x and y of normals whose z is 1."""
    down, across = torch.gradient(relief[0] * relief.shape[1])
    return torch.stack([-across, down])
