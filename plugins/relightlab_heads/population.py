"""Head shapes for people of a given sex, age, ancestry and build."""

from collections.abc import Sequence

import numpy as np

from relightlab_heads.asset import load_asset

ANCESTRIES = ("african", "asian", "caucasian")  # MakeHuman's three archetypes, which are blended


def trait_weights(male: float, years: float, ancestry: Sequence[float], build: float) -> dict[str, float]:
    """The weights of the MakeHuman targets that depend on a person's traits."""
    old = float(np.clip((years - 25) / 60, 0, 1))
    weights = {"head-age-decr-incr": old - 0.25, "head-fat-decr-incr": 0.5 * build}
    for sex, of_sex in (("female", 1 - male), ("male", male)):
        for age, of_age in (("young", 1 - old), ("old", old)):
            share = of_sex * of_age
            for name, of_ancestry in zip(ANCESTRIES, ancestry, strict=True):
                weights[f"{name}-{sex}-{age}"] = share * of_ancestry
            weights[f"universal-{sex}-{age}-averagemuscle-maxweight"] = share * max(build, 0)
            weights[f"universal-{sex}-{age}-averagemuscle-minweight"] = share * max(-build, 0)
    return weights


def sample_shape(
    rng: np.random.Generator, *, male: float, years: float, ancestry: Sequence[float], build: float = 0.0
) -> np.ndarray:
    """(64,) shape coefficients of a random adult.

    `male` runs from 0 to 1 and `build` from -1 (thin) to 1 (heavy). `ancestry` is three shares of
    ANCESTRIES that add up to 1.
    """
    asset = load_asset()
    traits = trait_weights(male, years, ancestry, build)
    weights = np.array([traits.get(name, 0.0) for name in asset.target_names])
    weights += asset.target_spread * rng.standard_normal(len(weights)).clip(-2.2, 2.2)
    return ((weights - asset.target_mean) @ asset.targets_to_shape).astype(np.float32)
