"""Writing a relit photo and its layers."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from PIL.Image import Exif
from torch import Tensor

from relightlab.evaluation.pictures import show
from relightlab.imaging.encoders import save_pixels
from relightlab.imaging.images import FLOAT_SUFFIXES, holds_floats, write_image, write_in_bands
from relightlab.interfaces.layers import STANDARD, Layers
from relightlab.photos.mesh import MESH_LAYERS, write_mesh
from relightlab.photos.portrait import Portrait
from relightlab.utils.files import write_json

PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg", ".webp", ".bmp", *FLOAT_SUFFIXES)
#: `write_mesh` takes the first, and writes the others beside it.
_MESH_FILES = ("mesh.obj", "mesh.mtl", "mesh.texture.png")


def fit_highlights(image: Tensor) -> Tensor:
    """Bring pixels past white into range with their hue: clipping red alone would turn bright skin yellow."""
    if image.max() <= 1:
        return image
    excess = image.amax(0, keepdim=True).clamp_(min=1)
    return (image / excess).lerp_(image.new_ones(()), excess.rsqrt_().neg_().add_(1))


def write_bands(
    path: Path,
    bands: Iterable[Tensor],
    size: Sequence[int],
    *,
    tag: str,
    alpha: Tensor | None = None,
    profile: bytes | None = None,
    exif: Exif | None = None,
    bits: int = 32,
) -> None:
    """Write a result of (H, W) that comes as linear bands (C, rows, W), from the top down."""
    fitted = bands if holds_floats(path, bits) else map(fit_highlights, bands)
    write_in_bands(path, fitted, size[0], alpha=alpha, profile=profile, exif=exif, bits=bits, signed=tag)


def layer_files(portrait: Portrait, layers: Layers, folder: Path, suffix: str) -> list[Path]:
    """All that `write_layers` would write."""
    names = [f"{name}{suffix}" for name in _pictures(portrait, layers)] + ["crop.json"]
    return [folder / name for name in (*names, *(_MESH_FILES if _has_mesh(layers) else ()))]


def write_layers(portrait: Portrait, layers: Layers, folder: Path, suffix: str, tag: str) -> None:
    """EXR holds a layer's own values. PNG shows it as reports do. crop.json holds the boxes and the vectors."""
    folder.mkdir(parents=True, exist_ok=True)
    specs = portrait.model.specs | {"mask": STANDARD["coverage"]}
    for name in _pictures(portrait, layers):
        if suffix == ".exr":
            write_image(folder / f"{name}{suffix}", layers[name][0], signed=tag)
        else:
            save_pixels(folder / f"{name}{suffix}", show(layers[name], specs[name])[0], signed=tag)
    boxes = {
        "face": portrait.box._asdict(),
        "crop": portrait.crop.window.box._asdict(),
        "roll": portrait.roll,
    }
    vectors = {name: layers[name][0].tolist() for name in layers if specs[name].space == "vector"}
    write_json(folder / "crop.json", boxes | vectors | {"software": tag})
    if _has_mesh(layers):
        write_mesh(folder / _MESH_FILES[0], layers, tag)


def _pictures(portrait: Portrait, layers: Layers) -> list[str]:
    return [name for name in layers if name == "mask" or portrait.model.specs[name].is_picture]


def _has_mesh(layers: Layers) -> bool:
    return layers.keys() >= set(MESH_LAYERS)
