"""A contact sheet: for each measure, rows of photos, their results, their ground truth and the control's results."""

from collections.abc import Mapping, Sequence

import torch
from PIL import Image, ImageDraw, ImageOps
from torch import Tensor

from relightlab.imaging.images import to_bytes

_COLUMNS = 10
_CELL, _LABEL = 128, 64
_ROWS = ("photo", "relit", "against", "control")


def contact_sheet(examples: Mapping[str, Sequence[Sequence[Tensor]]]) -> Image.Image:
    """Each example is two to four linear images (3, H, W). A measure's are sampled evenly."""
    rows = []
    for measure, all_of_them in examples.items():
        chosen = torch.linspace(0, len(all_of_them) - 1, min(_COLUMNS, len(all_of_them))).long().tolist()
        for name, images in zip(_ROWS, zip(*(all_of_them[i] for i in chosen), strict=True), strict=False):
            rows.append((f"{measure}\n{name}", images))
    sheet = Image.new("RGB", (_LABEL + _COLUMNS * _CELL, len(rows) * _CELL))
    for row, (label, images) in enumerate(rows):
        ImageDraw.Draw(sheet).text((6, row * _CELL + 6), label)
        for column, image in enumerate(images):
            cell = ImageOps.pad(Image.fromarray(to_bytes(image).numpy()), (_CELL, _CELL))
            sheet.paste(cell, (_LABEL + column * _CELL, row * _CELL))
    return sheet
