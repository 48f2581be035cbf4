"""The files that `relight --layers` writes for a photo."""

from pathlib import Path

from relightlab.evaluation.images import show
from relightlab.imaging.encoders import save_pixels
from relightlab.imaging.images import write_image
from relightlab.interfaces.layers import STANDARD, Layers
from relightlab.photos.mesh import MESH_LAYERS, write_mesh
from relightlab.photos.portrait import Portrait
from relightlab.utils.files import write_json

#: `write_mesh` takes the first, and writes the others beside it.
_MESH_FILES = ("mesh.obj", "mesh.mtl", "mesh.texture.png")


def layer_files(portrait: Portrait, layers: Layers, folder: Path, suffix: str) -> list[Path]:
    """List the files that `write_layers` would write."""
    names = [f"{name}{suffix}" for name in _images(portrait, layers)] + ["crop.json"]
    return [folder / name for name in (*names, *(_MESH_FILES if _has_mesh(layers) else ()))]


def write_layers(portrait: Portrait, layers: Layers, folder: Path, suffix: str, tag: str) -> None:
    """Write each image layer and the mask: as EXR with its own values, or as PNG as reports show it.

    crop.json holds the bounding boxes and the vector layers.
    """
    folder.mkdir(parents=True, exist_ok=True)
    specs = portrait.model.specs | {"mask": STANDARD["coverage"]}
    layers = layers | {"mask": portrait.layer_mask()}
    for name in _images(portrait, layers):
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


def _images(portrait: Portrait, layers: Layers) -> list[str]:
    return [name for name in layers if name != "mask" and portrait.model.specs[name].is_picture] + ["mask"]


def _has_mesh(layers: Layers) -> bool:
    return layers.keys() >= set(MESH_LAYERS)
