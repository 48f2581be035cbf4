"""Reading and writing animated GIF, WebP and PNG, with each frame's delay and alpha."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np
from PIL import GifImagePlugin, Image, ImageOps
from PIL.PngImagePlugin import PngImageFile
from PIL.WebPImagePlugin import WebPImageFile

from relightlab.errors import RelightError
from relightlab.imaging.colour import LINEAR, SRGB
from relightlab.imaging.decoders import check_size, read_header, reading
from relightlab.imaging.encoders import pillow_tags
from relightlab.imaging.images import Encoding, tagged_space, to_bytes, to_linear
from relightlab.imaging.movies.frames import Frame

ANIMATION_SUFFIXES = (".gif", ".webp", ".png")
#: The limit on all frames of a WebP or PNG together, since Pillow holds them in memory.
_MOST_PIXELS = 250_000_000
#: The index of a GIF's palette that is kept free for transparent pixels.
_TRANSPARENT = 255


class Animation:
    """An animated image, which is read like a `Video`."""

    def __init__(self, path: Path, encoding: Encoding = "auto") -> None:
        self.path, self.encoding = path, encoding
        with self._open() as file:
            #: A PNG may begin with a still, for programs that show no animation.
            self._first = int(file.info.get("default_image", False))
            self.length = file.n_frames - self._first
            self.comment = file.info.get("comment", b"").decode("latin-1") if file.format == "GIF" else ""
            #: How often it is played, where 0 is for ever. A GIF counts only the repeats.
            self.plays = file.info.get("loop", 1)
            if file.format == "GIF" and file.info.get("loop"):
                self.plays += 1
            # Pillow takes a GIF that is cut between two frames for a shorter one.
            if file.format == "GIF" and b"\0;" not in path.read_bytes()[-1024:]:
                raise EOFError("it is cut off")

    @contextmanager
    def _open(self) -> Iterator[Any]:
        with reading(self.path, "animation"), Image.open(self.path, formats=("GIF", "WEBP", "PNG")) as file:
            check_size(self.path, *file.size)
            yield file

    def __iter__(self) -> Iterator[Frame]:
        seconds, space = Fraction(0), LINEAR if self.encoding == "linear" else SRGB
        with self._open() as file:
            if self.encoding == "auto" and file.format != "GIF":
                space = tagged_space(self.path, read_header(self.path)) or SRGB
            for index in range(self._first, file.n_frames):
                file.seek(index)
                pixels = np.array(ImageOps.exif_transpose(file.convert("RGBA")))
                pixels[pixels[..., 3] == 0, :3] = 255  # encoders leave any colour under transparent pixels
                image, alpha = to_linear(pixels, space)
                delay = Fraction(file.info.get("duration", 0) / 1000).limit_denominator(0xFFFF)
                duration = delay if delay > Fraction(1, 100) else Fraction(1, 10)  # as browsers show it
                yield Frame(image, seconds, duration, alpha)
                seconds += duration


def is_animated(path: Path) -> bool:
    """Whether it is a GIF, or a WebP or PNG with several frames."""
    if (suffix := path.suffix.lower()) not in (".webp", ".png"):
        return suffix == ".gif"
    try:
        with (PngImageFile if suffix == ".png" else WebPImageFile)(path) as file:
            return file.is_animated
    except (OSError, SyntaxError, ValueError):  # reading it as a photo says what is wrong
        return False


def write_gif(path: Path, frames: Iterable[Frame], plays: int, tag: str) -> None:
    """Write frame by frame, since Pillow's `save_all` would hold a whole video in memory."""
    clock = None  # in hundredths of a second, the unit of a GIF's delays
    with path.open("wb") as file:
        for linear, seconds, duration, alpha in frames:
            image = Image.fromarray(to_bytes(linear).numpy())
            small = image.reduce(-(-max(image.size) // 200))
            image = image.quantize(palette=small.quantize(_TRANSPARENT))
            image.putpalette(bytes(image.getpalette() or ()).ljust(3 * 256, b"\0"))
            end = round(100 * (seconds + duration))
            if clock is None:
                clock = min(round(100 * seconds), end - 2)
                info = {"comment": tag} | ({} if plays == 1 else {"loop": max(0, plays - 1)})
                file.writelines(GifImagePlugin.getheader(image.copy(), info=info)[0])
            if end - clock < 2:  # browsers slow shorter frames down, so those are dropped
                continue
            if alpha is not None:
                image.paste(_TRANSPARENT, mask=Image.fromarray((alpha[0] < 0.5).numpy()))
            options = {"transparency": _TRANSPARENT, "disposal": 2, "duration": 10 * min(end - clock, 0xFFFF)}
            file.writelines(GifImagePlugin.getdata(image, (0, 0), include_color_table=True, **options))
            clock = end
        file.write(b";")


def write_animation(path: Path, name: Path, frames: Iterable[Frame], plays: int, tag: str) -> None:
    """Write a WebP or a PNG, as the suffix of `name` says."""
    images, durations = [], []
    for linear, seconds, duration, alpha in frames:
        image = Image.fromarray(to_bytes(linear).numpy())
        image.putalpha(255 if alpha is None else Image.fromarray((255 * alpha[0]).round().byte().numpy()))
        images.append(image)
        durations.append(round(1000 * (seconds + duration)) - round(1000 * seconds))
        if len(images) * image.width * image.height > _MOST_PIXELS:
            raise RelightError(f"{name} would be past the limit of {_MOST_PIXELS:,} pixels. Write an MP4.")
    options = {"duration": durations, "loop": plays, "quality": 100} | pillow_tags(Image.Exif(), tag)
    images[0].save(path, name.suffix[1:], save_all=True, append_images=images[1:], **options)
