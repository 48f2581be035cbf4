"""The losses that fit the head model to a photo, and the error of the fitted mesh."""

from collections.abc import Sequence

import torch
from torch import Tensor

from relightlab import GeneralLoss, Inputs, Layers, RelightError
from relightlab.nn import masked_mean
from relightlab.physics import envmap_to_lighting
from relightlab_field.baselines import skin_layers
from relightlab_field.camera import no_autocast, rasterise_head, size_of
from relightlab_field.fitting import photometric_error
from relightlab_heads import HeadModel, rotation_matrix
from relightlab_papers import TEWARI_2017


class Landmarks(GeneralLoss):
    """The mean distance between the projected landmarks and the photo's, in percent of its shorter side."""

    name = "landmarks"
    needs = ("source_image", "landmarks")
    needs_guidance = ("source_landmarks",)

    def forward(self, layers: Layers, guidance: Layers) -> Tensor:
        distances = (layers["landmarks"] - _true_landmarks(self, guidance)).norm(dim=-1)
        return 100 * distances.mean(1) / min(size_of(layers["source_image"]))


class LandmarkError(GeneralLoss):
    """The mean distance of the 68 landmarks from the photo's, in percent of that between the eyes' outer corners."""

    name = "landmark_error"
    needs = ("landmarks",)
    needs_guidance = ("source_landmarks",)

    def forward(self, layers: Layers, guidance: Layers) -> Tensor:
        return landmark_error(layers["landmarks"], _true_landmarks(self, guidance))


def _true_landmarks(loss: GeneralLoss, guidance: Layers) -> Tensor:
    if (count := guidance["source_landmarks"].shape[1]) != 68:
        raise RelightError(
            f"`{loss.name}` needs a face's 68 landmarks, and the data's are {count} points. Set it to null among "
            "the losses or metrics."
        )
    return guidance["source_landmarks"]


def landmark_error(found: Tensor, true: Tensor) -> Tensor:
    """(B,), of two sets (B, 68, 2)."""
    return 100 * (found - true).norm(dim=-1).mean(1) / (true[:, 36] - true[:, 45]).norm(dim=-1)


class HeadPrior(GeneralLoss):
    """The squared shape and colour coefficients, and expressions as far as they are large or below 0."""

    name = "head_prior"
    builds_on = TEWARI_2017
    needs = ("head_shape", "head_colour", "head_expression")

    def forward(self, layers: Layers, guidance: Layers) -> Tensor:
        shape, colour, expression = (layers[name] for name in self.needs)
        return torch.cat([shape, colour, 2 * expression, 10 * expression.clamp(max=0)], dim=1).square().sum(1)


class _HeadLoss(GeneralLoss):
    face: Tensor  # the indices of its vertices

    def build(self, inputs: Inputs) -> None:
        self.head = HeadModel()
        self.register_buffer("face", (self.head.face_mask > 0.5).nonzero()[:, 0], persistent=False)

    def aligned_distance(self, predicted: Sequence[Tensor], true: Sequence[Tensor], which: Tensor) -> Tensor:
        """The mean distance of two heads' vertices `which`, after the best shift, turn and scale (Umeyama 1991).

        A head is its shape and its expression.
        """
        fitted, wanted = (
            self.head.vertices(shape, expression, which=which) for shape, expression in (predicted, true)
        )
        fitted, wanted = fitted - fitted.mean(1, keepdim=True), wanted - wanted.mean(1, keepdim=True)
        with torch.no_grad():
            covariance = fitted.mT @ wanted
            turn = covariance / covariance.flatten(1).norm(dim=1)[:, None, None]
            for _ in range(12):  # to the nearest rotation (Higham 1986). An SVD would make a GPU wait.
                turn = (turn + torch.linalg.inv_ex(turn).inverse.mT) / 2
            alignment = turn * ((turn * covariance).sum((1, 2)) / fitted.square().sum((1, 2)))[:, None, None]
        return (fitted @ alignment - wanted).norm(dim=-1).mean(1)


class Photometric(_HeadLoss):
    """L1 between the photo and the rasterised head under the photo's own light, by Lambert's law.

    It is taken where the head covers the data's face mask, and divided by the photo's mean there, so that dark
    and fair faces count alike.
    """

    name = "photometric"
    builds_on = TEWARI_2017
    needs = ("source_image", "mesh_vertices", "head_colour")
    needs_guidance = ("source_envmap", "source_face_mask")

    @no_autocast
    def forward(self, layers: Layers, guidance: Layers) -> Tensor:
        photo, mask, vertices = layers["source_image"], guidance["source_face_mask"], layers["mesh_vertices"]
        raster = rasterise_head(self.head, vertices, size_of(photo))
        albedo, normals = skin_layers(self.head, vertices, layers["head_colour"], raster)
        lamps = envmap_to_lighting(guidance["source_envmap"])
        strongest, order = lamps.weights.amax(2).sort(dim=1, descending=True)
        shading = []
        for index, count in enumerate((strongest > 0).sum(1).tolist()):  # most lights are dark
            directions, weights = (
                each[index, order[index, :count]] for each in (lamps.directions, lamps.weights)
            )
            shading.append(weights.T @ (directions @ normals[index].flatten(1)).clamp(min=0))
        error = (albedo * torch.stack(shading).view_as(photo) - photo).abs()
        return masked_mean(error, mask * raster.coverage) / (masked_mean(photo, mask) + 0.02)


class PhotometricHarmonics(_HeadLoss):
    """The photometric loss for an image whose light is not known: nine harmonics are fitted to each colour.

    It is taken at the face's vertices, so the image's own slopes pull them into place. The image is the real
    `photo` where the data has one, and else the input.
    """

    name = "photometric_harmonics"
    builds_on = TEWARI_2017
    needs = ("source_image", "mesh_vertices", "head_colour")
    needs_guidance = ("photo",)

    @no_autocast
    def forward(self, layers: Layers, guidance: Layers) -> Tensor:
        real = guidance["photo"]
        photos = torch.where(real.amax((1, 2, 3), keepdim=True) > 0, real, layers["source_image"])
        return photometric_error(self.head, photos, layers["mesh_vertices"], layers["head_colour"])


class HeadParameters(_HeadLoss):
    """The distance to the true head: of the face's vertices and of its turn, in millimetres, and of its colour.

    Where the head stands is left to the landmarks, since the true camera is not the one that the field assumes.
    """

    name = "head_parameters"
    needs = ("head_shape", "head_expression", "head_colour", "head_pose")
    needs_guidance = tuple(f"source_{name}" for name in needs)

    @no_autocast
    def forward(self, layers: Layers, guidance: Layers) -> Tensor:
        predicted = [layers[name] for name in self.needs]
        true = [guidance[name] for name in self.needs_guidance]
        sparse = self.face[::8]
        rotation = (
            (rotation_matrix(predicted[3][:, :3]) - rotation_matrix(true[3][:, :3])).flatten(1).norm(dim=1)
        )
        tint = (predicted[2] - true[2]) @ self.head.colour_basis[:, sparse].flatten(1)
        # The alignment leaves the head's size open, and this term holds it.
        size = (predicted[0] - true[0]).square().mean(1)
        distance = self.aligned_distance(predicted[:2], true[:2], sparse)
        return distance + 5 * rotation + 2 * tint.abs().mean(1) + 0.5 * size


class VertexError(_HeadLoss):
    """The mean distance of the face's vertices from the true ones, after the best shift, turn and scale."""

    name = "vertex_error_mm"
    needs = ("head_shape", "head_expression")
    needs_guidance = ("source_head_shape", "source_head_expression")

    @no_autocast
    def forward(self, layers: Layers, guidance: Layers) -> Tensor:
        predicted = [layers[name] for name in self.needs]
        true = [guidance[name] for name in self.needs_guidance]
        return self.aligned_distance(predicted, true, self.face)
