"""The light of a portrait, to be put on another."""

from collections.abc import Sequence

import torch

from relightlab.data.faces import align_face
from relightlab.distributed import choose_device
from relightlab.imaging.images import Encoding
from relightlab.photos.crops import FaceCrop
from relightlab.photos.inputs import Picture, Place, face_index, name_of, read_shot
from relightlab.photos.matte import pretrained
from relightlab.photos.person import rolled
from relightlab.physics import Lighting
from relightlab.physics.lamps import fewer_lamps


@torch.no_grad()
def light_of(
    photo: Picture,
    *,
    box: Place | Sequence[Place] | None = None,
    face: int | None = None,
    encoding: Encoding = "auto",
    device: str = "cpu",
) -> Lighting:
    """The lamps that light a portrait's largest face, in the picture's frame. Together they are as strong as one."""
    shot = read_shot(photo, box, encoding=encoding)
    index = max(range(len(shot.faces)), key=lambda index: shot.faces[index].box.side)
    index = index if face is None else face_index(face, len(shot.faces), name_of(photo))
    found = align_face(shot.photo, shot.faces[index].box) if shot.drawn[index] else shot.faces[index]
    crop = FaceCrop(pretrained(choose_device(device)), shot.photo, found, torch.ones(1, 1, 1), None)
    light = fewer_lamps(crop.light, 8)
    return Lighting(rolled(light.directions, found.roll), light.weights)
