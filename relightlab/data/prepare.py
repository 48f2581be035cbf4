"""From a capture as its data set loads it to the tensors that the cache keeps."""

import torch
from torch import Tensor

from relightlab.data.captures import Frames
from relightlab.data.dataset import Dataset
from relightlab.data.register import register
from relightlab.data.resample import cover
from relightlab.data.views import resize_pixels
from relightlab.errors import RelightError
from relightlab.layers import Layers
from relightlab.physics import photometric_stereo, unit


def prepare(frames: Frames, dataset: Dataset, name: str) -> Layers:
    """Resize a capture and add its guidance. Frames are stored in half precision."""
    settings = dataset.config

    def fit(tensor: Tensor) -> Tensor:
        is_picture = tensor.dim() >= 3 and tensor.shape[-2:] == frames.images.shape[-2:]
        return cover(tensor.float(), settings.frame_size) if is_picture else tensor

    def half(images: Tensor) -> Tensor:
        return images.clamp(0, torch.finfo(torch.float16).max).half()

    images = fit(frames.images)
    tensors = {"images": half(images), "lights": frames.lights.float()}
    if frames.mask is not None:
        tensors["mask"] = fit(frames.mask)
    if settings.register:
        images = fit(register(frames.images, frames.lights))
        tensors["aligned"] = half(images)
    truth = {key: fit(value) for key, value in frames.truth.items()}
    truth = resize_pixels(truth, frames.images.shape[2:], images.shape[2:])
    frame_truth = {key: fit(value).half() for key, value in frames.frame_truth.items()}
    unknown = [key for key in ("albedo", "normals") if key not in truth]
    if unknown and settings.guidance == "truth":
        raise RelightError(f"Capture {name} has no true {unknown[0]}. Set data.guidance=stereo.")
    if unknown or settings.guidance == "stereo":
        fitted = photometric_stereo(images, frames.lights, settings.stereo)
        estimate = dict(zip(("albedo", "normals"), fitted, strict=True))
        truth = truth | estimate if settings.guidance == "stereo" else estimate | truth
        frame_truth.pop("visibility", None)
    facing = torch.tensor([0, 0, 1e-6])[:, None, None]  # decides only where there is no surface
    truth["normals"] = unit(truth["normals"] + facing * (truth["normals"] == 0).all(0))
    tensors |= {f"capture/{key}": value for key, value in truth.items()}
    return tensors | {f"frame/{key}": value for key, value in frame_truth.items()}
