"""What the viewer's tests share."""

import io
import shutil
import threading
from contextlib import contextmanager

import numpy as np
import skimage.data
import torch
import yaml
from PIL import Image

import relightlab
from relightlab import LayerSpec, Renderer
from relightlab.physics import lambert, unit
from relightlab.viewer.server import Viewer


class Dome(Renderer):
    """The photo on a matt dome, so that the lit side is known. The dome turns with the viewpoint's lights."""

    name = "dome"
    needs = ("source_image", "target_light", "target_view")
    gives = {"normals": 3, "gloss": LayerSpec(1), "image": 3}

    def forward(self, layers):
        photos = layers["source_image"]
        y, x = torch.meshgrid(*(torch.linspace(-1.5, 1.5, side) for side in photos.shape[2:]), indexing="ij")
        normals = unit(torch.stack([x, -y, torch.ones_like(x)])).expand_as(photos)
        image = photos * lambert(normals, layers["target_light"])
        return {"normals": normals, "gloss": torch.full_like(photos[:, :1], 0.05), "image": image}


class DomePlugin:
    @relightlab.hookimpl
    def relightlab_components(self):
        return [Dome]


def without_weights(trained, path, name, model):
    """A copy of a finished run, with another model."""
    run = relightlab.Run(shutil.copytree(trained.path, path))
    (path / "config.yaml").write_text(
        yaml.safe_dump(trained.config | {"name": name, "model": model}), "utf-8"
    )
    run.save_weights({})
    return run


def face(side=128):
    return Image.fromarray(skimage.data.astronaut()[:256, 96:352]).resize((side, side))


def encoded(picture, format="PNG", **options):
    file = io.BytesIO()
    picture.save(file, format, **options)
    return file.getvalue()


def pixels(file):
    return np.asarray(Image.open(io.BytesIO(file)).convert("RGB"), float)


@contextmanager
def serving(session):
    with Viewer(session) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()
