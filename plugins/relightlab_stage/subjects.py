"""A subject: everything about a person that stays the same from one sequence to the next."""

from dataclasses import dataclass

import numpy as np

from relightlab_heads import HeadModel, sample_shape
from relightlab_stage.demographics import AGES, SKIN_TONES, traits_of
from relightlab_stage.glasses import Glasses

HAIR_COLOURS = {
    "black": (0.016, 0.013, 0.012),
    "dark brown": (0.042, 0.024, 0.015),
    "brown": (0.105, 0.055, 0.027),
    "blond": (0.4, 0.26, 0.115),
    "red": (0.24, 0.075, 0.024),
}
# By skin tone, in the order of HAIR_COLOURS and of relightlab_heads.population.ANCESTRIES.
HAIR_COLOUR_ODDS = ((2, 2, 3, 3, 1), (5, 4, 1.5, 0.3, 0.2), (8, 2, 0.3, 0, 0))
ANCESTRY_ODDS = ((0.05, 0.4, 1.0), (0.3, 0.7, 0.55), (1.5, 0.15, 0.3))
HAIR_STYLE_ODDS = {
    "female": {"short": 1, "bob": 3, "long": 4, "tied": 2.5, "cropped": 0.1},
    "male": {"short": 6.5, "bob": 0.4, "long": 0.3, "tied": 0.3, "cropped": 2, "bald": 0.5},
}


@dataclass(frozen=True)
class Subject:
    """Lengths are millimetres; other amounts run from 0 to 1."""

    seed: int  # of the strands of hair and the marks on the skin
    shape: np.ndarray  # (64,) of the head model
    colour: np.ndarray  # (64,) of the head model
    wrinkles: float
    freckles: float
    oiliness: float
    hair_style: str
    hair_colour: np.ndarray  # (3,)
    grey: float  # the share of hairs that are white
    hairline: float  # its height above the eyes
    balding: float
    brow_width: float
    brow_arch: float
    brow_density: float
    lashes: float
    stubble: float
    beard: float  # its length
    goatee: bool  # whether the cheeks are shaved
    shirt: np.ndarray  # (3,)
    neckline: float  # how far it dips at the front
    shine: float = 1.0  # the factor on the skin's highlights
    glasses: Glasses | None = None


def make_subject(seed: int, number: int) -> Subject:
    """Draw the subject with this number."""
    rng = np.random.default_rng([seed, number, 0])
    traits = traits_of(number)
    tone, male = SKIN_TONES.index(traits.skin_tone), traits.sex == "male"
    years = rng.uniform(*AGES[traits.age])
    old = float(np.clip((years - 25) / 50, 0, 1))
    ancestry = rng.dirichlet(ANCESTRY_ODDS[tone])
    shape = sample_shape(
        rng, male=float(male), years=years, ancestry=ancestry.tolist(), build=float(rng.uniform(-0.5, 0.8))
    )
    style = choose(rng, HAIR_STYLE_ODDS[traits.sex])
    if style not in ("bald", "cropped") and rng.random() < 0.02 + 0.7 * ancestry[0] ** 2:
        style = "coiled" if male or rng.random() < 0.6 else "curly"
    hair = choose(rng, dict(zip(HAIR_COLOURS, HAIR_COLOUR_ODDS[tone], strict=True)))
    facial_hair = choose(rng, {"shaved": 4, "stubble": 3.5, "beard": 2.5}) if male else "none"
    stubble = {"none": 0, "shaved": rng.uniform(0.03, 0.2), "stubble": rng.uniform(0.3, 0.7), "beard": 0.8}
    return Subject(
        seed=int(rng.integers(2**31)),
        shape=shape,
        colour=_colour(rng, tone, male, float(ancestry[2])),
        wrinkles=min(1.0, 0.04 + old**1.3 * rng.uniform(0.7, 1.2)),
        freckles=rng.uniform(0.4, 1) if rng.random() < (0.35, 0.15, 0.05)[tone] else 0.0,
        oiliness=rng.uniform(0, 1),
        hair_style=style,
        hair_colour=(np.array(HAIR_COLOURS[hair]) * rng.uniform(0.75, 1.25)).astype(np.float32),
        grey=float(np.clip((years - rng.uniform(42, 68)) / 28, 0, 0.95)),
        hairline=rng.uniform(64, 74) + 4 * male,
        balding=old * rng.uniform(0, 1.2) if male and style not in ("bob", "long", "tied") else 0.0,
        brow_width=rng.uniform(3.4, 5.2) if male else rng.uniform(2.4, 4),
        brow_arch=rng.uniform(1.5, 4) if male else rng.uniform(3, 6),
        brow_density=rng.uniform(0.7, 1) - 0.2 * old,
        lashes=rng.uniform(0.2, 0.5) if male else rng.uniform(0.4, 1),
        stubble=stubble[facial_hair],
        beard=rng.uniform(5, 14) if facial_hair == "beard" else 0.0,
        goatee=facial_hair == "beard" and rng.random() < 0.35,
        shirt=(np.exp(rng.uniform(-3.6, -1) + rng.normal(0, 0.35, 3))).clip(0, 0.6).astype(np.float32),
        neckline=rng.uniform(25, 45 if male else 70),
    )


def choose(rng: np.random.Generator, odds: dict[str, float]) -> str:
    """One key, drawn in proportion to its value."""
    weights = np.array(list(odds.values()))
    return list(odds)[rng.choice(len(odds), p=weights / weights.sum())]


def _colour(rng: np.random.Generator, tone: int, male: bool, caucasian: float) -> np.ndarray:
    melanin = rng.uniform(*((-1.6, -0.95), (-0.95, 0.2), (0.2, 1.9))[tone])
    pale_eyes = rng.random() < (0.75, 0.2, 0)[tone] * caucasian
    lipstick = not male and rng.random() < 0.25
    named = {
        "melanin": melanin,
        "yellow": rng.normal(1.2 - 0.8 * melanin**2, 0.6),  # the fairest and darkest skins are least yellow
        "lip_red": rng.uniform(1.5, 4) if lipstick else rng.normal(-0.7 * male - 0.15 * melanin, 0.5),
        "lip_dark": rng.normal(0.3 * melanin, 0.6),
        "eyelids": rng.normal(-0.3 if male else 0.5, 0.8),
        "beard_shadow": rng.normal(0.7, 0.5) if male else rng.normal(-0.2, 0.2),
        "iris_dark": rng.normal(-1.1, 0.3) if pale_eyes else rng.normal(0.9 + 0.35 * melanin, 0.45),
        "iris_blue": rng.uniform(0.6, 2.3) if pale_eyes else rng.normal(-0.1, 0.15),
    }
    colour = rng.standard_normal(HeadModel.colours).clip(-2, 2)
    for name, value in named.items():
        colour[HeadModel.colour_names.index(name)] = value
    return colour.astype(np.float32)
