"""The colour model: log albedo = mean + coefficients · basis, at every vertex.

The basis is designed, not measured. Its first directions are NAMED_COLOURS; the rest are smooth patterns
of melanin and blood over the head, from coarse to fine. Coefficients are roughly standard normal.
"""

import itertools

import numpy as np

from relightlab_heads.asset import EYE_CENTRE, IRIS_RADIUS, HeadAsset, Part

COLOURS = 64
NAMED_COLOURS = (
    "melanin",  # -1.7 is very fair skin and 1.7 very dark
    "blood",
    "yellow",
    "lip_red",
    "lip_dark",
    "cheeks",
    "nose",
    "eye_rings",
    "eyelids",
    "beard_shadow",
    "brows",
    "iris_dark",
    "iris_blue",
)
# What one unit of each pigment does to log red, green and blue.
MELANIN = np.array([-0.56, -0.66, -0.73])
BLOOD = np.array([-0.15, -1.0, -0.8])


def colour_model(asset: HeadAsset) -> tuple[np.ndarray, np.ndarray]:
    """The mean (V,3) and basis (64,V,3) of log albedo."""
    mirrored = asset.template.copy()
    mirrored[:, 0] = np.abs(mirrored[:, 0])

    def patch(centre: tuple[float, ...], radii: tuple[float, ...]) -> np.ndarray:
        return np.exp(-np.square((mirrored - centre) / radii).sum(1))

    mouth = np.maximum(asset.region("mouth"), asset.parts == Part.TONGUE)
    skin = (asset.parts == Part.SKIN) * (1 - mouth)
    eyes = asset.parts == Part.EYES
    iris = eyes & (np.linalg.norm((mirrored - EYE_CENTRE)[:, :2], axis=1) < IRIS_RADIUS)
    iris &= mirrored[:, 2] > EYE_CENTRE[2]
    lips = skin * asset.region("lips")
    cheeks = skin * patch((43, -33, 75), (22, 20, 30))
    nose = skin * patch((0, -36, 103), (18, 15, 20))
    rings = skin * patch((25, -7, 78), (17, 9, 20))
    lids = skin * patch((31, 6, 80), (18, 7, 20))
    beard = skin * (1 - lips) * patch((0, -88, 70), (62, 32, 70))
    brows = skin * patch((32, 18, 84), (20, 4.5, 25))

    mean = np.outer(skin, np.log([0.262, 0.137, 0.084]))
    mean += np.outer(0.13 * cheeks + 0.13 * nose + 0.16 * asset.region("ears") + 0.08 * rings, BLOOD)
    mean += np.outer(0.22 * rings + 0.2 * lids, MELANIN) + np.outer(lips, [-0.2, -0.52, -0.27])
    mean += np.outer(mouth, np.log([0.3, 0.07, 0.065]))
    mean[(asset.parts == Part.UPPER_TEETH) | (asset.parts == Part.LOWER_TEETH)] = np.log([0.62, 0.55, 0.43])
    mean[eyes] = np.log([0.52, 0.46, 0.41])
    mean[iris] = np.log([0.075, 0.045, 0.022])

    named = {
        "melanin": np.outer(skin - 0.1 * lips + 0.12 * (eyes & ~iris), MELANIN),
        "blood": np.outer(skin, 0.04 * BLOOD),
        "yellow": np.outer(skin, [0.02, 0.01, -0.07]),
        "lip_red": np.outer(lips, 0.13 * BLOOD),
        "lip_dark": np.outer(lips, [-0.14, -0.12, -0.1]),
        "cheeks": np.outer(cheeks, 0.08 * BLOOD),
        "nose": np.outer(nose, 0.06 * BLOOD),
        "eye_rings": np.outer(rings, [-0.11, -0.11, -0.07]),
        "eyelids": np.outer(lids, [-0.13, -0.15, -0.12]),
        "beard_shadow": np.outer(beard, [-0.13, -0.08, -0.04]),
        "brows": np.outer(brows, [-0.15, -0.13, -0.11]),
        "iris_dark": np.outer(iris, [-0.5, -0.6, -0.55]),
        "iris_blue": np.outer(iris, [-0.2, 0.25, 0.75]),
    }
    basis = [named[name] for name in NAMED_COLOURS]
    across = np.arctan2(asset.template[:, 0], asset.template[:, 2]) / np.pi + 0.5
    down = (asset.template[:, 1] + 130) / 230
    for i, j in sorted(itertools.product(range(8), repeat=2), key=sum)[1:]:
        wave = skin * np.cos(2 * np.pi * i * across) * np.cos(1.5 * np.pi * j * down) / (i + j) ** 0.5
        basis += [np.outer(wave, 0.045 * MELANIN), np.outer(wave, 0.017 * BLOOD)]
    return mean.astype(np.float32), np.stack(basis[:COLOURS]).astype(np.float32)
