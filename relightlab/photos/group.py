"""Which pixels of a photo are people, and whose they are."""

import torch
from torch import Tensor

from relightlab.data.faces import Face, face_colour
from relightlab.imaging.window import Box, Window, whole
from relightlab.photos.detail import smoothstep
from relightlab.photos.matte import Guide, Outline

#: The scene's cells across the smallest face, and along the photo: as they are wanted, and where that is too coarse.
_FACE_CELLS, _PHOTO_CELLS = (72, 40), (256, 768)


def scene_for(faces: list[Face], picture: tuple[int, int], previous: Window | None) -> Window:
    """The grid on which mattes are made. A video keeps the last frame's for as long as that will do."""
    side, length = min(face.box.side for face in faces), max(picture)
    scale = max(min(face / side, most / length) for face, most in zip(_FACE_CELLS, _PHOTO_CELLS, strict=True))
    scene = whole(picture, scale)
    if previous and previous.picture == picture and abs(previous.size[0] / scene.size[0] - 1) < 0.2:
        return previous
    return scene


class Group:
    """The mattes of a photo's people: from their `outlines`, or else from a user's `mask` (1, H, W) of them all.

    Only the person of index `chosen` is relit, unless that is None.
    """

    def __init__(
        self,
        photo: Tensor,
        scene: Window,
        faces: list[Face],
        outlines: list[Outline],
        mask: Tensor | None,
        chosen: int | None,
    ) -> None:
        self.scene, self._mask = scene, mask
        #: The photo on the scene's grid.
        self.small = scene.cut(photo)
        mattes = [outline.window.onto(outline.values, scene.size) for outline in outlines]
        #: For each person, (1, h, w): their share of each cell. The shares sum to 1.
        self.shares = _shares(faces, mattes, scene) if len(faces) > 1 else torch.ones(1, 1, *scene.size)
        is_split = chosen is not None and len(faces) > 1
        self._guide = Guide(self.small, scene) if mask is None or is_split else None
        self._chosen = self._guide.fit(self.shares[chosen]) if self._guide and is_split else None
        if mask is None:
            assert self._guide is not None
            # Where two people touch, each one's matte is a half, and their maximum would leave a seam.
            self._everyone = self._guide.fit(torch.stack(mattes).pow_(3).sum(0).pow_(1 / 3).clamp_(max=1))
            #: (1, h, w): 1 on all the people.
            self.matte = self._guide.small(self._everyone)
        else:
            self.matte = scene.cut(mask)
        # A user's mask may leave people out.
        held = [i for i, face in enumerate(faces) if face_colour(self.matte, _on(scene, face.box)) > 0.25]
        everyone = held if mask is not None and held else list(range(len(faces)))
        #: The indices of those who are relit.
        self.relit = everyone if chosen is None else [chosen]

    def mask_of(self, index: int) -> Tensor:
        """One person's matte, of the whole photo at some resolution."""
        if self._mask is not None and len(self.shares) == 1:
            return self._mask
        return self.matte * self.shares[index]

    def band(self, pixels: Tensor, rows: slice) -> tuple[Tensor, Tensor]:
        """For the photo's `pixels` in these rows: the matte of those who are relit, and that of everyone."""
        if self._mask is None:
            assert self._guide is not None
            everyone = self._guide.band(self._everyone, pixels, rows)
        else:
            everyone = self._mask[:, rows]
        if self._guide is None or self._chosen is None:
            return everyone, everyone
        return everyone * self._guide.band(self._chosen, pixels, rows), everyone


def _on(scene: Window, box: Box) -> Box:
    return box.scaled(scene.size[1] / scene.picture[1], scene.size[0] / scene.picture[0])


def _shares(faces: list[Face], mattes: list[Tensor], scene: Window) -> Tensor:
    """(N, 1, h, w). A cell goes to the face that it shows, or else to the nearest body whose matte holds it."""
    claims = []
    for index, face in enumerate(faces):
        x, y = _from_face(face, scene)
        on_face = smoothstep(torch.hypot(x / 0.5, y / 0.65), 1.3, 0.9)
        claim = 8 * (on_face - x.square() - torch.where(y > 0, 0.35 * y, y).square())[None]
        claims.append(claim + 3 * (mattes[index] + 0.01).log() if mattes else claim)
    return torch.stack(claims).softmax(0)


def _from_face(face: Face, scene: Window) -> Tensor:
    """(2, h, w): how far each cell lies to the face's right and below it, in its sides, as the face is rolled."""
    x, y = scene.places()
    turn = torch.polar(torch.tensor(1 / face.box.side), torch.tensor(float(face.roll)).deg2rad())
    return torch.view_as_real((x + 1j * y - complex(*face.box.centre)) * turn).movedim(2, 0)
