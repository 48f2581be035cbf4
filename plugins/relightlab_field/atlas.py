"""The head's UV space: from a photo into a texture, and from a texture back into an image."""

import scipy  # which loads its modules when they are first used
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from relightlab.physics import unit
from relightlab_field.camera import no_autocast, rasterise_head, to_grid
from relightlab_heads import HeadModel, Raster, rasterise, vertex_normals

_BEHIND = 3.0  # millimetres behind the visible surface at which a texel counts as hidden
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
    def locate(self, vertices: Tensor, depth: Tensor, size: tuple[int, int]) -> tuple[Tensor, Tensor, Tensor]:
        """Each texel's place in a photo of (H, W), its normal, and the cosine at which it is seen: 0 if it is hidden.

        `depth` is that of `see_head`.
        """
        surface = self.to_texture(torch.cat([vertices, vertex_normals(vertices, self.head.faces)], dim=-1))
        points, normals = surface[:, :3], unit(surface[:, 3:])
        grid = to_grid(points.movedim(1, -1), size)
        with torch.no_grad():
            # The farthest of the four pixels around a texel, or slopes would hide themselves.
            farthest = F.max_pool2d(depth, 2, stride=1, padding=1)
            surface_depth = F.grid_sample(farthest, grid, "nearest", "border", align_corners=True)
            is_shown = (-points[:, 2:] <= surface_depth + _BEHIND) & (grid.abs().amax(-1) <= 1)[:, None]
            cosine = -(normals * unit(points)).sum(1, keepdim=True) * is_shown
        return grid.movedim(-1, 1), normals, cosine


@no_autocast
@torch.no_grad()
def see_head(head: HeadModel, vertices: Tensor, size: tuple[int, int]) -> tuple[Raster, Tensor]:
    """The head as a photo of (H, W) shows it, at no more pixels than needed, and its depth in millimetres."""
    shrink = min(1.0, _DEPTH_SIDE / min(size))
    raster = rasterise_head(head, vertices, (round(size[0] * shrink), round(size[1] * shrink)))
    return raster, torch.where(raster.coverage > 0, raster.interpolate(-vertices[..., 2:], head.faces), 1e5)


def sample(pictures: Tensor, places: Tensor) -> Tensor:
    """What (B, C, H, W) has at `places` (B, 2, h, w), which count as `pixel_grid` does."""
    return F.grid_sample(pictures, places.movedim(1, -1), padding_mode="border", align_corners=False)


def atlas_places(head: HeadModel, raster: Raster) -> Tensor:
    """(B, 2, H, W): the place in a texture that each pixel of a raster sees."""
    u, v = (2 * raster.interpolate(head.uv, head.uv_faces) - 1).unbind(1)
    return torch.stack([u, -v], dim=1)


def sample_texture(head: HeadModel, textures: Tensor, raster: Raster) -> Tensor:
    """What each pixel of a raster sees of the textures, (B, C, H, W)."""
    return sample(textures.float(), atlas_places(head, raster))
