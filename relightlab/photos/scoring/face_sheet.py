"""A contact sheet at 100%: a row for each face, with its photo and its results."""

from collections.abc import Sequence

from PIL import Image, ImageDraw
from torch import Tensor

from relightlab.data.faces import Face
from relightlab.imaging.images import to_bytes
from relightlab.photos.scoring.likeness import LIGHTS
from relightlab.photos.scoring.skin import square_on

#: The most faces on a sheet.
FACES = 14
#: A cell shows this many face sides, but only the middle of a face that needs more pixels than `_LARGEST`.
_SHOWN, _LARGEST, _CAPTION = 1.25, 512, 16


def face_row(images: Sequence[Tensor], face: Face, caption: str) -> Image.Image:
    """The face in a linear photo (3, H, W) and in its results under `LIGHTS`, pixel for pixel."""
    side = min(_SHOWN, _LARGEST / face.box.side)
    cells = [Image.fromarray(to_bytes(square_on(image, face, 0, side)).numpy()) for image in images]
    row = Image.new("RGB", (len(cells) * cells[0].width, _CAPTION + cells[0].height))
    for column, (cell, text) in enumerate(zip(cells, (caption, *map(str, LIGHTS)), strict=True)):
        row.paste(cell, (column * cell.width, _CAPTION))
        ImageDraw.Draw(row).text((column * cell.width + 2, 2), text)
    return row


def stacked(rows: Sequence[Image.Image]) -> Image.Image:
    sheet = Image.new("RGB", (max(row.width for row in rows), sum(row.height for row in rows)))
    for index, row in enumerate(rows):
        sheet.paste(row, (0, sum(above.height for above in rows[:index])))
    return sheet
