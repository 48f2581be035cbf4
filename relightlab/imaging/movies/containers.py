"""Whether a video file is as long as its own structure says. FFmpeg takes the end of a cut file for the video's."""

import os
import struct
from io import BufferedReader
from pathlib import Path

_SEGMENT, _CLUSTER = 0x18538067, 0x1F43B675
_UNKNOWN = 0xFFFFFFFF


def is_cut_off(path: Path, demuxer: str) -> bool:
    """`demuxer` is FFmpeg's name for the format: that of Matroska, AVI or MP4."""
    size = path.stat().st_size
    end_of = _matroska_end if "matroska" in demuxer else _avi_end if demuxer == "avi" else _mp4_end
    with path.open("rb") as file:
        try:
            return end_of(file, size) > size
        except (EOFError, struct.error):
            return True


def _mp4_end(file: BufferedReader, size: int) -> int:
    """Phones append data of their own, so only boxes that hold or describe frames count."""
    place = end = 0
    while file.seek(place) + 8 <= size:
        length, kind = struct.unpack(">I4s", file.read(8))
        if length == 1:
            [length] = struct.unpack(">Q", file.read(8))
        place += length or size - place
        if kind in (b"mdat", b"moof", b"moov"):
            end = place + (kind == b"moof")  # its frames must follow
    return end


def _avi_end(file: BufferedReader, size: int) -> int:
    """A file from a pipe states no length for its lists, so there it goes chunk by chunk."""
    is_piped = False
    while file.tell() < size and (is_piped or file.peek(4).startswith(b"RIFF")):
        _, length = struct.unpack("<4sI", file.read(8))
        is_piped |= length == _UNKNOWN
        file.seek(4 if length == _UNKNOWN else length + length % 2 * is_piped, os.SEEK_CUR)
    return file.tell()


def _matroska_end(file: BufferedReader, size: int) -> int:
    """Goes block by block, since a live recording states no length for its segment and clusters."""
    end = size
    while file.tell() < end:
        kind, _ = _number(file)
        coded, marker = _number(file)
        if kind not in (_SEGMENT, _CLUSTER):
            file.seek(coded - marker, os.SEEK_CUR)
        elif kind == _SEGMENT and coded != 2 * marker - 1:
            end = file.tell() + coded - marker
    return file.tell()


def _number(file: BufferedReader) -> tuple[int, int]:
    """An EBML number with the marker bit that gives its length, and that bit. Zeros fill a broken download."""
    first = file.read(1)
    length = 9 - int.from_bytes(first).bit_length()
    if length > 8 or len(rest := file.read(length - 1)) < length - 1:
        raise EOFError
    return int.from_bytes(first + rest), 1 << 7 * length
