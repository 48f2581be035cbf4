"""Cameras as Agisoft Metashape exports them, and the point that several of them see."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from relightlab import RelightError

_LENS = ("f", "cx", "cy", "b1", "b2", "k1", "k2", "k3", "k4", "p1", "p2")
#: How much a millimetre from the first guess counts, against one from a line of sight.
_PULL = 0.03


@dataclass(frozen=True, eq=False)
class Camera:
    """Lengths are millimetres in the world. Pixels count from the image's top left corner."""

    position: np.ndarray  # (3,)
    axes: np.ndarray  # (3, 3), whose rows point right, down and forward
    size: np.ndarray  # the width and height at which it was calibrated
    lens: tuple[float, ...]  # the values of _LENS

    def project(self, points: np.ndarray) -> np.ndarray:
        """(..., 3) → (..., 2), through Brown's model of distortion."""
        f, cx, cy, b1, b2, k1, k2, k3, k4, p1, p2 = self.lens
        right, down, forward = np.moveaxis((points - self.position) @ self.axes.T, -1, 0)
        x, y = right / forward, down / forward
        square = x * x + y * y
        radial = np.polyval([k4, k3, k2, k1, 1], square)
        u = x * radial + p1 * (square + 2 * x * x) + 2 * p2 * x * y
        v = y * radial + p2 * (square + 2 * y * y) + 2 * p1 * x * y
        return self.size / 2 + np.stack([cx + u * (f + b1) + v * b2, cy + v * f], axis=-1)

    def facing(self, point: np.ndarray) -> np.ndarray:
        """(3, 3): the rotation into the library's camera space, once the camera is turned to look at `point`.

        A long lens leaves a calibration free to trade the camera's aim for its principal point, so `axes` may be
        many degrees from the line of sight.
        """
        back = (self.position - point) / np.linalg.norm(self.position - point)
        up = np.cross(back, self.axes[0])
        up /= np.linalg.norm(up)
        return np.stack([np.cross(up, back), up, back])

    def magnification(self, point: np.ndarray) -> np.ndarray:
        """(2,): the pixels that a millimetre at `point` spans, across and down."""
        return np.linalg.norm(self.project(point + self.facing(point)[:2]) - self.project(point), axis=1)


def triangulate(sightings: Sequence[tuple[Camera, np.ndarray]], guess: np.ndarray) -> np.ndarray:
    """The point that each camera sees at its pixel. `guess` settles what they leave open, such as a depth."""
    from scipy.optimize import least_squares

    scales = [camera.magnification(guess) for camera, _ in sightings]

    def misses(step: np.ndarray) -> np.ndarray:
        pixels = [camera.project(guess + step) - pixel for camera, pixel in sightings]
        return np.concatenate([np.divide(pixels, scales).ravel(), _PULL * step])

    return guess + least_squares(misses, np.zeros(3), method="lm").x


def read_cameras(path: Path) -> dict[str, Camera]:
    """By label, those that Metashape could align. The file's world is in metres."""
    try:
        chunk = _child(ElementTree.parse(path).getroot(), "chunk")
        # Poses are in the chunk's own frame, which is arbitrary until this transform is applied.
        rotation = _numbers(chunk, "transform/rotation", 3, 3)
        shift, scale = _numbers(chunk, "transform/translation", 3), _numbers(chunk, "transform/scale")
        sensors = {sensor.get("id"): sensor for sensor in chunk.iter("sensor")}
        cameras = {}
        for camera in chunk.iterfind("cameras//camera[transform]"):
            pose = _numbers(camera, "transform", 4, 4)[:3]
            lens = _child(sensors[camera.attrib["sensor_id"]], "calibration[@class='adjusted']")
            size = _child(lens, "resolution").attrib
            cameras[camera.attrib["label"]] = Camera(
                1000 * (scale * rotation @ pose[:, 3] + shift),
                (rotation @ pose[:, :3]).T,
                np.array([int(size["width"]), int(size["height"])]),
                tuple(float(_numbers(lens, key)) if key == "f" or lens.findall(key) else 0 for key in _LENS),
            )
    except (OSError, ElementTree.ParseError, ValueError, LookupError) as error:
        raise RelightError(f"{path} cannot be read as Metashape's cameras ({error}). Restore it.") from error
    return cameras


def _child(parent: ElementTree.Element, name: str) -> ElementTree.Element:
    if (child := parent.find(name)) is None:
        raise ValueError(f"a {parent.tag} has no {name}")
    return child


def _numbers(parent: ElementTree.Element, name: str, *shape: int) -> np.ndarray:
    return np.asarray_chkfinite((_child(parent, name).text or "").split(), dtype=float).reshape(shape)
