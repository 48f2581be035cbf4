"""References that need no training. A learned method that does not beat them has learned little."""

from relightlab import Encoder, Layers, Renderer, hookimpl
from relightlab_papers import WOODHAM_1980
from relightlab_references.mean_face import MeanFace


class CopyInput(Renderer):
    """The input, whatever the light."""

    name = "copy_input"
    needs = ("source_image",)
    gives = {"image": 3}

    def forward(self, layers: Layers) -> Layers:
        return {"image": layers["source_image"]}


class Oracle(Encoder):
    """The auxiliary targets for albedo and normals, which were fitted to all of a capture's frames, the target too."""

    name = "oracle"
    paper = WOODHAM_1980
    needs_guidance = ("albedo", "normals")
    gives = {"albedo": 3, "normals": 3}

    def forward(self, layers: Layers) -> Layers:
        return {"albedo": layers["albedo"], "normals": layers["normals"]}


@hookimpl
def relightlab_components() -> list[type]:
    return [CopyInput, MeanFace, Oracle]
