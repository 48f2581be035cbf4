"""From a capture as its dataset loads it to the tensors that the cache keeps."""

import torch
from torch import Tensor

from relightlab.data.captures import Frames
from relightlab.data.dataset import Dataset
from relightlab.data.register import register
from relightlab.data.specs import SHADED, SURFACE, resize_truth, spec_of
from relightlab.errors import RelightError
from relightlab.imaging.resample import cover
from relightlab.interfaces.layers import Layers
from relightlab.physics import photometric_stereo, unit


def prepare(frames: Frames, dataset: Dataset, name: str) -> Layers:
    """Resize a capture and add its guidance. Frames are stored in half precision."""
    settings = dataset.config

    def half(images: Tensor) -> Tensor:
        return images.clamp(0, torch.finfo(torch.float16).max).half()

    images = cover(frames.images.float(), settings.frame_size)
    tensors = {"images": half(images), "lights": frames.lights.float()}
    if frames.mask is not None:
        tensors["mask"] = cover(frames.mask.float(), settings.frame_size)
    if settings.register and not frames.is_photo:
        images = cover(register(frames.images, frames.lights).float(), settings.frame_size)
        tensors["aligned"] = half(images)
    sizes = frames.images.shape[2:], images.shape[2:]
    try:
        truth = resize_truth(frames.truth, dataset.gives, *sizes)
        frame_truth = resize_truth(frames.frame_truth, dataset.gives, *sizes, per_frame=True)
    except RelightError as error:
        raise RelightError(f"Capture {name}: {error}") from error
    if settings.guidance == "stereo":
        for key in (*SURFACE, *SHADED):
            truth.pop(key, None)
            frame_truth.pop(key, None)
    if unknown := [key for key in ("albedo", "normals") if key not in truth and not frames.is_photo]:
        if settings.guidance == "truth":
            raise RelightError(f"Capture {name} has no true {unknown[0]}. Set data.guidance=stereo.")
        fitted = photometric_stereo(images, frames.lights, settings.stereo)
        truth = dict(zip(("albedo", "normals"), fitted, strict=True)) | truth
    facing = torch.tensor([0, 0, 1e-6])[:, None, None]  # decides only where there is no surface
    if "normals" in truth:
        truth["normals"] = truth["normals"] + facing * (truth["normals"] == 0).all(0)
    for known, per_frame in ((truth, False), (frame_truth, True)):
        for key, value in known.items():
            spec = spec_of(key, value.shape[per_frame:], sizes[1], dataset.gives, strict=False)
            if (spec.space, spec.role) == ("image", "normal"):
                known[key] = unit(value)  # a mean of unit vectors is shorter
    tensors |= {f"capture/{key}": value for key, value in truth.items()}
    return tensors | {
        f"frame/{key}": value.half() if value.dim() == 4 else value for key, value in frame_truth.items()
    }
