"""The measures of the photo pipeline. Each gives trials: what a photo became, and what it should have become."""

from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from relightlab.data.faces import Face, find_face
from relightlab.imaging.envmaps import REFERENCE_SIZE, envmap_lighting
from relightlab.imaging.images import linear_to_srgb
from relightlab.imaging.resample import cover
from relightlab.imaging.window import Box, rolled_window, upright
from relightlab.model import Model
from relightlab.photos.portrait import Portrait
from relightlab.physics import Lighting, direction

#: Degrees from the camera: of the lamps that light the photos, and the most for those that they are relit to.
_SOURCES, _FARTHEST_TARGET = {"soft": (0, 25), "side": (50, 75)}, 80
_PHOTOS, _TARGETS = 4, 6
#: The shares of the lamps in a mixed light.
_MIX = torch.tensor([0.6, 0.3, 0.1])
_SHADOW_LAMP = direction(-40, 20)


class Trial(NamedTuple):
    """Pictures are (3, h, w), as they are compared: `photo` and `result` have been given their gain."""

    measure: str
    photo: Tensor
    result: Tensor
    truth: Tensor
    #: What the unchanged photo is compared with.
    photo_truth: Tensor
    #: Weights (1, h, w).
    mask: Tensor | None
    is_srgb: bool


class Relighter:
    """Relights as the command does by default, and leaves a photo as it is if no face is found in it."""

    def __init__(self, model: Model) -> None:
        self.model = model
        #: For each photo that was searched, whether a face was found.
        self.found: list[bool] = []

    def __call__(
        self, photo: Tensor, lights: list[Tensor | Lighting], face: Face | Box | None = None
    ) -> list[Tensor]:
        if face is None:
            face = find_face(photo)
            self.found.append(face is not None)
        if face is None:
            return [photo] * len(lights)
        portrait = Portrait(self.model, photo, box=face)
        return [portrait.relight(light) for light in lights]


def lamp_trials(relight: Relighter, frames: Tensor, lights: Tensor, box: Box | None) -> Iterator[Trial]:
    """`soft` and `side`: one-light frames (K, 3, H, W) relit to other lamps (K, 3), against the true frames."""
    angles = _from_camera(lights)
    for measure, (least, most) in _SOURCES.items():
        for source in _spaced(((angles >= least) & (angles <= most)).nonzero()[:, 0], _PHOTOS):
            others = (angles <= _FARTHEST_TARGET) & (torch.arange(len(lights)) != source)
            targets = _spaced(others.nonzero()[:, 0].roll(source), _TARGETS)
            for target, result in zip(
                targets, relight(frames[source], list(lights[targets]), box), strict=True
            ):
                photo, result, truth = (
                    cover(each, (64, 64)) for each in (frames[source], result, frames[target])
                )
                photo, result = (
                    each * (each * truth).sum() / (each.square().sum() + 1e-9) for each in (photo, result)
                )
                yield Trial(measure, photo.clamp(0, 1), result.clamp(0, 1), truth, truth, None, False)


def even_trials(relight: Relighter, frames: Tensor, lights: Tensor, box: Box | None) -> Iterator[Trial]:
    """`even`: sums of frames relit to a uniform white environment, against the mean of all frames."""
    frames = frames / lights.norm(dim=1)[:, None, None, None]
    truth, white = _exposed(frames.mean(0)), envmap_lighting(torch.ones(3, *REFERENCE_SIZE))
    mask = _face_mask(truth, Face(box) if box else find_face(truth))
    near, generator = frames[_from_camera(lights) <= _FARTHEST_TARGET], torch.Generator().manual_seed(0)
    for _ in range(_PHOTOS if len(near) else 0):
        chosen = torch.randint(len(near), _MIX.shape, generator=generator)
        photo = _exposed(torch.einsum("k,kchw->chw", _MIX, near[chosen]))
        [result] = relight(photo, [white], box)
        (before, wanted), (after, _) = (_matched(each, truth, mask) for each in (photo, result))
        yield Trial("even", before, after, wanted, wanted, mask, True)


def shadow_trial(relight: Relighter, shadowed: Tensor, clear: Tensor) -> Trial:
    """`shadow`: two aligned photos of one moment, with and without an object's shadow, relit to one lamp."""
    mask = _face_mask(clear, find_face(clear))
    [relit_shadowed], [relit_clear] = (relight(photo, [_SHADOW_LAMP]) for photo in (shadowed, clear))
    photo, photo_truth = _matched(shadowed, clear, mask)
    return Trial("shadow", photo, *_matched(relit_shadowed, relit_clear, mask), photo_truth, mask, True)


def _from_camera(lights: Tensor) -> Tensor:
    """In whole degrees, so that a lamp at a limit counts."""
    return (lights[:, 2] / lights.norm(dim=1)).clamp(-1, 1).acos().rad2deg().round()


def _spaced(indices: Tensor, count: int) -> list[int]:
    count = min(count, len(indices))
    return [int(indices[(2 * step + 1) * len(indices) // (2 * count)]) for step in range(count)]


def _exposed(picture: Tensor) -> Tensor:
    return (0.9 * picture / (cover(picture, (128, 128)).quantile(0.99) + 1e-6)).clamp(0, 1)


def _face_mask(picture: Tensor, face: Face | None) -> Tensor:
    """(1, h, w) at 128 px: the face's oval, or everything if there is no face."""
    mask, extent = torch.ones_like(picture[:1]), (picture.shape[1], picture.shape[2])
    if face is not None:
        box = upright(face.box, face.roll, extent)
        window = rolled_window(box, (64, 64), extent, face.roll)
        (x, y), mask = window.places(), 0 * mask
        radius = torch.hypot((x - box.centre[0]) / 0.38, (y - box.centre[1]) / 0.48) / box.side
        mask[window.region] = window.paste((radius < 1).float()[None])
    return cover(mask, (128, 128))


def _matched(picture: Tensor, truth: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
    """Both in sRGB at 128 px, the picture after one gain per channel that is fitted under the mask."""
    picture, truth = cover(picture, (128, 128)), cover(truth, (128, 128))
    gain = (mask * picture * truth).sum((1, 2)) / ((mask * picture.square()).sum((1, 2)) + 1e-9)
    return linear_to_srgb((gain[:, None, None] * picture).clamp(0, 1)), linear_to_srgb(truth.clamp(0, 1))
