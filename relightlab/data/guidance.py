"""Guidance, the auxiliary targets: what all data can derive, what a capture lacks, and reading it for one frame."""

from collections.abc import Collection, Sequence

import torch
from torch import Tensor

from relightlab.data.cache import CachedCapture
from relightlab.data.dataset import DataSettings
from relightlab.data.specs import SHADED, SURFACE, spec_of
from relightlab.errors import RelightError, suggest
from relightlab.interfaces.layers import Layers
from relightlab.physics import lambert, lighting_to_envmap, lighting_to_harmonics

SOURCE_FORMS = {"source_harmonics": lighting_to_harmonics, "source_envmap": lighting_to_envmap}
#: Guidance that all data has, since it follows from the frames and their lights.
_ALWAYS = {"image", *SURFACE, *SHADED, *SOURCE_FORMS, "source_image", "source_light", "mask"}
_OF_ANY_PHOTO = {"source_image", "mask"}


def lacking(entries: Sequence[CachedCapture], wanted: Collection[str]) -> list[str]:
    """Name the wanted guidance that some capture does not have, or else what it would be derived from."""
    is_photo = any(entry.is_photo for entry in entries[:1])
    names = set(wanted) - (_OF_ANY_PHOTO if is_photo else _ALWAYS) - {"source_mask"}
    absent = set()
    for entry in entries if names else ():
        known, derived = entry.known(), entry.dataset.derived
        for name in {name.removeprefix("source_") for name in names} - known:
            absent |= (
                {*derived[name].needs} - known - {"image", "light", "mask"} if name in derived else {name}
            )
    return sorted(absent)


def require_guidance(entries: Sequence[CachedCapture], wanted: Collection[str], fix: str = "") -> None:
    """Raise a RelightError that names all the wanted guidance which a capture lacks."""
    for entry in entries:
        if names := lacking([entry], wanted):
            advice = fix if len(names) > 1 and fix else suggest(names[0], _ALWAYS | entry.known())
            listed = ", ".join(f"`{name}`" for name in names)
            raise RelightError(f"Capture {entry.capture.name} has no guidance for {listed}. {advice}")


def of_one_lamp(entry: CachedCapture, wanted: Collection[str]) -> set[str]:
    """Name the wanted guidance that holds only under the target's one light, and so is false of a sum of frames."""
    names = {name for name in wanted if not name.startswith("source_")} - {"image"}
    first, last = (read_frame(entry, index, names, aligned=False) for index in (0, len(entry) - 1))
    found = names.intersection(SHADED)
    for name in names & first.keys():
        spec = spec_of(name, first[name].shape, first["image"].shape[1:], entry.dataset.gives)
        varies = f"frame/{name}" in entry.keys or not torch.equal(first[name], last[name])
        if varies and spec.role in ("radiance", "light", "mask", "other") and not spec.light_invariant:
            found.add(name)
    return found


def read_frame(entry: CachedCapture, index: int, wanted: Collection[str], aligned: bool) -> Layers:
    """Read a frame's `image` and `light`, and the wanted guidance that the capture has or a plugin derives."""
    with entry.open() as file:

        def stored(names: Collection[str]) -> Layers:
            found = {}
            for name in sorted(names):
                if f"frame/{name}" in entry.keys:
                    found[name] = file.get_slice(f"frame/{name}")[index]
                elif (key := name if name == "mask" else f"capture/{name}") in entry.keys:
                    found[name] = file.get_tensor(key)
            return found

        frame = {"image": file.get_slice("aligned" if aligned else "images")[index]}
        frame["light"] = file.get_tensor("lights")[index]
        guidance = stored(wanted)
        for name in sorted(set(wanted) - guidance.keys() - _ALWAYS):
            require_guidance([entry], wanted)
            own = entry.dataset.derived[name]
            assert own.derive is not None
            known = frame | stored((*own.needs, *own.optional))
            guidance[name] = own.derive(
                {key: value.to(torch.float32, copy=True) for key, value in known.items()}
            )
    return guidance | frame


def add_shading(layers: Layers, settings: DataSettings) -> None:
    """Add what the data lacks of the guidance that follows from albedo A, normals and the target frame I.

    S = max(0, ⟨n, ℓ⟩) and R = I − A·S. Without a true visibility, it is 0 where I < shadow_fraction · A·S.
    """

    def complete(name: str, derived: Tensor) -> None:
        true = layers.get(name)
        layers[name] = derived if true is None else torch.where(true.isnan(), derived, true)

    complete("shading", lambert(layers["normals"], layers["target_light"]))
    complete("diffuse", layers["albedo"] * layers["shading"])
    complete("residual", layers["image"] - layers["diffuse"])
    if "visibility" in layers:
        # A surface that faces away is dark through its shading; visibility is left for cast shadows.
        facing = layers["shading"].amax(1, keepdim=True) > 0
        layers["visibility"] = torch.where(facing, layers["visibility"].clamp(0, 1), 1.0)
    expected = layers["diffuse"].clamp(max=1).mean(1, keepdim=True)
    complete(
        "visibility", (layers["image"].mean(1, keepdim=True) >= settings.shadow_fraction * expected).float()
    )
    layers["residual_mask"] = (layers["visibility"] > 0.5).float()
