"""The virtual stage with more of what real photos show: glasses, turned heads, shiny skin and many people."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.transform import Rotation

from relightlab_stage.glasses import make_glasses
from relightlab_stage.sequences import Take
from relightlab_stage.subjects import Subject

FIELD = 240.0  # millimetres across the image
#: The mean of the eyes, the nose's tip and the mouth's corners, in head space, and where the image has it.
_FIVE_POINTS, _HELD_AT = np.array([0.0, -33.6, 87.0]), np.array([0.0, -20.0, 0.0])


@dataclass(frozen=True)
class Variety:
    """The shares of people with glasses, with shiny skin, and with the head far turned."""

    glasses: float
    shiny: float
    turned: float

    def subject(self, rng: np.random.Generator, subject: Subject) -> Subject:
        """The same person with bolder features, and perhaps glasses or sweat."""
        shape = subject.shape + 0.45 * rng.standard_normal(len(subject.shape)).clip(-2, 2)
        sweat = rng.random() * (rng.random() < self.shiny)
        return replace(
            subject,
            shape=shape.astype(np.float32),
            oiliness=subject.oiliness + 0.5 * sweat,
            shine=1 + 1.5 * sweat,
            glasses=make_glasses(rng) if rng.random() < self.glasses else None,
        )

    def take(self, rng: np.random.Generator, take: Take) -> Take:
        """The same expression in another pose, framed as a face detector's five points would frame it."""
        angles = rng.standard_normal(3).clip(-2, 2) * [7, 6, 2]
        if rng.random() < self.turned:
            angles[:2] = rng.uniform(-1, 1, 2) * [50, 22]
        rotation = Rotation.from_euler("xyz", angles[[1, 0, 2]], degrees=True).as_matrix()
        return replace(take, rotation=rotation, translation=_HELD_AT - rotation @ _FIVE_POINTS, field=FIELD)
