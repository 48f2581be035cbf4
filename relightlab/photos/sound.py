"""Taking a video's sound tracks over into an MP4."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from relightlab.console import say

#: What an MP4 holds and players play is copied. Any other sound, such as PCM, is encoded as AAC.
_COPIED = ("aac", "mp3", "ac3", "eac3", "alac", "flac", "opus")
_BITS_PER_CHANNEL = 128_000
_NAMES = ("language", "title", "handler_name")


def add_tracks(source: Any, container: Any, path: Path) -> dict[int, Any]:
    """Add a stream to `container` for each sound track of `source`, the file at `path`. Returns them by its index."""
    streams = {}
    for number, track in enumerate(source.streams.audio, start=1):
        if track.codec_context is None:
            say(f"FFmpeg does not know the format of sound track {number} of {path}; it is left out.")
            continue
        if _is_copied(track):
            stream = container.add_stream_from_template(track)
        else:
            rate = track.rate if track.rate in (22_050, 32_000, 44_100) else 48_000
            # A PCM track often gives only the number of its channels, for which "2c" is the usual layout.
            stream = container.add_stream("aac", rate, layout=f"{track.channels}c")
            stream.bit_rate = _BITS_PER_CHANNEL * track.channels
        stream.metadata.update({key: value for key, value in track.metadata.items() if key in _NAMES})
        stream.disposition = track.disposition
        streams[track.index] = stream
    return streams


def sound_packets(source: Any, streams: Mapping[int, Any]) -> Iterator[Any]:
    """The packets for the streams of `add_tracks`, in the order of the source."""
    latest: dict[int, int] = {}
    for packet in source.demux([source.streams[index] for index in streams]) if streams else ():
        index = packet.stream.index
        if packet.size and packet.dts is not None:
            if index in latest and packet.dts <= latest[index]:  # an MP4's timestamps must rise
                packet.pts = packet.dts = latest[index] + (packet.duration or 1)
            latest[index] = packet.dts
        if not _is_copied(packet.stream):
            for frame in packet.decode():
                yield from streams[index].encode(frame)
        elif packet.dts is not None:
            packet.stream = streams[index]
            yield packet
    for index, stream in streams.items():
        if not _is_copied(source.streams[index]):
            yield from stream.encode()


def _is_copied(track: Any) -> bool:
    return track.codec_context.codec.canonical_name in _COPIED
