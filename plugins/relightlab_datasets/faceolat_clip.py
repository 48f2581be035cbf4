"""One camera's frames of one FaceOLAT take: their files, and which of them are fully lit."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import numpy as np
from torch import Tensor

from relightlab import RelightError
from relightlab.data import centre_crop, find_face, read_image
from relightlab_datasets.metashape import Camera

Encoding = Literal["linear", "srgb", "gamma2.2"]

#: How many frames early a clip may start. The rest of the time between two fully lit frames counts as late.
_EARLIEST = 2
#: Millimetres. No face's box is smaller.
_SMALLEST_FACE = 90


class Clip:
    """The folder CAMERA/TAKE. `full_frames` are the fully lit frames of a clip that starts on time."""

    def __init__(self, folder: Path, camera: Camera, full_frames: Sequence[int], encoding: Encoding) -> None:
        self.folder, self.camera, self.full_frames, self.encoding = folder, camera, full_frames, encoding
        pattern = re.compile(rf"{folder.name}\.(\d{{6}})\.(avif|exr)")
        found: dict[str, dict[int, os.DirEntry[str]]] = {"avif": {}, "exr": {}}
        try:
            for entry in os.scandir(folder):
                if match := pattern.fullmatch(entry.name):
                    found[match[2]][int(match[1])] = entry
            suffix = "exr" if found["exr"] and not found["avif"] else "avif"
            #: Each frame's bytes, by its number.
            self.sizes = {number: entry.stat().st_size for number, entry in sorted(found[suffix].items())}
        except OSError as error:
            raise self.error(f"{error.filename} cannot be read ({error.strerror}). Restore it") from error
        self._suffix = suffix
        if absent := [n for n in range(1, max([full_frames[-1], *self.sizes]) + 1) if not self.sizes.get(n)]:
            more = f", as are {len(absent) - 1} more" if absent[1:] else ""
            raise self.error(f"{self.path(absent[0])} is missing or empty{more}. Convert the take again")

    def error(self, problem: str) -> RelightError:
        return RelightError(f"{problem}, or leave it out with data.skip=[{self.folder.name}].")

    def path(self, number: int) -> Path:
        return self.folder / f"{self.folder.name}.{number:06}.{self._suffix}"

    def read(self, number: int) -> Tensor:
        """Linear (3, H, W), at the file's size. The authors' alignment halves that."""
        image = read_image(self.path(number), "srgb" if self.encoding == "srgb" else "linear")
        across, down = self.scale(image)
        if abs(across / down - 1) > 0.02:
            width, height = self.camera.size
            raise self.error(
                f"{self.path(number)} is {image.shape[2]}×{image.shape[1]}, but its camera was calibrated at "
                f"{width}×{height}. Convert the take without turning or cropping it"
            )
        return image.pow_(2.2) if self.encoding == "gamma2.2" else image

    def scale(self, image: Tensor) -> np.ndarray:
        """(2,): the image's pixels for each of the calibration's, across and down."""
        return np.array([image.shape[2], image.shape[1]]) / self.camera.size

    @property
    def key_frame(self) -> int:
        """The middle fully lit frame, to which the authors align the others."""
        return self.full_frames[len(self.full_frames) // 2]

    @property
    def delays(self) -> range:
        """Those that `find_delay` tries."""
        period = min(frame for frame in self.full_frames if frame > self.key_frame) - self.key_frame
        return range(-_EARLIEST, period - _EARLIEST)

    def find_delay(self) -> int:
        """By how many frames the lights come later than the table says, which differs from take to take.

        Of a run of frames as long as the fully lit ones are apart, exactly one is fully lit, and it is the brightest.
        """

        def brightness(delay: int) -> float:
            image = self.read(self.key_frame + delay)
            # The head covers the middle, where no light shines into the lens.
            return float(centre_crop(image, (image.shape[1] // 2, image.shape[2] // 2)).mean())

        return max(self.delays, key=brightness)

    def find_face(self, delay: int, near: np.ndarray) -> np.ndarray | None:
        """The centre of the face in the key frame, in the calibration's pixels. The head is about at `near`."""
        image = self.read(self.key_frame + delay)
        scale = self.scale(image)
        face = find_face(image, _SMALLEST_FACE * float((self.camera.magnification(near) * scale).mean()))
        return None if face is None else np.array(face.box.centre) / scale
