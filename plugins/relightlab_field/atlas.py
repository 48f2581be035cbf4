"""The head's UV space: from a photo into a texture, and from a texture back into a picture."""

import scipy  # which loads its modules when they are first used
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from relightlab.physics import unit
from relightlab_field.camera import no_autocast, rasterise_head, size_of, to_pixels
from relightlab_heads import HeadModel, Raster, rasterise, vertex_normals

_BEHIND = 3.0  # millimetres behind the visible surface at which a texel counts as hidden
_GRAZING = 0.1  # the cosine below which a texel faces away
_DEPTH_SIDE = 256  # the depth buffer that decides what is hidden needs no more


class Atlas(nn.Module):
    """Textures are (B, C, side, side), with v up. Texels between the islands repeat the nearest island's edge."""

    face: Tensor  # (1, side, side): each texel's triangle
    weights: Tensor  # (1, side, side, 3)

    def __init__(self, head: HeadModel, side: int) -> None:
        super().__init__()
        self.head = head
        pixels = (head.uv * head.uv.new_tensor([1, -1]) + head.uv.new_tensor([0, 1]))[None] * side
        front, back = (
            rasterise(pixels, torch.ones(pixels.shape[:2]), faces, (side, side))
            for faces in (head.uv_faces, head.uv_faces.flip(1))  # an island may be mirrored
        )
        face = torch.where(front.face >= 0, front.face, back.face)
        weights = torch.where(front.face[..., None] >= 0, front.weights, back.weights.flip(-1))
        rows, columns = torch.from_numpy(
            scipy.ndimage.distance_transform_edt(
                face[0].numpy() < 0, return_distances=False, return_indices=True
            )
        )
        self.register_buffer("face", face[:, rows, columns], persistent=False)
        # Flat, so that the model's change of memory layout leaves it alone.
        self.register_buffer("weights", weights[:, rows, columns].flatten(1, 2), persistent=False)

    def to_texture(self, values: Tensor) -> Tensor:
        """Values at the vertices, (B, V, C), as a texture."""
        weights = self.weights.unflatten(1, self.face.shape[1:])
        return Raster(self.face.expand(len(values), -1, -1), weights).interpolate(values, self.head.faces)

    @no_autocast
    def unwrap(self, photos: Tensor, vertices: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The photos' colour, black where hidden; the camera-space normals; and 1 where a texel is visible."""
        surface = self.to_texture(torch.cat([vertices, vertex_normals(vertices, self.head.faces)], dim=-1))
        points, normals = surface[:, :3], unit(surface[:, 3:])
        height, width = size_of(photos)
        pixels = to_pixels(points.flatten(2).mT, (height, width)).unflatten(1, points.shape[2:])
        grid = 2 * pixels / pixels.new_tensor([width, height]) - 1
        with torch.no_grad():
            shrink = min(1.0, _DEPTH_SIDE / min(height, width))
            raster = rasterise_head(self.head, vertices, (round(height * shrink), round(width * shrink)))
            depth = raster.interpolate(-vertices[..., 2:], self.head.faces)
            depth = torch.where(raster.coverage > 0, depth, 1e5)
            # The farthest of the four pixels around a texel, or slopes would hide themselves.
            farthest = F.max_pool2d(depth, 2, stride=1, padding=1)
            surface_depth = F.grid_sample(farthest, grid, "nearest", "border", align_corners=True)
            visible = (-points[:, 2:] <= surface_depth + _BEHIND) & (grid.abs().amax(-1) <= 1)[:, None]
            visible &= -(normals * unit(points)).sum(1, keepdim=True) > _GRAZING
        colour = F.grid_sample(photos, grid, padding_mode="border", align_corners=False)
        return colour * visible, normals, visible.float()


def sample_texture(head: HeadModel, textures: Tensor, raster: Raster) -> Tensor:
    """What each pixel of a raster sees of the textures, (B, C, H, W)."""
    uv = raster.interpolate(head.uv, head.uv_faces).movedim(1, -1)
    grid = (2 * uv - 1) * uv.new_tensor([1, -1])
    return F.grid_sample(textures.float(), grid, padding_mode="border", align_corners=False)
