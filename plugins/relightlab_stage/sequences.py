"""A take: what a subject does during one sequence, the same for every camera and light."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from relightlab_heads import load_asset
from relightlab_stage.subjects import choose

# name: (odds, face units at full strength). A unit that has a left and a right one means both.
EXPRESSIONS: dict[str, tuple[float, dict[str, float]]] = {
    "neutral": (3, {"mouthSmile": 0.12}),
    "smile": (2, {"mouthSmile": 0.75, "cheekSquint": 0.3, "eyeSquint": 0.2}),
    "grin": (
        2,
        {"mouthSmile": 0.9, "jawOpen": 0.07, "mouthUpperUp": 0.8, "mouthLowerDown": 0.45, "cheekSquint": 0.4},
    ),
    "speech": (1.2, {"jawOpen": 0.25, "mouthFunnel": 0.2, "mouthUpperUp": 0.2, "browInnerUp": 0.2}),
    "surprise": (0.7, {"jawOpen": 0.45, "browInnerUp": 0.8, "browOuterUp": 0.7, "eyeWide": 0.5}),
    "frown": (0.7, {"browDown": 0.8, "mouthFrown": 0.5, "mouthPress": 0.4, "eyeSquint": 0.3}),
    "disgust": (0.4, {"noseSneer": 0.6, "mouthUpperUp": 0.45, "browDown": 0.5}),
    "pout": (0.4, {"mouthPucker": 0.6, "browInnerUp": 0.3}),
    "puff": (0.2, {"cheekPuff": 0.7, "mouthPress": 0.3}),
}
PIVOT = np.array([0.0, -16.0, 55.0])  # the point of the head that is held near the middle of the stage


@dataclass(frozen=True)
class Take:
    """Stage space = rotation · head space + translation."""

    expression: np.ndarray  # (52,) of the head model
    rotation: np.ndarray  # (3,3)
    translation: np.ndarray  # (3,) millimetres
    hand: np.ndarray | None  # (3,4) from the asset's hand to head space; it mirrors for a right hand
    field: float  # millimetres across the shorter side of the image, at the middle of the stage


def make_take(seed: int, number: int, sequence: int, occluders: float) -> Take:
    """Draw one sequence of a subject. `occluders` is the chance that a hand is held up."""
    rng = np.random.default_rng([seed, number, 1, sequence])
    angles = rng.standard_normal(3).clip(-2, 2) * [6, 4, 3]
    rotation = Rotation.from_euler("yxz", angles, degrees=True).as_matrix()
    return Take(
        expression=_expression(rng),
        rotation=rotation,
        translation=rng.uniform(-5, 5, 3) - rotation @ PIVOT,
        field=rng.uniform(208, 228),
        hand=_hand(rng) if rng.random() < occluders else None,
    )


def _expression(rng: np.random.Generator) -> np.ndarray:
    names = load_asset().expression_names.tolist()
    chosen = choose(rng, {name: odds for name, (odds, _) in EXPRESSIONS.items()})
    strength = rng.uniform(0.55, 1)
    weights = np.zeros(len(names), np.float32)
    for index, name in enumerate(names):
        wanted = EXPRESSIONS[chosen][1].get(name.removesuffix("Left").removesuffix("Right"), 0)
        weights[index] = strength * wanted * rng.uniform(0.85, 1.1)
        if name.startswith(("brow", "mouthSmile", "mouthDimple", "mouthPress", "mouthStretch")):
            weights[index] += rng.uniform(0, 0.1)
    across, up = rng.normal(0, [0.22, 0.1])
    gaze = {"OutLeft": across, "InRight": across, "InLeft": -across, "OutRight": -across}
    gaze |= {"UpLeft": up, "UpRight": up, "DownLeft": -up, "DownRight": -up}
    for direction, weight in gaze.items():
        weights[names.index(f"eyeLook{direction}")] = weight
    return weights.clip(0, 1)


def _hand(rng: np.random.Generator) -> np.ndarray:
    """A hand held up in front of one cheek, with its palm to the face."""
    turn = Rotation.from_euler("yz", [rng.uniform(0, 40), rng.uniform(0, 22)], degrees=True).as_matrix()
    wrist = [rng.uniform(80, 115), rng.uniform(-215, -160), rng.uniform(165, 190)]
    placed = np.column_stack([turn * [-1, 1, 1] * rng.uniform(0.9, 1), wrist])
    return placed * np.array([[rng.choice([-1, 1])], [1], [1]])
