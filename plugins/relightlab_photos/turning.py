"""A relit photo with a head turned, for a model that gives a mesh's height map."""

import torch
from torch import Tensor
from torch.nn import functional as F

from relightlab import EncodedFace, Layers, Upsampler
from relightlab.data import Box
from relightlab.nn import gaussian_blur
from relightlab.photos import Window, feathering, regrid, resampled, rolled_window, smoothstep
from relightlab.physics import View, inflate, is_moderate, parallax, pixel_grid

#: In sides of the face's box: up to where all follows the head, and from where nothing does.
_FOLLOWS, _STAYS = 0.9, 1.8
#: Hair and shoulders are a cushion, whose edge has this radius and which is this high, in the same unit.
_RADIUS, _HEIGHT = 0.55, 0.3
_MOST_CELLS, _CUSHION_CELLS = 512, 128
#: The turn in degrees from which the model draws what the photo did not show.
_REVEALS = 10


class Turning(Upsampler):
    """Turns the whole portrait, hair and shoulders too, if the model gives `mesh_relief` and `pivot`."""

    def turn(
        self, face: EncodedFace, layers: Layers, image: Tensor, matte: Tensor, share: Tensor, strength: float
    ) -> Tensor | None:
        if layers.keys() >= {"mesh_relief", "pivot"} and is_moderate(View.unpack(layers["target_view"])):
            return _turned(image, face.window, face.face.box.side, layers, matte, share, strength)
        return None


def _turned(
    image: Tensor, crop: Window, face: float, layers: Layers, matte: Tensor, share: Tensor, strength: float
) -> Tensor:
    """The RGB or RGBA `image` in the view of `layers`, round the `crop`, whose face is so many pixels high.

    The head turns about its neck, so the far background stays where it is. The person's `matte` and their `share`
    among the people cover the photo. Where the layer `unseen` is 1, the layer `image` takes the image's place.
    """
    side = 2 * _STAYS * face
    cells = max(8, min(round(side), _MOST_CELLS))
    window = rolled_window(Box.around(*crop.box.centre, side, side), (cells, cells), crop.extent, crop.roll)
    view, scale = View.unpack(layers["target_view"]), min(crop.box[2:]) / side
    share = window.cut(share)
    small = resampled(window.cut(matte) * share, (_CUSHION_CELLS, _CUSHION_CELLS))
    cushion = resampled(
        gaussian_blur(inflate(small, _RADIUS / (2 * _STAYS)) * _HEIGHT / _RADIUS, 1.0), window.size
    )
    mesh = F.pad((layers["mesh_relief"][0] * feathering(crop))[:, 1:-1, 1:-1], (1, 1, 1, 1))
    # The mesh may be wider than the person, whose edge must have no step.
    relief = gaussian_blur((scale * regrid(mesh, crop, window)).clamp(cushion, 2.6 * cushion), cells / 300)
    neck = scale * layers["pivot"] * torch.tensor([1, 1, 0])
    follows = smoothstep(_STAYS * pixel_grid(relief[None]).norm(dim=0), _STAYS, _FOLLOWS) * share
    # The blur squeezes what is hidden into the edge that hides it, which would else be a staircase.
    moves = gaussian_blur(parallax(relief[None], view, neck)[0] * follows, 1.3)
    moves = torch.view_as_complex(moves.movedim(0, -1).contiguous())
    moves = moves * torch.polar(torch.tensor(side / 2), torch.tensor(-crop.roll).deg2rad())
    result = image.clone()
    result[window.region] = _moved(
        image, window.paste(torch.view_as_real(moves).movedim(-1, 0)), window.region
    )
    if "unseen" in layers:
        right, up = (view.rotation[0, :2, 2] * layers["pivot"][0, 2] * min(crop.box[2:])).tolist()
        box = crop.box._replace(left=crop.box.left + right, top=crop.box.top - up)
        drawn = rolled_window(box, crop.size, crop.extent, crop.roll)
        degrees = view.rotation[0, 2, 2].clamp(max=1).acos().rad2deg()
        unseen = gaussian_blur(strength * layers["unseen"][0], crop.size[0] / 200) * smoothstep(
            degrees, 0, _REVEALS
        )
        opaque = F.pad(layers["image"][0], (0, 0, 0, 0, 0, len(image) - 3), value=1)
        result[drawn.region].lerp_(drawn.paste(opaque), drawn.paste(unseen))
    return result


def _moved(image: Tensor, moves: Tensor, region: tuple[object, slice, slice]) -> Tensor:
    """Each pixel of the region, as the image has it so many pixels (2, h, w) to the right and below."""
    (_, rows, columns), (height, width) = region, image.shape[1:]
    x = (2 * (moves[0] + torch.arange(columns.start, columns.stop)) + 1) / width - 1
    y = (2 * (moves[1] + torch.arange(rows.start, rows.stop)[:, None]) + 1) / height - 1
    grid = torch.stack([x, y], dim=-1)[None]
    return F.grid_sample(image[None], grid, "bicubic", "reflection", align_corners=False)[0].clamp(min=0)
