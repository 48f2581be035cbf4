"""Writing an MP4: H.264 video, with the sound tracks of the video that it was made from."""

import heapq
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from relightlab.console import say
from relightlab.errors import RelightError
from relightlab.imaging.images import to_bytes
from relightlab.imaging.movies.frames import Frame
from relightlab.imaging.movies.videos import TICK, Video, require_av

_BT709 = 1
#: B-frames are coded more coarsely than their neighbours, which makes a slow pan pulse. Without `frame_duration`
#: the last frame would have no length.
_X264 = {"crf": "16", "preset": "veryfast", "bf": "0", "flags": "+frame_duration"}
#: Sound that an MP4 holds and players play is copied. Any other, such as PCM, is encoded as AAC.
_COPIED = ("aac", "mp3", "ac3", "eac3", "alac", "flac", "opus")
_BITS_PER_CHANNEL = 128_000
_TRACK_NAMES = ("language", "title", "handler_name")


def write_mp4(path: Path, name: Path, frames: Iterable[Frame], original: Video | None, tag: str) -> None:
    """Write the frames to `path`, which an error calls `name`."""
    av = require_av()
    try:
        with av.open(str(path.absolute()), "w", format="mp4") as container:
            container.metadata["comment"] = tag  # FFmpeg puts its own name in `encoder`
            video = _video_packets(container, iter(frames), original)
            sound = _sound_packets(container, original) if original else ()
            # `merge` starts both generators first, so every stream is added before a packet is written.
            for packet in heapq.merge(video, sound, key=lambda packet: packet.dts * packet.time_base):
                container.mux(packet)
    except OSError:  # such as a full disk, for which every format has the same message
        raise
    except av.FFmpegError as error:
        raise RelightError(f"{name} cannot be written ({error.strerror}). Try a smaller image.") from error


def _video_packets(container: Any, frames: Iterator[Frame], original: Video | None) -> Iterator[Any]:
    """Add a video stream to the `container`, and yield its encoded frames."""
    av, first = require_av(), next(frames)
    height, width = first.image.shape[1:]
    rate = original.rate if original else max(1, 1 / first.duration)
    stream = container.add_stream("libx264", rate, _X264)
    codec = stream.codec_context
    # Players take only even sizes.
    codec.width, codec.height, codec.time_base = width + width % 2, height + height % 2, TICK
    codec.colorspace = codec.color_primaries = codec.color_trc = _BT709
    if original and original.pixel_aspect:
        codec.sample_aspect_ratio = original.pixel_aspect
    reformatter = av.video.reformatter.VideoReformatter()
    for image, seconds, duration, _ in chain([first], frames):
        pixels = np.pad(to_bytes(image).numpy(), ((0, height % 2), (0, width % 2), (0, 0)), "edge")
        frame = reformatter.reformat(
            av.VideoFrame.from_ndarray(pixels), format="yuv420p", dst_colorspace="ITU709"
        )
        frame.pts, frame.duration, frame.time_base = round(seconds / TICK), round(duration / TICK), TICK
        yield from stream.encode(frame)
    yield from stream.encode()


def _sound_packets(container: Any, original: Video) -> Iterator[Any]:
    """Add a stream to the `container` for each sound track of the `original`, and yield their packets."""
    with original.open() as source:
        streams = {}
        for number, track in enumerate(source.streams.audio, start=1):
            if track.codec_context is None:
                say(
                    f"FFmpeg does not know the format of sound track {number} of {original.path}; it is left out."
                )
            else:
                streams[track] = _add_track(container, track)
        latest: dict[Any, int] = {}
        for packet in source.demux(list(streams)) if streams else ():
            track = packet.stream
            if packet.size and packet.dts is not None:
                if track in latest and packet.dts <= latest[track]:  # an MP4's timestamps must rise
                    packet.pts = packet.dts = latest[track] + (packet.duration or 1)
                latest[track] = packet.dts
            if not _is_copied(track):
                for frame in packet.decode():
                    yield from streams[track].encode(frame)
            elif packet.dts is not None:
                packet.stream = streams[track]
                yield packet
        for track, stream in streams.items():
            if not _is_copied(track):
                yield from stream.encode()


def _add_track(container: Any, track: Any) -> Any:
    if _is_copied(track):
        stream = container.add_stream_from_template(track)
    else:
        rate = track.rate if track.rate in (22_050, 32_000, 44_100) else 48_000
        # A PCM track often gives only the number of its channels, for which "2c" is the usual layout.
        stream = container.add_stream("aac", rate, layout=f"{track.channels}c")
        stream.bit_rate = _BITS_PER_CHANNEL * track.channels
    stream.metadata.update({key: value for key, value in track.metadata.items() if key in _TRACK_NAMES})
    stream.disposition = track.disposition
    return stream


def _is_copied(track: Any) -> bool:
    return track.codec_context.codec.canonical_name in _COPIED
