"""What FaceOLAT's repository says of its light stage: the lights, their order, the colours and the cameras."""

import json
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from relightlab import RelightError
from relightlab.capture import read_numbers
from relightlab_datasets.metashape import Camera, read_cameras

_POSITIONS = "relighting/lights/light_pattern_metadata.json"
_ORDER = "relighting/lights/light_pattern_per_frame.json"
_COLOURS = "relighting/colorcalib.mat"
_CAMERAS = "calibration/cameras"
#: Millimetres from a camera's usual place, past which its calibration is wrong. Neighbours are further apart.
_ASTRAY = 200


class Rig:
    """Lengths are millimetres. Lights and cameras share a frame with y up, whose origin is on the floor."""

    def __init__(self, repository: Path) -> None:
        self.repository = repository
        self.files = [repository / name for name in (_POSITIONS, _ORDER, _COLOURS)]
        for path in (*self.files, repository / _CAMERAS):
            if not path.exists():
                raise RelightError(
                    f"{path} is missing. Set data.repository to a clone of github.com/prraoo/FaceOLAT."
                )
        #: (K, 3). Light 1 is the first row.
        self.lamps = _read_positions(self.files[0])
        #: Each light's OLAT frame, and the fully lit frames, in a clip that starts on time.
        self.lamp_frames, self.full_frames = _read_order(self.files[1], len(self.lamps))
        self._colours = _read_colours(self.files[2])
        places = defaultdict(list)
        for path in sorted((repository / _CAMERAS).glob("[0-9][0-9][0-9].xml")):
            for label, camera in read_cameras(path).items():
                places[label].append(camera.position)
        self._usual = {label: np.median(positions, axis=0) for label, positions in places.items()}

    def calibration(self, person: str) -> Path:
        return self.repository / _CAMERAS / f"{person}.xml"

    def cameras(self, person: str) -> dict[str, Camera]:
        """The cameras that stand where most people's files have them.

        They are fixed to the dome. But some files come from a failed alignment, and where a camera did not record, the
        later ones bear their neighbours' labels.
        """
        path = self.calibration(person)
        return {
            label: camera
            for label, camera in (read_cameras(path) if path.exists() else {}).items()
            if np.linalg.norm(camera.position - self._usual[label]) < _ASTRAY
        }

    def correct_colours(self, image: Tensor) -> Tensor:
        """(3, H, W) less the black level, times the colour matrix."""
        matrix, black = self._colours[:3, :3], self._colours[:3, 3, None, None]
        return torch.einsum("ij,jhw->ihw", matrix, image - black).clamp_(min=0)


def _read_positions(path: Path) -> np.ndarray:
    with _reading(path):
        lamps = np.asarray_chkfinite(json.loads(path.read_bytes())["light_positions"], dtype=float)
        if lamps.shape[1:] != (3,):
            raise ValueError("its light_positions are not three numbers each")
    return lamps


def _read_order(path: Path, count: int) -> tuple[list[int], list[int]]:
    with _reading(path):
        rows = sorted((int(lamp), int(frame)) for frame, lamp in json.loads(path.read_bytes()))
        full = [frame for lamp, frame in rows if lamp == 0]
        if sorted(frame for _, frame in rows) != list(range(len(rows))):
            raise ValueError("its frames do not count up from 0")
        if len(full) < 3 or [lamp for lamp, _ in rows[len(full) :]] != list(range(1, count + 1)):
            raise ValueError(f"it does not have each of the {count} lights once, between fully lit frames")
    return [frame for _, frame in rows[len(full) :]], full


def _read_colours(path: Path) -> Tensor:
    with _reading(path):
        return torch.from_numpy(np.asarray_chkfinite(read_numbers(path)).reshape(4, 4)).float()


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, TypeError, KeyError, OverflowError, RecursionError) as error:
        raise RelightError(f"{path} is not as FaceOLAT publishes it ({error}). Restore it.") from error
