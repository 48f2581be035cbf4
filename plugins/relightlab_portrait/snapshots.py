"""Turns a capture's clean frame into a photo as people take them, and says what should be made of it.

photo = camera(matte · (frame · foreign shadow + fill · even) + (1 − matte) · backdrop)
"""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from relightlab import Layers
from relightlab.nn import constant, gaussian_blur, resample
from relightlab.physics import lambert, luminance, pixel_grid
from relightlab_portrait.shading import blur

NEEDS = ("image", "even", "normals", "relief", "mask", "face_mask", "photo", "backdrop")


class Chance:
    """Random numbers (B, C, 1, 1), one for each sample."""

    def __init__(self, like: Tensor) -> None:
        self.like = like

    def between(self, low: float, high: float) -> Tensor:
        return low + (high - low) * torch.rand_like(self.like[:, :1, :1, :1])

    def happens(self, chance: float) -> Tensor:
        return (self.between(0, 1) < chance).to(self.like)

    def normal(self, channels: int = 1, cells: int = 1) -> Tensor:
        return self.like.new_empty(len(self.like), channels, cells, cells).normal_()

    def tint(self, spread: float) -> Tensor:
        """The logarithm of a colour, mostly between orange and blue."""
        axes = constant(((1.0, 0.0, -1.25), (-0.25, 0.25, -0.25)), self.like)
        return spread * (self.normal(2).flatten(1) @ axes)[..., None, None]

    def clouds(self, cells: int, channels: int = 1, size: int = 32) -> Tensor:
        return resample(self.normal(channels, cells), (size, size), "bicubic")


def snapshots(frame: Tensor, known: Layers, hard_cases: bool) -> Layers:
    """From the input `frame` and the guidance in NEEDS: the photo, and the targets that its faults leave true."""
    chance = Chance(frame)
    texture = _bolder_features(known["even"], known["face_mask"], chance)
    if hard_cases:
        texture = texture * _hats_and_shades(known["even"], known["mask"], known["face_mask"], chance)
        known = known | {"backdrop": _clutter(known["backdrop"], known["even"], chance)}
    frame, known = (
        frame * texture,
        known | {name: known[name] * texture for name in ("even", "image", "photo")},
    )
    face, even = known["face_mask"], known["even"]
    matte = gaussian_blur(known["mask"], 0.5)
    person = _mixed_light(frame, known, chance)

    is_real = (known["photo"].amax((1, 2, 3), keepdim=True) > 0).to(frame)
    as_taken = is_real * chance.happens(0.3)
    shaded = 1 - chance.happens(0.4) * chance.between(0.3, 0.85) * foreign_shadow(known["relief"], chance)
    person = person.lerp(known["photo"] * shaded, as_taken)
    own = torch.maximum(as_taken * chance.happens(0.7), is_real * chance.happens(0.25))
    own_light = shaded.lerp(chance.between(0.3, 1.1), 1 - as_taken)
    backdrop = _backdrop(known["backdrop"], chance).lerp(known["photo"] * own_light, own)
    photo = backdrop.lerp(person, matte)
    # People expose a face more brightly than its albedo.
    photo, even, image = (each * (1.4 - 0.4 * is_real) for each in (photo, even, known["image"]))

    # Its saturation is no fault of the light, so the targets share it.
    coloured = 1 - chance.happens(0.15)
    saturation = coloured * chance.between(0.8, 1.2)
    photo, even, image = (
        luminance(each)[:, None].lerp(each, saturation).clamp_(min=0) for each in (photo, even, image)
    )

    exposure = chance.happens(0.45) * chance.between(-2.2, 0.9) + 0.1 * chance.normal()
    if hard_cases:  # skin that burns out, in red first
        exposure = exposure.lerp(chance.between(0.3, 1.0), chance.happens(0.12))
    cast = coloured * (chance.happens(0.35) * chance.tint(0.3) + chance.tint(0.03))
    photo, seen = _cut_off(_through_camera(photo * (exposure + cast).exp(), coloured, chance), chance)
    return {
        "source_image": photo,
        "true_even": even * exposure.exp(),
        "true_image": image * exposure.exp(),
        "true_matte": matte,
        "true_cast": (exposure + cast).flatten(1),
        "seen": seen,
        "weights": seen * (0.3 * known["mask"] + 0.7 * face),
    }


def _bolder_features(even: Tensor, face: Tensor, chance: Chance) -> Tensor:
    """A factor on the albedo that deepens the colours of lips, brows and eyes, as make-up and cameras do."""
    log = (even + 0.01).log()
    detail = (log - blur(log * face, 0.04) / (blur(face, 0.04) + 1e-3)).clamp_(-1, 1) * face
    grey = luminance(detail)[:, None]
    return (chance.between(0, 1) ** 2 * 1.3 * (detail - grey) + chance.between(0, 0.6) ** 2 * grey).exp()


def _hats_and_shades(even: Tensor, person: Tensor, face: Tensor, chance: Chance) -> Tensor:
    """A factor on the albedo that paints a hat or dark lenses, which are no shadows."""
    x, y = pixel_grid(even)
    brim = chance.between(-0.58, -0.3) + chance.between(-0.4, 0.6) * x * x + 0.08 * chance.normal() * x
    hat = chance.happens(0.14) * torch.sigmoid(150 * (brim - y)) * person
    lens = torch.hypot((x.abs() - 0.26) / chance.between(0.19, 0.24), (y + 0.08) / chance.between(0.13, 0.18))
    lenses = chance.happens(0.04) * torch.sigmoid(40 * (1 - lens)) * (3 * blur(face, 0.02)).clamp(max=1)
    weave = 0.25 * chance.between(0, 1) * resample(chance.normal(1, 24), even.shape[2:], "bilinear")
    cloth = (chance.between(-5, -0.7) + 0.5 * chance.between(0, 1) * chance.normal(3) + weave).exp()
    return (1 + hat * (cloth / (even + 0.005) - 1)) * (1 - lenses * chance.between(0.85, 0.99))


def _clutter(places: Tensor, people: Tensor, chance: Chance) -> Tensor:
    """Places, some strewn with hair, skin and clothes that lie on their side."""
    sideways = F.interpolate(people.roll(1, 0).mT, places.shape[2:]).roll(places.shape[3] // 2, 3)
    return places.lerp(sideways, chance.happens(0.2))


def _mixed_light(frame: Tensor, known: Layers, chance: Chance) -> Tensor:
    """The frame as a key light, partly blocked, with a fill. It is exposed for the lighter part of the face."""
    even, face = known["even"], known["face_mask"]
    blocked = chance.happens(0.35)
    key = frame * (1 - blocked * foreign_shadow(known["relief"], chance))
    shading = (luminance(key) / (luminance(even) + 0.01))[:, None]
    weights = face * shading.clamp(max=1.5).square()
    lit = (weights * shading).sum((2, 3), keepdim=True) / (
        weights.sum((2, 3), keepdim=True) + 0.01 * face[0].numel() * 0.1
    )
    fill = (
        lit
        * chance.between(math.log(0.03), math.log(0.8)).exp()
        * torch.maximum(blocked, chance.happens(0.6))
    )
    fill = torch.maximum(fill, 0.12 - lit)
    sky = F.normalize(chance.normal(3).flatten(1) + constant((0, 0.7, 0.7), frame), dim=1)
    ambient = fill * chance.tint(0.15).exp() * (0.45 + 0.9 * lambert(known["normals"], sky))
    return torch.addcmul(key, ambient, even) / (lit + fill)


def foreign_shadow(relief: Tensor, chance: Chance) -> Tensor:
    """(B, 3, H, W), 1 in the shadow of something outside the picture: an edge, blobs, leaves or slats."""
    slant = chance.normal(2)
    grid = pixel_grid(relief)
    coarse = pixel_grid(relief.new_empty(1, 1, 48, 48))
    along = (coarse * F.normalize(chance.normal(2), dim=1)).sum(1, keepdim=True)
    field = chance.between(0, 4) * along + chance.clouds(4, size=48) * chance.between(0.1, 1)
    field = field + chance.clouds(9, size=48) * chance.between(0, 1.1).square()
    field = field + chance.clouds(18, size=48) * chance.between(0, 1) ** 3
    field = field + 2 * chance.happens(0.2) * (along * chance.between(8, 30) + 6 * chance.normal()).sin()
    field = field - field[..., 18:32, 18:30].mean((2, 3), keepdim=True)
    slope = field.diff(dim=2).abs().mean((2, 3), keepdim=True) + field.diff(dim=3).abs().mean(
        (2, 3), keepdim=True
    )
    field = field / slope + chance.normal()  # in cells from the edge, roughly
    where = (grid + 1.2 * slant * relief).movedim(1, -1)  # so that the edge bends over the nose
    field = F.grid_sample(field, where, padding_mode="reflection", align_corners=False)
    width = chance.between(math.log(0.06), math.log(1.0)).exp()
    return torch.sigmoid(field / (width + constant((0.1, 0.02, 0.0), relief)[:, None, None]))


def _backdrop(places: Tensor, chance: Chance) -> Tensor:
    """A real place from another sample of the batch, where there is one, or else patches of colour."""
    shares = chance.clouds(3, 3, 64) + chance.between(0, 0.9) * chance.clouds(10, 3, 64)
    shares = (shares * 40 ** chance.between(-0.3, 1)).softmax(1)
    colours = (0.7 * chance.normal(3).sigmoid() ** 3 + 0.005) * (
        0.4 * chance.normal(9).view(-1, 3, 3, 1)
    ).exp()
    patches = torch.einsum("bkhw,bkc->bchw", shares, colours[..., 0] * (chance.between(0.1, 1.6)[..., 0]))
    patches = resample(patches, places.shape[2:], "bilinear")
    chosen = places[torch.multinomial((places.amax((1, 2, 3)) > 0) + 1e-6, len(places), replacement=True)]
    is_place = chance.happens(0.5) * (chosen.amax((1, 2, 3), keepdim=True) > 0)
    chosen = chosen * (0.7 * chance.normal() + 0.15 * chance.normal(3)).exp()
    return patches.lerp(chosen, is_place) * (1 - chance.happens(0.08))


def _through_camera(photo: Tensor, coloured: Tensor, chance: Chance) -> Tensor:
    """A tone curve, flare, noise and clipping."""
    pivot = 0.25
    curved = chance.happens(0.7)
    photo = pivot * (photo / pivot + 1e-6) ** (1 + curved * chance.between(-0.12, 0.32))
    shoulder = curved * chance.between(0, 0.8)
    photo = photo * (1 + shoulder * pivot) / (1 + shoulder * photo) + chance.between(0, 1) ** 3 * 0.006
    noise = torch.randn_like(photo)
    noise = noise[:, :1].lerp(noise, 0.6 * coloured)
    return torch.addcmul(photo, noise, 0.02 * chance.between(0, 1) ** 3 * (photo + 0.01).sqrt()).clamp_(0, 1)


def _cut_off(photo: Tensor, chance: Chance) -> tuple[Tensor, Tensor]:
    """Some photos end inside the crop, which then repeats their edges or is black. Also gives where the photo is."""
    grid = pixel_grid(photo)
    tight, tightest = chance.happens(0.2), constant((-0.45, -0.3, 0.45, 0.6), photo)[:, None, None]
    slack = 0.6 * chance.between(0, 1) * torch.rand_like(chance.normal(4)) + (1 - tight)
    low, high = (tightest + slack * tightest.sign()).split(2, dim=1)
    inside = torch.minimum(torch.maximum(grid, low), high)
    photo = F.grid_sample(photo, inside.movedim(1, -1), "nearest", "border", align_corners=False)
    seen = (inside == grid).all(1, keepdim=True).to(photo)
    return photo * torch.maximum(seen, chance.happens(0.85)), seen
