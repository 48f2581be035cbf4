"""The contract of a FaceDetector, a Matting and an Upsampler."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from relightlab.config.experiment import photo_for_inference
from relightlab.config.schema import Choice
from relightlab.data.faces import Face
from relightlab.data.splits import LazyFrames
from relightlab.imaging.resample import resize
from relightlab.imaging.window import Box
from relightlab.photos.portrait import Portrait
from relightlab.photos.scoring.control import ramp_model
from relightlab.physics import direction
from relightlab.registry import Registry
from relightlab.testing.checker import Checker, allclose
from relightlab.testing.harness import Upstream, resolve_upstream, splits_at
from relightlab.testing.models import whole_model

_SIZE, _FACE = (96, 112), Face(Box(28, 20, 56, 56))


def check_photo_component(
    checker: Checker, before: Sequence[Upstream], data: Sequence[str], registry: Registry
) -> None:
    """One instance sees a portrait, a black photo, and the portrait again, as it would in a batch of photos."""
    choice = checker.choice()
    parts = [resolve_upstream(part, registry).choice() for part in before]
    model = whole_model(parts, 32).eval() if parts else ramp_model(32)
    model.photo = photo_for_inference({}, {}, None, registry) | {choice.component.kind: choice}
    portrait = LazyFrames(splits_at(_SIZE, data, {}, registry)["train"])[0].images.mean(0)
    portrait = resize(portrait / portrait.max(), _SIZE)
    with checker.case("when it is created"):
        choice.instance.model = model
    check = {"detector": _detect, "matting": _matte, "upsampler": _upsample}[choice.component.kind]
    with checker.case("on a portrait"), torch.no_grad():
        first = check(checker, choice, portrait)
        with checker.case("on a black photo"):
            check(checker, choice, 0 * portrait)
        checker.require(
            allclose(first, check(checker, choice, portrait)),
            "its result differs the second time. Keep nothing of a photo, and draw no random numbers.",
        )


def _detect(checker: Checker, choice: Choice, photo: Tensor) -> Tensor:
    detector = choice.instance
    found = checker.call(detector.find, photo, None)
    checker.require(isinstance(found, list), "find() must return a list, which is empty if there is no face.")
    single = checker.call(detector.find_largest, photo, None), checker.call(detector.follow, photo, _FACE)
    faces = [*found, *filter(None, single), checker.call(detector.align, photo, _FACE.box)]
    checker.require(
        all(isinstance(face, Face) and isinstance(face.box, Box) for face in faces),
        "each face must be a Face(Box(left, top, width, height), roll).",
    )
    places = torch.tensor([[*face.box, face.roll] for face in faces], dtype=torch.float32)
    checker.require_finite(places, "a face's place")
    checker.require((places[:, 2:4] > 1).all(), "a bounding box's width and height must be in pixels.")
    return places


def _matte(checker: Checker, choice: Choice, photo: Tensor) -> Tensor:
    def checked(matte: Any, method: str) -> Tensor:
        checker.require(
            torch.is_tensor(matte) and matte.dim() == 3 and len(matte) == 1 and matte.is_floating_point(),
            f"{method}() must return a float tensor (1, h, w).",
        )
        checker.require(((matte >= 0) & (matte <= 1)).all(), f"{method}() must return values from 0 to 1.")
        return matte

    estimate = checked(checker.call(choice.instance.estimate, photo, [_FACE]), "estimate")
    return checked(checker.call(choice.instance.refine, photo, estimate), "refine")


def _upsample(checker: Checker, choice: Choice, photo: Tensor) -> Tensor:
    upsampler = choice.instance
    portrait = Portrait(upsampler.model, photo, box=_FACE, mask=torch.ones(1, *_SIZE), auto_correct=True)

    def band(rows: slice) -> Tensor:
        pixels, paste = photo[:, rows], lambda field: resize(field, _SIZE)[:, rows]
        face = replace(portrait.crop, prepared=checker.call(upsampler.prepare, portrait.crop, pixels, paste))
        given = checker.call(upsampler.upsample, face, 0.5 * face.image, pixels, paste)
        checker.require(
            torch.is_tensor(given) and given.shape == pixels.shape,
            "upsample() must return the shape of `pixels`. Enlarge what covers the crop with paste().",
        )
        checker.require_finite(given, "the result of upsample()")
        return given

    checker.require(
        allclose(band(slice(None))[:, 40:], band(slice(40, None))),
        "a pixel's result depends on the other `pixels`, so a large photo would show seams between its bands. "
        "Take statistics and blurs from `face.image`.",
    )
    relit = portrait.relight(direction(30, 10))
    checker.require_finite(relit, "the relit photo")
    return relit
