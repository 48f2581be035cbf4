"""A face's box through a video, without the detector's jitter."""

import torch
from torch import Tensor

from relightlab.data.faces import Face, find_face, follow_face
from relightlab.imaging.window import Box

#: How far the centre's x and y, the side and the roll may seem to change before the box goes along: in face sides,
#: and the last in degrees.
_SLACK, _ROLL_SLACK = (0.04, 0.04, 0.08), 4
_SMOOTHING = 0.4
#: A face that is this many sides or degrees away is another shot, so the box jumps.
_CUT, _ROLL_CUT = 0.6, 45


class FaceTracker:
    """The box stands still while the face does, and is drawn after it on a short lead when it moves."""

    def __init__(self, face: Face) -> None:
        self._seen = self._held = _state(face)
        #: The number of frames in which no face was seen. They keep the last box.
        self.misses = 0

    def __call__(self, frame: Tensor) -> Face:
        last = _face(self._seen)
        face = follow_face(frame, last) or find_face(frame, smallest=last.box.side / 3)
        if face is None:
            self.misses += 1
            return _face(self._held)
        change = _state(face) - self._seen
        change[3] = (change[3] + 180) % 360 - 180
        if change[:3].abs().max() > _CUT * last.box.side or change[3].abs() > _ROLL_CUT:
            self._seen = self._held = _state(face)
        else:
            self._seen = self._seen + _SMOOTHING * change
            slack = torch.tensor([*(share * self._held[2] for share in _SLACK), _ROLL_SLACK])
            self._held = self._held.clamp(self._seen - slack, self._seen + slack)
        return _face(self._held)


def _state(face: Face) -> Tensor:
    return torch.tensor([*face.box.centre, face.box.side, face.roll])


def _face(state: Tensor) -> Face:
    x, y, side, roll = state.tolist()
    return Face(Box.around(x, y, side, side), roll)
