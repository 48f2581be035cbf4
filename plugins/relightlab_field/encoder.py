"""The field's Encoder: the head's geometry, and the photo unwrapped onto it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import torch
from torch import Tensor
from torch.nn import functional as F

from relightlab import Encoder, Frames, Inputs, Layers, LayerSpec, setting
from relightlab.data import centre_crop
from relightlab.nn import constant
from relightlab_field.atlas import Atlas, sample, see_head
from relightlab_field.camera import DISTANCE, FOCAL, no_autocast, size_of, to_pixels
from relightlab_field.network import Backbone, GeometryNet
from relightlab_heads import HeadModel, rotation_matrix
from relightlab_papers import MALLIKARJUN_2021
from relightlab_timm.backbones import create_backbone

_FACE_CENTRE = (0.0, -16.0, 55.0)  # in head space; an output of zero puts it in the middle of the image
_POSE_UNITS = (0.3, 0.3, 0.1, 10.0, 10.0, 40.0)  # radians and millimetres for an output of 1
_EXPRESSION_UNIT = 0.25
_GRAZING = 0.1  # the cosine below which a texel faces away

GEOMETRY = {
    "head_shape": LayerSpec(HeadModel.shapes, "vector", "geometry"),
    "head_colour": LayerSpec(HeadModel.colours, "vector", "geometry"),
    "head_pose": LayerSpec(6, "vector", "geometry"),
    "head_expression": LayerSpec(HeadModel.expressions, "vector", "geometry"),
    "mesh_vertices": LayerSpec(3, "mesh"),  # (B, V, 3) in camera space, millimetres
    "mesh_faces": LayerSpec(3, "mesh"),  # (B, F, 3)
    "mesh_uv": LayerSpec(2, "mesh"),  # (B, F, 3, 2)
    "landmarks": LayerSpec(2, "mesh", "pixels"),  # (B, 68, 2) in the photo's pixels
}
UNWRAPPED = {
    "uv_normals": LayerSpec(3, "uv", "normal", signed=True),
    "uv_visible": LayerSpec(1, "uv"),
    "mesh_relief": LayerSpec(1),  # towards the camera from the ears, in shares of the photo's shorter side
    "pivot": LayerSpec(3, "vector", "geometry"),  # the centre of the landmarks, as `parallax` takes it
}
_TEXTURES = {"uv_photo": LayerSpec(3, "uv", "radiance")} | UNWRAPPED


class HeadGeometry(Encoder):
    """The head model's parameters from one photo; then the photo and its camera-space normals in UV space."""

    name = "head_geometry"
    paper = MALLIKARJUN_2021
    needs = ("source_image",)
    gives = GEOMETRY | _TEXTURES
    presets = {
        "smoke": {"side": 32, "widths": [0.02] * 3, "texture": 32, "pretrained": False},
        "paper": {"side": 512, "widths": [1.0] * 3, "texture": 512},
    }

    @dataclass
    class Config:
        side: Literal[32, 64, 128, 256, 512] = setting(
            64, "The network sees the photo's centre square at this size."
        )
        widths: tuple[float, float, float] = setting(
            (0.16, 0.16, 0.06),
            "As shares of the paper's: its trunk, identity and motion channels.",
            min=0.001,
            max=4,
        )
        backbone: str | None = setting(None, "A convolutional timm model, in place of the paper's network.")
        pretrained: bool = setting(True, "Start a backbone from its weights on the Hugging Face hub.")
        unwrap: bool = setting(True, "Give the layers in UV space. Training the geometry needs none.")
        texture: int = setting(128, "The side of UV space in texels.", min=16, max=2048)

    def __init__(self, config: Any = None) -> None:
        super().__init__(config)
        self.gives = GEOMETRY | (_TEXTURES if self.config.unwrap else {})

    def build(self, inputs: Inputs) -> None:
        config, self.head = self.config, HeadModel()
        outputs = HeadModel.shapes + HeadModel.colours, 6 + HeadModel.expressions
        self.network = (
            Backbone(config.backbone, outputs)
            if config.backbone
            else GeometryNet(config.side, config.widths, outputs)
        )
        self.atlas = Atlas(self.head, config.texture) if config.unwrap else None

    def prepare(self, captures: Sequence[Frames]) -> None:
        if isinstance(self.network, Backbone) and self.config.pretrained:
            self.network.trunk.load_state_dict(create_backbone(self.config.backbone, True).state_dict())

    def forward(self, layers: Layers) -> Layers:
        photos = layers["source_image"]
        square = centre_crop(photos, (min(size_of(photos)),) * 2)
        if square.shape[2] != self.config.side:
            square = F.interpolate(square, (self.config.side,) * 2, mode="bilinear", antialias=True)
        # The logarithm shows what lies in shadow, where one light leaves half of a face.
        seen = ((square + 0.003).log() + 3) / 1.5
        identity, motion = self.network(seen.contiguous(memory_format=torch.channels_last))
        given = self._pose_head(identity, motion, size_of(photos))
        if self.atlas is None:
            return given
        depth = see_head(self.head, given["mesh_vertices"], size_of(photos))[1]
        places, normals, cosine = self.atlas.locate(given["mesh_vertices"], depth, size_of(photos))
        visible = (cosine > _GRAZING).float()
        given |= {"uv_photo": sample(photos, places) * visible, "uv_normals": normals, "uv_visible": visible}
        return given | relief_layers(self.head, given, depth, size_of(photos))

    @no_autocast
    def _pose_head(self, identity: Tensor, motion: Tensor, size: tuple[int, int]) -> Layers:
        head = self.head
        shape, colour = identity.split([head.shapes, head.colours], dim=1)
        rotation, translation = (motion[:, :6] * constant(_POSE_UNITS, motion)).chunk(2, dim=1)
        centre = rotation_matrix(rotation) @ constant(_FACE_CENTRE, motion)
        translation = translation - constant((0, 0, DISTANCE), motion) - centre
        pose, expression = torch.cat([rotation, translation], dim=1), _EXPRESSION_UNIT * motion[:, 6:]
        return geometry_layers(
            head, shape, expression, pose, colour, head.vertices(shape, expression, pose), size
        )


def geometry_layers(
    head: HeadModel,
    shape: Tensor,
    expression: Tensor,
    pose: Tensor,
    colour: Tensor,
    vertices: Tensor,
    size: tuple[int, int],
) -> Layers:
    """Those of GEOMETRY, for a photo of (H, W)."""
    return {
        "head_shape": shape,
        "head_colour": colour,
        "head_pose": pose,
        "head_expression": expression,
        "mesh_vertices": vertices,
        "mesh_faces": head.faces.expand(len(pose), -1, -1),
        "mesh_uv": head.uv[head.uv_faces].expand(len(pose), -1, -1, -1),
        "landmarks": to_pixels(vertices[:, head.landmark_vertices], size),
    }


@no_autocast
def relief_layers(head: HeadModel, geometry: Layers, depth: Tensor, size: tuple[int, int]) -> Layers:
    """`mesh_relief` and `pivot`, from the `depth` of `see_head`."""
    ears = -geometry["head_pose"][:, 5:]
    centre = geometry["mesh_vertices"][:, head.landmark_vertices].mean(1)
    relief = (FOCAL * (1 - depth / ears[..., None, None])).clamp(min=0)
    # Lips, teeth and nostrils are never just where the photo has them, so their gaps are closed.
    reach = max(1, round(min(depth.shape[2:]) / 25))
    for sign in (1, -1):
        for window in ((2 * reach + 1, 1), (1, 2 * reach + 1)):
            relief = sign * F.max_pool2d(sign * relief, window, 1, (window[0] // 2, window[1] // 2))
    return {
        "mesh_relief": F.interpolate(relief, size, mode="bilinear"),
        "pivot": FOCAL * torch.cat([centre[:, :2] / -centre[:, 2:], 1 + centre[:, 2:] / ears], dim=1),
    }
