"""A face's box through a video, without the detector's jitter."""

import torch
from torch import Tensor

from relightlab.data.faces import SEARCH_SIDES, find_face, follow_face
from relightlab.imaging.window import Box

#: How far the centre's x and y and the side may seem to change, in face sides, before the box goes along.
_SLACK = torch.tensor([0.04, 0.04, 0.08])
_SMOOTHING = 0.4
#: A face that is this many sides away is another shot, so the box jumps.
_CUT = 0.6


class FaceTracker:
    """The box stands still while the face does, and is drawn after it on a short lead when it moves."""

    def __init__(self, face: Box) -> None:
        self._seen = self._held = _state(face)
        #: The number of frames in which no face was seen. They keep the last box.
        self.misses = 0

    def __call__(self, frame: Tensor) -> Box:
        face = follow_face(frame, _box(self._seen)) or find_face(frame, SEARCH_SIDES[:2])
        if face is None:
            self.misses += 1
        elif (_state(face) - self._seen).abs().max() > _CUT * self._seen[2]:
            self._seen = self._held = _state(face)
        else:
            self._seen = torch.lerp(self._seen, _state(face), _SMOOTHING)
            slack = _SLACK * self._held[2]
            self._held = self._held.clamp(self._seen - slack, self._seen + slack)
        return _box(self._held)


def _state(face: Box) -> Tensor:
    return torch.tensor([*face.centre, face.side])


def _box(state: Tensor) -> Box:
    x, y, side = state.tolist()
    return Box.around(x, y, side, side)
