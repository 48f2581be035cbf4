"""A capture's photometric stereo as files: albedo, normals, and what the fit leaves of each frame."""

from pathlib import Path
from statistics import fmean
from typing import Any

import torch

from relightlab.capture.check import examine_capture
from relightlab.capture.filenames import distinct_file_names
from relightlab.capture.layout import IGNORE
from relightlab.capture.writing import capture_path, new_folder
from relightlab.console import progress, say
from relightlab.data import Capture, Frames, srgb_to_linear, write_image
from relightlab.data.dataset import Dataset, DataSettings, load_frames
from relightlab.data.register import register
from relightlab.errors import RelightError
from relightlab.physics import angular_error, lambert, photometric_stereo


def decompose_captures(dataset: Dataset, captures: list[Capture], out: Path) -> dict[str, Any]:
    """Write the results to the new folder `out`, and return each capture's scores with their means."""
    scores = {}
    with new_folder(out) as scratch, progress("Fitting captures", len(captures)) as advance:
        (scratch / IGNORE).touch()
        for capture in captures:
            frames = load_frames(dataset, capture)
            for fault in examine_capture(dataset, capture, frames).faults:
                say(f"{capture.name}: {fault.message}")
            place = scratch / capture_path(capture.name) if len(captures) > 1 else scratch
            scores[capture.name] = write_decomposition(frames, dataset.config, place, capture.name)
            advance()
    keys = sorted({key for score in scores.values() for key in score})
    means = {key: fmean(score[key] for score in scores.values() if key in score) for key in keys}
    return {**means, "method": dataset.config.stereo, "out": str(out), "captures": scores}


def write_decomposition(frames: Frames, settings: DataSettings, folder: Path, name: str) -> dict[str, float]:
    """Write each result as EXR for programs and PNG for people, and return the scores under the mask."""
    if torch.linalg.matrix_rank(frames.lights, rtol=1e-3) < 3:
        raise RelightError(
            f"The lights of {name} lie in one plane, so they fix no normals. Add one outside it."
        )
    images = register(frames.images, frames.lights) if settings.register else frames.images
    mask = torch.ones_like(images[0, :1]) if frames.mask is None else frames.mask
    mask = mask > 0.5 * mask.max()
    albedo, normals = torch.zeros(2, *images.shape[1:])
    fitted = photometric_stereo(images[:, :, mask[0]][..., None], frames.lights, settings.stereo)
    albedo[:, mask[0]], normals[:, mask[0]] = (part[..., 0] for part in fitted)
    white = albedo.amax(0)[mask[0]].sort().values[int(0.99 * mask.sum())].clamp(min=1e-9)
    (folder / "residuals").mkdir(parents=True)
    write_image(folder / "albedo.exr", albedo)
    write_image(folder / "albedo.png", albedo / white)
    write_image(folder / "normals.exr", normals)
    write_image(folder / "normals.png", srgb_to_linear((normals + 1) / 2))  # stored as (n + 1) / 2
    total = 0.0
    for image, light, stem in zip(images, frames.lights, distinct_file_names(frames.names), strict=True):
        residual = (image - albedo * lambert(normals, light)) * mask
        write_image(folder / "residuals" / f"{stem}.exr", residual)
        write_image(
            folder / "residuals" / f"{stem}.png", srgb_to_linear((0.5 + residual / white).clamp(0, 1))
        )
        total += float(residual.abs().sum() / (3 * mask.sum()))
    scores = {"residual": total / len(images)}
    if (truth := frames.truth.get("normals")) is not None:
        known = mask * (truth.norm(dim=0, keepdim=True) > 0.1)
        if known.any():
            scores["normal_error_degrees"] = float(
                (angular_error(normals, truth) * known).sum() / known.sum()
            )
    return scores
