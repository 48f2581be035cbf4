"""Puts a portrait onto a drawn head: its skin without its light, its wrinkles as geometry, and its hair and clothes."""

import numpy as np
import torch
from scipy.ndimage import distance_transform_edt
from torch import Tensor
from torch.nn import functional as F

from relightlab import Layers
from relightlab.physics import clearance, fibonacci_sphere, luminance, pixel_grid, unit
from relightlab_portrait.scanned.heads import Drawn
from relightlab_portrait.shading import blur

_CUSHION = 55.0  # the radius in millimetres with which hair and clothes curve away


def warped(images: Tensor, head: Drawn) -> Tensor:
    """The portrait's images (C, h, w) on the head. Hair, glasses and the backdrop follow the nearest skin."""
    size = head.flow.shape[1]
    flow = _filled(
        head.flow, head.coverage * (head.face + 0.05) * (1 - 3 * _blur(head.mouth, 0.008)).clamp(min=0), 0.01
    )
    grid = pixel_grid(flow[None]) + 2 * flow / size
    grid = F.interpolate(grid[None], scale_factor=2, mode="bilinear").movedim(1, -1)
    return F.avg_pool2d(F.grid_sample(images[None], grid, padding_mode="border", align_corners=False), 2)[0]


def dress(
    head: Drawn, photo: Tensor, matte: Tensor, even: Tensor, mm: float, rng: np.random.Generator
) -> Layers:
    """The ground truth of the head in this warped `photo`. `even` is a first guess at its albedo, which only tells
    skin from brows, lips, hair and glasses. A millimetre is the share `mm` of the image's side.
    """
    skin = _skin(even, head.face * (1 - head.mouth - head.eyes).clamp(min=0) * matte)
    log = (photo + 0.003).log()
    colour = (log * skin).sum((1, 2), keepdim=True) / (skin.sum() + 1e-6)
    # All that is smooth on skin is taken for light. Left in, it would teach a network to ignore shading.
    shading = _filled(log - colour, skin, 2.4 * mm)
    grey = luminance(shading)[None]
    reach = (2 * _blur(head.face, 8 * mm)).clamp(max=1)
    log = log - reach * (rng.uniform(0.72, 1) * grey + 0.6 * (shading - grey))
    # Lines that are darker than the skin round them become creases, and keep half of their darkness.
    lines = (luminance((photo + 0.003).log())[None] - luminance(colour) - _filled(grey, skin, 3 * mm)).clamp(
        -0.3, 0.1
    )
    lines = _blur(lines, 0.8 * mm) * skin
    strands = luminance(log)[None]
    strands = (_blur(strands, 1.2 * mm) - _blur(strands, 4 * mm)).clamp(-0.3, 0.3) * (1 - head.face)
    relief, normals = _shape(head, matte, mm)
    creases = mm * (rng.uniform(2, 6) * lines + 1.5 * strands)
    normals = unit(normals + normals[2:] * F.pad(_slopes(creases), (0, 0, 0, 0, 0, 1)))
    fine = (luminance(log - colour)[None] - _filled(luminance(log - colour)[None], skin, 3 * mm)) * skin
    albedo = (log - 0.4 * fine.clamp(-0.3, 0.3)).exp()
    return {
        "albedo": albedo,
        "normals": normals,
        "relief": relief,
        "face_mask": head.face * matte,
        "skin": skin,
        "eyes": head.eyes * matte,
        "occlusion": _occlusion(relief, normals),
    }


def backdrop_of(photo: Tensor, person: Tensor) -> Tensor:
    """The photo with its person painted out."""
    return _filled(photo, (1 - 3 * _blur(person, 0.012)).clamp(min=0), 0.03).lerp(photo, 1 - person)


def _skin(even: Tensor, face: Tensor) -> Tensor:
    """(1, H, W): the parts of the face that have nearly its median colour."""
    log = (even + 0.003).log()
    apart = log - log[:, face[0] >= 0.5 * face.max()].median(1)[0][:, None, None]
    grey = luminance(apart)[None]
    distance = (
        (grey.clamp(max=0) / 0.6) ** 2
        + (grey / 1.2) ** 2
        + ((apart - grey) / (0.33 + grey.clamp(0, 0.3))).square().sum(0)
    )
    return face * (-distance.clamp(max=6).square()).exp()


def _shape(head: Drawn, matte: Tensor, mm: float) -> tuple[Tensor, Tensor]:
    """Heights and normals: the face's own, smoothed where hair may be, and beyond the head the inflated matte."""
    side = matte.shape[1]
    inside = torch.from_numpy(distance_transform_edt(matte[0].numpy() > 0.5))[None].float() / side
    inside = inside.clamp(max=_CUSHION * mm)
    cushion = _blur((inside * (2 * _CUSHION * mm - inside)).sqrt(), 3 * mm) - 25 * mm
    # The portrait's teeth are not where the model's are, so the mouth is closed with a smooth surface.
    surface = torch.cat([head.height / side, head.normals])
    lips = _filled(surface, head.coverage * (1 - head.mouth) * head.normals[2:].square(), 2.5 * mm)
    surface = surface.lerp(lips, (2 * head.mouth).clamp(max=1))
    surface = _filled(surface, head.coverage, 5 * mm).lerp(surface, head.face)
    on_head = torch.maximum((2.5 * _blur(head.coverage, 8 * mm) - 1.5).clamp(0, 1), head.face)
    normals = unit(F.pad(_slopes(cushion), (0, 0, 0, 0, 0, 1), value=1)).lerp(surface[1:], on_head)
    return torch.where(matte > 0.5, cushion.lerp(surface[:1], on_head), -100 * mm), unit(normals)


def _occlusion(relief: Tensor, normals: Tensor) -> Tensor:
    """(1, H, W): the share of a uniform sky's light that the head's own shadows leave."""
    lights = fibonacci_sphere(20)[:12]
    facing = torch.einsum("kc,chw->khw", lights, normals).clamp(min=0) + 0.02
    visible = (clearance(relief.expand(len(lights), -1, -1, -1), lights, 6)[:, 0] / 0.15).sigmoid()
    return ((facing * visible).sum(0) / facing.sum(0))[None]


def _filled(images: Tensor, weights: Tensor, share: float) -> Tensor:
    """A blur of (C, H, W) over the weighted pixels alone, which widens where there are none."""
    known = torch.cat([images * weights, weights])
    total = _blur(known, share) + 0.02 * _blur(known, 3 * share) + 1e-3 * _blur(known, 0.1)
    total = total + 1e-5 * known.mean((1, 2), keepdim=True)
    return total[:-1] / (total[-1:] + 1e-12)


def _blur(image: Tensor, share: float) -> Tensor:
    return blur(image[None], share)[0]


def _slopes(relief: Tensor) -> Tensor:
    """(2, H, W): the x and y of normals whose z is 1."""
    down, across = torch.gradient(relief[0] * relief.shape[1])
    return torch.stack([-across, down])
