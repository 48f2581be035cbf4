"""Lights a head anew for every batch, and photographs it with a camera's faults."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from relightlab import Layers
from relightlab.nn import constant, gaussian_blur, resample
from relightlab.physics import luminance, pixel_grid
from relightlab_portrait.reflection import Surface, reflected, wrapped
from relightlab_portrait.shading import cosine, highlight
from relightlab_portrait.snapshots import Chance, foreign_shadow

NEEDS = ("albedo", "normals", "relief", "mask", "face_mask", "skin", "occlusion", "backdrop")
#: The middle of the range of the specular reflectance, as a share of the skin's albedo, and of GGX's α.
USUAL_FINISH = (0.13, 0.3)


def photograph(known: Layers) -> Layers:
    """From the ground truth in NEEDS: a photo, and the targets that its faults leave true."""
    chance, face, skin = Chance(known["albedo"]), known["face_mask"], known["skin"]
    albedo = known["albedo"] * _markings(face, chance)
    albedo = albedo / (weighted_mean(luminance(albedo)[:, None], skin) + 1e-3)
    # Gloss is drawn whatever the skin's tone, so that the network cannot take one for the other.
    finish = torch.cat([chance.between(-1.3, 1.3), chance.between(-0.35, 0.35)], dim=1)
    gloss, roughness = (constant(USUAL_FINISH, albedo)[:, None, None] * finish.exp()).split(1, dim=1)
    gloss = gloss * (0.05 + skin) * _noise(chance, 10, face, 0.3).exp()
    person = _lit(Surface(albedo, known["normals"], known["relief"], gloss, roughness), known, chance)

    exposure = chance.between(-3.2, -0.75).exp() * chance.tint(0.1).exp()
    backdrop = known["backdrop"].lerp(known["backdrop"].roll(1, 0), chance.happens(0.4))
    backdrop = (
        backdrop * (0.6 * chance.normal() + _noise(chance, 8, face, 0.4)).exp() * (1 - chance.happens(0.1))
    )
    photo, albedo = _through_camera(
        backdrop.lerp(person * exposure, known["mask"]), albedo * exposure, chance
    )
    photo, seen = _cropped(photo, chance)
    weights = seen * (0.2 * known["mask"] + 0.8 * face)
    return {
        "source_image": photo,
        "true_albedo": albedo,
        "true_finish": finish.flatten(1),
        "weights": weights,
    }


def shadowed(photo: Tensor) -> Tensor:
    """A real photo in the shadow of something outside it, under another fall of light."""
    chance = Chance(photo)
    dome = -0.15 * pixel_grid(photo).square().sum(0).expand(len(photo), 1, -1, -1)
    depth = chance.happens(0.7) * chance.between(0.4, 0.92) * (1 - 0.08 * chance.tint(1).tanh())
    return (photo * (1 - depth * foreign_shadow(dome, chance)) * _noise(chance, 2, photo, 0.25).exp()).clamp(
        0, 1
    )


def _lit(surface: Surface, known: Layers, chance: Chance) -> Tensor:
    """Under a key light that may be blocked, a second light and the sky. The lit skin keeps its brightness."""
    width = chance.between(0, 1).square()
    softness, wrap = 0.015 + 0.35 * width.square(), 0.05 + 0.6 * width.square()
    key = reflected(surface, _direction(chance), softness, wrap, steps=10).image
    is_blocked = chance.happens(0.25)
    key = key * (1 - is_blocked * foreign_shadow(surface.relief, chance)) * _noise(chance, 2, key, 0.12).exp()

    towards, sky = (
        _direction(chance),
        F.normalize(chance.normal(3).flatten(1) + constant((0, 1, 1), key), dim=1),
    )
    second = wrapped(cosine(surface.normals, towards), 0.3) * chance.happens(0.4) * chance.between(0, 1)
    sheen = surface.gloss * highlight(surface.normals, towards, 1.2 * surface.roughness)
    ambient = chance.between(math.log(0.02), math.log(2)).exp() * torch.maximum(
        is_blocked, chance.happens(0.65)
    )
    ambient = (ambient + 0.04 * is_blocked) * (0.65 + 0.4 * cosine(surface.normals, sky))
    fill = (second + ambient) * surface.albedo + second * sheen + 0.3 * ambient * surface.gloss
    image = key + fill * known["occlusion"] ** 1.5 * chance.tint(0.1).exp()
    grey = luminance(image)[:, None]
    return image / (weighted_mean(grey, known["skin"] * grey) + 0.02)


def _direction(chance: Chance) -> Tensor:
    """(B, 3): up to 100° from the camera, more often near it, and less often from below."""
    angle, turn = math.radians(100) * chance.between(0, 1) ** 1.2, chance.between(0, 2 * math.pi)
    up = turn.sin().lerp(turn.sin().abs(), chance.happens(0.4))
    return torch.cat([angle.sin() * turn.cos(), angle.sin() * up, angle.cos()], dim=1).flatten(1)


def _markings(face: Tensor, chance: Chance) -> Tensor:
    """A factor that gives skin back the unevenness which delighting took: blotches, redness and pores."""
    blotches = _noise(chance, 10, face, 0.04) + _noise(chance, 28, face, 0.04) * chance.between(0, 1.3)
    redness = _noise(chance, 12, face, 0.05) * constant((0.3, -1, -0.8), face)[:, None, None]
    pores = torch.randn_like(face) * chance.between(0, 0.22).square()
    return (face * (blotches + redness + pores)).exp()


def _through_camera(photo: Tensor, albedo: Tensor, chance: Chance) -> tuple[Tensor, Tensor]:
    """Both get the same blur, saturation and tone curve, which are no light. The photo also gets noise, and clips."""
    both = torch.cat([photo, albedo], dim=1)
    both = both.lerp(gaussian_blur(both, 0.9), chance.happens(0.5) * chance.between(-0.6, 1)).clamp_(min=0)
    both = both.lerp(gaussian_blur(both, 2.2), chance.happens(0.07))
    coloured, curved = 1 - chance.happens(0.2), chance.happens(0.7)
    saturation, power = coloured * chance.between(0.8, 1.15), 1 + curved * chance.between(-0.15, 0.25)
    shoulder = curved * chance.between(0, 0.8)

    def developed(image: Tensor) -> Tensor:
        image = 0.25 * (4 * luminance(image)[:, None].lerp(image, saturation).clamp_(min=1e-6)) ** power
        return image * (1 + 0.25 * shoulder) / (1 + shoulder * image)

    photo, albedo = map(developed, both.split(3, dim=1))
    noise = torch.randn_like(photo[:, :1]) * 0.012 * chance.between(0, 1) ** 3 * (photo + 0.01).sqrt()
    return (photo + noise + 0.004 * chance.between(0, 1) ** 3).clamp_(0, 1), albedo


def _cropped(photo: Tensor, chance: Chance) -> tuple[Tensor, Tensor]:
    """Some photos end as near as the brows and the lips, and their edges are repeated. Also gives what is left."""
    grid, tightest = pixel_grid(photo), constant((-0.38, -0.22, 0.38, 0.48), photo)[:, None, None]
    slack = chance.between(0.12, 0.5) * torch.rand_like(chance.normal(4)) + chance.happens(0.72)
    low, high = (tightest + slack * tightest.sign()).split(2, dim=1)
    inside = torch.minimum(torch.maximum(grid, low), high)
    photo = F.grid_sample(photo, inside.movedim(1, -1), "nearest", "border", align_corners=False)
    seen = (inside == grid).all(1, keepdim=True).to(photo)
    return photo * torch.maximum(seen, chance.happens(0.93)), seen


def _noise(chance: Chance, cells: int, like: Tensor, spread: float) -> Tensor:
    return resample(spread * chance.normal(1, cells), like.shape[2:], "bicubic")


def weighted_mean(images: Tensor, weights: Tensor) -> Tensor:
    return (images * weights).sum((2, 3), keepdim=True) / (weights.sum((2, 3), keepdim=True) + 1e-6)
