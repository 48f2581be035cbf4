"""The relit photo from its parts, one band of rows at a time, which keeps a large one within the CPU's cache.

result = photo · (bodies' change of light + backdrop's + 1 where it stays) + Σ faces, each under its share of a pixel.
"""

from collections.abc import Iterator
from functools import cached_property
from types import EllipsisType
from typing import NamedTuple

import torch
from torch import Tensor

from relightlab.imaging.window import whole
from relightlab.photos.backdrop import Backdrop
from relightlab.photos.body import Bodies, backdrop_shading
from relightlab.photos.group import Group
from relightlab.photos.inputs import together
from relightlab.photos.person import Person
from relightlab.physics import Lighting

_PIXELS_AT_ONCE = 2**19
#: What no light changes is kept for a photo of up to so many pixels, and made anew for a larger one.
_MOST_KEPT = 2**22
#: Light on the bodies is smooth, and needs a grid of only this share of the mattes' cells.
_COARSER = 1 / 3


class NewLight(NamedTuple):
    lighting: Lighting
    even: float
    renders: dict[int, Tensor]  # for each person
    correction: Tensor  # (3, 1, 1), of the people's exposure and colour
    strength: float
    behind: Tensor | Backdrop  # the gain on the photo's backdrop, or another one


class _Face(NamedTuple):
    person: int
    rows: slice  # of the photo
    place: tuple[EllipsisType, slice, slice]  # in the band
    weights: Tensor


class _Band(NamedTuple):
    """With the shares (1, rows, W) of those who are relit, of everyone, and of the first outside the face crops."""

    rows: slice
    pixels: Tensor
    relit: Tensor
    everyone: Tensor
    bodies: Tensor
    faces: list[_Face]


class Compositor:
    """`people` are those of the `group` who are relit, and `before` the same in a video's last frame."""

    def __init__(
        self, photo: Tensor, group: Group, people: dict[int, Person], before: dict[int, Person]
    ) -> None:
        self.photo, self.group, self._people = photo, group, people
        scene = group.scene
        grid = whole(scene.picture, _COARSER * scene.size[0] / scene.picture[0])
        masks = [grid.cut(group.matte * group.shares[index]) for index in people]
        self._bodies = Bodies(masks, [person.face.box.side for person in people.values()], grid)
        own = together([person.light for person in people.values()])
        own = Lighting(own.directions, own.weights / len(people))
        #: (3, 1, 1): the backdrop's, under the photo's own light.
        self.room_shading = backdrop_shading(own)
        self._own_shading = self._bodies.own_shading(own)
        for index, person in people.items():
            person.prepare(photo, self._own_shading, group.shares[index], before.get(index))

    def mask(self) -> Tensor:
        return torch.cat([self.group.band(self.photo[:, rows].float(), rows)[0] for rows in self._rows()], 1)

    def picture(self, light: NewLight) -> Tensor:
        result = torch.empty(self.photo.shape)
        for rows, band in zip(self._rows(), self.bands(light), strict=True):
            result[:, rows] = band
        return result

    def bands(self, light: NewLight) -> Iterator[Tensor]:
        shading, gain = self._bodies.shading(light.lighting, light.even), light.strength * light.correction
        fields, known = {}, torch.zeros(())
        for index, person in self._people.items():
            field, near = person.fields(light.renders[index], shading)
            fields[index], known = field * gain.repeat(len(field) // 3, 1, 1), known + near
        change = gain * self._bodies.continued(known, shading / self._own_shading)
        for band in self._kept or map(self._band, self._rows()):
            yield self._joined(band, change, fields, light)

    def _joined(self, band: _Band, change: Tensor, fields: dict[int, Tensor], light: NewLight) -> Tensor:
        room = 1 - band.everyone
        result = self._bodies.grid.spread(change, band.rows).mul_(band.bodies)
        if band.relit is not band.everyone or light.strength < 1:
            result += band.everyone - light.strength * band.relit
        if isinstance(light.behind, Backdrop):
            result.mul_(band.pixels).addcmul_(light.behind.band(band.rows), room)
        else:
            result.addcmul_(light.behind, room).mul_(band.pixels)
        for face in band.faces:
            spread = self._people[face.person].transfer.window.spread(fields[face.person], face.rows)
            for field, weight in zip(spread.split(3), face.weights.split(3), strict=True):
                result[face.place].addcmul_(field, weight)
        return result.clamp_(min=0)

    def _rows(self) -> list[slice]:
        height, width = self.photo.shape[1:]
        step = max(1, _PIXELS_AT_ONCE // width)
        return [slice(top, min(top + step, height)) for top in range(0, height, step)]

    @cached_property
    def _kept(self) -> list[_Band]:
        return [self._band(rows) for rows in self._rows()] if self.photo[0].numel() <= _MOST_KEPT else []

    def _band(self, rows: slice) -> _Band:
        pixels = self.photo[:, rows].float()
        relit, everyone = self.group.band(pixels, rows)
        bodies, faces = relit.clone(), []
        for index, person in self._people.items():
            _, down, across = person.transfer.window.region
            shared = slice(max(rows.start, down.start), min(rows.stop, down.stop))
            if shared.start < shared.stop:
                place = (..., slice(shared.start - rows.start, shared.stop - rows.start), across)
                share, weights = person.weights(pixels[place], shared)
                bodies[place] -= share.mul_(relit[place])
                faces.append(_Face(index, shared, place, weights.mul_(share)))
        return _Band(rows, pixels, relit, everyone, bodies, faces)
