"""Faces through a video. Each box is locked onto its face's pixels, and the detector only keeps it from drifting."""

import cmath
import math
from collections import deque

import torch
from torch import Tensor

from relightlab.data.faces import ANY_ROLL, Face, FaceDetector, shipped_detector
from relightlab.imaging.window import Box, whole
from relightlab.nn import gaussian_blur
from relightlab.physics import luminance

#: How far the detector may differ in x and y, side and roll before the box goes along: in face sides, and degrees.
_SLACK, _ROLL_SLACK = (0.04, 0.04, 0.08), 4
#: The detector looks at a face on every so many frames, and for new faces on every so many.
_CHECK_EVERY, _SEARCH_EVERY = 5, 20
#: A face that the detector has not seen for so many frames is given up, though its pixels can be followed.
_PATIENCE = 50
#: The cells across a face's patch, and the mean difference of two patches that no longer show the same.
_CELLS, _UNLIKE = 32, 0.06
#: A frame's thumbnail has so many cells along it, and one has changed if it differs by so much.
_THUMBNAIL, _CHANGED = 64, 0.1


class FaceTracker:
    """`face` picks one face of each shot, counted from 1 and from the left, and stays with that person."""

    def __init__(self, face: int | None = None, detector: FaceDetector | None = None) -> None:
        self._detector = detector or shipped_detector()
        self._number, self._tracks = face, list[_Track]()
        self._chosen: _Track | None = None
        self._thumbnail: Tensor | None = None
        self._changes, self._since_search = deque([0, 0], maxlen=4), 0
        #: The number of frames that had no face to relight.
        self.misses = 0
        #: The most faces that a frame has shown.
        self.most = 0

    def __call__(self, frame: Tensor) -> tuple[list[Face], int | None]:
        """The faces from left to right, and the number of the picked one. No faces if that one is not there."""
        grey, known = luminance(frame)[None], len(self._tracks)
        is_sudden = self._is_sudden(grey)
        self._tracks = [
            track for track in self._tracks if track.follow(self._detector, frame, grey, is_sudden)
        ]
        self._tracks = [
            track
            for index, track in enumerate(self._tracks)
            if not any(track.face.overlaps(other.face) for other in self._tracks[:index])
        ]
        self._since_search += 1
        is_lost, new = len(self._tracks) < known, []
        if is_sudden or is_lost or self._since_search >= (_SEARCH_EVERY if known else _CHECK_EVERY):
            smallest = max(min(32, min(frame.shape[1:]) / 4), max(frame.shape) / 48)
            # Nobody is taken to lie on their side next to someone who is upright.
            is_upright = self._tracks and all(abs(track.face.roll) < 45 for track in self._tracks)
            found = self._detector.find_near(frame, smallest, ANY_ROLL[:2] if is_upright else ANY_ROLL)
            new = [
                _Track(face, grey) for face in found if not any(face.overlaps(t.face) for t in self._tracks)
            ]
            self._since_search = 0
        self._tracks = sorted(self._tracks + new, key=lambda track: track.face.box.centre)
        faces, number = [track.face for track in self._tracks], None
        if self._number is not None:
            if self._chosen not in self._tracks:
                self._chosen = next(
                    (t for t in self._tracks[self._number - 1 : self._number] if t in new), None
                )
            faces, number = (faces, self._tracks.index(self._chosen) + 1) if self._chosen else ([], None)
        self.misses, self.most = self.misses + (not faces), max(self.most, len(self._tracks))
        return faces, number

    def _is_sudden(self, grey: Tensor) -> bool:
        """Whether much more has changed than in the frames before, as at a cut, or where a small face appears."""
        size = grey.shape[1], grey.shape[2]
        before, self._thumbnail = self._thumbnail, whole(size, _THUMBNAIL / max(size)).cut(grey).sqrt_()
        if before is None:
            return True
        change = int(((self._thumbnail - before).abs() > _CHANGED).sum())
        usual = sorted(self._changes)[-2]  # so that a cut does not hide the next
        self._changes.append(change)
        return change > 3 * usual + 6


class _Track:
    def __init__(self, face: Face, grey: Tensor) -> None:
        self.face, self._patch = face, face_patch(grey, face)
        self._unseen, self._pull = 0, torch.zeros(4)

    def follow(self, detector: FaceDetector, frame: Tensor, grey: Tensor, is_sudden: bool) -> bool:
        """Move on to the next frame, and say whether the face is still there."""
        locked = _registered(grey, self.face, self._patch)
        face, self._unseen = locked or self.face, self._unseen + 1
        if locked is None or self._unseen >= _CHECK_EVERY:
            if seen := detector.follow(frame, face):
                face, self._unseen = face if locked else seen, 0
                self._pull = _beyond_slack(seen, face) / _CHECK_EVERY
            elif locked is None:
                # It may be blurred or partly covered for a moment. After a cut it is gone.
                is_gone = is_sudden or _mismatch(face_patch(grey, face), self._patch) > 2 * _UNLIKE
                self._unseen += _PATIENCE if is_gone else _PATIENCE // 10
        if self._unseen < _CHECK_EVERY:
            face = _face(_state(face) + self._pull)
        x, y = face.box.centre
        if self._unseen > _PATIENCE or not (0 < x < grey.shape[2] and 0 < y < grey.shape[1]):
            return False
        self.face, self._patch = face, face_patch(grey, face)
        return True


def is_same_face(face: Face, patch: Tensor, last: Face, last_patch: Tensor) -> bool:
    """Whether a face is the last frame's, and not another's after a cut."""
    return face.overlaps(last) and _mismatch(patch, last_patch) < 2 * _UNLIKE


def _registered(grey: Tensor, face: Face, template: Tensor) -> Face | None:
    """The face moved, scaled and rolled until its patch is the `template` (Lucas and Kanade 1981), or else None."""
    down, across = torch.gradient(template, spacing=1 / _CELLS)
    y, x = torch.meshgrid(*[(torch.arange(_CELLS) + 0.5) / _CELLS - 0.5] * 2, indexing="ij")
    # The last column takes up a change of brightness.
    slopes = torch.stack([across, down, across * x + down * y, down * x - across * y, template]).flatten(1)
    solver = torch.linalg.solve(slopes @ slopes.T + 1e-4 * torch.eye(5), slopes)
    centre, edge = complex(*face.box.centre), face.edge
    for _ in range(6):
        patch = face_patch(grey, face)
        right, below, wider, turn, _ = (solver @ (patch - template).flatten()).clamp(-0.1, 0.1).tolist()
        centre, edge = centre - edge * complex(right, below), edge * (1 - complex(wider, turn))
        face = _face(torch.tensor([centre.real, centre.imag, abs(edge), -math.degrees(cmath.phase(edge))]))
        if not (0 < centre.real < grey.shape[2] and 0 < centre.imag < grey.shape[1]):
            return None
        if math.hypot(right, below, wider, turn) < 0.004:
            break
    return face if _mismatch(patch, template) < _UNLIKE else None


def face_patch(image: Tensor, face: Face) -> Tensor:
    """(h, w): the face upright, soft, and in the square root of its brightness."""
    window = face.window(image, (0, 0, 1), (_CELLS, _CELLS))
    return gaussian_blur(window.cut(image).mean(0, keepdim=True).sqrt_(), 1.0)[0]


def _mismatch(patch: Tensor, other: Tensor) -> float:
    return float((patch - other).abs().mean() / (other.mean() + 0.02))


def _beyond_slack(seen: Face, held: Face) -> Tensor:
    gap = _state(seen) - _state(held)
    gap[3] = (gap[3] + 180) % 360 - 180
    slack = torch.tensor([*(share * held.box.side for share in _SLACK), _ROLL_SLACK])
    return gap - gap.clamp(-slack, slack)


def _state(face: Face) -> Tensor:
    return torch.tensor([*face.box.centre, face.box.side, face.roll])


def _face(state: Tensor) -> Face:
    x, y, side, roll = state.tolist()
    return Face(Box.around(x, y, side, side), roll)
