"""Light calibration from images of a chrome sphere, for a distant camera and distant lights.

The sphere's normal n at a highlight halves the angle between the light and the camera v: ℓ = 2⟨n, v⟩n − v.
Its image gives every solid angle the same area, so a highlight's summed light is the light's intensity.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import scipy  # which loads its modules when they are first used
import torch
from torch import Tensor

from relightlab.capture.filenames import image_files, list_folder, match_pattern
from relightlab.capture.loading import read_mask
from relightlab.capture.manifest import Manifest
from relightlab.capture.orientation import Orientation
from relightlab.console import progress
from relightlab.errors import RelightError
from relightlab.imaging.images import Encoding
from relightlab.physics import luminance

_BLOB_LEVEL = 0.25  # of the highlight's peak
_MIN_CONTRAST = 2.0  # of a highlight over the sphere's median


class Circle(NamedTuple):
    """A chrome sphere's outline, in pixels from the image's top left corner. The first pixel's centre is (0.5, 0.5).

    Example:
        >>> from relightlab.capture import Circle
        >>> Circle(250, 148, 119)
        Circle(x=250, y=148, radius=119)
    """

    x: float
    y: float
    radius: float


@dataclass(frozen=True)
class Calibration:
    names: list[str]
    directions: Tensor  # (K, 3), unit
    intensities: Tensor  # (K,), with a mean of 1
    #: The frames whose highlight is clipped, so that its intensity is too low.
    clipped: list[str]


def circle_of(mask: Tensor, name: str = "The mask") -> Circle:
    """Find the circle that has the centre and the area of a mask, its soft edge included.

    Args:
        mask: The sphere's mask, (1, H, W), from 0 to 1.
        name: What the error calls the mask if that is empty or not one disc.

    Returns:
        The circle in pixels.

    Example:
        >>> import torch
        >>> from relightlab.capture import circle_of
        >>> steps = torch.arange(64) + 0.5
        >>> mask = (torch.hypot(steps - 30, steps[:, None] - 34) < 20)[None].float()
        >>> [round(value) for value in circle_of(mask)]
        [30, 34, 20]
    """
    weights = mask[0].double().numpy()
    if not weights.any():
        raise RelightError(f"{name} is empty. Make the sphere white.")
    row, column = scipy.ndimage.center_of_mass(weights)
    circle = Circle(float(column) + 0.5, float(row) + 0.5, math.sqrt(weights.sum() / math.pi))
    rows, columns = np.arange(weights.shape[0])[:, None], np.arange(weights.shape[1])
    if weights[np.hypot(rows - row, columns - column) <= circle.radius + 0.5].sum() < 0.95 * weights.sum():
        raise RelightError(f"{name} is not one disc. Make the whole sphere white, and nothing else.")
    return circle


def calibrate(frames: Iterable[tuple[str, Tensor]], circle: Circle) -> Calibration:
    """Measure each frame's light from its highlight on a chrome sphere.

    Args:
        frames: K pairs of a name and an image in linear light, (3, H, W).
        circle: Where the sphere lies in the images.

    Returns:
        The `names`, the unit `directions` in camera space, (K, 3), and the `intensities`, (K,), whose mean is 1.
        `clipped` names the frames whose highlight is clipped, so that their intensity is too low.

    Example:
        >>> import torch
        >>> from relightlab.capture import Circle, calibrate
        >>> image = torch.zeros(3, 64, 64)
        >>> image[:, 31:33, 31:33] = 0.5  # a highlight in the middle, so the light is at the camera
        >>> calibrate([("front", image)], Circle(32, 32, 30)).directions
        tensor([[0., 0., 1.]])
    """
    names, directions, energies, clipped = [], [], [], []
    for name, image in frames:
        direction, energy, is_clipped = _measure_highlight(name, image, circle)
        names.append(name)
        directions.append(direction)
        energies.append(energy)
        clipped += [name] * is_clipped
    intensities = torch.tensor(energies)
    return Calibration(names, torch.tensor(directions), intensities / intensities.mean(), clipped)


def calibrate_folder(folder: Path, sphere: Circle | Path | None, encoding: Encoding = "auto") -> Calibration:
    """Calibrate a folder's frames in natural order. `sphere` is a circle, a mask, or None for the folder's mask."""
    images, roles = image_files(list_folder(folder)), Manifest()
    masks, ambient, full = (match_pattern(images, one) for one in (roles.mask, roles.ambient, roles.full))
    if sphere is None:
        if len(masks) != 1:
            raise RelightError(
                f"{folder} has {len(masks)} masks ({roles.mask}). Place the sphere with --mask FILE or "
                "--circle X,Y,RADIUS."
            )
        sphere = masks[0]
    mask = [sphere] if isinstance(sphere, Path) else []
    others = {path.resolve() for path in (*masks, *ambient, *full, *mask)}
    paths = [path for path in images if path.resolve() not in others]
    if not paths:
        raise RelightError(f"{folder} holds no frames. Give the folder of the chrome sphere's images.")
    reference = [*mask, *paths][0]
    orientation = Orientation(paths)
    first = (
        orientation.aligned(read_mask(reference), reference)
        if mask
        else orientation.read(reference, encoding)
    )

    def frames() -> Iterator[tuple[str, Tensor]]:
        with progress("Finding highlights", len(paths)) as advance:
            for path in paths:
                image = orientation.read(path, encoding)
                if image.shape[1:] != first.shape[1:]:
                    raise RelightError(
                        f"{path} and {reference} differ in size. Remove the one that is astray."
                    )
                yield path.name, image
                advance()

    return calibrate(frames(), circle_of(first, str(sphere)) if isinstance(sphere, Path) else sphere)


def _measure_highlight(name: str, image: Tensor, circle: Circle) -> tuple[list[float], float, bool]:
    top, left = (max(0, int(centre - circle.radius)) for centre in (circle.y, circle.x))
    side = int(2 * circle.radius) + 3
    image = image[:, top : top + side, left : left + side]
    grey = luminance(image).double().numpy()
    rows, columns = np.indices(grey.shape)
    x, y = (columns + left + 0.5 - circle.x) / circle.radius, (circle.y - rows - top - 0.5) / circle.radius
    inside = np.hypot(x, y) <= 1 + 0.7 / circle.radius
    if not inside.any():
        raise RelightError(f"The sphere lies outside {name}. Correct its circle.")
    background = np.median(grey[inside])
    if grey[inside].max() <= _MIN_CONTRAST * background:
        raise RelightError(f"{name} has no highlight on the sphere. Remove the frame, or correct the circle.")
    light = np.where(inside, grey - background, 0).clip(min=0)
    # The blob with the most light, not the brightest pixel, which may be a hot one or a second reflection.
    blobs, count = scipy.ndimage.label(light >= _BLOB_LEVEL * light.max(), np.ones((3, 3)))
    core = blobs == 1 + np.argmax(scipy.ndimage.sum_labels(light, blobs, range(1, count + 1)))
    highlight = light * scipy.ndimage.binary_dilation(core, np.ones((3, 3)), iterations=2)
    energy = highlight.sum()
    across, up = float((highlight * x).sum() / energy), float((highlight * y).sum() / energy)
    towards = math.sqrt(max(0.0, 1 - across**2 - up**2))
    peak = float(image[:, torch.from_numpy(core)].max())
    direction = [2 * towards * across, 2 * towards * up, 2 * towards**2 - 1]
    return direction, float(energy), 0.995 <= peak <= 1.00001
