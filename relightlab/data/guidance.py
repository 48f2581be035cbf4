"""Guidance: what all data has or can derive, what a capture lacks, and reading it for one frame."""

from collections.abc import Collection, Sequence

import torch

from relightlab.data.cache import CachedCapture
from relightlab.data.dataset import DataSettings
from relightlab.data.views import relief_of
from relightlab.errors import RelightError, suggest
from relightlab.layers import Layers
from relightlab.physics import integrate_normals, lambert, lighting_to_envmap, lighting_to_harmonics

#: The second follow from the first.
SURFACE, SHADED = ("albedo", "normals", "visibility"), ("shading", "diffuse", "residual", "visibility")
SOURCE_FORMS = {"source_harmonics": lighting_to_harmonics, "source_envmap": lighting_to_envmap}
#: Guidance that all data has, since it follows from the frames and their lights.
_ALWAYS = {"image", "relief", *SURFACE, *SHADED, *SOURCE_FORMS, "source_image", "source_light", "mask"}


def lacking(entries: Sequence[CachedCapture], wanted: Collection[str]) -> list[str]:
    """The wanted guidance that some capture does not have."""
    names = {name.removeprefix("source_") for name in set(wanted) - _ALWAYS - {"source_mask"}}
    return sorted({name for entry in entries for name in names - entry.known()}) if names else []


def require_guidance(entries: Sequence[CachedCapture], wanted: Collection[str], fix: str = "") -> None:
    """Raise a RelightError that names all the wanted guidance which a capture lacks."""
    for entry in entries:
        if names := lacking([entry], wanted):
            advice = fix if len(names) > 1 and fix else suggest(names[0], _ALWAYS | entry.known())
            listed = ", ".join(f"`{name}`" for name in names)
            raise RelightError(f"Capture {entry.capture.name} has no guidance for {listed}. {advice}")


def read_frame(entry: CachedCapture, index: int, wanted: Collection[str], aligned: bool) -> Layers:
    with entry.open() as file:
        keys = set(file.keys())
        frame = {"image": file.get_slice("aligned" if aligned else "images")[index]}
        frame["light"] = file.get_tensor("lights")[index]
        for name in sorted(wanted):
            if (key := name if name == "mask" else f"capture/{name}") in keys:
                frame[name] = file.get_tensor(key)
            elif f"frame/{name}" in keys:
                frame[name] = file.get_slice(f"frame/{name}")[index]
            elif name not in _ALWAYS:
                require_guidance([entry], wanted)
        if "relief" in wanted and "relief" not in frame:
            if {"capture/depth", "capture/camera_intrinsics"} <= keys:
                frame["relief"] = relief_of(
                    *(file.get_tensor(f"capture/{n}") for n in ("depth", "camera_intrinsics"))
                )
            else:
                frame["relief"] = integrate_normals(file.get_tensor("capture/normals")[None])[0]
    return frame


def add_shading(layers: Layers, settings: DataSettings) -> None:
    """Add the guidance that follows from albedo A, normals and the target frame I.

    S = max(0, ⟨n, ℓ⟩) and R = I − A·S. Without a true visibility, it is 0 where I < shadow_fraction · A·S.
    """
    layers["shading"] = lambert(layers["normals"], layers["target_light"])
    layers["diffuse"] = layers["albedo"] * layers["shading"]
    layers["residual"] = layers["image"] - layers["diffuse"]
    if "visibility" in layers:
        # A surface that faces away is dark through its shading; visibility is left for cast shadows.
        layers["visibility"] = torch.where(layers["shading"] > 0, layers["visibility"].clamp(0, 1), 1.0)
    else:
        expected = layers["diffuse"].clamp(max=1).mean(1, keepdim=True)
        layers["visibility"] = (
            layers["image"].mean(1, keepdim=True) >= settings.shadow_fraction * expected
        ).float()
    layers["residual_mask"] = (layers["visibility"] > 0.5).float()
