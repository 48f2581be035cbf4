"""Finding a face at any roll with MTCNN, and aligning it by five points.

Places are complex numbers, x + iy with y downward. A square is its centre and its upper edge, whose length is its
side and whose angle is its roll; a batch of squares is (N, 2).
"""

import cmath
import math

import torch
from torch import Tensor
from torch.nn import functional as F

from relightlab import Encoder, Face, FaceDetector
from relightlab.data import Box
from relightlab.nn import resample
from relightlab_photos import networks

#: The eyes, the nose and the mouth's corners in a face's box. Stored runs give their framing in terms of this box.
_TEMPLATE = torch.tensor([-0.197 - 0.133j, 0.197 - 0.133j, 0.084j, -0.182 + 0.273j, 0.182 + 0.273j])
#: The turns of the image that are searched, group by group. The networks see a face within about 25° of each.
_ROLLS = ((0,), (40, -40), (85, -85, 130, -130, 180))
#: Test-time augmentation: the squares in which a face is looked at again. Every second one is mirrored.
_AUGMENTATIONS = torch.tensor(
    [[0, cmath.rect(side, turn)] for side, turn in ((1.05, 0.25), (1.05, -0.25), (1.2, -0.25), (1.2, 0.25))]
)
#: A face has at least this mean logit over those squares, and its points scatter by at most this share of its side.
#: In what only resembles a face, or in one that is upside down, the points turn with the square.
_SURE, _SCATTER = 2.2, 0.04
#: The most candidates that go on from each network.
_PROPOSED, _REFINED, _MARKED = 96, 12, 4
_SIZES_AT_ONCE = 5
#: For each group of rolls, the smallest face that `find` looks for: as a share of the image's longer side,
#: and of the largest face. Small faces cost the most to search for, and are seldom rolled.
_OF_IMAGE, _OF_LARGEST = (1 / 128, 1 / 48, 1 / 24), (1 / 6, 1 / 3, 1 / 2)


class Mtcnn(FaceDetector):
    """MTCNN (Zhang et al. 2016) at eight rolls. The eyes, the nose and the mouth's corners give the bounding box."""

    name = "mtcnn"

    @classmethod
    def preference(cls, encoder: Encoder | None) -> int:
        return 1

    def find(self, image: Tensor, smallest: float | None) -> list[Face]:
        return self.find_near(image, smallest, _ROLLS)

    @torch.no_grad()
    def find_near(
        self, image: Tensor, smallest: float | None, rolls: tuple[tuple[int, ...], ...]
    ) -> list[Face]:
        """Large faces are looked for first, and then none that is under a sixth of the largest."""
        pyramid, sides = _Pyramid(image), _sides(image, smallest)
        faces: list[Face] = []
        for first in range(0, len(sides), _SIZES_AT_ONCE):
            for turns, of_image, of_largest in zip(rolls, _OF_IMAGE, _OF_LARGEST, strict=False):
                least = max(
                    [of_image * max(image.shape[1:]), *(of_largest * face.box.side for face in faces)]
                )
                if some := [side for side in sides[first : first + _SIZES_AT_ONCE] if side > least / 1.4]:
                    faces = _with_more(faces, pyramid, *_all_proposals(pyramid, some, turns))
        return faces

    @torch.no_grad()
    def find_largest(
        self, image: Tensor, smallest: float | None, rolls: tuple[tuple[int, ...], ...] = _ROLLS
    ) -> Face | None:
        pyramid, sides = _Pyramid(image), _sides(image, smallest)
        for first in range(0, len(sides), _SIZES_AT_ONCE):
            for turns in rolls:
                proposals = _all_proposals(pyramid, sides[first : first + _SIZES_AT_ONCE], turns)
                squares = _candidates(pyramid, *proposals)
                if sightings := [seen for square in squares if (seen := _settle(pyramid, square, _SURE))]:
                    return _right_way_up(pyramid, *max(sightings, key=lambda seen: float(seen[0][1].abs())))
        return None

    @torch.no_grad()
    def follow(self, image: Tensor, face: Face) -> Face | None:
        square = torch.tensor([complex(*face.box.centre), face.edge])
        seen = _settle(_Pyramid(image), square, 0)
        return _as_face(seen[0]) if seen else None

    def align(self, image: Tensor, box: Box) -> Face:
        """A face that needed a bounding box is hard to see, so a slight roll is taken for the points' error."""
        starts = (Box.around(*box.centre, k * box.side, k * box.side) for k in (0.85, 1, 1.1, 1.2, 1.3))
        seen = [
            (*face.box.centre, face.box.side, face.roll)
            for start in starts
            if (face := self.follow(image, Face(start)))
            and math.dist(face.box.centre, box.centre) < 0.3 * box.side
            and 0.6 < face.box.side / box.side < 1.5
        ]
        if not seen:
            return Face(box)
        x, y, side, roll = torch.tensor(seen).median(0)[0].tolist()
        return Face(Box.around(x, y, side, side), roll if abs(roll) > 12 else 0.0)


class _Pyramid:
    """An image at every power of two, from which squares of any size and roll are sampled without aliasing."""

    def __init__(self, image: Tensor) -> None:
        self.size = complex(image.shape[2], image.shape[1])
        self._levels = [image[None]]
        self._last = max(0, min(image.shape[1:]).bit_length() - 4)  # the first with under 16 pixels

    def _level(self, level: int) -> Tensor:
        while len(self._levels) <= level:
            height, width = (side // 2 for side in self._levels[-1].shape[2:])
            even = self._levels[-1][..., : 2 * height, : 2 * width]
            self._levels.append(resample(even, (height, width), "area"))
        return self._levels[level]

    def sample(self, squares: Tensor, rows: int, columns: int) -> Tensor:
        """(N, 3, rows, columns), each exposed and encoded as a camera would. A square's side spans the columns."""
        y, x = ((torch.arange(count) - (count - 1) / 2) / columns for count in (rows, columns))
        places = squares[:, 0, None, None] + squares[:, 1, None, None] * (x + 1j * y[:, None])
        levels = (1.4 * squares[:, 1].abs() / columns).log2().clamp(0, self._last).long()
        patches = torch.empty(len(squares), 3, rows, columns)
        for level in levels.unique().tolist():
            image, chosen = self._level(level), levels == level
            grid = (
                torch.view_as_real(places[chosen]) / torch.tensor(image.shape[:1:-1]) * 2 ** (1 - level) - 1
            )
            sampled = F.grid_sample(
                image, grid.flatten(0, 1)[None], padding_mode="border", align_corners=False
            )
            patches[chosen] = sampled[0].unflatten(1, (-1, rows)).transpose(0, 1)
        patches = patches.clamp_(min=0).pow_(1 / 2.2)
        middle = patches[..., rows // 4 : -(rows // 4), columns // 4 : -(columns // 4)]
        bright = middle.mean((1, 2, 3), keepdim=True) + middle.std((1, 2, 3), keepdim=True)
        return patches.mul_(0.7 / (bright + 0.01)).clamp_(max=1)


def _sides(image: Tensor, smallest: float | None) -> list[float]:
    """The sizes of face that are searched for, the largest first."""
    short, long = min(image.shape[1:]), max(image.shape[1:])
    smallest = smallest or max(min(48, short / 4), long / 128, 12)
    return [1.1 * short * 0.5 ** (step / 2) for step in range(int(2 * math.log2(short / smallest) + 2))]


def _with_more(faces: list[Face], pyramid: _Pyramid, logits: Tensor, squares: Tensor) -> list[Face]:
    """`faces` and the others among these proposals. Each round takes a few, from those beside the known ones."""
    faces, known = list(faces), -1
    while len(faces) > known:
        known, free = len(faces), _is_beside(squares, faces)
        for square in _candidates(pyramid, logits[free], squares[free]):
            seen = _settle(pyramid, square, _SURE) if _is_beside(square, faces) else None
            if seen and _is_beside(seen[0], faces):
                faces.append(_right_way_up(pyramid, *seen))
    return faces


def _is_beside(squares: Tensor, faces: list[Face]) -> Tensor:
    """For (..., 2): whether no face has its centre in the square, nor the square's centre in itself."""
    centres = torch.tensor([complex(*face.box.centre) for face in faces])
    sides = torch.tensor([face.box.side for face in faces]).maximum(squares[..., 1:].abs())
    return ((squares[..., :1] - centres).abs() > 0.5 * sides).all(-1)


def _right_way_up(pyramid: _Pyramid, square: Tensor, logit: float) -> Face:
    """A face that is upside down can pass for an upright one, but is clearer the right way up."""
    flipped = _settle(pyramid, square * torch.tensor([1, -1]), logit)
    return _as_face(flipped[0] if flipped else square)


def _all_proposals(pyramid: _Pyramid, sides: list[float], turns: tuple[int, ...]) -> list[Tensor]:
    """The logits and squares of P-Net's faces of about these sides, with these rolls."""
    found = (_proposals(pyramid, side, turn) for side in sides for turn in turns)
    return [torch.cat(part) for part in zip(*found, strict=True)]


def _candidates(pyramid: _Pyramid, logits: Tensor, squares: Tensor) -> Tensor:
    """The boxes of those proposals that the other two networks take for faces as well."""
    if not len(squares := _best(squares, logits, _PROPOSED, apart=0.15)):
        return squares
    verdicts = networks.refine(pyramid.sample(squares, 24, 24))
    squares = _within(squares, verdicts.centres, verdicts.sides)
    if not len(squares := _best(squares, verdicts.logits + 1, _REFINED, apart=0.2)):
        return squares
    logits, points = networks.mark(pyramid.sample(squares, 48, 48))
    return _best(_aligned(squares[:, :1] + squares[:, 1:] * points), logits, _MARKED, apart=0.3)


def _proposals(pyramid: _Pyramid, side: float, turn: int) -> tuple[Tensor, Tensor]:
    """The logits and squares of P-Net's faces, in the image turned and shrunk until such a one has 12 pixels."""
    pixel, size = cmath.rect(side / 12, -math.radians(turn)), pyramid.size
    diagonals = torch.view_as_real(torch.tensor([size, size.conjugate()]) / pixel)
    # With a margin, since a tight crop's face is larger than the image.
    columns, rows = (diagonals.abs().amax(0) + 4).clamp(min=12).long().tolist()
    image = pyramid.sample(torch.tensor([[size / 2, pixel * columns]]), rows, columns)
    logits, centres, sides = (each[0] for each in networks.propose(image))
    y, x = hits = (logits > 0).nonzero(as_tuple=True)
    places = size / 2 + pixel * (2 * x + 6 - columns / 2 + 1j * (2 * y + 6 - rows / 2))
    patches = torch.stack([places, torch.full_like(places, 12 * pixel)], dim=1)
    return logits[hits], _within(patches, centres[hits], sides[hits])


def _settle(pyramid: _Pyramid, square: Tensor, sure: float) -> tuple[Tensor, float] | None:
    """The box, aligned twice by the mean points of its augmentations, and its logit. None if no face."""
    for least in (min(sure, _SURE) - 3, sure):
        squares = _within(square[None], *_AUGMENTATIONS.T)
        patches = pyramid.sample(squares, 48, 48)
        patches[1::2] = patches[1::2].flip(3)
        logits, points = networks.mark(patches)
        if not logits.mean() >= least:
            return None
        points[1::2] = -points[1::2, [1, 0, 2, 4, 3]].conj()
        points = squares[:, :1] + squares[:, 1:] * points
        square = _aligned(points.mean(0))
    is_steady = (points - points.mean(0)).abs().mean() <= _SCATTER * square[1].abs()
    return (square, float(logits.mean())) if is_steady else None


def _as_face(square: Tensor) -> Face:
    centre, edge = square.tolist()
    return Face(Box.around(centre.real, centre.imag, abs(edge), abs(edge)), -math.degrees(cmath.phase(edge)))


def _aligned(points: Tensor) -> Tensor:
    """(..., 5) → (..., 2): the square in which the template lies nearest to the points, by least squares."""
    template = _TEMPLATE - _TEMPLATE.mean()
    edge = (points * template.conj()).sum(-1) / template.abs().square().sum()
    return torch.stack([points.mean(-1) - edge * _TEMPLATE.mean(), edge], dim=-1)


def _within(squares: Tensor, centres: Tensor, edges: Tensor) -> Tensor:
    """The squares that are given relative to `squares`."""
    return torch.stack([squares[:, 0] + squares[:, 1] * centres, squares[:, 1] * edges], dim=1)


def _best(squares: Tensor, logits: Tensor, count: int, apart: float) -> Tensor:
    """At most `count` squares with a positive logit, none of them within `apart` sides of a better one."""
    order = logits.argsort(descending=True)[: min(8 * count, int((logits > 0).sum()))]
    squares = squares[order]
    coordinates = torch.view_as_real(squares).flatten(1)
    near = torch.cdist(coordinates, coordinates) < apart * squares[:, 1:].abs()
    return squares[~near.triu(1).any(0)][:count]
