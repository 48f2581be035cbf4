"""Where a face lies in an image, and the interface of the plugins that find out."""

import cmath
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import torch
from torch import Tensor

from relightlab.imaging.window import Box, Window, cut, rolled_window, upright
from relightlab.interfaces.photos import PhotoComponent
from relightlab.utils.installed import entry_points

#: The rolls in degrees at which a detector looks for faces, in groups from the likeliest to the rarest.
Rolls = tuple[tuple[int, ...], ...]
ANY_ROLL: Rolls = ((0,), (40, -40), (85, -85, 130, -130, 180))
UPRIGHT = ANY_ROLL[:1]


@dataclass(frozen=True)
class Face:
    """A face's bounding box, which is turned anticlockwise about its centre by `roll` degrees.

    Args:
        box: A square from the forehead to the chin. The eyes lie 0.39 of its side apart, and 0.13 above its centre.
        roll: In degrees.

    Example:
        >>> from relightlab import Face
        >>> from relightlab.data import Box
        >>> Face(Box(left=40, top=30, width=50, height=50), roll=10).box.centre
        (65.0, 55.0)
    """

    box: Box
    roll: float = 0.0

    @property
    def edge(self) -> complex:
        """The box's upper edge as x + iy, with y downward."""
        return cmath.rect(self.box.side, -math.radians(self.roll))

    def places(self, x: Tensor, y: Tensor) -> Tensor:
        """(2, ...): how far these points lie to the face's right and below it, in its sides, as the face is rolled."""
        return torch.view_as_real((x + 1j * y - complex(*self.box.centre)) / self.edge).movedim(-1, 0)

    def scaled(self, across: float, down: float) -> "Face":
        """The same face in an image that is resized by these factors."""
        return Face(self.box.scaled(across, down), self.roll)

    def overlaps(self, other: "Face") -> bool:
        """Whether the two lie so near to each other that they are one face."""
        return math.dist(self.box.centre, other.box.centre) < 0.5 * max(self.box.side, other.box.side)

    def window(self, image: Tensor, framing: Sequence[float], size: tuple[int, int]) -> Window:
        """The upright crop of `image` (C, H, W), with `size` pixels, in which the face has this `framing`.

        A framing is the face's x and y from the crop's centre, and its side, all in heights of the crop.
        """
        extent = image.shape[1], image.shape[2]
        face, (x, y, side) = upright(self.box, self.roll, extent), framing
        height = face.side / side
        width = height * size[1] / size[0]
        box = Box.around(face.centre[0] - x * height, face.centre[1] - y * height, width, height)
        return rolled_window(box, size, extent, self.roll)


class FaceDetector(PhotoComponent):
    """Finds the faces in a photo. A plugin needs only `find`; the other methods may do their job better or faster.

    Example:
        >>> import torch
        >>> from relightlab import Face, FaceDetector
        >>> from relightlab.data import Box
        >>> class Centred(FaceDetector):
        ...     name = "centred"
        ...
        ...     def find(self, image, smallest):
        ...         _, height, width = image.shape
        ...         return [Face(Box.around(width / 2, height / 2, height / 2, height / 2))]
        >>> Centred().find(torch.zeros(3, 100, 200), None)[0].box.centre
        (100.0, 50.0)
    """

    kind = "detector"

    def find(self, image: Tensor, smallest: float | None) -> list[Face]:
        """Every face in linear (3, H, W), in any order. Faces of under `smallest` pixels may be left out."""
        raise self._lacks("find")

    def find_near(self, image: Tensor, smallest: float | None, rolls: Rolls) -> list[Face]:
        """The same, but faces that are far from all of the `rolls` may be left out too, which saves a video time."""
        return self.find(image, smallest)

    def find_largest(self, image: Tensor, smallest: float | None, rolls: Rolls = ANY_ROLL) -> Face | None:
        """The largest face, or None. Faces that are far from all of the `rolls` may be left out."""
        return max(self.find_near(image, smallest, rolls), key=lambda face: face.box.side, default=None)

    def follow(self, image: Tensor, face: Face) -> Face | None:
        """The face that lies about where `face` did in a video's last frame, or None."""
        return next(filter(face.overlaps, self.find(image, face.box.side / 2)), None)

    def align(self, image: Tensor, box: Box) -> Face:
        """The face in a bounding box that the user drew. Where none can be seen, the box stands."""
        return self.follow(image, Face(box)) or Face(box)


def find_face(image: Tensor, smallest: float | None = None, rolls: Rolls = ANY_ROLL) -> Face | None:
    """Find the largest face in an image, with the detector that relightlab ships.

    Args:
        image: Linear RGB, (3, H, W).
        smallest: The side in pixels of the smallest face to look for; by default it depends on the image's size.
        rolls: The rolls in degrees at which to look, in groups that are tried in turn.

    Returns:
        The face, or None if there is none.

    Example:
        >>> from relightlab.data import find_face, read_image
        >>> abs(find_face(read_image("photo.jpg")).roll) < 10
        True
    """
    return shipped_detector().find_largest(image, smallest, rolls)


def find_faces(
    image: Tensor, detector: FaceDetector | None = None, smallest: float | None = None
) -> list[Face]:
    """Every face in linear (3, H, W), from left to right."""
    return sorted((detector or shipped_detector()).find(image, smallest), key=lambda face: face.box.centre)


@cache
def shipped_detector() -> FaceDetector:
    """It measures how training data is framed, so neither an experiment nor another package can replace it."""
    plugins = (point.load() for point, package in entry_points() if package.startswith("relightlab "))
    offered = (one for plugin in plugins for one in plugin.relightlab_components())
    return next(one for one in offered if issubclass(one, FaceDetector))()


def face_colour(image: Tensor, face: Box) -> Tensor:
    """(C,): the mean colour of a patch in the middle of the face."""
    patch = Box.around(*face.centre, 0.34 * face.side, 0.5 * face.side)
    return cut(image, patch, (1, 1)).flatten()
