"""Turning lights from a table's axes, and from the stage's frame, into camera space."""

import re
from dataclasses import dataclass

import torch
from torch import Tensor

from relightlab.errors import RelightError
from relightlab.interfaces.settings.fields import setting
from relightlab.physics import direction

Vector = tuple[float, float, float]


def axes_matrix(axes: str, key: str = "axes") -> Tensor:
    """The (3, 3) matrix for text such as "x,-z,y": the axes that point right, up and to the camera."""
    text = re.sub(r"[\s,]", "", axes.lower().replace("−", "-"))
    parts = re.findall(r"([+-]?)([xyz])", text)
    if not re.fullmatch(r"([+-]?[xyz]){3}", text) or len({axis for _, axis in parts}) != 3:
        raise RelightError(f"`{key}` is {axes!r}. Name x, y and z once each, as in x,-y,-z.")
    return torch.stack([torch.eye(3)["xyz".index(axis)] * (-1 if sign == "-" else 1) for sign, axis in parts])


def axes_text(matrix: Tensor) -> str:
    """The inverse of `axes_matrix`."""
    return ",".join(("-" if row.sum() < 0 else "") + "xyz"[int(row.abs().argmax())] for row in matrix)


@dataclass(kw_only=True)
class Camera:
    """A camera's pose on the stage: a calibration's matrix, or the angles from which it looks at the head."""

    rotation: tuple[Vector, Vector, Vector] | None = setting(
        None, "A calibration's 3×3 matrix from the table's own frame to the camera's."
    )
    azimuth: float = setting(0.0, "Or, measured after `axes`, degrees round the stage's vertical.")
    elevation: float = setting(0.0, "Degrees above the head.", min=-90, max=90)
    roll: float = setting(0.0, "Degrees by which the camera is turned anticlockwise, seen from behind.")

    def from_table(self, axes: Tensor, camera_axes: Tensor, key: str) -> Tensor:
        """The (3, 3) matrix that takes a table's vectors into this camera's space."""
        if self.rotation is None:
            back, right = direction(self.azimuth, self.elevation), direction(self.azimuth + 90, 0)
            up = torch.linalg.cross(back, right)
            roll = torch.tensor(self.roll).deg2rad()
            turned = [right * roll.cos() + up * roll.sin(), up * roll.cos() - right * roll.sin(), back]
            return torch.stack(turned) @ axes
        if self.azimuth or self.elevation or self.roll:
            raise RelightError(f"`{key}` has both a rotation and angles. Keep one.")
        rotation = torch.tensor(self.rotation)
        if not torch.allclose(rotation @ rotation.T, torch.eye(3), atol=0.02):
            raise RelightError(
                f"`{key}.rotation` is not a rotation. Give three perpendicular rows of length 1."
            )
        return camera_axes @ rotation
