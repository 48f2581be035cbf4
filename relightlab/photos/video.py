"""Reading and writing moving pictures, one frame at a time."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from PIL import GifImagePlugin, Image
from torch import Tensor

from relightlab.console import say
from relightlab.errors import RelightError
from relightlab.imaging.colour import LINEAR, SRGB, from_code_points, srgb_to_linear
from relightlab.imaging.decoders import check_size
from relightlab.imaging.encoders import SOFTWARE, writing
from relightlab.imaging.images import Encoding, to_bytes

VIDEO_SUFFIXES = (".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".gif")
MOVIE_SUFFIXES = (".mp4", ".gif")
#: FFmpeg goes by content, and some of its other formats are playlists that open further files and addresses.
_READ_OPTIONS = {"format_whitelist": "mov,matroska,avi,gif", "protocol_whitelist": "file"}
_LINEAR = srgb_to_linear(torch.arange(256) / 255).numpy()
_TICK = Fraction(1, 90_000)
_BT709, _UNSPECIFIED = 1, 2


class Frame(NamedTuple):
    image: Tensor  # (3, H, W), linear
    seconds: Fraction


class Video:
    """A video file. Each pass over it decodes it anew."""

    def __init__(self, path: Path, encoding: Encoding = "auto") -> None:
        self.path, self.encoding = path, encoding
        with self.open() as container:
            if not container.streams.video:
                raise RelightError(f"{path} holds no video. Replace or remove it.")
            stream = container.streams.video[0]
            check_size(path, stream.width, stream.height)
            self.rate = Fraction(stream.average_rate or stream.guessed_rate or 25)
            #: A pixel's width over its height, in the upright frames.
            self.pixel_aspect = stream.sample_aspect_ratio
            self.comment = container.metadata.get("comment")
            #: By the header, which may be wrong.
            self.length = stream.frames or round((container.duration or 0) / 1e6 * self.rate)

    @contextmanager
    def open(self) -> Iterator[Any]:
        av = require_av()
        try:
            with av.open(str(self.path.absolute()), options=_READ_OPTIONS) as container:
                yield container
        except av.FFmpegError as error:
            raise RelightError(
                f"{self.path} is not a readable video ({error.strerror}). Replace or remove it."
            ) from error

    def __iter__(self) -> Iterator[Frame]:
        """Upright frames, all of the first one's size."""
        with self.open() as container:
            size: dict[str, int] = {}
            reformatter = _reformatter()
            for index, frame in enumerate(container.decode(video=0)):
                size = size or {"width": frame.width, "height": frame.height}
                if not index and self.pixel_aspect and round(frame.rotation / 90) % 2:
                    self.pixel_aspect = 1 / container.streams.video[0].sample_aspect_ratio
                seconds = index / self.rate if frame.pts is None else frame.pts * frame.time_base
                yield Frame(_upright(self._linear(frame, size, reformatter), frame).contiguous(), seconds)

    def _linear(self, frame: Any, size: dict[str, int], reformatter: Any) -> Tensor:
        tagged = from_code_points(frame.color_primaries, frame.color_trc)
        space = {"auto": tagged, "linear": LINEAR, "srgb": SRGB}[self.encoding]
        # FFmpeg takes every untagged matrix for BT.601's. Players go by the size, as cameras do.
        is_hd = max(frame.width, frame.height) >= 1280 or min(frame.width, frame.height) > 576
        matrix = "ITU709" if frame.colorspace == _UNSPECIFIED and is_hd else None
        is_deep = frame.format.components[0].bits > 8
        form = "rgb48le" if is_deep else "rgb24"
        pixels = reformatter.reformat(frame, format=form, src_colorspace=matrix, **size).to_ndarray()
        if space == SRGB and not is_deep:
            return torch.from_numpy(_LINEAR.take(pixels.transpose(2, 0, 1), mode="wrap"))
        return space.to_linear(
            torch.from_numpy(pixels / np.float32(65535 if is_deep else 255)).permute(2, 0, 1)
        )


def _upright(image: Tensor, frame: Any) -> Tensor:
    """Apply the display matrix, which shows (x, y) at (ax + cy, bx + dy). Its angle alone would miss a mirror."""
    if (matrix := frame.side_data.get("DISPLAYMATRIX")) is None:
        return image
    a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
    if abs(b) > abs(a):
        image, a, d = image.mT, c, b
    return image.flip([dim for dim, scale in ((2, a), (1, d)) if scale < 0])


def require_av() -> Any:
    try:
        import av
    except ImportError as error:
        raise RelightError(
            "Reading video and writing MP4 need PyAV: pip install av, or the extra `video`."
        ) from error
    return av


def _reformatter() -> Any:
    """One for all frames. A frame's own would set up FFmpeg's scaler anew."""
    return require_av().video.reformatter.VideoReformatter()


def write_movie(path: Path, frames: Iterable[Frame], rate: Fraction, original: Video | None = None) -> None:
    """Write a GIF or an MP4. An MP4 takes over the sound of the `original`."""
    with writing(path) as scratch:
        if path.suffix.lower() == ".gif":
            _write_gif(scratch, frames, rate)
            return
        try:
            _write_mp4(scratch, iter(frames), rate, original)
        except require_av().FFmpegError as error:
            if isinstance(error, OSError):
                raise
            raise RelightError(
                f"{path} cannot be written ({error.strerror}). Try a smaller picture."
            ) from error


def is_signed_movie(path: Path) -> bool:
    """Whether a GIF or an MP4 carries the tag of `write_movie`."""
    if path.suffix.lower() != ".gif":
        return Video(path).comment == SOFTWARE
    try:
        with GifImagePlugin.GifImageFile(path) as picture:
            return picture.info.get("comment") == SOFTWARE.encode()
    except (SyntaxError, EOFError, ValueError, Image.DecompressionBombError):
        return False


def _write_gif(path: Path, frames: Iterable[Frame], rate: Fraction) -> None:
    """Pillow's `save_all` would hold every frame in memory."""
    clock = None  # in hundredths of a second, which is all that a GIF knows
    with path.open("wb") as file:
        for image, seconds in frames:
            picture = Image.fromarray(to_bytes(image).numpy())
            picture = picture.quantize(palette=picture.reduce(-(-max(picture.size) // 200)).quantize())
            if clock is None:
                clock = round(100 * seconds)
                file.writelines(
                    GifImagePlugin.getheader(picture.copy(), info={"loop": 0, "comment": SOFTWARE})[0]
                )
            delay = round(100 * (seconds + 1 / rate)) - clock
            if delay >= 2 or not clock:  # browsers slow shorter frames down, so those are dropped
                file.writelines(
                    GifImagePlugin.getdata(picture, duration=10 * delay, include_color_table=True)
                )
                clock += delay
        file.write(b";")


def _write_mp4(path: Path, frames: Iterator[Frame], rate: Fraction, original: Video | None) -> None:
    av, first, reformatter = require_av(), next(frames), _reformatter()
    height, width = first.image.shape[1:]
    with av.open(str(path.absolute()), "w", format="mp4") as container:
        container.metadata["comment"] = SOFTWARE  # FFmpeg puts its own name in `encoder`
        # B-frames are coded more coarsely than their neighbours, which makes a slow pan pulse.
        stream = container.add_stream("libx264", rate, {"crf": "16", "preset": "veryfast", "bf": "0"})
        codec = stream.codec_context
        # Players take only even sizes.
        codec.width, codec.height, codec.time_base = width + width % 2, height + height % 2, _TICK
        codec.colorspace = codec.color_primaries = codec.color_trc = _BT709
        if original and original.pixel_aspect:
            codec.sample_aspect_ratio = original.pixel_aspect
        with _sound(original, container) as packets:
            waiting = next(packets, None)
            for image, seconds in chain([first], frames):
                pixels = np.pad(to_bytes(image).numpy(), ((0, height % 2), (0, width % 2), (0, 0)), "edge")
                frame = reformatter.reformat(
                    av.VideoFrame.from_ndarray(pixels), format="yuv420p", dst_colorspace="ITU709"
                )
                frame.pts, frame.time_base = round(seconds / _TICK), _TICK
                container.mux(_lasting(stream.encode(frame), rate))
                while waiting is not None and waiting.dts * waiting.time_base <= seconds:
                    container.mux(waiting)
                    waiting = next(packets, None)
            container.mux(_lasting(stream.encode(), rate))
            for packet in chain([] if waiting is None else [waiting], packets):
                container.mux(packet)


def _lasting(packets: list[Any], rate: Fraction) -> list[Any]:
    """The last frame's length is not implied by a next one, and the file's frame rate depends on it."""
    for packet in packets:
        packet.duration = round(1 / rate / packet.time_base)
    return packets


@contextmanager
def _sound(original: Video | None, container: Any) -> Iterator[Iterator[Any]]:
    """Add the original's first sound track to `container`, and yield its packets."""
    if original is None:
        yield iter(())
        return
    with require_av().open(str(original.path.absolute()), options=_READ_OPTIONS) as source:
        track = next(iter(source.streams.audio), None)
        if track is not None and track.codec_context.codec.canonical_name not in container.supported_codecs:
            say(
                f"An MP4 cannot hold the {track.codec_context.name} sound of {original.path}; it is left out."
            )
            track = None
        copy = None if track is None else container.add_stream_from_template(track)

        def packets() -> Iterator[Any]:
            for packet in () if track is None else source.demux(track):
                if packet.dts is not None:
                    packet.stream = copy
                    yield packet

        yield packets()
