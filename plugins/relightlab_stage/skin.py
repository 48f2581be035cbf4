"""Paints the skin: mottling, marks, wrinkles, pores, brows, stubble, the scalp and the shirt.

Everything is a function of position on the template, so it stays put under any shape, expression and view.
"""

import numpy as np

from relightlab_heads import load_asset
from relightlab_heads.colour import BLOOD, MELANIN
from relightlab_stage import growth
from relightlab_stage.fields import bell, dot, mix, noise, step, unit
from relightlab_stage.hair import mean_hair_colour
from relightlab_stage.samples import Material, Samples
from relightlab_stage.subjects import Subject

PIGMENTS = np.stack([MELANIN, BLOOD]).astype(np.float32)


def paint_skin(subject: Subject, at: Samples, albedo: np.ndarray, normals: np.ndarray) -> Material:
    """Add detail to the head model's smooth albedo and normals (N,3)."""
    asset = load_asset()
    rest = at.of(asset.template)
    x, y, z = np.ascontiguousarray(rest.T)
    side = np.abs(x)
    own = _own_coordinates(subject, rest)
    lips, face, ears = (at.of(asset.region(name)) for name in ("lips", "face", "ears"))
    lips = step(lips, 0.2, 0.8)
    coarse, medium, fine, grain = (noise(*(own / size)) for size in (13, 4.5, 1.9, 0.9))

    crease, slope = _wrinkles(subject, x, y + 0.7 * coarse, z)
    freckles = subject.freckles * step(fine, 0.6, 1.8) * (0.25 + bell(y, -22, 24) * bell(x, 0, 55))
    spots = step(medium + 0.3 * fine, 3.1 - 0.9 * subject.wrinkles, 3.9)
    melanin = (0.025 + 0.03 * subject.wrinkles) * (coarse + 0.7 * medium) + 0.025 * grain
    melanin += (0.5 * freckles + 0.7 * spots) * (1 - lips) + 0.2 * crease + _moles(subject, x, y, z)
    blood = (0.018 + 0.015 * subject.wrinkles) * (noise(*(own[::-1] / 7)) + 0.6 * fine)
    albedo = albedo * np.exp(np.stack([melanin, blood], axis=1) @ PIGMENTS)

    hair = mean_hair_colour(subject)
    brows = growth.brows(subject, rest)
    bristles = noise((side + y) / 4.5, (y - side * 0.4) / 0.5, own[2] / 30)
    brows = (subject.brow_density * brows * (1.05 + 0.2 * bristles)).clip(0, 0.96)
    albedo = mix(albedo, 0.14 * hair + 0.36 * subject.hair_colour, brows)
    stubble = np.zeros_like(x)
    if subject.stubble:
        stubble = (subject.stubble * growth.beard(subject, rest) * (1 - lips) * (1 + 0.4 * grain)).clip(
            0, 0.95
        )
        tips = np.outer(0.4 + subject.grey * step(grain, 0.3, 1.5), hair)  # white hairs show as specks
        albedo = mix(albedo, np.minimum(tips, albedo + tips * step(grain, 0.3, 1.5)[:, None]), stubble)
    cover = {"bald": 0.1, "cropped": 0.85}.get(subject.hair_style, 1.0)
    scalp = (cover * growth.scalp(subject, rest + fine[:, None]) * (1 - ears) * (1.1 + 0.15 * grain)).clip(
        0, 1
    )
    roots = np.outer((0.5 + 0.13 * grain).clip(0.1), hair)
    albedo = mix(albedo, roots, scalp)
    liner = step(at.of(asset.region("eyelids")), 0.1, 0.6) * bell(
        y, 5.2 - np.square((side - 32.5) / 5.6), 1.5
    )
    albedo = mix(albedo, [0.02, 0.014, 0.012], liner * (0.35 + 0.55 * subject.lashes))
    nostrils = bell(side, 8.5, 4.5) * bell(y, -39.5, 3.5) * step(z, 101, 96) * step(normals[:, 1], 0.1, -0.4)
    albedo *= 1 - 0.6 * nostrils[:, None]

    collar = -128 - subject.neckline * step(z, -50, 35) * bell(x, 0, 70) - y
    shirt = step(collar, 0, 1.2)
    albedo = mix(albedo, subject.shirt * (1 + 0.06 * grain - 0.25 * bell(collar, 9, 1.5))[:, None], shirt)

    pores = (0.024 + 0.022 * subject.wrinkles) * (1 + 0.7 * bell(y, -25, 25))
    slope[:, 0] += pores * (grain + 0.4 * medium) + 0.13 * lips * noise(own[0] / 0.9, own[1] / 6)
    slope[:, 1] += pores * (noise(*(own[::-1] / 1.1)) + 0.5 * fine)
    slope[:, 0] += 0.2 * shirt * noise(own[0] / 14 + own[1] / 30, own[1] / 60)
    normals = unit(normals - slope + normals * dot(slope, normals)[:, None])

    oily = np.maximum(bell(x, 0, 16) * bell(y, -25, 24), 0.7 * bell(x, 0, 45) * bell(y, 45, 25))
    oily = np.maximum(oily, 0.6 * bell(side, 42, 15) * bell(y, -24, 14))
    bare = (1 - shirt) * (1 - 0.85 * np.maximum(scalp, np.maximum(brows, stubble)))
    roughness = 0.31 - 0.08 * subject.oiliness - 0.075 * np.maximum(oily, 1.2 * lips) + 0.008 * medium
    gloss = bare * (0.85 + 0.3 * subject.oiliness) * (1 + 0.14 * fine) * (1 - 0.5 * crease) * (1 - liner)
    face = np.maximum(face, at.of(asset.region("mouth"))) * (1 - scalp)
    return Material(albedo, normals, subject.shine * gloss, roughness, bare, face)


def paint_hand(subject: Subject, rest: np.ndarray, albedo: np.ndarray, normals: np.ndarray) -> Material:
    """Mottle the hand, given points (N,3) of the asset's hand."""
    own = _own_coordinates(subject, rest)
    coarse, fine = noise(*(own / 9)), noise(own[0] / 3, own[1] / 1.2, own[2] / 3)
    pigments = np.stack([0.05 * coarse + 0.04 * fine - 0.05, 0.1 * step(rest[:, 1], 70, 160) - 0.06], axis=1)
    return Material(
        albedo * np.exp(pigments @ PIGMENTS), unit(normals + 0.05 * fine[:, None]), 0.8, 0.33, 1.0
    )


def _own_coordinates(subject: Subject, rest: np.ndarray) -> np.ndarray:
    """(3,N) positions, turned off the noise's lattice and moved to this subject's part of it."""
    turn = np.array([[0.95, 0.2, -0.24], [-0.15, 0.96, 0.22], [0.27, -0.18, 0.95]], np.float32)
    return turn @ rest.T + np.random.default_rng(subject.seed).uniform(0, 400, (3, 1)).astype(np.float32)


def _moles(subject: Subject, x: np.ndarray, y: np.ndarray, z: np.ndarray) -> np.ndarray:
    rng = np.random.default_rng([subject.seed, 1])
    melanin = np.zeros_like(x)
    for across, up, radius in rng.uniform([-65, -120, 0.7], [65, 60, 1.6], (rng.integers(4), 3)).tolist():
        melanin += 1.5 * bell(x, across, radius) * bell(y, up, radius) * (z > 0)
    return melanin


def _wrinkles(subject: Subject, x: np.ndarray, y: np.ndarray, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """How deep in a crease each point lies (N,), and the slope of the skin (N,3)."""
    spacing, phase, forehead, frown = np.random.default_rng([subject.seed, 2]).uniform(0.7, 1.3, 4).tolist()

    def depth(x: np.ndarray, y: np.ndarray) -> np.ndarray:
        side = np.abs(x)

        def furrows(position: np.ndarray) -> np.ndarray:
            return np.square(np.square(np.square(np.cos(np.pi * (position + 3 * phase)))))

        lines = (
            0.45
            * forehead
            * furrows((y + x * x / 450) / (9 * spacing))
            * bell(y, 44, 17)
            * step(side, 56, 25)
        )
        lines += 0.5 * frown * bell(side, 5 + 0.1 * (y - 15), 1.5) * bell(y, 19, 8)
        lines += 0.3 * furrows(np.arctan2(y, side - 36) * 2.6) * bell(side, 54, 7) * bell(y, -2, 11)
        below_eye = np.hypot(0.7 * (side - 32), y - 4)
        lines += (0.45 * bell(below_eye, 18, 1.8) + 0.25 * bell(below_eye, 13, 1.2)) * step(y, -3, -11)
        lines += 1.1 * bell(side, 35 - np.square((y + 72) / 9.5), 2.6) * bell(y, -55, 17)
        lines += 0.5 * bell(side, 27 - 0.25 * (y + 68), 2) * bell(y, -80, 10)
        lines += 0.35 * furrows((y - x * x / 200) / 15) * step(y, -112, -125)
        return lines * (subject.wrinkles * step(z, -10, 20))

    here, nudge = depth(x, y), 0.3
    slope = np.stack([here - depth(x + nudge, y), here - depth(x, y + nudge), np.zeros_like(x)], axis=1)
    return here.clip(0, 1), slope / nudge
