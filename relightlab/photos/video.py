"""Reading and writing videos, one frame at a time."""

import heapq
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from relightlab.errors import RelightError
from relightlab.imaging.colour import LINEAR, SRGB, from_code_points, srgb_to_linear
from relightlab.imaging.decoders import check_size
from relightlab.imaging.encoders import SOFTWARE, writing
from relightlab.imaging.images import Encoding, to_bytes
from relightlab.photos.animations import Animation, Frame, write_animation, write_gif
from relightlab.photos.containers import is_cut_off
from relightlab.photos.sound import add_tracks, sound_packets

VIDEO_SUFFIXES = (".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".gif")
MOVIE_SUFFIXES = (".mp4", ".gif")
#: FFmpeg goes by content, and some of its other formats are playlists that open further files and addresses.
_READ_OPTIONS = {"format_whitelist": "mov,matroska,avi", "protocol_whitelist": "file"}
_LINEAR = srgb_to_linear(torch.arange(256) / 255).numpy()
_TICK = Fraction(1, 90_000)
_BT709, _UNSPECIFIED = 1, 2
#: H.264 and HEVC move a frame by at most so many places.
_REORDERED = 16


class Video:
    """A video file. Each pass over it decodes it anew."""

    plays = 0

    def __init__(self, path: Path, encoding: Encoding = "auto") -> None:
        self.path, self.encoding = path, encoding
        with self.open() as container:
            if not container.streams.video:
                raise RelightError(f"{path} holds no video. Replace or remove it.")
            if is_cut_off(path, container.format.name):
                raise RelightError(
                    f"{path} is cut off. Copy it again, or keep what it holds with `ffmpeg -i FILE -c copy NEW`."
                )
            stream = container.streams.video[0]
            check_size(path, stream.width, stream.height)
            self.rate = Fraction(stream.average_rate or stream.guessed_rate or 25)
            #: A pixel's width over its height, in the upright frames.
            self.pixel_aspect = stream.sample_aspect_ratio
            self.comment = container.metadata.get("comment", "")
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
            for index, (frame, seconds, duration) in enumerate(_timed(container.decode(video=0), self.rate)):
                size = size or {"width": frame.width, "height": frame.height}
                if not index and self.pixel_aspect and round(frame.rotation / 90) % 2:
                    self.pixel_aspect = 1 / container.streams.video[0].sample_aspect_ratio
                image = _upright(self._linear(frame, size, reformatter), frame).contiguous()
                yield Frame(image, seconds, duration)

    def sound(self, container: Any) -> Iterator[Any]:
        """Add the sound tracks to an MP4 `container` now, and return their packets."""
        with self.open() as source:
            streams = add_tracks(source, container, self.path)

        def packets() -> Iterator[Any]:
            with self.open() as source:
                yield from sound_packets(source, streams)

        return packets()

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


def _timed(frames: Iterable[Any], rate: Fraction) -> Iterator[tuple[Any, Fraction, Fraction]]:
    """Each frame with its start and its duration. The starts rise, whatever the file says."""
    ordered = _in_order(frames)
    if (first := next(ordered, None)) is None:
        return
    shown, start = first[0], first[1] or Fraction(0)
    for frame, stamp in ordered:
        if stamp is None or stamp <= start - 1 / rate:  # the clock was set back, as where clips are joined
            stamp = start + 1 / rate
        elif stamp <= start + _TICK:  # half a frame, so that the next one is on time again
            stamp = start + 1 / rate / 2
        yield shown, start, stamp - start
        shown, start = frame, stamp
    yield shown, start, shown.duration * shown.time_base if shown.duration else 1 / rate


def _in_order(frames: Iterable[Any]) -> Iterator[tuple[Any, Fraction | None]]:
    """A decoder gives frames in the order to show them, but an AVI stamps them in the order that they are stored."""
    waiting: deque[Any] = deque()
    stamps: list[Fraction] = []
    for frame in chain(frames, [None] * _REORDERED):
        waiting.append(frame)
        if frame is not None and frame.pts is not None:
            heapq.heappush(stamps, frame.pts * frame.time_base)
        if len(waiting) > _REORDERED:
            due = waiting.popleft()
            yield due, None if due.pts is None else heapq.heappop(stamps)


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


def write_movie(
    path: Path,
    frames: Iterable[Frame],
    rate: Fraction,
    original: Video | Animation | None = None,
    tag: str = SOFTWARE,
) -> None:
    """Write an MP4, which takes over the sound of the `original`, or an animated image, which loops as that does."""
    suffix, plays = path.suffix.lower(), original.plays if original else 0
    with writing(path) as scratch:
        if suffix == ".gif":
            write_gif(scratch, frames, plays, tag)
        elif suffix != ".mp4":
            write_animation(scratch, path, frames, plays, tag)
        else:
            try:
                _write_mp4(
                    scratch, iter(frames), rate, original if isinstance(original, Video) else None, tag
                )
            except require_av().FFmpegError as error:
                if isinstance(error, OSError):
                    raise
                raise RelightError(
                    f"{path} cannot be written ({error.strerror}). Try a smaller picture."
                ) from error


def _write_mp4(path: Path, frames: Iterator[Frame], rate: Fraction, original: Video | None, tag: str) -> None:
    av, first, reformatter = require_av(), next(frames), _reformatter()
    height, width = first.image.shape[1:]
    with av.open(str(path.absolute()), "w", format="mp4") as container:
        container.metadata["comment"] = tag  # FFmpeg puts its own name in `encoder`
        # B-frames are coded more coarsely than their neighbours, which makes a slow pan pulse.
        stream = container.add_stream("libx264", rate, {"crf": "16", "preset": "veryfast", "bf": "0"})
        codec = stream.codec_context
        # Players take only even sizes.
        codec.width, codec.height, codec.time_base = width + width % 2, height + height % 2, _TICK
        codec.colorspace = codec.color_primaries = codec.color_trc = _BT709
        if original and original.pixel_aspect:
            codec.sample_aspect_ratio = original.pixel_aspect
        packets, durations = original.sound(container) if original else iter(()), deque[Fraction]()
        waiting = next(packets, None)
        for image, seconds, duration, _ in chain([first], frames):
            pixels = np.pad(to_bytes(image).numpy(), ((0, height % 2), (0, width % 2), (0, 0)), "edge")
            frame = reformatter.reformat(
                av.VideoFrame.from_ndarray(pixels), format="yuv420p", dst_colorspace="ITU709"
            )
            frame.pts, frame.time_base = round(seconds / _TICK), _TICK
            durations.append(duration)
            container.mux(_lasting(stream.encode(frame), durations))
            while waiting is not None and waiting.dts * waiting.time_base <= seconds:
                container.mux(waiting)
                waiting = next(packets, None)
        container.mux(_lasting(stream.encode(), durations))
        for packet in chain([] if waiting is None else [waiting], packets):
            container.mux(packet)


def _lasting(packets: list[Any], durations: deque[Fraction]) -> list[Any]:
    """The last frame's length is not implied by a next one, and the file's frame rate depends on it."""
    for packet in packets:
        packet.duration = round(durations.popleft() / packet.time_base)
    return packets
