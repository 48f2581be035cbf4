"""A contact sheet: each frame beside a grey ball under the same light."""

import math
from collections.abc import Collection

import torch
from PIL import Image, ImageDraw, ImageFont
from torch import Tensor

from relightlab.data import Frames, resize
from relightlab.imaging.images import to_bytes
from relightlab.physics import angles, lambert

_SIDE, _BALL, _GAP, _LINE = 128, 56, 8, 16
_BACKGROUND, _TEXT, _MARKED, _LIGHT = "#2b2d31", "#e8e8e8", "#ff5a4f", "#ffc83c"


def contact_sheet(frames: Frames, title: str, marked: Collection[int] = ()) -> Image.Image:
    """Draw all frames at one exposure. The frames in `marked` get a red border."""
    scale = _SIDE / max(frames.images.shape[-2:])
    height, width = (max(1, round(side * scale)) for side in frames.images.shape[-2:])
    images = resize(frames.images, (height, width))
    images = images / images.flatten(1).quantile(0.995, dim=1).quantile(0.8).clamp(min=1e-6)
    cell = (width + _BALL + 3 * _GAP, max(height, _BALL + 3 * _LINE) + _LINE + _GAP)
    columns = math.ceil(math.sqrt(1.5 * len(images) * cell[1] / cell[0]))
    top = 2 * _LINE + _GAP
    size = (columns * cell[0] + _GAP, math.ceil(len(images) / columns) * cell[1] + top)
    sheet = Image.new("RGB", size, _BACKGROUND)
    draw, font = ImageDraw.Draw(sheet), ImageFont.load_default(12)
    draw.text((_GAP, _GAP), title, _TEXT, ImageFont.load_default(18))
    for index, (image, light, name) in enumerate(zip(images, frames.lights, frames.names, strict=True)):
        x, y = _GAP + index % columns * cell[0], top + index // columns * cell[1]
        sheet.paste(Image.fromarray(to_bytes(image).numpy()), (x, y))
        if index in marked:
            draw.rectangle((x, y, x + width - 1, y + height - 1), outline=_MARKED, width=3)
        ball = _ball(light)
        sheet.paste(ball, (x + width + _GAP, y), ball)
        azimuth, elevation = (round(float(angle)) for angle in angles(light))
        caption = (
            f"az {azimuth if abs(elevation) < 90 else 0:+d}°\nel {elevation:+d}°\nx {float(light.norm()):.2f}"
        )
        draw.multiline_text((x + width + _GAP, y + _BALL + 4), caption, _TEXT, font)
        while draw.textlength(name := " ".join(name.split()), font) > cell[0] - _GAP:
            name = "..." + name[4:]
        draw.text((x, y + cell[1] - _LINE - _GAP + 2), name, _MARKED if index in marked else _TEXT, font)
    return sheet


def _ball(light: Tensor) -> Image.Image:
    """A Lambertian ball with a dot towards the light, or a ring where the light stands behind."""
    side, towards = 4 * _BALL, light / light.norm().clamp(min=1e-9)
    y, x = torch.meshgrid(torch.linspace(1, -1, side), torch.linspace(-1, 1, side), indexing="ij")
    normals = torch.stack([x, y, (1 - x * x - y * y).clamp(min=0).sqrt()])
    ball = Image.fromarray(to_bytes(0.7 * lambert(normals, towards).expand(3, -1, -1)).numpy())
    ball.putalpha(Image.fromarray((x * x + y * y <= 1).byte().numpy() * 255))
    centre = (side / 2 * (1 + 0.87 * float(towards[0])), side / 2 * (1 - 0.87 * float(towards[1])))
    ImageDraw.Draw(ball).circle(centre, 14, _LIGHT if towards[2] >= 0 else None, _LIGHT, 5)
    return ball.reduce(4)
