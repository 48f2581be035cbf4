"""The field's Encoder for real photos: the portrait model does the delighting, and a head is fitted to the result."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor
from torch.nn import functional as F

import relightlab
from relightlab import Encoder, Frames, Inputs, Layers, LayerSpec, RelightError, setting
from relightlab.nn import constant
from relightlab.physics import luminance
from relightlab_field.atlas import Atlas, atlas_places, sample, see_head
from relightlab_field.camera import FOCAL, no_autocast, size_of
from relightlab_field.encoder import GEOMETRY, UNWRAPPED, geometry_layers, relief_layers
from relightlab_field.fitting import Fit, HeadFitter
from relightlab_field.landmark_net import SIDE, Guess, LandmarkNet
from relightlab_field.squares import cut, harder, whole
from relightlab_field.texture import on_skin, own_texture
from relightlab_heads import HeadModel
from relightlab_papers import MALLIKARJUN_2021, TEWARI_2017
from relightlab_portrait.encoder import BLACK, Delighter, middle_brightness
from relightlab_portrait.shading import blur

#: The crop that the portrait model knows: its side in millimetres, and its centre in head space, seen from the front.
_FIELD, _CENTRE = 240.0, (0.0, -13.6)
_FIVE_POINTS = [36, 39, 42, 45, 30, 30, 48, 48, 54, 54]  # the eyes, the nose's tip and the mouth's corners
_BELOW_CENTRE = 20.0  # millimetres from the crop's centre down to their mean
#: An image counts as that crop unless its side's logarithm, or its centre in sides, is off by more than this.
_OFF_SIDE, _OFF_CENTRE = 0.27, 0.22
_LOOKS = 4
_ATLAS, _LARGEST_TEXTURE = 128, 1024

_TEXTURES = UNWRAPPED | {
    "texture": LayerSpec(3, "uv", "reflectance"),
    "uv_places": LayerSpec(2, "uv", signed=True),  # where the photo has each texel
    "mesh_places": LayerSpec(3, signed=True),  # where the atlas has each pixel, and 1 on the face's skin
}


class DelitHead(Encoder):
    """The portrait model's layers, the head model fitted to them, and the person's own delit texture.

    The geometry network sees the delit face and its normals, so it need not learn to see past the light. It looks
    again, at a better square, for as long as the face does not fill the square as in an aligned crop.
    """

    name = "delit_head"
    builds_on = (MALLIKARJUN_2021, TEWARI_2017)
    takes_light_out = True
    needs = ("source_image",)
    gives = GEOMETRY | Delighter.gives | _TEXTURES
    opposites: Tensor  # (68,): each landmark's mirror image
    presets = {"smoke": {"widths": [8]}}

    @dataclass
    class Config:
        delighter: Path = setting(
            Path("pretrained:delighter"), "The run whose `delighter` it copies, and never trains."
        )
        widths: list[int] = setting([96, 72, 56, 40], "Channels at 4×4, 8×8 and so on.", min=1, max=2048)
        unwrap: bool = setting(
            True, "Give the delit layers and the texture. Training the geometry needs none."
        )
        fit: int = setting(
            0, "Steps that fit the head to each photo's pixels.", min=0, max=1000, inference=True
        )

    def __init__(self, config: Any = None) -> None:
        super().__init__(config)
        self.gives = GEOMETRY | (Delighter.gives | _TEXTURES if self.config.unwrap else {})
        self.train_guidance = () if self.config.unwrap else ("photo",)

    def build(self, inputs: Inputs) -> None:
        self.head, self.delighter = HeadModel(), Delighter()
        self.delighter.build(Inputs({}, SIDE))
        self.delighter.requires_grad_(False)
        self.fitter, self.atlas = HeadFitter(self.head), Atlas(self.head, _ATLAS)
        landmarks = self.head.mean[self.head.landmark_vertices]
        opposites = torch.cdist(landmarks * torch.tensor([-1, 1, 1]), landmarks).argmin(1)
        self.register_buffer("opposites", opposites, persistent=False)
        usual = (landmarks[:, :2] - torch.tensor(_CENTRE)) * 2 / _FIELD
        self.network = LandmarkNet(10, self.config.widths or [8], usual * torch.tensor([1, -1]))

    def prepare(self, captures: Sequence[Frames]) -> None:
        encoder = relightlab.load(self.config.delighter).parts.get("encoder")
        encoder = getattr(encoder, "delighter", encoder)  # a `deshader` holds one
        if not isinstance(encoder, Delighter) or encoder.config.widths != self.delighter.config.widths:
            raise RelightError(
                f"model.encoder.delighter: {self.config.delighter} has no `delighter` of the usual widths. Name a run "
                "of pretrained_delighter.yaml."
            )
        self.delighter.load_state_dict(encoder.state_dict())

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        self.delighter.eval()
        return self

    def forward_train(self, layers: Layers, guidance: Layers) -> Layers:
        """One look. For the geometry alone, it is at a harder image."""
        photos = layers["source_image"]
        seen = (photos, whole(photos)) if self.config.unwrap else harder(photos, guidance["photo"])
        guess = self._look(*seen)
        found = self._geometry(self.fitter.to_points(guess), guess.points, photos)
        if not self.config.unwrap:
            return found
        found |= self.delighter(layers)
        return found | self._unwrap(found, _ATLAS)

    def forward(self, layers: Layers) -> Layers:
        photos, config = layers["source_image"], self.config
        guess, squares = self._find(photos)
        mirrored = self._look(photos.flip(3), squares * constant((-1, 1, 1), squares)).points
        points = (guess.points + mirrored[:, self.opposites] * constant((-1, 1), squares)) / 2
        fit = self.fitter.to_points(guess)
        if config.fit:
            fit = self.fitter.to_photo(fit, points, photos, config.fit)
        geometry = self._geometry(fit, points, photos)
        if not config.unwrap:
            return geometry
        found = geometry | self._delight(photos, squares)
        side = min(max(_ATLAS, 8 * min(size_of(photos)) // 3), _LARGEST_TEXTURE)
        return found | self._unwrap(found, side)

    def _geometry(self, fit: Fit, points: Tensor, photos: Tensor) -> Layers:
        return geometry_layers(self.head, *fit, self.fitter.mesh(fit, points), size_of(photos))

    def _delight(self, photos: Tensor, squares: Tensor) -> Layers:
        """The portrait model's layers. A face that is too large or off centre is first given a margin."""
        if torch.equal(squares, whole(photos)):
            return self.delighter({"source_image": photos})
        (height, width), each = size_of(photos), []
        shorter = min(height, width)
        for photo, (x, y, side) in zip(photos, (shorter * squares).tolist(), strict=True):
            edges = width / 2 + x, width / 2 - x, height / 2 - y, height / 2 + y  # from the face
            left, right, top, bottom = margins = [max(0, round(side / 2 - edge)) for edge in edges]
            padded = F.pad(photo[None], margins, mode="replicate")
            found = self.delighter({"source_image": padded})
            found["relief"] = found["relief"] * min(size_of(padded)) / shorter
            each.append(
                {
                    name: F.pad(value, (-left, -right, -top, -bottom)) if value.dim() == 4 else value
                    for name, value in found.items()
                }
            )
        return {name: torch.cat([found[name] for found in each]) for name in each[0]}

    @no_autocast
    def _unwrap(self, found: Layers, side: int) -> Layers:
        head, vertices, size = self.head, found["mesh_vertices"], size_of(found["albedo"])
        raster, depth = see_head(head, vertices, size)
        places, normals, cosine = self.atlas.locate(vertices, depth, size)
        # The backdrop's colour reaches a little past the matte's edge.
        inside = blur(found["matte"].float(), 0.015)
        trust = (5 * cosine - 0.5).clamp(0, 1) * (5 * sample(inside, places) - 3.8).clamp(0, 1)
        texels = atlas_places(head, raster)
        on_face = raster.interpolate(head.face_mask[:, None], head.faces) * raster.coverage
        on_face = on_face * sample(on_skin(trust).expand_as(trust), texels)
        return relief_layers(head, found, depth, size) | {
            "texture": own_texture(
                self.atlas, found["albedo"].float(), found["head_colour"], places, trust, side
            ),
            "uv_places": places,
            "uv_normals": normals,
            "uv_visible": trust,
            "mesh_places": F.interpolate(torch.cat([texels, on_face], dim=1), size, mode="nearest-exact"),
        }

    def _find(self, photos: Tensor) -> tuple[Guess, Tensor]:
        """What the last look found, and its squares."""
        squares = whole(photos)
        guess = self._look(photos, squares)
        for _ in range(_LOOKS - 1):
            sides = (_FIELD * FOCAL / -self.fitter.place(guess)[:, 2:] * 1.05).clamp(0.2, 4).detach()
            centres = guess.points[:, _FIVE_POINTS].mean(1).detach() + F.pad(
                sides * _BELOW_CENTRE / _FIELD, (1, 0)
            )
            is_off = (sides / squares[:, 2:]).log().abs() > _OFF_SIDE
            is_off |= (centres - squares[:, :2]).norm(dim=1, keepdim=True) > _OFF_CENTRE * sides
            if not is_off.any():
                break
            squares = torch.where(is_off, torch.cat([centres, sides], dim=1), squares)
            guess = self._look(photos, squares)
        return guess, squares

    def _look(self, photos: Tensor, squares: Tensor, edges: Tensor | None = None) -> Guess:
        """The network's guess from these squares of the photos, with its points in the whole photos."""
        with torch.no_grad():
            crop = cut(photos, squares, edges)
            found, level = self.delighter.decompose(crop), middle_brightness(crop)
            albedo = (found["albedo"] / middle_brightness(found["albedo"]) + BLACK).log()
            grey = luminance(albedo)[:, None]
            smooth = torch.cat([8 * found["relief"], found["face_mask"] - 0.5], dim=1)
            seen = [
                1.5 * grey,
                3 * (albedo - grey)[:, ::2],
                2 * found["normals"][:, :2],
                F.interpolate(smooth, (SIDE, SIDE)),
                found["matte"] - 0.5,
                0.7 * (luminance(crop)[:, None] / level + BLACK).log(),
                crop.amax(1, keepdim=True).sqrt(),
            ]
        guess = self.network(torch.cat(seen, dim=1))
        return guess._replace(points=squares[:, None, :2] + squares[:, None, 2:] * guess.points)
