"""Reading a video, one frame at a time."""

import heapq
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from relightlab.errors import RelightError
from relightlab.imaging.colour import LINEAR, SRGB, from_code_points
from relightlab.imaging.decoders import check_size
from relightlab.imaging.images import Encoding, to_linear
from relightlab.imaging.movies.containers import is_cut_off
from relightlab.imaging.movies.frames import Frame

#: The unit of an MP4's timestamps, in seconds.
TICK = Fraction(1, 90_000)
#: FFmpeg goes by content, and some of its other formats are playlists that open further files and addresses.
_READ_OPTIONS = {"format_whitelist": "mov,matroska,avi", "protocol_whitelist": "file"}
_UNSPECIFIED = 2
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
            #: The number of frames according to the header, which may be wrong.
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
        """Yield upright frames, all of the first one's size."""
        reformatter = require_av().video.reformatter.VideoReformatter()
        with self.open() as container:
            frames = container.decode(video=0)
            if (first := next(frames, None)) is None:
                raise RelightError(f"{self.path} has no frames. Replace or remove it.")
            if self.pixel_aspect and round(first.rotation / 90) % 2:
                self.pixel_aspect = 1 / container.streams.video[0].sample_aspect_ratio
            for frame, seconds, duration in _timed(chain([first], frames), self.rate):
                pixels = reformatter.reformat(frame, first.width, first.height, **_to_rgb(frame)).to_ndarray()
                tagged = from_code_points(frame.color_primaries, frame.color_trc)
                space = {"auto": tagged, "linear": LINEAR, "srgb": SRGB}[self.encoding]
                yield Frame(to_linear(_upright(pixels, frame), space)[0], seconds, duration)


def _to_rgb(frame: Any) -> dict[str, str | None]:
    """The options with which FFmpeg turns this frame into RGB of 8 or 16 bits."""
    # FFmpeg takes every untagged matrix for BT.601's. Players go by the size, as cameras do.
    is_hd = max(frame.width, frame.height) >= 1280 or min(frame.width, frame.height) > 576
    return {
        "format": "rgb48le" if frame.format.components[0].bits > 8 else "rgb24",
        "src_colorspace": "ITU709" if frame.colorspace == _UNSPECIFIED and is_hd else None,
    }


def _timed(frames: Iterable[Any], rate: Fraction) -> Iterator[tuple[Any, Fraction, Fraction]]:
    """Each frame with its start and its duration. The starts rise, whatever the file says."""
    ordered = _in_order(frames)
    shown, stamp = next(ordered)
    start = stamp or Fraction(0)
    for frame, stamp in ordered:
        if stamp is None or stamp <= start - 1 / rate:  # the clock was set back, as where clips are joined
            stamp = start + 1 / rate
        elif stamp <= start + TICK:  # half a frame, so that the next one is on time again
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


def _upright(pixels: np.ndarray, frame: Any) -> np.ndarray:
    """Apply the display matrix, which shows (x, y) at (ax + cy, bx + dy). Its angle alone would miss a mirror."""
    if (matrix := frame.side_data.get("DISPLAYMATRIX")) is None:
        return pixels
    a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
    if abs(b) > abs(a):
        pixels, a, d = pixels.swapaxes(0, 1), c, b
    return np.flip(pixels, tuple(axis for axis, scale in ((1, a), (0, d)) if scale < 0)).copy()


def require_av() -> Any:
    try:
        import av
    except ImportError as error:
        raise RelightError(
            "Reading video and writing MP4 need PyAV: pip install av, or the extra `video`."
        ) from error
    return av
