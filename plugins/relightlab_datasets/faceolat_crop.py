"""A camera's crop round a head, as the image of a pinhole camera that looks straight at it."""

import numpy as np
import torch
from torch import Tensor

from relightlab import Layers
from relightlab.data import Box, cut
from relightlab_datasets.metashape import Camera

#: Millimetres from the head's centre. These corners of an octahedron spread alike along every axis.
_MARKERS = 50 * np.concatenate([np.eye(3), -np.eye(3)])


class Crop:
    """`size` (H, W) pixels about `head`, each of which is `pitch` millimetres wide there."""

    def __init__(self, camera: Camera, head: np.ndarray, size: tuple[int, int], pitch: float) -> None:
        self.camera, self.head, self.size, self.pitch = camera, head, size, pitch
        self._rotation = camera.facing(head)
        (x, y), (across, down) = camera.project(head), camera.magnification(head) * pitch
        self._box = Box.around(x, y, size[1] * across, size[0] * down)
        columns = x + (torch.arange(size[1]) + 0.5 - size[1] / 2) * across
        rows = y + (torch.arange(size[0]) + 0.5 - size[0] / 2) * down
        width, height = camera.size
        #: (1, H, W): 0 where the crop reaches past the camera's image.
        self.mask = torch.outer((rows > 0) & (rows < height), (columns > 0) & (columns < width))[None].float()

    def of(self, image: Tensor, scale: np.ndarray) -> Tensor:
        """From an image that is `scale` times as large as the calibration's."""
        return cut(image, self._box.scaled(*scale), self.size) * self.mask

    def lights(self, lamps: np.ndarray) -> Tensor:
        """Positions (K, 3) → unit vectors from the head, in camera space."""
        towards = (lamps - self.head) @ self._rotation.T
        return torch.from_numpy(towards / np.linalg.norm(towards, axis=1, keepdims=True)).float()

    def guidance(self) -> Layers:
        """The camera, and as `landmarks` six points round the head that every camera of a take shares."""
        distance = np.linalg.norm(self.camera.position - self.head)
        focal, centre = distance / self.pitch, np.array(self.size[::-1]) / 2
        markers = _MARKERS @ self._rotation.T
        known = {
            "camera_rotation": self._rotation,
            "camera_translation": -self._rotation @ self.camera.position,
            "camera_intrinsics": np.array([[focal, 0, centre[0]], [0, focal, centre[1]], [0, 0, 1]]),
            "landmarks": centre + focal * markers[:, :2] * [1, -1] / (distance - markers[:, 2:]),
        }
        return {name: torch.from_numpy(value).float() for name, value in known.items()}
