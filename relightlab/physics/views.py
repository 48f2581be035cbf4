"""A change of viewpoint, told without any length, since one photo does not show how far away a head is."""

from dataclasses import dataclass

import torch
from torch import Tensor

from relightlab.physics.lights import direction


@dataclass(frozen=True)
class View:
    """How the target camera sees the head, relative to the source camera. Packed, it is the layer `target_view`.

    Args:
        rotation: The turn (B, 3, 3) of the head about the centre of its landmarks.
        shift: How far (B, 2) that centre then moves in the image.
        scale: The factor (B,) by which the head grows about it.

    Example:
        >>> import torch
        >>> from relightlab.physics import View
        >>> View.orbit(torch.tensor([[30.0, 0.0]])).rotation[0, 2]  # towards the new camera
        tensor([0.5000, 0.0000, 0.8660])
    """

    rotation: Tensor  # (B, 3, 3), from the source's camera space to the target's
    shift: Tensor  # (B, 2), right and down, in lengths of the image's shorter side
    scale: Tensor  # (B,)

    def pack(self) -> Tensor:
        """Give the layer `target_view`, (B, 12)."""
        return torch.cat([self.rotation.flatten(1), self.shift, self.scale[:, None]], dim=1)

    @classmethod
    def unpack(cls, layer: Tensor) -> "View":
        """The inverse of `pack`."""
        return cls(layer[:, :9].unflatten(1, (3, 3)), layer[:, 9:11], layer[:, 11])

    @classmethod
    def orbit(cls, angles: Tensor) -> "View":
        """The camera moves round the head to (B, 2) azimuths and elevations in degrees, as a light would."""
        azimuth, elevation = angles.unbind(1)
        back, right = direction(azimuth, elevation), direction(azimuth + 90, torch.zeros_like(azimuth))
        rotation = torch.stack([right, torch.linalg.cross(back, right), back], dim=1)
        return cls(rotation, torch.zeros_like(angles), torch.ones_like(azimuth))

    @classmethod
    def between(cls, rotations: tuple[Tensor, Tensor], landmarks: tuple[Tensor, Tensor]) -> "View":
        """From the source's and the target's camera rotation (B, 3, 3) and landmarks (B, N, 2).

        Landmarks are in the units of `shift`. Their spread along the axis that both images' planes share does
        not depend on the turn, so it gives the scale.
        """
        rotation = rotations[1] @ rotations[0].mT
        x, y = rotation[:, 2, 0], rotation[:, 2, 1]
        shared = torch.stack([-y + 1e-4, x, torch.zeros_like(x)], dim=1)  # any axis, where there is no turn
        spreads = []
        for points, axis in zip(landmarks, (shared, (rotation @ shared[..., None])[..., 0]), strict=True):
            spreads.append((points[..., 0] * axis[:, :1] - points[..., 1] * axis[:, 1:2]).std(1))
        return cls(rotation, landmarks[1].mean(1) - landmarks[0].mean(1), spreads[1] / spreads[0])
