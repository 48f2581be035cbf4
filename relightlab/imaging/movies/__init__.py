"""Videos and animated images, which are both read and written as a stream of frames."""

from collections.abc import Iterable
from pathlib import Path

from relightlab.imaging.encoders import SOFTWARE, writing
from relightlab.imaging.images import Encoding
from relightlab.imaging.movies.animations import Animation, is_animated, write_animation, write_gif
from relightlab.imaging.movies.frames import Frame
from relightlab.imaging.movies.mp4 import write_mp4
from relightlab.imaging.movies.videos import Video

#: What is read as a movie. A WebP or PNG is one only if it has several frames.
VIDEO_SUFFIXES = (".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".gif")
#: What any movie can be written as.
MOVIE_SUFFIXES = (".mp4", ".gif")


def is_movie(path: Path) -> bool:
    return path.suffix.lower() in VIDEO_SUFFIXES or is_animated(path)


def open_movie(path: Path, encoding: Encoding = "auto") -> Video | Animation:
    return Animation(path, encoding) if is_animated(path) else Video(path, encoding)


def write_movie(
    path: Path, frames: Iterable[Frame], original: Video | Animation | None = None, tag: str = SOFTWARE
) -> None:
    """Write an MP4 with the sound of the `original`, or an animated image that loops as often as that does."""
    suffix, plays = path.suffix.lower(), original.plays if original else 0
    with writing(path) as scratch:
        if suffix == ".mp4":
            write_mp4(scratch, path, frames, original if isinstance(original, Video) else None, tag)
        elif suffix == ".gif":
            write_gif(scratch, frames, plays, tag)
        else:
            write_animation(scratch, path, frames, plays, tag)
