"""The measures of the photo pipeline. Each gives trials: what a photo became, and what it should have become."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from relightlab.config.schema import Choice
from relightlab.data.faces import Face, find_face
from relightlab.imaging.envmaps import REFERENCE_SIZE, envmap_lighting
from relightlab.imaging.images import linear_to_srgb
from relightlab.imaging.resample import cover
from relightlab.imaging.window import Box, rolled_window, upright
from relightlab.model import Model
from relightlab.photos.components import components_of
from relightlab.photos.portrait import Portrait
from relightlab.photos.scoring.control import ramp_model
from relightlab.physics import Lighting, direction

#: Degrees from the camera: of the lights that light the photos, and the most for those that they are relit to.
_SOURCES, _FARTHEST_TARGET = {"soft": (0, 25), "side": (50, 75)}, 80
_PHOTOS, _TARGETS = 4, 6
#: The shares of the lights in a mixed light.
_MIX = torch.tensor([0.6, 0.3, 0.1])
_SHADOW_LIGHT = direction(-40, 20)


class Trial(NamedTuple):
    """Images are (3, h, w), as they are compared: each of the `versions` has been given its gain."""

    measure: str
    #: The unchanged photo, the model's result and the control's.
    versions: Sequence[Tensor]
    #: The ground truth of each.
    truths: Sequence[Tensor]
    #: Weights (1, h, w).
    mask: Tensor | None
    is_srgb: bool


class Relighter:
    """Relights as the command does by default, with the model and with the control."""

    def __init__(self, model: Model) -> None:
        self.model, self.control = model, ramp_model(model.size)
        # Each Portrait points its components at its own model, so the control has instances of its own.
        self.control.photo = {
            kind: Choice(type(one), one.config, "") for kind, one in components_of(model)._asdict().items()
        }
        #: For each photo that was searched, whether a face was found.
        self.found: list[bool] = []

    def find(self, photo: Tensor) -> Face | None:
        face = components_of(self.model).detector.find_largest(photo, None)
        self.found.append(face is not None)
        return face

    def __call__(
        self, photo: Tensor, lights: list[Tensor | Lighting], face: Face | Box | None = None
    ) -> list[tuple[Tensor, Tensor, Tensor]]:
        """Return the photo, the model's result and the control's, for each light. Without a face, all are the photo."""
        if (face := face or self.find(photo)) is None:
            return [(photo, photo, photo)] * len(lights)
        portrait, control = self.portraits(photo, face)
        return [(photo, portrait.relight(light), control.relight(light)) for light in lights]

    def portraits(self, photo: Tensor, face: Face | Box) -> tuple[Portrait, Portrait]:
        """Open the photo with the model and with the control."""
        portrait = Portrait(self.model, photo, box=face)
        # The control is given the same face and alpha matte, so it runs no network.
        control = Portrait(self.control, photo, box=portrait.faces, mask=portrait.mask, background="relight")
        return portrait, control


def lamp_trials(relight: Relighter, frames: Tensor, lights: Tensor, box: Box | None) -> Iterator[Trial]:
    """`soft` and `side`: OLAT frames (K, 3, H, W) relit to other lights (K, 3), against the ground truth."""
    angles = _from_camera(lights)
    for measure, (least, most) in _SOURCES.items():
        for source in _spaced(((angles >= least) & (angles <= most)).nonzero()[:, 0], _PHOTOS):
            others = (angles <= _FARTHEST_TARGET) & (torch.arange(len(lights)) != source)
            targets = _spaced(others.nonzero()[:, 0].roll(source), _TARGETS)
            relit = relight(frames[source], list(lights[targets]), box)
            for target, versions in zip(targets, relit, strict=True):
                truth, *small = (cover(each, (64, 64)) for each in (frames[target], *versions))
                fitted = [each * (each * truth).sum() / (each.square().sum() + 1e-9) for each in small]
                yield Trial(measure, [each.clamp(0, 1) for each in fitted], [truth] * 3, None, False)


def even_trials(relight: Relighter, frames: Tensor, lights: Tensor, box: Box | None) -> Iterator[Trial]:
    """`even`: sums of frames relit to a uniform white environment, against the mean of all frames."""
    frames = frames / lights.norm(dim=1)[:, None, None, None]
    truth, white = _exposed(frames.mean(0)), envmap_lighting(torch.ones(3, *REFERENCE_SIZE))
    mask = _face_mask(truth, Face(box) if box else find_face(truth))
    near, generator = frames[_from_camera(lights) <= _FARTHEST_TARGET], torch.Generator().manual_seed(0)
    for _ in range(_PHOTOS if len(near) else 0):
        chosen = torch.randint(len(near), _MIX.shape, generator=generator)
        photo = _exposed(torch.einsum("k,kchw->chw", _MIX, near[chosen]))
        [versions] = relight(photo, [white], box)
        yield _matched_trial("even", versions, [truth] * 3, mask)


def shadow_trial(relight: Relighter, shadowed: Tensor, clear: Tensor) -> Trial:
    """`shadow`: two aligned photos of one moment, with and without an object's shadow, relit to one light."""
    mask = _face_mask(clear, find_face(clear))
    [versions], [truths] = (relight(photo, [_SHADOW_LIGHT]) for photo in (shadowed, clear))
    return _matched_trial("shadow", versions, truths, mask)


def _matched_trial(measure: str, versions: Sequence[Tensor], truths: Sequence[Tensor], mask: Tensor) -> Trial:
    matched, wanted = zip(
        *(_matched(*pair, mask) for pair in zip(versions, truths, strict=True)), strict=True
    )
    return Trial(measure, matched, wanted, mask, True)


def _from_camera(lights: Tensor) -> Tensor:
    """In whole degrees, so that a light at a limit counts."""
    return (lights[:, 2] / lights.norm(dim=1)).clamp(-1, 1).acos().rad2deg().round()


def _spaced(indices: Tensor, count: int) -> list[int]:
    count = min(count, len(indices))
    return [int(indices[(2 * step + 1) * len(indices) // (2 * count)]) for step in range(count)]


def _exposed(image: Tensor) -> Tensor:
    return (0.9 * image / (cover(image, (128, 128)).quantile(0.99) + 1e-6)).clamp(0, 1)


def _face_mask(image: Tensor, face: Face | None) -> Tensor:
    """(1, h, w) at 128 px: the face's oval, or everything if there is no face."""
    mask, extent = torch.ones_like(image[:1]), (image.shape[1], image.shape[2])
    if face is not None:
        box = upright(face.box, face.roll, extent)
        window = rolled_window(box, (64, 64), extent, face.roll)
        (x, y), mask = window.places(), 0 * mask
        radius = torch.hypot((x - box.centre[0]) / 0.38, (y - box.centre[1]) / 0.48) / box.side
        mask[window.region] = window.paste((radius < 1).float()[None])
    return cover(mask, (128, 128))


def _matched(image: Tensor, truth: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
    """Both in sRGB at 128 px, the image after one gain per channel that is fitted under the mask."""
    image, truth = cover(image, (128, 128)), cover(truth, (128, 128))
    gain = (mask * image * truth).sum((1, 2)) / ((mask * image.square()).sum((1, 2)) + 1e-9)
    return linear_to_srgb((gain[:, None, None] * image).clamp(0, 1)), linear_to_srgb(truth.clamp(0, 1))
